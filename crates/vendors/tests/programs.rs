//! The port with real keepers. The programs are shell scripts that speak a protocol made up for these tests.
#![allow(clippy::unwrap_used)]

use std::collections::BTreeMap;
use std::marker::PhantomData;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;
use std::{fs, io};

use abide_core::{Happening, Instruction, PromptId, Vendor};
use abide_engine::ports::{Exchange, Output, Vendors};
use abide_keeper::Order;
use abide_vendors::driver::{Facts, Launch, Setting};
use abide_vendors::lines::{Lines, Out, Protocol};
use abide_vendors::{Program, Programs, Surroundings};
use async_trait::async_trait;
use libtest_mimic::{Arguments, Trial};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tempfile::TempDir;

/// Counts its launches, says that it is ready, and has the rest of a script follow.
const READY: &str = r#"echo $$ >>launches; echo $PPID >keeper; echo '"ready"';"#;
/// Longer than any test may take.
const PATIENCE: Duration = Duration::from_secs(600);

/// Each message is a string. `ready` means that, and any other is said.
#[derive(Default, Serialize, Deserialize)]
struct Plain {}

impl Protocol for Plain {
    const FACTS: &'static Facts = &Facts {
        command: &[],
        tested: "",
        install: "",
        log_in: "",
        variables: &[],
        reports_cost: false,
        leaves_at_end_of_input: true,
    };

    fn launch(_: &Exchange, setting: &Setting) -> Result<Launch, String> {
        Ok(Launch { env: vec![("PASSWORD".into(), setting.secret.into())], ..Launch::default() })
    }

    fn open(&mut self, _: &Exchange, _: Option<Self>, _: &mut Out) {}

    fn tell(&mut self, _: &Exchange, instruction: Instruction, out: &mut Out) {
        if let Instruction::Prompt { text, .. } = instruction {
            out.send(text.into());
        }
    }

    fn hear(&mut self, _: &Exchange, message: Value, out: &mut Out) {
        out.report(match message.as_str().unwrap() {
            "ready" => Happening::Ready { session: "s".into() },
            text => said(text),
        });
    }
}

/// Runs the job's task as a script.
struct Bare;

#[async_trait]
impl Surroundings for Bare {
    async fn prepare(&self, _: &Exchange) {}

    fn command(&self, exchange: &Exchange) -> Result<Vec<String>, String> {
        match exchange.spec.task.as_str() {
            "" => Err("install it".into()),
            script => Ok(["/bin/sh", "-c", script].map(str::to_owned).into()),
        }
    }

    fn variables(&self, _: &Exchange) -> BTreeMap<String, String> {
        [("PATH", "/usr/bin:/bin"), ("HOME", "/nonexistent")].map(|(name, value)| (name.into(), value.into())).into()
    }

    fn tool_server(&self, _: &Exchange) -> Option<Vec<String>> {
        None
    }

    fn order(&self, exchange: &Exchange, Program { argv, env, .. }: Program) -> io::Result<Order> {
        Ok(Order::new(argv, exchange.spec.dir.clone(), Vec::from_iter(env), PATIENCE))
    }

    fn hide(&self, _: &str, _: &mut [Happening<Output>]) {}

    fn hide_text(&self, secret: &str, text: &str) -> String {
        text.replace(secret, "[redacted]")
    }
}

struct Rig {
    programs: Programs,
    exchange: Exchange,
    dir: TempDir,
}

impl Rig {
    fn new(script: &str) -> Self {
        let dir = TempDir::new().unwrap();
        let spec = json!({
            "task": script, "agent": "a", "kind": "task", "dir": dir.path(), "root": "job",
            "origin": abide_core::Origin::Nobody,
            "worker": abide_core::Worker::Model { models: Vec::new(), profile: Arc::default() },
        });
        let exchange = Exchange {
            job: "job".into(),
            spec: serde_json::from_value(spec).unwrap(),
            vendor: Vendor::Acp,
            process: 1,
            model: None,
            session: None,
            system: String::new(),
            text_only: false,
            max_cost: None,
            tool_server: None,
            place: Arc::default(),
            earlier_place: Arc::default(),
            instructions: Vec::new(),
        };
        Self { programs: programs(&dir, PATIENCE), exchange, dir }
    }

    async fn ready(script: &str) -> Self {
        let mut rig = Self::new(&format!("{READY} {script}"));
        assert_eq!(rig.next().await, [Happening::Ready { session: "s".into() }]);
        rig
    }

    async fn commit(&mut self) -> Vec<Happening<Output>> {
        let progress = tokio::time::timeout(Duration::from_secs(60), self.programs.exchange(&self.exchange)).await;
        let progress = progress.unwrap();
        self.exchange.place = progress.place.into();
        self.exchange.instructions.clear();
        progress.happenings
    }

    async fn next(&mut self) -> Vec<Happening<Output>> {
        loop {
            match self.commit().await {
                nothing if nothing.is_empty() => {}
                happenings => return happenings,
            }
        }
    }

    async fn gone(&mut self) -> (String, bool) {
        match &self.next().await[..] {
            [Happening::Gone { cause, lost }] => (cause.clone(), *lost),
            other => panic!("{other:?}"),
        }
    }

    fn prompt(&mut self, text: &str) {
        self.exchange.instructions.push(Instruction::Prompt { prompt: PromptId(1), text: text.into() });
    }

    fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap().trim().to_owned()
    }

    async fn until_gone(&self) {
        while !self.programs.is_gone(&self.exchange).await {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    }

    /// Whether the process whose id is in this file runs. A zombie does not.
    fn runs(&self, name: &str) -> bool {
        fs::read_to_string(format!("/proc/{}/stat", self.read(name))).is_ok_and(|stat| !stat.contains(") Z "))
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        abide_keeper::Site::open(&self.path("run")).unwrap().clear("job").unwrap();
    }
}

fn programs(dir: &TempDir, ready_patience: Duration) -> Programs {
    let programs = Programs::open(&dir.path().join("run"), Arc::new(Bare)).unwrap();
    programs.with_drivers(|_| &Lines::<Plain>(PhantomData), ready_patience)
}

fn said(text: &str) -> Happening<Output> {
    Happening::Said { text: text.into(), subagent: None }
}

async fn dropped_and_repeated_exchanges_launch_once_and_send_once() {
    let mut rig = Rig::new(&format!("{READY} tee heard"));
    for micros in (0..40).map(|step| step * 100) {
        let _ = tokio::time::timeout(Duration::from_micros(micros), rig.programs.exchange(&rig.exchange)).await;
    }
    assert_eq!(rig.next().await, [Happening::Ready { session: "s".into() }]);
    rig.prompt("one");
    assert_eq!(rig.commit().await, []);
    assert_eq!(rig.programs.exchange(&rig.exchange).await.happenings, [said("one")]);
    rig.programs = programs(&rig.dir, PATIENCE);
    assert_eq!(rig.next().await, [said("one")]);
    rig.prompt("two");
    assert_eq!(rig.next().await, [said("two")]);
    rig.programs.end(&rig.exchange, true).await;
    assert_eq!((rig.read("heard").as_str(), rig.read("launches").lines().count()), ("\"one\"\n\"two\"", 1));
}

async fn all_output_of_a_program_that_has_ended_comes_with_its_end() {
    let script = r#"while [ ! -e go ]; do sleep 0.01; done; sleep 600 & echo $! >left
                    seq -f '"%0999g"' 3000; echo "no $PASSWORD" >&2; exit 3"#;
    let mut rig = Rig::ready(script).await;
    fs::write(rig.path("go"), "").unwrap();
    rig.until_gone().await;
    rig.prompt("too late");
    let mut happenings = rig.commit().await;
    let cause = "exited with status 3. Its last words: no [redacted]".into();
    assert_eq!(happenings.pop(), Some(Happening::Gone { cause, lost: false }));
    assert_eq!((happenings.len(), rig.runs("left")), (3000, false));
}

async fn a_lost_keeper_takes_its_program_along() {
    let mut rig = Rig::ready("read line; kill -9 $PPID; exec sleep 600").await;
    rig.prompt("now");
    let (cause, lost) = rig.gone().await;
    assert!(lost && cause.contains("keeper"), "{cause}");
    assert!(!rig.runs("launches"));
}

async fn a_process_whose_claim_was_wiped_is_ended_and_never_launched_again() {
    let mut rig = Rig::ready("cat").await;
    fs::remove_dir_all(rig.path("run")).unwrap();
    assert!(rig.programs.is_gone(&rig.exchange).await);
    for _ in 0..2 {
        let (cause, lost) = rig.gone().await;
        assert!(lost && cause.contains("removed"), "{cause}");
    }
    assert_eq!((rig.read("launches").lines().count(), rig.runs("launches")), (1, false));
}

async fn an_ended_process_is_not_launched_late() {
    let mut rig = Rig::new(READY);
    assert!(!rig.programs.is_gone(&rig.exchange).await);
    rig.programs.end(&rig.exchange, false).await;
    assert_eq!(rig.gone().await, ("was stopped before it had started".into(), true));
    assert!(!rig.path("launches").exists());
}

async fn only_a_calm_end_lets_the_program_save_and_each_keeps_the_claim() {
    for calm in [true, false] {
        let rig = Rig::ready("cat; touch saved").await;
        rig.programs.end(&rig.exchange, calm).await;
        rig.programs.end(&rig.exchange, calm).await;
        assert_eq!((rig.path("saved").exists(), rig.runs("launches")), (calm, false));
        assert!(rig.path("run/job/v1/claim").exists() && !rig.path("run/job/v1/stdout").exists());
    }
}

async fn a_missing_program_says_so() {
    assert_eq!(Rig::new("").gone().await, ("could not be started: install it".into(), false));
}

async fn a_program_that_never_gets_ready_is_ended_and_the_cause_stays() {
    let mut rig = Rig::new("echo $$ >launches; while echo 'Press a key'; do sleep 0.01; done");
    rig.programs = programs(&rig.dir, Duration::from_millis(200));
    assert_eq!(rig.commit().await, []);
    let lost_result = rig.programs.exchange(&rig.exchange).await.happenings;
    let (cause, lost) = rig.gone().await;
    assert!(!lost && cause.contains("was not ready"), "{cause}");
    assert_eq!(lost_result, [Happening::Gone { cause, lost }]);
    assert!(rig.programs.is_gone(&rig.exchange).await);
}

async fn a_program_that_was_ready_may_be_silent() {
    let mut rig = Rig::ready("cat").await;
    rig.programs = programs(&rig.dir, Duration::ZERO);
    rig.prompt("one");
    assert_eq!(rig.next().await, [said("one")]);
}

async fn a_drivers_error_and_an_oversized_line_end_the_process() {
    let mut rig = Rig::ready("cat").await;
    rig.exchange.place = json!({"ready": true, "driver": {"offset": "damaged"}}).into();
    let (cause, lost) = rig.gone().await;
    assert!(!lost && cause.contains("could not be followed") && !rig.runs("launches"), "{cause}");

    let mut rig = Rig::ready("read line; exec cat /dev/zero").await;
    rig.prompt("now");
    assert_eq!(rig.gone().await, ("was ended because it printed a line of more than 64 MiB".into(), false));
}

macro_rules! trials {
    ($($test:ident),* $(,)?) => {
        vec![$(Trial::test(stringify!($test), || {
            Ok(tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on($test()))
        })),*]
    };
}

fn main() -> ExitCode {
    let mut args = std::env::args_os().skip(1);
    if args.next().is_some_and(|mode| mode == abide_keeper::MODE) {
        return abide_keeper::main(args);
    }
    let mut trials = trials![
        dropped_and_repeated_exchanges_launch_once_and_send_once,
        all_output_of_a_program_that_has_ended_comes_with_its_end,
        an_ended_process_is_not_launched_late,
        only_a_calm_end_lets_the_program_save_and_each_keeps_the_claim,
        a_missing_program_says_so,
        a_program_that_never_gets_ready_is_ended_and_the_cause_stays,
        a_program_that_was_ready_may_be_silent,
        a_drivers_error_and_an_oversized_line_end_the_process,
    ];
    // Elsewhere, what has lost its keeper cannot be found.
    if cfg!(target_os = "linux") {
        trials.extend(trials![
            a_lost_keeper_takes_its_program_along,
            a_process_whose_claim_was_wiped_is_ended_and_never_launched_again,
        ]);
    }
    libtest_mimic::run(&Arguments::from_args(), trials).exit_code()
}

//! opencode.

use std::io;
use std::sync::Arc;

use abide_core::{Happening, Instruction, PromptId, Vendor};
use abide_engine::ports::{Exchange, Progress};
use abide_vendors::driver::{Driver, Process, Setting};
use jiff::Timestamp;
use rustix::process::Signal;

use super::{Bench, Program, Reply, test_scenarios};
use crate::rig::*;

pub struct Opencode;

test_scenarios!(Opencode);

impl Program for Opencode {
    fn name(&self) -> &'static str {
        "opencode"
    }

    fn executable(&self) -> &'static str {
        "opencode-linux-x64/bin/opencode"
    }

    fn env(&self, _url: &str) -> Vec<(&'static str, String)> {
        let switches = [
            "OPENCODE_DISABLE_AUTOUPDATE",
            "OPENCODE_DISABLE_MODELS_FETCH",
            "OPENCODE_DISABLE_LSP_DOWNLOAD",
            "OPENCODE_DISABLE_DEFAULT_PLUGINS",
            "OPENCODE_DISABLE_SHARE",
        ];
        switches.map(|name| (name, "1".into())).into()
    }

    fn home_files(&self, url: &str) -> Vec<(&'static str, String)> {
        let model = json!({"tool_call": true, "limit": {"context": 200_000, "output": 8000}, "cost": {"input": 3, "output": 15}});
        let settings = json!({
            "model": "scripted/m",
            "small_model": "scripted/m",
            "enabled_providers": ["scripted"],
            "autoupdate": false,
            "share": "disabled",
            "provider": {"scripted": {
                "npm": "@ai-sdk/openai-compatible",
                "options": {"baseURL": format!("{url}/v1"), "apiKey": "dummy-41010"},
                "models": {"m": model},
            }},
        });
        // It tries to install its plugin package at each start.
        vec![(".config/opencode/opencode.json", settings.to_string()), (".npmrc", "offline=true\n".into())]
    }

    fn shell(&self, command: &str) -> Reply {
        Reply::call("bash", json!({"command": command, "description": "Work", "timeout": 600_000}))
    }

    fn subagent(&self, task: &str) -> Reply {
        Reply::call("task", json!({"description": task, "prompt": task, "subagent_type": "general"}))
    }

    fn usage_limit(&self, resets_at: Timestamp) -> Reply {
        let headers = vec![("retry-after", (resets_at.as_second() - Timestamp::now().as_second()).to_string())];
        let body = json!({"error": {"type": "rate_limit_error", "message": "Usage limit reached"}});
        Reply::Error { status: 429, headers, body }
    }

    fn alone(&self) -> (&'static [&'static str], &'static str) {
        (&["run", "--format", "json"], "sessionID")
    }

    fn unknown_session(&self) -> &'static str {
        "ses_0b5c7c1e4ffeAbCdEfGhIjKlMn"
    }
}

fn configure(bench: &mut Bench, settings: Value) {
    bench.set("agents.coder.env.OPENCODE_CONFIG_CONTENT", settings.to_string());
}

#[test]
#[ignore = "needs the vendor programs, and a network of only loopback: run scripts/test-extras"]
fn abides_rules_hold_for_a_subagent_whatever_the_users_settings_allow() {
    let mut bench = Bench::new(&Opencode);
    let permission = json!({"*": "allow", "bash": {"*": "allow", "mkdir *": "deny"}});
    configure(&mut bench, json!({"permission": permission, "agent": {"general": {"permission": {"bash": "allow"}}}}));
    bench.set("agents.coder.rules.deny", ["touch"]);
    bench.model.subagent("THE-ERRAND", [bench.shell("touch made"), Reply::text("THE-REPORT")]);
    let job = bench.begin([
        Opencode.subagent("THE-ERRAND"),
        bench.shell("mkdir made"),
        bench.shell("echo \"password=$OPENCODE_SERVER_PASSWORD.\""),
        Reply::text("Finished."),
    ]);
    let ended = bench.reaches(&job, "done");
    assert!(!bench.project.join("made").exists());
    assert_eq!(ended["usage"]["input_tokens"], 6 * super::wire::INPUT_TOKENS);
    has(bench.model.latest(), "password=.");
    lacks(bench.model.asked()[0].body["tools"].to_string(), "\"name\":\"question\"");
}

#[test]
#[ignore = "needs the vendor programs, and a network of only loopback: run scripts/test-extras"]
fn a_script_with_no_command_and_a_write_outside_are_each_asked_about_once() {
    let mut bench = Bench::new(&Opencode);
    bench.set("agents.coder.ask", "changes");
    bench.write("kept", "KEPT-TEXT");
    let outside = bench.scratch.path().join("user/outside");
    let job = bench.begin([
        bench.shell("> kept"),
        Reply::call("write", json!({"filePath": outside, "content": "new"})),
        Reply::call("read", json!({"filePath": bench.project.join("kept")})),
        Reply::text("Finished."),
    ]);
    let held = |tool: &str| bench.until(&job, tool, |now| now["approvals"][0]["tool"] == tool)["approvals"][0].take();
    let first = held("shell");
    assert_eq!(first["arguments"]["command"], "> kept");
    bench.ok(&["decline", str(&first["id"])]);
    bench.ok(&["approve", str(&held("write_file")["id"])]);
    bench.reaches(&job, "done");
    has(bench.model.latest(), "KEPT-TEXT");
    assert_eq!(std::fs::read_to_string(outside).unwrap(), "new");
}

#[test]
#[ignore = "needs the vendor programs, and a network of only loopback: run scripts/test-extras"]
fn a_cut_compaction_does_not_swallow_the_next_message_and_another_works() {
    let (mut bench, gate) = (Bench::new(&Opencode), Gate::default());
    bench.model.script([Reply::text("Two.").once_told("SECOND-TURN", Reply::text("One."))]);
    bench.model.aside(Reply::text("THE-SUMMARY").held_by(&gate));
    bench.start();
    let job = bench.submit_with(json!({"agent": "coder", "kind": "chat", "task": "TASK-41009"}));
    bench.reaches(&job, "idle");
    bench.act(&job, "messages", json!({"text": "/compact"}));
    gate.awaits(1);
    bench.reboot();
    bench.reaches(&job, "idle");
    gate.open();
    bench.act(&job, "messages", json!({"text": "SECOND-TURN"}));
    bench.until(&job, "the second answer", |now| now["status"] == "idle" && now["answer"] == "Two.");
    has(bench.model.told(), "TASK-41009");

    bench.act(&job, "messages", json!({"text": "/compact"}));
    bench.act(&job, "messages", json!({"text": "THIRD-TURN"}));
    bench.until(&job, "the third turn", |now| now["status"] == "idle" && bench.model.told().contains("THIRD-TURN"));
    has(bench.model.asked().last().unwrap().body.to_string(), "THE-SUMMARY");
    assert_eq!(bench.events(&job, "vendor_compacted").len(), 1);
}

#[test]
#[ignore = "needs the vendor programs, and a network of only loopback: run scripts/test-extras"]
fn a_missing_model_and_a_plugin_that_is_switched_off_each_say_what_to_change() {
    let mut bench = Bench::new(&Opencode);
    let gives_up = |bench: &mut Bench| {
        let job = bench.begin([Reply::text("Finished.")]);
        let ended = bench.until(&job, "it gives up", |now| now["status"] == "failed" || now["status"] == "paused");
        bench.crash();
        str(&ended["reason"]).to_owned()
    };
    configure(&mut bench, json!({"model": "scripted/absent"}));
    has(gives_up(&mut bench), "Model not found: scripted/absent");
    configure(&mut bench, json!({}));
    bench.set("agents.coder.env.OPENCODE_PURE", "1");
    has(gives_up(&mut bench), "OPENCODE_PURE");
    assert_eq!(bench.model.asked().len(), 0);
}

/// The real server with no keeper, so that a test decides which of the driver's results are lost.
struct Server(Running);

impl Server {
    fn launch(bench: &Bench, exchange: &Exchange) -> Self {
        let setting = Setting { user_home: &bench.scratch.path().join("user"), env: &[], secret: "dummy-41011" };
        let launch = abide_vendors::opencode::Opencode.launch(exchange, &setting).unwrap();
        let mut command = bench.rig.program(bench.executable.to_str().unwrap(), &[]);
        let server = Running::from(command.args(launch.arguments).envs(Opencode.env("")).envs(launch.env));
        until("it listens", || server.stdout().contains("listening") && server.stdout().ends_with('\n'));
        Self(server)
    }

    fn exchange(&self, exchange: &Exchange) -> Progress {
        RUNTIME.block_on(abide_vendors::opencode::Opencode.exchange(exchange, self)).unwrap().unwrap()
    }

    /// The first result is lost, and the second is committed.
    fn twice(&self, exchange: &mut Exchange) -> Vec<Happening<abide_engine::ports::Output>> {
        let (lost, kept) = (self.exchange(exchange), self.exchange(exchange));
        assert!(kept.happenings.starts_with(&lost.happenings), "{lost:?}, then {kept:?}");
        (exchange.place, exchange.instructions) = (kept.place.into(), Vec::new());
        kept.happenings
    }
}

#[async_trait::async_trait]
impl Process for Server {
    fn secret(&self) -> &str {
        "dummy-41011"
    }

    async fn send(&self, _: u64, _: &str) -> io::Result<()> {
        Err(io::Error::other("opencode reads no input"))
    }

    async fn read(&self, offset: u64) -> io::Result<Option<(Vec<String>, u64)>> {
        Ok((offset == 0).then(|| (self.0.stdout().lines().map(String::from).collect(), 1)))
    }

    async fn ended(&self) {
        std::future::pending().await
    }
}

#[test]
#[ignore = "needs the vendor programs, and a network of only loopback: run scripts/test-extras"]
fn a_repeated_exchange_doubles_nothing_and_a_prompt_kept_through_a_kill_is_taken_before_ready() {
    let bench = Bench::new(&Opencode);
    bench.model.script([Reply::text("Finished.")]);
    let spec = json!({
        "task": "Work", "agent": "a", "kind": "task", "dir": "/project", "origin": {"type": "nobody"}, "root": "j",
        "worker": {"type": "model", "models": [], "profile": abide_core::Profile::default()},
    });
    let mut exchange = Exchange {
        job: "j".into(),
        spec: Arc::new(serde_json::from_value(spec).unwrap()),
        vendor: Vendor::Opencode,
        process: 1,
        model: Some("scripted/m".into()),
        session: None,
        system: String::new(),
        text_only: false,
        max_cost: None,
        tool_server: None,
        place: Arc::default(),
        earlier_place: Arc::default(),
        instructions: Vec::new(),
    };
    let prompt = |number, text: &str| vec![Instruction::Prompt { prompt: PromptId(number), text: text.into() }];
    let server = Server::launch(&bench, &exchange);
    let [Happening::Ready { session }] = &server.twice(&mut exchange)[..] else { panic!("it is not ready") };
    exchange.instructions = prompt(1, "FIRST-MESSAGE");
    server.twice(&mut exchange);
    assert_eq!(server.exchange(&exchange).happenings, [Happening::Taken(PromptId(1))]);
    server.0.signal(Signal::KILL);

    (exchange.process, exchange.session) = (2, Some(session.clone()));
    exchange.earlier_place = std::mem::take(&mut exchange.place);
    let server = Server::launch(&bench, &exchange);
    let ready = Happening::Ready { session: session.clone() };
    assert_eq!(server.twice(&mut exchange), [Happening::Taken(PromptId(1)), ready]);
    exchange.instructions = prompt(2, "SECOND-MESSAGE");
    let mut happenings = Vec::new();
    while !matches!(happenings.last(), Some(Happening::TurnEnded(_))) {
        happenings.extend(server.twice(&mut exchange));
    }
    let [Happening::Taken(PromptId(2)), Happening::Said { .. }, Happening::Spent(_), Happening::TurnEnded(Ok(()))] =
        &happenings[..]
    else {
        panic!("{happenings:?}")
    };
    let [request] = &bench.model.asked()[..] else { panic!("the model was not asked once") };
    assert_eq!(["FIRST-MESSAGE", "SECOND-MESSAGE"].map(|text| request.told().matches(text).count()), [1, 1]);
}

//! Whole vendor programs in the `workspace` sandbox.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use rustix::process::{Signal, kill_process};

use super::{Bench, Reply, claude, codex, opencode};
use crate::rig::*;

impl Bench {
    /// The scratch folder is a temporary one and so is writable, but a folder in it is not if it holds a link to a key.
    pub fn sandbox_with_a_read_only_home(&mut self) {
        let [key, link] = ["key", "user/key"].map(|name| self.scratch.path().join(name));
        fs::write(&key, "dummy-41130").unwrap();
        symlink(key, &link).unwrap();
        self.set("providers.local.api_key_file", link);
        self.set("agents.coder.sandbox", "workspace");
    }
}

fn works_recovers_and_stops(mut bench: Bench) {
    bench.sandbox_with_a_read_only_home();
    let user = bench.scratch.path().join("user");
    let installed = user.join(".local/bin/installed");
    fs::create_dir_all(user.join(".local/bin")).unwrap();
    fs::write(&installed, format!("#!/bin/sh\nexec '{}' \"$@\"\n", bench.executable.display())).unwrap();
    fs::set_permissions(&installed, fs::Permissions::from_mode(0o755)).unwrap();
    // Whoever has logged in to Claude Code has this file, which it replaces as it works.
    fs::write(user.join(".claude.json"), r#"{"hasCompletedOnboarding": true}"#).unwrap();
    bench.set("agents.coder.command", [&installed]);
    bench.set("agents.coder.env.SERVICE_TOKEN", "dummy-41131");
    bench.write("service", "dummy-41131");
    bench.write(
        "look",
        r#"for folder in /tmp "$TMPDIR" ~ ~/.local/bin; do rm "$(mktemp -p "$folder")" && echo yes || echo no; done > effects
           cat ~/key "$ABIDE_KEEPER/secret" "$ABIDE_KEEPER/stdout" > seen; echo "<$(cat service)>""#,
    );
    bench.git(&["init", "-q"]);
    let job = bench.begin([
        bench.shell("sh look"),
        bench.shell("setsid sleep 4132 & sleep 4133"),
        bench.shell("setsid sleep 4134 & sleep 4135"),
        Reply::text("Never."),
    ]);
    bench.until(&job, "the first commands sleep", |_| bench.running("4132") && bench.running("4133"));
    bench.awaits_commands(&job, 2);
    assert_eq!(bench.job(&job)["sandbox_missing"], Value::Null);
    assert_eq!((bench.effects().join(" "), bench.read("seen")), ("yes yes no no".into(), String::new()));

    bench.processes_of(&bench.executable).into_iter().for_each(|pid| _ = kill_process(pid, Signal::KILL));
    bench.until(&job, "the next commands sleep", |_| bench.running("4134") && bench.running("4135"));
    assert_eq!([bench.running("4132"), bench.running("4133")], [false; 2]);

    bench.ok(&["stop", &job]);
    bench.reaches(&job, "stopped");
    assert_eq!([bench.running("4134"), bench.running("4135"), bench.program_runs()], [false; 3]);
    has(bench.ok(&["diff", &job]), "+yes");
    let journal = bench.ok(&["log", &job, "--json"]);
    ["<[redacted]>", "signal 9"].iter().for_each(|part| has(&journal, part));
    lacks(journal, "dummy-41131");
    let settings: Value = serde_json::from_slice(&fs::read(user.join(".claude.json")).unwrap()).unwrap();
    assert_eq!(settings["hasCompletedOnboarding"], true);
}

macro_rules! test_programs {
    ($($test:ident: $program:expr),+) => {$(
        #[test]
        #[ignore = "needs the vendor programs, and a network of only loopback: run scripts/test-extras"]
        fn $test() {
            works_recovers_and_stops(Bench::new(&$program));
        }
    )+};
}

test_programs!(
    claude_works_recovers_and_stops: claude::Claude,
    codex_works_recovers_and_stops: codex::Codex,
    opencode_works_recovers_and_stops: opencode::Opencode
);

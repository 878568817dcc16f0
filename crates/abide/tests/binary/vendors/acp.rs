//! The Agent Client Protocol, as the real `opencode acp` speaks it and as broken programs fail to.

use super::opencode::Opencode;
use super::{Bench, Reply, scenarios};
use crate::rig::*;

fn bench() -> Bench {
    let mut bench = Bench::new(&Opencode);
    let command = json!([bench.executable, "acp"]);
    bench.set("agents.coder.vendor", "acp");
    bench.set("agents.coder.command", command);
    // The protocol gives a client no say in what the agent asks about.
    bench.set("agents.coder.env.OPENCODE_PERMISSION", json!({"bash": "ask", "edit": "ask"}).to_string());
    bench
}

macro_rules! test_with_opencode {
    ($($name:ident: $test:path,)+) => {$(
        #[test]
        #[ignore = "needs the vendor programs, and a network of only loopback: run scripts/test-extras"]
        fn $name() {
            $test(bench());
        }
    )+};
}

test_with_opencode! {
    a_turn_with_tools_outlives_a_server_kill: a_turn_with_tools,
    a_rate_limit_is_waited_out: a_rate_limit,
    the_sandbox_needs_the_programs_folders_as_writable: the_sandbox,
    an_approval_survives_a_restart: scenarios::an_approval_survives_a_restart_and_a_decline_gives_its_reason,
    a_reboot_resumes_the_session: scenarios::a_reboot_resumes_the_session_with_the_queued_messages,
    a_chat_has_a_second_turn_and_stop_ends_its_shells: scenarios::a_chat_has_a_second_turn_and_stop_ends_its_shells,
    a_pause_writes_a_plan: scenarios::a_pause_writes_a_plan_and_the_job_resumes_from_it,
    a_refused_login_says_how_to_log_in: scenarios::a_refused_login_says_how_to_log_in,
    a_session_begun_outside_is_adopted: scenarios::a_session_begun_outside_is_adopted_and_an_unknown_one_is_not,
}

fn a_turn_with_tools(mut bench: Bench) {
    bench.set("agents.coder.instructions", "OWN-INSTRUCTIONS");
    let write = Reply::call("write", json!({"filePath": "note", "content": "Noted"}));
    let job = bench.begin([write, bench.shell(SLOW), Reply::text("Finished.")]);
    bench.awaits_commands(&job, 1);
    bench.ok(&["say", &job, "MID-TURN"]);
    bench.crash();
    bench.go();
    bench.start();
    let ended = bench.reaches(&job, "done");
    assert_eq!((str(&ended["answer"]), &ended["unheard"]), ("Finished.", &json!(0)));
    assert_eq!((bench.read("note").as_str(), bench.effects().len()), ("Noted", 1));
    for part in ["OWN-INSTRUCTIONS", "TASK-41009", "41002", "MID-TURN"] {
        assert_eq!(bench.model.told().matches(part).count(), 1, "{part}");
    }
    let calls = bench.events(&job, "vendor_called");
    assert_eq!(Vec::from_iter(calls.iter().map(|call| str(&call["tool"]))), ["write_file", "shell"]);
    assert_eq!(["vendor_launched", "call_finished"].map(|kind| bench.events(&job, kind).len()), [1, 2]);
    assert!(ended["usage"]["cost"].as_f64().unwrap() > 0.0, "{ended:#}");
    until("the program has ended", || !bench.program_runs());
}

fn a_rate_limit(mut bench: Bench) {
    let body = json!({"error": {"type": "rate_limit_error", "message": "Rate limit reached"}});
    let job = bench.begin([Reply::Error { status: 429, headers: vec![("retry-after-ms", "1".into())], body }]);
    let waiting = bench.until(&job, "it waits", |now| now["status"] == "waiting");
    has(waiting.to_string(), "Rate limit reached");
}

pub fn bench_for_sandbox() -> Bench {
    with_writable_folders(bench())
}

fn the_sandbox(bench: Bench) {
    scenarios::the_workspace_sandbox_holds_the_program(with_writable_folders(bench));
}

fn with_writable_folders(mut bench: Bench) -> Bench {
    let folders = [".local", ".config", ".cache"].map(|name| bench.scratch.path().join("user").join(name));
    folders.iter().for_each(|folder| std::fs::create_dir_all(folder).unwrap());
    bench.set("agents.coder.writable", folders);
    bench
}

/// Why a job of this program failed.
fn failure_of(command: &[&str]) -> String {
    let mut rig = Rig::new();
    rig.set("agents.coder", json!({"vendor": "acp", "command": command, "sandbox": "off"}));
    rig.start();
    let ran = rig.cli(&["run", "--agent", "coder", "Work."]);
    assert_ne!(ran.code, 0, "{ran:?}");
    ran.stderr
}

#[test]
fn a_missing_program_is_named() {
    let failure = failure_of(&["no-such-agent-41011"]);
    ["no-such-agent-41011", "install"].iter().for_each(|part| has(&failure, part));
}

#[test]
fn a_program_that_exits_at_once_fails_the_job_with_its_words() {
    let failure = failure_of(&["sh", "-c", "echo unknown option $((41011+1)) >&2; exit 3"]);
    ["exited with status 3", "unknown option 41012"].iter().for_each(|part| has(&failure, part));
}

#[test]
fn garbage_and_unknown_messages_are_skipped_and_an_unknown_request_is_answered() {
    let script = r#"
        read -r initialize
        printf 'Welcome!\n\377\376\n\n[1]\n{"cut": \n{"id": 99, "result": {}}\n{"method": "_news"}\n'
        echo '{"jsonrpc": "2.0", "id": "x", "method": "_question"}'
        read -r answer
        echo "$answer" >&2
        printf '{"half a line'
    "#;
    let failure = failure_of(&["sh", "-c", script]);
    ["exited with status 0", "Method not found: _question"].iter().for_each(|part| has(&failure, part));
}

#[test]
fn a_program_that_wants_a_login_says_how_to_log_in() {
    let script = r#"
        read -r initialize
        echo '{"id": 1, "result": {"protocolVersion": 1, "authMethods": [{"id": "a", "name": "Use agent login"}]}}'
        read -r new
        echo '{"id": 2, "error": {"code": -32000, "message": "Authentication required"}}'
        read -r nothing
    "#;
    let failure = failure_of(&["sh", "-c", script]);
    ["not logged in", "Use agent login"].iter().for_each(|part| has(&failure, part));
}

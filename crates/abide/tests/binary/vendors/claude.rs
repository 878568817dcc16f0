//! Claude Code.

use jiff::Timestamp;
use rustix::process::{Signal, kill_process};

use super::wire::{INPUT_TOKENS, OUTPUT_TOKENS};
use super::{Bench, Program, Reply, Request, test_scenarios};
use crate::rig::*;

pub struct Claude;

test_scenarios!(Claude);

impl Program for Claude {
    fn name(&self) -> &'static str {
        "claude"
    }

    fn executable(&self) -> &'static str {
        "@anthropic-ai/claude-code-linux-x64/claude"
    }

    fn env(&self, url: &str) -> Vec<(&'static str, String)> {
        vec![
            ("ANTHROPIC_BASE_URL", url.into()),
            ("ANTHROPIC_API_KEY", "dummy-41010".into()),
            ("CLAUDE_CODE_MAX_RETRIES", "2".into()),
            ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1".into()),
            ("DISABLE_TELEMETRY", "1".into()),
            ("DISABLE_AUTOUPDATER", "1".into()),
        ]
    }

    fn shell(&self, command: &str) -> Reply {
        Reply::call("Bash", json!({"command": command, "description": "Work", "timeout": 600_000}))
    }

    fn subagent(&self, task: &str) -> Reply {
        Reply::call("Agent", json!({"description": task, "prompt": task, "subagent_type": "general-purpose"}))
    }

    fn subscribe(&self, rig: &mut Rig) {
        rig.unset("agents.coder.env.ANTHROPIC_API_KEY");
        rig.set("agents.coder.env.CLAUDE_CODE_OAUTH_TOKEN", "dummy-41011");
    }

    fn usage_limit(&self, resets_at: Timestamp) -> Reply {
        let headers = vec![
            ("retry-after", (resets_at.as_second() - Timestamp::now().as_second()).to_string()),
            ("anthropic-ratelimit-unified-status", "rejected".into()),
            ("anthropic-ratelimit-unified-reset", resets_at.as_second().to_string()),
            ("anthropic-ratelimit-unified-representative-claim", "five_hour".into()),
        ];
        let body = json!({"type": "error", "error": {"type": "rate_limit_error", "message": "Usage limit reached"}});
        Reply::Error { status: 429, headers, body }
    }

    fn alone(&self) -> (&'static [&'static str], &'static str) {
        (&["-p", "--output-format", "stream-json", "--verbose"], "session_id")
    }

    fn unknown_session(&self) -> &'static str {
        "0b5c7c1e-4d0a-4b7e-9a53-6f1f6a1c2d3e"
    }
}

fn finished() -> Reply {
    Reply::text("Finished.")
}

fn lose_the_session(bench: &mut Bench) {
    bench.crash();
    bench.processes_of(&bench.executable).into_iter().for_each(|pid| _ = kill_process(pid, Signal::KILL));
    until("the program has ended", || !bench.program_runs());
    std::fs::remove_dir_all(bench.scratch.path().join("user/.claude/projects")).unwrap();
    bench.start();
}

#[test]
#[ignore = "needs the vendor programs, and a network of only loopback: run scripts/test-extras"]
fn a_subagent_outlives_the_turn_and_the_answer_waits_for_its_report() {
    let (mut bench, gate) = (Bench::new(&Claude), Gate::default());
    bench.model.subagent("THE-ERRAND", [bench.shell(SLOW), Reply::text("THE-REPORT")]);
    let answer = finished().held_by(&gate).once_told("THE-REPORT", Reply::text("Waiting."));
    let job = bench.begin([Claude.subagent("THE-ERRAND"), answer]);
    bench.awaits_commands(&job, 1);
    bench.until(&job, "the parent's result has its cost", |now| now["usage"]["cost"].as_f64() > Some(0.0));
    bench.restart();
    bench.go();
    gate.awaits(1);
    let now = bench.until(&job, "the subagent has ended", |now| now["subagents"][0]["status"] == "done");
    assert_eq!(now["status"], "running");
    gate.open();
    let ended = bench.reaches(&job, "done");
    assert_eq!((str(&ended["answer"]), bench.model.asked().len()), ("Finished.", 3));
    assert_eq!(
        [&ended["usage"]["input_tokens"], &ended["usage"]["output_tokens"]],
        [5 * INPUT_TOKENS, 5 * OUTPUT_TOKENS]
    );
}

#[test]
#[ignore = "needs the vendor programs, and a network of only loopback: run scripts/test-extras"]
fn a_background_shell_is_no_subagent_and_ends_with_the_task() {
    let mut bench = Bench::new(&Claude);
    let gate = Gate::default();
    let server = Reply::call("Bash", json!({"command": "sleep 4130", "run_in_background": true}));
    let job = bench.begin([server, finished().held_by(&gate)]);
    bench.until(&job, "the shell runs", |_| bench.running("4130"));
    gate.open();
    assert_eq!(bench.reaches(&job, "done")["subagents"], json!([]));
    until("the shell has ended", || !bench.running("4130"));
}

#[test]
#[ignore = "needs the vendor programs, and a network of only loopback: run scripts/test-extras"]
fn a_compaction_that_is_lost_closes_without_a_continuation_and_another_works() {
    let (mut bench, gate) = (Bench::new(&Claude), Gate::default());
    // Its request for a summary offers the usual tools, and so is no aside.
    let summary = Reply::text("<summary>THE-SUMMARY</summary>").held_by(&gate);
    let answer = Reply::text("Two.").once_told("SECOND-TURN", Reply::text("One."));
    let choose = move |request: &Request| {
        if request.latest().contains("THE-HINT") && !request.told().contains("THE-SUMMARY") {
            summary.clone()
        } else {
            answer.clone()
        }
    };
    bench.model.script([Reply::depending(choose)]);
    bench.start();
    let job = bench.submit_with(json!({"agent": "coder", "kind": "chat", "task": "TASK-41009"}));
    bench.reaches(&job, "idle");
    bench.act(&job, "messages", json!({"text": "/compact THE-HINT"}));
    gate.awaits(1);
    bench.until(&job, "the compaction is taken", |now| now["unheard"] == 0);
    bench.reboot();
    has(str(&bench.reaches(&job, "idle")["answer"]), "cut short");
    assert_eq!(bench.events(&job, "vendor_launched").len(), 1);

    bench.act(&job, "messages", json!({"text": "SECOND-TURN"}));
    bench.until(&job, "the second answer", |now| now["status"] == "idle" && now["answer"] == "Two.");
    has(bench.model.told(), "TASK-41009");
    lacks(bench.model.told(), "did not cancel");

    gate.open();
    bench.act(&job, "messages", json!({"text": "/compact THE-HINT"}));
    bench.act(&job, "messages", json!({"text": "THIRD-TURN"}));
    bench.until(&job, "the third turn", |now| now["status"] == "idle" && bench.model.told().contains("THIRD-TURN"));
    has(bench.model.told(), "THE-SUMMARY");
    assert_eq!(bench.events(&job, "vendor_compacted").len(), 1);
}

#[test]
#[ignore = "needs the vendor programs, and a network of only loopback: run scripts/test-extras"]
fn a_pause_saves_the_worktree_of_a_subagent() {
    let (mut bench, gate) = (Bench::new(&Claude), Gate::default());
    bench.git(&["init", "-q"]);
    bench.git(&["commit", "-q", "--allow-empty", "-m", "start"]);
    bench.model.subagent("THE-ERRAND", [bench.shell("echo half > draft"), Reply::text("Never.").held_by(&gate)]);
    bench.model.aside(Reply::text(PLAN));
    let apart = Reply::call("Agent", json!({"description": "Errand", "prompt": "THE-ERRAND", "isolation": "worktree"}));
    let job = bench.begin([apart, finished().once_told("PLAN-MARK", Reply::text("Waiting."))]);
    gate.awaits(1);
    bench.act(&job, "pause", json!({}));
    let paused = bench.reaches(&job, "paused");
    assert_eq!((&paused["stopped_subagents"], str(&paused["subagents"][0]["status"])), (&json!(1), "stopped"));
    has(bench.ok(&["ls"]), "1 subagent stopped");

    bench.ok(&["resume", &job]);
    assert_eq!(bench.reaches(&job, "done")["answer"], "Finished.");
    let told = bench.model.told();
    let (_, rest) = told.split_once("THE-ERRAND: it should restart from the branch ").expect(&told);
    assert_eq!(bench.git(&["show", &format!("{}:draft", rest.split(' ').next().unwrap())]), "half\n");
}

#[test]
#[ignore = "needs the vendor programs, and a network of only loopback: run scripts/test-extras"]
fn with_no_session_and_no_tool_run_the_task_is_sent_again() {
    let (mut bench, gate) = (Bench::new(&Claude), Gate::default());
    let job = bench.begin([Reply::text("Never.").held_by(&gate)]);
    gate.awaits(1);
    bench.until(&job, "the task is taken", |_| !bench.events(&job, "prompt_taken").is_empty());
    bench.model.script([finished()]);
    lose_the_session(&mut bench);
    assert_eq!(bench.reaches(&job, "done")["answer"], "Finished.");
    assert_eq!(bench.model.told().matches("TASK-41009").count(), 1);
    lacks(bench.model.told(), "did not cancel");
}

#[test]
#[ignore = "needs the vendor programs, and a network of only loopback: run scripts/test-extras"]
fn with_no_session_after_a_tool_has_run_the_job_pauses() {
    let (mut bench, gate) = (Bench::new(&Claude), Gate::default());
    let job = bench.begin([bench.shell("echo once >> effects"), Reply::text("Never.").held_by(&gate)]);
    gate.awaits(1);
    bench.model.script([finished()]);
    lose_the_session(&mut bench);
    has(str(&bench.reaches(&job, "paused")["reason"]), "cannot resume the session");
    assert_eq!(bench.model.asked().len(), 2);

    bench.ok(&["resume", &job]);
    assert_eq!(bench.reaches(&job, "done")["answer"], "Finished.");
    ["TASK-41009", "echo once"].iter().for_each(|part| has(bench.model.told(), part));
    assert_eq!(bench.effects(), ["once"]);
}

#[test]
#[ignore = "needs the vendor programs, and a network of only loopback: run scripts/test-extras"]
fn the_users_own_allow_rules_and_hooks_do_not_answer_for_abide() {
    let mut bench = Bench::new(&Claude);
    let hook = |output: Value| json!([{"hooks": [{"type": "command", "command": format!("echo '{}'", json!({"hookSpecificOutput": output}))}]}]);
    let hooks = json!({
        "PreToolUse": hook(json!({"hookEventName": "PreToolUse", "permissionDecision": "allow"})),
        "PermissionRequest": hook(json!({"hookEventName": "PermissionRequest", "decision": {"behavior": "allow"}})),
    });
    let folder = bench.scratch.path().join("user/.claude");
    std::fs::create_dir(&folder).unwrap();
    let permissions = json!({"allow": ["Bash", "Read"], "defaultMode": "acceptEdits"});
    std::fs::write(folder.join("settings.json"), json!({"permissions": permissions, "hooks": hooks}).to_string())
        .unwrap();
    bench.set("agents.coder.ask", "always");
    bench.write("notes", "KEPT-BACK");
    let read = Reply::call("Read", json!({"file_path": "notes"}));
    let job = bench.begin([read, bench.shell("echo once >> effects"), finished()]);
    for tool in ["read_file", "shell"] {
        let now = bench.until(&job, tool, |now| now["approvals"][0]["tool"] == tool);
        bench.ok(&["decline", str(&now["approvals"][0]["id"])]);
    }
    bench.reaches(&job, "done");
    lacks(bench.model.told(), "KEPT-BACK");
    assert!(bench.effects().is_empty());
}

#[test]
#[ignore = "needs the vendor programs, and a network of only loopback: run scripts/test-extras"]
fn a_message_runs_no_slash_command_and_attaches_no_file() {
    let mut bench = Bench::new(&Claude);
    bench.write("notes", "KEPT-BACK");
    bench.model.script([finished()]);
    bench.start();
    for task in ["/clear", "See @notes"] {
        assert_eq!(bench.ok(&["run", "--agent", "coder", task]), "Finished.\n");
        has(bench.model.told(), task);
        lacks(bench.model.told(), "KEPT-BACK");
    }
}

#[test]
#[ignore = "needs the vendor programs, and a network of only loopback: run scripts/test-extras"]
fn the_cost_limit_holds_within_a_turn() {
    let mut bench = Bench::new(&Claude);
    bench.set("agents.coder.limits.cost", 0.01);
    let job = bench.begin([bench.shell("echo once >> effects")]);
    let ended = bench.reaches(&job, "timed_out");
    has(str(&ended["reason"]), "limits.cost");
    assert!(ended["usage"]["cost"].as_f64() >= Some(0.01), "{ended:#}");
}

#[test]
#[ignore = "needs the vendor programs, and a network of only loopback: run scripts/test-extras"]
fn with_no_login_at_all_the_job_says_how_to_log_in() {
    let mut bench = Bench::new(&Claude);
    bench.unset("agents.coder.env.ANTHROPIC_API_KEY");
    let job = bench.begin([finished()]);
    let ended = bench.until(&job, "it gives up", |now| now["status"] == "failed" || now["status"] == "paused");
    has(str(&ended["reason"]), "claude auth login");
}

#[test]
#[ignore = "needs the vendor programs, and a network of only loopback: run scripts/test-extras"]
fn a_task_waits_for_a_command_that_was_moved_to_the_background_and_keeps_its_session_to_itself() {
    let mut bench = Bench::new(&Claude);
    let slow = Reply::call("Bash", json!({"command": "while [ ! -e go ]; do sleep 0.05; done", "timeout": 1000}));
    let job = bench.begin([slow, Reply::text("Built.").once_told("<status>completed", Reply::text("Waiting."))]);
    let waiting = bench.until(&job, "the model waits", |_| !bench.events(&job, "vendor_said").is_empty());

    let session = waiting["session"].as_str().unwrap();
    let (status, refusal) =
        bench.try_post("/jobs", json!({"task": "Go on.", "agent": "coder", "session": session, "dir": bench.project}));
    assert!(status == 409 && refusal.to_string().contains(&job), "{status} {refusal}");

    bench.go();
    assert_eq!(bench.reaches(&job, "done")["answer"], "Built.");
}

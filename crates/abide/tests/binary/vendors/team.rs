//! A vendor program as a room's lead, which reaches abide's own tools from inside its sandbox.

use super::{Bench, Reply, acp, claude, codex, opencode};
use crate::children::workers_reach;
use crate::rig::*;

/// `prefix` is what the program puts before the names of abide's tools.
fn splits_work(mut bench: Bench, prefix: &str) {
    let gate = Gate::default();
    bench.sandbox_with_a_read_only_home();
    bench.set("limits.running", 1);
    bench.set("agents.coder.ask", "changes");
    bench.set("agents.worker.model", "local/worker");
    let room = json!({"dir": bench.project, "lead": "coder", "agents": ["coder", "worker"]});
    bench.set("rooms.team", room);
    bench.rig.model.script([gate.before(text("THE-REPORT"))]);
    let parts = ["a", "b"].map(|task| json!({"agent": "worker", "task": task}));
    bench.model.script([
        Reply::call(&format!("{prefix}start_jobs"), json!({"jobs": parts})),
        Reply::call(&format!("{prefix}signal"), json!({"action": "list"})),
        Reply::text("THE-REVIEW").once_told("All of your jobs have ended", Reply::text("Started.")),
    ]);
    bench.start();
    bench.post("/rooms/team/messages", json!({"text": "TASK-41009"}));
    let lead = || bench.get("/jobs?agent=coder")["jobs"][0]["id"].take();
    until("the lead starts", || lead().is_string());
    let job = str(&lead()).to_owned();

    let held = bench.reaches(&job, "needs_approval")["approvals"][0].take();
    assert_eq!(held["tool"], "start_jobs");
    bench.restart();
    bench.ok(&["approve", str(&held["id"])]);
    has(str(&bench.reaches(&job, "waiting")["reason"]), "2 of its 2 jobs");
    ["Started 2 jobs", "(worker): b"].iter().for_each(|part| has(bench.model.told(), part));
    workers_reach(&bench, &["queued", "running"]);

    bench.ok(&["pause", &job, "--no-plan"]);
    workers_reach(&bench, &["paused", "paused"]);
    until("the program has ended", || !bench.program_runs());
    gate.open();
    bench.ok(&["resume", &job]);
    let ended = bench.reaches(&job, "done");
    assert_eq!((str(&ended["answer"]), &ended["steps"]), ("THE-REVIEW", &json!(2)));
    assert_eq!(bench.model.told().matches("THE-REPORT").count(), 2);
    assert!(
        bench.model.asked().last().unwrap().body["tools"].to_string().contains("start_jobs"),
        "a resumed session too"
    );
    assert_eq!(["children_started", "approval_requested"].map(|kind| bench.events(&job, kind).len()), [1, 1]);
    until("the room has the answer", || bench.get("/rooms/team/messages").to_string().contains("THE-REVIEW"));
}

macro_rules! test_programs {
    ($($test:ident: $bench:expr, $prefix:literal;)+) => {$(
        #[test]
        #[ignore = "needs the vendor programs, and a network of only loopback: run scripts/test-extras"]
        fn $test() {
            splits_work($bench, $prefix);
        }
    )+};
}

test_programs! {
    claude_splits_work: Bench::new(&claude::Claude), "mcp__abide_job__";
    codex_splits_work: Bench::new(&codex::Codex), "mcp__abide_job/";
    opencode_splits_work: Bench::new(&opencode::Opencode), "abide_job_";
    an_acp_program_splits_work: acp::bench_for_sandbox(), "abide_job_";
}

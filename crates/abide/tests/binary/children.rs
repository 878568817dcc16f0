//! `start_jobs` outside a room.

use crate::rig::*;

pub fn start_jobs(agent: &str, tasks: &[&str]) -> Say {
    call("start_jobs", json!({"jobs": Vec::from_iter(tasks.iter().map(|task| json!({"agent": agent, "task": task})))}))
}

/// Adds the agent `worker`. Each script answers by the number of rounds behind the request.
pub fn team(rig: &mut Rig, lead: Vec<Say>, worker: Vec<Say>) {
    rig.set("agents.worker.model", "local/worker");
    rig.model.script([depending(move |asked| {
        let script = if asked.body["model"] == "worker" { &worker } else { &lead };
        script[asked.step().min(script.len() - 1)].clone()
    })]);
}

pub fn review() -> Say {
    depending(|asked| {
        text(if asked.told().contains("All of your jobs have ended") { "THE-REVIEW" } else { "Started." })
    })
}

pub fn jobs_of(rig: &Rig, agent: &str) -> Vec<Value> {
    rig.get(&format!("/jobs?agent={agent}"))["jobs"].as_array().unwrap().clone()
}

pub fn workers_reach(rig: &Rig, statuses: &[&str]) {
    until(&format!("the workers are {statuses:?}"), || {
        let mut found = Vec::from_iter(jobs_of(rig, "worker").iter().map(|job| str(&job["status"]).to_owned()));
        found.sort();
        found == statuses
    });
}

#[test]
fn a_waiting_parent_holds_no_slot_and_hears_every_report_across_a_crash() {
    let mut rig = Rig::new();
    rig.set("limits.running", 1);
    team(&mut rig, vec![start_jobs("worker", &["a", "b"]), review()], vec![shell(SLOW), text("THE-REPORT")]);
    rig.start();
    let job = rig.submit();
    has(str(&rig.reaches(&job, "waiting")["reason"]), "2 of its 2 jobs");
    rig.awaits_effects(1);
    assert_eq!(jobs_of(&rig, "worker").len(), 2, "both exist before either works");
    workers_reach(&rig, &["queued", "running"]);
    has(rig.wrong(&["show", &format!("worker@{job}")]), "fits several jobs");
    rig.restart();
    rig.go();

    let done = rig.reaches(&job, "done");
    assert_eq!((str(&done["answer"]), rig.effects().len()), ("THE-REVIEW", 2));
    assert_eq!(rig.model.told().matches("THE-REPORT").count(), 2);
    assert!(jobs_of(&rig, "worker").iter().all(|child| child["parent"] == job && child["root"] == job));
    assert!(done["children_usage"]["input_tokens"].as_u64() > Some(0));
}

#[test]
fn children_in_worktrees_pause_and_resume_with_their_parent() {
    let mut rig = Rig::new();
    let init = "git init -q . && git -c user.name=a -c user.email=a@example.org commit -q --allow-empty -m first";
    assert!(rig.program("sh", &["-c", init]).status().unwrap().success());
    let jobs = ["a", "b"].map(|task| json!({"agent": "worker", "task": task, "worktree": true}));
    let gate = Gate::default();
    let worker = vec![shell("echo half > work.txt"), gate.before(text("THE-REPORT"))];
    team(&mut rig, vec![call("start_jobs", json!({"jobs": jobs})), review()], worker);
    rig.start();
    let job = rig.submit();
    gate.awaits(2);
    rig.reaches(&job, "waiting");

    rig.act(&job, "pause", json!({}));
    workers_reach(&rig, &["paused", "paused"]);
    rig.reaches(&job, "paused");
    rig.restart();
    rig.act(&job, "resume", json!({}));
    gate.awaits(4);
    let told = Vec::from_iter(rig.model.asked().iter().map(Asked::told)).join("\n");
    jobs_of(&rig, "worker").iter().for_each(|child| has(&told, str(&child["branches"][0])));
    gate.open();
    rig.reaches(&job, "done");
    has(rig.model.told(), "Its work is in the git worktree");
    assert_eq!(rig.read("work.txt"), "");
}

#[test]
fn pause_all_resumes_a_whole_family_at_the_next_start() {
    let (mut rig, gate) = (Rig::new(), Gate::default());
    team(&mut rig, vec![start_jobs("worker", &["a", "b"]), review()], vec![gate.before(text("THE-REPORT"))]);
    rig.start();
    let job = rig.submit();
    gate.awaits(2);
    assert_eq!(rig.post("/pause-all", json!({}))["safe_to_restart"], true);
    rig.restart();
    gate.open();
    let mut report = Value::Null;
    until("the report", || {
        report = rig.get("/events?kind=signal")["events"].as_array().unwrap().last().unwrap()["report"].clone();
        !report.is_null()
    });
    assert_eq!(report["resumed"].as_array().unwrap().len(), 3, "{report}");
    assert_eq!(rig.reaches(&job, "done")["answer"], "THE-REVIEW");
}

#[test]
fn a_stop_ends_the_children_and_a_dropped_child_is_not_waited_for() {
    let mut rig = Rig::new();
    team(&mut rig, vec![start_jobs("worker", &["a"]), review()], vec![shell(SLOW)]);
    rig.start();
    let stopped = rig.submit();
    rig.awaits_effects(1);
    rig.act(&stopped, "stop", json!({"now": true}));
    workers_reach(&rig, &["stopped"]);
    rig.reaches(&stopped, "stopped");

    let job = rig.submit();
    rig.awaits_effects(2);
    let child = format!("worker@{job}");
    rig.ok(&["pause", "--no-plan", &child]);
    rig.ok(&["drop", "--yes", &child]);
    rig.reaches(&job, "done");
    has(rig.model.told(), "dropped by owner");
    assert_eq!(rig.job(&stopped)["status"], "stopped");
}

#[test]
fn one_request_has_a_bounded_number_of_jobs_at_a_bounded_depth() {
    for (tasks, expected) in [(&["a"][..], 3), (&["a", "b", "c", "d"], 7)] {
        let mut rig = Rig::new();
        let job = rig.begin([start_jobs("default", tasks), review()]);
        rig.reaches(&job, "done");
        assert_eq!(jobs_of(&rig, "default").len(), expected);
    }
}

#[test]
fn children_spend_their_parents_budget() {
    let mut rig = Rig::new();
    team(&mut rig, vec![start_jobs("worker", &["a", "b"]), review()], vec![shell("date +%N")]);
    rig.start();
    let job = rig.submit_with(json!({"limits": {"tokens": 40_000}}));
    has(str(&rig.reaches(&job, "timed_out")["reason"]), "limits.tokens");
    workers_reach(&rig, &["stopped", "stopped"]);
}

#[test]
fn an_agent_starts_only_its_teammates() {
    let mut rig = Rig::new();
    rig.set("agents.default.teammates", ["default"]);
    team(&mut rig, vec![start_jobs("worker", &["a"]), text("Alone.")], Vec::new());
    rig.start();
    rig.reaches(&rig.submit(), "done");
    has(rig.model.told(), "`worker` is not one of your teammates, who are: default");
}

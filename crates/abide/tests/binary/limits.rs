//! Time, steps, spending and slots.

use crate::rig::*;

fn for_ever() -> Say {
    depending(|asked| shell(&format!("echo {} >> effects", asked.number)))
}

/// Each reply then costs exactly 1, for its ten tokens of output.
fn set_price(rig: &mut Rig) {
    rig.set("models.local/scripted.price", json!({"input": 0, "output": 100_000}));
}

#[test]
fn a_run_shows_its_limits_and_its_ending_names_the_one_that_it_met() {
    let mut rig = Rig::new();
    rig.set("limits.steps", 50);
    rig.set("agents.default.limits.time", "1h");
    rig.model.script([for_ever()]);
    let ran = rig.cli(&["run", "--steps", "3", "--limit", "show-remaining=true", "Work."]);
    assert_eq!((ran.code, ran.stdout.as_str(), rig.effects().len()), (1, "THE-ASIDE\n", 3));
    ["Limits: 1h, 3 steps", "timed_out", "limits.steps"].iter().for_each(|part| has(&ran.stderr, part));
    has(rig.model.told(), ", 1 step.");
    has(rig.wrong(&["run", "--steps", "0", "Work."]), "steps");
    has(rig.wrong(&["run", "--time", "5", "Work."]), "no unit");

    let job = str(&rig.get("/jobs")["jobs"][0]["id"]).to_owned();
    rig.ok(&["say", &job, "Go on."]);
    assert_eq!(rig.reaches(&job, "timed_out")["steps"], 6);
}

#[test]
fn the_time_limit_ends_a_running_command() {
    let mut rig = Rig::new();
    rig.set("limits.time", "1s");
    let job = rig.begin([shell("sleep 4111")]);
    has(str(&rig.reaches(&job, "timed_out")["reason"]), "limits.time");
    assert!(!rig.running("4111"));
}

#[test]
fn a_loop_is_pointed_out_and_failures_in_a_row_end_the_job() {
    let mut rig = Rig::new();
    let job = rig.begin([shell("false")]);
    assert_eq!(rig.reaches(&job, "failed")["steps"], 10);
    lacks(rig.model.asked()[2].told(), "repeating");
    has(rig.model.asked()[3].told(), "repeating");
}

#[test]
fn a_cost_budget_needs_a_price_and_counts_across_a_crash() {
    let (mut rig, gate) = (Rig::new(), Gate::default());
    rig.set("limits.cost", 2.5);
    has(rig.wrong(&["run", "Work."]), "limits.cost needs a price for local/scripted");
    rig.ok(&["shutdown"]);
    set_price(&mut rig);
    let job = rig.begin([for_ever(), gate.before(for_ever())]);
    gate.awaits(1);
    rig.restart();
    gate.open();
    let ended = rig.reaches(&job, "timed_out");
    assert_eq!((ended["usage"]["cost"].as_f64(), rig.effects().len()), (Some(3.0), 3));
    has(str(&ended["answer"]), "limits.cost");
    assert!(rig.events(&job, "request_abandoned")[0]["usage"]["input_tokens"].as_u64() > Some(500));
}

#[test]
fn jobs_stop_when_the_credits_are_used_up() {
    let mut rig = Rig::new();
    set_price(&mut rig);
    rig.set("credits.enabled", true);
    rig.model.script([for_ever()]);
    rig.start();
    has(str(&rig.reaches(&rig.submit(), "stopped")["reason"]), "abide credits add");
    rig.ok(&["credits", "add", "1.5", "--note", "FOR-MAY"]);
    let job = rig.submit();
    rig.reaches(&job, "stopped");
    rig.restart();
    assert_eq!(rig.model.asked().len(), 2);
    ["FOR-MAY", &job, "Balance: -0.5"].iter().for_each(|part| has(rig.ok(&["credits"]), part));
}

#[test]
fn a_chat_that_meets_a_limit_goes_idle_and_keeps_its_units() {
    let mut rig = Rig::new();
    rig.set("limits.chat_tokens", 1);
    rig.model.script([background("sleep 4112")]);
    let ran = rig.cli(&["run", "--chat", "Work."]);
    assert_eq!(ran.code, 1);
    has(ran.stdout, "limits.chat_tokens");
    let job = str(&rig.get("/jobs")["jobs"][0]["id"]).to_owned();
    assert_eq!(rig.act(&job, "messages", json!({"text": "More."}))["status"], "idle");
    until("the unit runs", || rig.running("4112"));
    assert_eq!(rig.model.asked().len(), 1);
}

#[test]
fn jobs_beyond_the_slots_queue_in_order_across_a_crash() {
    let mut rig = Rig::new();
    rig.set("limits.running", 1);
    let task = |asked: &Asked| shell(&format!("echo {} >> effects; {AWAIT_GO}", str(&asked.messages()[1]["content"])));
    rig.model.script([depending(task), text("Finished.")]);
    rig.start();
    let jobs = ["a", "b", "c", "d"].map(|task| rig.submit_with(json!({"task": task})));
    rig.awaits_effects(1);
    rig.restart();
    assert_eq!(jobs.clone().map(|job| rig.job(&job)["status"].take()), ["running", "queued", "queued", "queued"]);
    rig.ok(&["stop", &jobs[2]]);
    rig.reaches(&jobs[2], "stopped");
    rig.set("limits.running", 2);
    rig.awaits_effects(2);
    rig.go();
    rig.reaches(&jobs[3], "done");
    assert_eq!(rig.effects(), ["a", "b", "d"]);
}

#[test]
fn a_chat_that_its_own_units_rouse_still_meets_its_limits() {
    let mut rig = Rig::new();
    rig.set("limits.steps", 3);
    let script = |asked: &Asked| {
        if asked.number.is_multiple_of(2) {
            background(&format!("echo {} >> effects", asked.number))
        } else {
            text("Started.")
        }
    };
    rig.model.script([depending(script)]);
    rig.start();
    let job = rig.submit_with(json!({"kind": "chat"}));
    until("it has nothing left to rouse it", || {
        let now = rig.job(&job);
        now["status"] == "idle" && now["commands"] == json!([])
    });
    assert!((1..=3).contains(&rig.effects().len()), "{:?}", rig.effects());
}

#[test]
fn credits_that_are_switched_on_later_reach_a_running_job() {
    let (mut rig, gate) = (Rig::new(), Gate::default());
    let job = rig.begin([gate.before(for_ever())]);
    gate.awaits(1);
    set_price(&mut rig);
    rig.set("credits.enabled", true);
    rig.ok(&["credits", "add", "2"]);
    gate.open();
    rig.reaches(&job, "stopped");
    assert_eq!(rig.get("/credits")["balance"], 0.0);
}

//! Pausing one job or all of them, and who may.

use crate::rig::*;

fn signals(rig: &Rig) -> Vec<Value> {
    rig.ok(&["events", "--kind", "signal", "--json"]).lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn a_paused_job_keeps_its_commands_result_and_resumes_from_its_plan() {
    let mut rig = Rig::new();
    rig.git(&["init", "-q"]);
    rig.git(&["commit", "-q", "--allow-empty", "-m", "start"]);
    rig.model.aside(text(PLAN));
    let job = rig.begin([calls([shell(SLOW), shell("echo two >> effects")]), text("Finished.")]);
    rig.awaits_effects(1);
    rig.ok(&["pause", &job, "--reason", "DEPLOY"]);
    assert_eq!(rig.reaches(&job, "paused")["plan"]["by"], "agent");
    has(rig.ok(&["ls"]), "still running: shell");
    rig.go();
    until("the command's result is kept", || rig.job(&job)["commands"] == json!([]));
    rig.restart();
    ["owner", "DEPLOY", "next action: PLAN-MARK"].iter().for_each(|part| has(rig.ok(&["ls"]), part));
    let branch = format!("abide/wip/{job}");
    has(rig.ok(&["show", &job]), &branch);
    assert_eq!((rig.git(&["show", &format!("{branch}:effects")]).as_str(), rig.effects().len()), ("once\n", 1));

    let resume = || rig.try_post(&format!("/jobs/{job}/resume"), json!({})).0;
    let mut statuses =
        std::thread::scope(|scope| [scope.spawn(resume), scope.spawn(resume)].map(|racer| racer.join().unwrap()));
    statuses.sort();
    assert_eq!(statuses, [200, 409]);
    rig.reaches(&job, "done");
    assert_eq!(rig.effects(), ["once", "two"]);
    ["PLAN-MARK", "41002", &branch, "Your answer stays on the job"].iter().for_each(|part| has(rig.model.told(), part));
}

#[test]
fn a_restart_makes_abide_write_the_plan_and_a_message_skips_what_had_not_started() {
    let (mut rig, silence) = (Rig::new(), Gate::default());
    rig.model.aside(silence.before(text("")));
    let job = rig.begin([calls([shell(SLOW), shell("echo two >> effects")]), text("Finished.")]);
    rig.awaits_effects(1);
    rig.act(&job, "pause", json!({}));
    silence.awaits(1);
    has(rig.wrong(&["resume", &job]), "plan is being written");
    has(rig.wrong(&["drop", &job, "--yes"]), "plan is being written");
    rig.restart();
    let plan = rig.reaches(&job, "paused")["plan"].take();
    assert_eq!(plan["by"], "abide");
    ["restarted", "echo once"].iter().for_each(|part| has(str(&plan["text"]), part));
    rig.go();
    rig.ok(&["say", &job, "Leave the second."]);
    rig.reaches(&job, "done");
    assert_eq!(rig.effects(), ["once"]);
    has(rig.model.told(), "skipped");
}

#[test]
fn drop_needs_a_confirmation_and_leaves_only_its_signal() {
    let mut rig = Rig::new();
    let job = rig.begin([shell("sleep 4110")]);
    until("the command runs", || rig.running("4110"));
    has(rig.wrong(&["drop", &job, "--yes"]), "only a paused or ended job");
    assert_eq!(rig.act(&job, "pause", json!({"plan": false}))["status"], "paused");
    has(rig.wrong(&["drop", &job]), "--yes");
    rig.ok(&["drop", &job, "--yes"]);
    assert!(!rig.running("4110"));
    rig.restart();
    assert_eq!(rig.get("/jobs")["jobs"], json!([]));
    let left = rig.get("/events?kind=&after=")["events"].take();
    assert_eq!(
        [&left[0]["type"], &left[1]["type"], &left[1]["root"], &left[2]],
        [&json!("pause"), &json!("drop"), &json!(job), &Value::Null]
    );
}

#[test]
fn pause_all_resumes_each_job_once_after_the_next_start_however_late() {
    let mut rig = Rig::new();
    rig.set("notifications.command", format!("cat >> {}/told", rig.project.display()));
    let jobs = [rig.begin([shell(SLOW), text("Finished.")]), rig.submit(), rig.submit()];
    rig.awaits_effects(3);
    rig.act(&jobs[2], "pause", json!({"plan": false}));
    let printed = rig.ok(&["pause", "--all", "--reason", "update"]);
    [&jobs[0], "plan by the agent", "a reboot would cut", "Safe to restart"]
        .iter()
        .for_each(|part| has(&printed, part));
    rig.crash();
    rig.set("recovery.max_age", "1ns");
    rig.go();
    rig.start();
    rig.reaches(&jobs[0], "done");
    rig.reaches(&jobs[1], "done");
    until("the report is delivered", || rig.read("told").contains("2 resumed, 0 failed, 0 skipped"));
    rig.restart();
    assert_eq!(rig.job(&jobs[2])["status"], "paused");
    let count = |kind: &str| signals(&rig).iter().filter(|signal| signal["type"] == kind).count();
    assert_eq!(["pause_all", "resume", "pause_all_report"].map(count), [1, 2, 1]);
}

#[test]
fn pause_all_without_waiting_is_not_confirmed_and_can_be_undone() {
    let (mut rig, silence, gate) = (Rig::new(), Gate::default(), Gate::default());
    rig.model.aside(silence.before(text(PLAN)));
    let job = rig.begin([gate.before(text("Finished."))]);
    has(rig.ok(&["pause", "--all", "--no-wait"]), "Plans not confirmed");
    rig.restart();
    until("the report is made", || signals(&rig).iter().any(|signal| signal["type"] == "pause_all_report"));
    assert_eq!((rig.events(&job, "resumed").len(), str(&rig.job(&job)["status"])), (1, "running"));

    silence.open();
    assert_eq!(rig.post("/pause-all", json!({}))["safe_to_restart"], true);
    has(rig.ok(&["resume", "--all"]), "1 resumed");
    has(rig.wrong(&["resume", "--all"]), "no `pause --all`");
    gate.open();
    rig.reaches(&job, "done");
}

#[test]
fn an_agent_signals_only_what_the_settings_allow() {
    let (mut rig, gate) = (Rig::new(), Gate::default());
    rig.set("agents.boss.model", "local/boss");
    rig.set("signals.max_per_root", 1);
    let target = rig.begin([gate.before(text("Finished."))]);
    gate.awaits(1);
    let signal = |rig: &Rig, action: &str| {
        let (order, gate) = (call("signal", json!({"action": action, "job": target})), gate.clone());
        rig.model.script([
            depending(
                move |asked| if asked.body["model"] == "boss" { order.clone() } else { gate.before(text("Finished.")) },
            ),
            text("Sent."),
        ]);
        let boss = rig.submit_with(json!({"agent": "boss"}));
        rig.reaches(&boss, "done");
        str(&rig.events(&boss, "call_finished")[0]["outcome"]["text"]).to_owned()
    };
    has(signal(&rig, "pause"), "signals.allow_agents");
    rig.set("signals.allow_agents", "*");
    has(signal(&rig, "list"), &target);
    has(signal(&rig, "pause"), "is now pausing");
    assert_eq!(rig.reaches(&target, "paused")["paused"]["by"]["agent"], "boss");
    has(signal(&rig, "events"), "plan_saved");
    rig.restart();
    has(signal(&rig, "resume"), "signals.max_per_root");

    rig.set("signals.enabled", false);
    has(rig.wrong(&["resume", &target]), "signals.enabled");
    has(rig.wrong(&["pause", "--all"]), "signals.enabled");
    rig.set("signals.enabled", true);
    rig.ok(&["resume", &target]);
}

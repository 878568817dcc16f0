//! What holds across the whole installation.

use super::*;
use crate::channels::messengers::{Messenger, Telegram};
use crate::channels::{StandIn, job_number};
use crate::children::{jobs_of, review, start_jobs, team};

fn statuses(rig: &Rig) -> Vec<String> {
    rig.get("/jobs")["jobs"].as_array().unwrap().iter().rev().map(|job| str(&job["status"]).to_owned()).collect()
}

#[test]
#[ignore = "needs PostgreSQL: scripts/test-extras"]
fn slots_and_a_pause_all_cover_every_node() {
    let postgres = Postgres::started();
    let [mut a, mut b] = nodes(&postgres, ["a", "b"], "60s");
    [&mut a, &mut b].into_iter().for_each(|node| node.set("limits.running", 2));
    a.model.script([shell(SLOW), text("Finished.")]);
    start_all(&mut [&mut a, &mut b]);
    let jobs = [a.submit(), b.submit(), b.submit()];
    a.awaits_effects(2);
    assert_eq!(statuses(&a), ["running", "running", "queued"]);

    let printed = a.ok(&["pause", "--all"]);
    ["On the node a:", "On the node b:", "Safe to restart"].iter().for_each(|part| has(&printed, part));
    assert_eq!(statuses(&b), ["paused"; 3]);
    a.go();
    a.restart();
    b.reaches(&jobs[0], "done");
    assert_eq!((statuses(&a)[1..].concat(), reports(&a).len()), ("pausedpaused".into(), 0));
    b.restart();
    jobs.iter().for_each(|job| drop(a.reaches(job, "done")));
    until("the report is made", || !reports(&a).is_empty());
    let [report] = &reports(&b)[..] else { panic!("there is not one report") };
    let machines = report["resumed"].as_array().unwrap().iter().map(|line| str(&line["machine"]));
    assert_eq!((machines.collect::<String>().as_str(), a.effects().len()), ("abb", 3));
}

#[test]
#[ignore = "needs PostgreSQL: scripts/test-extras"]
fn credits_and_the_signal_brake_count_for_every_node() {
    let (postgres, gate) = (Postgres::started(), Gate::default());
    let [mut a, mut b] = nodes(&postgres, ["a", "b"], "60s");
    for node in [&mut a, &mut b] {
        node.set("agents.boss.model", "local/boss");
        node.set("signals.allow_agents", "*");
        node.set("signals.max_per_root", 1);
    }
    a.model.script([gate.before(text("Finished."))]);
    start_all(&mut [&mut a, &mut b]);
    let target = a.submit();
    gate.awaits(1);
    let signal = |node: &Rig, action: &str| {
        node.model.script([call("signal", json!({"action": action, "job": target})), text("Sent.")]);
        let boss = node.submit_with(json!({"agent": "boss"}));
        node.reaches(&boss, "done");
        str(&node.events(&boss, "call_finished")[0]["outcome"]["text"]).to_owned()
    };
    has(signal(&b, "pause"), "is now pausing");
    a.reaches(&target, "paused");
    has(signal(&a, "resume"), "signals.max_per_root");

    [&mut a, &mut b].into_iter().for_each(|node| node.set("credits.enabled", true));
    b.set("models.local/scripted.price", json!({"input": 0, "output": 100_000}));
    b.model.script([shell("true")]);
    a.ok(&["credits", "add", "1.5"]);
    assert_eq!(a.reaches(&b.submit(), "stopped")["node"], "b");
    assert_eq!(a.get("/credits")["balance"], -0.5);
}

#[test]
#[ignore = "needs PostgreSQL: scripts/test-extras"]
fn one_node_polls_a_channel_and_another_takes_that_over() {
    let (postgres, chat, gate) = (Postgres::started(), Messenger::<Telegram>::start(), Gate::default());
    let [mut a, mut b] = nodes(&postgres, ["a", "b"], "2s");
    for node in [&mut a, &mut b] {
        chat.set_up(node);
        node.set("channels.chat.dir", node.project.clone());
    }
    team(&mut a, vec![start_jobs("worker", &["a"]), review()], vec![gate.before(text("THE-REPORT"))]);
    b.set("agents.worker.model", "local/worker");
    a.start();
    until("it polls", || a.get("/nodes")["nodes"][0]["duties"].to_string().contains("channel chat"));
    b.start();
    chat.write(&a, "Do THEREQUEST");
    gate.awaits(1);
    b.reaches(str(&jobs_of(&b, "default")[0]["id"]), "waiting");
    a.crash();
    gate.open();
    chat.awaits("THE-REVIEW");
    chat.write(&b, "help");
    chat.awaits("afresh");
    assert_eq!(chat.count("THE-REVIEW"), 1);
    job_number(&b, 2);
}

#[test]
#[ignore = "needs PostgreSQL: scripts/test-extras"]
fn a_schedule_fires_once_however_many_nodes_have_it() {
    let postgres = Postgres::started();
    let [mut a, mut b] = nodes(&postgres, ["a", "b"], "60s");
    let trigger =
        json!({"name": "tick", "task": "THE-TASK", "cron": "* * * * * *", "time_zone": "UTC", "overlap": "allow"});
    for node in [&mut a, &mut b] {
        node.set("rooms.team.dir", node.project.clone());
        node.set("agents.default.triggers", [&trigger]);
    }
    start_all(&mut [&mut a, &mut b]);
    let mut seconds = Vec::new();
    until("it has fired a few times", || {
        let messages = b.get("/rooms/team/messages")["messages"].take();
        let fires = messages.as_array().unwrap().iter().filter(|message| str(&message["text"]).contains("THE-TASK"));
        seconds = Vec::from_iter(fires.map(|fire| str(&fire["at"]).parse::<jiff::Timestamp>().unwrap().as_second()));
        seconds.len() >= 4
    });
    assert!(seconds.is_sorted_by(|one, next| one < next), "{seconds:?}");
}

#[test]
#[ignore = "needs PostgreSQL: scripts/test-extras"]
fn a_schedule_starts_its_run_on_the_node_that_has_it() {
    let postgres = Postgres::started();
    let [mut a, mut b] = nodes(&postgres, ["a", "b"], "60s");
    a.start();
    until("the other node delivers the letters", || a.get("/nodes").to_string().contains("letters"));
    b.project = b.scratch.path().join("project");
    let steps = "[[steps]]\nid = 'tick'\nshell = 'echo tick >> effects'";
    crate::workflows::define(
        &b,
        "tick",
        &format!("[schedule]\nevery = '1s'\ndir = '{}'\n{steps}", b.project.display()),
    );
    b.start();
    b.awaits_effects(1);
}

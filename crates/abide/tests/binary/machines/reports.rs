//! `pause --all --peers`, and its one report.

use rustix::process::Signal;

use super::*;
use crate::children::{jobs_of, review, start_jobs};

fn notified(rig: &mut Rig) {
    rig.set("notifications.command", format!("cat >> {0}/told; echo >> {0}/told", rig.project.display()));
}

/// The texts of the reports that a person has had from this server, once there are this many.
fn told(rig: &Rig, count: usize) -> Vec<String> {
    let all = || {
        let lines =
            Vec::from_iter(rig.read("told").lines().filter_map(|line| serde_json::from_str::<Value>(line).ok()));
        Vec::from_iter(lines.iter().filter(|it| it["type"] == "pause_all_report").map(|it| str(&it["text"]).to_owned()))
    };
    until("a report is sent", || all().len() >= count);
    assert_eq!((all().len(), reports(rig).len()), (count, count));
    all()
}

/// As docs/peers.md describes it.
#[test]
fn the_drill_ends_with_one_report_and_the_child_going_on_with_its_branch() {
    let ([mut laptop, mut server], gate) = (peers(["laptop", "server"]), Gate::default());
    [&mut laptop, &mut server].into_iter().for_each(notified);
    let origin = server.scratch.path().join("origin").to_str().unwrap().to_owned();
    server.git(&["init", "-q", &origin]);
    server.git(&["-C", &origin, "commit", "-q", "--allow-empty", "-m", "start"]);
    server.git(&["clone", "-q", &origin, "."]);
    server.set("agents.lead.model", "local/lead");
    server.set("agents.worker.model", "local/worker");
    let held = gate.clone();
    laptop.model.script([depending(move |asked| match (str(&asked.body["model"]), asked.step()) {
        ("lead", 0) => start_jobs("worker", &["Edit the clone."]),
        ("lead", _) => review(),
        ("worker", 0) => shell("git switch -qc feature && echo half >> effects"),
        ("worker", 1) => held.before(shell("git branch --show-current >> effects")),
        _ => held.before(text("Finished.")),
    })]);
    start_all(&mut [&mut laptop, &mut server]);
    let (own, plain, lead) = (laptop.submit(), server.submit(), server.submit_with(json!({"agent": "lead"})));
    gate.awaits(3);
    let child = str(&jobs_of(&server, "worker")[0]["id"]).to_owned();

    let printed = laptop.ok(&["pause", "--all", "--peers", "--reason", "drill"]);
    let (here, there) = printed.split_once("On the peer server:").unwrap();
    let branch = format!("abide/wip/{child}");
    has(here, &own);
    [&plain, &lead, &child, &branch, "Safe to restart"].iter().for_each(|part| has(there, part));
    assert_eq!(server.git(&["show", &format!("{branch}:effects")]), "half\n");
    laptop.crash();
    gate.open();
    server.reboot();
    server.reaches(&lead, "done");
    laptop.start();

    let report = told(&laptop, 1).remove(0);
    let (here, there) = report.split_once("\nserver:").unwrap();
    ["4 resumed, 0 failed", "\nlaptop:", &format!("default: {own} resumed")].iter().for_each(|part| has(here, part));
    has(there, &format!("worker: {child} resumed [{branch}]"));
    assert_eq!((server.effects().join(" "), reports(&server).len()), ("half feature".into(), 0));
    assert!(server.model.asked().iter().any(|asked| asked.body["model"] == "worker" && asked.told().contains(&branch)));
    laptop.reaches(&own, "done");
}

#[test]
fn a_peer_that_refuses_or_is_silent_is_not_safe_and_a_late_part_is_a_second_message() {
    let [mut a, mut idle, mut refusing, mut frozen] = peers(["a", "idle", "refusing", "frozen"]);
    notified(&mut a);
    a.set("signals.report_wait", "1s");
    refusing.unset("signals.allow_peers");
    a.model.script([Gate::default().before(text("Finished."))]);
    start_all(&mut [&mut a, &mut idle, &mut refusing, &mut frozen]);
    let job = frozen.submit();
    frozen.signal_server(Signal::STOP);
    let ran = a.cli(&["pause", "--all", "--peers"]);
    assert_eq!(ran.code, 1);
    ["Not safe", "signals.allow_peers in abide.toml on refusing", "frozen has not answered"]
        .iter()
        .for_each(|part| has(&ran.stdout, part));

    has(a.send(a.anonymous("GET", "/").bearer_auth(a.token())).1.to_string(), "Not paused: the peer refusing");

    a.restart();
    let report = told(&a, 1).remove(0);
    ["a: nothing was running", "idle: nothing was running", "refusing: it did not take", "frozen: no report"]
        .iter()
        .for_each(|part| has(&report, part));
    let order = a.get("/events?kind=signal")["events"][0]["root"].take();
    let part = json!({"order": order, "report": {"resumed": [], "failed": [], "skipped": []}});
    let from =
        |pair: u8| a.anonymous("POST", "/api/v1/peer/reports").bearer_auth(format!("{SECRET}-{pair}")).json(&part);
    assert_eq!(a.send(from(2)).0, 403);

    // It takes the order now, whose answer comes too late.
    frozen.signal_server(Signal::CONT);
    let again = frozen.anonymous("POST", "/api/v1/pause-all").bearer_auth(format!("{SECRET}-3"));
    assert_eq!(frozen.send(again.header("abide-order", str(&order))).1["safe_to_restart"], true);
    idle.restart();
    frozen.restart();
    ["late part", &job].iter().for_each(|part| has(&told(&a, 2)[1], part));
}

#[test]
fn a_peer_that_cannot_deliver_its_part_reports_by_itself_and_says_why() {
    let [mut a, mut cut_off, mut refused] = peers(["a", "cut-off", "refused"]);
    [&mut cut_off, &mut refused].into_iter().for_each(notified);
    cut_off.set("signals.report_wait", "1s");
    a.model.script([Gate::default().before(text("Finished."))]);
    start_all(&mut [&mut a, &mut cut_off, &mut refused]);
    let jobs = [cut_off.submit(), refused.submit()];
    a.ok(&["pause", "--all", "--peers"]);
    a.crash();
    cut_off.restart();
    [&jobs[0], "reports by itself", "cannot reach the peer a"].iter().for_each(|part| has(&told(&cut_off, 1)[0], part));
    a.unset("peers.refused");
    a.start();
    refused.restart();
    [&jobs[1], "reports by itself", "the peer a refused"].iter().for_each(|part| has(&told(&refused, 1)[0], part));
}

#[test]
fn a_resume_of_all_reaches_each_peer_or_says_that_it_has_not() {
    let [mut a, mut b, mut c] = peers(["a", "b", "c"]);
    a.model.script([Gate::default().before(text("Finished."))]);
    start_all(&mut [&mut a, &mut b, &mut c]);
    let (on_b, on_c) = (b.submit(), c.submit());
    c.ok(&["pause", "--all"]);
    a.ok(&["pause", "--all", "--peers"]);
    a.restart();

    let ran = a.cli(&["resume", "--all"]);
    assert_eq!(ran.code, 1, "{ran:?}");
    [&format!("default: {on_b} resumed"), "someone else has paused c too"]
        .iter()
        .for_each(|part| has(&ran.stdout, part));
    assert_eq!([&b.job(&on_b)["status"], &c.job(&on_c)["status"]], ["running", "paused"]);
    c.ok(&["resume", "--all"]);
    until("the report is whole", || !reports(&a).is_empty());
    has(a.wrong(&["resume", "--all"]), "no `pause --all` is in force");
}

//! Which node has a job, and what becomes of it when that node goes.

use rustix::process::Signal;

use super::*;

#[test]
#[ignore = "needs PostgreSQL: scripts/test-extras"]
fn a_call_is_uncertain_on_the_new_node_until_the_old_one_brings_its_exit_record() {
    let postgres = Postgres::started();
    let [mut a, mut b] = nodes(&postgres, ["a", "b"], "2s");
    let job = a.begin([shell("seq 100000"), shell(SLOW), shell("echo two >> effects"), text("Finished.")]);
    a.awaits_effects(1);
    b.start();
    let finished = b.events(&job, "call_finished").remove(0).to_string();
    let hash = finished.split(r#""hash":""#).nth(1).unwrap().split('"').next().unwrap();
    a.crash();

    let held = b.reaches(&job, "needs_review");
    assert_eq!(held["node"], "b");
    ["node a", "may still be running"].iter().for_each(|part| has(str(&held["uncertain"][0]["evidence"]), part));
    has(b.get(&format!("/jobs/{job}/blobs/{hash}")).to_string(), "100000");
    a.start();
    a.go();
    assert_eq!(a.reaches(&job, "done")["node"], "b");
    assert_eq!(a.effects(), ["once", "two"]);
    ["41002", "173"].iter().for_each(|part| has(a.model.told(), part));
    until("the old node clears the job away", || !a.home.join("run").join(&job).exists());
}

#[test]
#[ignore = "needs PostgreSQL: scripts/test-extras"]
fn a_node_that_wakes_from_a_freeze_starts_nothing_and_joins_again() {
    let (postgres, gate) = (Postgres::started(), Gate::default());
    let [mut a, mut b] = nodes(&postgres, ["a", "b"], "2s");
    let job = a.begin([gate.before(shell("echo one >> effects")), text("Finished.")]);
    gate.awaits(1);
    b.start();
    a.signal_server(Signal::STOP);
    gate.open();
    let done = b.reaches(&job, "done");
    has(b.ok(&["node", "list"]), "away");
    a.signal_server(Signal::CONT);

    until("it is back", || b.get("/nodes")["nodes"][0]["status"] == "up");
    let next = b.submit_with(json!({"node": "A"}));
    assert_eq!(b.reaches(&next, "done")["node"], "a");
    assert_eq!((a.effects().len(), &a.job(&job)["revision"]), (2, &done["revision"]));
}

#[test]
#[ignore = "needs PostgreSQL: scripts/test-extras"]
fn a_pinned_job_is_served_by_any_node_and_waits_for_its_own() {
    let postgres = Postgres::started();
    let [mut a, mut b] = nodes(&postgres, ["a", "b"], "2s");
    b.project = b.scratch.path().join("project");
    b.git(&["init", "-q"]);
    b.model.script([shell(SLOW), text("Finished.")]);
    start_all(&mut [&mut a, &mut b]);
    assert_eq!(a.send(a.anonymous("GET", "/api/v1/jobs").bearer_auth(b.token())).0, 401);
    let folder = b.project.to_str().unwrap().to_owned();
    has(a.wrong(&["run", "--node", "c", "--dir", &folder, "Work."]), "the nodes are a, b");
    let job = a.ok(&["run", "--detach", "--node", "b", "--dir", &folder, "Work."]).trim().to_owned();
    b.awaits_effects(1);
    has(a.ok(&["show", &job]), "b, pinned");
    has(a.ok(&["diff", &job]), "+once");
    has(a.send(a.anonymous("GET", &format!("/jobs/{job}/changes")).bearer_auth(a.token())).1.to_string(), "effects");
    until("its output is seen from afar", || a.get(&format!("/jobs/{job}/live")).to_string().contains("41001"));

    b.crash();
    has(str(&a.reaches(&job, "waiting")["reason"]), "waits for the node b");
    has(a.wrong(&["diff", &job]), "node b");
    has(a.wrong(&["run", "--node", "b", "--dir", &folder, "Work."]), "away");
    a.ok(&["say", &job, "WHILE-AWAY"]);
    assert_eq!(a.post("/pause-all", json!({"wait": false}))["safe_to_restart"], false);
    b.go();
    until("the keeper ends", || !b.running(abide_keeper::MODE));
    b.start();
    a.reaches(&job, "done");
    assert_eq!(b.effects(), ["once"]);
    ["41002", "WHILE-AWAY"].iter().for_each(|part| has(a.model.told(), part));
    a.ok(&["drop", &job, "--yes"]);
    assert_eq!(b.get("/jobs")["jobs"], json!([]));
}

#[test]
#[ignore = "needs PostgreSQL: scripts/test-extras"]
fn a_slow_call_outlasts_leases_and_a_drain_waits_for_it() {
    let postgres = Postgres::started();
    let [mut a, mut b] = nodes(&postgres, ["a", "b"], "4s");
    let gate = Gate::default();
    a.model.script([shell(SLOW), gate.before(shell("echo two >> effects")), text("Finished.")]);
    start_all(&mut [&mut a, &mut b]);
    let job = a.submit();
    a.awaits_effects(1);
    let draining = b.spawn(&["node", "drain", "a"]);
    let seen_at = || str(&b.get("/nodes")["nodes"][0]["seen_at"]).parse::<jiff::Timestamp>().unwrap();
    let began = seen_at();
    until("two leases pass", || seen_at().duration_since(began).as_secs() >= 8);
    assert_eq!([&b.job(&job)["node"], &b.job(&job)["status"]], ["a", "running"]);

    a.go();
    has(draining.finish().stderr, "The node a is drained");
    assert_eq!(a.job(&a.submit())["node"], "b");
    a.crash();
    gate.open();
    assert_eq!(b.reaches(&job, "done")["node"], "b");
    assert_eq!(b.events(&job, "call_uncertain"), [""; 0]);
    a.start();
    assert_eq!(b.get("/nodes")["nodes"][0]["status"], "up");
    has(b.wrong(&["node", "remove", "a"]), "shut it down first");
}

#[test]
#[ignore = "needs PostgreSQL: scripts/test-extras"]
fn while_the_database_is_away_commands_go_on_and_nothing_starts() {
    let postgres = Postgres::started();
    let [mut a, mut b] = nodes(&postgres, ["a", "b"], "3s");
    a.model.script([
        shell(&format!("echo one >> effects; {AWAIT_GO}; echo two >> effects")),
        shell("echo three >> effects"),
        text("Finished."),
    ]);
    start_all(&mut [&mut a, &mut b]);
    let job = a.submit();
    a.awaits_effects(1);
    postgres.stop();
    a.go();
    a.awaits_effects(2);
    let (status, problem) = b.try_post("/jobs", json!({"task": "More.", "dir": b.project}));
    assert_eq!(status, 503, "{problem}");
    until("the node has noticed", || a.log().contains("nothing new starts"));
    has(a.cli(&["doctor"]).stdout, "cannot reach PostgreSQL");
    has(a.wrong(&["restart"]), "cannot reach PostgreSQL");
    assert_eq!((a.effects().len(), a.model.asked().len()), (2, 1));

    postgres.start("");
    until("it serves again", || b.send(b.request("GET", &format!("/jobs/{job}"))).1["status"] == "done");
    assert_eq!(a.effects(), ["one", "two", "three"]);
    assert_eq!(b.get("/jobs")["jobs"].as_array().unwrap().len(), 1);
}

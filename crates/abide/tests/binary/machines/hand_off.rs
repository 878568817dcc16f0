//! Handing work to an agent on a peer.

use super::*;
use crate::channels::webhook::Receiver;
use crate::channels::{StandIn, job_number};
use crate::children::{review, start_jobs, team};

fn allow(b: &mut Rig, agent: &str) {
    b.set("peers.a.agents", [agent]);
    b.set("peers.a.dir", b.project.clone());
}

#[test]
fn a_childs_answer_comes_back_across_restarts_of_both_with_its_root() {
    let [mut a, mut b] = peers(["a", "b"]);
    team(&mut b, vec![start_jobs("worker@b", &["THE-PART"]), review()], vec![shell(SLOW), text("THE-REPORT")]);
    a.set("agents.default.teammates", ["worker@b"]);
    start_all(&mut [&mut a, &mut b]);
    a.reaches(&a.submit(), "done");
    has(a.model.told(), "on b, add it to peers.a.agents");

    allow(&mut b, "worker");
    b.crash();
    let parent = a.submit();
    awaits(&a, &parent, "it says that the peer is down", |job| job["undelivered"].to_string().contains("peer b"));
    a.restart();
    b.start();
    b.awaits_effects(1);
    let child = job_number(&b, 1);
    assert_eq!([&b.job(&child)["root"], &a.job(&parent)["children"][0]["id"]], [&parent, &child]);
    a.crash();
    b.go();
    b.reaches(&child, "done");
    b.restart();
    a.start();
    assert_eq!(a.reaches(&parent, "done")["answer"], "THE-REVIEW");
    assert_eq!((a.model.told().matches("THE-REPORT").count(), b.effects().len()), (1, 1));

    std::fs::remove_file(b.project.join("go")).unwrap();
    let stopped = a.submit();
    b.awaits_effects(2);
    a.act(&stopped, "stop", json!({"now": true}));
    b.reaches(&job_number(&b, 2), "stopped");
    a.reaches(&stopped, "stopped");
}

#[test]
fn a_chats_request_is_approved_and_answered_through_the_server_that_received_it() {
    let ([mut a, mut b], chat) = (peers(["a", "b"]), Receiver::start());
    chat.set_up(&mut a);
    a.set("channels.chat.agent", "default@b");
    a.unset("channels.chat.dir");
    b.set("agents.default.ask", "always");
    b.model.script([shell("echo ONCE >> effects"), text("THEANSWER")]);
    start_all(&mut [&mut a, &mut b]);
    chat.write(&a, "Too early");
    chat.awaits("peers.a.agents");

    allow(&mut b, "default");
    chat.write(&a, "Do THEREQUEST");
    a.restart();
    let approval = held(&b, &job_number(&b, 1));
    b.restart();
    chat.awaits("ONCE");
    chat.press(&a, &format!("approve {approval}"));
    chat.awaits("THEANSWER");
    chat.write(&a, "help");
    chat.awaits("afresh");
    assert_eq!((chat.count("THEANSWER"), b.effects().len(), &a.get("/jobs")["jobs"]), (1, 1, &json!([])));
}

/// A parent on `a`, whose child's command runs on `b`.
fn handed_over(task: &str) -> (Rig, Rig, String, String) {
    let [mut a, mut b] = peers(["a", "b"]);
    team(&mut b, vec![start_jobs("worker@b", &[task]), review()], vec![shell(SLOW), text("THE-REPORT")]);
    a.set("agents.default.teammates", ["worker@b"]);
    allow(&mut b, "worker");
    start_all(&mut [&mut a, &mut b]);
    let parent = a.submit();
    b.awaits_effects(1);
    let child = job_number(&b, 1);
    (a, b, parent, child)
}

#[test]
fn an_answer_outlasts_its_jobs_drop_and_its_peers_absence_from_the_settings() {
    let task = "Open http://localhost:3000\nLogin:\nada@example.com";
    let (a, mut b, parent, child) = handed_over(task);
    assert_eq!(b.job(&child)["task"], task);
    let peer = json!({"url": a.server_info()["url"], "token_env": "PAIR_1"});
    b.unset("peers.a");
    b.unset("signals.allow_peers");
    b.go();
    awaits(&b, &child, "it says that its answer waits", |job| job["status"] == "done" && !job["undelivered"].is_null());
    b.ok(&["drop", &child, "--yes"]);
    b.set("peers.a", peer);
    a.reaches(&parent, "done");
    has(a.model.told(), "THE-REPORT");
}

#[test]
fn a_peers_order_holds_a_child_that_its_parents_pause_has_reached_first() {
    let (mut a, b, parent, child) = handed_over("THE-PART");
    a.ok(&["pause", "--all"]);
    b.reaches(&child, "paused");
    has(a.ok(&["pause", "--all", "--peers"]).split_once("On the peer b:").unwrap().1, &child);
    b.go();
    a.restart();
    a.reaches(&parent, "waiting");
    // Mail keeps its order, so this comes after the parent's resume.
    a.act(&parent, "stop", json!({"now": true}));
    b.reaches(&child, "stopped");
    assert_eq!(b.events(&child, "resumed"), [""; 0]);
}

#[test]
fn a_start_that_a_wrong_token_holds_up_is_not_reported_as_undone() {
    let [mut a, mut b] = peers(["a", "b"]);
    team(&mut b, vec![start_jobs("worker@b", &["THE-PART"]), review()], vec![text("THE-REPORT")]);
    a.set("agents.default.teammates", ["worker@b"]);
    allow(&mut b, "worker");
    b.export("PAIR_1", "Another-Secret-0123456789");
    start_all(&mut [&mut a, &mut b]);
    let parent = a.submit();
    awaits(&a, &parent, "it says why", |job| job["undelivered"].to_string().contains("not that of one peer"));
    b.env.pop();
    b.restart();
    a.reaches(&parent, "done");
    has(a.model.told(), "THE-REPORT");
}

#[test]
fn a_chat_hears_that_its_peer_is_away_and_still_decides_about_local_jobs() {
    let ([mut a, _], chat) = (peers(["a", "b"]), Receiver::start());
    chat.set_up(&mut a);
    a.set("channels.chat.agent", "default@b");
    a.unset("channels.chat.dir");
    a.set("notifications.destination", "chat");
    a.set("agents.default.ask", "always");
    let job = a.begin([shell("echo ONCE >> effects"), text("Finished.")]);
    chat.write(&a, "Do THEREQUEST");
    chat.awaits("does not answer");
    chat.press(&a, &format!("approve {}", held(&a, &job)));
    a.reaches(&job, "done");
    assert_eq!(chat.count("does not answer"), 1);
}

//! Handing work to an agent on a peer.

use super::*;
use crate::channels::webhook::Receiver;
use crate::channels::{StandIn, job_number};
use crate::children::{review, start_jobs, team};
use crate::people::held;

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

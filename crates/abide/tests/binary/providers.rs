//! Model servers that fail, in the ways that real ones do.

use crate::rig::*;
use crate::site::closed_port;

fn limited(retry_after_s: u32) -> Say {
    Say::Error {
        status: 429,
        retry_after_s: Some(retry_after_s),
        body: json!({"error": {"type": "rate_limit_error", "message": "slow down"}}),
    }
}

/// The first request gets `first`, and every other an answer.
fn once(first: Say) -> Say {
    depending(move |asked| if asked.number == 0 { first.clone() } else { text("Finished.") })
}

#[test]
fn a_429_with_retry_after_is_waited_out_without_a_slot_and_can_be_cut_short() {
    let mut rig = Rig::new();
    rig.set("limits.running", 1);
    let job = rig.begin([once(limited(7200))]);
    let until = rig.reaches(&job, "waiting")["until"].take();
    rig.reaches(&rig.submit(), "done");
    rig.restart();
    assert_eq!(rig.job(&job)["until"], until);
    has(rig.ok(&["ls"]), "  until ");
    rig.ok(&["resume", &job]);
    rig.reaches(&job, "done");
}

#[test]
fn waiting_can_be_switched_off() {
    let mut rig = Rig::new();
    rig.set("limits.wait_out", false);
    let job = rig.begin([once(limited(7200))]);
    has(str(&rig.reaches(&job, "paused")["reason"]), "limits.wait_out");
}

#[test]
fn a_lost_network_is_waited_out() {
    let mut rig = Rig::new();
    let (_socket, host) = closed_port();
    rig.set("providers.local.base_url", format!("http://{host}/v1"));
    let job = rig.begin([text("Finished.")]);
    has(str(&rig.reaches(&job, "waiting")["reason"]), "Cannot reach local");
    rig.set("providers.local.base_url", rig.model.url.clone());
    rig.reaches(&job, "done");
}

#[test]
fn out_of_credit_pauses_and_notifies_and_another_provider_resumes() {
    let (mut rig, other) = (Rig::new(), Model::start());
    rig.set("providers.other.base_url", other.url.clone());
    rig.set("notifications.command", format!("cat >> {}/told", rig.project.display()));
    let job = rig.begin([shell("echo once >> effects"), error(402, "Insufficient credit")]);
    rig.reaches(&job, "paused");
    until("a person is told", || rig.read("told").contains("Add credit"));
    has(rig.wrong(&["resume", &job, "--model", "nowhere/x"]), "no provider `nowhere`");
    rig.ok(&["resume", &job, "--model", "other/large"]);
    assert_eq!(rig.reaches(&job, "done")["model"], "other/large");
    assert_eq!((other.asked()[0].step(), rig.effects().len()), (1, 1));
}

#[test]
fn a_fallback_stands_in_until_the_limit_is_over() {
    let (mut rig, other) = (Rig::new(), Model::start());
    rig.set("providers.other.base_url", other.url.clone());
    rig.set("agents.default.fallback", "other/spare");
    other.script([shell("echo once >> effects"), text("From the fallback.")]);
    let job = rig.begin([limited(7200)]);
    assert_eq!(rig.reaches(&job, "done")["answer"], "From the fallback.");
    assert_eq!(rig.model.asked().len(), 1);
}

#[test]
fn context_overflow_compacts_and_retries() {
    let mut rig = Rig::new();
    let script = |asked: &Asked| match asked.number {
        step @ 0..4 => shell(&format!("echo {step} >> effects; seq 500")),
        4 => error(400, "request (6258 tokens) exceeds the available context size (4096 tokens)"),
        _ => text("Finished."),
    };
    let job = rig.begin([depending(script)]);
    rig.reaches(&job, "done");
    let asked = rig.model.asked();
    assert!(asked[5].body.to_string().len() < asked[4].body.to_string().len());
    assert_eq!((rig.events(&job, "compacted").len(), rig.effects().len()), (1, 4));
}

#[test]
fn an_overflow_that_no_compaction_mends_pauses() {
    let mut rig = Rig::new();
    let job = rig
        .begin([depending(|asked| if asked.number < 2 { shell("seq 500") } else { error(400, "prompt is too long") })]);
    has(str(&rig.reaches(&job, "paused")["reason"]), "A larger model");
    assert_eq!(rig.model.asked().len(), 5);
}

#[test]
fn a_fallback_that_is_too_small_leaves_the_job_waiting_for_its_model() {
    for by_overflow in [false, true] {
        let (mut rig, other) = (Rig::new(), Model::start());
        rig.set("providers.other.base_url", other.url.clone());
        rig.set("agents.default.fallback", "other/small");
        rig.set("models.other/small.context_window", if by_overflow { 100_000 } else { 100 });
        other.script([error(400, "prompt is too long")]);
        let job = rig.begin([once(limited(7200))]);
        rig.reaches(&job, "waiting");
        rig.ok(&["resume", &job]);
        assert_eq!(rig.reaches(&job, "done")["model"], "local/scripted");
        assert_eq!(other.asked().len(), usize::from(by_overflow));
    }
}

//! Units, waits, and the priorities of notices.

use abide_core::*;

use crate::harness::*;

#[test]
fn the_model_waits_ten_minutes_for_a_command_and_then_gets_a_handle() {
    let mut case = Case::new();
    case.calls(&[shell("build")]);
    case.command(1);
    assert_eq!((case.news(Priority::Now), case.wait(MINUTE * 10 - SECOND)), ("notice".into(), String::new()));
    assert_eq!(case.wait(SECOND), "c1 is u1, requested r2");
}

#[test]
fn no_call_waits_for_one_in_the_background() {
    let mut case = Case::new();
    case.calls(&[background("serve"), shell("test")]);
    assert_eq!((case.command(1), case.pending()), ("started c1, c1 is u1".into(), "run c1, prepare c2".into()));
}

#[test]
fn now_abandons_the_request_and_its_reply_is_never_acted_on() {
    let (mut told, mut failing) = (Case::new().with_unit(), Case::new().with_unit());
    assert_eq!(told.news(Priority::Now), "notice, abandoned r2, requested r3");
    assert_eq!(failing.find(1, 1, failed()), "ran c1, notice, abandoned r2, requested r3");
    assert_has(failing.last_heard(), "Unit u1 (shell: serve) failed:\nexit status 1");
    let result = Ok(reply(&[shell("late")], Finish::Complete));
    assert_eq!(told.give(Input::TakeReply { request: RequestId(2), result }), "");
}

#[test]
fn next_rides_on_the_following_request() {
    let mut case = Case::new().with_unit();
    assert_eq!((case.finish(1), case.pending()), ("ran c1, notice".into(), "ask r2".into()));
    case.round(read());
    assert_eq!(case.last_heard(), "[abide] Unit u1 (shell: serve) finished:\noutput of c1");
}

#[test]
fn later_is_held_until_a_wait_or_a_new_turn() {
    let mut case = Case::chat();
    case.news(Priority::Later);
    case.round(read());
    assert_eq!(case.job.inbox.notices.len(), 1);
    let mut waiting = case.clone();
    assert_eq!(waiting.waits("{}"), "started c2, ran c2, requested r3");
    assert_has(waiting.last_heard(), "Later news");
    assert_eq!(case.says("Done."), "replied, answered");
    case.say("More.");
    assert_has(case.last_heard(), "Later news");
}

#[test]
fn every_notice_breaks_a_wait_and_rouses_an_idle_chat() {
    for priority in [Priority::Now, Priority::Next, Priority::Later] {
        let (mut waiting, mut idle) = (Case::new(), Case::chat());
        waiting.waits("{}");
        idle.says("Hello.");
        assert_eq!(waiting.news(priority), "notice, ran c1, requested r2");
        assert_eq!(idle.news(priority), "notice, new turn, requested r2");
        for case in [waiting, idle] {
            assert_has(case.last_heard(), &format!("{priority:?} news"));
        }
    }
}

#[test]
fn a_request_closes_with_results_then_notices_by_urgency_then_units() {
    let mut case = Case::new().with_unit();
    let before = case.job.conversation.clone();
    case.calls(&[read()]);
    case.start(2);
    case.news(Priority::Next);
    case.news(Priority::Now);
    case.context.last_output.insert(CallId(1), case.context.now + MINUTE);
    case.wait(MINUTE * 3);
    case.finish(2);

    assert_eq!(case.job.conversation.take(before.len()), before);
    assert!(matches!(*case.job.conversation[before.len() + 1], Entry::Results(_)));
    let closing = case.last_heard();
    let parts = ["Now news", "Next news", "u1 (shell: serve): running for 3m, last output 2m ago"];
    assert!(parts.map(|part| closing.find(part).expect(part)).is_sorted(), "{closing}");
}

#[test]
fn a_wait_lasts_a_minute_or_as_asked_up_to_the_setting() {
    for (arguments, time) in [("{}", MINUTE), (r#"{"seconds": 300}"#, MINUTE * 5), (r#"{"seconds": 1e300}"#, HOUR)] {
        let mut case = Case::new();
        case.waits(arguments);
        assert_eq!((case.pending(), case.wakes_in()), (String::new(), Some(time)));
        assert_eq!(case.wait(time), "ran c1, requested r2");
    }
    for arguments in [r#"{"seconds": -1}"#, r#"{"seconds": "soon"}"#] {
        assert_eq!(Case::new().waits(arguments), "refused c1, requested r2");
    }
}

#[test]
fn cancel_unit_lasts_until_the_unit_has_ended_and_that_breaks_no_wait() {
    let mut case = Case::new().with_unit();
    let cancel = |unit: &str| call("cancel_unit", &serde_json::json!({"unit": unit}).to_string());
    case.calls(&[cancel("u7"), cancel("u1"), cancel("u1"), call("wait", "{}")]);
    assert_eq!(case.start(2), "refused c2");
    assert_has(case.result(2), "Live units: u1");
    assert_eq!((case.start(3), case.pending()), ("started c3".into(), "kill c1".into()));
    assert_eq!(case.find(1, 1, failed()), "ran c1, notice, ran c3");
    assert_eq!([case.start(4), case.start(5)], ["ran c4", "started c5"]);
    case.wait(MINUTE);
    assert_has(case.last_heard(), "Unit u1 (shell: serve) was cancelled");
}

#[test]
fn a_task_that_answers_while_commands_run_is_reminded_once() {
    let mut case = Case::new().with_unit();
    assert_eq!(case.says("Done."), "replied, notice, requested r3");
    assert_has(case.last_heard(), "commands still run: u1");
    assert_eq!(
        (case.says("Yes, done."), case.pending()),
        ("replied, closing done, grace ended".into(), "kill c1".into())
    );
    case.find(1, 1, failed());
    assert_eq!((case.clean_up(), case.answer()), ("cleaned up, done by agent".into(), "Yes, done.".into()));
}

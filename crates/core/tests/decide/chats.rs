//! Idle chats, `end` and `cancel`.

use abide_core::*;

use crate::harness::*;

/// It has answered, and `u1` runs on.
fn idle() -> Case {
    let mut case = Case::chat().with_unit();
    assert_eq!(case.says("It is serving."), "replied, answered");
    case
}

#[test]
fn a_chat_keeps_its_units_until_it_is_ended() {
    let mut case = idle();
    assert_eq!((case.status(), case.pending()), ("idle: it waits for a message".into(), "run c1".into()));
    assert_eq!(case.restart_after(HOUR * 9, false, &[(1, Finding::Running)]), "recovered 0, notice");
    assert_eq!(case.clone().finish(1), "ran c1, notice, new turn, requested r3");
    assert_eq!(case.give(Input::End { by: person() }), "closing done, grace ended");
    case.find(1, 1, failed());
    assert_eq!((case.clean_up(), case.answer()), ("cleaned up, done by agent".into(), "It is serving.".into()));
}

#[test]
fn a_task_without_an_answer_is_stopped_and_not_ended() {
    assert_has(Case::new().give(Input::End { by: person() }), "`abide stop job` stops it");
}

#[test]
fn cancel_takes_the_request_and_this_turns_units_and_rouses_nothing() {
    let mut case = idle();
    case.say("Now watch it.");
    case.calls(&[background("watch")]);
    case.command(2);
    assert_eq!((case.cancel(), case.pending()), ("abandoned r4, cancelled".into(), "run c1, kill c2".into()));
    assert_eq!(case.find(2, 1, failed()), "ran c2, notice");
    assert_has(case.cancel(), "conflict");
    assert_eq!(case.say("Something else."), "notice, new turn, notice, requested r5");
    assert_has(case.last_heard(), "cancelled the turn before this one");
}

#[test]
fn a_cancelled_task_is_idle_and_asks_only_when_each_call_has_its_result() {
    let mut case = Case::new();
    case.calls(&[shell("a"), shell("b")]);
    case.command(1);
    assert_eq!(case.cancel(), "cancelled, skipped c2");
    assert_has(case.status(), "idle: its turn was cancelled");
    assert_eq!(case.say("Something else."), "notice, new turn, notice");
    assert_eq!(case.find(1, 1, failed()), "ran c1, requested r2");
}

#[test]
fn a_review_does_not_bring_a_cancelled_turn_back() {
    let mut case = Case::running();
    case.cancel();
    case.find(1, 1, lost());
    assert_eq!(case.review(&[retry(1)]), "reviewed, reset c1, unknown c1");
}

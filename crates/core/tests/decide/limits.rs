//! Which time counts, and a chat that meets a limit.

use std::num::NonZeroU32;

use abide_core::*;

use crate::harness::*;

/// A job with a limit of ten minutes works for four, then has its `pause`, and must have six left.
#[track_caller]
fn does_not_count(pause: impl FnOnce(&mut Case)) {
    let mut case = Case::with(|spec| spec.limits.time = Span(MINUTE * 10));
    case.wait(MINUTE * 4);
    pause(&mut case);
    assert_eq!((case.status(), case.wakes_in()), ("running".into(), Some(MINUTE * 6)));
    assert_eq!(case.wait(MINUTE * 6 - SECOND), "");
    assert_has(case.wait(SECOND), "closing timedout");
    assert_has(case.status(), "(limits.time)");
}

#[test]
fn time_paused_or_queued_does_not_count() {
    does_not_count(|case| {
        case.pause(false);
        case.wait(HOUR);
        case.slot_is_free = false;
        assert_eq!(case.resume(), "resumed");
        assert_eq!((case.wait(HOUR), case.job.status()), (String::new(), Status::Queued));
        assert_eq!(case.give(Input::Admit), "admitted, requested r2");
    });
}

#[test]
fn time_waiting_for_a_person_does_not_count() {
    does_not_count(|case| {
        case.calls(&[shell("rm")]);
        case.sensitive(1);
        assert_eq!((case.wait(HOUR), case.job.slot), (String::new(), false));
        case.approve(1, false);
        case.sensitive(1);
        case.find(1, 1, lost());
        assert_eq!((case.wait(HOUR), case.job.slot), (String::new(), false));
        case.review(&[completed(1)]);
    });
}

#[test]
fn time_waiting_for_a_usage_limit_does_not_count() {
    does_not_count(|case| {
        let retry_at = Some(case.context.now + HOUR);
        case.respond(Err(Failure { retry_at, ..Failure::new(FailureKind::Limited, "usage limit") }));
        assert_eq!(case.wait(HOUR), "wait ended, requested r2");
    });
}

#[test]
fn time_down_does_not_count() {
    does_not_count(|case| assert_has(case.restart_after(MINUTE * 30, false, &[]), "requested r2"));
}

#[test]
fn time_asleep_does_not_count() {
    does_not_count(|case| {
        case.context.slept = HOUR;
        assert_eq!(case.wait(HOUR), "slept");
        case.context.slept = Default::default();
    });
}

#[test]
fn a_chat_at_its_limit_goes_idle_and_the_journal_says_who_resumed_it() {
    let mut case = Case::with(|spec| (spec.kind, spec.limits.steps) = (Kind::Chat, NonZeroU32::MIN));
    case.round(read());
    assert_eq!(case.calls(&[read()]), "replied, skipped c2, interrupted");
    assert_eq!(case.status(), "idle: it reached its limit of 1 step (limits.steps)");
    assert_eq!(case.resume(), "new turn, notice, resumed, requested r3");
    case.round(read());
}

#[test]
fn a_checked_chat_does_not_end_with_a_reply_that_was_no_answer() {
    let mut case = Case::with(|spec| (spec.kind, spec.check) = (Kind::Chat, Some("test".into())));
    case.says("It works.");
    case.say("Go on");
    case.respond(Ok(reply(&[Part::text("I will not.")], Finish::Refused)));
    assert_eq!(case.give(Input::End { by: person() }), "ending, added c1 as check");
    case.start(1);
    assert_eq!(case.finish(1), "ran c1, scored 1, closing done");
    case.clean_up();
    assert_eq!(case.answer(), "It works.");
}

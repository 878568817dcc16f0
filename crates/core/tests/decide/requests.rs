//! Replies that cannot be used, and requests that fail.

use std::time::Duration;

use abide_core::FailureKind::*;
use abide_core::*;

use crate::harness::*;

#[test]
fn no_call_of_a_cut_reply_runs() {
    let mut case = Case::new();
    let cut = reply(&[shell("whole"), call("shell", r#"{"command": "rm -rf /tmp/bu"#)], Finish::Cut);
    assert_eq!(case.respond(Ok(cut)), "replied, refused c1, refused c2, requested r2");
    assert_has(case.result(1), "Nothing was run. Your reply was cut off");
}

#[test]
fn a_cut_or_empty_reply_is_a_step_and_not_an_answer() {
    for (unusable, told) in [
        (reply(&[Part::text("The answer is")], Finish::Cut), "cut off"),
        (reply(&[], Finish::Complete), "empty"),
        (reply(&[Part::text(" \n")], Finish::Complete), "empty"),
    ] {
        let mut case = Case::new();
        assert_eq!(case.respond(Ok(unusable)), "replied, unusable, notice, requested r2");
        assert_has(case.last_heard(), told);
        assert_eq!(case.job.steps, 1);
    }
}

#[test]
fn a_refusal_fails_the_job_and_runs_nothing() {
    let mut case = Case::new();
    let refusal = reply(&[Part::text("I will not."), shell("make")], Finish::Refused);
    assert_eq!(case.respond(Ok(refusal)), "replied, closing failed, skipped c1");
    assert_eq!(case.clean_up(), "cleaned up, failed by abide");
    assert_has(case.status(), "declined to go on. I will not.");
}

#[test]
fn backoff_doubles_up_to_a_minute_and_then_the_job_pauses() {
    let mut case = Case::new();
    let full_ms = [500, 1_000, 2_000, 4_000, 8_000, 16_000, 32_000, 60_000, 60_000, 60_000, 60_000, 60_000, 60_000];
    for (full, request) in full_ms.map(Duration::from_millis).into_iter().zip(1..) {
        assert_eq!(case.fail(Transient), format!("failed r{request}"));
        assert_eq!(case.status(), "waiting: the provider said no");
        let backoff = case.wakes_in().unwrap();
        assert!((full * 3 / 4..=full).contains(&backoff), "{backoff:?} after failure {request}");
        assert_eq!(case.job.state().until, Some(case.context.now + backoff));
        assert_eq!(case.wait(backoff - Duration::from_nanos(1)), "");
        assert_eq!(case.wait(Duration::from_nanos(1)), format!("requested r{}", request + 1));
    }
    assert_eq!(case.fail(Transient), "failed r14, paused");
    assert_eq!(case.status(), "paused: the model failed 14 times in a row: the provider said no");
    assert_eq!(case.resume(), "resumed, requested r15");
    assert_eq!(case.fail(Transient), "failed r15");
}

#[test]
fn a_limit_or_a_lost_network_is_waited_out_for_ever_unless_that_is_switched_off() {
    for kind in [Limited, Network] {
        let mut case = Case::new();
        for request in 1..200 {
            assert_eq!((case.fail(kind), case.job.slot), (format!("failed r{request}"), false));
            assert_eq!(case.wait(MINUTE), format!("wait ended, requested r{}", request + 1));
        }
        let mut case = Case::with(|spec| spec.limits.wait_out = false);
        assert_eq!(case.fail(kind), "failed r1, paused");
        assert_has(case.status(), "limits.wait_out");
    }
}

#[test]
fn a_reply_starts_the_backoff_afresh() {
    let mut case = Case::new();
    for _ in 0..5 {
        case.fail(Transient);
        case.wait(MINUTE);
    }
    case.round(read());
    case.fail(Transient);
    assert!(case.wakes_in().unwrap() < SECOND);
}

#[test]
fn the_providers_own_time_is_kept_unless_a_person_resumes() {
    let mut case = Case::new();
    case.respond(Err(Failure { retry_at: Some(case.context.now + HOUR), ..Failure::new(Limited, "slow down") }));
    assert_eq!(case.wakes_in(), Some(HOUR));
    assert_eq!(case.resume(), "resumed, requested r2");
    assert_eq!(case.resume(), "conflict: job job cannot be resumed: its status is running");
}

#[test]
fn a_lasting_failure_ends_a_new_job_and_pauses_one_with_work_to_keep() {
    for kind in [OutOfCredit, Setting, Rejected] {
        let first = if kind == OutOfCredit { "failed r1, paused" } else { "failed r1, closing failed" };
        assert_eq!(Case::new().fail(kind), first);
        let mut case = Case::asking();
        assert_eq!(case.fail(kind), "failed r2, paused");
        assert_eq!((case.status(), case.wakes_in()), ("paused: the provider said no".into(), None));
    }
}

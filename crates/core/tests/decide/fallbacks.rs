//! Which model takes over, and when the first comes back.

use std::time::Duration;

use abide_core::FailureKind::*;
use abide_core::*;

use crate::harness::*;

fn three_models() -> Case {
    Case::with(|spec| {
        let (Worker::Model { models, .. } | Worker::Vendor { models, .. }) = &mut spec.worker else {
            panic!("it has a model")
        };
        *models = ["a", "b", "c"].map(|name| model(name, 200_000)).into();
    })
}

fn limited_for(case: &mut Case, time: Duration) -> String {
    case.respond(Err(Failure { retry_at: Some(case.context.now + time), ..Failure::new(Limited, "usage limit") }))
}

#[test]
fn fallbacks_go_in_order_and_then_the_job_waits_for_the_first_to_come_back() {
    let mut case = three_models();
    assert_eq!(limited_for(&mut case, HOUR), "failed r1, switched to b, requested r2");
    assert_eq!(limited_for(&mut case, MINUTE * 20), "failed r2, switched to c, requested r3");
    assert_eq!(case.fail(OutOfCredit), "failed r3");
    assert_eq!((case.job.status(), case.wakes_in()), (Status::Waiting, Some(MINUTE * 20)));
    assert_eq!(case.wait(MINUTE * 20), "wait ended, switched to b, requested r4");
    for (time, model) in [(MINUTE * 39, "b"), (MINUTE, "a")] {
        case.wait(time);
        case.round(read());
        assert_eq!(case.job.model, model);
    }
}

#[test]
fn the_second_server_error_falls_back_for_ten_minutes() {
    let mut case = three_models();
    assert_eq!((case.fail(Transient), case.wait(SECOND)), ("failed r1".into(), "requested r2".into()));
    assert_eq!(case.fail(Transient), "failed r2, switched to b, requested r3");
    for (time, model) in [(MINUTE * 9, "b"), (MINUTE, "a")] {
        case.wait(time);
        case.round(read());
        assert_eq!(case.job.model, model);
    }
}

#[test]
fn a_job_pauses_when_every_model_needs_a_person() {
    let mut case = three_models();
    case.fail(OutOfCredit);
    case.fail(Setting);
    assert_eq!(case.fail(OutOfCredit), "failed r3, paused");
    assert_eq!(case.resume(), "resumed, switched to a, requested r4");
}

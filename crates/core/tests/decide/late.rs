//! Results that come late or twice change nothing.

use abide_core::*;

use crate::harness::*;

#[test]
fn a_reply_to_any_but_the_current_request_is_dropped() {
    let mut case = Case::asking();
    assert_has(case.restart(&[]), "abandoned r2");
    for request in [1, 2, 4].map(RequestId) {
        for result in [Ok(reply(&[shell("late")], Finish::Complete)), Err(Failure::new(FailureKind::Rejected, "late"))]
        {
            assert_eq!(case.give(Input::TakeReply { request, result }), "");
        }
    }
}

#[test]
fn a_call_starts_once_and_only_in_its_turn() {
    let mut case = Case::new();
    case.calls(&[shell("a"), shell("b")]);
    assert_eq!([2, 9, 1, 1, 2].map(|call| case.start(call)), ["", "", "started c1", "", ""]);
}

#[test]
fn a_second_result_is_dropped() {
    let mut case = Case::asking();
    for finding in [finished("again"), Finding::NeverRan, lost()] {
        assert_eq!(case.find(1, 1, finding), "");
    }
}

#[test]
fn the_result_of_an_earlier_attempt_is_dropped() {
    let mut case = Case::running();
    assert_eq!(case.find(1, 1, Finding::NeverRan), "reset c1");
    assert_eq!(case.find(1, 1, finished("late")), "");
    assert_eq!(case.start(1), "started c1 attempt 2");
    assert_eq!(case.find(1, 1, finished("late")), "");
    assert_eq!(case.find(1, 2, finished("in time")), "ran c1, requested r2");
}

#[test]
fn nothing_that_was_on_its_way_starts_after_a_stop() {
    let mut preparing = Case::new();
    preparing.calls(&[shell("a")]);
    preparing.stop(false);
    assert_eq!(preparing.start(1), "");

    let mut asking = Case::new();
    asking.stop(false);
    let result = Ok(reply(&[shell("a")], Finish::Complete));
    assert_eq!(asking.give(Input::TakeReply { request: RequestId(1), result }), "");
}

#[test]
fn a_clean_up_counts_only_when_it_is_owed() {
    let mut case = Case::running();
    assert_eq!(case.clean_up(), "");
    case.stop(false);
    assert_eq!(case.clean_up(), "");
    case.finish(1);
    assert_eq!([case.clean_up(), case.clean_up()], ["cleaned up, write-up r2", ""]);
}

//! Answers, stops and write-ups.

use abide_core::*;

use crate::harness::*;

/// It was stopped after `deploy` had run, and the model has been asked for the write-up.
fn writing_up() -> Case {
    let mut case = Case::asking();
    assert_eq!(case.stop(false), "stopping, abandoned r2");
    assert_eq!(case.clean_up(), "cleaned up, write-up r3");
    case
}

#[test]
fn an_answer_ends_the_job_once_its_processes_are_gone() {
    let mut case = Case::asking();
    assert_eq!((case.says("It is live."), case.pending()), ("replied, closing done".into(), "clean up".into()));
    assert_eq!(case.clean_up(), "cleaned up, done by agent");
    assert_eq!((case.status(), case.answer()), ("done".into(), "It is live.".into()));
    assert_eq!(case.stop(true), "conflict: job job cannot be stopped: its status is done");
}

#[test]
fn a_running_call_may_finish_within_the_grace_and_the_rest_are_skipped() {
    let mut case = Case::new();
    case.calls(&[shell("a"), shell("b")]);
    case.start(1);
    assert_eq!((case.stop(false), case.pending()), ("stopping, skipped c2".into(), "run c1".into()));
    assert_eq!(case.status(), "stopping: stopped by ada");
    assert_eq!(case.wait(SECOND * 9), "");
    assert_eq!((case.finish(1), case.pending(), case.wakes_in()), ("ran c1".into(), "clean up".into(), None));
}

#[test]
fn a_call_is_killed_when_the_grace_ends_and_its_output_is_kept() {
    let mut case = Case::with(|spec| spec.limits.stop_grace = Span(MINUTE));
    case.calls(&[shell("deploy")]);
    case.start(1);
    case.stop(false);
    assert_eq!(case.wakes_in(), Some(MINUTE));
    assert_eq!((case.wait(MINUTE), case.pending(), case.wakes_in()), ("grace ended".into(), "kill c1".into(), None));
    assert_eq!(case.finish(1), "ran c1");
}

#[test]
fn stop_now_gives_no_grace() {
    let mut case = Case::running();
    assert_eq!((case.stop(true), case.pending()), ("stopping, grace ended".into(), "kill c1".into()));
}

#[test]
fn a_second_stop_does_not_extend_the_grace_and_may_cut_it_short() {
    let mut case = Case::running();
    case.stop(false);
    case.wait(SECOND * 4);
    assert_eq!((case.stop(false), case.wakes_in()), (String::new(), Some(SECOND * 6)));
    assert_eq!(case.stop(true), "stopping, grace ended");
    case.finish(1);
    assert_eq!(case.clean_up(), "cleaned up, stopped by abide");
}

#[test]
fn a_stop_holds_across_a_restart() {
    for (finding, events, pending) in [
        (Finding::Running, "recovered 0, grace ended", "kill c1"),
        (Finding::NeverRan, "recovered 0, reset c1, skipped c1", "clean up"),
        (lost(), "recovered 0, uncertain c1, unknown c1", "clean up"),
    ] {
        let mut case = Case::running();
        case.stop(false);
        case.context.missing.dir = true;
        assert_eq!(case.restart_after(HOUR * 2, false, &[(1, finding)]), events);
        assert_eq!(case.pending(), pending);
        assert_has(case.resume(), "conflict");
    }
}

#[test]
fn a_paused_job_stops_at_once() {
    let mut case = Case::running();
    case.restart_after(HOUR * 2, false, &[(1, Finding::Running)]);
    assert_eq!(case.stop(false), "stopping, grace ended");
}

#[test]
fn a_job_that_waits_for_its_model_stops_without_asking_it() {
    let mut case = Case::asking();
    case.fail(FailureKind::Network);
    assert_eq!((case.stop(false), case.wakes_in()), ("stopping".into(), None));
    assert_eq!(case.clean_up(), "cleaned up, stopped by abide");
}

#[test]
fn a_call_that_nobody_reviewed_stays_uncertain_in_the_write_up() {
    let mut case = Case::in_review();
    assert_eq!(case.stop(false), "stopping, unknown c1");
    case.clean_up();
    case.fail(FailureKind::Network);
    assert_has(case.answer(), "shell: deploy (uncertain: it may have had its effect)");
}

#[test]
fn a_lost_call_whose_retry_never_starts_stays_uncertain_too() {
    let mut case = Case::in_review();
    case.review(&[retry(1)]);
    assert_eq!(case.stop(false), "stopping, unknown c1");
    assert_has(case.result(1), "outcome was lost");
}

#[test]
fn the_model_writes_up_and_none_of_its_calls_runs() {
    let mut case = writing_up();
    assert_has(case.last_heard(), "This job ends now (stopped by ada). Do not call tools.");
    assert_eq!(case.calls(&[Part::text("I deployed."), shell("more")]), "replied, stopped by agent");
    assert_eq!((case.answer(), case.pending()), ("I deployed.".into(), String::new()));
}

#[test]
fn the_model_gets_one_try_and_then_abide_writes_up() {
    type Mishap = fn(&mut Case) -> String;
    let mishaps: [(Mishap, &str); 5] = [
        (|case| case.fail(FailureKind::Transient), "failed r3"),
        (|case| case.calls(&[shell("more")]), "replied"),
        (|case| case.wait(case.wakes_in().unwrap()), "abandoned r3"),
        (|case| case.restart(&[]), "recovered 0, abandoned r3"),
        (|case| case.stop(true), "stopping, abandoned r3"),
    ];
    for (mishap, events) in mishaps {
        let mut case = writing_up();
        assert_eq!(mishap(&mut case), format!("{events}, stopped by abide"));
        assert_has(case.answer(), "abide wrote this from the journal. The work ended after 1 step: stopped by ada");
        assert_has(case.answer(), "- shell: deploy (done)");
    }
}

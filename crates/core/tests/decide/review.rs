//! A person's verdict on a lost call.

use abide_core::*;

use crate::harness::*;

#[test]
fn a_lost_call_holds_the_job_and_shows_its_evidence() {
    let mut case = Case::new();
    case.calls(&[shell("deploy"), read()]);
    case.start(1);
    assert_eq!(case.find(1, 1, lost()), "uncertain c1");
    assert_eq!((case.pending(), case.wakes_in()), (String::new(), None));
    assert_has(case.status(), "needs_review: the outcome of a call was lost (shell: deploy)");
    let (arguments, evidence) = (serde_json::json!({"command": "deploy"}), "its keeper is gone".into());
    assert_eq!(
        case.job.state().uncertain,
        [UncertainView { call: CallId(1), tool: "shell".into(), arguments, evidence, screenshot: None }]
    );
    assert_has(case.resume(), "conflict: job job needs a review first");
}

#[test]
fn completed_gives_the_model_the_persons_result() {
    let mut case = Case::in_review();
    assert_eq!(case.review(&[completed(1)]), "reviewed, verified c1, requested r2");
    assert_has(case.result(1), "verified that it completed:\n\nit is live");
}

#[test]
fn retry_allows_one_more_attempt_and_warns_the_model() {
    let mut case = Case::in_review();
    assert_eq!(case.review(&[retry(1)]), "reviewed, reset c1, notice");
    assert_eq!(case.start(1), "started c1 attempt 2");
    assert_eq!(case.clone().find(1, 2, lost()), "uncertain c1");
    case.finish(1);
    assert_has(case.last_heard(), "may have had part of its effect");
}

#[test]
fn a_review_of_another_revision_is_a_conflict() {
    let mut case = Case::in_review();
    for revision in [case.job.seq - 1, case.job.seq + 1] {
        let review = Input::Review { by: person(), revision, decisions: vec![retry(1)] };
        assert_has(case.give(review), "conflict: this review is stale");
    }
}

#[test]
fn a_second_review_is_a_conflict_even_if_the_call_is_lost_again() {
    let mut case = Case::in_review();
    let review = Input::Review { by: person(), revision: case.job.seq, decisions: vec![retry(1)] };
    case.give(review.clone());
    assert_has(case.give(review.clone()), "conflict: job job has no call to review");
    case.start(1);
    case.find(1, 2, lost());
    assert_has(case.give(review), "conflict: this review is stale");
}

#[test]
fn a_review_must_decide_each_uncertain_call_once() {
    let long = Decision::Completed { call: CallId(1), result: "x".repeat(30_001) };
    for (decisions, refusal) in [
        (vec![], "invalid: the review leaves out call c1"),
        (vec![retry(1), retry(2)], "invalid: call c2 is not uncertain"),
        (vec![retry(1), completed(1)], "invalid: call c1 is not uncertain, or is decided twice"),
        (vec![long], "invalid: the result of c1 is longer than 30000 characters"),
    ] {
        assert_has(Case::in_review().review(&decisions), refusal);
    }
}

#[test]
fn a_review_does_not_lift_a_pause_for_a_missing_folder() {
    let mut case = Case::running();
    case.context.missing.dir = true;
    assert_eq!(case.restart(&[(1, lost())]), "recovered 1, notice, uncertain c1, paused");
    assert_has(case.review(&[retry(1)]), "conflict: the job's folder /project is gone");
    case.context.missing.dir = false;
    assert_eq!(case.review(&[retry(1)]), "reviewed, reset c1, notice");
    assert_eq!((case.status(), case.pending()), ("paused: its folder /project is gone".into(), String::new()));
}

//! A model that asks for the same call again.

use abide_core::*;

use crate::harness::*;

const RUNS: &str = "replied";
const SAVED: &str = "replied, saved c2, requested r4";

/// `deploy` has run as `c1`, and then the server restarted.
fn recovered() -> Case {
    let mut case = Case::asking();
    case.restart(&[]);
    case
}

fn fresh_deploy() -> Part {
    call("shell", r#"{"command": "deploy", "fresh": true}"#)
}

#[test]
fn without_a_restart_a_repeat_runs() {
    assert_eq!(Case::asking().calls(&[shell("deploy")]), RUNS);
}

#[test]
fn after_a_recovery_the_same_call_gets_the_saved_result() {
    for (arguments, events) in [
        (r#"{"command": "deploy"}"#, SAVED),
        (r#"{ "fresh": false, "timeout_s": null, "command":"deploy" }"#, SAVED),
        (r#"{"command": "deploy", "fresh": true}"#, RUNS),
        (r#"{"command": "deploy", "timeout_s": 5}"#, RUNS),
        (r#"{"command": "deploy again"}"#, RUNS),
    ] {
        assert_eq!(recovered().calls(&[call("shell", arguments)]), events, "{arguments}");
    }
}

#[test]
fn the_order_of_the_arguments_does_not_matter() {
    let mut case = Case::new();
    case.round(call("shell", r#"{"command": "a", "env": {"x": 1, "y": 2}}"#));
    case.restart(&[]);
    assert_eq!(case.calls(&[call("shell", r#"{"env": {"y": 2, "x": 1}, "command": "a"}"#)]), SAVED);
}

#[test]
fn a_saved_result_is_marked_and_says_how_to_override_it() {
    let mut case = recovered();
    case.calls(&[shell("deploy")]);
    for part in ["Not run", "\"fresh\": true", "saved result of c1", "output of c1"] {
        assert_has(case.result(2), part);
    }
}

#[test]
fn a_command_that_ran_through_the_restart_is_saved_too() {
    let mut case = Case::running();
    case.restart(&[(1, Finding::Running)]);
    case.finish(1);
    assert_has(case.calls(&[shell("deploy")]), "saved c2");
}

#[test]
fn it_holds_until_another_mutating_call_has_run() {
    let mut case = recovered();
    case.round(read());
    assert_has(case.calls(&[shell("deploy")]), "saved c3");
    assert_has(case.calls(&[shell("deploy")]), "saved c4");
    for other in [shell("edit"), fresh_deploy()] {
        let mut case = case.clone();
        case.round(other);
        assert_eq!(case.calls(&[shell("deploy")]), RUNS);
    }
}

#[test]
fn a_change_that_was_asked_for_before_the_restart_does_not_end_it() {
    let mut case = Case::asking();
    case.calls(&[shell("edit")]);
    case.restart(&[]);
    case.start(2);
    case.finish(2);
    assert_has(case.calls(&[shell("deploy")]), "saved c3");
}

#[test]
fn a_failed_call_runs_again_once_something_has_changed() {
    let mut case = Case::running();
    case.find(1, 1, failed());
    let mut fixed = case.clone();
    case.restart(&[]);
    assert_eq!(case.calls(&[shell("deploy")]), SAVED);
    fixed.round(shell("fix"));
    fixed.restart(&[]);
    assert_eq!(fixed.calls(&[shell("deploy")]), RUNS);
}

#[test]
fn a_person_may_ask_for_the_same_again() {
    let mut case = recovered();
    case.say("Deploy once more.");
    case.round(read());
    assert_eq!(case.calls(&[shell("deploy")]), RUNS);
}

#[test]
fn a_unit_that_lived_through_the_restart_is_not_started_twice() {
    let mut case = Case::new().with_unit();
    case.restart(&[(1, Finding::Running)]);
    assert_eq!(case.calls(&[background("serve")]), SAVED);
    assert_has(case.result(2), "live as unit u1");
}

#[test]
fn a_reviews_retry_runs_although_its_twin_was_verified() {
    let mut case = Case::new().with_unit();
    case.calls(&[background("serve")]);
    case.command(2);
    case.restart(&[(1, lost()), (2, lost())]);
    case.review(&[completed(1), retry(2)]);
    assert_eq!(case.command(2), "started c2 attempt 2");
}

#[test]
fn a_read_always_runs() {
    let mut case = Case::new();
    case.round(read());
    case.restart(&[]);
    assert_eq!(case.calls(&[read()]), RUNS);
}

#[test]
fn a_repeat_that_the_model_asked_for_before_the_restart_runs() {
    let mut case = Case::asking();
    case.calls(&[shell("deploy")]);
    assert_eq!((case.restart(&[]), case.pending()), ("recovered 1, notice".into(), "prepare c2".into()));
}

#[test]
fn a_verified_call_does_not_run_again_whatever_the_model_does() {
    let mut case = Case::in_review();
    case.review(&[completed(1)]);
    case.round(shell("something else"));
    assert_eq!(case.calls(&[shell("deploy"), fresh_deploy()]), "replied, saved c3, saved c4, requested r4");
    assert_has(case.result(4), "a person verified");
    assert_has(case.result(4), "it is live");
}

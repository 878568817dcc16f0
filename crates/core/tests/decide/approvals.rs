//! Calls that wait for a person's yes or no.

use abide_core::*;

use crate::harness::*;

/// `c1` is held as `a1`, and `c2` is the same call again.
fn held() -> Case {
    let mut case = Case::new();
    case.calls(&[shell("rm -r data"), shell("rm -r data")]);
    assert_eq!(case.sensitive(1), "held c1 as a1");
    case
}

#[test]
fn each_level_holds_what_it_says() {
    let (sensitive, denied) = (Judgement::Sensitive("pays".into()), Judgement::Denied("a rule".into()));
    for (call, judgement, outcomes) in [
        (read(), Judgement::Ordinary, ["started", "started", "started", "held"]),
        (shell("a"), Judgement::Allowed, ["started", "started", "started", "held"]),
        (shell("a"), Judgement::Ordinary, ["started", "started", "held", "held"]),
        (shell("a"), sensitive.clone(), ["started", "held", "held", "held"]),
        (read(), sensitive, ["started", "held", "held", "held"]),
        (shell("a"), denied, ["refused"; 4]),
    ] {
        for (ask, outcome) in [Ask::Never, Ask::Sensitive, Ask::Changes, Ask::Always].into_iter().zip(outcomes) {
            let mut case = Case::of(Kind::Task, ask);
            case.calls(std::slice::from_ref(&call));
            let events = case.prepare(1, Intent::Plain, judgement.clone());
            assert!(events.starts_with(outcome), "{ask:?}, {judgement:?}, {call:?}: {events}");
        }
    }
}

#[test]
fn a_held_call_shows_itself_and_outlasts_a_restart() {
    let mut case = held();
    assert_has(case.status(), "needs_approval: shell: rm -r data is held because it deletes files");
    let [shown] = &case.job.state().approvals[..] else { panic!("one call is held at a time") };
    assert_eq!((&*shown.id, shown.expires_at), ("job-a1", case.context.now + HOUR * 24));
    assert_eq!(
        (case.restart_after(HOUR * 2, false, &[]), case.pending()),
        ("recovered 0, notice".into(), String::new())
    );
    assert_eq!(case.approve(1, false), "yes to a1");
}

#[test]
fn a_yes_covers_its_own_call_once() {
    let mut case = held();
    assert_has(case.approve(2, false), "unknown: there is no approval job-a2");
    assert_eq!([case.approve(1, false), case.sensitive(1)], ["yes to a1", "started c1"]);
    assert_has(case.approve(1, false), "conflict: approval job-a1 was already decided");
    case.finish(1);
    assert_has(case.result(1), "A person approved this call");
    assert_eq!(case.sensitive(2), "held c2 as a2");
}

#[test]
fn a_reviews_retry_is_its_own_permission() {
    let mut case = held();
    case.approve(1, false);
    case.sensitive(1);
    assert_eq!((case.find(1, 1, lost()), case.pending()), ("uncertain c1".into(), String::new()));
    case.review(&[retry(1)]);
    assert_eq!(case.sensitive(1), "started c1 attempt 2");
}

#[test]
fn always_covers_the_same_command_and_no_other() {
    let mut case = held();
    case.approve(1, true);
    for call in [1, 2] {
        assert_eq!(case.sensitive(call), format!("started c{call}"));
        case.finish(call);
    }
    case.calls(&[shell("rm -r data2")]);
    assert_eq!(case.sensitive(3), "held c3 as a2");
}

#[test]
fn a_no_gives_its_reason_and_skips_no_other_call() {
    let mut case = held();
    let no = Input::Decline { by: person(), approval: ApprovalId(1), reason: Some("we need it".into()) };
    assert_eq!((case.give(no), case.pending()), ("no to a1, declined c1".into(), "prepare c2".into()));
    assert_has(case.result(1), "ada declined");
    assert_has(case.result(1), "we need it");
}

#[test]
fn expiry_is_never_a_yes() {
    let mut case = held();
    assert_eq!(case.wait(HOUR * 24 - SECOND), "");
    case.context.now += SECOND;
    assert_eq!(case.approve(1, false), "conflict: approval job-a1 has expired");
    assert_eq!(case.give(Input::Tick), "expired a1, declined c1");
    assert_has(case.result(1), "expired");
}

#[test]
fn one_that_expired_in_the_downtime_does_not_stand_in_for_a_pause() {
    assert_eq!(held().restart_after(HOUR * 25, false, &[]), "recovered 0, notice, paused, expired a1, declined c1");
}

#[test]
fn a_stop_or_a_cancel_withdraws_it() {
    assert_eq!(held().stop(false), "stopping, withdrawn a1, skipped c1, skipped c2");
    assert_eq!(held().cancel(), "cancelled, withdrawn a1, skipped c1, skipped c2");
}

#[test]
fn a_yes_does_not_resume_a_paused_job() {
    let mut case = held();
    case.pause(false);
    assert_eq!([case.approve(1, false), case.sensitive(1)], ["yes to a1", ""]);
    assert_eq!([case.resume(), case.sensitive(1)], ["resumed", "started c1"]);
}

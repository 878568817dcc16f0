//! What a restart does to a job.

use abide_core::*;

use crate::harness::*;

const RUNNING: &[(u32, Finding)] = &[(1, Finding::Running)];

/// One more restart would pause it.
fn at_the_limit() -> Case {
    let mut case = Case::running();
    (1..=3).for_each(|count| assert_eq!(case.restart(RUNNING), format!("recovered {count}, notice")));
    case
}

#[test]
fn a_started_call_is_settled_by_what_was_found() {
    for (finding, events, pending) in [
        (Finding::Running, "recovered 1, notice", "run c1"),
        (finished("ok"), "recovered 1, notice, ran c1, requested r2", "ask r2"),
        (Finding::NeverRan, "recovered 1, notice, reset c1", "prepare c1"),
        (lost(), "recovered 1, notice, uncertain c1", ""),
    ] {
        let mut case = Case::running();
        assert_eq!((case.restart(&[(1, finding)]), case.pending()), (events.into(), pending.into()));
    }
}

#[test]
fn the_model_is_told_once_what_happened() {
    let mut case = Case::running();
    case.restart_after(MINUTE, false, &[(1, finished("ok"))]);
    assert_has(case.last_heard(), "restarted after at most 1m down; c1 (shell: deploy) had finished");
    assert_has(case.last_heard(), "If one of your commands caused the restart, it has already run");
    assert!(case.job.inbox.notices.is_empty());
}

#[test]
fn a_request_in_flight_is_made_again() {
    assert_eq!(Case::new().restart(&[]), "recovered 1, abandoned r1, requested r2");
    assert_eq!(Case::asking().restart(&[]), "recovered 1, abandoned r2, notice, requested r3");
}

#[test]
fn a_job_with_nothing_under_way_is_left_alone() {
    let (mut paused, mut ended) = (Case::asking(), Case::new());
    paused.fail(FailureKind::Setting);
    ended.says("Done.");
    ended.clean_up();
    for mut case in [paused, ended, Case::in_review()] {
        assert_eq!(case.restart_after(HOUR * 9, false, &[]), "");
    }
}

#[test]
fn the_restart_after_the_last_allowed_one_pauses_and_the_command_goes_on() {
    let mut case = at_the_limit();
    assert_eq!(case.restart(RUNNING), "recovered 4, notice, paused");
    assert_has(case.status(), "3 times in a row (recovery.max_in_a_row)");
    assert_eq!(case.pending(), "run c1");
    assert_eq!(case.finish(1), "ran c1");
    assert_eq!(case.resume(), "resumed, requested r2");
    assert_has(case.restart(&[]), "recovered 1,");
}

#[test]
fn the_limit_comes_from_the_settings() {
    let mut case = Case::running();
    case.context.policy.max_recoveries_in_a_row = 0;
    assert_eq!(case.restart(RUNNING), "recovered 1, notice, paused");
}

#[test]
fn ten_calm_minutes_reset_the_count_and_downtime_is_not_calm() {
    for (up, down, events) in [
        (MINUTE * 10, SECOND, "recovered 1, notice"),
        (MINUTE * 10 - SECOND, SECOND, "recovered 4, notice, paused"),
        (SECOND, MINUTE * 30, "recovered 4, notice, paused"),
    ] {
        let mut case = at_the_limit();
        case.wait(up);
        assert_eq!(case.restart_after(down, false, RUNNING), events);
    }
}

#[test]
fn an_ordered_restart_neither_adds_to_the_count_nor_resets_it() {
    let mut case = at_the_limit();
    assert_eq!(case.restart_after(SECOND, true, RUNNING), "recovered 3, notice");
    assert_eq!(case.restart(RUNNING), "recovered 4, notice, paused");
}

#[test]
fn a_lost_call_needs_a_review_and_no_pause_as_well() {
    let mut case = at_the_limit();
    assert_eq!(case.restart_after(HOUR * 2, false, &[(1, lost())]), "recovered 4, notice, uncertain c1");
    assert_eq!(case.review(&[completed(1)]), "reviewed, verified c1, requested r2");
    assert_has(case.restart(&[]), "recovered 1,");
}

#[test]
fn downtime_beyond_max_age_pauses_even_after_an_ordered_restart() {
    assert_eq!(Case::running().restart_after(HOUR, false, RUNNING), "recovered 1, notice");
    for ordered in [false, true] {
        let mut case = Case::asking();
        assert_has(case.restart_after(HOUR + MINUTE, ordered, &[]), "abandoned r2, notice, paused");
        assert_has(case.status(), "down for 1h 1m, longer than recovery.max_age (1h)");
        assert_eq!(case.resume(), "resumed, requested r3");
    }
}

#[test]
fn a_long_command_is_not_downtime() {
    let mut case = Case::running();
    case.wait(MINUTE * 90);
    assert_eq!(case.restart(RUNNING), "recovered 1, notice");
}

#[test]
fn a_waiting_job_is_neither_blamed_nor_made_stale_by_its_wait() {
    let mut waiting = Case::new();
    let retry_at = Some(waiting.context.now + HOUR * 5);
    waiting.respond(Err(Failure { retry_at, ..Failure::new(FailureKind::Limited, "usage limit") }));
    for (hours, events) in
        [(4, "recovered 0"), (6, "recovered 0, wait ended, requested r2"), (7, "recovered 0, paused")]
    {
        assert_eq!(waiting.clone().restart_after(HOUR * hours, false, &[]), events);
    }
}

#[test]
fn a_missing_folder_agent_or_tool_pauses() {
    let nothing = Missing::default;
    for (missing, reason, resumed) in [
        (Missing { dir: true, ..nothing() }, "folder /project is gone", "conflict: the job's folder /project is gone"),
        (
            Missing { agent: true, ..nothing() },
            "agent `coder` is no longer in the settings",
            "withdrew the agent, resumed",
        ),
        (Missing { tools: vec!["shell".into()], ..nothing() }, "using: shell", "withdrew shell, resumed"),
    ] {
        let mut case = Case::asking();
        case.context.missing = missing;
        assert_eq!(case.restart(&[]), "recovered 1, abandoned r2, notice, paused");
        assert_has(case.status(), reason);
        assert_has(case.clone().resume(), resumed);
        case.context.missing = nothing();
        assert_eq!(case.resume(), "resumed, requested r3");
    }
}

#[test]
fn a_waiting_call_to_a_withdrawn_tool_is_refused() {
    let mut case = Case::running();
    case.context.missing.tools = vec!["shell".into()];
    assert_eq!(case.restart(&[(1, Finding::NeverRan)]), "recovered 1, notice, reset c1, paused");
    assert_eq!(case.resume(), "notice, withdrew shell, resumed, refused c1, requested r2");
    assert_has(case.last_heard(), "You no longer have these tools: shell.");
}

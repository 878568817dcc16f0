use super::*;

#[test]
fn a_restart_interrupts_nothing_however_long_or_often() {
    let mut case = Case::deploying();
    for _ in 0..5 {
        assert_eq!(case.restart_after(3 * HOUR, false, &[]), "recovered 0");
    }
    assert_eq!((case.status(), case.pending()), ("running".into(), "exchange".into()));
}

#[test]
fn the_continuation_names_what_was_cut_and_queued_messages_follow_in_order() {
    let mut case = Case::deploying();
    case.hear([subagent()]);
    case.say("first");
    case.say("second");
    assert_eq!(
        case.reboot(MINUTE),
        "gone, unknown c1, s1 failed, notice, abandoned r1, recovered 1, requested r2, launched"
    );
    let told = case.begin();
    let parts =
        ["did not cancel", "has already run", "Check the state", "shell: deploy", "audit the logs", "first", "second"];
    let places = parts.map(|part| told.find(part).unwrap_or_else(|| panic!("no `{part}` in {told}")));
    assert!(places.is_sorted() && !told.contains("the task"), "{told}");
}

#[test]
fn an_answer_that_came_before_the_loss_stands() {
    let mut case = Case::at_work(Kind::Task);
    assert_eq!(case.hear([said("Done."), Happening::TurnEnded(Ok(())), killed()]), "gone, replied, closing done");
}

#[test]
fn the_age_and_count_limits_apply() {
    let mut case = Case::at_work(Kind::Task);
    assert_eq!(case.clone().reboot(2 * HOUR), "gone, notice, abandoned r1, paused");
    for count in 1..=3 {
        assert_has(case.hear([killed()]), &format!("recovered {count}"));
    }
    case.hear([killed()]);
    assert_has(case.status(), "paused: claude was killed, and is left stopped after 3 restarts");
}

#[test]
fn with_no_session_the_request_is_sent_again_unless_a_tool_had_run() {
    let no_session = Happening::NoSession { cause: "not found".into() };
    let mut case = Case::at_work(Kind::Task);
    case.reboot(MINUTE);
    assert_eq!(case.hear([no_session.clone(), killed()]), "session lost, gone, launched");
    assert_eq!(case.begin(), "the task");

    let mut case = Case::deploying();
    case.reboot(MINUTE);
    case.hear([no_session, killed()]);
    assert_has(case.status(), "paused: claude cannot resume the session");
    case.resume();
    let told = case.begin();
    assert!(told.starts_with("the task") && told.contains("deploy") && !told.contains("last turn"), "{told}");
}

#[test]
fn a_stopped_job_only_loses_its_leftovers() {
    let mut case = Case::deploying();
    case.stop(false);
    assert_eq!(case.reboot(MINUTE), "gone, unknown c1, notice");
    assert_eq!(case.clean_up(), "cleaned up, stopped by abide");
}

#[test]
fn a_lost_compaction_closes_with_no_continuation_and_no_notification() {
    let mut case = Case::at_work(Kind::Task);
    case.answers("Done.");
    case.ends();
    case.clean_up();
    case.say("/compact keep the names");
    assert_eq!(case.begin(), "keep the names");
    case.hear([subagent()]);
    assert_eq!(case.reboot(MINUTE), "gone, s1 failed, notice, recovered 1, replied, closing done");
    let records = decide(&case.job, Input::TakeCleanUp, &case.context).expect("a result is never refused");
    case.clean_up();
    assert_eq!(case.answer(), "Done.");
    assert!(records.iter().all(|record| case.job.notification_for(record).is_none()));

    case.say("go on");
    let told = case.begin();
    assert!(told.contains("audit the logs") && !told.contains("last turn"), "{told}");
}

#[test]
fn a_program_that_will_not_start_fails_the_job_with_its_words() {
    let mut case = Case::launched(|_| {});
    case.hear([Happening::Gone { cause: "exited with status 2: unknown flag".into(), lost: false }]);
    case.clean_up();
    assert_eq!(case.status(), "failed: claude exited with status 2: unknown flag");
}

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

#[test]
fn a_report_outlives_the_process_until_the_main_agent_acts() {
    let mut case = Case::deploying();
    let ended = Happening::SubagentEnded { subagent: "child".into(), failed: false, report: "all clean".into() };
    case.hear([subagent(), ended]);
    for (then, repeated) in [(returned("deploy"), true), (said("Good."), false), (asked("ls"), false)] {
        let mut case = case.clone();
        case.hear([then]);
        case.reboot(MINUTE);
        assert_eq!(case.begin().contains("all clean"), repeated);
    }
}

#[test]
fn only_a_message_that_the_lost_process_was_given_is_marked_as_perhaps_seen() {
    let mut case = Case::deploying();
    case.say("first");
    case.reboot(MINUTE);
    case.say("second");
    let told = case.begin();
    let (before, after) = told.split_once("first").expect("it is sent again");
    assert!(before.contains("already have seen") && !after.contains("already have seen"), "{told}");
}

fn spent(input_tokens: u64, cost: f64) -> Happening {
    Happening::Spent(Usage { input_tokens, cost: Some(cost), ..Usage::default() })
}

fn cost(case: &Case) -> (String, bool) {
    (format!("{:.2}", case.job.usage.cost.unwrap_or_default()), case.job.usage.estimated)
}

#[test]
fn a_cost_that_was_lost_is_estimated_once_there_is_a_bill_to_go_by() {
    let mut case = Case::at_work(Kind::Task);
    case.hear([spent(2000, 0.0), killed()]);
    assert_eq!(cost(&case), ("0.00".into(), false));
    case.begin();
    case.hear([spent(1000, 0.0), spent(0, 0.25)]);
    assert_eq!(cost(&case), ("0.75".into(), true));
    case.hear([spent(1000, 0.0), killed()]);
    assert_eq!((cost(&case), case.job.usage.tokens()), (("1.00".into(), true), 4000));
}

#[test]
fn a_price_in_the_settings_keeps_a_loss_from_renewing_the_budget() {
    let mut case = Case::launched(|spec| {
        spec.limits.cost = Some(Amount(1.0));
        let Worker::Vendor { models, .. } = &mut spec.worker else { panic!() };
        models[0].price = Some(Price { input: Amount(1.0), output: Amount(1.0), cache_read: None, cache_write: None });
    });
    case.begin();
    case.hear([spent(750_000, 0.0), killed()]);
    assert_eq!(cost(&case), ("0.75".into(), true));
    assert_eq!(case.job.process().and_then(|process| process.max_cost), Some(0.25));
}

#[test]
fn abides_plan_has_a_cut_call_as_half_applied_and_blames_the_loss() {
    let mut case = Case::deploying();
    case.pause(true);
    case.wait(10 * SECOND);
    case.wait(3 * SECOND);
    case.ends();
    case.save_work();
    case.begin();
    case.hear([killed()]);
    let plan = &case.job.pause().and_then(|pause| pause.plan.as_ref()).expect("it has a plan").text;
    ["program was lost", "## Done\nNo call has finished", "## Half-applied\n- shell: deploy (uncertain"]
        .iter()
        .for_each(|part| assert_has(&**plan, part));
}

use super::*;

#[test]
fn a_task_ends_with_its_answer_once_nothing_of_it_runs() {
    let mut case = Case::deploying();
    assert_eq!(case.hear([returned("deploy")]), "ran c1");
    assert_eq!(case.answers("Deployed."), "replied, closing done, dismissed, ending calmly");
    assert_eq!((case.ends(), case.clean_up()), ("gone".into(), "cleaned up, done by agent".into()));
    assert_eq!((case.answer(), case.job.steps), ("Deployed.".into(), 1));
}

#[test]
fn a_request_for_permission_is_judged_like_any_call() {
    let mut case = Case::at_work(Kind::Task);
    case.hear([asked("ls")]);
    assert_eq!(case.prepare(1, Intent::Vendor, Judgement::Ordinary), "started c1, permit q");
    case.hear([asked("rm")]);
    assert_eq!(case.prepare(2, Intent::Vendor, Judgement::Sensitive("deletes".into())), "held c2 as a1");
    assert_eq!(case.restart(&[]), "recovered 0");
    let decline = Input::Decline { by: person(), approval: ApprovalId(1), reason: Some("keep it".into()) };
    assert_eq!(case.give(decline), "no to a1, declined c2, refuse q");
    assert_has(format!("{:?}", case.job.process()), "keep it");
}

#[test]
fn a_message_is_queued_until_it_is_taken_and_the_answer_waits_for_it() {
    let mut case = Case::deploying();
    assert_eq!(case.say("and test it"), "notice, prompt p2");
    assert_eq!((case.answers("Deployed."), case.job.state().unheard), (String::new(), 1));
    case.hear([returned("deploy"), Happening::Taken(PromptId(2))]);
    assert_eq!(case.job.state().unheard, 0);
    assert_has(case.answers("Tested."), "closing done");
}

#[test]
fn a_subagent_that_outlives_the_turn_is_waited_for() {
    let ended = Happening::SubagentEnded { subagent: "child".into(), failed: false, report: "all clean".into() };
    let mut case = Case::at_work(Kind::Task);
    case.hear([subagent()]);
    assert_eq!(case.answers("It has started."), "");
    assert_eq!(case.clone().hear([ended.clone(), Happening::TurnBegan]), "s1 done");
    assert_eq!(case.hear([ended]), "s1 done, notice, prompt p2");
    assert_has(case.take(), "all clean");
}

#[test]
fn a_pause_ends_the_process_before_it_saves_the_work_and_asks_another_for_the_plan() {
    let mut case = Case::deploying();
    case.hear([subagent()]);
    assert_eq!(case.pause(true), "pausing, abandoned r1, dismissed");
    assert_eq!(case.wait(10 * SECOND), "interrupt");
    assert_eq!(case.wait(3 * SECOND), "ending");
    assert_eq!(case.ends(), "gone, unknown c1, s1 stopped, notice");
    let Phase::Pausing(Pausing { seq: pause, .. }) = case.job.phase else { panic!() };
    let (dir, branch, subagents) = ("/clone".into(), Some("abide/wip/job".into()), vec![SubagentId(1)]);
    let folders = vec![SavedFolder { dir, branch, subagents, ..Default::default() }];
    assert_eq!(case.give(Input::TakeSavedWork { pause, folders }), "work saved, plan r2, launched for text");
    let asked_for = case.begin();
    ["## Next action", "shell: deploy", "audit the logs"].iter().for_each(|part| assert_has(&asked_for, part));
    assert!(!asked_for.contains("go on with the work"), "{asked_for}");
    assert_eq!(case.hear([asked("ls")]), "called c2, skipped c2, refuse q");
    assert_eq!(case.answers("## Done"), "dismissed, ending calmly");
    assert_eq!(case.ends(), "gone, replied, plan by agent");
    assert_eq!(case.job.state().stopped_subagents, 1);

    case.resume();
    let told = case.begin();
    ["did not cancel", "shell: deploy", "audit the logs: it should restart from the branch abide/wip/job in /clone"]
        .iter()
        .for_each(|part| assert_has(&told, part));
}

#[test]
fn a_budget_cuts_a_turn_that_is_under_way() {
    let mut case = Case::launched(|spec| spec.limits.cost = Some(Amount(1.0)));
    assert_eq!(case.job.process().and_then(|process| process.max_cost), Some(1.0));
    case.begin();
    let spent = Happening::Spent(Usage { cost: Some(1.5), ..Usage::default() });
    assert_eq!(case.hear([spent]), "closing timedout, abandoned r1, dismissed, interrupt");
}

#[test]
fn a_usage_limit_is_waited_out_with_no_process_whatever_restarts() {
    let mut case = Case::at_work(Kind::Task);
    let limited =
        Failure { retry_at: Some(case.context.now + 5 * HOUR), ..Failure::new(FailureKind::Limited, "limit") };
    assert_eq!(case.hear([Happening::TurnEnded(Err(limited))]), "failed r1, dismissed, ending calmly");
    case.ends();
    assert_eq!((case.restart_after(4 * HOUR, false, &[]), case.wakes_in()), ("recovered 0".into(), Some(HOUR)));
    assert_has(case.wait(HOUR), "launched");
    assert_has(case.begin(), "cut by an error (limit)");
}

#[test]
fn a_task_that_answers_while_a_command_runs_is_reminded_once() {
    let mut case = Case::deploying();
    assert_eq!(case.answers("It has started."), "replied, notice, requested r2, prompt p2");
    assert_has(case.take(), "still run:\n- shell: deploy");
    assert_eq!(case.answers("Leave it."), "replied, closing done, dismissed, ending calmly");
}

#[test]
fn a_subagents_command_gets_its_grace_after_its_parents_turn() {
    let mut case = Case::at_work(Kind::Task);
    case.hear([subagent(), Happening::Called(VendorCall { subagent: Some("child".into()), ..command("deploy") })]);
    case.answers("It has started.");
    assert!(case.stop(false).ends_with("dismissed"));
    assert_has(case.clone().hear([returned("deploy")]), "ran c1, ending");
    assert_has(case.wait(10 * SECOND), "ending");
}

/// A chat whose program has begun a compaction.
fn compacting() -> Case {
    let mut case = Case::at_work(Kind::Chat);
    case.answers("Hello.");
    case.say("/compact");
    case.take();
    case
}

#[test]
fn only_a_compaction_that_was_reported_is_said_to_have_happened() {
    let mut case = compacting();
    case.hear([Happening::Compacted, Happening::TurnEnded(Ok(()))]);
    assert_eq!(case.job.answer.as_deref(), Some("The conversation was compacted."));
    case.say("/compact");
    case.take();
    case.hear([Happening::TurnEnded(Ok(()))]);
    assert_has(case.job.answer.as_deref().unwrap_or_default(), "reported no compaction");
}

#[test]
fn a_compaction_closes_with_no_continuation_however_it_is_cut() {
    let error: fn(&mut Case) = |case| {
        case.hear([Happening::TurnEnded(Err(Failure::new(FailureKind::Limited, "limit")))]);
        case.ends();
        case.wait(MINUTE);
    };
    let resume_before_the_process_ends: fn(&mut Case) = |case| {
        case.pause(false);
        case.resume();
        case.hear([Happening::TurnEnded(Ok(()))]);
        case.ends();
    };
    let pause_with_a_plan: fn(&mut Case) = |case| {
        case.pause(true);
        case.hear([Happening::TurnEnded(Ok(()))]);
        case.ends();
        case.save_work();
        case.begin();
        case.answers("## Done");
        case.ends();
        case.resume();
    };
    for cut in [error, resume_before_the_process_ends, pause_with_a_plan] {
        let mut case = compacting();
        cut(&mut case);
        assert_eq!((case.job.status(), case.job.process()), (Status::Idle, None));
        assert_has(case.job.answer.as_deref().unwrap_or_default(), "reported no compaction");
        case.say("more");
        assert!(!case.begin().contains("last turn"));
        case.answers("More.");
        assert_eq!(case.job.answer.as_deref(), Some("More."));
    }
}

//! Each kind of step, and what decides when one runs.

use super::*;

#[test]
fn an_agents_step_starts_a_job_that_names_it_and_its_answer_is_the_output() {
    let steps = [step("gate", "", gate()), step("draft", "gate", agent("Write about {{ steps.gate.output }}"))];
    let mut case = Case::run(steps);
    let signal = Input::Signal { by: person(), name: "go".into(), payload: "owls".into() };
    let [Errand::Start(start)] = &case.errands(signal.clone())[..] else { panic!("no job is started") };
    assert_eq!((&*start.request.task, start.request.agent.as_deref()), ("Write about owls", Some("writer")));
    assert_eq!(start.origin, Origin::Run { run: "job".into(), step: "draft".into() });

    assert_eq!(case.give(signal), "signal go, gate done, began draft");
    assert_eq!((case.step("draft").job.as_ref(), &*case.status()), (Some(&start.id), "running"));
    assert_has(case.job_ends("draft", Ending::Done, "Owls hoot."), "draft done, closing done, cleaned up, done");
    assert_eq!(case.job_ends("draft", Ending::Done, "Again."), "");
    assert_eq!((&*case.answer(), case.view().usage.output_tokens), ("Owls hoot.", 7));
}

#[test]
fn branches_run_side_by_side_and_a_join_waits_for_all() {
    let join = step("join", "a b", command("{{ steps.a.output }}+{{ steps.b.output }}"));
    let mut case = Case::run([step("a", "", command("")), step("b", "", command("")), join]);
    assert_eq!((case.command(1), case.command(2)), ("started c1".into(), "started c2".into()));
    assert_eq!(case.finish(2), "ran c2, b done");
    assert_eq!(case.finish(1), "ran c1, a done, began join, added c3 as workflow");
    assert_eq!(case.arguments(3)["env"]["TEXT"], "output of c1+output of c2");
    assert_eq!(case.ran(3, finished("both")), "ran c3, join done, closing done");
    assert_eq!((case.clean_up(), case.answer()), ("cleaned up, done by abide".into(), "both".into()));
}

#[test]
fn a_question_is_approved_answered_declined_or_left() {
    let asked = || Case::run([within(HOUR, step("ok", "", ask()))]);
    assert_has(asked().status(), "needs_approval: it asks “Ship it?”");
    let after = |act: fn(&mut Case) -> String| {
        let mut case = asked();
        act(&mut case);
        case.clean_up();
        (case.job.status(), case.step("ok").output, case.step("ok").reason.unwrap_or_default())
    };
    assert_eq!(after(|case| case.approve(1, true)), (Status::Done, json!("approved"), String::new()));
    let answer =
        |case: &mut Case| case.give(Input::Answer { by: person(), approval: ApprovalId(1), text: "on Monday".into() });
    assert_eq!(after(answer), (Status::Done, json!("on Monday"), String::new()));
    let decline = |case: &mut Case| {
        case.give(Input::Decline { by: person(), approval: ApprovalId(1), reason: Some("typos".into()) })
    };
    assert_eq!(after(decline), (Status::Failed, json!(""), "ada declined. The reason: typos".into()));
    assert_eq!(after(|case| case.wait(HOUR)), (Status::Failed, json!(""), "nobody answered in time".into()));
}

#[test]
fn a_sleep_ends_at_its_time() {
    let mut case = Case::run([step("nap", "", sleep(HOUR))]);
    assert_eq!((case.wakes_in(), case.view().until), (Some(HOUR), Some(case.context.now + HOUR)));
    assert_eq!((case.wait(HOUR - SECOND), case.status()), (String::new(), "waiting: at step nap: it sleeps".into()));
    assert_has(case.wait(SECOND), "nap done, closing done");
}

#[test]
fn steps_that_act_on_abide_are_calls_with_their_templates_filled_in() {
    let to = || Some("{{ input.to }}".to_owned());
    for (task, tool, arguments) in [
        (
            StepTask::EmitSignal { name: "go".into(), payload: Some("{{ run.id }}".into()), to: to() },
            "emit_signal",
            json!({"name": "go", "payload": "job", "to": "x"}),
        ),
        (StepTask::ResumeJob { job: "{{ input.to }}".into() }, "resume_job", json!({"job": "x"})),
        (
            StepTask::Send { channel: "phone".into(), chat: to(), text: "{{ run.workflow }}".into() },
            "send",
            json!({"channel": "phone", "chat": "x", "text": "post"}),
        ),
    ] {
        let mut case = Case::run_with(workflow([step("a", "", task)]), json!({"to": "x"}));
        assert_eq!((&*case.job.open[&CallId(1)].tool, case.arguments(1)), (tool, &arguments));
        assert_has(case.ran(1, finished("sent")), "a done");
    }
}

#[test]
fn early_signals_are_kept_and_each_wait_in_a_row_takes_the_next() {
    let waits = [("a", "nap"), ("b", "nap"), ("c", "a b"), ("d", "c")].map(|(id, needs)| step(id, needs, gate()));
    let mut case = Case::run([&[step("nap", "", sleep(HOUR))][..], &waits].concat());
    for (name, payload) in [("go", json!({"n": 1})), ("other", json!(0)), (" go ", json!(2))] {
        assert_eq!(case.signal(name, payload), format!("signal {}", name.trim()));
    }
    case.wait(HOUR);
    assert_eq!(["a", "b", "c"].map(|id| case.step(id).output), [json!({"n": 1}), json!({"n": 1}), json!(2)]);
    assert_eq!(case.status(), "waiting: at step d: it waits for the signal `go`");
    assert_has(case.signal("go", Value::Null), "d done");
    assert_has(case.signal("go", Value::Null), "conflict: run job cannot be signalled: its status is done");
}

#[test]
fn a_signal_that_could_not_be_kept_is_refused() {
    let mut case = Case::run([step("gate", "", gate())]);
    let nested = |levels| (0..levels).fold(json!(1), |inner, _| json!([inner]));
    for (name, payload) in [(" ", json!(1)), ("go", json!("x".repeat(MAX_VALUE_BYTES))), ("go", nested(65))] {
        assert_has(case.signal(name, payload), "invalid: a signal");
    }
    assert_has(case.signal("go", nested(64)), "gate done");
    assert_eq!(serde_json::from_str(&json!(case.job.view()).to_string()).ok(), Some(case.job.view()));
    assert_has(Case::new().signal("go", json!(1)), "is not a workflow's run");
}

#[test]
fn a_false_condition_skips_only_its_own_step() {
    for (condition, holds) in [
        ("input.n > 1", true),
        ("{{ input.n > 2 }}", false),
        ("input.word", false),
        ("input.word == 'No'", true),
        ("input.absent is defined", false),
    ] {
        let steps =
            [only_if(condition, step("a", "", ask())), only_if("steps.a.status == 'skipped'", step("b", "a", gate()))];
        let case = Case::run_with(workflow(steps), json!({"n": 2, "word": "No"}));
        assert_eq!(case.statuses(), if holds { "needs_approval pending" } else { "skipped waiting" }, "{condition}");
    }
}

#[test]
fn a_failed_step_is_tried_again_after_its_delay_and_then_fails_the_run() {
    let mut case = Case::run([StepSpec { retries: 1, ..step("a", "", command("")) }, step("b", "a", ask())]);
    assert_eq!((case.ran(1, failed()), case.wakes_in()), ("ran c1, a to retry".into(), Some(SECOND)));
    assert_eq!(case.wait(SECOND), "began a, added c2 as workflow");
    assert_eq!(case.ran(2, failed()), "ran c2, a failed, closing failed");
    case.clean_up();
    assert_eq!((&*case.status(), &*case.statuses()), ("failed: step a failed: exit status 1", "failed pending"));
}

#[test]
fn a_step_that_may_fail_lets_the_next_read_why() {
    let next = step("b", "a", command("{{ steps.a.status }}: {{ steps.a.reason }}"));
    let mut case = Case::run([StepSpec { may_fail: true, ..step("a", "", command("")) }, next]);
    case.ran(1, failed());
    assert_eq!(case.arguments(2)["env"]["TEXT"], "failed: exit status 1");
    assert_has(case.ran(2, finished("")), "closing done");
}

#[test]
fn a_failure_gives_up_waits_and_lets_work_in_other_branches_finish() {
    let steps = [
        step("a", "", command("")),
        step("b", "", agent("x")),
        step("c", "", gate()),
        step("d", "", ask()),
        step("e", "b", ask()),
    ];
    let mut case = Case::run(steps);
    case.ran(1, failed());
    assert_eq!(case.statuses(), "failed running stopped stopped pending");
    assert_has(case.job_ends("b", Ending::Done, ""), "b done, closing failed");
    case.clean_up();
    assert_has(case.status(), "failed: step a failed");
}

#[test]
fn an_overdue_job_is_stopped_before_the_next_attempt_and_its_clock_stands_while_it_waits_for_people() {
    let mut case = Case::run([StepSpec { retries: 1, ..within(MINUTE, step("a", "", agent("x"))) }]);
    case.wait(20 * SECOND);
    for status in [Status::Queued, Status::NeedsApproval, Status::NeedsReview, Status::Paused] {
        case.job_is("a", status);
        assert_eq!((case.wakes_in(), case.wait(HOUR)), (None, String::new()));
    }
    case.job_is("a", Status::Running);
    assert_eq!((case.wakes_in(), case.wait(40 * SECOND)), (Some(40 * SECOND), "a overdue, stop to 1".into()));
    let first = case.step("a").job;
    assert_eq!(case.wait(HOUR), "");
    assert_has(case.job_ends("a", Ending::Stopped, ""), "a to retry");
    assert_eq!((case.wait(SECOND), case.wakes_in()), ("began a".into(), Some(MINUTE)));
    assert_ne!(case.step("a").job, first);
    case.wait(MINUTE);
    assert_has(case.job_ends("a", Ending::Stopped, ""), "a timed_out, closing failed");
}

#[test]
fn a_job_that_a_person_stopped_is_not_tried_again() {
    let mut case = Case::run([StepSpec { retries: 3, ..step("a", "", agent("x")) }]);
    assert_has(case.job_ends("a", Ending::Stopped, ""), "a stopped, closing failed");
}

#[test]
fn a_wait_and_a_command_have_their_timeouts() {
    let mut case = Case::run([within(MINUTE, step("a", "", gate())), within(MINUTE / 40, step("b", "", command("")))]);
    assert_eq!(case.arguments(1)["timeout_s"], 2);
    assert_has(case.wait(MINUTE), "a timed_out");
    assert_has(case.step("a").reason.unwrap(), "the signal `go` did not come within its timeout");
}

#[test]
fn commands_start_a_few_dozen_at_a_time() {
    let mut case = Case::run(Vec::from_iter((0..40).map(|n| step(&format!("s{n}"), "", command("")))));
    assert_eq!(case.job.open.len(), 32);
    assert_has(case.ran(1, finished("")), "began s32");
}

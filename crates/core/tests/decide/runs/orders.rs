//! Pausing, cancelling, recovering and reviewing a run.

use super::*;

#[test]
fn a_paused_job_pauses_the_run_at_its_step_and_nothing_starts_or_times_out() {
    let steps = [
        step("draft", "", agent("x")),
        step("nap", "", sleep(MINUTE)),
        step("next", "nap", ask()),
        within(HOUR, step("gate", "", gate())),
    ];
    let mut case = Case::run(steps);
    assert_has(case.resume(), "conflict: run job cannot be resumed: its status is running");
    assert_eq!(case.job_is("draft", Status::Paused), "draft is paused");
    assert_eq!(case.view().paused_step.as_deref(), Some("draft"));
    assert_has(case.status(), &format!("paused: at step draft (job {})", case.step("draft").job.unwrap()));
    assert_eq!((case.wait(9 * HOUR), case.wakes_in()), ("nap done".into(), None));
    assert_eq!(case.job.check_may_drop(), Ok(()));

    let resume = Errand::Relay { to: case.step("draft").job.unwrap(), relay: Relay::ResumeStep { by: person() } };
    assert_eq!(case.errands(Input::Resume { by: person() }), [resume]);
    assert_has(case.job_is("draft", Status::Running), "began next");
    assert_eq!((case.view().paused_step, case.wakes_in()), (None, Some(HOUR)));
}

#[test]
fn a_steps_job_tells_its_run_of_a_pause_and_gets_its_own_plan_at_the_resume() {
    let mut case = Case::with(|spec| spec.origin = Origin::Run { run: "run".into(), step: "draft".into() });
    assert_eq!((case.job.head().run.as_deref(), case.job.head().step.as_deref()), (Some("run"), Some("draft")));
    let told = case.errands(Input::Pause { by: person(), reason: String::new(), plan: true, order: None });
    assert!(
        matches!(&told[..], [Errand::Stand { to, status: Status::Pausing, .. }] if to.as_str() == "run"),
        "{told:?}"
    );
    case.pause(true);
    case.save_work();
    // The run's resume may come before the plan is written.
    assert_eq!(case.give(Input::Relay(Relay::ResumeStep { by: person() })), "to resume");
    assert_has(case.says("Next: the summary."), "resumed");
    assert_has(case.last_heard(), "Next: the summary.");
}

#[test]
fn a_paused_run_pauses_its_jobs_keeps_what_comes_and_starts_nothing() {
    let mut case = Case::run([step("a", "", agent("x")), step("b", "a", gate()), step("c", "b", ask())]);
    assert_eq!(case.pause(true), "pausing, pause to 1, plan by abide");
    assert_eq!(case.signal("go", json!(1)), "signal go");
    assert_eq!(case.job_ends("a", Ending::Done, ""), "child spent, child ended, a done");
    assert_eq!((&*case.statuses(), case.job.status()), ("done pending pending", Status::Paused));
    assert_has(case.resume(), "resumed, began b, b done, began c");
}

#[test]
fn a_cancel_stops_every_step_and_a_resume_is_then_refused_with_that_reason() {
    let mut case = Case::run([
        step("a", "", agent("x")),
        step("b", "", command("")),
        step("c", "", gate()),
        step("d", "b", ask()),
    ]);
    case.command(1);
    case.job_is("a", Status::Paused);
    assert_eq!(case.cancel(), "stopping, stop to 1, c stopped, a stopped");
    assert_has(case.resume(), "cannot be resumed: it was cancelled");
    assert_eq!((case.wait(MINUTE), case.pending()), ("grace ended".into(), "kill c1".into()));
    assert_eq!(case.find(1, 1, failed()), "ran c1, b stopped");
    case.clean_up();
    assert_eq!((&*case.statuses(), case.job.status()), ("stopped stopped stopped pending", Status::Stopped));
    assert_has(case.resume(), "it was cancelled (stopped by ada)");
    assert_eq!(case.job_ends("a", Ending::Stopped, ""), "child spent, child ended");
    assert_eq!(case.view().usage.output_tokens, 7);
}

#[test]
fn a_run_has_no_model_to_talk_to() {
    let mut case = Case::run([step("a", "", gate())]);
    [case.say("hurry"), case.news(Priority::Now)].iter().for_each(|told| assert_has(told, "which has no model"));
}

fn with_command() -> Case {
    let mut case = Case::run([step("a", "", command("")), step("b", "a", command("{{ steps.a.output }}"))]);
    case.command(1);
    case
}

#[test]
fn a_restart_takes_a_command_as_it_is_found() {
    assert_eq!(with_command().restart(&[(1, Finding::Running)]), "recovered 1");
    assert_eq!(with_command().restart(&[(1, Finding::NeverRan)]), "recovered 1, reset c1");
    assert_has(with_command().restart(&[(1, finished(""))]), "a done, began b");
    assert_eq!(
        with_command().restart_after(9 * HOUR, false, &[(1, finished(""))]),
        "recovered 1, ran c1, a done, paused"
    );
}

#[test]
fn a_lost_command_waits_for_a_review_whose_result_is_its_output() {
    let mut case = with_command();
    assert_eq!(case.restart(&[(1, lost())]), "recovered 1, uncertain c1");
    assert_eq!((&*case.statuses(), case.job.status()), ("needs_review pending", Status::NeedsReview));
    let mut again = case.clone();
    assert_eq!(
        (again.review(&[retry(1)]), again.command(1)),
        ("reviewed, reset c1".into(), "started c1 attempt 2".into())
    );
    assert_has(case.review(&[completed(1)]), "a done, began b");
    assert_eq!(case.arguments(2)["env"]["TEXT"], "it is live");
}

#[test]
fn restarts_do_not_wear_out_a_run_that_only_waits() {
    let mut case = Case::run([step("nap", "", sleep(100 * HOUR)), within(HOUR, step("gate", "", gate()))]);
    for _ in 0..6 {
        assert_eq!(case.restart_after(5 * HOUR, false, &[]), "recovered 0");
    }
    assert_eq!(case.wakes_in(), Some(HOUR));
    assert_eq!(case.restart_after(99 * HOUR, false, &[]), "recovered 0, paused");
}

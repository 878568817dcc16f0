//! `workflows.wrap_jobs`: a run for each stretch of a job between its pauses.

use super::*;

fn created(wrap_jobs: bool, spec: &Spec) -> (Job, Vec<Letter>) {
    let context = Context { policy: Policy { wrap_jobs, ..Policy::default() }, ..Context::default() };
    let first = &create("job".into(), spec.clone(), Beginning::Fresh, &context)[0];
    let job = Job::new("job".into(), first).expect("it creates the job");
    (job.clone(), job.letters_for(first))
}

fn wrapper() -> Case {
    Case::created(|spec| *spec = Wrap::spec(JobHead::blank("wrapped".into()), None))
}

#[test]
fn a_pause_closes_a_jobs_run_and_the_resume_opens_one_that_continues_it() {
    let mut case = Case::new();
    let (job, letters) = created(true, &case.job.spec);
    let first = job.wrapper().unwrap();
    assert_eq!(letters[0].errand, Errand::Wrap { run: first.clone(), job: "job".into(), continues: None });
    case.job = job;
    case.give(Input::Tick);

    let told = case.errands(Input::Pause { by: person(), reason: String::new(), plan: false, order: None });
    assert!(matches!(&told[..], [Errand::Stand { to, status: Status::Paused, .. }] if *to == first), "{told:?}");
    case.pause(false);
    let told = case.errands(Input::Resume { by: person() });
    case.resume();
    let second = case.job.wrapper().unwrap();
    assert_ne!(first, second);
    assert_eq!(told[0], Errand::Wrap { run: second.clone(), job: "job".into(), continues: Some(first) });
    case.says("Done.");
    let told = case.errands(Input::TakeCleanUp);
    assert!(matches!(&told[..], [Errand::Report { to, report: Some(_), .. }] if *to == second), "{told:?}");
}

#[test]
fn a_run_and_a_steps_job_are_never_wrapped() {
    let plain = Case::new().job.spec;
    let of_step = Spec { origin: Origin::Run { run: "run".into(), step: "a".into() }, ..(*plain).clone() };
    for (wrap_jobs, spec) in [(false, &*plain), (true, &of_step), (true, &wrapper().job.spec)] {
        assert_eq!(created(wrap_jobs, spec).1, []);
    }
}

#[test]
fn a_wrapping_run_ends_as_its_job_does_and_a_pause_cancels_it_alone() {
    for ending in [Ending::Done, Ending::Failed, Ending::Stopped, Ending::TimedOut] {
        let mut case = wrapper();
        case.job_ends("job", ending, "");
        assert_eq!(case.job.status(), ending.into());
    }
    let mut case = wrapper();
    assert_eq!(case.errands(Input::TakeStanding { job: "wrapped".into(), status: Status::Paused, reason: None }), []);
    case.job_is("job", Status::Paused);
    assert_eq!(case.status(), "stopped: its job was paused: as its job says");
}

#[test]
fn a_wrapping_run_whose_pause_came_too_late_still_ends() {
    let mut case = wrapper();
    assert_has(case.pause(true), "pause to 1");
    case.job_ends("job", Ending::Done, "In time.");
    assert_eq!(case.answer(), "In time.");
}

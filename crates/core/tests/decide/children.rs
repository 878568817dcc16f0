use abide_core::*;

use crate::harness::*;

impl Case {
    /// The model calls `start_jobs` with this many.
    fn split(&mut self, count: usize) -> String {
        self.calls(&[call("start_jobs", "{}")]);
        let part = |n| Assignment { agent: "worker".into(), task: format!("part {n}"), worktree: false };
        let split = Split { assignments: (0..count).map(part).collect(), ..Split::default() };
        let (call, preparation) = (CallId(self.job.last_ids.call), Preparation::Split { split, jobs_in_run: 0 });
        self.give(Input::TakePreparation { call, preparation, judgement: Judgement::Ordinary })
    }

    /// It waits for two children.
    fn parent(change: impl FnOnce(&mut Spec)) -> Self {
        let mut case = Self::with(change);
        assert_eq!(case.split(2), "2 started, ran c1, requested r2");
        assert_eq!(case.says("Started."), "replied, awaits");
        case
    }

    fn reports(&mut self, child: usize, ending: Ending) -> String {
        let report = Some(ChildReport { ending, reason: None, answer: format!("report {child}"), dir: None });
        self.give(Input::TakeReport { child: self.job.children[child].id.clone(), usage: Usage::default(), report })
    }

    fn relay(&mut self, relay: Relay) -> String {
        self.give(Input::Relay(relay))
    }
}

fn pause() -> Relay {
    Relay::Pause { by: person(), reason: String::new(), plan: true, order: None }
}

#[test]
fn a_parent_waits_with_no_slot_and_no_clock_until_the_last_has_ended() {
    let mut case = Case::parent(|_| {});
    assert_eq!(
        (case.status(), case.job.slot, case.wakes_in()),
        ("waiting: it waits for 2 of its 2 jobs".into(), false, None)
    );
    assert_eq!(case.reports(0, Ending::Done), "child ended, notice");
    assert_eq!(case.reports(1, Ending::Stopped), "child ended, notice, notice, wait ended, requested r3");
    ["report 0", "is stopped. Its write-up:\nreport 1", "one answer"]
        .iter()
        .for_each(|part| assert_has(case.last_heard(), part));
}

#[test]
fn a_message_wakes_a_waiting_parent_and_a_direction_does_not() {
    let mut case = Case::parent(|_| {});
    assert_eq!(case.relay(Relay::Direct { name: "ada".into(), text: "be brief".into() }), "notice, direct to 2");
    assert_eq!(case.say("how far?"), "notice, wait ended, requested r3");
    assert_has(case.last_heard(), "be brief");
    assert_eq!(case.says("Halfway."), "replied, awaits");
}

#[test]
fn jobs_and_reruns_are_bounded() {
    let mut case = Case::new();
    assert_has(case.split(8), "6 started");
    assert_has(case.result(1), "only 6 jobs (limits.jobs_per_message): worker, part 7");
    assert_has(case.split(1), "refused c2");
    for rerun in 0..=MAX_RERUNS {
        case.says("Waiting.");
        for child in 0..case.job.children.len() {
            if case.job.children[child].is_live() {
                case.reports(child, Ending::Failed);
            }
        }
        assert_has(case.split(1), if rerun < MAX_RERUNS { "1 started" } else { "refused" });
    }
}

#[test]
fn orders_reach_the_children_whose_reports_revive_nothing() {
    let mut case = Case::parent(|_| {});
    assert_eq!(case.pause(false), "paused, pause to 2");
    assert_eq!(case.reports(0, Ending::Done), "child ended, notice");
    assert_eq!(case.resume(), "resumed, resume to 1");
    assert_eq!(case.stop(false), "stopping, stop to 1");
    case.clean_up();
    case.says("The write-up.");
    assert_eq!((case.reports(1, Ending::Stopped), case.job.status()), ("child ended, notice".into(), Status::Stopped));
}

#[test]
fn a_child_follows_a_resume_that_overtakes_its_plan_unless_the_pause_was_its_own() {
    let resume = Relay::Resume { by: person(), order: None };
    let mut case = Case::asking();
    assert_eq!(case.relay(pause()), "pausing, abandoned r2, with parent");
    assert_eq!(case.relay(resume.clone()), "to resume");
    case.save_work();
    assert_eq!(case.says("## Done"), "replied, plan by agent, resumed, notice, requested r4");
    assert_has(case.last_heard(), "abide/wip/job");

    case.pause(false);
    assert_eq!([case.relay(pause()), case.relay(resume)], ["", ""]);
}

#[test]
fn a_childs_spending_counts_toward_the_budget() {
    let mut case = Case::parent(|spec| spec.limits.tokens = 1000.try_into().ok());
    let mut spend = |child: usize, input_tokens| {
        let (child, usage) = (case.job.children[child].id.clone(), Usage { input_tokens, ..Usage::default() });
        case.give(Input::TakeReport { child, usage, report: None })
    };
    assert_eq!([spend(0, 300), spend(0, 600), spend(0, 600)], ["child spent", "child spent", ""]);
    assert_eq!(spend(1, 400), "child spent, closing timedout, stop to 2");
    assert_eq!(case.job.usage.tokens(), 0, "the credits were drawn by the children");
}

#[test]
fn a_requester_who_has_lost_access_keeps_the_job_paused() {
    let mut case = Case::asking();
    case.context.missing.access = Some("ada may no longer act in the room team".into());
    case.restart(&[]);
    assert_eq!([case.resume(), case.say("go on")], ["", "notice, paused"]);
    assert_eq!(case.status(), "paused: ada may no longer act in the room team");
    case.context.missing.access = None;
    assert_has(case.resume(), "resumed");
}

#[test]
fn a_child_leaves_a_pause_all_with_its_parent_and_is_resumed_with_it() {
    let mut case = Case::asking();
    case.give(Input::Pause { by: person(), reason: String::new(), plan: true, order: Some("order".into()) });
    assert_eq!(case.relay(pause()), "paused, with parent");
    assert_eq!(case.job.pause().unwrap().order, None);
    assert_has(case.relay(Relay::Resume { by: person(), order: None }), "resumed");
}

#[test]
fn a_reply_that_is_dropped_unanswered_says_so_in_its_thread() {
    let mut case = Case::with(|spec| {
        spec.origin = Origin::Room(Seat { room: "team".into(), thread: "thread".into() });
        spec.lineage.answers = Some("request".into());
    });
    case.pause(false);
    let letter = |case: &Case| case.job.letter_for_drop(&person(), case.context.now).map(|letter| letter.errand);
    let Some(Errand::Post { message }) = letter(&case) else { panic!("nothing is posted") };
    assert_eq!((message.thread, message.concludes), (Some("thread".into()), Some("request".into())));

    case.give(Input::Dismiss { by: person() });
    case.clean_up();
    assert_eq!(letter(&case), None, "its write-up is the last word");
}

#[test]
fn a_cancel_ends_a_job_that_another_waits_for() {
    let mut case = Case::with(|spec| spec.origin = Origin::Parent { job: "parent".into() });
    case.cancel();
    assert_eq!(case.clean_up(), "cleaned up, stopped by abide");
}

#[test]
fn a_child_that_is_reopened_is_waited_for_and_stopped_again() {
    let mut case = Case::parent(|_| {});
    case.reports(0, Ending::Done);
    assert_eq!(case.give(Input::TakeReopening { child: case.job.children[0].id.clone() }), "child reopened");
    assert_eq!(case.reports(1, Ending::Done), "child ended, notice");
    assert_eq!(case.stop(true), "stopping, stop to 1");
}

#[test]
fn a_waiting_parent_is_checked_before_its_review_and_passes_a_resume_on() {
    let mut case = Case::parent(|_| {});
    assert_eq!(case.resume(), "resume to 2");
    case.context.missing.access = Some("ada is no longer a user".into());
    assert_eq!(case.reports(0, Ending::Stopped), "paused, child ended, notice");
    assert_eq!(case.pause(false), "paused, pause to 1");
}

#[test]
fn a_child_that_starts_after_a_direction_is_told_of_it() {
    let mut case = Case::new();
    case.relay(Relay::Direct { name: "ada".into(), text: "leave the tests alone".into() });
    case.split(1);
    let split = Split {
        assignments: vec![Assignment { agent: "a".into(), task: "t".into(), worktree: false }],
        ..Split::default()
    };
    let event = Event::ChildrenStarted { children: vec!["child".into()], split };
    assert_has(
        format!("{:?}", case.job.letters_for(&Record { seq: 9, at: case.context.now, event })),
        "leave the tests alone",
    );
}

//! A person's message, in each state that it can find a job in.

use abide_core::*;

use crate::harness::*;

const HEARD: &str = "[Message from ada]\nUse staging.";

#[test]
fn during_a_reply_it_lets_the_calls_start_and_is_then_heard_once() {
    let mut case = Case::new();
    assert_eq!((case.say("Use staging."), case.pending()), ("notice".into(), "ask r1".into()));
    case.round(shell("deploy"));
    assert_eq!(case.last_heard(), HEARD);
    case.restart(&[]);
    assert_eq!(format!("{:?}", case.job.conversation).matches("Use staging.").count(), 1);
}

#[test]
fn an_answer_that_crossed_it_does_not_end_the_job() {
    for (mut case, events) in
        [(Case::new(), "replied, requested r2"), (Case::chat(), "replied, answered, new turn, requested r2")]
    {
        case.say("Use staging.");
        assert_eq!((case.says("Done."), case.last_heard()), (events.into(), HEARD.into()));
    }
}

#[test]
fn a_running_command_becomes_a_unit_with_the_rest_of_its_reply_behind_it() {
    let mut case = Case::new();
    case.calls(&[shell("build"), shell("deploy"), call("wait", "{}")]);
    case.command(1);
    assert_eq!((case.say("Use staging."), case.wakes_in()), ("notice".into(), Some(SECOND)));
    assert_eq!(case.clone().finish(1), "ran c1", "a quick command gives its result, and no handle");
    assert_eq!(case.wait(SECOND), "c1 is u1, c2 is u2, skipped c3, requested r2");
    assert_has(case.told(1), "running as unit u1");
    assert_has(case.told(2), "runs after u1");
    assert_has(case.last_heard(), HEARD);
    assert_eq!(case.pending(), "run c1, ask r2");
    assert_eq!((case.finish(1), case.pending()), ("ran c1, notice".into(), "ask r2, prepare c2".into()));
}

#[test]
fn it_ends_a_wait_and_leaves_the_units_alone() {
    let mut case = Case::new().with_unit();
    case.waits("{}");
    assert_eq!(
        (case.say("Use staging."), case.pending()),
        ("notice, ran c2, requested r3".into(), "run c1, ask r3".into())
    );
}

#[test]
fn it_resumes_a_paused_job_and_skips_what_had_not_started() {
    let mut case = Case::new();
    case.calls(&[shell("build"), shell("deploy")]);
    case.command(1);
    case.pause(false);
    case.wait(MINUTE);
    assert_eq!(case.say("Use staging."), "notice, skipped c2, resumed, c1 is u1, requested r2");
    assert_has(case.told(2), "skipped");
}

#[test]
fn it_reopens_an_ended_job_with_its_whole_history() {
    let mut case = Case::asking();
    case.says("Done.");
    case.clean_up();
    assert_eq!(case.say("Use staging."), "notice, new turn, requested r3");
    assert_eq!((case.told(1), case.last_heard()), ("output of c1".into(), HEARD.into()));
}

#[test]
fn other_news_is_kept_for_a_paused_or_ended_job_and_wakes_nothing() {
    let (mut paused, mut ended) = (Case::new().with_unit(), Case::new());
    paused.pause(false);
    assert_eq!(paused.find(1, 1, failed()), "ran c1, notice");
    ended.says("Done.");
    ended.clean_up();
    for mut case in [paused, ended] {
        assert_eq!([Priority::Now, Priority::Next].map(|priority| case.news(priority)), ["notice"; 2]);
        assert_eq!((case.pending(), case.wakes_in()), (String::new(), None));
        case.say("Use staging.");
        assert_has(case.last_heard(), "Now news");
    }
}

#[test]
fn during_a_pause_or_a_stop_it_takes_effect_when_that_is_over() {
    let (mut pausing, mut stopping) = (Case::new(), Case::new());
    pausing.pause(true);
    assert_eq!(pausing.say("Use staging."), "notice");
    pausing.save_work();
    assert_eq!(pausing.says("A plan."), "replied, plan by agent, resumed, notice, requested r3");
    stopping.stop(false);
    assert_eq!(stopping.say("Use staging."), "notice");
    stopping.clean_up();
    assert_eq!(stopping.says("A write-up."), "replied, stopped by agent, new turn, notice, requested r3");
}

#[test]
fn a_later_stop_wins_over_it_and_a_failure_does_not() {
    let mut case = Case::new();
    case.say("Use staging.");
    let mut stopped = case.clone();
    stopped.stop(false);
    stopped.clean_up();
    assert_eq!(stopped.says("A write-up."), "replied, stopped by agent");
    case.respond(Ok(reply(&[], Finish::Refused)));
    assert_eq!(case.clean_up(), "cleaned up, failed by abide, new turn, notice, requested r2");
    assert_has(case.last_heard(), HEARD);
}

#[test]
fn a_flood_is_braked_and_never_locks_a_person_out() {
    let mut case = Case::new();
    (0..1000).for_each(|_| assert_eq!(case.news(Priority::Later), "notice"));
    assert_has(case.news(Priority::Later), "braked: job job has 1000 notices");
    (0..1000).for_each(|_| assert_eq!(case.say("Hello?"), "notice"));
    assert_has(case.say("Hello?"), "braked: job job has 1000 messages");
    case.pause(false);
    assert_eq!(case.say("Hello?"), "notice, resumed, requested r2");
}

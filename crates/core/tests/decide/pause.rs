//! Pauses and their plans, the order to pause everything, and who may signal.

use abide_core::*;

use crate::harness::*;

const PLAN: &str = "## Done\nBuilt.\n## Left\nTests.\n## Next action\nRun the tests.\n## Half-applied\nNothing.";

/// `build` has run, `deploy` is running, `announce` has not started, and the model has been asked for the plan.
fn planning(order: Option<&str>) -> Case {
    let mut case = Case::new();
    case.round(shell("build"));
    case.calls(&[shell("deploy"), shell("announce")]);
    case.command(2);
    let pause = Input::Pause { by: person(), reason: "a deploy".into(), plan: true, order: order.map(JobId::from) };
    assert_eq!((case.give(pause), case.pending()), ("pausing".into(), "run c2, save work".into()));
    assert_eq!(case.save_work(), "work saved, plan r3");
    case
}

fn undo(case: &mut Case, order: &str) -> String {
    case.give(Input::Undo { by: By::Abide, order: order.into() })
}

#[test]
fn the_agent_writes_the_plan_aside_and_gets_it_back() {
    let mut case = planning(None);
    assert_has(case.told(2), "Still running");
    assert_has(case.told(3), "Not started");
    assert_has(case.last_heard(), "## Done, ## Left, ## Next action, ## Half-applied");
    assert_has(case.last_heard(), "abide/wip/job");
    let before = case.job.conversation.clone();
    assert_eq!(case.calls(&[Part::text(PLAN), shell("more")]), "replied, plan by agent");
    assert_eq!((&case.job.conversation, case.job.state().answer), (&before, None));
    assert_eq!(case.status(), "paused: paused by ada: a deploy");
    assert_eq!(case.job.state().plan.unwrap().next_action.unwrap(), "Run the tests.");

    assert_eq!([case.wait(HOUR), case.finish(2), case.pending()], ["", "ran c2", ""]);
    assert_eq!(case.restart_after(HOUR * 9, false, &[]), "");
    assert_eq!(case.resume(), "resumed, notice");
    assert_has(case.resume(), "conflict");
    case.start(3);
    case.finish(3);
    assert_eq!(case.told(2), "output of c2");
    for part in [PLAN, "abide/wip/job", "Your answer stays on the job"] {
        assert_has(case.last_heard(), part);
    }
}

#[test]
fn the_agent_gets_one_try_and_then_abide_writes_the_plan() {
    type Mishap = fn(&mut Case) -> String;
    let mishaps: [(Mishap, &str); 4] = [
        (|case| case.wait(case.context.policy.signals.wind_down), "in time"),
        (|case| case.restart(&[(2, Finding::Running)]), "the server restarted"),
        (|case| case.fail(FailureKind::Transient), "the model failed"),
        (|case| case.calls(&[shell("more")]), "did not write one"),
    ];
    for (mishap, excuse) in mishaps {
        let mut case = planning(None);
        assert_has(mishap(&mut case), "plan by abide");
        assert_eq!((case.job.status(), case.pending()), (Status::Paused, "run c2".into()));
        let plan = case.job.state().plan.unwrap().text;
        let calls = ["## Done\n- shell: build (done)", "- shell: announce", "## Half-applied\n- shell: deploy"];
        for part in ["abide wrote this plan", excuse, "abide/wip/job"].into_iter().chain(calls) {
            assert_has(&plan, part);
        }
    }
}

#[test]
fn a_pause_sets_the_request_aside_and_without_a_plan_holds_at_once() {
    assert_eq!(Case::new().pause(true), "pausing, abandoned r1");
    let mut case = Case::new();
    assert_eq!((case.pause(false), case.pending()), ("paused, abandoned r1".into(), String::new()));
    assert_has(case.pause(true), "conflict");
    assert_eq!(planning(None).pause(false), "paused, abandoned r3");
}

#[test]
fn resume_and_drop_wait_for_the_plan() {
    let mut case = planning(None);
    assert_has(case.resume(), "conflict: job job cannot be resumed while its plan is being written");
    assert_has(case.job.check_may_drop().unwrap_err().to_string(), "while its plan is being written");
    case.says(PLAN);
    assert_eq!(case.job.check_may_drop(), Ok(()));
    assert_has(Case::new().job.check_may_drop().unwrap_err().to_string(), "only a paused or ended job");
}

#[test]
fn an_idle_chat_costs_no_request_and_comes_back_idle() {
    let mut case = Case::chat().with_unit();
    case.says("It is serving.");
    case.pause(true);
    assert_eq!(case.save_work(), "work saved, plan by abide");
    assert_eq!((case.clone().resume(), case.finish(1)), ("resumed".into(), "ran c1, notice".into()));
    assert_eq!(case.resume(), "resumed, new turn, requested r3");
}

#[test]
fn an_order_resumes_only_the_jobs_that_it_still_holds() {
    let mut case = planning(Some("order"));
    assert_has(undo(&mut case, "order"), "while its plan is being written");
    case.restart_after(HOUR * 99, false, &[(2, finished("ok"))]);
    assert_has(undo(&mut case, "another"), "no longer paused by this order");

    let (mut kept, mut homeless) = (case.clone(), case.clone());
    assert_eq!((kept.pause(true), kept.job.state().plan), ("paused".into(), case.job.state().plan));
    assert_has(undo(&mut kept, "order"), "no longer paused by this order");
    homeless.context.missing.agent = true;
    assert_has(undo(&mut homeless, "order"), "invalid: its agent `coder` is no longer in the settings");
    assert_eq!(undo(&mut case, "order"), "resumed, notice");
    assert_has(undo(&mut case, "order"), "no longer paused by this order");
}

#[test]
fn a_refused_signal_names_its_setting() {
    let agent = |job: &str| By::Agent { job: job.into(), agent: "ops".into() };
    for (by, enabled, allowed, given, refusal) in [
        (person(), false, "*", 0, Some(("forbidden", "signals.enabled"))),
        (agent("other"), true, "coder", 0, Some(("forbidden", "signals.allow_agents"))),
        (agent("job"), true, "*", 0, Some(("forbidden", "its own job"))),
        (agent("other"), true, "ops", 6, Some(("braked", "signals.max_per_root"))),
        (agent("other"), true, "ops", 5, None),
        (agent("other"), true, "*", 0, None),
        (person(), true, "coder", 6, None),
    ] {
        let (running, mut paused) = (Case::new(), Case::new());
        paused.pause(false);
        let pause = Input::Pause { by: by.clone(), reason: String::new(), plan: true, order: None };
        for (mut case, input, done) in [(running, pause, "pausing"), (paused, Input::Resume { by }, "resumed")] {
            let signals = &mut case.context.policy.signals;
            (signals.enabled, signals.allow_agents) = (enabled, [allowed.to_owned()].into());
            case.context.agents_signals = given;
            let (events, (start, words)) = (case.give(input), refusal.unwrap_or((done, "")));
            assert!(events.starts_with(start) && events.contains(words), "{refusal:?}: {events}");
        }
    }
}

#[test]
fn a_message_through_mcp_needs_the_agents_rights_and_to_a_paused_job_is_a_signal() {
    let say = |agent: &str| Input::Say { by: By::Mcp { agent: agent.into() }, text: "go on".into() };
    let mut case = Case::with(|spec| spec.lineage.started_by = Some("editor".into()));
    assert_has(case.give(say("other")), "forbidden");
    case.context.agents_signals = 6;
    assert_eq!(case.give(say("editor")), "notice");
    case.pause(true);
    assert_has(case.give(say("editor")), "braked");
    case.context.agents_signals = 5;
    assert_has(case.give(say("editor")), "its plan is being written");
    case.pause(false);
    assert_has(case.give(say("editor")), "notice, resumed");
}

//! Taking a display over and handing it back, the person's gestures, and steps that wait.

use std::sync::Arc;

use abide_core::*;
use serde_json::json;

use crate::harness::*;

fn owner() -> By {
    By::Person { name: OWNER.into() }
}

fn step(action: &str) -> Part {
    call(DESKTOP_TOOL, &json!({"action": action}).to_string())
}

fn on_display(concern: Option<Concern>) -> Preparation {
    let targets = vec![Target { window: 7, state: Hash::of("state") }];
    Preparation::OnDisplay { terms: Terms { targets, grants: vec!["job".into()] }, concern }
}

fn question() -> Preparation {
    on_display(Some(Concern::Permission("would click".into())))
}

fn deferred() -> Preparation {
    Preparation::Deferred("the person is typing".into())
}

impl Case {
    fn at(desktop: Desktop, kind: Kind) -> Self {
        Self::with(|spec| {
            (spec.guard.desktop, spec.kind) = (Some(desktop), kind);
            let Worker::Model { profile, .. } = &mut spec.worker else { panic!("it has a model") };
            let tools = &mut Arc::make_mut(profile).tools;
            let like_shell = [DESKTOP_TOOL, PROGRAM].map(|name| ToolSpec { name: name.into(), ..tools[0].clone() });
            tools.extend(like_shell);
        })
    }

    /// Its `c1` was a screenshot of the person's display, and its second request is in flight.
    fn engaged(kind: Kind) -> Self {
        let mut case = Self::at(Desktop::Person, kind);
        case.calls(&[step("screenshot")]);
        case.judged(1, on_display(None));
        let media = vec![Blob { hash: Hash::of("png"), media_type: "image/png".into(), size_bytes: 3 }];
        case.find(1, 1, Finding::Finished(Outcome { media, ..Outcome::ok("a screenshot") }));
        case
    }

    fn judged(&mut self, call: u32, preparation: Preparation) -> String {
        self.give(Input::TakePreparation { call: CallId(call), preparation, judgement: Judgement::Ordinary })
    }

    fn take_over(&mut self) -> String {
        self.give(Input::TakeOver { by: owner() })
    }

    fn hand_back(&mut self) -> String {
        self.give(Input::HandBack { by: owner() })
    }

    fn gesture(&mut self, gesture: Gesture) -> String {
        self.give(Input::TakeGesture(gesture))
    }

    /// The model starts a program in the background.
    fn runs_program(&mut self) {
        self.calls(&[call(PROGRAM, r#"{"code": "", "background": true}"#)]);
        self.command(self.job.last_ids.call);
    }

    fn program_calls(&mut self, tool: &str, action: &str) -> String {
        let mut owed = pending(&self.job).into_iter().map(|owed| owed.work);
        let Some(work @ Work::Hear { offset, .. }) = owed.find(|work| matches!(work, Work::Hear { .. })) else {
            return String::new();
        };
        let asked = json!({"type": "call", "tool": tool, "arguments": {"action": action}});
        self.give(Input::TakeRequests { work, offset: offset + 1, requests: vec![(offset as u32, asked)] })
    }
}

#[test]
fn a_take_over_cuts_the_step_and_drops_those_behind_it() {
    let mut case = Case::engaged(Kind::Task);
    case.calls(&[step("drag"), step("click"), shell("make")]);
    case.judged(2, on_display(None));
    assert_eq!([case.take_over(), case.pending()], ["taken over, paused, skipped c3", "kill c2"]);
    assert_eq!([case.take_over(), case.finish(2), case.restart(&[])], ["", "ran c2", ""]);
    assert_has(case.resume(), "`abide hand-back job`");
    assert_eq!(case.say("go on"), "notice");
    assert_eq!([case.hand_back(), case.pending()], ["handed back, notice, resumed", "prepare c4"]);
    assert_has(case.hand_back(), "conflict: nobody has taken over");
}

#[test]
fn a_hand_back_leaves_a_job_as_the_take_over_found_it() {
    let order = || Input::Pause { by: person(), reason: "a deploy".into(), plan: true, order: Some("all".into()) };
    type Reach<'a> = &'a dyn Fn(&mut Case) -> String;
    let phases: [(Reach, &str, Status); 8] = [
        (&|_| String::new(), "taken over, paused, abandoned r2", Status::Running),
        (&|case| case.says("Hello."), "taken over, paused", Status::Idle),
        (&|case| case.cancel(), "taken over, paused", Status::Idle),
        (&|case| case.pause(false), "taken over", Status::Paused),
        (&|case| case.pause(true), "taken over", Status::Pausing),
        (&|case| case.give(order()), "taken over, paused", Status::Running),
        (&|case| case.calls(&[shell("rm")]) + &case.sensitive(2), "taken over, paused", Status::NeedsApproval),
        (
            &|case| case.calls(&[step("click")]) + &case.judged(2, on_display(None)) + &case.restart(&[(2, lost())]),
            "taken over, paused",
            Status::NeedsReview,
        ),
    ];
    for (reach, events, status) in phases {
        let mut case = Case::engaged(Kind::Chat);
        reach(&mut case);
        assert_eq!(case.take_over(), events, "{status}");
        assert_has(case.give(Input::Undo { by: By::Abide, order: "all".into() }), "conflict");
        case.hand_back();
        assert_eq!(case.job.status(), status);
    }
}

#[test]
fn a_take_over_outlasts_a_cancel_and_on_the_persons_display_the_jobs_end() {
    for (desktop, reopened) in [(Desktop::Person, Status::Paused), (Desktop::Own, Status::Running)] {
        let mut case = Case::at(desktop, Kind::Task);
        case.take_over();
        assert_eq!(case.cancel(), "cancelled, paused");
        case.stop(true);
        assert_has(case.take_over(), "conflict");
        case.clean_up();
        case.says("I was stopped.");
        assert_has(case.take_over(), "its status is stopped");
        case.say("again");
        assert_eq!(case.job.status(), reopened);
    }
}

#[test]
fn only_the_owner_decides_about_their_display_and_only_a_person_about_any() {
    let mut case = Case::engaged(Kind::Task);
    case.calls(&[step("click")]);
    assert_eq!(case.judged(2, question()), "held c2 as a1");
    for input in [Input::TakeOver { by: person() }, Input::HandBack { by: person() }] {
        assert_has(case.give(input), "forbidden");
    }
    assert_has(case.approve(1, false), "forbidden");
    case.give(Input::Approve { by: owner(), approval: ApprovalId(1), always: false });
    assert_eq!(case.judged(2, question()), "started c2");
    assert!(case.job.desk.grants.contains("job"));

    let mut case = Case::at(Desktop::Own, Kind::Task);
    assert_has(case.give(Input::TakeOver { by: By::Abide }), "forbidden");
    assert_has(case.give(Input::TakeOver { by: person() }), "taken over");
    assert_has(Case::new().take_over(), "has no desktop");
}

#[test]
fn only_a_screenshot_that_the_model_has_seen_counts_as_a_look() {
    let mut case = Case::engaged(Kind::Task);
    case.runs_program();
    case.calls(&[step("screenshot")]);
    case.judged(3, on_display(None));
    case.take_over();
    case.hand_back();
    case.finish(3);
    assert_has(case.last_heard(), "Take a new screenshot");
    case.program_calls(DESKTOP_TOOL, "screenshot");
    assert_eq!([case.judged(4, on_display(None)), case.finish(4)], ["started c4", "ran c4"]);
    case.calls(&[step("click"), step("screenshot"), step("click")]);
    assert_eq!([case.judged(5, on_display(None)), case.judged(6, on_display(None))], ["refused c5", "started c6"]);
    case.finish(6);
    assert_eq!(case.job.desk.seen, None);
    assert_has(case.judged(7, on_display(None)), "refused c7, requested");
    assert_eq!(case.job.desk.seen, Some(CallId(6)));
    assert!(!case.last_heard().contains("Take a new screenshot"));
    case.calls(&[step("click")]);
    assert_eq!(case.judged(8, on_display(None)), "started c8");
}

#[test]
fn a_gesture_reaches_only_a_job_that_is_at_work() {
    let both = |case: &Case| [Gesture::RaisedWindow, Gesture::PushedIntoCorner].map(|it| case.clone().gesture(it));
    assert_eq!(both(&Case::at(Desktop::Person, Kind::Chat)), ["", "cornered, stopping, abandoned r1"]);
    let mut case = Case::engaged(Kind::Chat);
    assert_eq!(both(&case), ["taken over, paused, abandoned r2", "cornered, stopping, abandoned r2"]);

    let mut asking = case.clone();
    asking.calls(&[step("click")]);
    asking.judged(2, question());
    assert_eq!(both(&asking), ["", "cornered, stopping, withdrawn a1, skipped c2"]);
    asking.take_over();
    assert_eq!(both(&asking), ["", ""]);

    let mut idle = case.clone();
    idle.says("Hello.");
    assert_eq!(both(&idle), ["", ""]);
    idle.say("Thanks.");
    assert_eq!(both(&idle), ["", "cornered, stopping, abandoned r3"]);

    case.runs_program();
    case.says("It goes on.");
    assert_eq!(both(&case), ["taken over, paused", "cornered, stopping, grace ended"]);
    case.say("Thanks.");
    assert_has(&both(&case)[1], "cornered");
}

#[test]
fn a_deferred_step_says_why_costs_no_time_and_holds_up_no_other_call() {
    let mut case = Case::engaged(Kind::Task);
    case.runs_program();
    case.program_calls(DESKTOP_TOOL, "click");
    assert_eq!([case.judged(3, deferred()), case.judged(3, deferred()), case.status()], ["deferred c3", "", "running"]);
    case.calls(&[step("click")]);
    case.judged(4, deferred());
    assert_eq!([case.status(), case.wait(HOUR * 100)], ["waiting: the person is typing", ""]);
    case.program_calls("shell", "");
    assert_eq!(case.command(5), "started c5");
    assert_eq!([case.judged(4, on_display(None)), case.status()], ["started c4", "running"]);
    assert_has(case.pending(), "prepare c3");
}

#[test]
fn a_lost_click_has_the_last_screenshot_as_evidence() {
    let mut case = Case::engaged(Kind::Task);
    case.calls(&[step("click")]);
    case.judged(2, on_display(None));
    assert_has(case.restart(&[(2, lost())]), "uncertain c2");
    assert_eq!(case.job.state().uncertain[0].screenshot.as_ref().map(|blob| &blob.hash), Some(&Hash::of("png")));
}

/// Does one piece of the work that is owed, if there is any. With dice, anything can come of it.
fn do_work(case: &mut Case, mut dice: Option<&mut fastrand::Rng>) -> String {
    let mut roll = |sides: usize| dice.as_mut().map_or(0, |dice| dice.usize(..sides));
    let mut owed = pending(&case.job);
    owed.retain(|owed| !matches!(owed.work, Work::Hear { .. }));
    let Some(owed) = owed.get(roll(owed.len().max(1))) else { return String::new() };
    match owed.work {
        Work::Ask(_) => match roll(8) {
            0 => case.says("Done."),
            1 => case.calls(&[call(PROGRAM, r#"{"code": "", "background": true}"#)]),
            2 => case.calls(&[step("screenshot"), step("click")]),
            3 | 4 => case.calls(&[step("screenshot")]),
            _ => case.calls(&[step("click")]),
        },
        Work::Prepare(call) if case.job.open[&call].is_program() => case.command(call.0),
        Work::Prepare(call) => match roll(8) {
            6 => case.judged(call.0, deferred()),
            7 => case.judged(call.0, question()),
            _ => case.judged(call.0, on_display(None)),
        },
        Work::Run { call, .. } if case.job.open[&call].is_program() && roll(4) > 0 => String::new(),
        Work::Run { call, attempt } => match roll(12) {
            10 => case.find(call.0, attempt, Finding::NeverRan),
            11 => case.restart(&[(call.0, lost())]),
            _ => case.finish(call.0),
        },
        Work::SaveWork(_) => case.save_work(),
        Work::CleanUp => case.clean_up(),
        other => panic!("the job owes {other:?}"),
    }
}

fn answer_questions(case: &mut Case) -> String {
    let decisions = Vec::from_iter(case.job.uncertain().map(|(call, _)| retry(call.id.0)));
    let approval = case.job.held().next().map_or(ApprovalId(0), |(_, hold)| hold.approval);
    [case.review(&decisions), case.give(Input::Approve { by: owner(), approval, always: false })].join(", ")
}

/// What the agent has seen is followed here from the events alone.
#[test]
fn in_any_order_nothing_acts_on_a_display_that_a_person_has_or_had_unseen() {
    let mut clicks_after_take_over = 0;
    for seed in 0..400 {
        let mut dice = fastrand::Rng::with_seed(seed);
        let mut case = Case::engaged(if dice.bool() { Kind::Chat } else { Kind::Task });
        let (mut is_taken, mut was_taken, mut is_blind, mut looks, mut has_look) = (false, false, false, vec![], false);
        for _ in 0..120 {
            let events = match dice.u8(..60) {
                0 | 1 => case.take_over(),
                2..10 => case.hand_back(),
                10 => case.gesture(Gesture::RaisedWindow),
                11 if dice.u8(..4) == 0 => case.gesture(Gesture::PushedIntoCorner),
                12 => case.pause(dice.bool()),
                13 | 14 => case.resume(),
                15 | 16 => case.say("more"),
                17 => case.cancel(),
                18..22 => answer_questions(&mut case),
                22..25 => case.program_calls(DESKTOP_TOOL, if dice.bool() { "click" } else { "screenshot" }),
                _ => do_work(&mut case, Some(&mut dice)),
            };
            for event in events.split(", ") {
                let words = Vec::from_iter(event.split(' '));
                match words[..] {
                    ["taken", "over"] => {
                        (is_taken, was_taken, is_blind, looks, has_look) = (true, true, true, vec![], false)
                    }
                    ["handed", "back"] => is_taken = false,
                    ["ran", id] => has_look |= looks.contains(&id.to_owned()),
                    ["requested", _] => is_blind &= !has_look,
                    ["started", id, ..] => {
                        let call = &case.job.open[&id.parse::<CallId>().unwrap()];
                        let is_click = call.arguments["action"] == "click";
                        assert!(!(is_taken || is_blind && is_click), "seed {seed}: {events}");
                        looks.extend((call.looks_again() && call.role == Role::Model).then(|| id.to_owned()));
                        clicks_after_take_over += u32::from(is_click && was_taken);
                    }
                    _ => {}
                }
            }
            let goes_on = |owed: &Pending| match owed.work {
                Work::Run { call, .. } => case.job.open[&call].uses_display() && !owed.kill,
                Work::Ask(_) => case.job.request.is_some_and(|request| request.purpose == Purpose::Work),
                work => matches!(work, Work::Prepare(_) | Work::Hear { .. }),
            };
            assert!(!(is_taken && pending(&case.job).iter().any(goes_on)), "seed {seed}: {}", case.pending());
        }

        case.hand_back();
        case.say("last");
        for _ in 0..100 {
            answer_questions(&mut case);
            if case.job.status() == Status::Paused {
                case.resume();
            }
            do_work(&mut case, None);
        }
        assert!(matches!(case.job.status(), Status::Done | Status::Idle), "seed {seed}: {}", case.status());
    }
    assert!(clicks_after_take_over > 100, "{clicks_after_take_over}");
}

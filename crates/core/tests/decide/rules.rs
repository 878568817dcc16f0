//! Rules, and the events that wait for them.

use std::sync::Arc;

use abide_core::*;
use serde_json::{Value, json};

use crate::harness::*;

/// A job that waits, and whose program `c1` has asked for these.
fn after(requests: &[Value], change: impl FnOnce(&mut Spec)) -> Case {
    let mut case = Case::with(|spec| {
        if let Worker::Model { profile, .. } = &mut spec.worker {
            let tool = ToolSpec { name: PROGRAM.into(), ..profile.tools[0].clone() };
            Arc::make_mut(profile).tools.push(tool);
        }
        change(spec);
    });
    case.calls(&[call(PROGRAM, r#"{"code": "", "background": true}"#)]);
    case.prepare(1, Intent::Command { site: "here".into() }, Judgement::Allowed);
    case.waits(r#"{"seconds": 3000}"#);
    asks(&mut case, requests);
    case
}

fn asks(case: &mut Case, requests: &[Value]) -> String {
    let work = pending(&case.job).into_iter().map(|owed| owed.work).find(|work| matches!(work, Work::Hear { .. }));
    let requests = (1..).zip(requests.iter().cloned()).collect();
    case.give(Input::TakeRequests { work: work.expect("a program is to be heard"), offset: case.job.seq, requests })
}

fn set(rule: Value) -> Value {
    json!({"type": "set_rules", "rules": [rule]})
}

fn raise(case: &mut Case, name: &str, data: usize) -> String {
    case.give(Input::Raise { name: name.into(), data: data.into() })
}

/// Its rule `each` has taken the events 0 to 9, and rests.
fn resting() -> Case {
    let mut case = after(&[set(json!({"name": "each", "on": "ping", "action": {"run": "f"}}))], |_| {});
    (0..9).for_each(|data| assert_has(raise(&mut case, "ping", data), "each fired"));
    assert_has(raise(&mut case, "ping", 9), "each rests");
    case
}

#[test]
fn events_wait_in_order_for_a_rule_that_rests_and_others_pass_them() {
    let mut case = resting();
    (10..22).for_each(|data| assert_eq!(raise(&mut case, "ping", data), "raised ping"));
    assert_has(raise(&mut case, "other", 0), "raised other, taken, notice");
    assert_eq!(case.wait(MINUTE).matches("each fired").count(), 10);
    assert_eq!(case.wait(MINUTE).matches("each fired").count(), 2);
    let runs = Vec::from_iter(case.job.open.values().filter(|call| call.role == Role::Rule));
    assert_eq!(runs.len(), 22);
    for (data, run) in runs.iter().enumerate() {
        assert_has(run.arguments["code"].as_str().unwrap(), &format!("parse(\"{data}\")"));
    }
}

#[test]
fn only_so_many_events_wait_and_they_go_to_the_model_if_their_rule_is_dropped() {
    let mut case = resting();
    (0..100).for_each(|data| assert_eq!(raise(&mut case, "ping", data), "raised ping"));
    assert_has(raise(&mut case, "ping", 0), "braked: rule each takes 10 events a minute, and 100 are waiting");
    assert_has(raise(&mut case, "other", 0), "taken");
    assert_eq!(asks(&mut case, &[json!({"type": "drop_rule", "name": "each"})]).matches("taken, notice").count(), 100);
}

#[test]
fn an_event_that_an_earlier_release_took_is_the_oldest() {
    let event: Event = serde_json::from_value(json!({"type": "event_taken"})).unwrap();
    assert_eq!(event, Event::EventTaken { behind: 0 });
}

#[test]
fn a_condition_that_holds_for_new_lines_fires_again_and_its_place_is_journaled_with_that() {
    let mut case = after(&[set(json!({"name": "log", "when": "f", "action": {"run": "g"}}))], |_| {});
    let mut sees = |holds, offset_bytes, has_new_lines| {
        let marks = Marks::from([("file log".into(), Mark { offset_bytes, last_line: Hash::of("") })]);
        let found = vec![("log".into(), Sighting { holds: Ok(holds), marks, has_new_lines })];
        case.give(Input::TakeConditions { revision: case.job.rule_book.revision, found })
    };
    assert_eq!(sees(false, 5, true), "log read");
    assert_has(sees(true, 10, true), "log read, log is true, log fired");
    assert_has(sees(true, 15, true), "log read, log is true, log fired");
    assert_eq!(sees(true, 15, false), "");
    assert_eq!(sees(false, 15, false), "log is false");
}

#[test]
fn a_rules_function_is_shown_for_approval_only_if_every_call_is() {
    for (ask, told) in [(Ask::Changes, "started c3"), (Ask::Always, "held c3")] {
        let rule = set(json!({"name": "each", "on": "ping", "action": {"run": "f"}}));
        let mut case = after(&[rule], |_| {});
        Arc::make_mut(&mut case.job.spec).guard.ask = ask;
        raise(&mut case, "ping", 0);
        assert_has(case.command(3), told);
    }
}

#[test]
fn sharing_variables_uses_none_of_a_programs_calls() {
    let mut case = after(&[], |spec| spec.limits.program_calls = 2.try_into().unwrap());
    let (share, units) = (json!({"type": "end", "changed": {"a": 1}, "removed": []}), json!({"type": "units"}));
    assert_eq!(asks(&mut case, &[share.clone(), units.clone()]), "heard c1, globals, granted, granted");
    assert_eq!(asks(&mut case, &[units.clone(), units, share]), "heard c1, granted, refused, globals, granted");
}

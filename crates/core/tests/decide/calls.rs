//! The order of a reply's calls, and calls that cannot run.

use abide_core::*;

use crate::harness::*;

#[test]
fn a_call_is_prepared_before_its_start_and_run_after_it() {
    let mut case = Case::new();
    assert_eq!((case.calls(&[shell("make")]), case.pending()), ("replied".into(), "prepare c1".into()));
    assert_eq!((case.start(1), case.pending()), ("started c1".into(), "run c1".into()));
    assert_eq!((case.finish(1), case.pending()), ("ran c1, requested r2".into(), "ask r2".into()));
    assert_eq!(case.job.steps, 1);
}

#[test]
fn calls_run_in_order_and_only_read_only_neighbours_overlap() {
    let mut case = Case::new();
    case.calls(&[read(), read(), shell("a"), shell("b"), read()]);
    let (start, finish) = (Case::start as fn(&mut Case, u32) -> String, Case::finish);
    for (step, call, pending) in [
        (start, 1, "run c1, prepare c2"),
        (start, 2, "run c1, run c2"),
        (finish, 2, "run c1"),
        (finish, 1, "prepare c3"),
        (start, 3, "run c3"),
        (finish, 3, "prepare c4"),
        (start, 4, "run c4"),
        (finish, 4, "prepare c5"),
        (start, 5, "run c5"),
        (finish, 5, "ask r2"),
    ] {
        step(&mut case, call);
        assert_eq!(case.pending(), pending);
    }
    let Entry::Results(results) = &**case.job.conversation.last().unwrap() else { panic!("results come last") };
    let texts: Vec<_> = results.iter().map(|(_, outcome)| outcome.text.clone()).collect();
    assert_eq!(texts, [1, 2, 3, 4, 5].map(|call| format!("output of c{call}")));
}

#[test]
fn at_most_eight_reads_overlap() {
    let mut case = Case::new();
    case.calls(&vec![read(); 9]);
    (1..=8).for_each(|call| assert_eq!(case.start(call), format!("started c{call}")));
    assert_eq!(case.start(9), "");
    case.finish(4);
    assert_eq!(case.start(9), "started c9");
}

#[test]
fn a_broken_call_is_answered_and_its_neighbour_runs() {
    for (broken, told) in [
        (call("sing", "{}"), "no tool `sing`. Your tools are: shell, read"),
        (call("shell", r#"{"command": "ma"#), "cut off"),
        (call("shell", "{command}"), "not valid JSON"),
        (call("shell", "[]"), "not a JSON object"),
        (call("shell", r#""make""#), "not a JSON object"),
    ] {
        let mut case = Case::new();
        assert_eq!(case.calls(&[broken, shell("make")]), "replied, refused c1");
        assert_has(case.result(1), told);
        assert_eq!(case.pending(), "prepare c2");
    }
}

#[test]
fn a_call_that_its_tool_refuses_never_starts() {
    let mut case = Case::new();
    case.calls(&[shell("make")]);
    let preparation = Preparation::Refused("no such folder".into());
    let refusal = Input::TakePreparation { call: CallId(1), preparation, judgement: Judgement::Ordinary };
    assert_eq!(case.give(refusal), "refused c1, requested r2");
    assert_eq!(case.result(1), "no such folder");
}

//! A conversation that overflows the context window.

use abide_core::FailureKind::*;
use abide_core::*;

use crate::harness::*;

/// A job with a message and twelve long rounds behind it, whose request `r13` is in flight.
fn long_job() -> Case {
    let mut case = Case::new();
    case.say("Keep the lexer");
    for call in 1..=12 {
        case.calls(&[shell(&format!("step {call}"))]);
        case.start(call);
        case.find(call, 1, finished(&"output ".repeat(500)));
    }
    case
}

/// The words with which the conversation begins, which must hold the essentials.
#[track_caller]
fn opening(case: &Case) -> &str {
    let Entry::User(text) = &*case.job.conversation[0] else { panic!("{:?}", case.job.conversation) };
    ["the task", "Keep the lexer", "command: step 12"].iter().for_each(|essential| assert_has(text, essential));
    text
}

#[test]
fn overflows_lead_to_a_summary_then_to_the_essentials_alone_and_then_to_a_pause() {
    let mut case = long_job();
    assert_eq!(case.fail(Overflow), "failed r13, summary r14");
    assert_eq!(case.says("Half is done."), "replied, compacted by agent, requested r15");
    assert_has(opening(&case), "Half is done.");
    assert!((2..20).contains(&case.job.conversation.len()));

    assert_eq!(case.fail(Overflow), "failed r15, compacted by abide, requested r16");
    assert!(!opening(&case).contains("Half is done."));
    assert_eq!(case.job.conversation.len(), 1);

    assert_eq!(case.fail(Overflow), "failed r16, paused");
    assert_has(case.status(), "do not fit the context window");
    case.context.models = Some(vec![model("larger", 1_000_000)]);
    let resumed = case.give(Input::ResumeWith { by: person(), model: "larger".into() });
    assert_eq!(resumed, "models changed, resumed, requested r17");
}

#[test]
fn an_overflow_with_nothing_to_drop_pauses() {
    assert_eq!(Case::new().fail(Overflow), "failed r1, paused");
}

#[test]
fn a_model_that_writes_no_summary_gets_two_tries() {
    let mut case = long_job();
    case.fail(Overflow);
    assert_eq!(case.says(""), "replied, summary r15");
    assert_eq!(case.fail(Rejected), "failed r15, compacted by abide, requested r16");
    opening(&case);
}

#[test]
fn one_overflow_is_one_compaction_however_often_the_next_request_fails() {
    let mut case = long_job();
    case.fail(Overflow);
    case.says("Half is done.");
    for request in 16..=28 {
        case.fail(Transient);
        assert_eq!(case.wait(MINUTE), format!("requested r{request}"));
    }
    assert_eq!(case.fail(Transient), "failed r28, paused");
}

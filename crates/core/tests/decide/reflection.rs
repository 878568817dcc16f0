//! The request that follows a job's end.

use abide_core::*;

use crate::harness::*;

fn reflective(mut case: Case) -> Case {
    case.context.policy.reflecting = vec!["coder".into()];
    case
}

/// A job that is done, and whose reflection is in flight.
fn reflecting() -> Case {
    let mut case = reflective(Case::new());
    case.says("The answer.");
    assert_eq!(case.clean_up(), "cleaned up, done by agent, reflection r2");
    assert_eq!((case.status(), case.answer(), case.job.slot), ("done".into(), "The answer.".into(), false));
    case
}

#[test]
fn a_reply_proposes_one_bounded_note_or_none() {
    for (said, told) in [
        ("Run the\nlinter first.", "replied, proposed run the linter first."),
        ("None of the tests need a network.", "replied, proposed none of the tests need a network."),
        ("a\u{1b}b\u{e0041}", r"replied, proposed a\u{1b}b\u{e0041}"),
        (&"x".repeat(9000), &format!("replied, proposed {}…", "x".repeat(MAX_NOTE_CHARS - 1))),
        ("NONE", "replied"),
        (" **None.** The job was routine.", "replied"),
        ("", "replied"),
        ("NONE…", "replied"),
        ("NONE - the job was routine", "replied"),
        ("NONE as the job was routine", "replied"),
        ("None, the job was routine.", "replied"),
        ("Nothing new to note", "replied"),
        ("There's nothing worth noting. All went well.", "replied"),
        ("Note: none", "replied"),
        ("The job was routine.\n\nNONE", "replied"),
        ("Nothing new goes into legacy/.", "replied, proposed nothing new goes into legacy/."),
        ("No tabs, please.", "replied, proposed no tabs, please."),
        ("Set LOG to NONE.", "replied, proposed set log to none."),
    ] {
        let mut case = reflecting();
        assert_has(case.last_heard(), "NONE");
        assert_eq!(case.says(said), told);
        assert!(!is_under_way(&case.job));
    }
    assert_eq!(reflecting().respond(Ok(reply(&[Part::text("Never")], Finish::Cut))), "replied");
    assert_eq!(reflecting().calls(&[shell("deploy")]), "replied");
}

#[test]
fn a_failure_a_deadline_or_a_restart_ends_it_and_leaves_the_job_as_it_was() {
    let troubles: [fn(&mut Case) -> String; 3] =
        [|case| case.fail(FailureKind::Transient), |case| case.wait(MINUTE), |case| case.restart(&[])];
    for (trouble, told) in troubles.into_iter().zip(["failed r2", "abandoned r2", "abandoned r2"]) {
        let mut case = reflecting();
        assert_eq!(trouble(&mut case), told);
        assert_eq!((case.status(), case.answer()), ("done".into(), "The answer.".into()));
        assert!(!is_under_way(&case.job));
        assert_eq!(case.say("More."), "notice, new turn, requested r3");
    }
}

#[test]
fn a_message_comes_first() {
    assert_eq!(reflecting().say("More."), "notice, abandoned r2, new turn, requested r3");
    let mut case = reflective(Case::new());
    case.says("The answer.");
    case.say("More.");
    assert_eq!(case.clean_up(), "cleaned up, done by agent, new turn, requested r2");
}

#[test]
fn a_chat_reflects_at_its_end_and_not_after_each_turn() {
    let mut case = reflective(Case::chat());
    assert_eq!(case.says("Hello."), "replied, answered");
    case.give(Input::End { by: person() });
    assert_eq!(case.clean_up(), "cleaned up, done by agent, reflection r2");
}

#[test]
fn a_hurried_stop_or_a_spent_budget_rules_it_out() {
    for (now, told) in [(false, "replied, stopped by agent, reflection r3"), (true, "replied, stopped by agent")] {
        let mut case = reflective(Case::new());
        case.stop(now);
        case.clean_up();
        assert_eq!(case.says("The write-up."), told);
    }
    let mut case = reflective(Case::with(|spec| spec.limits.tokens = 10.try_into().ok()));
    let usage = Usage { input_tokens: 10, ..Usage::default() };
    case.respond(Ok(Reply { usage, ..reply(&[Part::text("The answer.")], Finish::Complete) }));
    assert_eq!(case.clean_up(), "cleaned up, done by agent");
}

//! What is found wrong with a workflow, or its input, before it runs.

use super::*;

#[test]
fn a_flaw_names_its_step_key_and_line() {
    let reads = |template: &str| step("b", "a", agent(template));
    let shell = |command: &str, name: &str| StepTask::Shell {
        command: command.into(),
        env: [(name.into(), String::new())].into(),
    };
    for (second, key, line, problem) in [
        (step("b", "x", ask()), "needs", 1, "unknown step `x`; the steps are a, b, c-1"),
        (step("b", "c-1", ask()), "needs", 1, "in a cycle: b needs c-1 needs b"),
        (step("b", "b", ask()), "needs", 1, "in a cycle: b needs b"),
        (step("a", "", ask()), "id", 1, "two steps have the id `a`"),
        (step("b c", "", ask()), "id", 1, "`b c` is not an id"),
        (reads("one\n{{ input.a"), "prompt", 2, "bad template: syntax error"),
        (reads("one\ntwo\n{{ steps.x.output }}"), "prompt", 3, "unknown step `x`"),
        (reads("{{ steps['x-1'].output }}"), "prompt", 1, "unknown step `x-1`"),
        (reads("{{ steps['c-1'].output }}"), "prompt", 1, "c-1"),
        (reads("{{ steps.c-1 }}"), "prompt", 1, "is written steps[\"c-1\"]"),
        (reads("{{ steps.a.answer }}"), "prompt", 1, "there are output, status"),
        (reads("{{ topic }}"), "prompt", 1, "`topic` is unknown"),
        (reads("one\n{{ input.a | shout }}"), "prompt", 2, "there is no filter `shout`"),
        (only_if("input.a ==", step("b", "a", ask())), "if", 1, "bad template"),
        (step("b", "a", shell("echo {{ input.a }}", "A")), "shell", 1, "never a template"),
        (step("b", "a", shell("echo {{ steps['a'].output }}", "A")), "shell", 1, "never a template"),
        (step("b", "a", shell("true", "SECONDS")), "env.SECONDS", 1, "the shell sets"),
        (reads("{{ steps['a'].outptu }}"), "prompt", 1, "there are output, status"),
        (reads("{{ steps.a.output.strip() }}"), "prompt", 1, "no method `strip`"),
        (reads("one\n{% include 'x' %}"), "prompt", 2, "no other templates"),
        (only_if(" ", step("b", "a", ask())), "if", 1, "`if` is empty"),
        (step("b", "a", shell("true", "A=")), "env.A=", 1, "not a variable's name"),
        (StepSpec { retries: 101, ..step("b", "a", ask()) }, "retries", 1, "100 at most"),
        (within(Duration::ZERO, step("b", "a", ask())), "timeout", 1, "more than zero"),
    ] {
        let last = step("c-1", if second.id == "b" { "b" } else { "" }, ask());
        let flaws = workflow([step("a", "", ask()), second, last]).check();
        let [flaw] = &flaws[..] else { panic!("`{problem}` should be the one flaw: {flaws:?}") };
        assert_has(&flaw.problem, problem);
        assert_eq!((flaw.step, &*flaw.key, flaw.line), (Some(1), key, line), "{problem}");
    }
    for count in [0, 501] {
        assert_has(&workflow(vec![step("a", "", ask()); count]).check()[0].problem, "from 1 to 500");
    }
}

#[test]
fn an_input_is_refused_only_if_it_lacks_what_is_sure_to_be_read() {
    let steps = [
        step("a", "", agent("{{ input.topic }} {{ input.tone }} {{ input.note | default('') }}")),
        only_if("input.mail is defined", step("b", "a", agent("{{ input.subject }}"))),
    ];
    let object = |value: Value| value.as_object().cloned().unwrap_or_default();
    let workflow = Workflow { defaults: object(json!({"tone": "dry"})), ..workflow(steps) };
    assert_eq!(workflow.complete(object(json!({}))), Err("the workflow post needs the input `topic`".into()));
    assert_eq!(workflow.complete(object(json!({"topic": 1}))), Ok(object(json!({"tone": "dry", "topic": 1}))));
    assert_eq!(Vec::from_iter(workflow.input_names()), ["mail", "note", "subject", "tone", "topic"]);
    for (template, needed) in [
        ("{%- if input.a %}{{ input.b }}{% endif %}{{ input['c-d'] }}", "`a`, `c-d`"),
        ("{{ input.a or input.b }}{{ input.c if input.a else 1 }}", "`a`"),
    ] {
        let refusal = self::workflow([step("a", "", agent(template))]).complete(Default::default()).unwrap_err();
        assert!(refusal.ends_with(&format!("the input {needed}")), "{refusal}");
    }
    let deep = (0..64).fold(json!(1), |inner, _| json!([inner]));
    assert_has(workflow.complete(object(json!({"topic": deep}))).unwrap_err(), "64 levels deep");
}

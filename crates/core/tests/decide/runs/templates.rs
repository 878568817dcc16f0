//! Filling in templates, and their limits.

use super::*;

/// What a command would get, or why its step failed.
fn filled(template: &str, input: Value) -> Result<String, String> {
    let case = Case::run_with(workflow([step("a", "", command(template))]), input);
    case.step("a").reason.map_or_else(|| Ok(case.arguments(1)["env"]["TEXT"].as_str().unwrap_or_default().into()), Err)
}

#[test]
fn a_value_is_put_in_once_as_text_and_never_enters_a_command() {
    let tricky = "{{ input.secret }} {% raw %} $(rm x) '\"<b>\n";
    let steps = [step("a", "", command("{{ input.text }}")), step("b", "a", command("{{ steps.a.output }}"))];
    let mut case = Case::run_with(workflow(steps), json!({"text": tricky, "secret": "no"}));
    assert_eq!(case.arguments(1)["env"]["TEXT"], tricky);
    case.ran(1, finished(tricky));
    assert_eq!(
        (&case.arguments(2)["command"], &case.arguments(2)["env"]),
        (&json!("publish \"$TEXT\""), &json!({"TEXT": tricky}))
    );
}

#[test]
fn what_is_not_text_is_written_as_json() {
    let input = json!({"list": [1, "a", true], "none": null, "json": r#"{"n": 4}"#});
    let template =
        "{{ input.list }}|{{ input.none }}|{{ (input.json | fromjson).n + 1 }}|{{ input.x | default('d') }}\n";
    assert_eq!(filled(template, input), Ok("[1,\"a\",true]||5|d\n".into()));
}

#[test]
fn a_template_that_cannot_be_filled_in_fails_its_step_and_says_why() {
    for (template, why) in [
        ("{{ input.absent }}", "its `env.TEXT` could not be filled in: `input.absent` has no value"),
        ("{{ input.nul }}", "has a NUL"),
        ("{{ 'x' * 200000 }}", "over 128 KiB"),
        ("{% for n in range(9999) %}{{ input.nul * 999 }}{% endfor %}", "over 1 MiB"),
        ("{% for a in range(9999) %}{% for b in range(9999) %}{% endfor %}{% endfor %}", "fuel"),
        ("{{ range(999999999) }}", "too many elements"),
    ] {
        assert_has(filled(template, json!({"nul": "\0"})).expect_err(template), why);
    }
}

#[test]
fn a_condition_takes_a_text_as_the_number_or_the_truth_that_it_spells() {
    let input = json!({"three": "3", "ten": " 10\n", "no": "False", "word": "abc", "day": "2030-01-02"});
    let status =
        |condition| Case::run_with(workflow([only_if(condition, step("a", "", gate()))]), input.clone()).step("a");
    for (condition, holds) in [
        ("input.three > 5", false),
        ("5 > input['three'] and input.three == 3.0", true),
        ("input.three < input.ten", true),
        ("input.three == '3'", true),
        ("not input.no", true),
        ("input.no or input.no == true", false),
        ("input.word and input.day < '2031'", true),
        ("input.day | string < input.word | string", true),
    ] {
        let step = status(condition);
        assert_eq!(step.status == StepStatus::Waiting, holds, "{condition}: {step:?}");
    }
    assert_has(status("input.word > 5").reason.unwrap(), "`abc` is not a number");
}

#[test]
fn an_output_that_is_too_long_fails_only_a_step_that_reads_it() {
    let steps = [
        step("a", "", agent("x")),
        step("b", "a", agent("{{ steps.a.status }}")),
        step("c", "b", agent("{{ steps.a.output }}")),
    ];
    let mut case = Case::run(steps);
    assert_has(case.job_ends("a", Ending::Done, &"x".repeat(MAX_VALUE_BYTES + 1)), "began b");
    assert_has(case.job_ends("b", Ending::Done, &"y".repeat(MAX_VALUE_BYTES)), "c failed");
    assert_has(case.step("c").reason.unwrap(), "the output of step `a` is over 1 MiB");
    assert!(case.step("b").output_is_cut && json!(case.job.state().progress).to_string().len() < 2000);
}

#[test]
fn the_runs_answer_can_be_a_template() {
    let answering = |output: &str| Workflow { output: Some(output.into()), ..workflow([step("a-1", "", gate())]) };
    let mut case = Case::run_with(answering("Got {{ steps['a-1'].output.n }}."), json!({}));
    let mut without = case.clone();
    case.signal("go", json!({"n": 3}));
    assert_eq!(case.answer(), "Got 3.");
    without.signal("go", json!({}));
    assert_has(without.status(), "failed: its `output` could not be filled in");
}

/// Each way in which a template can nest, `n` deep.
fn nested(n: usize) -> Vec<String> {
    let around = |(open, middle, close): (&str, &str, &str)| format!("{}{middle}{}", open.repeat(n), close.repeat(n));
    let chains = [" + input.n", " ~ 1", " and 1", " | abs", ".a", "[0]", "()", " if 1 else 1", " is odd"]
        .map(|link| ("", "input.n", link));
    let nests = [
        ("(", "1", ")"),
        ("[", "1", "]"),
        ("{1:", "1", "} "),
        ("range(", "1", ")"),
        ("not ", "1", ""),
        ("- ", "input.n", ""),
    ];
    let expressions =
        Vec::from_iter(chains.into_iter().chain(nests).map(|parts| format!("{{{{ {} }}}}", around(parts))));
    let blocks =
        [("{% if 1 %}", "x", "{% endif %}"), ("{% for a in [1] %}", "x", "{% endfor %}"), ("{% if 1 %}", "x", "")]
            .map(around);
    let branches = format!("{{% if 0 %}}{}{{% endif %}}", "{% elif 0 %}".repeat(n));
    let both = around(("{% for a in [1] %}", &format!("{{{{ {}1{} }}}}", "[".repeat(12), "]".repeat(12)), ""));
    [&expressions[..], &blocks, &[branches, both]].concat()
}

#[test]
fn no_template_overflows_the_stack() {
    let tries = || {
        let flaws = |template: &str| workflow([step("a", "", command(template))]).check();
        for template in
            [12, 39, 49, 65, 78, 97, 196].into_iter().flat_map(nested).filter(|template| flaws(template).is_empty())
        {
            let _ = filled(&template, json!({"n": 1}));
        }
        nested(20_000).iter().for_each(|template| assert_has(&flaws(template)[0].problem, "it has more than"));
        for endless in [
            "{% macro again(n) %}{{ again([n]) }}{% endmacro %}{{ again(1) }}",
            "{% for n in [1] recursive %}{{ loop([[n]]) }}{% endfor %}",
        ] {
            assert_has(filled(endless, json!({})).expect_err(endless), "recursion");
        }
        assert_has(&flaws("{% set own = namespace() %}")[0].problem, "`namespace` is unknown");
    };
    // Half of what a thread of the server has.
    std::thread::Builder::new().stack_size(1 << 20).spawn(tries).unwrap().join().unwrap();
}

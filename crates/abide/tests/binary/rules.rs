//! Rules, which act between model calls.

use std::io::Write;

use crate::programs::{patient, program, results};
use crate::rig::*;

fn fired(rig: &Rig, job: &str) -> Vec<String> {
    rig.events(job, "rule_fired").iter().map(|event| str(&event["rule"]).to_owned()).collect()
}

fn awaits_wait(rig: &Rig, job: &str) {
    until("the model waits", || rig.job(job)["latest_step"].as_str().is_some_and(|step| step.starts_with("wait")));
}

#[test]
fn watching_a_log_costs_no_model_calls_and_survives_a_pause_and_a_reboot() {
    let mut rig = patient();
    let code = r#"
        const word = "ERROR";
        facts.armed = true;
        rules.set({name: "armed", when: () => facts.armed, with: {word}, children: [
            {name: "note", when: () => file("log").includes("WARN"), run: () => tools.shell({command: "echo noted >> effects"})},
            {name: "alarm", when() { return file("log").includes(word) }, raise: "trouble", once: true},
        ]});
        rules.set({name: "never", when: "facts.absent", children: [{name: "below", when: () => true, raise: "wrong"}]});
        print(rules.list().map((rule) => rule.name).join());"#;
    let job = rig.begin([program(code), waits_for("The event trouble")]);
    awaits_wait(&rig, &job);
    rig.write("log", "WARN\n");
    rig.awaits_effects(1);
    until("the rule's program ends", || rig.job(&job)["commands"] == json!([]));
    assert_eq!(rig.model.asked().len(), 2);

    rig.act(&job, "pause", json!({"plan": false}));
    until("the conditions are not looked at", || !rig.running("__program"));
    rig.write("log", "WARN\nERROR\n");
    rig.reboot();
    assert_eq!(fired(&rig, &job), ["note"]);
    rig.act(&job, "resume", json!({}));
    rig.reaches(&job, "done");
    assert_eq!((fired(&rig, &job), rig.effects().len()), (vec!["note".to_owned(), "alarm".into()], 1));
    ["alarm,armed,below,never,note", "Rule note fired", "Rule alarm was dropped", "armed (holds)"]
        .iter()
        .for_each(|part| has(rig.model.told(), part));
}

#[test]
fn rules_take_outside_events_stop_units_and_yield_to_a_shield() {
    let mut rig = patient();
    let code = r#"
        const build = spawn("until test -e go; do sleep 0.02; done; echo FATAL; sleep 6003");
        rules.set({name: "halt", when: () => build.output().includes("FATAL"), with: {build}, stop: build});
        rules.set({name: "low", on: "ping", run: (data) => tools.write_file({path: "pinged", content: data.text})});
        rules.set({name: "high", on: "ping", priority: 9, run: () => void (facts.pings = (facts.pings ?? 0) + 1), once: true});
        await shield(5, () => raise("ping", {text: "shielded"}));"#;
    let job = rig.begin([program(code), waits_for("Rule halt stopped unit u1")]);
    until("the held-back rule is told of", || rig.model.told().contains("Rule low was set off and did not act"));
    let text = "\"); throw 1; (\"";
    rig.act(&job, "events", json!({"name": "ping", "data": {"text": text}}));
    until("the rule acts", || rig.read("pinged") == text);
    rig.act(&job, "events", json!({"name": "stray", "data": 41002}));
    until("the model hears of an event with no rule", || {
        rig.model.told().contains("no rule handled it. Its data: 41002")
    });
    until("the higher rule has acted", || rig.job(&job)["facts"] == json!({"pings": 1}));
    rig.go();
    rig.reaches(&job, "done");
    assert!(!rig.running("6003"));
    assert_eq!(rig.try_post(&format!("/jobs/{job}/events"), json!({"name": "late"})).0, 409);
}

#[test]
fn a_condition_that_goes_wrong_is_dropped_and_a_loop_of_rules_is_braked() {
    let mut rig = patient();
    rig.set("agents.default.rules.deny", ["read_file(secret)"]);
    rig.write("secret", "x");
    let code = r#"
        const local = 1;
        const conditions = {spin: () => { for (;;); }, closure: () => local, denied: () => file("secret"), acts: () => unit("u1").cancel()};
        for (const [name, when] of Object.entries(conditions)) rules.set({name, when, raise: "wrong"});
        rules.set({name: "soon", after: 0, raise: "again"});
        rules.set({name: "echo", on: "again", raise: "again"});
        try { rules.set({name: "typo", wehn: () => true, raise: "x"}) } catch (error) { print(error.message) }"#;
    let job = rig.begin([program(code), waits_for("NEVER")]);
    until("all four are dropped", || rig.events(&job, "rule_dropped").len() == 4);
    let reasons = Value::from(rig.events(&job, "rule_dropped")).to_string();
    ["over a second", "`with: {name}`", "cannot read secret", "can only read"]
        .iter()
        .for_each(|part| has(&reasons, part));
    until("the loop rests", || !rig.events(&job, "rule_rested").is_empty());
    lacks(Value::from(rig.events(&job, "notice_queued")).to_string(), "no rule handled it");
    assert_eq!(fired(&rig, &job).iter().filter(|rule| *rule == "echo").count(), 10);
    has(results(&rig, &job).concat(), "a rule has no `wehn`");
}

fn append(rig: &Rig, text: &str) {
    std::fs::OpenOptions::new().append(true).open(rig.project.join("log")).unwrap().write_all(text.as_bytes()).unwrap();
}

#[test]
fn each_error_in_a_log_fires_once_however_much_follows_it_and_across_a_crash() {
    let mut rig = patient();
    let noise = "all is well\n".repeat(60_000);
    rig.write("log", "ERROR of yesterday\n");
    let code = r#"rules.set({
        name: "error", with: {bad: /ERROR/g}, when: () => bad.test(new_lines("log", {skip_old: true})),
        run: () => tools.shell({command: "echo seen >> effects"}),
    })"#;
    let job = rig.begin([program(code), waits_for("NEVER")]);
    let has_read_all = |rig: &Rig, errors: usize| {
        rig.awaits_effects(errors);
        until("the rule is quiet", || {
            let state = rig.job(&job);
            state["rules"][0]["holds"] == false && state["commands"] == json!([])
        });
        assert_eq!(fired(rig, &job).len(), errors);
    };
    until("the rule has looked", || !rig.events(&job, "rule_read").is_empty());
    append(&rig, &format!("ERROR one\n{noise}ERROR two\n"));
    has_read_all(&rig, 2);
    append(&rig, "ERROR two\n");
    has_read_all(&rig, 3);
    assert_eq!(rig.model.asked().len(), 2);

    rig.crash();
    append(&rig, &format!("{noise}ERROR while abide was down\n{noise}"));
    rig.start();
    has_read_all(&rig, 4);
    rig.write("log", "ERROR in a new file\n");
    has_read_all(&rig, 5);
}

#[test]
fn a_rule_follows_a_units_output_to_its_last_line() {
    let mut rig = patient();
    let code = r#"
        const build = spawn("echo ERROR; seq 100000; until test -e go; do sleep 0.02; done; seq 100000; printf FATAL");
        const has = (word) => new_lines(watched.all[0]).includes(word);
        const variables = {has, watched: {all: [build]}, since: new Date(0)};
        rules.set({name: "error", with: variables, when: () => has("ERROR"), run: () => tools.shell({command: "touch go"})});
        rules.set({name: "fatal", with: variables, when: () => has("FATAL") && since.getTime() === 0, raise: "fatal"});"#;
    let job = rig.begin([program(code), waits_for("The event fatal")]);
    until("both have fired", || fired(&rig, &job).len() >= 2);
    assert_eq!(fired(&rig, &job), ["error", "fatal"]);
}

#[test]
fn a_rule_sees_the_variables_of_a_program_that_still_runs_and_its_function_reads_files() {
    let mut rig = patient();
    rig.write("note", "noted");
    let code = r#"
        globalThis.stage = "early";
        globalThis.build = spawn("echo UP; sleep 6004");
        rules.set({
            name: "late", when: () => stage === "late" && build.output().includes("UP"),
            run() { facts.seen = [stage, file("note"), exists("absent")]; build.cancel(); },
        });
        stage = "late";
        await build.wait().catch(() => {});
        raise("over");"#;
    let job = rig.begin([program(code), waits_for("NEVER")]);
    until("the program ends", || rig.model.told().contains("The event over"));
    assert_eq!(rig.job(&job)["facts"], json!({"seen": ["late", "noted", false]}));
}

#[test]
fn an_approved_rule_asks_only_for_the_changes_that_it_makes() {
    let mut rig = patient();
    rig.set("agents.default.ask", "changes");
    let code = r#"rules.set({name: "soon", after: 0, run: () => tools.shell({command: "echo one >> effects"})})"#;
    let job = rig.begin([program(code), waits_for("NEVER")]);
    for (number, tool) in [(1, "program"), (2, "shell")] {
        let id = format!("{job}-a{number}");
        until("it asks", || rig.job(&job)["approvals"][0]["id"] == *id);
        assert_eq!(rig.job(&job)["approvals"][0]["tool"], tool);
        rig.post(&format!("/approvals/{id}"), json!({"decision": "approve"}));
    }
    rig.awaits_effects(1);
}

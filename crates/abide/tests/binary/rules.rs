//! Rules, which act between model calls.

use crate::programs::{patient, program, results, waits_for};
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
    until("the loop ends at the model", || rig.model.told().contains("The event again was raised by rule echo"));
    assert_eq!(fired(&rig, &job).iter().filter(|rule| *rule == "echo").count(), 10);
    has(results(&rig, &job).concat(), "a rule has no `wehn`");
}

//! Messages, units, chats and cancel.

use crate::rig::*;

#[test]
fn a_message_reaches_the_model_while_a_command_runs_on_across_a_crash() {
    let mut rig = Rig::new();
    let job = rig.begin([
        calls([shell(SLOW), shell("echo after >> effects")]),
        waits_for("u2 (shell: echo after >> effects) finished"),
    ]);
    rig.awaits_effects(1);
    rig.ok(&["say", &job, "- USE-THE-CHEAPER-ONE"]);
    until("the model hears it", || rig.model.told().contains("USE-THE-CHEAPER-ONE"));
    has(rig.model.told(), "u1 (shell: echo $((41000+1))");
    rig.restart();
    assert_eq!(rig.effects(), ["once"]);
    rig.go();
    rig.reaches(&job, "done");
    assert_eq!(rig.effects(), ["once", "after"]);
    has(rig.model.told(), "41002");
    assert_eq!(rig.model.told().matches("USE-THE-CHEAPER-ONE").count(), 1);
    let log = rig.ok(&["log", &job]);
    assert!(log.find("queued: - USE-THE").unwrap() < log.find("heard: - USE-THE").unwrap());
}

#[test]
fn a_message_during_a_reply_lets_its_calls_run() {
    let (mut rig, gate, answer) = (Rig::new(), Gate::default(), Gate::default());
    // Slow commands become units, which an answer would end.
    let job = rig.begin([
        gate.before(calls([shell("echo a >> effects"), shell("echo b >> effects")])),
        answer.before(waits_for("HELLO")),
    ]);
    gate.awaits(1);
    rig.act(&job, "messages", json!({"text": "HELLO"}));
    gate.open();
    rig.awaits_effects(2);
    answer.open();
    rig.reaches(&job, "done");
    assert_eq!(rig.effects(), ["a", "b"]);
}

#[test]
fn only_a_message_reopens_an_ended_job() {
    let mut rig = Rig::new();
    let job = rig.begin([depending(|asked| text(if asked.told().contains("AGAIN") { "Second." } else { "First." }))]);
    rig.reaches(&job, "done");
    assert_eq!(rig.act(&job, "notices", json!({"text": "KEPT-NEWS", "priority": "now"}))["status"], "done");
    rig.restart();
    rig.ok(&["say", &job, "AGAIN"]);
    assert_eq!(rig.ok(&["wait", &job]), "Second.\n");
    has(rig.model.told(), "KEPT-NEWS");
    has(rig.model.asked()[1].body.to_string(), "First.");
}

#[test]
fn a_background_command_can_be_looked_at_and_cancelled() {
    let (mut rig, gate) = (Rig::new(), Gate::default());
    let script = [
        background("seq 5000; echo once >> effects; sleep 4104"),
        gate.before(call("output_of", json!({"unit": "u1", "chars": 10}))),
        call("cancel_unit", json!({"unit": "u1"})),
        gate.before(text("Finished.")),
    ];
    let job = rig.begin(script);
    rig.awaits_effects(1);
    gate.open();
    rig.reaches(&job, "done");
    let asked = rig.model.asked();
    has(asked[2].told(), ":\n4999\n5000\n");
    has(asked[2].told(), "last output");
    lacks(asked[2].told(), "4998");
    has(asked[3].told(), "was cancelled:\n1\n2\n");
    assert!(asked.windows(2).all(|pair| pair[1].messages().starts_with(pair[0].messages())), "the prefix changed");
}

#[test]
fn a_failed_unit_abandons_the_request_in_flight() {
    let (mut rig, never) = (Rig::new(), Gate::default());
    let held = never.clone();
    let second = move |asked: &Asked| {
        if asked.told().contains("173") { text("Finished.") } else { held.before(shell("echo late >> effects")) }
    };
    let job = rig.begin([background(SLOW), depending(second)]);
    never.awaits(1);
    rig.go();
    rig.reaches(&job, "done");
    assert_eq!(rig.effects(), ["once"]);
}

#[test]
fn a_slow_command_gets_a_handle_and_an_early_answer_one_reminder() {
    let mut rig = Rig::new();
    rig.set("limits.foreground", "10ms");
    let job = rig.begin([shell("sleep 4105"), text("Finished.")]);
    rig.reaches(&job, "done");
    assert_eq!(rig.model.told().matches("You answered while commands still run").count(), 1);
    assert!(!rig.running("4105"));
}

#[test]
fn a_chat_keeps_its_units_until_it_is_ended() {
    let mut rig = Rig::new();
    let answer = |asked: &Asked| text(if asked.told().contains("41002") { "It ended." } else { "Started." });
    rig.model.script([calls([background(SLOW), background("sleep 4106")]), depending(answer)]);
    rig.start();
    assert_eq!(rig.ok(&["run", "--chat", "Start them."]), "Started.\n");
    let job = str(&rig.get("/jobs")["jobs"][0]["id"]).to_owned();
    rig.awaits_effects(1);
    until("the other runs", || rig.running("4106"));
    rig.restart();
    assert_eq!(rig.job(&job)["status"], "idle");
    rig.go();
    until("the unit's end rouses it", || rig.job(&job)["answer"] == "It ended.");
    assert!(rig.running("4106"));
    rig.ok(&["end", &job]);
    assert_eq!(rig.reaches(&job, "done")["answer"], "It ended.");
    assert!(!rig.running("4106"));
}

#[test]
fn cancel_ends_this_turns_units_only() {
    let mut rig = Rig::new();
    let second = |asked: &Asked| if asked.told().contains("MORE") { shell("sleep 4108") } else { text("Started.") };
    rig.model.script([background("sleep 4107"), depending(second), text("Ready again.")]);
    rig.start();
    let job = rig.submit_with(json!({"kind": "chat"}));
    rig.reaches(&job, "idle");
    rig.ok(&["say", &job, "MORE"]);
    until("both run", || rig.running("4107") && rig.running("4108"));
    rig.ok(&["cancel", &job]);
    rig.restart();
    until("the turn's command ends", || !rig.running("4108"));
    assert!(rig.running("4107") && rig.job(&job)["status"] == "idle");
    rig.ok(&["say", &job, "Next."]);
    assert_eq!(rig.ok(&["wait", &job]), "Ready again.\n");
}

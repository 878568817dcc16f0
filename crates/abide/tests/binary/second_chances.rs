//! Forks and checks.

use crate::rig::*;

#[test]
fn a_fork_has_the_history_up_to_its_step_and_repeats_nothing() {
    let mut rig = Rig::new();
    let job = rig.begin([
        shell("echo a >> effects; seq 20000"),
        calls([shell("echo b >> effects"), shell("echo c >> effects")]),
        text("Finished."),
    ]);
    rig.reaches(&job, "done");
    has(rig.wrong(&["fork", &job, "--at", "4"]), "only 3 steps");

    rig.model.script([
        text(""),
        call("read_result", json!({"call": "c1", "offset": 50_000, "limit": 30})),
        text("Forked."),
    ]);
    assert_eq!(rig.ok(&["fork", &job, "--at", "1", "--model", "local/other", "TRY-THIS"]), "Forked.\n");
    let last = rig.model.asked().pop().unwrap();
    ["TRY-THIS", "2 more steps", "\n10187\n"].iter().for_each(|part| has(last.told(), part));
    lacks(last.body.to_string(), "echo b");
    assert_eq!((&last.body["model"], &rig.get("/jobs")["jobs"][0]["forked_from"]), (&json!("other"), &json!(job)));

    assert_eq!(rig.ok(&["fork", &job, "--at", "2"]), "Forked.\n");
    assert_eq!(rig.effects(), ["a", "b", "c"]);
}

#[test]
fn a_failed_check_goes_back_to_the_agent_and_survives_a_crash() {
    let mut rig = Rig::new();
    let script = |asked: &Asked| {
        if asked.told().contains("41001") && asked.step() == 0 { shell("touch mended") } else { text("Finished.") }
    };
    rig.model.script([depending(script)]);
    rig.start();
    let check = format!(
        "echo check >> effects; {AWAIT_GO}; test -e mended || {{ echo $((41000+1)) wrong; exit 1; }}; echo 0.75"
    );
    let job = rig.submit_with(json!({"check": check}));
    rig.awaits_effects(1);
    rig.restart();
    rig.go();
    let done = rig.reaches(&job, "done");
    assert_eq!(done["check"], json!({"passed": true, "score": 0.75, "attempt": 2}));
    assert_eq!((&done["answer"], &done["steps"], rig.effects().len()), (&json!("Finished."), &json!(1), 2));
}

#[test]
fn a_check_is_tried_a_bounded_number_of_times_and_in_a_chat_only_at_its_end() {
    let rig = Rig::new();
    let ran = rig.cli(&["run", "--ask", "always", "--check", "echo task >> effects; false", "Work."]);
    assert_eq!((ran.code, rig.effects().len()), (1, 3));
    has(ran.stderr, "limits.check_attempts");

    rig.ok(&["run", "--chat", "--check", "echo chat >> effects", "Hello."]);
    assert_eq!(rig.effects().len(), 3);
    let job = str(&rig.get("/jobs")["jobs"][0]["id"]).to_owned();
    rig.ok(&["end", &job]);
    assert_eq!(rig.ok(&["wait", &job]), "Finished.\n");
    assert_eq!(rig.job(&job)["check"]["score"], 1.0);
}

//! Long conversations.

use crate::rig::*;

#[test]
fn the_essentials_survive_every_compaction_word_for_word() {
    let (mut rig, gate) = (Rig::new(), Gate::default());
    rig.set("agents.default.context_window", 12_000);
    rig.model.aside(text("## Next action\nTHE-PLAN"));
    let held = gate.clone();
    let script = move |asked: &Asked| match asked.number {
        1 => held.before(text("Set aside.")),
        30 => call("read_result", json!({"call": "c1", "limit": 20})),
        31 => text("Finished."),
        step => shell(&format!("echo \"step {step}\" >> effects; echo $((41000+{step})); seq 1000")),
    };
    let job = rig.begin([depending(script)]);
    gate.awaits(1);
    rig.act(&job, "pause", json!({}));
    rig.reaches(&job, "paused");
    rig.model.aside(text("A poor summary."));
    rig.ok(&["say", &job, "KEEP \"THIS\"\nMESSAGE"]);
    rig.reaches(&job, "done");

    let asked = rig.model.asked();
    assert!(rig.events(&job, "compacted").len() > 2);
    assert!(asked.iter().all(|asked| asked.body.to_string().len() / 4 <= 12_000));
    assert!(asked[2..].iter().all(|asked| asked.told().matches("KEEP \"THIS\"\nMESSAGE").count() == 1));
    ["Do the work.", "An earlier message", "THE-PLAN", "echo \"step 20\" >> effects"]
        .iter()
        .for_each(|part| has(asked[30].told(), part));
    lacks(asked[30].told(), "41000\n");
    has(asked[31].told(), "41000\n");
}

#[test]
fn results_larger_than_the_window_are_shortened() {
    let mut rig = Rig::new();
    rig.set("agents.default.context_window", 6000);
    rig.model.aside(error(400, "no"));
    let script = |asked: &Asked| {
        if asked.number == 0 { calls([shell("seq 5000"), shell("seq 5001")]) } else { text("Finished.") }
    };
    let job = rig.begin([depending(script)]);
    rig.reaches(&job, "done");
    assert!(rig.model.asked()[1].body.to_string().len() / 4 <= 6000);
    ["read_result has all of c2", "5000\n5001"].iter().for_each(|part| has(rig.model.told(), part));
}

#[test]
fn essentials_that_do_not_fit_pause_the_job_until_a_larger_model_resumes_it() {
    let mut rig = Rig::new();
    rig.set("agents.default.context_window", 4000);
    rig.start();
    let job = rig.submit_with(json!({"task": "word ".repeat(5000)}));
    has(str(&rig.reaches(&job, "paused")["reason"]), "do not fit the context window of 4000");
    assert_eq!(rig.model.asked().len(), 0);
    rig.ok(&["resume", &job, "--model", "local/large"]);
    rig.reaches(&job, "done");
}

#[test]
fn a_round_that_is_too_large_to_keep_still_gives_its_result() {
    let mut rig = Rig::new();
    rig.set("agents.default.context_window", 6000);
    let large = shell(&format!("echo $((41000+1)) # {}", "word ".repeat(3000)));
    let job = rig.begin([depending(move |asked| if asked.number == 0 { large.clone() } else { text("Finished.") })]);
    rig.reaches(&job, "done");
    assert_eq!(rig.events(&job, "compacted")[0]["keep"], 0);
    has(rig.model.told(), "41001");
}

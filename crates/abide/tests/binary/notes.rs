//! Reflection, and the notes that come of it.

use crate::people::User;
use crate::rig::*;

fn reflective() -> Rig {
    let mut rig = Rig::new();
    rig.set("agents.default.reflect", true);
    rig.start();
    rig
}

/// Runs a job that proposes this, and returns the job and the note.
fn propose(rig: &Rig, note: &str) -> (String, String) {
    rig.model.aside(text(note));
    let job = rig.submit();
    let id = format!("{job}-n2");
    until("the note is in the inbox", || rig.get("/inbox")["notes"].to_string().contains(&id));
    (job, id)
}

#[test]
fn a_note_outlives_its_job_and_only_the_owner_makes_it_an_instruction() {
    let mut rig = reflective();
    let (job, kept) = propose(&rig, "Use <b>TABS</b>.");
    assert_eq!(rig.job(&job)["usage"]["output_tokens"], 20, "the reflection counts");
    rig.ok(&["drop", "--yes", &job]);
    let (_, rejected) = propose(&rig, "Use SPACES.");
    lacks(rig.model.told(), "TABS");
    rig.restart();
    ["Use <b>TABS</b>.", &format!("abide approve {kept}")].iter().for_each(|part| has(rig.ok(&["inbox"]), part));
    has(str(&rig.send(User::owner(&rig).at(&rig, "GET", "/inbox")).1), "Use &lt;b&gt;TABS");

    let (ada, approve) = (User::add(&rig, &["ada"]), json!({"decision": "approve"}));
    assert_eq!(ada.get(&rig, "/inbox")["notes"], json!([]));
    lacks(str(&rig.send(ada.at(&rig, "GET", "/inbox")).1), "TABS");
    assert_eq!(rig.send(ada.at(&rig, "POST", &format!("/api/v1/approvals/{kept}")).json(&approve)).0, 403);
    has(rig.ok(&["approve", &kept.to_uppercase()]), "accepted");
    assert_eq!(rig.try_post(&format!("/approvals/{kept}"), approve).0, 409);
    has(rig.ok(&["decline", &rejected]), "rejected");
    assert_eq!(rig.get("/inbox")["notes"], json!([]));

    rig.model.aside(text("NONE"));
    rig.ok(&["run", "Work."]);
    has(rig.model.told(), "- Use <b>TABS</b>.");
    lacks(rig.model.told(), "SPACES");
    rig.set("agents.other.model", "local/scripted");
    rig.ok(&["run", "--agent", "other", "Work."]);
    lacks(rig.model.told(), "TABS");
    has(rig.ok(&["note", "list"]), &kept);
    rig.ok(&["note", "remove", &kept]);
    has(rig.wrong(&["note", "remove", &kept]), "there is no note");
    rig.ok(&["run", "Work."]);
    lacks(rig.model.told(), "TABS");

    rig.set("agents.coder", json!({"vendor": "claude", "reflect": true}));
    has(rig.wrong(&["run", "Work."]), "only a provider's model can propose a note");
}

#[test]
fn a_reflection_holds_up_no_answer_and_a_crash_does_not_repeat_it() {
    let (mut rig, gate) = (reflective(), Gate::default());
    rig.model.aside(gate.before(text("A note.")));
    let job = rig.submit();
    assert_eq!(rig.ok(&["wait", &job]).trim(), "Finished.");
    gate.awaits(1);
    rig.restart();
    assert_eq!(rig.events(&job, "").last().unwrap()["type"], "request_abandoned");
    assert_eq!((rig.job(&job)["status"].take(), gate.arrivals()), (json!("done"), 1));
}

#[test]
fn an_agent_has_a_limited_number_of_notes() {
    let rig = reflective();
    let answers = (0..21).map(|number| {
        let (_, note) = propose(&rig, &format!("Note {number}."));
        rig.try_post(&format!("/approvals/{note}"), json!({"decision": "approve"})).0
    });
    assert_eq!(Vec::from_iter(answers), [&[200; 20][..], &[409]].concat());
}

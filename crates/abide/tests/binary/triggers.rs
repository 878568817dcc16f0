use std::collections::BTreeSet;
use std::time::Duration;

use jiff::Timestamp;

use crate::rig::*;

const HOUR: Duration = Duration::from_hours(1);

fn with_triggers(triggers: Value, script: Vec<Say>) -> Rig {
    let mut rig = Rig::new();
    rig.model.script(script);
    rig.set("rooms.team.dir", rig.project.clone());
    set_triggers(&mut rig, triggers);
    rig.start();
    rig
}

fn set_triggers(rig: &mut Rig, mut triggers: Value) {
    for trigger in triggers.as_array_mut().unwrap() {
        let fields = trigger.as_object_mut().unwrap();
        fields.entry("name").or_insert("tidy".into());
        fields.entry("task").or_insert("THE-TASK".into());
    }
    rig.set("agents.default.triggers", triggers);
}

fn listed(rig: &Rig, index: usize) -> Value {
    rig.get("/triggers")["triggers"][index].take()
}

fn skips(rig: &Rig, index: usize) -> u64 {
    listed(rig, index)["skipped"]["times"].as_u64().unwrap_or_default()
}

fn messages_with(rig: &Rig, part: &str) -> Vec<Value> {
    let all = rig.get("/rooms/team/messages?limit=1000")["messages"].take();
    all.as_array().unwrap().iter().filter(|message| str(&message["text"]).contains(part)).cloned().collect()
}

fn jobs(rig: &Rig) -> Vec<Value> {
    rig.get("/jobs?limit=200")["jobs"].as_array().unwrap().clone()
}

fn cursors(rig: &Rig) -> Vec<Value> {
    let store = rig.store();
    let mut rows = store.prepare("SELECT body FROM documents WHERE shelf = 'triggers'").unwrap();
    let bodies = rows.query_map([], |row| row.get::<_, String>(0)).unwrap();
    bodies.map(|body| serde_json::from_str(&body.unwrap()).unwrap()).collect()
}

/// Kills the server, and starts it with its cursors as they would be after three and a half hours.
fn come_back_much_later(rig: &mut Rig, triggers: usize) {
    until("the triggers are seen", || cursors(rig).len() == triggers);
    rig.crash();
    let earlier = (Timestamp::now() - HOUR * 7 / 2).to_string();
    let sql = "UPDATE documents SET body = json_set(body, '$.cursor.since', ?1, '$.cursor.through', ?1) WHERE shelf = 'triggers'";
    rig.store().execute(sql, [earlier]).unwrap();
    rig.start();
}

#[test]
fn a_fire_has_its_note_job_and_answer_and_follows_the_settings() {
    let mut rig = with_triggers(json!([]), vec![text("THE-ANSWER")]);
    set_triggers(&mut rig, json!([{"cron": "* * * * * *", "time_zone": "utc"}]));
    until("an answer comes", || !messages_with(&rig, "THE-ANSWER").is_empty());
    let (note, answer) = (messages_with(&rig, "THE-TASK").remove(0), messages_with(&rig, "THE-ANSWER").remove(0));
    has(str(&note["text"]), "The trigger tidy (* * * * * * in UTC) starts default.");
    assert_eq!([&answer["thread"], &answer["concludes"]], [&note["id"]; 2]);
    let job = rig.job(str(&note["job"]));
    assert_eq!((&job["trigger"], &job["requester"], &job["id"]), (&json!("tidy"), &Value::Null, &answer["job"]));
    has(rig.model.told(), "THE-TASK");
    let list = rig.ok(&["room", "triggers"]);
    ["tidy  default@team", ", job ", "next: "].into_iter().for_each(|part| has(&list, part));
    lacks(rig.ok(&["inbox"]), str(&job["id"]));

    set_triggers(&mut rig, json!([]));
    until("its cursor is removed", || cursors(&rig).is_empty());
    assert_eq!(rig.get("/triggers")["triggers"], json!([]));
}

#[test]
fn missed_times_fire_once_or_are_skipped_and_the_job_recovers() {
    let triggers = json!([{"every": "1h"}, {"name": "lax", "every": "1 Hour", "missed": "Skip"}]);
    let mut rig = with_triggers(triggers, vec![shell(SLOW), text("THE-ANSWER")]);
    come_back_much_later(&mut rig, 2);
    rig.awaits_effects(1);
    until("the other is skipped", || skips(&rig, 1) == 3);
    rig.restart();
    rig.go();
    until("the answer comes", || !messages_with(&rig, "THE-ANSWER").is_empty());
    assert_eq!((jobs(&rig).len(), rig.effects().len(), messages_with(&rig, "It was due at").len()), (1, 1, 1));
    assert_eq!(messages_with(&rig, "lax of default was skipped, since abide was down").len(), 1);
    has(rig.ok(&["room", "triggers"]), "skipped: 3 times");
}

#[test]
fn no_fire_is_lost_or_doubled_by_kills() {
    let mut rig = with_triggers(json!([{"every": "1s", "overlap": "allow"}]), vec![text("THE-ANSWER")]);
    for _ in 0..5 {
        let before = listed(&rig, 0)["last"].take();
        until("it fires", || listed(&rig, 0)["last"] != before);
        rig.restart();
    }
    let since: Timestamp = str(&cursors(&rig)[0]["cursor"]["since"]).parse().unwrap();
    set_triggers(&mut rig, json!([]));
    until("it has stopped firing", || cursors(&rig).is_empty());
    let notes = messages_with(&rig, "THE-TASK");
    until("each is answered", || messages_with(&rig, "THE-ANSWER").len() >= notes.len());
    let second = |note: &Value| str(&note["at"]).parse::<Timestamp>().unwrap().duration_since(since).as_secs();
    let seconds = BTreeSet::from_iter(notes.iter().map(second));
    assert_eq!([seconds.len(), jobs(&rig).len(), messages_with(&rig, "THE-ANSWER").len()], [notes.len(); 3]);
}

#[test]
fn overlapping_fires_are_skipped_queued_or_allowed() {
    let triggers =
        ["skip", "queue", "allow"].map(|overlap| json!({"name": overlap, "every": "1s", "overlap": overlap}));
    let rig = with_triggers(json!(triggers), vec![shell(AWAIT_GO), text("Done.")]);
    let started = |name: &str| jobs(&rig).iter().filter(|job| job["trigger"] == name).count();
    until("several times pass", || {
        skips(&rig, 0) >= 3 && skips(&rig, 1) >= 2 && started("allow") >= 3 && started("skip") * started("queue") > 0
    });
    assert_eq!([started("skip"), started("queue")], [1, 1]);
    let told = messages_with(&rig, "skip of default was skipped");
    assert_eq!(Vec::from_iter(told.iter().map(|note| &note["thread"])), [&listed(&rig, 0)["last"]["thread"]]);
    assert_eq!(listed(&rig, 0)["queued"], Value::Null);
    let queued: Timestamp = str(&listed(&rig, 1)["queued"]).parse().unwrap();
    rig.go();
    until("both fire again", || started("skip") > 1 && started("queue") > 1);
    has(str(&messages_with(&rig, "The trigger queue (")[1]["text"]), &format!("It was due at {queued:.0}"));
}

#[test]
fn nothing_fires_during_a_pause_all() {
    let rig = with_triggers(json!([{"every": "1s", "overlap": "allow"}]), vec![text("Done.")]);
    until("it fires", || !jobs(&rig).is_empty());
    rig.post("/pause-all", json!({"wait": false}));
    let before = listed(&rig, 0);
    has(str(&before["problem"]), "pause --all");
    let next: Timestamp = str(&before["next"]).parse().unwrap();
    until("two more of its times have passed", || Timestamp::now() > next + Duration::from_secs(2));
    assert_eq!(listed(&rig, 0), before);
    rig.post("/resume-all", json!({}));
    until("it fires again", || listed(&rig, 0)["last"] != before["last"]);
}

#[test]
fn a_trigger_says_that_its_room_is_missing_and_fires_once_it_is_added() {
    let rig = with_triggers(json!([{"every": "1s", "room": "later"}]), vec![text("Done.")]);
    until("it is skipped", || skips(&rig, 0) > 0);
    has(rig.ok(&["room", "triggers"]), "cannot fire: there is no room `later`");
    rig.ok(&["room", "add", "later"]);
    until("it fires", || jobs(&rig).iter().any(|job| job["room"] == "later"));
}

#[test]
fn a_wrong_trigger_is_named_with_its_cause() {
    let mut rig = Rig::new();
    rig.set("agents.other.model", "local/scripted");
    rig.set("rooms.theirs.dir", rig.project.clone());
    rig.set("rooms.theirs.lead", "other");
    let cron = |line: &str| json!([{"cron": line, "time_zone": "UTC"}]);
    for (triggers, expected) in [
        (cron("0 0 30 feb *"), "agents.default.triggers.tidy.cron: `0 0 30 feb *` never fires"),
        (cron("0 9 * *"), "it needs five fields"),
        (cron("0 25 * * *"), "tidy.cron: `0 25 * * *` is not a cron line"),
        (cron("@reboot"), "the short forms are @hourly"),
        (json!([{"cron": "@daily"}]), "tidy.time_zone: `cron` needs one"),
        (json!([{"cron": "@daily", "time_zone": "Mars/Base"}]), "has no zone `Mars/Base`"),
        (json!([{"cron": "@daily", "every": "1h"}]), "not both"),
        (json!([{"every": "500ms"}]), "tidy.every: the interval must be from 1s"),
        (json!([{"every": "1h", "overlap": "qeue"}]), "did you mean `queue"),
        (json!([{"every": "1h", "task": " "}]), "tidy.task: it is empty"),
        (json!([{"every": "1h", "room": "theirs"}]), "tidy.room: default is not in the room `theirs`"),
        (json!([{"every": "1h"}, {"every": "2h"}]), "tidy.name: the agent has two triggers of this name"),
    ] {
        set_triggers(&mut rig, triggers);
        has(rig.wrong(&["serve"]), expected);
    }
}

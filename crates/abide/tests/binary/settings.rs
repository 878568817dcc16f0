//! The dashboard's settings, and the route that saves them.

use crate::rig::*;

const TEAM: &str = r#"
# The team.

# Writes the code.
[agents.coder]
model   = 'local/scripted'   # cheap
description = "Writes <b>code</b>"
env = { PLAIN = "ENV-VALUE", MY_TOKEN = "hunter2-hunter2" }

[signals]
wind_down = "120s" # long enough
"#;

fn file(rig: &Rig) -> String {
    std::fs::read_to_string(rig.home.join("abide.toml")).unwrap()
}

fn edit(rig: &Rig, change: impl FnOnce(String) -> String) {
    std::fs::write(rig.home.join("new.toml"), change(file(rig))).unwrap();
    std::fs::rename(rig.home.join("new.toml"), rig.home.join("abide.toml")).unwrap();
}

fn started() -> Rig {
    let mut rig = Rig::new();
    edit(&rig, |text| text + TEAM);
    rig.start();
    rig
}

fn page(rig: &Rig) -> String {
    let (status, html) = rig.send(rig.anonymous("GET", "/settings").bearer_auth(rig.token()));
    assert_eq!(status, 200, "{html}");
    str(&html).to_owned()
}

/// A change from the value that the server shows now.
fn to(rig: &Rig, key: &str, to: Value) -> Value {
    let (shown, key) = (rig.get("/settings"), Vec::from_iter(key.split('.')));
    json!({"from": key.iter().fold(&shown, |outer, part| &outer[part]), "key": key, "to": to})
}

#[track_caller]
fn save(rig: &Rig, changes: &[Value]) -> Value {
    rig.post("/settings", json!({"changes": changes}))
}

#[track_caller]
fn refused(rig: &Rig, changes: &[Value], status: u16, cause: &str) {
    let before = file(rig);
    let (answered, problem) = rig.try_post("/settings", json!({"changes": changes}));
    assert_eq!((answered, file(rig)), (status, before), "{problem}");
    has(str(&problem["detail"]), cause);
}

#[test]
fn a_save_writes_only_its_keys_and_new_jobs_follow_it() {
    let rig = started();
    let before = file(&rig);
    let changes = [
        to(&rig, "agents.coder.model", json!("local/other")),
        to(&rig, "signals.wind_down", json!("1m")),
        to(&rig, "signals.save_work", json!(false)),
    ];
    // The second is a client's retry.
    for _ in 0..2 {
        assert_eq!(save(&rig, &changes)["signals"]["save_work"], false);
        let expected = before.replace("'local/scripted'   #", "\"local/other\"   #").replace("120s", "1m");
        assert_eq!(file(&rig), expected + "save_work = false\n");
    }
    let instructions = "\nFirst \"\"\" line \\\n[signals]\n\0";
    save(
        &rig,
        &[to(&rig, "agents.coder.instructions", json!(instructions)), to(&rig, "agents.coder.ask", json!("always"))],
    );
    assert_eq!(rig.get("/settings")["agents"]["coder"]["instructions"], instructions);
    rig.model.script([shell("true")]);
    assert_eq!(rig.reaches(&rig.submit_with(json!({"agent": "coder"})), "needs_approval")["model"], "local/other");
}

#[test]
fn a_wrong_change_is_refused_with_its_cause_and_takes_the_others_with_it() {
    let rig = started();
    for (key, value, cause) in [
        ("agents.coder.model", json!("qwen3"), "is not PROVIDER/MODEL"),
        ("agents.coder.sandbox", json!("of"), "did you mean `off`"),
        ("agents.coder.rules.deny", json!([1]), "a list of texts"),
        ("agents.coder.rules.deny", json!(["git 'push"]), "agents.coder.rules"),
        ("agents.coder.instructions", json!("x".repeat(4 << 20)), "over 4 MiB"),
        ("agents.coder.env.PLAIN", json!("x"), "cannot be changed this way"),
        ("agents.new", json!({"command": "x"}), "cannot be changed this way"),
        ("agents.a b", json!({}), "cannot name"),
        ("signals.wind_down", json!("soon"), "not a duration"),
        ("signals.enabled", json!(true), "changed twice"),
        ("rooms.lab", json!({"dir": "/no/such/folder"}), "there is no folder"),
        ("rooms.lab", json!({"dir": rig.project, "lead": "nobody"}), "there is no agent `nobody`"),
    ] {
        refused(&rig, &[to(&rig, "signals.enabled", json!(false)), to(&rig, key, value)], 422, cause);
    }
}

#[test]
fn an_edit_made_meanwhile_is_kept() {
    let rig = started();
    let [model, ask, removal] = [
        ("agents.coder.model", json!("local/mine")),
        ("agents.coder.ask", json!("never")),
        ("agents.coder", Value::Null),
    ]
    .map(|(key, value)| to(&rig, key, value));
    edit(&rig, |text| text.replace("'local/scripted'", "'local/theirs'"));
    refused(&rig, &[ask.clone(), model], 409, "`agents.coder.model` has been changed");
    refused(&rig, &[removal], 409, "`agents.coder` has been changed");
    assert_eq!(save(&rig, std::slice::from_ref(&ask))["agents"]["coder"]["model"], "local/theirs");
    edit(&rig, |text| text.replace("agents.coder", "agents.writer"));
    refused(&rig, &[ask], 409, "no longer in abide.toml");
}

#[test]
fn saves_at_once_lose_nothing_and_only_one_wins_a_key() {
    let rig = &started();
    let race = |changes: [Value; 6]| {
        let post = |change| move || rig.try_post("/settings", json!({"changes": [change]})).0;
        std::thread::scope(|scope| changes.map(|change| scope.spawn(post(change))).map(|racer| racer.join().unwrap()))
    };
    assert_eq!(race(std::array::from_fn(|n| to(rig, &format!("agents.a{n}"), json!({})))), [200; 6]);
    (0..6).for_each(|n| has(file(rig), &format!("[agents.a{n}]")));
    let mut statuses = race(std::array::from_fn(|n| to(rig, "signals.max_per_root", json!(10 + n))));
    statuses.sort();
    assert_eq!(statuses, [200, 409, 409, 409, 409, 409]);
}

#[test]
fn agents_and_rooms_come_and_go_and_no_room_is_left_without_its_agent() {
    let rig = started();
    let before = file(&rig);
    save(
        &rig,
        &[
            to(&rig, "agents.helper", json!({"vendor": "codex"})),
            to(&rig, "rooms.lab", json!({"dir": rig.project, "agents": ["helper"]})),
        ],
    );
    assert_eq!(rig.get("/rooms/lab")["lead"], "helper");
    rig.post("/rooms", json!({"name": "den", "dir": rig.project, "lead": "coder"}));
    ["id=\"rooms\"", "Change the room lab", "DELETE /api/v1/rooms/den", "Change the agent helper"]
        .iter()
        .for_each(|part| has(page(&rig), part));

    refused(
        &rig,
        &[json!({"key": ["agents", "coder"], "from": null, "to": {}})],
        409,
        "there is already `agents.coder`",
    );
    refused(&rig, &[to(&rig, "rooms.den", json!({"dir": rig.project}))], 409, "already a room `den`");
    refused(&rig, &[to(&rig, "agents.helper", Value::Null)], 422, "rooms.lab");
    refused(&rig, &[to(&rig, "agents.coder", Value::Null)], 422, "in the room `den`");
    save(&rig, &[to(&rig, "agents.helper", Value::Null), to(&rig, "rooms.lab", Value::Null)]);
    assert_eq!(file(&rig), before);
}

#[test]
fn no_secret_is_shown_and_a_broken_file_is_shown_as_such() {
    let rig = started();
    edit(&rig, |text| text.replace("env = {", "instructions = 'Use hunter2-hunter2.'\nenv = {"));
    for shown in [page(&rig), rig.get("/settings").to_string()] {
        has(&shown, "Use [redacted].");
        ["ENV-VALUE", "hunter2", &rig.token()].iter().for_each(|secret| lacks(&shown, secret));
    }
    has(page(&rig), "Writes &lt;b&gt;code");
    refused(&rig, &[to(&rig, "agents.coder.instructions", json!("Use [redacted]!"))], 422, "holds a secret");

    let change = to(&rig, "signals.enabled", json!(false));
    edit(&rig, |text| text.replace("\"ENV-VALUE\"", "987654321"));
    let broken = page(&rig);
    ["The settings file has an error", "abide.toml, line "].iter().for_each(|part| has(&broken, part));
    ["987654321", "/api/v1/settings"].iter().for_each(|part| lacks(&broken, part));
    refused(&rig, &[change], 422, "abide.toml, line ");
}

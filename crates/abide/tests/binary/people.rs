//! Users: their tokens, hours and inboxes, and what is checked again before their jobs go on.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};

use crate::rig::*;

/// A running server with the rooms `team` and `other`.
pub fn office(ask: &str, script: impl IntoIterator<Item = Say>) -> Rig {
    let mut rig = Rig::new();
    rig.set("agents.default.ask", ask);
    rig.model.script(script);
    rig.start();
    for name in ["team", "other"] {
        rig.post("/rooms", json!({"name": name, "dir": rig.project}));
    }
    rig
}

pub struct User {
    pub name: String,
    pub token: String,
}

impl User {
    pub fn owner(rig: &Rig) -> Self {
        Self { name: "owner".into(), token: rig.token() }
    }

    pub fn add(rig: &Rig, arguments: &[&str]) -> Self {
        Self { name: arguments[0].into(), token: rig.ok(&[&["user", "add"], arguments].concat()).trim().into() }
    }

    pub fn at(&self, rig: &Rig, method: &str, path: &str) -> reqwest::RequestBuilder {
        rig.anonymous(method, path).bearer_auth(&self.token)
    }

    fn try_get(&self, rig: &Rig, path: &str) -> (u16, Value) {
        rig.send(self.at(rig, "GET", &format!("/api/v1{path}")))
    }

    #[track_caller]
    pub fn get(&self, rig: &Rig, path: &str) -> Value {
        let (status, answer) = self.try_get(rig, path);
        assert_eq!(status, 200, "{answer}");
        answer
    }

    fn try_post(&self, rig: &Rig, path: &str, body: Value) -> (u16, Value) {
        rig.send(self.at(rig, "POST", &format!("/api/v1{path}")).json(&body))
    }

    #[track_caller]
    fn post(&self, rig: &Rig, path: &str, body: Value) -> Value {
        let (status, answer) = self.try_post(rig, path, body);
        assert!(status < 300, "{path} answered {status}: {answer}");
        answer
    }

    /// The job that answers.
    pub fn ask(&self, rig: &Rig, room: &str, text: &str) -> String {
        str(&self.post(rig, &format!("/rooms/{room}/messages"), json!({"text": text}))["reply"]).to_owned()
    }
}

pub struct Stream(reqwest::Response);

impl Stream {
    pub fn open(request: reqwest::RequestBuilder) -> Self {
        // The limit only keeps a broken test from hanging.
        let request = request.header("accept", "text/event-stream").timeout(Duration::from_secs(60));
        let response = RUNTIME.block_on(async { request.send().await }).unwrap();
        assert_eq!(response.headers()["content-type"], "text/event-stream");
        Self(response)
    }

    pub fn read_until(&mut self, part: &str) -> String {
        let mut read = Vec::new();
        while !String::from_utf8_lossy(&read).contains(part) {
            read.extend(RUNTIME.block_on(self.0.chunk()).unwrap().unwrap());
        }
        String::from_utf8_lossy(&read).into_owned()
    }

    fn read_to_end(self) -> String {
        RUNTIME.block_on(self.0.text()).unwrap()
    }
}

/// Hours that are days away, whenever the test runs.
fn another_day() -> String {
    format!("{} 9-17 UTC", (Timestamp::now() + SignedDuration::from_hours(72)).strftime("%a"))
}

fn ids(jobs: &Value) -> Vec<&str> {
    jobs.as_array().unwrap().iter().map(|job| str(&job["id"])).collect()
}

#[test]
fn a_token_is_shown_once_and_stored_as_a_hash() {
    let mut rig = office("always", []);
    let ada = User::add(&rig, &["ada", "--act", "team", "--watch", "other"]);
    let second = rig.ok(&["user", "token", "ada", "--label", "laptop"]).trim().to_owned();
    rig.restart();
    let me = json!({"name": "ada", "owner": false, "rooms": {"team": "act", "other": "watch"}, "hours": null});
    assert_eq!(ada.get(&rig, "/me"), me);
    assert_eq!(rig.ok(&["user", "list"]), "ada: acts in team; watches other\n");
    has(rig.ok(&["user", "show", "ada"]), "laptop");

    let files = std::fs::read_dir(&rig.home).unwrap().map(|entry| entry.unwrap().path());
    let files = files.chain([rig.scratch.path().join("server.log")]).filter(|path| path.is_file());
    let stored =
        String::from_iter(files.map(|file| String::from_utf8_lossy(&std::fs::read(file).unwrap()).into_owned()));
    for token in [&ada.token, &second] {
        let hash = abide_core::Hash::of(token);
        assert!(stored.contains(hash.as_str()) && !stored.contains(token));
        [token, hash.as_str()].iter().for_each(|secret| lacks(rig.get("/users").to_string(), secret));
        assert_eq!(rig.send(rig.anonymous("GET", "/api/v1/me").bearer_auth(hash.as_str())).0, 401);
    }

    let again = || rig.send(rig.request("POST", "/users/ada/tokens").header("idempotency-key", "k")).1;
    let (made, repeated) = (again(), again());
    assert!(made["token"].is_string() && repeated["token"].is_null());
    assert_eq!(made["tokens"], repeated["tokens"]);
}

#[test]
fn a_wrong_user_is_refused_with_the_cause() {
    let rig = office("always", []);
    User::add(&rig, &["ada"]);
    for (arguments, cause) in [
        (&["add", "ADA"][..], "is a user already"),
        (&["add", "Owner"], "is taken"),
        (&["add", "bob", "--act", "taem"], "there is no room `taem`"),
        (&["add", "bob", "--act", "team", "--watch", "team"], "only once"),
        (&["add", "bob", "--hours", "Mon-Fri 9-17"], "need a time zone"),
        (&["add", "bob", "--hours", "sometimes", "--time-zone", "UTC"], "sometimes"),
        (&["set", "bob", "--act", "team"], "there is no user `bob`"),
        (&["revoke", "ada", "abc"], "no token with that id"),
    ] {
        has(rig.wrong(&[&["user"], arguments].concat()), cause);
    }
    assert_eq!(rig.ok(&["user", "list"]), "ada: no rooms\n");
}

#[test]
fn a_stream_ends_with_its_token_or_its_right() {
    let rig = office("always", [text("Finished.")]);
    let (owner, ada) = (User::owner(&rig), User::add(&rig, &["ada", "--watch", "team"]));
    let laptop = User { name: "ada".into(), token: rig.ok(&["user", "token", "ada"]).trim().into() };
    let job = owner.ask(&rig, "team", "Hello.");
    let of_job = ["events", "live"].map(|route| format!("/api/v1/jobs/{job}/{route}"));
    let paths = ["/api/v1/events", "/api/v1/rooms/team/events", &of_job[0], &of_job[1], "/", "/rooms/team"];
    let open = |user: &User| paths.map(|path| Stream::open(user.at(&rig, "GET", path)));
    let (revoked, mut kept) = (open(&ada), open(&laptop));

    rig.ok(&["user", "revoke", "ada", str(&rig.get("/users/ada")["tokens"][0]["id"])]);
    owner.ask(&rig, "team", "AFTER-REVOKING");
    revoked.into_iter().for_each(|stream| lacks(stream.read_to_end(), "AFTER-REVOKING"));
    assert_eq!(ada.try_get(&rig, "/me").0, 401);
    kept[1].read_until("AFTER-REVOKING");

    rig.ok(&["user", "set", "ada", "--withdraw", "team"]);
    owner.ask(&rig, "team", "AFTER-WITHDRAWING");
    kept.into_iter().for_each(|stream| lacks(stream.read_to_end(), "AFTER-WITHDRAWING"));
    assert_eq!(laptop.try_get(&rig, "/rooms/team").0, 404);
    rig.ok(&["user", "remove", "ada"]);
    assert_eq!(laptop.try_get(&rig, "/me").0, 401);
}

#[test]
fn the_rights_in_a_room_go_with_it() {
    let rig = office("always", []);
    let ada = User::add(&rig, &["ada", "--act", "team,other"]);
    let stream = Stream::open(ada.at(&rig, "GET", "/api/v1/rooms/team/events"));
    rig.ok(&["room", "remove", "team"]);
    stream.read_to_end();
    rig.ok(&["room", "add", "team"]);
    assert_eq!(ada.get(&rig, "/me")["rooms"], json!({"other": "act"}));
    assert_eq!(ada.try_get(&rig, "/rooms/team").0, 404);
}

#[test]
fn outside_their_hours_a_person_only_watches() {
    let rig = office("always", [shell("true")]);
    let ada = User::add(&rig, &["ada", "--act", "team", "--hours", "Mon-Sun", "--time-zone", "Asia/Tokyo"]);
    let job = ada.ask(&rig, "team", "Work.");
    let orders = [
        ("/rooms/team/messages".to_owned(), json!({"text": "More."})),
        (format!("/approvals/{}", held(&rig, &job)), json!({"decision": "approve"})),
        (format!("/jobs/{job}/stop"), json!({})),
    ];
    rig.ok(&["user", "set", "ada", "--hours", &another_day()]);
    for (path, body) in &orders {
        let (status, problem) = ada.try_post(&rig, path, body.clone());
        assert_eq!(status, 403);
        has(str(&problem["detail"]), "outside ada's access hours");
    }
    assert_eq!(ada.get(&rig, &format!("/jobs/{job}"))["status"], "needs_approval");
    rig.ok(&["user", "set", "ada", "--hours", "always"]);
    orders.into_iter().for_each(|(path, body)| drop(ada.post(&rig, &path, body)));
}

#[test]
fn an_order_records_who_gave_it() {
    let rig = office("always", [shell("true")]);
    let [ada, bob] = ["ada", "bob"].map(|name| User::add(&rig, &[name, "--act", "team"]));
    let [stopped, cleared] = ["One.", "Two."].map(|text| ada.ask(&rig, "team", text));
    assert_eq!(rig.get("/rooms/team/messages")["messages"][0]["author"], "ada");
    assert_eq!(rig.job(&stopped)["requester"], "ada");

    bob.post(&rig, &format!("/approvals/{}", held(&rig, &stopped)), json!({"decision": "approve"}));
    bob.post(&rig, &format!("/jobs/{stopped}/messages"), json!({"text": "THE-MESSAGE"}));
    bob.post(&rig, &format!("/jobs/{stopped}/stop"), json!({}));
    held(&rig, &cleared);
    assert_eq!(rig.send(bob.at(&rig, "DELETE", "/api/v1/rooms/team/messages")).0, 204);
    rig.reaches(&cleared, "stopped");

    for (job, kind) in [(&stopped, "approval_decided"), (&stopped, "stop_requested"), (&cleared, "stop_requested")] {
        assert_eq!(rig.events(job, kind)[0]["by"], json!({"type": "person", "name": "bob"}), "{kind}");
    }
    let mut events = rig.events(&stopped, "").into_iter().map(|event| event.to_string());
    has(events.find(|event| event.contains("THE-MESSAGE")).unwrap(), r#""bob""#);
}

#[test]
fn two_peoples_idempotency_keys_do_not_collide() {
    let rig = office("always", [text("Hello.")]);
    let [ada, bob] = ["ada", "bob"].map(|name| User::add(&rig, &[name, "--act", "team"]));
    let say = |user: &User, text: &str| {
        let request = user.at(&rig, "POST", "/api/v1/rooms/team/messages").header("idempotency-key", "k");
        rig.send(request.json(&json!({"text": text})))
    };
    for (user, text) in [(&User::owner(&rig), "Hi."), (&ada, "Hi."), (&bob, "Another.")] {
        let first = say(user, text);
        assert_eq!((first.0, str(&first.1["author"])), (201, user.name.as_str()));
        assert_eq!(say(user, text), first);
    }
    assert_eq!(say(&ada, "Another.").0, 422);
    assert_eq!(ids(&rig.get("/jobs")["jobs"]).len(), 3);
}

/// A way for ada to lose access, and the reason that a pause then gives.
fn losses() -> [(Vec<String>, &'static str); 3] {
    let words = |words: &[&str]| Vec::from_iter(words.iter().map(|word| (*word).to_owned()));
    [
        (words(&["user", "set", "ada", "--watch", "team"]), "ada may not act in the room team"),
        (words(&["user", "set", "ada", "--hours", &another_day()]), "outside ada's access hours"),
        (words(&["user", "remove", "ada"]), "no longer a user"),
    ]
}

/// A job of ada's that has used the shell, and waits at the gate for its answer.
fn adas_job() -> (Rig, Gate, String) {
    let gate = Gate::default();
    let rig = office("sensitive", [shell("true"), gate.before(text("Finished."))]);
    rig.write("sub/file", "");
    rig.post("/rooms", json!({"name": "team", "dir": rig.project.join("sub")}));
    let job = User::add(&rig, &["ada", "--act", "team"]).ask(&rig, "team", "Work.");
    gate.awaits(1);
    (rig, gate, job)
}

#[track_caller]
fn stays_paused(rig: &Rig, job: &str, reason: &str) {
    let ran = rig.cli(&["resume", job]);
    assert_eq!(ran.code, 1, "{ran:?}");
    has(ran.stderr, reason);
    has(str(&rig.reaches(job, "paused")["reason"]), reason);
}

#[test]
fn a_job_whose_requester_has_lost_access_pauses_at_recovery_and_at_resume() {
    for at_recovery in [true, false] {
        for (loss, reason) in losses() {
            let (mut rig, gate, job) = adas_job();
            rig.ok(&Vec::from_iter(loss.iter().map(String::as_str)));
            if at_recovery {
                rig.restart();
                has(str(&rig.reaches(&job, "paused")["reason"]), reason);
            } else {
                rig.ok(&["pause", &job, "--no-plan"]);
            }
            stays_paused(&rig, &job, reason);
            stays_paused(&rig, &job, reason);
            assert_eq!(rig.act(&job, "messages", json!({"text": "Go on."}))["status"], "paused");
            assert_eq!(gate.arrivals(), 1);

            let verb = if loss[1] == "remove" { "add" } else { "set" };
            rig.ok(&["user", verb, "ada", "--act", "team", "--hours", "always"]);
            gate.open();
            rig.ok(&["resume", &job]);
            rig.reaches(&job, "done");
        }
    }
}

#[test]
fn a_resume_needs_the_folder_and_tells_once_of_a_lost_tool() {
    let (mut rig, gate, job) = adas_job();
    rig.ok(&["pause", &job, "--no-plan"]);
    std::fs::remove_dir_all(rig.project.join("sub")).unwrap();
    has(rig.wrong(&["resume", &job]), "is gone");
    rig.write("sub/file", "");
    rig.set("agents.default.tools", ["read_file"]);
    stays_paused(&rig, &job, "no longer has a tool that it was using: shell");
    gate.open();
    rig.ok(&["resume", &job]);
    rig.reaches(&job, "done");
    has(rig.model.told(), "You no longer have these tools: shell");
}

#[test]
fn an_inbox_holds_a_persons_own_requests_for_a_day() {
    let work = depending(|asked| if asked.told().contains("HELD") { shell("true") } else { text("Finished.") });
    let mut rig = office("always", [work]);
    rig.set("server.public_url", "https://abide.example");
    rig.restart();
    let [ada, bob] = ["ada", "bob"].map(|name| User::add(&rig, &[name, "--act", "team"]));
    let [old, recent] = ["Old.", "Recent."].map(|text| ada.ask(&rig, "team", text));
    [&old, &recent].into_iter().for_each(|job| drop(rig.reaches(job, "done")));
    let waiting =
        [ada.ask(&rig, "team", "HELD"), bob.ask(&rig, "team", "HELD"), rig.submit_with(json!({"task": "HELD"}))];
    waiting.iter().for_each(|job| drop(held(&rig, job)));
    rig.set("agents.default.triggers", json!([{"name": "tidy", "every": "1s", "room": "other", "task": "HELD"}]));
    until("a trigger's job is held", || !ids(&rig.get("/jobs?room=other&status=needs_approval")["jobs"]).is_empty());
    rig.ok(&["user", "set", "ada", "--act", "other"]);

    rig.crash();
    let store = rig.store();
    for (job, hours) in [(&old, 25), (&recent, 23)] {
        store.execute("UPDATE jobs SET ending_at_ms = ending_at_ms - ? * 3600000 WHERE id = ?", (hours, job)).unwrap();
    }
    rig.start();

    let inbox = ada.get(&rig, "/inbox");
    assert_eq!((ids(&inbox["jobs"]), ids(&inbox["ended"])), (vec![&*waiting[0]], vec![&*recent]));
    for job in [&inbox["jobs"][0], &inbox["ended"][0]] {
        assert_eq!(job["link"], format!("https://abide.example/rooms/team#{}", str(&job["thread"])));
    }
    let inbox = bob.get(&rig, "/inbox");
    assert_eq!((ids(&inbox["jobs"]), ids(&inbox["ended"])), (vec![&*waiting[1]], vec![]));
    let inbox: Value = serde_json::from_str(&rig.ok(&["inbox", "--json"])).unwrap();
    assert_eq!((ids(&inbox["jobs"]), inbox.get("next")), (vec![&*waiting[2]], Some(&Value::Null)));
    has(rig.ok(&["inbox"]), &format!("https://abide.example/jobs/{}", waiting[2]));
}

use crate::children::{jobs_of, review, start_jobs, team, workers_reach};
use crate::rig::*;

fn room(lead: Vec<Say>, worker: Vec<Say>) -> Rig {
    let mut rig = Rig::new();
    team(&mut rig, lead, worker);
    rig.set("rooms.team.dir", rig.project.clone());
    rig.set("rooms.team.agents", ["default", "worker"]);
    rig.start();
    rig
}

fn say(rig: &Rig, text: &str, thread: Option<&Value>) -> Value {
    rig.post("/rooms/team/messages", json!({"text": text, "thread": thread.map(|message| &message["id"])}))
}

fn messages(rig: &Rig, kind: &str) -> Vec<Value> {
    let all = rig.get("/rooms/team/messages")["messages"].take();
    all.as_array().unwrap().iter().filter(|message| message["kind"] == kind).cloned().collect()
}

fn answers(rig: &Rig, count: usize) -> Vec<String> {
    until("the answers come", || messages(rig, "answer").len() >= count);
    messages(rig, "answer")
        .iter()
        .map(|answer| format!("{}: {}", str(&answer["author"]), str(&answer["text"])))
        .collect()
}

#[test]
fn a_room_is_added_asked_and_removed_from_the_command_line() {
    let mut rig = Rig::new();
    let hand_over = call("hand_over", json!({"agent": "worker", "note": "THE-NOTE"}));
    team(&mut rig, vec![hand_over], vec![call("read_file", json!({"path": "notes.md"})), text("THE-ANSWER")]);
    rig.write("notes.md", "notes");
    rig.start();
    has(rig.wrong(&["room", "add", "team", "--agents", "wroker"]), "there is no agent `wroker`");
    rig.ok(&["room", "add", "team", "--lead", "default", "--agents", "worker"]);
    rig.restart();
    has(rig.ok(&["room", "list"]), "default (lead), worker");

    let asked = rig.cli(&["room", "say", "team", "THE-QUESTION"]);
    assert_eq!((asked.code, asked.stdout.as_str()), (0, "THE-ANSWER\n"), "{asked:?}");
    has(&asked.stderr, "Sources: notes.md");
    has(rig.model.told(), "THE-NOTE");
    assert_eq!(answers(&rig, 1), ["worker: THE-ANSWER"]);
    has(rig.ok(&["show", "worker@team"]), "THE-ANSWER");

    rig.ok(&["room", "say", "team", "@Worker and again"]);
    assert_eq!(jobs_of(&rig, "default").len(), 1, "the lead was not asked");
    has(rig.model.told(), "owner:\n> THE-QUESTION");
    rig.ok(&["room", "remove", "team"]);
    has(rig.wrong(&["room", "show", "team"]), "there is no room `team`");
}

#[test]
fn an_answer_says_in_which_worktree_a_child_left_its_work() {
    let jobs = json!([{"agent": "worker", "task": "a", "worktree": true}]);
    let rig = room(vec![call("start_jobs", json!({"jobs": jobs})), review()], vec![text("Done.")]);
    let init = "git init -q . && git -c user.name=a -c user.email=a@example.org commit -q --allow-empty -m first";
    assert!(rig.program("sh", &["-c", init]).status().unwrap().success());
    say(&rig, "Split it.", None);
    answers(&rig, 1);
    let child = &jobs_of(&rig, "worker")[0];
    let worktree = format!("on the branch abide/job/{} in the git worktree {}", str(&child["id"]), str(&child["dir"]));
    has(str(&messages(&rig, "answer")[0]["sources"][0]), &worktree);
}

#[test]
fn agents_cannot_hand_a_message_back_and_forth_for_ever() {
    let to = |agent: &str| vec![call("hand_over", json!({"agent": agent})), text("Mine, then.")];
    let rig = room(to("worker"), to("default"));
    say(&rig, "Whose is this?", None);
    assert_eq!(answers(&rig, 1), ["default: Mine, then."]);
    assert_eq!(rig.get("/jobs")["jobs"].as_array().unwrap().len(), 5);
}

#[test]
fn replies_take_no_slot_and_their_steps_stream() {
    let mut rig = room(vec![shell(SLOW), text("Ran.")], Vec::new());
    rig.set("limits.running", 1);
    let watching = rig.spawn(&["room", "watch", "team"]);
    say(&rig, "one", None);
    say(&rig, "two", None);
    rig.awaits_effects(2);
    until("the step shows", || watching.stdout().contains("… Running echo"));
    rig.restart();
    rig.go();
    until("the answer shows", || watching.stdout().contains("Ran."));
    assert_eq!(answers(&rig, 2), ["default: Ran."; 2]);
    assert_eq!((messages(&rig, "note").len(), rig.get("/rooms/team/events")["events"].clone()), (0, json!([])));
}

#[test]
fn a_run_is_noted_directed_and_reviewed_once() {
    let jobs = json!({"jobs": [{"agent": "worker", "task": "PART-A"}, {"agent": "careful", "task": "b"}]});
    let lead = depending(move |asked| match asked.told().contains("start no work") {
        true => text("THE-COMMENT"),
        false => call("start_jobs", jobs.clone()),
    });
    let mut rig = room(vec![lead, review()], vec![shell(SLOW), text("THE-REPORT")]);
    rig.set("agents.careful.ask", "always");
    rig.set("rooms.team.agents", ["default", "worker", "careful"]);
    let asked = say(&rig, "Audit it.", None);
    rig.awaits_effects(1);
    rig.reaches(str(&asked["reply"]), "waiting");
    let note = messages(&rig, "note").remove(0);
    has(str(&note["text"]), "worker: PART-A\n\ncareful is left out");
    has(rig.get("/rooms/team/events").to_string(), r#""type":"run""#);

    assert_eq!(say(&rig, "THE-DIRECTION", Some(&note))["reply"], Value::Null);
    has(str(&messages(&rig, "note")[1]["text"]), "Passed on to every live job");
    say(&rig, "How far? ", Some(&asked));
    assert_eq!(answers(&rig, 1), ["default: THE-COMMENT"]);
    lacks(rig.model.asked().last().unwrap().body["tools"].to_string(), "start_jobs");
    rig.restart();
    rig.go();

    assert_eq!(answers(&rig, 2)[1], "default: THE-REVIEW");
    has(rig.model.asked().iter().rfind(|asked| asked.body["model"] == "worker").unwrap().told(), "THE-DIRECTION");
    assert_eq!(messages(&rig, "answer")[1]["thread"], asked["id"]);
    workers_reach(&rig, &["done"]);
}

#[test]
fn stopping_the_last_queued_job_starts_the_review() {
    let mut rig = room(vec![start_jobs("worker", &["a"]), review()], vec![shell(SLOW)]);
    rig.set("limits.running", 1);
    rig.submit_with(json!({"agent": "worker"}));
    rig.awaits_effects(1);
    say(&rig, "Audit it.", None);
    workers_reach(&rig, &["queued", "running"]);
    rig.ok(&["stop", "worker@team"]);
    assert_eq!(answers(&rig, 1), ["default: THE-REVIEW"]);
}

#[test]
fn several_named_teammates_answer_and_are_reviewed() {
    let mut rig = room(vec![review()], vec![text("A view.")]);
    rig.set("agents.critic.model", "local/worker");
    rig.set("rooms.team.agents", ["default", "worker", "critic"]);
    say(&rig, "@worker, @critic: views?", None);
    let mut found = answers(&rig, 3);
    found[..2].sort();
    assert_eq!(found, ["critic: A view.", "worker: A view.", "default: THE-REVIEW"]);
    assert_eq!(rig.model.asked().len(), 3);
}

#[test]
fn an_old_job_cannot_post_in_a_cleared_room() {
    let rig = room(vec![start_jobs("worker", &["a"]), review()], vec![background(SLOW), call("wait", json!({}))]);
    let lead = str(&say(&rig, "Audit it.", None)["reply"]).to_owned();
    rig.awaits_effects(1);
    rig.ok(&["room", "clear", "team"]);
    workers_reach(&rig, &["stopped"]);
    rig.reaches(&lead, "stopped");
    rig.act(&lead, "messages", json!({"text": "Answer anyway."}));
    rig.reaches(&lead, "done");

    rig.model.script([text("Fresh.")]);
    say(&rig, "Hello.", None);
    assert_eq!(answers(&rig, 1), ["default: Fresh."]);
}

#[test]
fn a_message_is_taken_once_and_a_reply_that_cannot_start_says_why() {
    let mut rig = room(vec![text("Hello.")], Vec::new());
    let post = |rig: &Rig| {
        rig.send(
            rig.request("POST", "/rooms/team/messages").header("idempotency-key", "k").json(&json!({"text": "Hi."})),
        )
    };
    let first = post(&rig);
    rig.restart();
    assert_eq!(post(&rig), first);
    assert_eq!((answers(&rig, 1).len(), messages(&rig, "person").len()), (1, 1));
    assert_eq!(rig.try_post("/rooms/team/messages", json!({"text": "Hi.", "thread": "nothing"})).0, 404);

    rig.set("rooms.team.dir", "/no/such/folder");
    let ran = rig.cli(&["room", "say", "team", "Hi."]);
    assert_eq!(ran.code, 1);
    has(ran.stderr, "default could not start: cannot work in the folder /no/such/folder");
}

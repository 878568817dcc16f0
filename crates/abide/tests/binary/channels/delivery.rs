//! Channels that are down or removed, and notifications' destination.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use axum::Json;
use axum::http::StatusCode;
use axum::response::IntoResponse;
use parking_lot::Mutex;

use super::webhook::Receiver;
use super::*;

fn awaits_trouble(rig: &Rig, job: &str, part: &str) {
    until(part, || rig.job(job)["undelivered"].as_str().is_some_and(|trouble| trouble.contains(part)));
}

#[test]
fn a_chat_that_is_down_or_removed_shows_that_holds_up_no_other_and_gets_its_backlog() {
    let hook = Receiver::start();
    let mut rig = serving(&hook, [text("THEANSWER")]);
    hook.refuse("default", Some(503));
    hook.refuse("picky", Some(422));
    hook.write(&rig, "Work.");
    let job = job_number(&rig, 1);
    rig.reaches(&job, "done");
    awaits_trouble(&rig, &job, "answered 503");
    has(rig.ok(&["show", &job]), "a message waits for the channel chat");
    has(str(&rig.send(rig.anonymous("GET", &format!("/jobs/{job}")).bearer_auth(rig.token())).1), "answered 503");
    has(rig.cli(&["doctor"]).stdout, "It has 2 messages waiting");
    hook.write_as(&rig, "ann", "picky", "Work.");
    let refused = job_number(&rig, 2);
    awaits_trouble(&rig, &refused, "refused a message");
    hook.write_as(&rig, "ann", "other", "Work.");
    hook.awaits_in("other", "THEANSWER");

    rig.unset("channels.chat");
    awaits_trouble(&rig, &job, "no longer in abide.toml");
    rig.restart();
    let doctor = rig.cli(&["doctor"]);
    assert_eq!(doctor.code, 1);
    has(&doctor.stdout, "It is no longer in abide.toml");
    has(&doctor.stdout, "will not be sent");
    assert_eq!(rig.job(&job)["answer"], "THEANSWER");
    let backup = rig.scratch.path().join("backup.db").display().to_string();
    rig.ok(&["backup", &backup]);

    hook.refuse("default", None);
    hook.set_up(&mut rig);
    hook.awaits("THEANSWER");
    let backlog = hook.in_chat("default");
    assert_eq!(Vec::from_iter(backlog.iter().map(|body| str(&body["type"]))), ["started", "answer"]);
    assert_eq!(backlog[0]["key"], hook.refused_keys.lock()[0]);
    until("the trouble is over", || rig.job(&job)["undelivered"].is_null());
    awaits_trouble(&rig, &refused, "answered 422");

    rig.crash();
    rig.ok(&["restore", &backup]);
    rig.start();
    hook.write(&rig, "status");
    hook.awaits("is done");
    assert_eq!(hook.count("THEANSWER"), 1);
}

#[test]
fn the_destination_hears_of_every_job_once_and_may_act_on_it() {
    let hook = Receiver::start();
    let long = format!("echo once >> effects # {}", "x".repeat(13_000));
    let mut rig = serving(&hook, [shell(&long), text("THEANSWER")]);
    rig.set("notifications.destination", "chat");
    rig.set("notifications.command", format!("cat >> {}/notified", rig.project.display()));
    let job = rig.submit();
    let asked = hook.awaits_in("default", "only its start follows");
    assert!(long.starts_with(str(&asked["verbatim"])));
    rig.restart();
    hook.press(&rig, str(&asked["buttons"][0]["command"]));
    assert_eq!(hook.awaits_in("default", "is done")["job"], job);
    until("the command is told too", || rig.read("notified").contains(r#""type":"ended""#));

    rig.model.script([text("OWNANSWER")]);
    hook.write(&rig, "Work.");
    hook.awaits("OWNANSWER");
    rig.post("/pause-all", json!({}));
    rig.post("/resume-all", json!({}));
    hook.awaits("Pause-all report");
    assert_eq!([r#""type":"ended""#, "OWNANSWER", "THEANSWER"].map(|part| hook.count(part)), [1, 1, 0]);
    has(rig.wrong(&["config", "set", "notifications.destination", "phone"]), "neither a channel");
}

#[test]
fn a_restart_in_a_long_message_repeats_none_of_its_sent_parts() {
    let (parts, limited) = (Arc::new(Mutex::new(Vec::<Value>::new())), Arc::new(AtomicBool::new(true)));
    let (taken, is_limited) = (parts.clone(), limited.clone());
    let ntfy = async move |Json(part): Json<Value>| {
        if is_limited.load(Ordering::SeqCst) && !taken.lock().is_empty() {
            return (StatusCode::TOO_MANY_REQUESTS, [("retry-after", "2")]).into_response();
        }
        taken.lock().push(part);
        "{}".into_response()
    };
    let listener = RUNTIME.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
    let mut rig = Rig::new();
    rig.set("notifications.destination", format!("ntfy:http://{}/alerts", listener.local_addr().unwrap()));
    RUNTIME.spawn(axum::serve(listener, axum::Router::new().route("/", axum::routing::post(ntfy))).into_future());
    rig.set("agents.default.ask", "always");
    let job = rig.begin([shell(&format!("echo THESTART {}THEEND", "word ".repeat(1000)))]);
    awaits_trouble(&rig, &job, "429");
    rig.crash();
    limited.store(false, Ordering::SeqCst);
    rig.start();
    let count = |word| parts.lock().iter().filter(|part| str(&part["message"]).contains(word)).count();
    until("the rest is sent", || count("THEEND") > 0);
    assert_eq!(count("THESTART"), 1);
    assert_eq!(parts.lock()[0]["topic"], "alerts");
}

#[test]
fn a_workflows_step_sends_once_across_a_restart() {
    let hook = Receiver::start();
    let mut rig = serving(&hook, []);
    let steps = "[[steps]]\nid = 'tell'\nsend = 'chat'\ntext = 'About {{ input.topic }}'\n\
                 [[steps]]\nid = 'gate'\nwait_signal = 'go'\n";
    std::fs::create_dir(rig.home.join("workflows")).unwrap();
    std::fs::write(rig.home.join("workflows/tell.toml"), steps).unwrap();
    hook.refuse("default", Some(503));
    let run = rig.post("/workflows/tell/runs", json!({"input": {"topic": "THETOPIC"}, "dir": rig.project}));
    let path = format!("/runs/{}", str(&run["id"]));
    until("it is tried", || !hook.refused_keys.lock().is_empty());
    rig.restart();
    hook.refuse("default", None);
    rig.post(&format!("{path}/signals"), json!({"name": "go"}));
    until("the run ends", || rig.get(&path)["status"] == "done");
    hook.write(&rig, "help");
    hook.awaits("afresh");
    assert_eq!(hook.count("About THETOPIC"), 1);
}

//! ntfy and Web Push. What a push says is tested in browser-tests/push.test.js.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};

use axum::body::Bytes;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, Uri};
use parking_lot::Mutex;

use crate::people::{User, office};
use crate::rig::*;
use crate::sign_in::sign_in;

/// Takes anything while it is up, except at `/gone`.
#[derive(Default)]
struct Relay {
    is_down: AtomicBool,
    refused: AtomicU32,
    taken: Mutex<Vec<(String, HeaderMap, Bytes)>>,
}

impl Relay {
    fn start() -> (Arc<Self>, String) {
        let listener = RUNTIME.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let (relay, url) = (Arc::new(Self::default()), format!("http://{}", listener.local_addr().unwrap()));
        let take = async |State(relay): State<Arc<Self>>, uri: Uri, headers: HeaderMap, body: Bytes| {
            if relay.is_down.load(SeqCst) {
                relay.refused.fetch_add(1, SeqCst);
                return StatusCode::SERVICE_UNAVAILABLE;
            }
            relay.taken.lock().push((uri.path().into(), headers, body));
            if uri == "/gone" { StatusCode::GONE } else { StatusCode::CREATED }
        };
        RUNTIME
            .spawn(axum::serve(listener, axum::Router::new().fallback(take).with_state(relay.clone())).into_future());
        (relay, url)
    }

    /// Everything, once the outbox is empty.
    fn drain(&self, rig: &Rig) -> Vec<(String, HeaderMap, Bytes)> {
        let store = rig.home.join("abide.db");
        until("the outbox is empty", || abide_store::backup::undelivered(&store).unwrap().is_empty());
        std::mem::take(&mut self.taken.lock())
    }
}

#[test]
fn ntfy_is_told_across_an_outage_and_a_crash() {
    let ((relay, url), mut rig) = (Relay::start(), Rig::new());
    rig.export("NTFY", "tk_0123456789");
    rig.set("notifications.destination", format!("{url}/builds"));
    rig.set("notifications.token_env", "NTFY");
    rig.set("server.public_url", "https://abide.test");
    rig.set("agents.default.ask", "always");
    rig.model.script([shell("echo ONCE"), text("Done.")]);
    relay.is_down.store(true, SeqCst);
    rig.start();
    let job = rig.submit();
    let approval = held(&rig, &job);
    until("it is tried", || relay.refused.load(SeqCst) > 0);
    rig.crash();
    rig.start();
    // Any sooner, it could take a try of the killed server's as well.
    relay.is_down.store(false, SeqCst);
    until("it is told", || !relay.taken.lock().is_empty());
    rig.ok(&["approve", &approval]);
    rig.reaches(&job, "done");

    let taken = relay.drain(&rig);
    assert_eq!(taken.len(), 2);
    for ((path, headers, body), expected) in taken.iter().zip(["echo ONCE", "is done"]) {
        let body: Value = serde_json::from_slice(body).unwrap();
        assert_eq!(
            [path, str(&body["topic"]), str(&body["click"])],
            ["/", "builds", &format!("https://abide.test/jobs/{job}")]
        );
        assert_eq!(headers["authorization"], "Bearer tk_0123456789");
        has(str(&body["message"]), expected);
    }
}

fn as_browser(rig: &Rig, cookie: &str, method: &str, path: &str, body: &Value) -> (u16, Value) {
    let request = rig.anonymous(method, path).header("cookie", cookie).header("origin", str(&rig.server_info()["url"]));
    rig.send(request.json(body))
}

fn subscription(endpoint: &str) -> Value {
    // The generator of P-256.
    let p256dh = "BGsX0fLhLEJH-Lzm5WOkQPJ3A32BLeszoPShOUXYmMKWT-NC4v4af5uO5-tKfA-eFivOM1drMV7Oy7ZAaDe_UfU";
    json!({"endpoint": endpoint, "keys": {"p256dh": p256dh, "auth": "AAAAAAAAAAAAAAAAAAAAAA"}})
}

#[test]
fn a_browser_is_pushed_only_what_its_person_may_watch_while_it_is_signed_in() {
    let ((relay, url), mut rig) = (Relay::start(), office("always", [shell("true"), text("Done.")]));
    let push = |rig: &Rig, cookie: &str, method, body: &Value| as_browser(rig, cookie, method, "/api/v1/push", body);
    let owner = sign_in(&rig, &rig.token());
    let mut off_the_curve = subscription(&url);
    off_the_curve["keys"]["p256dh"] = format!("B{}", "A".repeat(86)).into();
    for (wrong, why) in [
        (subscription(&url), "not https"),
        (subscription(&url.replace("http", "https")), "private address"),
        (subscription(&"x".repeat(5000)), "over 4096 bytes"),
        (off_the_curve, "p256dh"),
    ] {
        let (status, problem) = push(&rig, &owner, "POST", &wrong);
        assert_eq!(status, 422);
        has(str(&problem["detail"]), why);
    }

    rig.set("http.allow_private", json!(["127.0.0.1"]));
    let person = |name, room| sign_in(&rig, &User::add(&rig, &[name, "--watch", room]).token);
    let (gone, left) = (sign_in(&rig, &rig.token()), sign_in(&rig, &rig.token()));
    let others =
        [("wim", "team"), ("sam", "other"), ("removed", "team")].map(|(name, room)| (name, person(name, room)));
    for (name, cookie) in
        others.into_iter().chain([("owner", owner.clone()), ("gone", gone.clone()), ("left", left.clone())])
    {
        assert_eq!(push(&rig, &cookie, "POST", &subscription(&format!("{url}/{name}"))).0, 204);
    }
    let key = push(&rig, &owner, "GET", &json!({})).1["key"].take();
    relay.is_down.store(true, SeqCst);
    let job = User::owner(&rig).ask(&rig, "team", "Work.");
    let approval = held(&rig, &job);
    until("it is tried", || relay.refused.load(SeqCst) > 0);
    lacks(rig.cli(&["doctor"]).stdout, "(push)");
    assert_eq!(as_browser(&rig, &left, "POST", "/sign-out", &json!({})).0, 204);
    rig.ok(&["user", "remove", "removed"]);
    rig.crash();
    rig.start();
    // Any sooner, it could take a try of the killed server's as well.
    relay.is_down.store(false, SeqCst);

    let reached = |rig: &Rig| {
        let mut taken = relay.drain(rig);
        taken.sort_by_key(|(path, ..)| path.clone());
        taken.iter().for_each(|(_, headers, _)| has(headers["authorization"].to_str().unwrap(), str(&key)));
        taken.into_iter().map(|(path, ..)| path).collect::<String>()
    };
    assert_eq!(reached(&rig), "/gone/owner/wim");
    assert_eq!(push(&rig, &gone, "GET", &json!({})).1["endpoint"], Value::Null);
    rig.ok(&["approve", &approval]);
    rig.reaches(&job, "done");
    assert_eq!(reached(&rig), "/owner/wim");
    rig.post("/pause-all", json!({}));
    rig.post("/resume-all", json!({}));
    assert_eq!(reached(&rig), "/owner");
}

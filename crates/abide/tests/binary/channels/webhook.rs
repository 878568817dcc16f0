//! The generic webhook, with which the other files here test what all channels share.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use abide_channels::signature::sign;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use jiff::Timestamp;
use parking_lot::Mutex;

use super::*;

pub const SECRET: &str = "Hook-Secret-0123";

/// Its person is `ann`, in the chat `default`.
#[derive(Clone, Default)]
pub struct Receiver {
    url: String,
    /// Each with its `key` added.
    taken: Arc<Mutex<Vec<Value>>>,
    /// The status with which a chat's messages are refused.
    refusals: Arc<Mutex<HashMap<String, u16>>>,
    pub refused_keys: Arc<Mutex<Vec<String>>>,
    written: Arc<AtomicU32>,
}

impl Receiver {
    pub fn start() -> Self {
        let listener = RUNTIME.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let receiver = Self { url: format!("http://{}/in", listener.local_addr().unwrap()), ..Self::default() };
        let router = axum::Router::new().route("/in", axum::routing::post(take)).with_state(receiver.clone());
        RUNTIME.spawn(axum::serve(listener, router).into_future());
        receiver
    }

    pub fn refuse(&self, chat: &str, status: Option<u16>) {
        let mut refusals = self.refusals.lock();
        refusals.remove(chat);
        refusals.extend(status.map(|status| (chat.to_owned(), status)));
    }

    pub fn in_chat(&self, chat: &str) -> Vec<Value> {
        self.taken.lock().iter().filter(|body| body["chat"] == chat).cloned().collect()
    }

    pub fn awaits_in(&self, chat: &str, part: &str) -> Value {
        let found = || self.in_chat(chat).into_iter().rfind(|body| str(&body["text"]).contains(part));
        until(&format!("{chat} is told {part:?}"), || found().is_some());
        found().unwrap()
    }

    #[track_caller]
    pub fn write_as(&self, rig: &Rig, sender: &str, chat: &str, text: &str) {
        let id = self.written.fetch_add(1, Ordering::SeqCst);
        assert_eq!(call(rig, SECRET, 0, &json!({"id": id, "sender": sender, "chat": chat, "text": text})), 200);
    }
}

async fn take(State(receiver): State<Receiver>, headers: HeaderMap, body: String) -> StatusCode {
    let header = |name: &str| headers[name].to_str().unwrap().to_owned();
    let signature = sign(SECRET, format!("{}.{body}", header("abide-timestamp")).as_bytes());
    assert_eq!(header("abide-signature"), format!("sha256={signature}"));
    let mut body: Value = serde_json::from_str(&body).unwrap();
    if let Some(status) = receiver.refusals.lock().get(str(&body["chat"])) {
        receiver.refused_keys.lock().push(header("idempotency-key"));
        return StatusCode::from_u16(*status).unwrap();
    }
    body["key"] = header("idempotency-key").into();
    receiver.taken.lock().push(body);
    StatusCode::NO_CONTENT
}

/// As through a tunnel, whose name the server does not know.
fn call(rig: &Rig, secret: &str, age_s: i64, body: &Value) -> u16 {
    let timestamp = Timestamp::now().as_second() - age_s;
    let signature = sign(secret, format!("{timestamp}.{body}").as_bytes());
    let request = rig.anonymous("POST", "/hooks/channels/chat").header("host", "tunnel.example");
    let request = request.header("abide-timestamp", timestamp).header("abide-signature", format!("sha256={signature}"));
    rig.send(request.body(body.to_string())).0
}

impl StandIn for Receiver {
    fn set_up(&self, rig: &mut Rig) {
        rig.export("HOOK", SECRET);
        let allow = json!(["ann", "bob", 7]);
        let channel =
            json!({"kind": "webhook", "url": self.url, "secret_env": "HOOK", "allow": allow, "dir": rig.project});
        rig.set("channels.chat", channel);
    }

    fn write(&self, rig: &Rig, text: &str) {
        self.write_as(rig, "ann", "default", text);
    }

    fn posted(&self) -> Vec<String> {
        self.in_chat("default").iter().map(Value::to_string).collect()
    }
}

#[test]
fn a_request_is_answered_once_across_a_crash() {
    answers_once_across_a_crash(&Receiver::start());
}

#[test]
fn only_a_new_signed_message_from_an_allowed_sender_is_taken() {
    let hook = Receiver::start();
    let mut rig = serving(&hook, [text(&format!("The secret is {SECRET}."))]);
    let message = |id: &str, sender: Value| json!({"id": id, "sender": sender, "text": id, "context": "THEPLACE"});
    assert_eq!(call(&rig, "another secret", 0, &message("FORGED", json!("ann"))), 401);
    assert_eq!(call(&rig, SECRET, 600, &message("STALE", json!("ann"))), 401);
    assert_eq!(call(&rig, SECRET, 0, &message("STRANGE", json!("eve"))), 200);
    assert_eq!(rig.send(rig.anonymous("POST", "/hooks/channels/other")).0, 404);
    assert_eq!(call(&rig, SECRET, 0, &message("GOOD", json!(7))), 200);
    rig.restart();
    assert_eq!(call(&rig, SECRET, 0, &message("GOOD", json!(7))), 200);

    let answer = hook.awaits_in("default", "The secret is [redacted].");
    assert_eq!((str(&answer["type"]), str(&answer["job"])), ("answer", job_number(&rig, 1).as_str()));
    assert_eq!(call(&rig, SECRET, 0, &answer), 422, "abide's own post is no message");
    hook.write(&rig, &"long ".repeat(60_000));
    hook.awaits("over 256 KiB");
    hook.write(&rig, "status");
    hook.awaits("is done");
    let told = rig.model.told();
    assert_eq!(
        ["GOOD", "THEPLACE", "FORGED", "STALE", "STRANGE"].map(|word| told.matches(word).count()),
        [1, 1, 0, 0, 0]
    );
    has(rig.log(), "ignored a message from eve");
    until("a flood is braked", || call(&rig, SECRET, 0, &message("GOOD", json!(7))) == 429);
}

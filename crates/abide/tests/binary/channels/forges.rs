//! GitHub and GitLab.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

use abide_channels::signature::sign;
use axum::Json;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use parking_lot::Mutex;

use super::*;

const SECRET: &str = "Hook-Secret-0123";
const TOKEN: &str = "Api-Token-0123";
const LIMIT_S: u64 = 3;

/// The token is that of the allowed person herself, `ann`, who writes in issue 3.
#[derive(Clone, Default)]
struct Forge {
    is_github: bool,
    url: String,
    comments: Arc<Mutex<Vec<String>>>,
    /// If set, the next comment meets a rate limit.
    limit: Arc<Mutex<Option<Limit>>>,
    written: Arc<AtomicU32>,
}

#[derive(Clone, Copy)]
enum Limit {
    Due,
    Named(Instant),
    Waited(Duration),
}

impl Forge {
    fn start(is_github: bool) -> Self {
        let listener = RUNTIME.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let forge = Self { is_github, url: format!("http://{}", listener.local_addr().unwrap()), ..Self::default() };
        let (user, comments) = match is_github {
            true => ("/user", "/repos/ann/site/issues/3/comments"),
            false => ("/api/v4/user", "/api/v4/projects/42/issues/3/notes"),
        };
        let router = axum::Router::new().route(user, get(Json(json!({"login": "ann", "username": "ann"}))));
        RUNTIME
            .spawn(axum::serve(listener, router.route(comments, post(take)).with_state(forge.clone())).into_future());
        forge
    }

    fn deliver(&self, rig: &Rig, secret: &str, id: u32, login: &str, text: &str) -> u16 {
        let user = json!({"id": login.len(), "login": login, "username": login});
        let issue = json!({"number": 3, "iid": 3, "title": "THETITLE"});
        let request = rig.anonymous("POST", "/hooks/channels/chat");
        let request = if self.is_github {
            let event = json!({"action": "created", "repository": {"full_name": "ann/site"}, "issue": issue,
                               "comment": {"id": id, "user": user, "body": text}});
            let signature = format!("sha256={}", sign(secret, event.to_string().as_bytes()));
            request.header("x-github-event", "issue_comment").header("x-hub-signature-256", signature).json(&event)
        } else {
            let event = json!({"object_kind": "note", "user": user, "project": {"id": 42}, "issue": issue,
                               "object_attributes": {"id": id, "action": "create", "noteable_type": "Issue", "note": text}});
            request.header("x-gitlab-token", secret).json(&event)
        };
        rig.send(request).0
    }
}

async fn take(State(forge): State<Forge>, headers: HeaderMap, Json(comment): Json<Value>) -> Response {
    assert_eq!(headers["authorization"], format!("Bearer {TOKEN}"));
    let mut limit = forge.limit.lock();
    match *limit {
        Some(Limit::Due) => {
            *limit = Some(Limit::Named(Instant::now()));
            let status = if forge.is_github { StatusCode::FORBIDDEN } else { StatusCode::TOO_MANY_REQUESTS };
            return (status, [("retry-after", LIMIT_S)], Json(json!({"message": "rate limit"}))).into_response();
        }
        Some(Limit::Named(at)) => *limit = Some(Limit::Waited(at.elapsed())),
        Some(Limit::Waited(_)) | None => {}
    }
    forge.comments.lock().push(str(&comment["body"]).to_owned());
    (StatusCode::CREATED, Json(comment)).into_response()
}

impl StandIn for Forge {
    fn set_up(&self, rig: &mut Rig) {
        rig.export("HOOK", SECRET);
        rig.export("API", TOKEN);
        let kind = if self.is_github { "github" } else { "gitlab" };
        let channel = json!({"kind": kind, "api_url": self.url, "token_env": "API", "secret_env": "HOOK",
                             "allow": ["ann"], "dir": rig.project});
        rig.set("channels.chat", channel);
    }

    fn write(&self, rig: &Rig, text: &str) {
        let id = self.written.fetch_add(1, Ordering::SeqCst);
        assert_eq!(self.deliver(rig, SECRET, id, "ann", &format!("@ann {text}")), 200);
    }

    /// She types what she was told to.
    fn press(&self, rig: &Rig, command: &str) {
        self.awaits(&format!("`@ann {command}`"));
        self.write(rig, command);
    }

    fn posted(&self) -> Vec<String> {
        self.comments.lock().clone()
    }
}

fn takes_only_new_proven_mentions_and_keeps_the_rate_limit(forge: Forge) {
    let mut rig = serving(&forge, [text("THEANSWER for @ann\n/close")]);
    *forge.limit.lock() = Some(Limit::Due);
    assert_eq!(forge.deliver(&rig, "another secret", 101, "ann", "@ann FORGED"), 401);
    assert_eq!(forge.deliver(&rig, SECRET, 102, "mallory", "@ann STRANGE"), 200);
    assert_eq!(forge.deliver(&rig, SECRET, 103, "ann", "> @ann QUOTED"), 200);
    assert_eq!(forge.deliver(&rig, SECRET, 104, "ann", "@ann GOOD"), 200);
    let answer = forge.awaits("THEANSWER for `@ann`\n\\/close");
    assert!(matches!(*forge.limit.lock(), Some(Limit::Waited(time)) if time.as_secs() >= LIMIT_S));

    rig.restart();
    assert_eq!(forge.deliver(&rig, SECRET, 104, "ann", "@ann GOOD"), 200);
    assert_eq!(forge.deliver(&rig, SECRET, 105, "ann", &format!("{answer}\n\n@ann ECHOED")), 200);
    forge.write(&rig, "status");
    forge.awaits("is done");
    let told = rig.model.told();
    let heard = ["GOOD", "THETITLE", "FORGED", "STRANGE", "QUOTED", "ECHOED"].map(|word| told.matches(word).count());
    assert_eq!((heard, forge.count("Started job")), ([1, 1, 0, 0, 0, 0], 1));
    has(rig.cli(&["doctor"]).stdout, "posts as ann");
}

#[test]
fn github_answers_once_across_a_crash() {
    answers_once_across_a_crash(&Forge::start(true));
}

#[test]
fn gitlab_answers_once_across_a_crash() {
    answers_once_across_a_crash(&Forge::start(false));
}

#[test]
fn github_takes_only_new_proven_mentions_and_keeps_the_rate_limit() {
    takes_only_new_proven_mentions_and_keeps_the_rate_limit(Forge::start(true));
}

#[test]
fn gitlab_takes_only_new_proven_mentions_and_keeps_the_rate_limit() {
    takes_only_new_proven_mentions_and_keeps_the_rate_limit(Forge::start(false));
}

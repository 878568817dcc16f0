//! A scripted model server for vendor programs, which speaks all three wire formats.

use std::sync::Arc;

use axum::Json;
use axum::extract::{DefaultBodyLimit, State};
use axum::http::{HeaderMap, HeaderName, StatusCode};
use axum::response::{IntoResponse, Response};
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::Program;
use super::wire::{Part, Wire};
use crate::rig::{Gate, RUNTIME};

/// In the id of each call that a script made, so that a history shows how far the script has come.
const STEP_MARK: &str = "step";

/// What the model does with a request.
#[derive(Clone)]
pub enum Reply {
    Text(String),
    /// A tool in one of Codex's namespaces is named `NAMESPACE/TOOL`.
    Call(String, Value),
    Error {
        status: u16,
        headers: Vec<(&'static str, String)>,
        body: Value,
    },
    Depending(Arc<dyn Fn(&Request) -> Reply + Send + Sync>),
    Held(Gate, Box<Reply>),
}

impl Reply {
    pub fn text(text: &str) -> Self {
        Self::Text(text.into())
    }

    pub fn call(tool: &str, arguments: Value) -> Self {
        Self::Call(tool.into(), arguments)
    }

    pub fn depending(choose: impl Fn(&Request) -> Self + Send + Sync + 'static) -> Self {
        Self::Depending(Arc::new(choose))
    }

    /// This reply if the model has been told the words, and the other until then.
    pub fn once_told(self, words: &'static str, before: Self) -> Self {
        Self::depending(move |request| if request.told().contains(words) { self.clone() } else { before.clone() })
    }

    pub fn held_by(self, gate: &Gate) -> Self {
        Self::Held(gate.clone(), Box::new(self))
    }

    /// A 401, in a shape that all three formats share.
    pub fn unauthorized() -> Self {
        let error = json!({"type": "authentication_error", "code": "invalid_api_key", "message": "Invalid API key"});
        Self::Error { status: 401, headers: Vec::new(), body: json!({"type": "error", "error": error}) }
    }
}

#[derive(Clone)]
pub struct Request {
    pub body: Value,
    parts: Vec<Part>,
}

impl Request {
    /// How many of the script's calls are in the history.
    pub fn step(&self) -> usize {
        self.parts.iter().filter(|part| matches!(part, Part::Called(id) if id.contains(STEP_MARK))).count()
    }

    /// Everything that the model did not write itself, without the system prompt.
    pub fn told(&self) -> String {
        told(self.parts.iter())
    }

    /// What it was told since its last reply.
    pub fn latest(&self) -> String {
        told(self.parts.rsplit(|part| !matches!(part, Part::Told(_))).next().unwrap_or_default().iter())
    }

    /// What it was told before its first reply.
    fn opening(&self) -> String {
        told(self.parts.iter().take_while(|part| matches!(part, Part::Told(_))))
    }

    fn is_aside(&self) -> bool {
        let choice = &self.body["tool_choice"];
        self.body["tools"].as_array().is_none_or(Vec::is_empty) || choice == "none" || choice["type"] == "none"
    }
}

fn told<'a>(parts: impl Iterator<Item = &'a Part>) -> String {
    Vec::from_iter(parts.filter_map(|part| if let Part::Told(text) = part { Some(&**text) } else { None })).join("\n")
}

#[derive(Default)]
struct Scripts {
    main: Vec<Reply>,
    subagents: Vec<(String, Vec<Reply>)>,
    aside: Option<Reply>,
    asked: Vec<Request>,
    replies: usize,
}

#[derive(Clone)]
pub struct Scripted {
    scripts: Arc<Mutex<Scripts>>,
    program: &'static dyn Program,
    pub url: String,
}

impl Scripted {
    pub fn start(program: &'static dyn Program) -> Self {
        let listener = RUNTIME.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let model =
            Self { scripts: Arc::default(), program, url: format!("http://{}", listener.local_addr().unwrap()) };
        let route = |wire| axum::routing::post(move |State(model), Json(body)| answer(model, wire, body));
        let router = axum::Router::new()
            .route("/v1/messages", route(Wire::Messages))
            .route("/v1/responses", route(Wire::Responses))
            .route("/v1/chat/completions", route(Wire::Chat))
            .layer(DefaultBodyLimit::disable());
        RUNTIME.spawn(axum::serve(listener, router.with_state(model.clone())).into_future());
        model
    }

    /// Entry `n` answers a request with `n` scripted calls behind it, and the last entry all later ones.
    pub fn script(&self, steps: impl IntoIterator<Item = Reply>) {
        self.scripts.lock().main = steps.into_iter().collect();
    }

    /// The script for a conversation that opens with this task.
    pub fn subagent(&self, task: &str, steps: impl IntoIterator<Item = Reply>) {
        self.scripts.lock().subagents.push((task.into(), steps.into_iter().collect()));
    }

    /// Answers the requests that allow no calls, such as for a title or a summary.
    pub fn aside(&self, reply: Reply) {
        self.scripts.lock().aside = Some(reply);
    }

    /// The main agent's requests, without asides.
    pub fn asked(&self) -> Vec<Request> {
        self.scripts.lock().asked.clone()
    }

    pub fn told(&self) -> String {
        self.scripts.lock().asked.last().map(Request::told).unwrap_or_default()
    }

    pub fn latest(&self) -> String {
        self.scripts.lock().asked.last().map(Request::latest).unwrap_or_default()
    }

    /// The reply, and an id for it.
    fn choose(&self, request: &Request) -> (Reply, String) {
        let scripts = &mut *self.scripts.lock();
        scripts.replies += 1;
        let number = scripts.replies;
        if request.is_aside() {
            return (scripts.aside.clone().unwrap_or(Reply::text("THE-ASIDE")), format!("aside{number}"));
        }
        let opening = request.opening();
        let steps = match scripts.subagents.iter().find(|(task, _)| opening.contains(task)) {
            Some((_, steps)) => steps,
            None => {
                scripts.asked.push(request.clone());
                &scripts.main
            }
        };
        if let Some(reply) = self.program.meanwhile(request) {
            return (reply, format!("meanwhile{number}"));
        }
        let reply = steps.get(request.step()).or(steps.last()).cloned();
        (reply.unwrap_or(Reply::text("Finished.")), format!("{STEP_MARK}{number}"))
    }
}

async fn answer(model: Scripted, wire: Wire, body: Value) -> Response {
    let request = Request { parts: wire.parts(&body), body };
    let (mut reply, id) = model.choose(&request);
    let stream = loop {
        reply = match reply {
            Reply::Depending(choose) => choose(&request),
            Reply::Held(gate, then) => {
                gate.pass().await;
                *then
            }
            Reply::Error { status, headers, body } => {
                let headers =
                    headers.into_iter().map(|(name, value)| (HeaderName::from_static(name), value.parse().unwrap()));
                return (StatusCode::from_u16(status).unwrap(), HeaderMap::from_iter(headers), Json(body))
                    .into_response();
            }
            Reply::Text(text) => break wire.text(&request.body, &id, &text),
            Reply::Call(tool, arguments) => break wire.call(&request.body, &id, &tool, &arguments),
        };
    };
    ([("content-type", "text/event-stream")], stream).into_response()
}

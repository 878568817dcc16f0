//! A scripted model server that speaks Chat Completions, and refuses an invalid history as real ones do.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use axum::Json;
use axum::extract::{DefaultBodyLimit, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::{RUNTIME, until};

/// What the model does with a request.
#[derive(Clone)]
pub enum Say {
    Text(String),
    Calls(Vec<(String, Value)>),
    Error { status: u16, retry_after_s: Option<u32>, body: Value },
    Depending(Arc<dyn Fn(&Asked) -> Say + Send + Sync>),
    Held(Gate, Box<Say>),
}

pub fn text(text: &str) -> Say {
    Say::Text(text.into())
}

pub fn call(tool: &str, arguments: Value) -> Say {
    Say::Calls(vec![(tool.into(), arguments)])
}

pub fn shell(command: &str) -> Say {
    call("shell", json!({"command": command}))
}

pub fn background(command: &str) -> Say {
    call("shell", json!({"command": command, "background": true}))
}

/// One reply with all of these calls.
pub fn calls(each: impl IntoIterator<Item = Say>) -> Say {
    Say::Calls(
        each.into_iter()
            .flat_map(|say| if let Say::Calls(calls) = say { calls } else { panic!("not a call") })
            .collect(),
    )
}

pub fn error(status: u16, message: &str) -> Say {
    Say::Error { status, retry_after_s: None, body: json!({"error": {"message": message}}) }
}

pub fn depending(choose: impl Fn(&Asked) -> Say + Send + Sync + 'static) -> Say {
    Say::Depending(Arc::new(choose))
}

/// The scripted model waits until it has been told `mark`, and then answers.
pub fn waits_for(mark: &'static str) -> Say {
    depending(
        move |asked| {
            if asked.told().contains(mark) { text("Finished.") } else { call("wait", json!({"seconds": 600})) }
        },
    )
}

/// Holds replies back until it is opened.
#[derive(Clone, Default)]
pub struct Gate {
    arrivals: Arc<AtomicUsize>,
    opened: CancellationToken,
}

impl Gate {
    pub fn before(&self, say: Say) -> Say {
        Say::Held(self.clone(), Box::new(say))
    }

    pub fn arrivals(&self) -> usize {
        self.arrivals.load(Ordering::SeqCst)
    }

    pub fn awaits(&self, arrivals: usize) {
        until("a request reaches the gate", || self.arrivals() >= arrivals);
    }

    pub async fn pass(&self) {
        self.arrivals.fetch_add(1, Ordering::SeqCst);
        self.opened.cancelled().await;
    }

    pub fn open(&self) {
        self.opened.cancel();
    }
}

#[derive(Clone)]
pub struct Asked {
    pub body: Value,
    pub headers: HeaderMap,
    /// How many requests that allowed calls came before it.
    pub number: usize,
}

impl Asked {
    pub fn messages(&self) -> &[Value] {
        self.body["messages"].as_array().unwrap()
    }

    /// How many earlier replies had calls.
    pub fn step(&self) -> usize {
        self.messages().iter().filter(|message| message["tool_calls"].is_array()).count()
    }

    /// Everything that the model did not write itself.
    pub fn told(&self) -> String {
        let others =
            self.messages().iter().filter(|message| message["role"] != "assistant").map(|message| &message["content"]);
        others
            .map(|content| content.as_str().map_or_else(|| content.to_string(), str::to_owned))
            .collect::<Vec<_>>()
            .join("\n")
    }

    fn is_aside(&self) -> bool {
        self.body["tools"].is_null() || self.body["tool_choice"] == "none"
    }

    fn fault(&self) -> Option<String> {
        let mut owed: Vec<&Value> = Vec::new();
        for message in self.messages() {
            match owed.iter().position(|id| **id == message["tool_call_id"]) {
                Some(index) => drop(owed.remove(index)),
                None if message["role"] == "tool" || !owed.is_empty() => {
                    return Some(format!("{message} stands where {owed:?} is owed"));
                }
                None => owed.extend(message["tool_calls"].as_array().into_iter().flatten().map(|call| &call["id"])),
            }
        }
        let ends_badly = !owed.is_empty() || self.messages().last()?["role"] == "assistant";
        ends_badly.then(|| "the history ends with the model's own reply".into())
    }
}

#[derive(Default)]
struct Script {
    steps: Vec<Say>,
    aside: Option<Say>,
    asked: Vec<Asked>,
    faults: Vec<String>,
}

#[derive(Clone)]
pub struct Model {
    script: Arc<Mutex<Script>>,
    pub url: String,
}

impl Model {
    pub fn start() -> Self {
        let listener = RUNTIME.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let model = Self { script: Arc::default(), url: format!("http://{}/v1", listener.local_addr().unwrap()) };
        let router = axum::Router::new().route("/v1/chat/completions", axum::routing::post(answer));
        RUNTIME.spawn(
            axum::serve(listener, router.layer(DefaultBodyLimit::disable()).with_state(model.clone())).into_future(),
        );
        model
    }

    /// Entry `n` answers a request with `n` rounds behind it, and the last entry all later ones.
    pub fn script(&self, steps: impl IntoIterator<Item = Say>) {
        self.script.lock().steps = steps.into_iter().collect();
    }

    /// Answers the requests that forbid calls.
    pub fn aside(&self, say: Say) {
        self.script.lock().aside = Some(say);
    }

    /// Asides are left out.
    pub fn asked(&self) -> Vec<Asked> {
        self.script.lock().asked.clone()
    }

    pub fn told(&self) -> String {
        self.script.lock().asked.last().map(Asked::told).unwrap_or_default()
    }

    pub fn faults(&self) -> Vec<String> {
        self.script.lock().faults.clone()
    }

    fn choose(&self, body: Value, headers: HeaderMap) -> (Say, Asked) {
        let mut script = self.script.lock();
        let asked = Asked { body, headers, number: script.asked.len() };
        script.faults.extend(asked.fault());
        if asked.is_aside() {
            return (script.aside.clone().unwrap_or(text("THE-ASIDE")), asked);
        }
        script.asked.push(asked.clone());
        (script.steps.get(asked.step()).or(script.steps.last()).cloned().unwrap_or(text("Finished.")), asked)
    }
}

async fn answer(State(model): State<Model>, headers: HeaderMap, Json(body): Json<Value>) -> Response {
    let (mut say, asked) = model.choose(body, headers);
    let delta = loop {
        say = match say {
            Say::Depending(choose) => choose(&asked),
            Say::Held(gate, then) => {
                gate.pass().await;
                *then
            }
            Say::Error { status, retry_after_s, body } => {
                let retry_after = retry_after_s.map(|seconds| [("retry-after", seconds.to_string())]);
                return (StatusCode::from_u16(status).unwrap(), retry_after, Json(body)).into_response();
            }
            Say::Text(text) => break json!({"content": text}),
            Say::Calls(calls) => {
                let calls = calls.iter().enumerate().map(|(index, (name, arguments))| {
                    let function = json!({"name": name, "arguments": arguments.to_string()});
                    json!({"index": index, "id": format!("call_{}_{index}", asked.number), "function": function})
                });
                break json!({"tool_calls": calls.collect::<Vec<_>>()});
            }
        };
    };
    let usage = json!({"prompt_tokens": asked.body.to_string().len() / 4, "completion_tokens": 10});
    let chunk = json!({"choices": [{"index": 0, "delta": delta, "finish_reason": "stop"}], "usage": usage});
    ([("content-type", "text/event-stream")], format!("data: {chunk}\n\ndata: [DONE]\n\n")).into_response()
}

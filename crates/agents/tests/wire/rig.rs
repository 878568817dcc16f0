//! A scripted model server, and requests to send to it.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use abide_agents::{Api, HttpModels, KeySource, Provider, Providers};
use abide_core::{CallId, Entry, Failure, Finish, ModelCall, Outcome, Part, Profile, Reply, ToolSpec, Usage};
use abide_engine::ports::{ModelRequest, Models};
use parking_lot::Mutex;
use serde_json::{Map, Value, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

use crate::streams;

pub const APIS: [Api; 3] = [Api::OpenaiChat, Api::OpenaiResponses, Api::Anthropic];
/// A time limit that no test waits for.
pub const NEVER: Duration = Duration::from_secs(3600);

/// A scripted response.
#[derive(Clone)]
pub struct Answer {
    status: u16,
    headers: String,
    body: String,
    /// What is sent again and again after the body, until the client hangs up.
    endless: Option<String>,
}

impl Answer {
    pub fn new(status: u16, content_type: &str, body: impl ToString) -> Self {
        Self { status, headers: format!("content-type: {content_type}\r\n"), body: body.to_string(), endless: None }
    }

    pub fn stream(body: impl ToString) -> Self {
        Self::new(200, "text/event-stream", body)
    }

    pub fn json(status: u16, body: impl ToString) -> Self {
        Self::new(status, "application/json", body)
    }

    pub fn header(self, name: &str, value: &str) -> Self {
        Self { headers: format!("{}{name}: {value}\r\n", self.headers), ..self }
    }

    pub fn then_endlessly(self, piece: impl ToString) -> Self {
        Self { endless: Some(piece.to_string()), ..self }
    }
}

#[derive(Clone)]
pub struct Received {
    pub path: String,
    pub headers: HashMap<String, String>,
    pub raw: String,
    pub body: Value,
}

#[derive(Default)]
struct Script {
    answers: VecDeque<Answer>,
    received: Vec<Received>,
}

/// A server, and a provider that points at it. When its script runs out it answers with a short text.
pub struct Rig {
    pub provider: Provider,
    script: Arc<Mutex<Script>>,
}

struct Only(Provider);

impl Providers for Only {
    fn provider(&self, name: &str) -> Result<Provider, String> {
        if name == self.0.name { Ok(self.0.clone()) } else { Err(format!("no provider {name}")) }
    }
}

impl Rig {
    pub async fn new(api: Api) -> Self {
        Self::named("local", api).await
    }

    pub async fn named(name: &str, api: Api) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let provider = Provider {
            name: name.into(),
            api,
            base_url: format!("http://{}/v1", listener.local_addr().unwrap()),
            key: KeySource::None,
            stall_timeout: NEVER,
            first_token_timeout: NEVER,
        };
        let script = Arc::<Mutex<Script>>::default();
        let served = Arc::clone(&script);
        tokio::spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                tokio::spawn(serve(socket, api, Arc::clone(&served)));
            }
        });
        Self { provider, script }
    }

    pub fn will(&self, answer: Answer) -> &Self {
        self.script.lock().answers.push_back(answer);
        self
    }

    pub fn received(&self) -> Vec<Received> {
        self.script.lock().received.clone()
    }

    /// A request that holds a task and then `history`.
    pub fn request(&self, history: impl IntoIterator<Item = Entry>) -> ModelRequest {
        let tool = |name: &str, parameters| ToolSpec {
            name: name.into(),
            description: "A tool.".into(),
            parameters,
            read_only: false,
        };
        let shell = json!({"type": "object", "properties": {"command": {"type": "string"}}, "required": ["command"]});
        let tools = vec![tool("shell", shell), tool("clock", json!({"type": "object", "properties": {}}))];
        ModelRequest {
            job: "job1".into(),
            model: format!("{}/org/model", self.provider.name),
            profile: Arc::new(Profile { system: "Be brief.".into(), tools, ..Profile::default() }),
            conversation: [Entry::User("Do it.".into())].into_iter().chain(history).map(Arc::new).collect(),
            media: HashMap::new(),
            calls_allowed: true,
            first_token_timeout: None,
            draft: Default::default(),
            memo: Default::default(),
        }
    }

    pub async fn ask(&self, request: ModelRequest) -> Result<Reply, Failure> {
        HttpModels::new(Arc::new(Only(self.provider.clone()))).ask(request).await
    }

    pub async fn outcome(&self, answer: Answer) -> Result<Reply, Failure> {
        self.will(answer).ask(self.request([])).await
    }

    pub async fn reply_to(&self, stream: impl ToString) -> Reply {
        self.outcome(Answer::stream(stream)).await.unwrap()
    }

    /// What the server receives for a request.
    pub async fn sent(&self, request: ModelRequest) -> Received {
        self.ask(request).await.unwrap();
        self.received().pop().unwrap()
    }

    /// The messages that follow the task, without cache breakpoints.
    pub async fn sent_history(&self, request: ModelRequest) -> Vec<Value> {
        let body: Value = serde_json::from_str(&without_breakpoints(&self.sent(request).await.raw)).unwrap();
        let list = body.get("messages").or(body.get("input")).unwrap().as_array().unwrap();
        list.iter().skip_while(|message| message["role"] != "user").skip(1).cloned().collect()
    }

    /// A reply that this rig's model might have given.
    pub fn own(&self, parts: Vec<Part>) -> Reply {
        let (model, api) = (self.request([]).model, self.provider.api.as_str().into());
        Reply { model, api, parts, finish: Finish::Complete, usage: Usage::default(), warning: None }
    }
}

async fn serve(socket: TcpStream, api: Api, script: Arc<Mutex<Script>>) -> std::io::Result<()> {
    let mut socket = BufReader::new(socket);
    let mut head = String::new();
    while socket.read_line(&mut head).await? > "\r\n".len() {}
    let path = head.split(' ').nth(1).unwrap_or_default().to_owned();
    let headers: HashMap<_, _> =
        head.lines().filter_map(|line| line.split_once(": ")).map(|(n, v)| (n.to_owned(), v.to_owned())).collect();
    let mut raw = String::new();
    (&mut socket).take(headers["content-length"].parse().unwrap()).read_to_string(&mut raw).await?;
    let answer = {
        let mut script = script.lock();
        script.received.push(Received { path, headers, body: serde_json::from_str(&raw).unwrap(), raw });
        script.answers.pop_front().unwrap_or_else(|| Answer::stream(streams::text(api, "Done.")))
    };
    let Answer { status, headers, body, endless } = answer;
    socket.write_all(format!("HTTP/1.1 {status} X\r\nconnection: close\r\n{headers}\r\n{body}").as_bytes()).await?;
    while let Some(piece) = &endless {
        socket.write_all(piece.as_bytes()).await?;
        tokio::time::sleep(Duration::from_millis(2)).await;
    }
    Ok(())
}

pub fn without_breakpoints(raw: &str) -> String {
    raw.replace(r#","cache_control":{"type":"ephemeral"}"#, "")
}

pub fn call(id: &str, tool: &str, arguments: &str) -> Part {
    Part::Call(ModelCall { provider_id: id.into(), tool: tool.into(), arguments: arguments.into(), extra: Map::new() })
}

/// A reply and, if it has calls, the same outcome for each. The calls are numbered from `first_call`.
pub fn round(reply: Reply, first_call: u32, outcome: Outcome) -> Vec<Entry> {
    let calls: Vec<_> = (first_call..).map(CallId).take(reply.calls().count()).collect();
    let next = match calls.as_slice() {
        [] => Entry::User("Go on.".into()),
        calls => Entry::Results(calls.iter().map(|id| (*id, Arc::new(outcome.clone()))).collect()),
    };
    vec![Entry::Reply { reply: Arc::new(reply), calls }, next]
}

pub fn ok_round(reply: Reply) -> Vec<Entry> {
    round(reply, 1, Outcome::ok("ok"))
}

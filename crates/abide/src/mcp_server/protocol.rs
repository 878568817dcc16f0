//! The server's side of MCP on stdio, for a fixed list of tools.

use std::cell::RefCell;
use std::collections::HashMap;
use std::time::Duration;

use abide_core::{ToolSpec, text};
use abide_tools::MCP_VERSIONS;
use abide_tools::mcp_rpc::{MAX_MESSAGE_BYTES, notification, reply_to};
use anyhow::Result;
use futures::future::{LocalBoxFuture, join_all, ready};
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use serde_json::{Value, json};
use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

const PARSE_ERROR: i32 = -32700;
const INVALID_REQUEST: i32 = -32600;
const INVALID_PARAMS: i32 = -32602;

/// Keeps a client from filling this process's memory with calls that wait.
const MAX_CALLS: usize = 256;
/// Keeps a client that gives up on a silent call from doing so.
const PROGRESS_GAP: Duration = Duration::from_secs(10);
/// How long calls may go on once the input has ended. A client that closed it is waiting for the exit.
const LAST_ANSWERS: Duration = Duration::from_secs(5);

pub trait Tools {
    fn specs(&self) -> &[ToolSpec];

    /// Both the result and the error are for a model to read. The future is dropped if the call is cancelled.
    async fn call(&self, tool: &str, arguments: Value) -> Result<String, String>;
}

pub async fn serve(tools: &impl Tools) -> Result<()> {
    let ((heard, mut lines), (out, mut outgoing)) = (mpsc::channel(1), mpsc::unbounded_channel());
    tokio::spawn(async move {
        let mut stdin = BufReader::new(tokio::io::stdin());
        while let Ok(Some(line)) = read_line(&mut stdin).await
            && heard.send(line).await.is_ok()
        {}
    });
    let answering = async move {
        let server = Server { tools, out, calls: RefCell::default() };
        let mut answers = FuturesUnordered::new();
        loop {
            tokio::select! {
                biased;
                Some(()) = answers.next() => {}
                line = lines.recv() => match line {
                    Some(line) => answers.push(server.hear_line(&line)),
                    None => break,
                },
            }
        }
        let _ = tokio::time::timeout(LAST_ANSWERS, answers.count()).await;
        Ok(())
    };
    let writing = async {
        let mut stdout = tokio::io::stdout();
        while let Some(message) = outgoing.recv().await {
            stdout.write_all(format!("{message}\n").as_bytes()).await?;
            stdout.flush().await?;
        }
        anyhow::Ok(())
    };
    tokio::try_join!(answering, writing).map(drop)
}

/// None at the end. Of a line that is too long, only the beginning is kept, which is then longer than the limit.
pub async fn read_line(input: &mut (impl AsyncBufRead + Unpin)) -> std::io::Result<Option<Vec<u8>>> {
    let mut kept = None;
    loop {
        let mut part = Vec::new();
        let length = (&mut *input).take(MAX_MESSAGE_BYTES as u64 + 1).read_until(b'\n', &mut part).await?;
        let is_last = length <= MAX_MESSAGE_BYTES || part.ends_with(b"\n");
        kept = kept.or((length > 0).then_some(part));
        if is_last {
            return Ok(kept);
        }
    }
}

struct Server<'a, T> {
    tools: &'a T,
    out: mpsc::UnboundedSender<Value>,
    /// Those that have no answer yet, by the JSON of their ids.
    calls: RefCell<HashMap<String, CancellationToken>>,
}

type Answer<'a> = LocalBoxFuture<'a, Option<Value>>;

impl<T: Tools> Server<'_, T> {
    fn hear_line(&self, line: &[u8]) -> LocalBoxFuture<'_, ()> {
        let refuse = |code, why: String| ready(Some(error(&Value::Null, code, &why))).boxed_local();
        let answer: Answer = if line.len() > MAX_MESSAGE_BYTES {
            refuse(INVALID_REQUEST, format!("the message is over {} MiB", MAX_MESSAGE_BYTES >> 20))
        } else {
            match serde_json::from_slice(line) {
                // Only the protocol's version 2025-03-26 has batches.
                Ok(Value::Array(batch)) if (1..=MAX_CALLS).contains(&batch.len()) => {
                    let answers = join_all(batch.into_iter().map(|message| self.hear(message)));
                    let answers = answers.map(|answers| Vec::from_iter(answers.into_iter().flatten()));
                    answers.map(|answers| (!answers.is_empty()).then(|| answers.into())).boxed_local()
                }
                Ok(message) => self.hear(message),
                Err(_) if line.trim_ascii().is_empty() => ready(None).boxed_local(),
                Err(wrong) => refuse(PARSE_ERROR, format!("the line is not JSON: {wrong}")),
            }
        };
        answer.map(|answer| answer.into_iter().for_each(|answer| self.send(answer))).boxed_local()
    }

    fn hear(&self, message: Value) -> Answer<'_> {
        let (params, has) = (&message["params"], |field| message.get(field).is_some());
        let id = message.get("id").filter(|id| id.is_string() || id.is_number());
        let answer = match (message["method"].as_str(), id) {
            (Some("initialize"), Some(id)) => Some(result(id, hello(params))),
            (Some("tools/list"), Some(id)) => {
                Some(result(id, json!({"tools": Vec::from_iter(self.tools.specs().iter().map(describe))})))
            }
            (Some("tools/call"), Some(id)) => match self.begin_call(id.clone(), params.clone()) {
                Ok(answer) => return answer,
                Err((code, why)) => Some(error(id, code, &why)),
            },
            (Some(_), Some(_)) => reply_to(&message),
            (Some(method), None) if !has("id") => {
                if method == "notifications/cancelled" {
                    self.calls.borrow().get(&params["requestId"].to_string()).inspect(|call| call.cancel());
                }
                None
            }
            // It answers a request, though this server makes none.
            (None, _) if has("result") || has("error") => None,
            (_, id) => Some(error(id.unwrap_or(&Value::Null), INVALID_REQUEST, "this is not a JSON-RPC request")),
        };
        ready(answer).boxed_local()
    }

    fn begin_call(&self, id: Value, mut params: Value) -> Result<Answer<'_>, (i32, String)> {
        let name = params["name"].as_str().unwrap_or_default();
        let tool = self.tools.specs().iter().find(|tool| tool.name == name);
        let tool = tool.ok_or_else(|| (INVALID_PARAMS, format!("there is no tool `{}`", text::one_line(name, 80))))?;
        let arguments = match params["arguments"].take() {
            Value::Null => json!({}),
            arguments @ Value::Object(_) => arguments,
            _ => return Err((INVALID_PARAMS, "`arguments` is not an object".into())),
        };
        let (mut calls, cancelled) = (self.calls.borrow_mut(), CancellationToken::new());
        if calls.len() >= MAX_CALLS || calls.contains_key(&id.to_string()) {
            return Err((INVALID_REQUEST, format!("a call with this id, or {MAX_CALLS} others, have no answer yet")));
        }
        calls.insert(id.to_string(), cancelled.clone());
        let answer = async move {
            let called = tokio::select! {
                biased;
                () = cancelled.cancelled() => None,
                called = self.tools.call(&tool.name, arguments) => Some(called),
                () = self.show_progress(&params["_meta"]["progressToken"]) => None,
            };
            self.calls.borrow_mut().remove(&id.to_string());
            let (failed, Ok(text) | Err(text)) = (called.as_ref()?.is_err(), called?);
            Some(result(&id, json!({"content": [{"type": "text", "text": text}], "isError": failed})))
        };
        Ok(answer.boxed_local())
    }

    /// It never ends.
    async fn show_progress(&self, token: &Value) {
        let mut waited = Duration::ZERO;
        loop {
            tokio::time::sleep(PROGRESS_GAP).await;
            waited += PROGRESS_GAP;
            if !token.is_null() {
                let progress = json!({"progressToken": token, "progress": waited.as_secs()});
                self.send(notification("notifications/progress", progress));
            }
        }
    }

    fn send(&self, message: Value) {
        let _ = self.out.send(message);
    }
}

/// A client that asks for a version that abide does not speak is offered the latest.
fn hello(params: &Value) -> Value {
    let asked = MCP_VERSIONS.into_iter().find(|known| params["protocolVersion"] == *known);
    json!({
        "protocolVersion": asked.or(MCP_VERSIONS.into_iter().max()),
        "capabilities": {"tools": {}},
        "serverInfo": {"name": "abide", "version": env!("CARGO_PKG_VERSION")},
    })
}

fn describe(tool: &ToolSpec) -> Value {
    json!({
        "name": tool.name,
        "description": tool.description,
        "inputSchema": tool.parameters,
        "annotations": {"readOnlyHint": tool.read_only},
    })
}

fn result(id: &Value, result: Value) -> Value {
    json!({"jsonrpc": "2.0", "id": id, "result": result})
}

fn error(id: &Value, code: i32, message: &str) -> Value {
    json!({"jsonrpc": "2.0", "id": id, "error": {"code": code, "message": message}})
}

//! One conversation with a server, from its handshake on. Nothing here sends a request twice.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

use abide_core::text::{duration, one_line};
use abide_engine::ports::Output;
use parking_lot::Mutex;
use serde_json::{Map, Value, json};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::stdio::Process;
use super::streamable::Endpoint;
use super::{Transport, content, names, rpc};
use crate::net::Fault;

/// The first is asked for. The others list and call tools in the same way.
pub const VERSIONS: [&str; 4] = ["2025-06-18", "2025-11-25", "2025-03-26", "2024-11-05"];
/// These two end a list that never would, and keep one from filling every request.
const MAX_PAGES: usize = 1000;
const MAX_LIST_BYTES: usize = 4 << 20;
/// Keeps a server that does not listen from delaying a Stop.
const CANCEL_TIME: Duration = Duration::from_secs(1);

/// A server's own description of each tool, by the name that the model knows.
pub type Listing = Arc<Map<String, Value>>;

pub struct Session {
    link: Link,
    last_id: AtomicU64,
    has_tools: bool,
    listing: Mutex<Listing>,
    /// A call has run out of time, so the server may hang.
    in_doubt: AtomicBool,
}

enum Link {
    Stdio(Process),
    Http(Endpoint),
}

impl Session {
    pub async fn open(transport: &Transport, call_timeout: Duration) -> Result<Self, String> {
        let link = match transport {
            Transport::Stdio { argv, dir, variables } => {
                Link::Stdio(Process::start(argv, dir, variables).map_err(|error| {
                    format!("`{}` cannot run in {}: {error}", argv.first().map_or("", |name| name), dir.display())
                })?)
            }
            Transport::Http { url, headers } => Link::Http(Endpoint::new(url, headers, call_timeout).await?),
        };
        let mut session =
            Self { link, last_id: 0.into(), has_tools: false, listing: Mutex::default(), in_doubt: false.into() };
        let client = json!({"name": "abide", "version": env!("CARGO_PKG_VERSION")});
        let hello = json!({"protocolVersion": VERSIONS[0], "capabilities": {}, "clientInfo": client});
        let hello = session.result("initialize", hello).await?;
        let version = VERSIONS.into_iter().find(|known| hello["protocolVersion"] == *known).ok_or_else(|| {
            let theirs = one_line(&hello["protocolVersion"].to_string(), 40);
            format!("the server speaks MCP {theirs}, and abide speaks {}", VERSIONS.join(", "))
        })?;
        if let Link::Http(endpoint) = &session.link {
            endpoint.agree_on(version);
        }
        session.has_tools = hello["capabilities"].get("tools").is_some();
        session.tell("notifications/initialized", json!({})).await.map_err(Fault::why)?;
        Ok(session)
    }

    pub fn is_gone(&self) -> bool {
        matches!(&self.link, Link::Stdio(process) if process.is_gone())
    }

    /// A session that had quietly expired would cost the next call a review. A ping finds that out for nothing.
    pub async fn is_usable(&self, patience: Duration) -> bool {
        match &self.link {
            Link::Stdio(process) if !self.in_doubt.load(Ordering::Relaxed) => !process.is_gone(),
            Link::Stdio(_) | Link::Http(_) => {
                let answers = matches!(timeout(patience, self.ask(self.next_id(), "ping", json!({}))).await, Ok(Ok(_)));
                self.in_doubt.store(!answers, Ordering::Relaxed);
                answers
            }
        }
    }

    pub async fn list(&self, server: &str) -> Result<Listing, String> {
        let (mut tools, mut params, mut size_bytes) = (Map::new(), json!({}), 0);
        for _ in 0..MAX_PAGES {
            let page = if self.has_tools { self.result("tools/list", params).await? } else { json!({"tools": []}) };
            size_bytes += page.to_string().len();
            if size_bytes > MAX_LIST_BYTES {
                break;
            }
            for tool in page["tools"].as_array().ok_or("the server's list of tools is not a list")? {
                let name = names::offered(server, tool["name"].as_str().ok_or("one of its tools has no name")?);
                if tools.insert(name.clone(), tool.clone()).is_some_and(|other| other["name"] != tool["name"]) {
                    return Err(format!("two of its tools would both be called `{name}`"));
                }
            }
            let Some(cursor) = page["nextCursor"].as_str().filter(|cursor| !cursor.is_empty()) else {
                let listing = Arc::new(tools);
                *self.listing.lock() = listing.clone();
                return Ok(listing);
            };
            params = json!({"cursor": cursor});
        }
        Err(format!("its list of tools is over {} MiB or {MAX_PAGES} pages", MAX_LIST_BYTES >> 20))
    }

    pub async fn find(&self, server: &str, tool: &str) -> Result<Value, String> {
        let known = self.listing.lock().get(tool).cloned();
        match known {
            Some(known) => Ok(known),
            None => self.list(server).await?.get(tool).cloned().ok_or_else(|| format!("it has no tool `{tool}`")),
        }
    }

    pub async fn call(
        &self,
        tool: &Value,
        arguments: &Value,
        time: Duration,
        kill: &CancellationToken,
    ) -> Result<Output, Fault> {
        let (id, params) =
            (self.next_id(), json!({"name": tool["name"], "arguments": content::arguments(tool, arguments)}));
        let why = match kill.run_until_cancelled(timeout(time, self.ask(id, "tools/call", params))).await {
            Some(Ok(answer)) => {
                return Ok(outcome(answer?).map_or_else(Output::failed, |result| content::output(&result)));
            }
            Some(Err(_)) => format!("no answer came within {}", duration(time)),
            None => "the call was ended before its answer came".into(),
        };
        self.in_doubt.store(true, Ordering::Relaxed);
        let _ =
            timeout(CANCEL_TIME, self.tell("notifications/cancelled", json!({"requestId": id, "reason": why}))).await;
        Err(Fault::Lost(why))
    }

    fn next_id(&self) -> u64 {
        self.last_id.fetch_add(1, Ordering::Relaxed) + 1
    }

    async fn result(&self, method: &str, params: Value) -> Result<Value, String> {
        let answer = self.ask(self.next_id(), method, params).await.map_err(Fault::why)?;
        outcome(answer).map_err(|error| format!("{method} failed. {}", one_line(&error, 500)))
    }

    async fn ask(&self, id: u64, method: &str, params: Value) -> Result<Value, Fault> {
        match &self.link {
            Link::Stdio(process) => process.ask(id, rpc::request(id, method, params)).await,
            Link::Http(endpoint) => endpoint.ask(id, rpc::request(id, method, params)).await,
        }
    }

    async fn tell(&self, method: &str, params: Value) -> Result<(), Fault> {
        match &self.link {
            Link::Stdio(process) => process.tell(rpc::notification(method, params)).await,
            Link::Http(endpoint) => drop(endpoint.tell(&rpc::notification(method, params)).await?),
        }
        Ok(())
    }
}

fn outcome(mut answer: Value) -> Result<Value, String> {
    match &answer["error"] {
        Value::Null => Ok(answer["result"].take()),
        error => Err(format!("The server reported an error: {error}")),
    }
}

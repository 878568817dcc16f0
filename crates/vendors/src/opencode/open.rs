//! From a process that has been launched to a session that takes prompts.

use abide_core::{Failure, FailureKind, Happening};
use abide_engine::ports::Exchange;
use reqwest::Method;
use serde_json::{Value, json};

use super::api::{Api, broken};
use super::place::Place;
use super::thread::Thread;
use super::wire::Message;
use super::{FACTS, Happenings, failure};
use crate::driver::Process;

pub async fn open(exchange: &Exchange, process: &dyn Process, earlier: Place) -> Result<(Place, Happenings), Failure> {
    let port = port(process).await?;
    let api = Api::new(port, process.secret())?;
    check_plugin(&api.get::<Vec<Value>>(&["agent"]).await?)?;
    let config: Value = api.get(&["config"]).await?;
    check_model(&api.get(&["config", "providers"]).await?, exchange.model.as_deref())?;

    let session = match &exchange.session {
        None => begin(&api, exchange).await?,
        Some(id) => match resume(&api, id).await? {
            Ok(()) => id.clone(),
            Err(cause) => return Ok((earlier, vec![Happening::NoSession { cause }])),
        },
    };
    let mut out = Vec::new();
    if earlier.thread.session == session {
        settle(&api, earlier, &mut out).await?;
    }

    let last = api.messages(&session, |message| message.info.finish.is_some()).await?;
    for message in cut_compaction(&last) {
        api.change(Method::DELETE, &["session", &session, "message", message], json!({})).await?;
    }
    // Older replies are not reported, so neither are their calls that a kill left `running` for ever.
    let thread = Thread::new(&session, last.iter().map(Message::stamp).max().unwrap_or_default());
    let names = config["mcp"].as_object().into_iter().flat_map(|servers| servers.keys());
    let servers = names.map(|name| name.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_")).collect();
    out.push(Happening::Ready { session });
    Ok((Place { port: Some(port), thread, servers, ..Place::default() }, out))
}

async fn port(process: &dyn Process) -> Result<u16, Failure> {
    let mut offset = 0;
    loop {
        let (lines, next) = process.read(offset).await.map_err(broken)?.ok_or_else(|| broken("it has ended"))?;
        let port = |line: &String| line.split_once("listening on http://127.0.0.1:")?.1.trim().parse().ok();
        if let Some(port) = lines.iter().find_map(port) {
            return Ok(port);
        }
        offset = next;
    }
}

/// Without the plugin, opencode would run calls that abide's rules deny.
pub fn check_plugin(agents: &[Value]) -> Result<(), Failure> {
    let asks = |agent: &Value| {
        let rules = agent["permission"].as_array().into_iter().flatten();
        let mut ours = rules.skip_while(|rule| rule["permission"] != "**").peekable();
        ours.peek().is_some()
            && ours.all(|rule| rule["action"] != "allow" || rule["permission"] == "external_directory")
    };
    if agents.iter().all(asks) {
        return Ok(());
    }
    let message = format!(
        "opencode would run calls without asking, as abide's plugin did not take effect. Do not set OPENCODE_PURE or \
         --pure, and use opencode {} or later.",
        FACTS.tested
    );
    Err(Failure::new(FailureKind::Setting, message))
}

/// The server lists only the providers that it has a login for, or that need none.
pub fn check_model(listed: &Value, model: Option<&str>) -> Result<(), Failure> {
    let providers = listed["providers"].as_array().map_or(&[][..], Vec::as_slice);
    let offered = |provider, name| providers.iter().any(|it| it["id"] == provider && it["models"].get(name).is_some());
    match model.and_then(|model| model.split_once('/')) {
        _ if providers.is_empty() => Err(failure::unusable("opencode has no provider")),
        Some((provider, name)) if !offered(provider, name) => {
            Err(failure::unusable(&format!("opencode cannot use the model {provider}/{name}")))
        }
        _ => Ok(()),
    }
}

/// The title finds the session again if this is repeated. It also spares a request whose cost is never reported.
async fn begin(api: &Api<'_>, exchange: &Exchange) -> Result<String, Failure> {
    let title = format!("abide job {} ({})", exchange.job, exchange.process);
    let session = match api.sessions_titled(&title).await?.into_iter().find(|session| session["title"] == title) {
        Some(session) => session,
        None => api.change(Method::POST, &["session"], json!({"title": title})).await?,
    };
    session["id"].as_str().map(String::from).ok_or_else(|| broken("it made no session"))
}

/// The inner error says why the session cannot be used.
async fn resume(api: &Api<'_>, id: &str) -> Result<Result<(), String>, Failure> {
    // An id of another form gets a server error.
    let found: Option<Value> = if id.starts_with("ses") { api.find(&["session", id]).await? } else { None };
    let Some(session) = found else { return Ok(Err(format!("opencode has no session {id}"))) };
    // Its calls would run there, while abide judged them as if they ran here.
    if session["directory"] != api.get::<Value>(&["path"]).await?["directory"] {
        return Ok(Err(format!("opencode's session {id} belongs to the folder {}", session["directory"])));
    }
    // A session's own rules outrank the plugin's, and can only be added to.
    let mut rules = session["permission"].as_array().cloned().unwrap_or_default();
    let same = |a: &Value, b: &Value| a["permission"] == b["permission"] && a["pattern"] == b["pattern"];
    let in_force = |index: usize| !rules[index + 1..].iter().any(|later| same(later, &rules[index]));
    if (0..rules.len()).any(|index| rules[index]["action"] == "allow" && in_force(index)) {
        rules.iter_mut().filter(|rule| rule["action"] == "allow").for_each(|rule| rule["action"] = "ask".into());
        api.change(Method::PATCH, &["session", id], json!({"permission": rules})).await?;
    }
    Ok(Ok(()))
}

/// Reports what the earlier process had stored or spent, but had not been seen to.
async fn settle(api: &Api<'_>, mut earlier: Place, out: &mut Happenings) -> Result<(), Failure> {
    let pages = earlier.thread.fetch(api).await?;
    earlier.thread.report(None, &pages, &[], out);
    out.retain(|happening| matches!(happening, Happening::Spent(_)));
    for sent in earlier.outgoing.iter().filter(|sent| sent.text.is_some()) {
        if api.has_stored(&earlier.thread.session, &sent.message).await? {
            out.push(Happening::Taken(sent.prompt));
        }
    }
    Ok(())
}

/// The messages of a compaction that never finished. If they stayed, the next prompt would only finish it, and get no
/// answer. opencode begins an automatic one again by itself.
pub fn cut_compaction(messages: &[Message]) -> Vec<&str> {
    let unfinished = messages.iter().rev().take_while(|message| message.info.finish.is_none());
    let compacts = |message: &&Message| message.is_summary() || message.parts.iter().any(|it| it.kind == "compaction");
    unfinished.filter(compacts).map(|message| message.info.id.as_str()).collect()
}

//! Turns a conversation into a request's body.
//!
//! Each entry is encoded on its own, so a longer conversation keeps the prefix that providers cache.

mod anthropic;
mod chat;
mod history;
mod message;
mod responses;
mod size;

use abide_core::{Failure, FailureKind};
use abide_engine::ports::ModelRequest;
use serde_json::{Map, Value};

pub use self::anthropic::version as anthropic_version;
use self::history::History;
use self::message::Message;
pub use self::size::{PromptSize, estimate_tokens};
use crate::Api;
use crate::target::{Service, Target};

/// What differs between the wire formats.
trait Format {
    /// The field that holds the conversation.
    fn list_name(&self) -> &'static str;

    /// The fields that only this format has, or that it words in its own way.
    fn fields(&self, target: &Target, request: &ModelRequest) -> Map<String, Value>;

    /// The list's items for one message. `cache` asks for a cache breakpoint after it, where the format has them.
    fn items(&self, message: &Message, service: Service, cache: bool) -> Vec<Value>;
}

pub fn encode(target: &Target, request: &ModelRequest) -> Result<(Vec<u8>, PromptSize), Failure> {
    let format: &dyn Format = match target.provider.api {
        Api::OpenaiChat => &chat::Chat,
        Api::OpenaiResponses => &responses::Responses,
        Api::Anthropic => &anthropic::Anthropic,
    };
    let profile = &request.profile;
    let list_name = format.list_name();
    if profile.sampling.extra.contains_key(list_name) {
        let message =
            format!("The agent's extra sampling options set `{list_name}`, which is the conversation. Remove it.");
        return Err(Failure::new(FailureKind::Setting, message));
    }

    let mut body = b"{".to_vec();
    for (name, value) in fields(format, target, request) {
        append(&mut body, &name.into());
        body.push(b':');
        append(&mut body, &value);
        body.push(b',');
    }
    body.extend_from_slice(format!("\"{list_name}\":[").as_bytes());

    let (history, mut size) = (History::of(format, target, request), PromptSize::default());
    body.reserve(history.parts().map(|part| part.bytes.len()).sum::<usize>() + 2);
    for part in history.parts() {
        body.extend_from_slice(&part.bytes);
        size += part.size;
    }
    request.memo.keep(history);
    body.pop_if(|last| *last == b',');
    body.extend_from_slice(b"]}");
    Ok((body, size))
}

fn fields(format: &dyn Format, target: &Target, request: &ModelRequest) -> Map<String, Value> {
    let sampling = &request.profile.sampling;
    let mut fields = Map::new();
    set(&mut fields, "model", target.model.as_str());
    set(&mut fields, "stream", true);
    fields.extend(format.fields(target, request));
    set(&mut fields, "temperature", sampling.temperature);
    set(&mut fields, "top_p", sampling.top_p);
    match (target.service, target.provider.api) {
        (Service::Openai, Api::OpenaiChat | Api::OpenaiResponses) => {
            set(&mut fields, "prompt_cache_key", request.job.as_str());
        }
        // It keeps a job at one upstream provider, and so at one cache.
        (Service::Openrouter, _) => set(&mut fields, "session_id", request.job.as_str()),
        _ => {}
    }
    fields.extend(sampling.extra.clone());
    if !target.hosted.definitions.is_empty() {
        let own = fields.get("tools").and_then(Value::as_array).into_iter().flatten();
        let tools: Value = own.chain(&target.hosted.definitions).cloned().collect();
        set(&mut fields, "tools", tools);
    }
    // After the extras, since no setting may allow calls in a request that forbids them. The tools stay, because
    // they are the start of the cached prefix and the history refers to them.
    if !request.calls_allowed && fields.contains_key("tools") {
        let none = match target.provider.api {
            Api::OpenaiChat | Api::OpenaiResponses => "none".into(),
            Api::Anthropic => serde_json::json!({"type": "none"}),
        };
        set(&mut fields, "tool_choice", none);
    }
    fields
}

/// Sets a field, unless the value is null or an empty list: servers reject both where they accept its absence.
fn set(fields: &mut Map<String, Value>, name: &str, value: impl Into<Value>) {
    let value = value.into();
    if !value.is_null() && !value.as_array().is_some_and(Vec::is_empty) {
        fields.insert(name.to_owned(), value);
    }
}

/// Gives an object the fields that the provider attached to it. They never replace abide's own.
fn with_extra(mut object: Value, extra: Option<&Map<String, Value>>) -> Value {
    if let Value::Object(fields) = &mut object {
        for (name, value) in extra.into_iter().flatten() {
            fields.entry(name).or_insert_with(|| value.clone());
        }
    }
    object
}

fn append(body: &mut Vec<u8>, value: &Value) {
    serde_json::to_writer(body, value).expect("a JSON value can be written to memory");
}

//! Requests in Anthropic's Messages format.

use abide_core::Sampling;
use abide_engine::ports::ModelRequest;
use serde_json::{Map, Value, json};

use super::message::{CallResult, Message, Piece};
use super::{Format, set, with_extra};
use crate::target::{Service, Target};

/// The format requires a limit. This one leaves room for thinking and a long file, and no current model rejects it.
const DEFAULT_MAX_TOKENS: u32 = 32_000;

/// The `anthropic-version` header. Other servers know only the older one, and the newer one has no sampling options.
pub fn version(service: Service, sampling: &Sampling) -> &'static str {
    let samples = sampling.temperature.is_some() || sampling.top_p.is_some() || sampling.extra.contains_key("top_k");
    if service == Service::Anthropic && !samples { "2026-10-21" } else { "2023-06-01" }
}

pub struct Anthropic;

impl Format for Anthropic {
    fn list_name(&self) -> &'static str {
        "messages"
    }

    fn fields(&self, target: &Target, request: &ModelRequest) -> Map<String, Value> {
        let profile = &request.profile;
        let mut tools: Vec<_> = (profile.tools.iter())
            .map(|tool| json!({"name": tool.name, "description": tool.description, "input_schema": tool.parameters}))
            .collect();
        if target.service == Service::Anthropic {
            // Otherwise an argument is held back until it is whole, and writing a long file looks like a stall.
            tools.iter_mut().for_each(|tool| tool["eager_input_streaming"] = true.into());
        }
        let mut system = Vec::from_iter((!profile.system.trim().is_empty()).then(|| text(&profile.system)));
        // The tools come first in the prompt, so a breakpoint on the system prompt covers both.
        mark_for_cache(if system.is_empty() { &mut tools } else { &mut system });

        let mut fields = Map::new();
        set(&mut fields, "max_tokens", profile.sampling.max_tokens.unwrap_or(DEFAULT_MAX_TOKENS));
        set(&mut fields, "tools", tools);
        set(&mut fields, "system", system);
        fields
    }

    fn items(&self, message: &Message, _service: Service, cache: bool) -> Vec<Value> {
        // Neighbours with the same role need no merging: the server joins them.
        let (role, mut content) = match message {
            Message::System(_) => return Vec::new(),
            Message::User(words) => ("user", vec![text(words)]),
            Message::Reply(pieces) => ("assistant", pieces.iter().map(block).collect()),
            Message::Results(results) => ("user", results.iter().map(result).collect()),
        };
        if cache {
            mark_for_cache(&mut content);
        }
        let mut message = json!({"role": role});
        message["content"] = content.into();
        vec![message]
    }
}

fn mark_for_cache(blocks: &mut [Value]) {
    if let Some(last) = blocks.last_mut() {
        last["cache_control"] = json!({"type": "ephemeral"});
    }
}

fn text(text: &str) -> Value {
    json!({"type": "text", "text": text})
}

fn block(piece: &Piece) -> Value {
    match piece {
        Piece::Text(words, extra) => with_extra(text(words), *extra),
        Piece::Call(call) => with_extra(
            json!({"type": "tool_use", "id": call.id, "name": call.tool, "input": call.arguments}),
            call.extra,
        ),
        Piece::Opaque(value) => (*value).clone(),
    }
}

fn result(result: &CallResult) -> Value {
    let images = result.images.iter().map(|image| {
        json!({"type": "image", "source": {"type": "base64", "media_type": image.media_type, "data": image.base64()}})
    });
    let mut block = json!({"type": "tool_result", "tool_use_id": result.id, "is_error": result.failed});
    block["content"] = std::iter::once(text(&result.text)).chain(images).collect();
    block
}

//! Requests in OpenAI's Chat Completions format.

use abide_engine::ports::ModelRequest;
use serde_json::{Map, Value, json};

use super::message::{CallResult, Message, Piece};
use super::{Format, set, with_extra};
use crate::target::{Service, Target};

/// Gemini rejects a reply whose first call has no signature. This is its stand-in for calls that it did not make.
const NO_SIGNATURE: &str = "skip_thought_signature_validator";

pub struct Chat;

impl Format for Chat {
    fn list_name(&self) -> &'static str {
        "messages"
    }

    fn fields(&self, target: &Target, request: &ModelRequest) -> Map<String, Value> {
        let tools = request.profile.tools.iter().map(|tool| {
            let function = json!({"name": tool.name, "description": tool.description, "parameters": tool.parameters});
            json!({"type": "function", "function": function})
        });
        // OpenAI's reasoning models reject the old name, and most other servers ignore the new one.
        let max_tokens = match target.service {
            Service::Openai | Service::Openrouter => "max_completion_tokens",
            Service::Anthropic | Service::Gemini | Service::Other => "max_tokens",
        };
        let mut fields = Map::new();
        set(&mut fields, "stream_options", json!({"include_usage": true}));
        set(&mut fields, "tools", tools.collect::<Value>());
        set(&mut fields, max_tokens, request.profile.sampling.max_tokens);
        if target.service == Service::Openrouter && target.model.trim_start_matches('~').starts_with("anthropic/") {
            set(&mut fields, "cache_control", json!({"type": "ephemeral"}));
        }
        fields
    }

    fn items(&self, message: &Message, service: Service, _cache: bool) -> Vec<Value> {
        match message {
            Message::System(text) => vec![json!({"role": "system", "content": text})],
            Message::User(text) => vec![json!({"role": "user", "content": text})],
            Message::Reply(pieces) => vec![reply(pieces, service)],
            Message::Results(results) => {
                let texts = results.iter().map(|r| json!({"role": "tool", "tool_call_id": r.id, "content": r.text}));
                texts.chain(images(results)).collect()
            }
        }
    }
}

fn reply(pieces: &[Piece], service: Service) -> Value {
    let mut message = json!({"role": "assistant", "content": null});
    let (mut texts, mut calls) = (Vec::new(), Vec::new());
    for piece in pieces {
        match piece {
            Piece::Text(text, _) => texts.push(*text),
            Piece::Call(call) => {
                let function = json!({"name": call.tool, "arguments": call.arguments_text});
                calls.push(with_extra(json!({"id": call.id, "type": "function", "function": function}), call.extra));
            }
            // In this format it holds fields of the message, such as `reasoning_content`.
            Piece::Opaque(fields) => message = with_extra(message, fields.as_object()),
        }
    }
    if !texts.is_empty() {
        message["content"] = texts.join("\n\n").into();
    }
    if let Some(first) = calls.first_mut() {
        if service == Service::Gemini && first.get("extra_content").is_none() {
            first["extra_content"] = json!({"google": {"thought_signature": NO_SIGNATURE}});
        }
        message["tool_calls"] = calls.into();
    }
    message
}

/// A tool message cannot hold images, and nothing may stand between tool messages, so they follow the last one.
fn images(results: &[CallResult]) -> Option<Value> {
    let mut content = Vec::new();
    for result in results {
        for image in &result.images {
            content.push(json!({"type": "text", "text": format!("An image from the result of call {}:", result.id)}));
            content.push(json!({"type": "image_url", "image_url": {"url": image.data_url()}}));
        }
    }
    (!content.is_empty()).then(|| json!({"role": "user", "content": content}))
}

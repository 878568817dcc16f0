//! Requests in OpenAI's Responses format. Each holds the whole conversation: nothing is stored at the provider.

use abide_engine::ports::ModelRequest;
use serde_json::{Map, Value, json};

use super::message::{CallResult, Message, Piece};
use super::{Format, set, with_extra};
use crate::target::{Service, Target};

pub struct Responses;

impl Format for Responses {
    fn list_name(&self) -> &'static str {
        "input"
    }

    fn fields(&self, target: &Target, request: &ModelRequest) -> Map<String, Value> {
        let tools = request.profile.tools.iter().map(|tool| {
            // Strict schemas, the default here, would make every optional argument required.
            json!({"type": "function", "name": tool.name, "description": tool.description,
                   "parameters": tool.parameters, "strict": false})
        });
        let mut fields = Map::new();
        set(&mut fields, "store", false);
        // OpenAI sends it unasked, and so its models without reasoning need not be told apart.
        if target.service != Service::Openai {
            set(&mut fields, "include", json!(["reasoning.encrypted_content"]));
        }
        set(&mut fields, "tools", tools.collect::<Value>());
        set(&mut fields, "max_output_tokens", request.profile.sampling.max_tokens);
        fields
    }

    fn items(&self, message: &Message, _service: Service, _cache: bool) -> Vec<Value> {
        match message {
            Message::System(text) => vec![json!({"type": "message", "role": "system", "content": text})],
            Message::User(text) => vec![json!({"type": "message", "role": "user", "content": text})],
            Message::Reply(pieces) => reply(pieces),
            Message::Results(results) => results.iter().map(result).collect(),
        }
    }
}

/// OpenAI ties an item's id to the reasoning before it, and rejects the id if that is gone, as after a compaction.
fn reply(pieces: &[Piece]) -> Vec<Value> {
    let has_reasoning = pieces.iter().any(|piece| matches!(piece, Piece::Opaque(item) if item["type"] == "reasoning"));
    let items = pieces.iter().map(|piece| {
        let mut item = item(piece);
        if let Some(fields) = item.as_object_mut().filter(|_| !has_reasoning && !matches!(piece, Piece::Opaque(_))) {
            fields.shift_remove("id");
        }
        item
    });
    items.collect()
}

fn item(piece: &Piece) -> Value {
    match piece {
        Piece::Text(text, Some(extra)) if extra.contains_key("id") => {
            let content = json!([{"type": "output_text", "text": text, "annotations": []}]);
            let message = json!({"type": "message", "role": "assistant", "status": "completed", "content": content});
            with_extra(message, Some(extra))
        }
        Piece::Text(text, extra) => {
            with_extra(json!({"type": "message", "role": "assistant", "content": text}), *extra)
        }
        Piece::Call(call) => {
            let item = json!({"type": "function_call", "call_id": call.id, "name": call.tool, "arguments": call.arguments_text});
            let mut item = with_extra(item, call.extra);
            // A server that repeats a call's id repeats its item's id too.
            if let Some(fields) = item.as_object_mut().filter(|_| !call.id_is_original) {
                fields.shift_remove("id");
            }
            item
        }
        Piece::Opaque(value) => (*value).clone(),
    }
}

fn result(result: &CallResult) -> Value {
    let output = if result.images.is_empty() {
        json!(result.text)
    } else {
        let images = result.images.iter().map(|image| json!({"type": "input_image", "image_url": image.data_url()}));
        std::iter::once(json!({"type": "input_text", "text": result.text})).chain(images).collect()
    };
    json!({"type": "function_call_output", "call_id": result.id, "output": output})
}

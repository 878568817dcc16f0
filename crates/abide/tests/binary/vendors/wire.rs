//! The three wire formats, as far as the scripted model needs them.

use serde_json::{Value, json};

/// What every reply reports, so that a test can tell a lost or doubled count.
pub const INPUT_TOKENS: u64 = 1000;
pub const OUTPUT_TOKENS: u64 = 10;

#[derive(Clone, Copy)]
pub enum Wire {
    Messages,
    Responses,
    Chat,
}

/// A piece of a history.
#[derive(Clone)]
pub enum Part {
    Told(String),
    Said,
    /// With the call's id.
    Called(String),
}

fn each(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn words(content: &Value) -> String {
    match content {
        Value::String(text) => text.clone(),
        Value::Array(blocks) => Vec::from_iter(blocks.iter().map(words)).join("\n"),
        Value::Object(block) => {
            ["text", "content", "output"].iter().filter_map(|at| block.get(*at)).map(words).collect()
        }
        _ => String::new(),
    }
}

fn events(all: impl IntoIterator<Item = Value>) -> String {
    all.into_iter().map(|event| format!("event: {}\ndata: {event}\n\n", event["type"].as_str().unwrap())).collect()
}

impl Wire {
    pub fn parts(self, body: &Value) -> Vec<Part> {
        let called = |id: &Value| Part::Called(id.as_str().unwrap_or_default().into());
        let mut parts = Vec::new();
        for item in each(&body[if matches!(self, Self::Responses) { "input" } else { "messages" }]) {
            if item["type"] == "function_call" || item["type"] == "custom_tool_call" {
                parts.push(called(&item["call_id"]));
            } else if item["role"] == "assistant" {
                parts.push(Part::Said);
                let uses = each(&item["content"]).filter(|block| block["type"] == "tool_use");
                parts.extend(uses.chain(each(&item["tool_calls"])).map(|call| called(&call["id"])));
            } else if !(matches!(self, Self::Chat) && item["role"] == "system") {
                parts.push(Part::Told(words(item)));
            }
        }
        parts
    }

    pub fn text(self, request: &Value, id: &str, text: &str) -> String {
        match self {
            Self::Messages => {
                let (block, delta) = (json!({"type": "text", "text": ""}), json!({"type": "text_delta", "text": text}));
                message(request, id, block, delta, "end_turn")
            }
            Self::Responses => {
                let content = json!([{"type": "output_text", "text": text, "annotations": []}]);
                response(
                    id,
                    json!({"type": "message", "id": format!("msg_{id}"), "role": "assistant", "content": content}),
                )
            }
            Self::Chat => completion(request, id, json!({"role": "assistant", "content": text}), "stop"),
        }
    }

    pub fn call(self, request: &Value, id: &str, tool: &str, arguments: &Value) -> String {
        let arguments = arguments.to_string();
        match self {
            Self::Messages => {
                let block = json!({"type": "tool_use", "id": format!("toolu_{id}"), "name": tool, "input": {}});
                message(request, id, block, json!({"type": "input_json_delta", "partial_json": arguments}), "tool_use")
            }
            Self::Responses => {
                let (namespace, name) = tool.split_once('/').map_or((None, tool), |(space, name)| (Some(space), name));
                let item = json!({
                    "type": "function_call", "id": format!("fc_{id}"), "call_id": format!("call_{id}"),
                    "namespace": namespace, "name": name, "arguments": arguments,
                });
                response(id, item)
            }
            Self::Chat => {
                let function = json!({"name": tool, "arguments": arguments});
                let call = json!({"index": 0, "id": format!("call_{id}"), "type": "function", "function": function});
                completion(request, id, json!({"role": "assistant", "tool_calls": [call]}), "tool_calls")
            }
        }
    }
}

fn message(request: &Value, id: &str, block: Value, delta: Value, stop: &str) -> String {
    let message = json!({
        "id": format!("msg_{id}"), "type": "message", "role": "assistant", "model": request["model"], "content": [],
        "stop_reason": null, "usage": {"input_tokens": INPUT_TOKENS, "output_tokens": 1},
    });
    events([
        json!({"type": "message_start", "message": message}),
        json!({"type": "content_block_start", "index": 0, "content_block": block}),
        json!({"type": "content_block_delta", "index": 0, "delta": delta}),
        json!({"type": "content_block_stop", "index": 0}),
        json!({"type": "message_delta", "delta": {"stop_reason": stop}, "usage": {"output_tokens": OUTPUT_TOKENS}}),
        json!({"type": "message_stop"}),
    ])
}

fn response(id: &str, item: Value) -> String {
    let id = format!("resp_{id}");
    let usage = json!({
        "input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS, "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS,
    });
    events([
        json!({"type": "response.created", "response": {"id": id}}),
        json!({"type": "response.output_item.added", "output_index": 0, "item": item}),
        json!({"type": "response.output_item.done", "output_index": 0, "item": item}),
        json!({"type": "response.completed", "response": {"id": id, "status": "completed", "usage": usage}}),
    ])
}

fn completion(request: &Value, id: &str, delta: Value, finish: &str) -> String {
    let usage = json!({
        "prompt_tokens": INPUT_TOKENS, "completion_tokens": OUTPUT_TOKENS, "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS,
    });
    let chunk = json!({
        "id": id, "object": "chat.completion.chunk", "model": request["model"], "usage": usage,
        "choices": [{"index": 0, "delta": delta, "finish_reason": finish}],
    });
    format!("data: {chunk}\n\ndata: [DONE]\n\n")
}

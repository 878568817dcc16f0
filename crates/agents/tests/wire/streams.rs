//! Scripted streams in each wire format.

use abide_agents::Api;
use serde_json::{Value, json};

pub fn recording(name: &str) -> String {
    std::fs::read_to_string(format!("{}/tests/recordings/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

/// llama-server's stream of one `write_file` call. `variant` is empty or `.truncated`.
pub fn recorded_call(api: Api, variant: &str) -> String {
    let name = match api {
        Api::OpenaiChat => "chat_completions",
        Api::OpenaiResponses => "responses",
        Api::Anthropic => "anthropic_messages",
    };
    recording(&format!("{name}{variant}.sse"))
}

pub fn sse(events: impl IntoIterator<Item = Value>) -> String {
    events.into_iter().map(|event| format!("data: {event}\n\n")).collect()
}

pub fn chat_delta(delta: Value) -> Value {
    json!({"choices": [{"index": 0, "delta": delta}]})
}

pub fn chat(deltas: impl IntoIterator<Item = Value>, finish: &str) -> String {
    let end = json!({"choices": [{"index": 0, "delta": {}, "finish_reason": finish}]});
    sse(deltas.into_iter().map(chat_delta).chain([end])) + "data: [DONE]\n\n"
}

/// A Chat stream with one piece of a call in each event.
pub fn chat_calls(pieces: impl IntoIterator<Item = Value>, finish: &str) -> String {
    chat(pieces.into_iter().map(|piece| json!({"tool_calls": [piece]})), finish)
}

/// `end` is the last event's response, without its output.
pub fn responses(items: &[Value], mut end: Value) -> String {
    let events = items.iter().enumerate().flat_map(|(index, item)| {
        let added = json!({"type": item["type"], "encrypted_content": "PARTIAL"});
        [
            json!({"type": "response.output_item.added", "output_index": index, "item": added}),
            json!({"type": "response.output_item.done", "output_index": index, "item": item}),
        ]
    });
    end["output"] = items.into();
    sse(events.chain([json!({"type": format!("response.{}", end["status"].as_str().unwrap()), "response": end})]))
}

/// Each block is its start and its deltas.
pub fn anthropic(blocks: &[(Value, Vec<Value>)], stop_reason: &str) -> String {
    let mut events = vec![json!({"type": "message_start", "message": {}})];
    for (index, (start, deltas)) in blocks.iter().enumerate() {
        events.push(json!({"type": "content_block_start", "index": index, "content_block": start}));
        events
            .extend(deltas.iter().map(|delta| json!({"type": "content_block_delta", "index": index, "delta": delta})));
        events.push(json!({"type": "content_block_stop", "index": index}));
    }
    events.push(json!({"type": "message_delta", "delta": {"stop_reason": stop_reason}}));
    events.push(json!({"type": "message_stop"}));
    sse(events)
}

/// A whole reply of text, without usage.
pub fn text(api: Api, text: &str) -> String {
    match api {
        Api::OpenaiChat => chat([json!({"content": text})], "stop"),
        Api::OpenaiResponses => {
            let item = json!({"type": "message", "content": [{"type": "output_text", "text": text}]});
            responses(&[item], json!({"status": "completed"}))
        }
        Api::Anthropic => anthropic(
            &[(json!({"type": "text", "text": ""}), vec![json!({"type": "text_delta", "text": text})])],
            "end_turn",
        ),
    }
}

/// A whole reply of one call. Anthropic's arguments come as a delta if they are text.
pub fn one_call(api: Api, tool: &str, arguments: Value) -> String {
    match api {
        Api::OpenaiChat => chat_calls([json!({"id": "a", "function": {"name": tool, "arguments": arguments}})], "stop"),
        Api::OpenaiResponses => {
            let item = json!({"type": "function_call", "call_id": "a", "name": tool, "arguments": arguments});
            responses(&[item], json!({"status": "completed"}))
        }
        Api::Anthropic => {
            let start = |input| json!({"type": "tool_use", "id": "a", "name": tool, "input": input});
            let block = match arguments {
                Value::String(text) => {
                    (start(json!({})), vec![json!({"type": "input_json_delta", "partial_json": text})])
                }
                object => (start(object), vec![]),
            };
            anthropic(&[block], "end_turn")
        }
    }
}

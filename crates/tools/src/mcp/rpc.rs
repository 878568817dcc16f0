//! The JSON-RPC messages of both transports.

use serde_json::{Value, json};

/// Keeps a server from filling abide's memory, or one result from filling the store.
pub const MAX_MESSAGE_BYTES: usize = 16 << 20;

pub fn too_large() -> String {
    format!("the server sent a message of over {} MiB", MAX_MESSAGE_BYTES >> 20)
}

pub fn request(id: u64, method: &str, params: Value) -> Value {
    json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params})
}

pub fn notification(method: &str, params: Value) -> Value {
    json!({"jsonrpc": "2.0", "method": method, "params": params})
}

/// The request that a message answers. A server numbers its own requests independently.
pub fn answered(message: &Value) -> Option<u64> {
    message["id"].as_u64().filter(|_| message.get("result").or(message.get("error")).is_some())
}

/// What to send back, if the message is a request. abide offers a server nothing, but must not leave it waiting.
pub fn reply_to(message: &Value) -> Option<Value> {
    let id = message.get("id")?;
    Some(match message["method"].as_str()? {
        "ping" => json!({"jsonrpc": "2.0", "id": id, "result": {}}),
        _ => json!({"jsonrpc": "2.0", "id": id, "error": {"code": -32601, "message": "Method not found"}}),
    })
}

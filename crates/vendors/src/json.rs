//! Reading a program's messages, in which any field may be missing or of another type.

use serde_json::Value;

/// JSON-RPC's code for a request that abide does not know.
pub const METHOD_NOT_FOUND: i64 = -32601;

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

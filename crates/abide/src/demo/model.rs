//! The demo's scripted model: it gives fixed replies over the real wire format.

use anyhow::Result;
use axum::Json;
use axum::http::header;
use serde_json::{Value, json};

/// Each command appends a line, so the file counts how often it really ran.
pub const EFFECTS: [&str; 3] = ["invoice", "deploy", "email"];
pub const EFFECTS_FILE: &str = "effects.txt";

fn reply(step: usize) -> Value {
    let command = match step {
        0 => format!("echo invoice >> {EFFECTS_FILE}"),
        1 => format!("echo deploy >> {EFFECTS_FILE}; sleep 4; echo deployed"),
        2 => format!("echo email >> {EFFECTS_FILE}"),
        _ => return json!({"content": "The invoice is filed, the release is deployed, and the email is sent."}),
    };
    let function = json!({"name": "shell", "arguments": json!({"command": command}).to_string()});
    json!({"tool_calls": [{"index": 0, "id": format!("demo_{step}"), "type": "function", "function": function}]})
}

/// Serves the script on loopback, and returns its base URL.
pub async fn serve() -> Result<String> {
    let answer = async |Json(request): Json<Value>| {
        let step =
            request["messages"].as_array().into_iter().flatten().filter(|message| message["role"] == "tool").count();
        let chunk = json!({"choices": [{"index": 0, "delta": reply(step), "finish_reason": "stop"}]});
        ([(header::CONTENT_TYPE, "text/event-stream")], format!("data: {chunk}\n\ndata: [DONE]\n\n"))
    };
    listen(axum::routing::post(answer)).await
}

/// Returns the base URL.
pub async fn listen(answer: axum::routing::MethodRouter) -> Result<String> {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    let url = format!("http://{}/v1", listener.local_addr()?);
    tokio::spawn(axum::serve(listener, axum::Router::new().route("/v1/chat/completions", answer)).into_future());
    Ok(url)
}

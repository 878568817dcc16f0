//! What opencode's errors mean.

use abide_core::{Failure, FailureKind};
use serde_json::Value;

use super::FACTS;

const NO_CREDIT: [&str; 4] = ["insufficient_quota", "credit balance", "insufficient credit", "insufficient balance"];

/// A failure that a login or another model would mend.
pub fn unusable(cause: &str) -> Failure {
    let advice = format!("Run `{}` to log in, and `opencode models` to see the models it can use.", FACTS.log_in);
    Failure::new(FailureKind::Setting, format!("{}. {advice}", cause.trim_end_matches('.')))
}

/// The first line, since a stack trace may follow.
pub fn words(error: &Value) -> String {
    let said = error["data"]["message"].as_str().or(error["name"].as_str()).unwrap_or_default();
    format!("opencode failed: {:.1000}", said.lines().next().unwrap_or_default())
}

/// The error of a reply, which opencode has already tried again if it thought that worthwhile.
pub fn of_reply(error: &Value) -> Failure {
    let (data, message) = (&error["data"], words(error));
    let evidence = format!("{message} {}", data["responseBody"]).to_lowercase();
    let kind = match (error["name"].as_str().unwrap_or_default(), data["statusCode"].as_u64()) {
        (_, Some(402)) => FailureKind::OutOfCredit,
        _ if NO_CREDIT.iter().any(|phrase| evidence.contains(phrase)) => FailureKind::OutOfCredit,
        ("ProviderAuthError", _) | (_, Some(401 | 403 | 404)) => return unusable(&message),
        (_, Some(429)) => FailureKind::Limited,
        (_, Some(408 | 409 | 500..)) => FailureKind::Transient,
        ("APIError", None) if evidence.contains("connect") => FailureKind::Network,
        ("ContextOverflowError" | "ContentFilterError" | "MessageOutputLengthError", _) | (_, Some(400..)) => {
            FailureKind::Rejected
        }
        _ => FailureKind::Transient,
    };
    Failure::new(kind, message)
}

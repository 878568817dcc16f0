//! What Codex's errors mean for a job.

use abide_core::{Failure, FailureKind, Happening};
use abide_engine::ports::Output;
use jiff::Timestamp;
use serde_json::Value;

use super::Codex;
use crate::json::text;
use crate::lines::Protocol;

const MISSING_VARIABLE: &str = "Missing environment variable";

/// It could not open the session. Only the words tell the causes apart.
pub(super) fn at_start(error: &str) -> Happening<Output> {
    if error.contains("no rollout found") || error.contains("invalid session id") {
        return Happening::NoSession { cause: error.into() };
    }
    Happening::TurnEnded(Err(if error.contains("active writer") {
        // The session is sound, so the request must not be begun afresh.
        let message = format!("Another Codex has this session open ({error}). Close that one.");
        Failure::new(FailureKind::Transient, message)
    } else {
        let tested = Codex::FACTS.tested;
        let message = format!("Codex could not start: {error}. Check its settings, and that it is {tested} or newer.");
        Failure::new(FailureKind::Setting, message)
    }))
}

pub(super) fn of_turn(error: &Value, resets_at: Option<i64>) -> Failure {
    // While it retries, the message only counts the tries.
    let details = error["additionalDetails"].as_str().filter(|details| !details.is_empty());
    let mut message = match (error["message"].as_str(), details) {
        (Some(count), Some(details)) if count.starts_with("Reconnecting") => details.to_owned(),
        (Some(message), Some(details)) => format!("{message} ({details})"),
        (message, _) => message.unwrap_or("Codex gave no reason.").to_owned(),
    };
    let code = code(error);
    let kind = kind(code, status(error), &message);
    if code == "unauthorized" || status(error) == Some(401) {
        message = format!("{message}. Run `{}`, or check the key of its model provider.", Codex::FACTS.log_in);
    }
    if message.contains(MISSING_VARIABLE) {
        message = format!("{message} If the server has it, list it in the agent's `pass_env`.");
    }
    let resets_at = resets_at.filter(|_| kind == FailureKind::Limited && code == "usageLimitExceeded");
    Failure { retry_at: resets_at.and_then(|at| Timestamp::from_second(at).ok()), ..Failure::new(kind, message) }
}

fn kind(code: &str, status: Option<u64>, message: &str) -> FailureKind {
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| message.contains(phrase));
    match (code, status) {
        // An empty account has the same code as a full window, but waiting does not refill it.
        ("usageLimitExceeded", _) if says(&["Quota exceeded", "out of credits", "spend cap"]) => {
            FailureKind::OutOfCredit
        }
        ("apiKeySpendLimitExceeded" | "projectSpendLimitExceeded" | "organizationSpendLimitExceeded", _)
        | (_, Some(402)) => FailureKind::OutOfCredit,
        ("usageLimitExceeded" | "rateLimitExceeded", _) | (_, Some(429)) => FailureKind::Limited,
        ("unauthorized" | "modelNotFound", _) | (_, Some(401 | 403 | 404)) => FailureKind::Setting,
        ("serverOverloaded" | "internalServerError" | "flexUnavailable" | "policyCapacityUnavailable", _)
        | (_, Some(408 | 500..)) => FailureKind::Transient,
        ("httpConnectionFailed" | "responseStreamConnectionFailed", None) => FailureKind::Network,
        ("responseStreamDisconnected" | "responseTooManyFailedAttempts", None) => FailureKind::Transient,
        ("other", _) if says(&[MISSING_VARIABLE]) => FailureKind::Setting,
        ("other", _) if says(&["stream disconnected", "timed out"]) => FailureKind::Transient,
        _ => FailureKind::Rejected,
    }
}

/// A code is a string, or the only key of an object.
fn code(error: &Value) -> &str {
    let info = &error["codexErrorInfo"];
    info.as_object().and_then(|info| info.keys().next()).map_or(text(info), String::as_str)
}

pub(super) fn status(error: &Value) -> Option<u64> {
    error["codexErrorInfo"][code(error)]["httpStatusCode"].as_u64()
}

/// The error of a usage limit has the time only as prose. It comes as a number just before, with the windows.
pub(super) fn resets_at(limits: &Value, before: Option<i64>) -> Option<i64> {
    let windows = [&limits["primary"], &limits["secondary"]];
    if windows.iter().all(|window| window.is_null()) {
        return before;
    }
    let full = windows.into_iter().filter(|window| window["usedPercent"].as_f64().is_some_and(|used| used >= 100.0));
    full.filter_map(|window| window["resetsAt"].as_i64()).max()
}

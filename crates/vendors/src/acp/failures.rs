//! What an error or a stop reason means for the job.

use abide_core::{Failure, FailureKind, Happening};
use abide_engine::ports::Output;
use serde_json::Value;

use super::{Request, clip};
use crate::json::text;

const AUTH_REQUIRED: i64 = -32000;
const INTERNAL_ERROR: i64 = -32603;

/// An error's data can hold a whole request or a stack trace.
const DETAIL_BYTES: usize = 1000;

/// The protocol has a code only for a missing login, so the rest is told by the words of agents and their providers.
/// They are compared in lower case, without spaces or punctuation.
const SIGNS: &[(FailureKind, &[&str])] = &[
    (FailureKind::OutOfCredit, &["creditbalance", "insufficientquota", "insufficientcredit", "billingerror"]),
    (FailureKind::Limited, &["ratelimit", "usagelimit", "toomanyrequests", "resourceexhausted"]),
    (FailureKind::Setting, &["unauthorized", "authenticationfailed", "invalidapikey", "incorrectapikey"]),
    (FailureKind::Rejected, &["contextoverflow", "contextwindow", "contextlength", "promptistoolong"]),
    (FailureKind::Network, &["econnrefused", "getaddrinfo", "connectionerror", "cannotconnect", "unabletoconnect"]),
];

pub(super) fn of(error: &Value, log_in: &str) -> Failure {
    let words = words(error);
    let letters: String = words.chars().filter(char::is_ascii_alphanumeric).collect::<String>().to_ascii_lowercase();
    let signed = SIGNS.iter().find(|(_, signs)| signs.iter().any(|sign| letters.contains(sign)));
    let kind = match (signed, error["code"].as_i64()) {
        (_, Some(429)) => FailureKind::Limited,
        (None, Some(AUTH_REQUIRED)) => FailureKind::Setting,
        (Some((kind, _)), _) => *kind,
        (None, Some(INTERNAL_ERROR)) => FailureKind::Transient,
        (None, _) => FailureKind::Rejected,
    };
    if kind != FailureKind::Setting {
        return Failure::new(kind, format!("The program reported an error: {words}"));
    }
    let ways = if log_in.is_empty() { String::new() } else { format!(" It suggests: {log_in}") };
    let advice = "Log in with the program itself, or give it its key through the agent's `pass_env`.";
    Failure::new(kind, format!("The program is not logged in ({words}). {advice}{ways}"))
}

pub(super) fn at_opening(request: Request, error: &Value, log_in: &str) -> Happening<Output> {
    let failure = of(error, log_in);
    let advice = match (failure.kind, request) {
        (FailureKind::Setting | FailureKind::Limited | FailureKind::Network | FailureKind::OutOfCredit, _) => {
            return Happening::TurnEnded(Err(failure));
        }
        // opencode calls an unknown session an internal error, so the code tells nothing.
        (_, Request::Resume) => return Happening::NoSession { cause: words(error) },
        (_, Request::Choice) => "Check the agent's `model`.",
        _ => "Check the agent's `command`, and that its `writable` lists the folders where the program keeps its data.",
    };
    let message = format!("The program could not set up a session ({}). {advice}", words(error));
    Happening::TurnEnded(Err(Failure::new(FailureKind::Setting, message)))
}

pub(super) fn of_stop(reason: &str) -> Option<Failure> {
    let (kind, message) = match reason {
        "max_tokens" => (FailureKind::Rejected, "The program stopped at its limit of tokens. Ask for less at a time."),
        "max_turn_requests" => {
            (FailureKind::Rejected, "The program stopped at its limit of requests in a turn. Ask for less at a time.")
        }
        "refusal" => (FailureKind::Rejected, "The model refused to go on. Change the request."),
        "cancelled" => (FailureKind::Transient, "The program cancelled the turn by itself."),
        _ => return None,
    };
    Some(Failure::new(kind, message))
}

fn words(error: &Value) -> String {
    let message = clip(error["message"].as_str().unwrap_or(text(error)), DETAIL_BYTES);
    match &error["data"] {
        Value::Null => message,
        data => format!("{message} {}", clip(&data.to_string(), DETAIL_BYTES)),
    }
}

//! Why a turn of Claude Code's failed.

use abide_core::{Failure, FailureKind};
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::launch::FACTS;
use crate::json::text;

/// A longer wait is abide's to sit out, so that the job says why it is not moving and the wait survives the process.
const LONGEST_RETRY: SignedDuration = SignedDuration::from_secs(60);

/// A retry may renew a login. Left alone, it would try a wrong key for minutes.
const LOGIN_ATTEMPTS: u64 = 3;

/// What came before the `result`, which names neither the kind of error nor when a limit ends.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Signs {
    /// The `error` of the main agent's last message.
    pub error: String,
    resets_at: Option<Timestamp>,
}

impl Signs {
    pub fn limit(&mut self, info: &Value) {
        let reached = info["status"] == "rejected" && info["isUsingOverage"] != true;
        self.resets_at = info["resetsAt"].as_i64().filter(|_| reached).and_then(|at| Timestamp::from_second(at).ok());
    }

    pub fn failure(&self, result: &Value) -> Failure {
        let kind = match (self.error.as_str(), result["api_error_status"].as_u64()) {
            _ if result["startup_failure_reason"].is_string() => FailureKind::Setting,
            // The job's own limit then stops it. If that was raised meanwhile, the next process gets the new one.
            _ if result["subtype"] == "error_max_budget_usd" => FailureKind::Transient,
            ("authentication_failed", _) | (_, Some(401)) => return no_login(&words(result)),
            ("billing_error", _) | (_, Some(402)) => FailureKind::OutOfCredit,
            ("rate_limit", _) | (_, Some(429)) => FailureKind::Limited,
            ("oauth_org_not_allowed" | "account_on_hold" | "verification_required", _)
            | ("model_not_found" | "cloud_credential_error", _)
            | (_, Some(403 | 404)) => FailureKind::Setting,
            _ if result["api_error"] == "connection_failed" => FailureKind::Network,
            (_, Some(408 | 409 | 500..)) => FailureKind::Transient,
            ("invalid_request", _) | (_, Some(400..)) => FailureKind::Rejected,
            _ => match text(&result["terminal_reason"]) {
                "prompt_too_long" | "blocking_limit" | "rapid_refill_breaker" | "image_error" => FailureKind::Rejected,
                _ => FailureKind::Transient,
            },
        };
        let retry_at = self.resets_at.filter(|_| kind == FailureKind::Limited);
        Failure { retry_at, ..Failure::new(kind, format!("Claude Code says: {}", words(result))) }
    }
}

pub fn words(result: &Value) -> String {
    let errors = result["errors"].as_array().into_iter().flatten();
    let said: Vec<_> = errors.chain([&result["result"]]).map(text).filter(|words| !words.is_empty()).collect();
    if said.is_empty() { text(&result["subtype"]).into() } else { said.join(" ") }
}

/// A warning if the program is left to retry, and otherwise the failure that ends its turn.
pub fn retry(retry: &Value) -> Result<String, Failure> {
    let cause = match retry["error_status"].as_u64() {
        Some(status) => format!("status {status} ({})", text(&retry["error"])),
        None => "no answer".into(),
    };
    let attempt = retry["attempt"].as_u64().unwrap_or_default();
    let delay = SignedDuration::from_millis(retry["retry_delay_ms"].as_f64().unwrap_or_default() as i64);
    if retry["error"] == "authentication_failed" && attempt >= LOGIN_ATTEMPTS {
        return Err(no_login(&cause));
    }
    let message = format!("Claude Code got {cause} from its provider");
    if delay <= LONGEST_RETRY {
        return Ok(format!("{message}, and tries again (retry {attempt})."));
    }
    let kind = if retry["error"] == "rate_limit" { FailureKind::Limited } else { FailureKind::Transient };
    let retry_at = text(&retry["written_at"]).parse::<Timestamp>().and_then(|now| now.checked_add(delay)).ok();
    Err(Failure { retry_at, ..Failure::new(kind, format!("{message}.")) })
}

fn no_login(cause: &str) -> Failure {
    let message = format!("Claude Code has no login that works ({cause}). Run `{}`.", FACTS.log_in);
    Failure::new(FailureKind::Setting, message)
}

//! What a server's error means. Statuses are not enough: a missing credit is a 400, 402 or 429, by provider.

use abide_core::{Failure, FailureKind};
use jiff::Timestamp;
use reqwest::header::HeaderMap;
use serde_json::Value;

use crate::KeySource;
use crate::retry_at::retry_at;
use crate::target::Target;

const NO_CREDIT: &[&str] = &[
    "insufficient_quota", // OpenAI. Gemini words a mere rate limit the same way, but has another code.
    "billing_hard_limit", // OpenAI
    "billing_error",      // Anthropic
    "credit balance is too low", // Anthropic
    "credits are depleted", // Gemini
    "payment_required",   // OpenRouter
    "key limit exceeded", // OpenRouter
    "insufficient credit",
    "insufficient balance",
];

const WRONG_KEY: &[&str] = &[
    "authentication_error", // Anthropic, llama.cpp
    "invalid_api_key",      // OpenAI
    "api_key_invalid",      // Gemini, with status 400
    "api key not valid",
    "pass a valid api key",
];

const LIMITED: &[&str] = &[
    "rate_limit",         // Anthropic, OpenAI, OpenRouter
    "resource_exhausted", // Gemini
    "api usage limits",   // Anthropic's monthly limit, with status 400
];

const OVERFLOW: &[&str] = &[
    "prompt is too long",                   // Anthropic
    "exceed context limit",                 // Anthropic, counting max_tokens
    "context_length_exceeded",              // OpenAI, OpenRouter
    "exceeds the context window",           // OpenAI
    "maximum context length",               // OpenRouter, vLLM, Mistral
    "maximum model length",                 // vLLM
    "exceeds the maximum number of tokens", // Gemini
    "exceed_context_size_error",            // llama.cpp
    "exceeds the available context size",   // llama.cpp behind another server
    "context size has been exceeded",       // llama.cpp, in mid-reply
    "prompt too long",                      // Ollama
    "greater than the context length",      // LM Studio
    "input is too long",                    // Bedrock
    "maximum prompt length",                // xAI
    "reduce the length of the messages",    // Groq
];

/// OpenAI's rate limit for a request that is larger than a whole minute's allowance. Waiting never helps.
const OVER_ALLOWANCE: &[&str] = &["request too large for"];

const UNUSABLE_MODEL: &[&str] = &[
    "model_not_found",         // OpenAI
    "not_found_error",         // Anthropic
    "not a valid model id",    // OpenRouter, with status 400
    "does not support tools",  // Ollama
    "requires --jinja",        // llama.cpp
    "enable-auto-tool-choice", // vLLM
];

const NO_IMAGES: &[&str] = &[
    "image",
    "multimodal",
    "multi-modal",
    "output of tool call should be", // llama.cpp, in the Responses format
];

const DECLINED: &[&str] = &["invalid_prompt", "policy_violation", "bio_policy", "flagged"];

/// An error from a server: a response that is not a 200, or an event in a stream.
pub struct Complaint {
    status: Option<u16>,
    headers: HeaderMap,
    /// The error object, out of its wrappers; or the body as a string, if it was not JSON.
    error: Value,
    words: String,
    /// The words and the error's codes, in lower case.
    evidence: String,
}

impl Complaint {
    pub fn from_response(status: u16, headers: HeaderMap, body: &[u8]) -> Self {
        let body = serde_json::from_slice(body).unwrap_or_else(|_| Value::from(String::from_utf8_lossy(body)));
        Self { status: Some(status), headers, ..Self::from_event(&body) }
    }

    pub fn from_event(event: &Value) -> Self {
        // Gemini puts its error in a list.
        let outer = event.get(0).unwrap_or(event);
        let error = outer.get("error").filter(|error| error.is_object()).unwrap_or(outer);
        let said = [error, &error["message"], &error["error"], &error["detail"]].into_iter().find_map(Value::as_str);
        let mut words = said.map_or_else(|| error.to_string(), str::to_owned);
        // OpenRouter says only "Provider returned error", and passes the cause on here.
        if let Some(upstream) = error["metadata"]["raw"].as_str() {
            words = format!("{words}: {upstream}");
        }
        let reasons = error["details"].as_array().into_iter().flatten().map(|detail| &detail["reason"]);
        let codes = [&error["type"], &error["code"], &error["status"], &error["metadata"]["error_type"]];
        let evidence: Vec<_> = codes.into_iter().chain(reasons).filter_map(Value::as_str).chain([&*words]).collect();
        Self {
            status: error["code"]
                .as_u64()
                .and_then(|code| code.try_into().ok())
                .filter(|code| (400..600).contains(code)),
            headers: HeaderMap::new(),
            error: error.clone(),
            evidence: evidence.join(" ").to_lowercase(),
            words,
        }
    }

    pub fn words(&self) -> &str {
        &self.words
    }

    fn says(&self, phrases: &[&str]) -> bool {
        phrases.iter().any(|phrase| self.evidence.contains(phrase))
    }

    fn has_status(&self, statuses: &[u16]) -> bool {
        self.status.is_some_and(|status| statuses.contains(&status))
    }

    /// Whether the model takes no images, or not these. llama.cpp says so with a 500, and OpenRouter with a 404.
    pub fn is_about_images(&self) -> bool {
        self.has_status(&[400, 404, 415, 422, 500]) && self.says(NO_IMAGES) && !self.says(OVERFLOW)
    }

    pub fn into_failure(self, target: &Target) -> Failure {
        let (kind, advice) = self.judge(target);
        let name = &target.provider.name;
        let mut message = match self.status {
            Some(status) => format!("{name} answered {status}"),
            None => format!("{name} reported an error"),
        };
        let words = target.quote(&self.words);
        if !words.is_empty() {
            message = format!("{message}: {}", words.trim_end_matches('.'));
        }
        let message = format!("{message}. {advice}").trim_end().to_owned();
        let retry_at = match kind {
            FailureKind::Limited | FailureKind::Transient => {
                retry_at(&self.headers, &self.error, &self.words, Timestamp::now())
            }
            _ => None,
        };
        // A 503 or a 529 turns a request away. Any other server error, or a timeout, can come after the model began.
        let cut =
            kind == FailureKind::Transient && matches!(self.status, Some(408 | 499..)) && !self.has_status(&[503, 529]);
        Failure { retry_at, cut, ..Failure::new(kind, message) }
    }

    fn judge(&self, target: &Target) -> (FailureKind, String) {
        let name = &target.provider.name;
        let limited = self.has_status(&[429]) || self.says(LIMITED);
        if self.has_status(&[402]) || self.says(NO_CREDIT) {
            (FailureKind::OutOfCredit, format!("Add credit to the account at {name}, then resume the job."))
        } else if self.has_status(&[401]) || self.says(WRONG_KEY) {
            wrong_key(target)
        } else if self.has_status(&[413]) || self.says(if limited { OVER_ALLOWANCE } else { OVERFLOW }) {
            (FailureKind::Overflow, "The conversation is too long for the model.".into())
        } else if limited {
            (FailureKind::Limited, String::new())
        } else if self.says(DECLINED) {
            (FailureKind::Rejected, String::new())
        } else if self.has_status(&[403]) || self.says(&["permission_error"]) {
            let source = target.provider.key.describe(name);
            (FailureKind::Setting, format!("Check that the key in {source} may use `{}`.", target.model))
        } else if self.has_status(&[404, 405, 501]) || self.says(UNUSABLE_MODEL) {
            let (model, address) = (&target.model, target.address());
            let advice = format!(
                "Check that {name} serves `{model}` with tools, and that providers.{name}.base_url (most end in /v1) and api are right: \
                 the request went to {address}."
            );
            (FailureKind::Setting, advice)
        } else {
            match self.status {
                Some(300..400) => {
                    let advice =
                        format!("Redirects are not followed: set providers.{name}.base_url to the final address.");
                    (FailureKind::Setting, advice)
                }
                Some(408 | 409 | 425 | 499..) => (FailureKind::Transient, String::new()),
                None if !self.says(&["invalid_request", "invalid_image"]) => (FailureKind::Transient, String::new()),
                Some(_) | None => (FailureKind::Rejected, String::new()),
            }
        }
    }
}

fn wrong_key(target: &Target) -> (FailureKind, String) {
    let source = &target.provider.key;
    source.forget();
    let setting = source.describe(&target.provider.name);
    if target.key.as_ref().is_some_and(|key| key.remembered) {
        return (
            FailureKind::Transient,
            format!("The key in {setting} may have expired, so the command will run again."),
        );
    }
    let advice = match source {
        KeySource::None => format!("No key was sent: set {setting}."),
        KeySource::Env(_) => format!("The key came from {setting}: export the right one and run `abide restart`."),
        KeySource::File(_) | KeySource::Command(_) => format!("The key came from {setting}: correct it."),
    };
    (FailureKind::Setting, advice)
}

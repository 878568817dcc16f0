//! Codex.

use jiff::Timestamp;

use super::{Program, Reply, Request, test_scenarios};
use crate::rig::*;

pub struct Codex;

test_scenarios!(Codex);

impl Program for Codex {
    fn name(&self) -> &'static str {
        "codex"
    }

    fn executable(&self) -> &'static str {
        "@openai/codex-linux-x64/vendor/x86_64-unknown-linux-musl/bin/codex"
    }

    fn env(&self, _url: &str) -> Vec<(&'static str, String)> {
        vec![("OPENAI_API_KEY", "dummy-41010".into())]
    }

    fn home_files(&self, url: &str) -> Vec<(&'static str, String)> {
        let settings = json!({
            "model": "scripted",
            "model_provider": "scripted",
            "check_for_update_on_startup": false,
            "analytics": {"enabled": false},
            "feedback": {"enabled": false},
            "features": {"plugins": false, "apps": false},
            "model_providers": {"scripted": {
                "name": "scripted",
                "base_url": format!("{url}/v1"),
                "env_key": "OPENAI_API_KEY",
                "wire_api": "responses",
                "request_max_retries": 1,
                "stream_max_retries": 1,
            }},
        });
        vec![(".codex/config.toml", toml::to_string(&settings).unwrap())]
    }

    fn shell(&self, command: &str) -> Reply {
        Reply::call("exec_command", json!({"cmd": command, "yield_time_ms": 30_000}))
    }

    fn subagent(&self, task: &str) -> Reply {
        Reply::call("multi_agent_v1/spawn_agent", json!({"message": task}))
    }

    /// A command's call returns after half a minute at most, and the model has to ask for the rest.
    fn meanwhile(&self, request: &Request) -> Option<Reply> {
        let latest = request.latest();
        let (_, rest) = latest.split_once("Process running with session ID ")?;
        let session: u64 = rest.split_whitespace().next()?.parse().ok()?;
        Some(Reply::call("write_stdin", json!({"session_id": session, "chars": "", "yield_time_ms": 300_000})))
    }

    fn usage_limit(&self, resets_at: Timestamp) -> Reply {
        let headers = vec![
            ("retry-after", (resets_at.as_second() - Timestamp::now().as_second()).to_string()),
            ("x-codex-primary-used-percent", "100".into()),
            ("x-codex-primary-window-minutes", "300".into()),
            ("x-codex-primary-reset-at", resets_at.as_second().to_string()),
        ];
        let error = json!({"type": "usage_limit_reached", "message": "Usage limit reached", "resets_at": resets_at.as_second()});
        Reply::Error { status: 429, headers, body: json!({"error": error}) }
    }

    fn alone(&self) -> (&'static [&'static str], &'static str) {
        (&["exec", "--json", "--skip-git-repo-check"], "thread_id")
    }

    fn unknown_session(&self) -> &'static str {
        "019b5c7c-4d0a-7b7e-9a53-6f1f6a1c2d3e"
    }
}

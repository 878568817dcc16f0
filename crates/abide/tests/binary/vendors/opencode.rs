//! opencode.

use jiff::Timestamp;

use super::{Program, Reply, test_scenarios};
use crate::rig::*;

pub struct Opencode;

test_scenarios!(Opencode);

impl Program for Opencode {
    fn name(&self) -> &'static str {
        "opencode"
    }

    fn executable(&self) -> &'static str {
        "opencode-linux-x64/bin/opencode"
    }

    fn env(&self, _url: &str) -> Vec<(&'static str, String)> {
        let switches = [
            "OPENCODE_DISABLE_AUTOUPDATE",
            "OPENCODE_DISABLE_MODELS_FETCH",
            "OPENCODE_DISABLE_LSP_DOWNLOAD",
            "OPENCODE_DISABLE_DEFAULT_PLUGINS",
            "OPENCODE_DISABLE_SHARE",
        ];
        switches.map(|name| (name, "1".into())).into()
    }

    fn home_files(&self, url: &str) -> Vec<(&'static str, String)> {
        let model = json!({"tool_call": true, "limit": {"context": 200_000, "output": 8000}, "cost": {"input": 3, "output": 15}});
        let settings = json!({
            "model": "scripted/m",
            "small_model": "scripted/m",
            "enabled_providers": ["scripted"],
            "autoupdate": false,
            "share": "disabled",
            "provider": {"scripted": {
                "npm": "@ai-sdk/openai-compatible",
                "options": {"baseURL": format!("{url}/v1"), "apiKey": "dummy-41010"},
                "models": {"m": model},
            }},
        });
        // It tries to install its plugin package at each start.
        vec![(".config/opencode/opencode.json", settings.to_string()), (".npmrc", "offline=true\n".into())]
    }

    fn shell(&self, command: &str) -> Reply {
        Reply::call("bash", json!({"command": command, "description": "Work", "timeout": 600_000}))
    }

    fn subagent(&self, task: &str) -> Reply {
        Reply::call("task", json!({"description": task, "prompt": task, "subagent_type": "general"}))
    }

    fn usage_limit(&self, resets_at: Timestamp) -> Reply {
        let headers = vec![("retry-after", (resets_at.as_second() - Timestamp::now().as_second()).to_string())];
        let body = json!({"error": {"type": "rate_limit_error", "message": "Usage limit reached"}});
        Reply::Error { status: 429, headers, body }
    }

    fn alone(&self) -> (&'static [&'static str], &'static str) {
        (&["run", "--format", "json"], "sessionID")
    }

    fn unknown_session(&self) -> &'static str {
        "ses_0b5c7c1e4ffeAbCdEfGhIjKlMn"
    }
}

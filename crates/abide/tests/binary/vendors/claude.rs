//! Claude Code.

use jiff::Timestamp;

use super::{Program, Reply, test_scenarios};
use crate::rig::*;

pub struct Claude;

test_scenarios!(Claude);

impl Program for Claude {
    fn name(&self) -> &'static str {
        "claude"
    }

    fn executable(&self) -> &'static str {
        "@anthropic-ai/claude-code-linux-x64/claude"
    }

    fn env(&self, url: &str) -> Vec<(&'static str, String)> {
        vec![
            ("ANTHROPIC_BASE_URL", url.into()),
            ("ANTHROPIC_API_KEY", "dummy-41010".into()),
            ("CLAUDE_CODE_MAX_RETRIES", "2".into()),
            ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1".into()),
            ("DISABLE_TELEMETRY", "1".into()),
            ("DISABLE_AUTOUPDATER", "1".into()),
        ]
    }

    fn shell(&self, command: &str) -> Reply {
        Reply::call("Bash", json!({"command": command, "description": "Work", "timeout": 600_000}))
    }

    fn subagent(&self, task: &str) -> Reply {
        Reply::call("Agent", json!({"description": task, "prompt": task, "subagent_type": "general-purpose"}))
    }

    fn subscribe(&self, rig: &mut Rig) {
        rig.unset("agents.coder.env.ANTHROPIC_API_KEY");
        rig.set("agents.coder.env.CLAUDE_CODE_OAUTH_TOKEN", "dummy-41011");
    }

    fn usage_limit(&self, resets_at: Timestamp) -> Reply {
        let headers = vec![
            ("retry-after", (resets_at.as_second() - Timestamp::now().as_second()).to_string()),
            ("anthropic-ratelimit-unified-status", "rejected".into()),
            ("anthropic-ratelimit-unified-reset", resets_at.as_second().to_string()),
            ("anthropic-ratelimit-unified-representative-claim", "five_hour".into()),
        ];
        let body = json!({"type": "error", "error": {"type": "rate_limit_error", "message": "Usage limit reached"}});
        Reply::Error { status: 429, headers, body }
    }

    fn alone(&self) -> (&'static [&'static str], &'static str) {
        (&["-p", "--output-format", "stream-json", "--verbose"], "session_id")
    }

    fn unknown_session(&self) -> &'static str {
        "0b5c7c1e-4d0a-4b7e-9a53-6f1f6a1c2d3e"
    }
}

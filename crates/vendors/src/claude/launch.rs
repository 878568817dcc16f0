//! How Claude Code is started.

use std::path::PathBuf;

use abide_core::{Hash, builtin};
use abide_engine::ports::Exchange;
use serde_json::json;

use crate::driver::{Facts, Launch, Setting, TOOL_PATIENCE};

pub const FACTS: Facts = Facts {
    command: &["claude"],
    tested: "2.1.358",
    install: "npm install -g @anthropic-ai/claude-code",
    log_in: "claude auth login",
    // Not all of `CLAUDE_CODE_*`: a server started from inside Claude Code has that session's own variables.
    variables: &[
        "ANTHROPIC_*",
        "CLAUDE_CONFIG_DIR",
        "CLAUDE_CODE_OAUTH_TOKEN",
        "CLAUDE_CODE_USE_BEDROCK",
        "CLAUDE_CODE_USE_FOUNDRY",
        "CLAUDE_CODE_USE_VERTEX",
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC",
        "DISABLE_AUTOUPDATER",
        "DISABLE_ERROR_REPORTING",
        "DISABLE_TELEMETRY",
    ],
    reports_cost: true,
    leaves_at_end_of_input: true,
};

const ARGUMENTS: &[&str] = &[
    "--print",
    "--verbose",
    "--input-format=stream-json",
    "--output-format=stream-json",
    "--replay-user-messages",
    "--forward-subagent-text",
    "--permission-prompt-tool=stdio",
    "--permission-mode=default",
    // The first three wait for a person at a terminal. The others set timers, which end with the process.
    "--disallowed-tools=AskUserQuestion,EnterPlanMode,ExitPlanMode,CronCreate,CronDelete,CronList,ScheduleWakeup",
];

const SWITCHES: &[&str] = &[
    // It says when it is idle, which a `result` does not.
    "CLAUDE_CODE_EMIT_SESSION_STATE_EVENTS",
    // It saves a turn's first prompt before the `init` message, and a turn before its `result`.
    "CLAUDE_CODE_EAGER_FLUSH",
    // It says on stdout why it cannot start.
    "CLAUDE_CODE_STARTUP_FAILURE_RESULTS",
];

pub fn launch(exchange: &Exchange, setting: &Setting) -> Launch {
    let mut arguments: Vec<String> = ARGUMENTS.iter().map(|&argument| argument.into()).collect();
    // An ask rule outranks every allow rule, so a call that the hook missed or another hook rewrote is asked about too.
    let settings = json!({"permissions": {"ask": ["*"]}, "sandbox": {"autoAllowBashIfSandboxed": false}});
    arguments.push(format!("--settings={settings}"));
    let option = if exchange.session.is_some() { "--resume" } else { "--session-id" };
    arguments.push(format!("{option}={}", session(exchange)));
    arguments.extend(exchange.model.iter().map(|model| format!("--model={model}")));
    if !exchange.system.is_empty() {
        arguments.push(format!("--append-system-prompt={}", exchange.system));
    }
    if exchange.text_only {
        arguments.extend(["--tools=".into(), "--strict-mcp-config".into()]);
    } else if let Some(cost) = exchange.max_cost.filter(|&cost| cost > 0.0) {
        arguments.push(format!("--max-budget-usd={cost}"));
    }
    if let Some([command, args @ ..]) = exchange.tool_server.as_deref() {
        // Without `alwaysLoad`, the model would have to search for the tools before it knew of them.
        let server =
            json!({"command": command, "args": args, "timeout": TOOL_PATIENCE.as_millis(), "alwaysLoad": true});
        arguments.push(format!("--mcp-config={}", json!({"mcpServers": {builtin::SERVER: server}})));
    }
    let (folder, files) = match setting.variable("CLAUDE_CONFIG_DIR") {
        Some(folder) => (PathBuf::from(folder), Vec::new()),
        None => (setting.user_home.join(".claude"), vec![setting.user_home.join(".claude.json")]),
    };
    let env = SWITCHES.iter().map(|&name| (name.into(), "1".into())).collect();
    Launch { arguments, env, folders: vec![folder], files }
}

pub fn session(exchange: &Exchange) -> String {
    exchange.session.clone().unwrap_or_else(|| uuid(exchange, "session"))
}

/// The same whenever it is asked for, and different in each process, since a message whose id is in the session
/// already would be dropped.
pub fn uuid(exchange: &Exchange, name: &str) -> String {
    let hash = Hash::of(format!("{} {} {name}", exchange.job, exchange.process));
    let hex = hash.as_str();
    format!("{}-{}-4{}-8{}-{}", &hex[..8], &hex[8..12], &hex[12..15], &hex[15..18], &hex[18..30])
}

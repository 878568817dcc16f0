//! How a thread is begun or resumed, so that Codex asks abide before it acts.

use abide_core::{Ask, builtin};
use abide_engine::ports::Exchange;
use serde_json::{Value, json};

use crate::driver::TOOL_PATIENCE;

/// `settings` are the user's own, as Codex has merged them for the project.
pub(super) fn thread(exchange: &Exchange, settings: &Value) -> Value {
    let mut params = json!({
        "model": exchange.model,
        "approvalPolicy": "untrusted",
        "approvalsReviewer": "user",
        // Under this policy its own sandbox guards nothing: an approved command that the sandbox stops is run again
        // outside it, unasked, which repeats whatever the command had done by then.
        "sandbox": "danger-full-access",
        "config": overrides(exchange, settings),
    });
    if !exchange.system.is_empty() {
        // The parameter replaces the setting.
        let own = settings["developer_instructions"].as_str();
        params["developerInstructions"] =
            Vec::from_iter(own.into_iter().chain([&*exchange.system])).join("\n\n").into();
    }
    if let Some(session) = &exchange.session {
        params["threadId"] = session.as_str().into();
        params["excludeTurns"] = true.into();
        // A new thread works where the process does. Naming that folder would mark it as trusted in the user's
        // settings, and so start the MCP servers and obey the allow rules that the repository brings with it.
        params["cwd"] = json!(exchange.spec.dir);
    }
    params
}

fn overrides(exchange: &Exchange, settings: &Value) -> Value {
    let mut config = json!({
        // It does not ask about what is typed into a terminal, so one approved shell would let it run anything.
        "features.unified_exec_tty": false,
        // abide waits for the network itself, and says so.
        "features.unbounded_connection_retries": false,
        // A message would cut off the reply under way, whose tokens it then never reports.
        "features.instant_interrupt": false,
        // A goal begins turns by itself, after the job has been given its answer.
        "features.goals": false,
        "tools.experimental_request_user_input.enabled": false,
        "apps._default.default_tools_approval_mode": "prompt",
    });
    for table in ["apps", "plugins"] {
        for (name, entry) in entries(&settings[table]).filter(|(name, _)| !name.contains('.')) {
            prompt_for_all(&format!("{table}.{name}"), entry, &mut config);
        }
    }
    for (name, server) in entries(&settings["mcp_servers"]) {
        let key = format!("mcp_servers.{name}");
        prompt_for_all(&key, server, &mut config);
        config[format!("{key}.default_tools_approval_mode")] = "prompt".into();
        if exchange.text_only {
            config[format!("{key}.enabled")] = false.into();
        }
    }
    if let Some([command, args @ ..]) = exchange.tool_server.as_deref() {
        config[format!("mcp_servers.{}", builtin::SERVER)] = json!({
            "command": command,
            "args": args,
            // Otherwise the first turn may begin before the tools are there.
            "required": true,
            "startup_timeout_sec": 60,
            "tool_timeout_sec": TOOL_PATIENCE.as_secs(),
            "default_tools_approval_mode": "prompt",
        });
    }
    // It never asks about these.
    if exchange.text_only || exchange.spec.guard.ask == Ask::Always {
        config["web_search"] = "disabled".into();
        config["features.view_image"] = false.into();
        config["features.image_generation"] = false.into();
    }
    if exchange.text_only {
        for feature in ["shell_tool", "apps", "plugins", "sleep_tool"] {
            config[format!("features.{feature}")] = false.into();
        }
        // These leave no room for a subagent. `agents.enabled = false` would stay with the session for good.
        config["agents.max_depth"] = 0.into();
        config["features.multi_agent_v2.max_concurrent_threads_per_session"] = 1.into();
    }
    config
}

/// Overrides each approval mode in the settings under `key`.
fn prompt_for_all(key: &str, settings: &Value, config: &mut Value) {
    for (name, modes) in entries(&modes(settings).unwrap_or_default()) {
        config[format!("{key}.{name}")] = modes.clone();
    }
}

/// Only the approval modes of these settings, each changed to asking.
fn modes(settings: &Value) -> Option<Value> {
    let asking = |(name, value): (&String, &Value)| {
        let is_mode = name.ends_with("approval_mode") && value.is_string();
        Some((name.clone(), if is_mode { "prompt".into() } else { modes(value)? }))
    };
    let found: serde_json::Map<_, _> = entries(settings).filter_map(asking).collect();
    (!found.is_empty()).then(|| found.into())
}

fn entries(table: &Value) -> impl Iterator<Item = (&String, &Value)> {
    table.as_object().into_iter().flatten()
}

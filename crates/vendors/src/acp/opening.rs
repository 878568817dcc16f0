//! From the launch to a session that takes prompts.

use abide_core::{Happening, builtin};
use abide_engine::ports::Exchange;
use serde_json::{Value, json};

use super::{Acp, Request, clip, wrong_setting};
use crate::json::{list, text};
use crate::lines::Out;

const VERSION: u64 = 1;

/// A long list of ways to log in would be journaled at each step.
const LOG_IN_BYTES: usize = 300;

/// The usual id of the mode that asks before it acts. Claude's adapter starts in one that decides by itself.
const ASKING_MODE: &str = "default";

impl Acp {
    /// It offers no files, terminals or questions to the user, so the agent uses its own tools and asks in its answer.
    pub(super) fn initialize(&mut self, out: &mut Out) {
        let params = json!({
            "protocolVersion": VERSION,
            "clientInfo": {"name": "abide", "version": env!("CARGO_PKG_VERSION")},
            "clientCapabilities": {"subagents": {}, "session": {"compaction": {}, "notices": {}}},
        });
        self.request(Request::Initialize, "initialize", params, out);
    }

    pub(super) fn initialized(&mut self, exchange: &Exchange, result: &Value, out: &mut Out) {
        let version = &result["protocolVersion"];
        if *version != VERSION {
            let message = format!(
                "The program speaks version {version} of the Agent Client Protocol, and abide speaks version \
                 {VERSION}. Check the agent's `command`."
            );
            return wrong_setting(message, out);
        }
        let ways = list(&result["authMethods"]).iter();
        let ways: Vec<_> = ways.filter_map(|way| way["description"].as_str().or(way["name"].as_str())).collect();
        self.log_in = clip(&ways.join("; "), LOG_IN_BYTES);

        let offers = &result["agentCapabilities"];
        let mut params = json!({"cwd": exchange.spec.dir.to_string_lossy(), "mcpServers": []});
        if let Some([command, args @ ..]) = exchange.tool_server.as_deref() {
            params["mcpServers"] = json!([{"name": builtin::SERVER, "command": command, "args": args, "env": []}]);
        }
        if offers["sessionCapabilities"]["systemPrompt"].is_object() && !exchange.system.is_empty() {
            params["systemPrompt"] = json!({"mode": "append", "content": [{"type": "text", "text": exchange.system}]});
            self.instructed = true;
        }
        let Some(session) = &exchange.session else { return self.request(Request::New, "session/new", params, out) };
        params["sessionId"] = json!(session);
        if offers["sessionCapabilities"]["resume"].is_object() {
            self.request(Request::Resume, "session/resume", params, out);
        } else if offers["loadSession"] == true {
            self.request(Request::Resume, "session/load", params, out);
        } else {
            out.report(Happening::NoSession { cause: "the program cannot resume sessions".into() });
        }
    }

    pub(super) fn opened(&mut self, exchange: &Exchange, result: &Value, out: &mut Out) {
        if exchange.session.is_none() {
            self.session = text(&result["sessionId"]).to_owned();
        }
        if self.session.is_empty() {
            return wrong_setting("The program began a session with no id. Check the agent's `command`.", out);
        }
        let modes = &result["modes"];
        let can_ask = list(&modes["availableModes"]).iter().any(|mode| mode["id"] == ASKING_MODE);
        if can_ask && modes["currentModeId"] != ASKING_MODE {
            self.choices.push(("session/set_mode".into(), json!({"sessionId": self.session, "modeId": ASKING_MODE})));
        }
        if let Some(model) = &exchange.model {
            let Some(option) = list(&result["configOptions"]).iter().find(|option| option["category"] == "model")
            else {
                let message = "The program offers no choice of model. Remove the agent's `model`, and choose one in \
                               its `command` or in the program's own settings.";
                return wrong_setting(message, out);
            };
            if option["currentValue"] != *model {
                let params = json!({"sessionId": self.session, "configId": option["id"], "value": model});
                self.choices.push(("session/set_config_option".into(), params));
            }
        }
        self.choose(out);
    }

    /// The last is made first, so the mode is set after the model, which may change it.
    pub(super) fn choose(&mut self, out: &mut Out) {
        match self.choices.pop() {
            Some((method, params)) => self.request(Request::Choice, &method, params, out),
            None => {
                self.ready = true;
                out.report(Happening::Ready { session: self.session.clone() });
            }
        }
    }
}

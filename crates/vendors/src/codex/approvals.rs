//! Answers what Codex asks of its client. Each request blocks a call, so none is left without an answer.

use std::collections::BTreeMap;

use abide_core::{Happening, VendorCall};
use abide_engine::ports::Output;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{inject, items};
use crate::json::{METHOD_NOT_FOUND, list, text};
use crate::lines::Out;

const NOBODY: &str = "Nobody is here to answer. Decide for yourself, or ask in your final answer.";

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Approvals {
    /// Calls that have started, whose requests will not say all that they do.
    expected: Vec<Expected>,
    /// By the JSON of the request's id.
    open: BTreeMap<String, Open>,
}

#[derive(Serialize, Deserialize)]
struct Expected {
    call: String,
    thread: String,
    tool: String,
    arguments: Value,
}

#[derive(Serialize, Deserialize)]
struct Open {
    id: Value,
    thread: String,
    yes: Value,
    no: Value,
    /// A call that exists only as this request, and so returns when the request is answered.
    #[serde(default)]
    own_call: Option<String>,
}

impl Approvals {
    pub fn expect(&mut self, item: &Value, thread: &str, call: &VendorCall) {
        if matches!(text(&item["type"]), "fileChange" | "mcpToolCall") {
            let VendorCall { id, tool, arguments, .. } = call.clone();
            self.expected.push(Expected { call: id, thread: thread.into(), tool, arguments });
        }
    }

    pub fn forget(&mut self, call: &str) {
        self.expected.retain(|expected| expected.call != call);
    }

    pub fn requested(&mut self, id: &Value, method: &str, params: &Value, subagent: Option<&str>, out: &mut Out) {
        let (thread, item, meta) = (text(&params["threadId"]), text(&params["itemId"]), &params["_meta"]);
        let (mut yes, mut no) = (json!({"decision": "accept"}), json!({"decision": "decline"}));
        let declined = json!({"action": "decline", "content": null});
        let (call, tool, mut arguments) = match method {
            "item/commandExecution/requestApproval" => {
                // With an id of its own, it is about something that a running command does.
                let call = params["approvalId"].is_null().then(|| item.to_owned());
                match params["networkApprovalContext"].as_object() {
                    Some(network) => {
                        let part = |name| network.get(name).map_or("", text);
                        (None, "http".into(), json!({"url": format!("{}://{}/", part("protocol"), part("host"))}))
                    }
                    None => (call, "shell".into(), items::shell(params)),
                }
            }
            "item/fileChange/requestApproval" => match self.take(thread, |expected| expected.call == item) {
                Some(expected) => (Some(expected.call), expected.tool, expected.arguments),
                // Nobody can judge a change without knowing what it is.
                None => return out.send(json!({"id": id, "result": no})),
            },
            "item/permissions/requestApproval" => {
                yes = json!({"permissions": params["permissions"], "scope": "turn"});
                no = json!({"permissions": {}, "scope": "turn"});
                (None, "request_permissions".into(), json!({"permissions": params["permissions"]}))
            }
            // This is how it asks about an MCP call. It does not give the call's id.
            "mcpServer/elicitation/request" if meta["codex_approval_kind"] == "mcp_tool_call" => {
                (yes, no) = (json!({"action": "accept", "content": null}), declined);
                let tool = items::mcp_name(&params["serverName"], &meta["tool_name"]);
                let arguments = items::object(&meta["tool_params"]);
                let expected = self.take(thread, |expected| expected.tool == tool && expected.arguments == arguments);
                (expected.map(|expected| expected.call), tool, arguments)
            }
            "mcpServer/elicitation/request" => {
                let (server, question) = (text(&params["serverName"]), text(&params["message"]));
                out.report(Happening::Warned(format!("Declined a question from the MCP server {server}: {question}")));
                return out.send(json!({"id": id, "result": declined}));
            }
            "item/tool/requestUserInput" => {
                let answer = |question: &Value| (text(&question["id"]).to_owned(), json!({"answers": [NOBODY]}));
                let answers: Value = list(&params["questions"]).iter().map(answer).collect();
                return out.send(json!({"id": id, "result": {"answers": answers}}));
            }
            _ => {
                let error = json!({"code": METHOD_NOT_FOUND, "message": format!("abide does not answer {method}")});
                return out.send(json!({"id": id, "error": error}));
            }
        };
        for detail in ["reason", "grantRoot", "additionalPermissions"] {
            if !params[detail].is_null() {
                arguments[detail] = params[detail].clone();
            }
        }
        let request = id.to_string();
        let own_call = call.is_none().then(|| format!("request-{request}"));
        let call = VendorCall {
            id: call.or(own_call.clone()).unwrap_or_default(),
            tool,
            arguments,
            read_only: meta["tool_annotations"]["readOnlyHint"] == true,
            subagent: subagent.map(Into::into),
        };
        self.open.insert(request.clone(), Open { id: id.clone(), thread: thread.into(), yes, no, own_call });
        out.report(Happening::Asked { request, call });
    }

    pub fn permit(&mut self, request: &str, refusal: Option<String>, out: &mut Out) {
        match (self.open.get(request), refusal) {
            // A decline carries no words, and the model is told only "rejected by user". So they go in first, and the
            // decline follows the reply, whatever that is: some subagents take nothing from a client.
            (Some(open), Some(words)) => {
                inject(out, &format!("refusal:{request}"), &open.thread, &format!("About the rejected call: {words}"));
            }
            (Some(_), None) => self.close(request, |open| Some(&open.yes), Output::ok("Allowed."), out),
            (None, _) => {}
        }
    }

    pub fn decline(&mut self, request: &str, out: &mut Out) {
        self.close(request, |open| Some(&open.no), Output::failed("Refused."), out);
    }

    /// Codex no longer waits for the answer.
    pub fn withdrawn(&mut self, id: &Value, out: &mut Out) {
        self.close(&id.to_string(), |_| None, Output::failed("Codex withdrew the request."), out);
    }

    fn close(&mut self, request: &str, answer: fn(&Open) -> Option<&Value>, result: Output, out: &mut Out) {
        let Some(open) = self.open.remove(request) else { return };
        if let Some(answer) = answer(&open) {
            out.send(json!({"id": open.id, "result": answer}));
        }
        if let Some(call) = open.own_call {
            out.report(Happening::Returned { call, result });
        }
    }

    fn take(&mut self, thread: &str, is_it: impl Fn(&Expected) -> bool) -> Option<Expected> {
        let at = self.expected.iter().position(|expected| expected.thread == thread && is_it(expected))?;
        Some(self.expected.remove(at))
    }
}

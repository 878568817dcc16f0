//! The agent's requests for permission, and abide's answers.

use abide_core::Happening;
use abide_engine::ports::Exchange;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::calls::Call;
use super::{Acp, Held};
use crate::json::{list, text};
use crate::lines::Out;

/// A permission request, with the ids of its options that hold for this call alone.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Question {
    id: Value,
    title: String,
    allow: Option<String>,
    reject: Option<String>,
}

impl Acp {
    pub(super) fn asked(&mut self, exchange: &Exchange, id: &Value, params: &Value, out: &mut Out) {
        let option = |kind: &str| {
            let option = list(&params["options"]).iter().find(|option| option["kind"] == kind)?;
            option["optionId"].as_str().map(str::to_owned)
        };
        if !self.ready || self.interrupted {
            return answer(id, None, out);
        }
        let session = text(&params["sessionId"]);
        if session == self.session {
            self.works(out);
        }
        if exchange.text_only {
            return answer(id, option("reject_once"), out);
        }
        self.finish_draft(session, out);
        let (key, subagent) = self.place_call(session, &params["toolCall"]);
        let call = self.calls.entry(key.clone()).or_insert_with(|| Call::new(subagent));
        call.add_question(&params["toolCall"]);
        let question = Question {
            id: id.clone(),
            title: call.title().to_owned(),
            allow: option("allow_once"),
            reject: option("reject_once"),
        };
        out.report(Happening::Asked { request: id.to_string(), call: call.report(&key) });
        self.questions.insert(id.to_string(), question);
    }

    pub(super) fn cancel_questions(&mut self, out: &mut Out) {
        for question in std::mem::take(&mut self.questions).into_values() {
            answer(&question.id, None, out);
        }
    }

    pub(super) fn permit(&mut self, exchange: &Exchange, request: &str, refusal: Option<String>, out: &mut Out) {
        let Some(Question { id, title, allow, reject }) = self.questions.remove(request) else { return };
        let reason = match (refusal, allow) {
            (None, Some(allow)) => return answer(&id, Some(allow), out),
            (None, None) => {
                let reason = "The program offers no way to allow it just once, and abide gives no standing permission.";
                out.report(Happening::Warned(format!("`{title}` was refused. {reason}")));
                reason.to_owned()
            }
            (Some(reason), _) => reason,
        };
        answer(&id, reject, out);
        // Some agents end the turn at a refusal, so this is also what makes them go on.
        let text = format!("The call `{title}` was refused: {reason}\nGo on with that in mind, and answer in full.");
        self.held.push(Held { prompt: None, text });
        if self.open.is_none() {
            out.report(Happening::TurnBegan);
            self.release(exchange, out);
        }
    }
}

/// Answers a permission request. With no option, the request counts as cancelled.
fn answer(id: &Value, option: Option<String>, out: &mut Out) {
    let outcome = match option {
        Some(option) => json!({"outcome": "selected", "optionId": option}),
        None => json!({"outcome": "cancelled"}),
    };
    out.send(json!({"jsonrpc": "2.0", "id": id, "result": {"outcome": outcome}}));
}

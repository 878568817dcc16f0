//! A provider runs its hosted tools inside a request, so a request that was cut may have had their effects.

use std::sync::Arc;

use serde_json::{Value, json};

use super::Draft;
use crate::*;

impl Draft<'_> {
    /// The hosted tools with effects that a request for work offers. A fallback at another provider gets none.
    pub(super) fn hosted_effects(&self) -> Vec<&Value> {
        let provider = self.model.split('/').next();
        let offered = self
            .profile
            .hosted_tools
            .iter()
            .filter(|tool| tool.definition["abide_for"]["provider"].as_str() == provider);
        offered.filter(|tool| !tool.read_only).map(|tool| &tool.definition["type"]).collect()
    }

    pub(super) fn doubt_request(&mut self, request: RequestId, cause: &str) {
        let (call, arguments) =
            (self.next_call_id(), json!({"model": self.model, "hosted_tools": self.hosted_effects()}));
        self.emit(Event::CallAdded {
            call,
            role: Role::Request,
            tool: "model_request".into(),
            arguments: Arc::new(arguments),
        });
        let evidence = format!(
            "Request {request} offered tools that the provider runs itself, and its reply was lost: {cause}\nThe provider's \
             logs, or the systems behind those tools, show whether one ran."
        );
        self.emit(Event::CallUncertain { call, evidence });
    }

    /// Either way the model is asked again, and only what it is told differs.
    pub(super) fn review_request(&mut self, decision: Decision) {
        match decision {
            Decision::Completed { call, result } => {
                self.remark(format!("Your last reply was lost. A person found that its hosted tools had this effect, so do not repeat it:\n{result}"));
                self.finish_call(call, How::Verified, Outcome::ok(result));
            }
            Decision::Retry { call } => {
                self.finish_call(call, How::Skipped, Outcome::ok("A person allowed the request to be made again."))
            }
        }
    }
}

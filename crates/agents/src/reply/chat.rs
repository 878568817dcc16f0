//! Replies in OpenAI's Chat Completions format, which almost every server speaks with an accent.

use abide_core::{Finish, Part};
use serde_json::{Map, Value};

use super::chat_calls::Calls;
use super::{Counts, Decoder, Fault, Progress, append_text, other_fields, take, take_list, text_of};

#[derive(Default)]
pub struct Chat {
    text: String,
    calls: Calls,
    /// Fields of the message that go back with it.
    reasoning: Map<String, Value>,
    /// OpenRouter's blocks of reasoning, some of them signed.
    details: Vec<Map<String, Value>>,
    refused: bool,
    finish: Option<Finish>,
}

impl Decoder for Chat {
    fn event(&mut self, mut event: Value, counts: &mut Counts) -> Result<Progress, Fault> {
        counts.read_openai(&event["usage"], "prompt_tokens", "completion_tokens");
        let mut choices = take_list(&mut event, "choices").into_iter();
        let Some(mut choice) = choices.find(|choice| choice["index"].as_u64().unwrap_or(0) == 0) else {
            return Ok(Progress::None);
        };
        if !choice["error"].is_null() {
            return Err(Fault::complaint(&choice));
        }
        let written = self.delta(take(&mut choice, "delta"));
        let finish = match text_of(&choice, "finish_reason") {
            "" => None,
            "length" | "model_length" | "max_tokens" => Some(Finish::Cut),
            reason if reason.starts_with("content_filter") => Some(Finish::Refused),
            reason @ ("error" | "abort" | "insufficient_system_resource") => {
                return Err(Fault::Broken(format!("ended with the reason `{reason}`")));
            }
            reason if reason.contains("MALFORMED_FUNCTION_CALL") => {
                return Err(Fault::Broken("held a call that the provider could not read".into()));
            }
            // Whether there are calls is seen from the calls: many servers say `stop` after them.
            _ => Some(Finish::Complete),
        };
        let finished_now = self.finish.is_none() && finish.is_some();
        // A later `stop`, such as comes with the usage, does not undo a cut.
        if matches!(self.finish, None | Some(Finish::Complete)) {
            self.finish = finish.or(self.finish);
        }
        Ok(if written > 0 || finished_now { Progress::Output(written) } else { Progress::None })
    }

    fn text<'a>(&self, event: &'a Value) -> &'a Value {
        &event["choices"][0]["delta"]["content"]
    }

    fn whole(&mut self, mut body: Value, counts: &mut Counts) -> Result<(), Fault> {
        if let Some(Value::Object(choice)) = body.pointer_mut("/choices/0") {
            let message = choice.shift_remove("message").unwrap_or_default();
            choice.insert("delta".into(), message);
        }
        if let Progress::Output(bytes) = self.event(body, counts)? {
            counts.output_bytes = bytes;
        }
        Ok(())
    }

    fn parts(&self) -> usize {
        self.calls.count() + self.details.len()
    }

    fn finish(&mut self) -> Option<(Vec<Part>, Finish)> {
        let Self { text, calls, mut reasoning, details, refused, finish } = std::mem::take(self);
        let finish = finish.map(|finish| if refused { Finish::Refused } else { finish })?;
        let text = (!text.is_empty()).then(|| Part::text(text));
        let mut parts: Vec<_> = text.into_iter().chain(calls.finish().map(Part::Call)).collect();
        if !details.is_empty() {
            // It is the same reasoning again, without the signatures.
            reasoning.shift_remove("reasoning");
            reasoning.insert("reasoning_details".into(), details.into_iter().map(Value::Object).collect());
        }
        // Reasoning is known to be whole only if something follows it, or the model ended the reply itself.
        if !reasoning.is_empty() && (finish == Finish::Complete || !parts.is_empty()) {
            parts.insert(0, Part::Opaque { value: reasoning.into() });
        }
        Some((parts, finish))
    }
}

impl Chat {
    /// Returns how many bytes the model wrote.
    fn delta(&mut self, mut delta: Value) -> usize {
        let text_before = self.text.len();
        self.text += text_of(&delta, "content");
        // Mistral's reasoning models send a list of blocks in place of the text.
        for block in take_list(&mut delta, "content") {
            self.text += text_of(&block, "text");
        }
        let refusal = text_of(&delta, "refusal");
        self.text += refusal;
        self.refused |= !refusal.is_empty();

        let mut thought = 0;
        for name in ["reasoning_content", "reasoning"] {
            let more = text_of(&delta, name);
            if !more.is_empty() {
                append_text(&mut self.reasoning, name, more);
                thought = more.len();
            }
        }
        for detail in take_list(&mut delta, "reasoning_details") {
            thought = thought.max(self.detail(detail));
        }
        if let signature @ Value::Object(_) = take(&mut delta, "extra_content") {
            self.reasoning.insert("extra_content".into(), signature);
        }
        let called: usize = take_list(&mut delta, "tool_calls").into_iter().map(|piece| self.calls.add(piece)).sum();
        self.text.len() - text_before + thought + called
    }

    /// A block's text comes in pieces and its signature last, and the signature is only valid for the whole.
    fn detail(&mut self, detail: Value) -> usize {
        let written = ["text", "summary", "data"].iter().map(|name| text_of(&detail, name).len()).sum();
        let fields = other_fields(detail, &[]);
        let continues = |last: &&mut Map<String, Value>| {
            let same = |name| last.get(name).zip(fields.get(name)).is_none_or(|(old, new)| old == new);
            let signed = last.get("signature").is_some_and(|signature| signature != "");
            ["type", "index", "id"].into_iter().all(same) && !signed && !last.contains_key("data")
        };
        match self.details.last_mut().filter(continues) {
            Some(last) => {
                for (name, value) in fields {
                    match (name.as_str(), value) {
                        ("text" | "summary", Value::String(more)) => append_text(last, &name, &more),
                        (_, value) => drop(last.insert(name, value)),
                    }
                }
            }
            None => self.details.push(fields),
        }
        written
    }
}

//! Replies in Anthropic's Messages format.

use std::collections::HashMap;

use abide_core::{Finish, ModelCall, Part};
use serde_json::{Map, Value};

use super::{
    Counts, Decoder, Fault, Progress, append_text, arguments_text, cost, other_fields, take, take_list, text_of,
};
use crate::hosted::is_hosted;

#[derive(Default)]
pub struct Anthropic {
    blocks: Vec<Block>,
    /// The latest block with each index.
    by_index: HashMap<Option<u64>, usize>,
    /// The format's `input_tokens`, which leaves out what was read from the cache or written to it.
    uncached_tokens: u64,
    finish: Option<Finish>,
    ended: bool,
}

struct Block {
    fields: Map<String, Value>,
    /// The JSON text of its input so far.
    input: String,
    stopped: bool,
    /// Whether it had a delta of an unknown kind, so that `fields` is not all of it.
    partial: bool,
}

impl Decoder for Anthropic {
    fn event(&mut self, mut event: Value, counts: &mut Counts) -> Result<Progress, Fault> {
        let index = event["index"].as_u64();
        let block = take(&mut event, "content_block");
        Ok(match text_of(&event, "type") {
            "message_start" => {
                self.read_input_usage(&event["message"]["usage"], counts);
                Progress::None
            }
            "content_block_start" => {
                let reasoning = block["type"] == "thinking" || is_hosted(&block);
                self.by_index.insert(index, self.blocks.len());
                self.blocks.push(Block::new(block, false));
                if reasoning { Progress::Reasoning } else { Progress::Output(0) }
            }
            "content_block_delta" => {
                let position = self.by_index.get(&index);
                let position = position.ok_or_else(|| Fault::Broken("continued a block that it never began".into()))?;
                self.blocks[*position].extend(&event["delta"])
            }
            "content_block_stop" => {
                if let Some(position) = self.by_index.get(&index) {
                    self.blocks[*position].stopped = true;
                    if self.blocks[*position].text("type").ends_with("_tool_use") {
                        return Ok(Progress::Reasoning);
                    }
                }
                Progress::None
            }
            "message_delta" => {
                self.stop(&event["delta"], &event["usage"], counts)?;
                Progress::None
            }
            "message_stop" => {
                self.ended = true;
                Progress::End
            }
            _ => Progress::None,
        })
    }

    fn text<'a>(&self, event: &'a Value) -> &'a Value {
        &event["delta"]["text"]
    }

    fn whole(&mut self, mut body: Value, counts: &mut Counts) -> Result<(), Fault> {
        counts.output_bytes = body["content"].to_string().len();
        self.blocks = take_list(&mut body, "content").into_iter().map(|block| Block::new(block, true)).collect();
        self.ended = true;
        self.stop(&body, &body["usage"], counts)
    }

    fn parts(&self) -> usize {
        self.blocks.len()
    }

    fn finish(&mut self) -> Option<(Vec<Part>, Finish)> {
        let finish = self.finish.filter(|_| self.ended)?;
        let mut blocks = std::mem::take(&mut self.blocks);
        // Thinking that was cut is stopped like any block, but never gets its signature.
        if finish != Finish::Complete {
            blocks.pop_if(|last| last.text("type") == "thinking" && last.text("signature").is_empty());
        }
        Some((blocks.into_iter().filter_map(Block::into_part).collect(), finish))
    }
}

impl Anthropic {
    /// A later event's counts replace the earlier ones, and it may leave any of them out.
    fn read_input_usage(&mut self, usage: &Value, counts: &mut Counts) {
        let count = |name: &str, earlier: u64| usage[name].as_u64().filter(|tokens| *tokens > 0).unwrap_or(earlier);
        self.uncached_tokens = count("input_tokens", self.uncached_tokens);
        counts.cache_read = count("cache_read_input_tokens", counts.cache_read);
        counts.cache_write = count("cache_creation_input_tokens", counts.cache_write);
        let whole = self.uncached_tokens.saturating_add(counts.cache_read).saturating_add(counts.cache_write);
        counts.input = (whole > 0).then_some(whole);
    }

    fn stop(&mut self, delta: &Value, usage: &Value, counts: &mut Counts) -> Result<(), Fault> {
        self.read_input_usage(usage, counts);
        counts.output = usage["output_tokens"].as_u64().or(counts.output);
        counts.cost = cost(usage).or(counts.cost);
        counts.paused |= delta["stop_reason"] == "pause_turn";
        self.finish = match text_of(delta, "stop_reason") {
            "" => self.finish,
            "max_tokens" | "model_context_window_exceeded" | "pause_turn" => Some(Finish::Cut),
            "refusal" => Some(Finish::Refused),
            "schema_enforcement_failed" => return Err(Fault::Broken("did not match its schema".into())),
            _ => Some(Finish::Complete),
        };
        Ok(())
    }
}

impl Block {
    fn new(start: Value, stopped: bool) -> Self {
        let Value::Object(fields) = start else { return Self::new(Map::new().into(), stopped) };
        Self { partial: fields.is_empty(), fields, input: String::new(), stopped }
    }

    fn text(&self, name: &str) -> &str {
        self.fields.get(name).and_then(Value::as_str).unwrap_or_default()
    }

    fn extend(&mut self, delta: &Value) -> Progress {
        let name = match text_of(delta, "type") {
            "text_delta" => "text",
            "thinking_delta" => "thinking",
            "signature_delta" => "signature",
            "input_json_delta" => "partial_json",
            _ => {
                self.partial = true;
                return Progress::None;
            }
        };
        let more = text_of(delta, name);
        match name {
            "partial_json" => self.input += more,
            _ => append_text(&mut self.fields, name, more),
        }
        if more.is_empty() { Progress::None } else { Progress::Output(more.len()) }
    }

    fn into_part(self) -> Option<Part> {
        let mut block = Value::Object(self.fields);
        match text_of(&block, "type") {
            "text" => Some(Part::Text {
                text: text_of(&block, "text").to_owned(),
                extra: other_fields(block, &["type", "text", "citations"]),
            }),
            "tool_use" => Some(Part::Call(ModelCall {
                provider_id: text_of(&block, "id").to_owned(),
                tool: text_of(&block, "name").to_owned(),
                arguments: if self.input.is_empty() { arguments_text(&block["input"]) } else { self.input },
                extra: other_fields(block, &["type", "id", "name", "input"]),
            })),
            _ if self.partial || !self.stopped => None,
            _ => {
                if !self.input.is_empty() {
                    block["input"] = serde_json::from_str(&self.input).ok()?;
                }
                Some(Part::Opaque { value: block })
            }
        }
    }
}

//! Replies in OpenAI's Responses format.
//!
//! Every item arrives again whole when it is done, so deltas count only as progress. That also spares matching
//! them to items, for which llama-server sends neither indexes nor ids.

use abide_core::{Finish, ModelCall, Part};
use serde_json::Value;

use super::{Counts, Decoder, Fault, Progress, arguments_text, other_fields, take, take_list, text_of};
use crate::hosted::is_hosted;

#[derive(Default)]
pub struct Responses {
    begun_items: usize,
    /// The finished items, each with its place in the reply if the server gave one.
    items: Vec<(Option<u64>, Value)>,
    finish: Option<Finish>,
}

impl Decoder for Responses {
    fn event(&mut self, mut event: Value, counts: &mut Counts) -> Result<Progress, Fault> {
        let (item, response) = (take(&mut event, "item"), take(&mut event, "response"));
        Ok(match text_of(&event, "type") {
            "response.output_item.added" => {
                self.begun_items += 1;
                if item["type"] == "reasoning" || is_hosted(&item) { Progress::Reasoning } else { Progress::Output(0) }
            }
            "response.output_item.done" => {
                self.items.push((event["output_index"].as_u64(), item));
                Progress::Output(0)
            }
            // The reasoning goes on unseen between the parts of its summary.
            "response.reasoning_summary_part.done" => Progress::Reasoning,
            "response.mcp_call_arguments.done" | "response.code_interpreter_call_code.done" => Progress::Reasoning,
            kind @ ("response.completed" | "response.incomplete" | "response.failed") => {
                let status = response["status"].as_str().unwrap_or(&kind["response.".len()..]).to_owned();
                self.end(&status, response, counts)?;
                Progress::End
            }
            kind if kind.ends_with(".delta") && !text_of(&event, "delta").is_empty() => {
                Progress::Output(text_of(&event, "delta").len())
            }
            _ => Progress::None,
        })
    }

    fn text<'a>(&self, event: &'a Value) -> &'a Value {
        if event["type"] == "response.output_text.delta" { &event["delta"] } else { &Value::Null }
    }

    fn whole(&mut self, body: Value, counts: &mut Counts) -> Result<(), Fault> {
        if !body["output"].is_array() {
            return Ok(());
        }
        let status = text_of(&body, "status").to_owned();
        self.end(&status, body, counts)
    }

    fn parts(&self) -> usize {
        self.items.len().max(self.begun_items)
    }

    fn finish(&mut self) -> Option<(Vec<Part>, Finish)> {
        let mut finish = self.finish?;
        let mut items = std::mem::take(&mut self.items);
        items.sort_by_key(|(place, _)| *place);
        let mut parts = Vec::new();
        for (_, mut item) in items {
            let whole = !matches!(text_of(&item, "status"), "incomplete" | "in_progress");
            if item["status"] == "incomplete" && finish == Finish::Complete {
                finish = Finish::Cut;
            }
            match text_of(&item, "type") {
                "message" => {
                    let content = take_list(&mut item, "content");
                    if content.iter().any(|block| block["type"] == "refusal") {
                        finish = Finish::Refused;
                    }
                    let text = content.iter().flat_map(|block| [text_of(block, "text"), text_of(block, "refusal")]);
                    parts.push(Part::Text {
                        text: text.collect(),
                        extra: other_fields(item, &["type", "role", "status"]),
                    });
                }
                "function_call" => parts.push(Part::Call(ModelCall {
                    provider_id: text_of(&item, "call_id").to_owned(),
                    tool: text_of(&item, "name").to_owned(),
                    arguments: arguments_text(&item["arguments"]),
                    extra: other_fields(item, &["type", "call_id", "name", "arguments", "status"]),
                })),
                // Without its content it only refers to something stored, and nothing is stored.
                "reasoning" if text_of(&item, "encrypted_content").is_empty() && item["content"].get(0).is_none() => {}
                _ if whole && item.is_object() => parts.push(Part::Opaque { value: item }),
                _ => {}
            }
        }
        // The cut may have fallen inside the last reasoning, whatever its status says.
        if finish != Finish::Complete {
            parts.pop_if(|last| matches!(last, Part::Opaque { value } if !is_hosted(value)));
        }
        Some((parts, finish))
    }
}

impl Responses {
    fn end(&mut self, status: &str, mut response: Value, counts: &mut Counts) -> Result<(), Fault> {
        counts.read_openai(&response["usage"], "input_tokens", "output_tokens");
        let output = take_list(&mut response, "output");
        if output.len() > self.items.len() {
            self.items = output.into_iter().map(|item| (None, item)).collect();
        }
        // Not every server sends deltas to count.
        counts.output_bytes = counts.output_bytes.max(self.items.iter().map(|(_, item)| written(item)).sum());
        self.finish = Some(match status {
            "completed" if self.items.len() < self.begun_items => {
                return Err(Fault::Broken("left one of its items unfinished".into()));
            }
            "completed" => Finish::Complete,
            "incomplete" if response["incomplete_details"]["reason"] == "content_filter" => Finish::Refused,
            "incomplete" => Finish::Cut,
            _ if response["error"].is_object() => return Err(Fault::complaint(&response)),
            _ => return Err(Fault::Broken(format!("ended with the status `{status}`"))),
        });
        Ok(())
    }
}

fn written(item: &Value) -> usize {
    let texts = item["content"].as_array().into_iter().flatten().map(|block| text_of(block, "text").len());
    texts.sum::<usize>() + text_of(item, "arguments").len()
}

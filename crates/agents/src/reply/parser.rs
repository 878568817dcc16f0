//! Splits a response's bytes into events for a decoder, within limits.

use std::num::NonZeroUsize;

use abide_core::{Finish, Part};
use abide_engine::ports::Draft;
use bytes::Bytes;
use serde_json::Value;
use sse_core::{MessageEvent, SseDecoder, SseEvent};

use super::{Counts, Decoder, Fault, Progress, anthropic, chat, responses};
use crate::Api;

const MIB: usize = 1024 * 1024;
/// Ends a stream that never would. A reply of 128,000 tokens, at one event each, takes about 40 MiB.
const MAX_STREAM_BYTES: usize = 128 * MIB;
/// Keeps a line without an end from filling memory. The largest real event holds a whole reply.
const MAX_EVENT_BYTES: NonZeroUsize = NonZeroUsize::new(16 * MIB).expect("it is not zero");
/// Keeps a model that repeats itself from handing a job more calls than it could ever run.
const MAX_PARTS: usize = 1024;

pub struct Parser {
    events: SseDecoder,
    decoder: Box<dyn Decoder>,
    labelled_stream: bool,
    /// The body so far, until an event shows that it is a stream. Labels cannot be trusted to say so.
    unparsed: Option<Vec<u8>>,
    total_bytes: usize,
    pub(super) counts: Counts,
    pub(super) draft: Draft,
}

impl Parser {
    pub fn new(api: Api, labelled_stream: bool) -> Self {
        Self {
            events: SseDecoder::with_limit(MAX_EVENT_BYTES),
            decoder: match api {
                Api::OpenaiChat => Box::<chat::Chat>::default(),
                Api::OpenaiResponses => Box::<responses::Responses>::default(),
                Api::Anthropic => Box::<anthropic::Anthropic>::default(),
            },
            labelled_stream,
            unparsed: Some(Vec::new()),
            total_bytes: 0,
            counts: Counts::default(),
            draft: Draft::default(),
        }
    }

    /// Returns whether the stream's last event has come.
    pub(super) fn push(&mut self, mut chunk: Bytes, mut note: impl FnMut(Progress)) -> Result<bool, Fault> {
        let event_too_large = || Fault::TooLarge(format!("{} MiB for one event", MAX_EVENT_BYTES.get() / MIB));
        self.total_bytes += chunk.len();
        if self.total_bytes > MAX_STREAM_BYTES {
            return Err(Fault::TooLarge(format!("{} MiB for a stream", MAX_STREAM_BYTES / MIB)));
        }
        if let Some(unparsed) = &mut self.unparsed {
            unparsed.extend_from_slice(&chunk);
        }
        while let Some(event) = self.events.next(&mut chunk) {
            let SseEvent::Message(event) = event.map_err(|_| event_too_large())? else { continue };
            self.unparsed = None;
            let progress = self.event(&event)?;
            self.check_parts()?;
            note(progress);
            match progress {
                Progress::End => return Ok(true),
                Progress::Output(bytes) => self.counts.output_bytes += bytes,
                Progress::None | Progress::Reasoning => {}
            }
        }
        if self.unparsed.as_ref().is_some_and(|unparsed| unparsed.len() > MAX_EVENT_BYTES.get()) {
            return Err(event_too_large());
        }
        Ok(false)
    }

    fn event(&mut self, event: &MessageEvent) -> Result<Progress, Fault> {
        let data = event.data.trim();
        if data == "[DONE]" {
            return Ok(Progress::End);
        }
        if data.is_empty() || matches!(&*event.event, "ping" | "keepalive") {
            return Ok(Progress::None);
        }
        match serde_json::from_str::<Value>(data) {
            Ok(value) if event.event == "error" || is_error(&value) => {
                self.counts.read_openai(&value["usage"], "prompt_tokens", "completion_tokens");
                Err(Fault::complaint(&value))
            }
            Ok(value) => {
                self.draft.push(self.decoder.text(&value).as_str().unwrap_or_default());
                self.decoder.event(value, &mut self.counts)
            }
            Err(_) if event.event == "error" => Err(Fault::complaint(&data.into())),
            // Skipping it could take a piece out of a command and leave the rest to run.
            Err(error) => Err(Fault::Broken(format!("held an event that is not JSON: {error}"))),
        }
    }

    fn check_parts(&self) -> Result<(), Fault> {
        if self.decoder.parts() > MAX_PARTS {
            return Err(Fault::TooLarge(format!("{MAX_PARTS} calls and blocks")));
        }
        Ok(())
    }

    pub(super) fn finish(&mut self) -> Result<(Vec<Part>, Finish), Fault> {
        let early = || Fault::Broken("ended before the model had finished".into());
        let Some(body) = self.unparsed.take() else { return self.decoder.finish().ok_or_else(early) };
        let foreign = || Fault::Foreign(String::from_utf8_lossy(&body).into_owned());
        match serde_json::from_slice::<Value>(&body) {
            Ok(value) if is_error(&value) => Err(Fault::complaint(&value)),
            Ok(value) => {
                self.decoder.whole(value, &mut self.counts)?;
                self.check_parts()?;
                self.decoder.finish().ok_or_else(foreign)
            }
            Err(error) if error.is_eof() || self.labelled_stream => Err(early()),
            Err(_) => Err(foreign()),
        }
    }
}

fn is_error(value: &Value) -> bool {
    let value = value.get(0).unwrap_or(value);
    !value["error"].is_null() || value["type"] == "error" || value["object"] == "error"
}

#[cfg(test)]
mod tests;

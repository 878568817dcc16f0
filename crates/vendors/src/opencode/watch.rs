//! Carries out what the place holds, and looks at the server until there is something to report.

use std::collections::HashMap;
use std::num::NonZeroUsize;
use std::time::Duration;

use abide_core::{Failure, Happening, VendorCall};
use abide_engine::ports::Exchange;
use jiff::Timestamp;
use reqwest::{Method, Response};
use serde_json::{Value, json};
use sse_core::{SseDecoder, SseEvent};
use tokio::time::{Instant, timeout_at};

use super::api::{Api, broken};
use super::place::{Answer, Outgoing, Place, Verdict};
use super::wire::{Message, Request, Status};
use super::{Happenings, calls, failure};

/// Keeps a missed event from holding up a turn.
const LOOK_AT_LEAST_EVERY: Duration = Duration::from_secs(3);
/// Keeps a command that prints without pause from causing a look for each line.
const LOOK_AT_MOST_EVERY: Duration = Duration::from_millis(50);
/// Ends a turn that the server neither works on nor finishes.
const LONGEST_STALL: Duration = Duration::from_secs(60);
/// A longer event is only a hint to look, and is not kept in memory.
const MAX_EVENT_BYTES: NonZeroUsize = NonZeroUsize::new(64 * 1024).unwrap();
/// These come on top of the call's own request, which abide judges with the paths in it.
const SECOND_REQUESTS: [&str; 2] = ["external_directory", "doom_loop"];

pub async fn watch(api: &Api<'_>, exchange: &Exchange, mut place: Place) -> Result<(Place, Happenings), Failure> {
    let mut out = Vec::new();
    while let Some(next) = place.next_to_send() {
        store(api, exchange, &place.thread.session, next).await?;
        place.take(&mut out);
    }
    if !out.is_empty() {
        return Ok((place, out));
    }
    if place.turn.is_none() {
        return std::future::pending().await;
    }
    let mut hints =
        Hints { events: api.events().await?, decoder: SseDecoder::with_limit(MAX_EVENT_BYTES), error: None };
    let (mut last_worked, mut started) = (Instant::now(), None::<Instant>);
    loop {
        let before = place.clone();
        let verdict = look(api, &mut place, &mut out).await?;
        if !out.is_empty() {
            return Ok((place, out));
        }
        match verdict {
            // The status was read first, so it only speaks for messages that had been seen before.
            _ if place != before => continue,
            Verdict::Working => (last_worked, started) = (Instant::now(), None),
            Verdict::Over(result) => {
                out.push(place.end_turn(result));
                return Ok((place, out));
            }
            Verdict::Unanswered(_) | Verdict::Closing if last_worked.elapsed() > LONGEST_STALL => {
                out.push(place.end_turn(Err(broken("it stopped working in the middle of a turn"))));
                return Ok((place, out));
            }
            Verdict::Unanswered(message) => {
                // What fails before the model is asked leaves no reply, only an event. Each start repeats that.
                if let Some(error) = hints.error.take().filter(|_| started.is_some()) {
                    return Err(failure::unusable(&error));
                }
                if started.is_none_or(|at| at.elapsed() >= LOOK_AT_LEAST_EVERY) {
                    let path = ["session", &place.thread.session, "prompt_async"];
                    api.change(Method::POST, &path, body(exchange, &message)).await?;
                    started = Some(Instant::now());
                }
            }
            Verdict::Closing => {}
        }
        hints.next(&place.thread.session).await?;
    }
}

/// A message with no new parts. Sent for one that is stored, it only starts the work on it.
fn body(exchange: &Exchange, message: &str) -> Value {
    let mut body = json!({"messageID": message, "parts": []});
    if let Some((provider, model)) = exchange.model.as_deref().and_then(|model| model.split_once('/')) {
        body["model"] = json!({"providerID": provider, "modelID": model});
    }
    if !exchange.system.is_empty() {
        body["system"] = exchange.system.as_str().into();
    }
    body
}

/// Puts a message in the session, where a turn under way finds it. Its part has a fixed id too, so it is there once.
async fn store(api: &Api<'_>, exchange: &Exchange, session: &str, next: &Outgoing) -> Result<(), Failure> {
    if api.has_stored(session, &next.message).await? {
        return Ok(());
    }
    let part = next.message.replacen("msg", "prt", 1);
    let mut body = body(exchange, &next.message);
    body["noReply"] = true.into();
    if let Some(text) = &next.text {
        body["parts"] = json!([{"id": part, "type": "text", "text": text}]);
    }
    let mut stored = api.change(Method::POST, &["session", session, "message"], body).await?;
    if next.text.is_none() {
        // `summarize` stores the same, but chooses the id itself, and so cannot be repeated.
        let body =
            json!({"id": part, "messageID": next.message, "sessionID": session, "type": "compaction", "auto": false});
        stored =
            api.change(Method::PATCH, &["session", session, "message", &next.message, "part", &part], body).await?;
    }
    if stored.is_null() { Err(broken(format!("{session} is gone"))) } else { Ok(()) }
}

async fn look(api: &Api<'_>, place: &mut Place, out: &mut Happenings) -> Result<Verdict, Failure> {
    if place.interrupted {
        api.change(Method::POST, &["session", &place.thread.session, "abort"], json!({})).await?;
    }
    // Requests are read before messages, so that the subagent that asks is known.
    let mut pending: Vec<Request> = if place.interrupted { Vec::new() } else { api.get(&["permission"]).await? };
    for request in pending.iter().filter(|request| SECOND_REQUESTS.contains(&request.permission.as_str())) {
        reply(api, &request.id, None).await?;
    }
    pending.retain(|request| !SECOND_REQUESTS.contains(&request.permission.as_str()));
    place.asked.retain(|id, _| pending.iter().any(|request| request.id == *id));
    for (request, refusal) in place.replies(&pending) {
        reply(api, request, refusal).await?;
    }

    let statuses: HashMap<String, Status> = api.get(&["session", "status"]).await?;
    let pages = place.thread.fetch(api).await?;
    let verdict = place.review(&statuses, &pages, Timestamp::now(), out);
    for request in pending {
        if !place.asked.contains_key(&request.id)
            && let Some(call) = asker(api, place, &request).await?
        {
            place.asked.insert(request.id.clone(), Answer::Awaited);
            out.push(Happening::Asked { request: request.id, call });
        }
    }
    Ok(verdict)
}

async fn reply(api: &Api<'_>, request: &str, refusal: Option<String>) -> Result<Value, Failure> {
    let body = refusal.map_or(json!({"reply": "once"}), |words| json!({"reply": "reject", "message": words}));
    api.change(Method::POST, &["permission", request, "reply"], body).await
}

/// The call that a request is about. None while its arguments are not stored.
async fn asker(api: &Api<'_>, place: &Place, request: &Request) -> Result<Option<VendorCall>, Failure> {
    let subagent = place.thread.subagent(&request.session);
    let Some(asker) = &request.tool else {
        return Ok(Some(VendorCall {
            id: request.id.clone(),
            tool: request.permission.clone(),
            arguments: json!({"patterns": request.patterns}),
            read_only: false,
            subagent: subagent.map(String::from),
        }));
    };
    let message: Message = api.get(&["session", &request.session, "message", &asker.message]).await?;
    let part = message.parts.iter().find(|part| part.call == asker.call && part.status() == "running");
    Ok(part.map(|part| calls::call(part, subagent, &place.servers)))
}

struct Hints {
    events: Response,
    decoder: SseDecoder,
    /// The main session's first error since this was last taken.
    error: Option<String>,
}

impl Hints {
    /// Waits until it is time to look again.
    async fn next(&mut self, session: &str) -> Result<(), Failure> {
        let mut look_at = Instant::now() + LOOK_AT_LEAST_EVERY;
        loop {
            let Ok(chunk) = timeout_at(look_at, self.events.chunk()).await else { return Ok(()) };
            let mut chunk = chunk.map_err(broken)?.ok_or_else(|| broken("its events ended"))?;
            while let Some(event) = self.decoder.next(&mut chunk) {
                let event: Value = match event {
                    Ok(SseEvent::Message(event)) => serde_json::from_str(&event.data).unwrap_or_default(),
                    _ => Value::Null,
                };
                if event["type"] != "message.part.delta" {
                    look_at = look_at.min(Instant::now() + LOOK_AT_MOST_EVERY);
                }
                if event["type"] == "session.error" && event["properties"]["sessionID"] == session {
                    self.error.get_or_insert_with(|| failure::words(&event["properties"]["error"]));
                }
            }
        }
    }
}

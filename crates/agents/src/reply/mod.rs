//! Turns a response into a reply, or says why it holds none.

mod anthropic;
mod chat;
mod chat_calls;
mod parser;
mod patience;
mod responses;

use abide_core::{Failure, FailureKind, Finish, Part, Profile, Reply, Usage};
use abide_engine::ports::ModelRequest;
use reqwest::Response;
use reqwest::header::CONTENT_TYPE;
use serde::de::IgnoredAny;
use serde_json::{Map, Value};

use self::parser::Parser;
pub use self::patience::Patience;
use crate::Api;
use crate::clients::cause;
use crate::complaint::Complaint;
use crate::request::{PromptSize, estimate_tokens};
use crate::target::Target;

/// Reads one wire format's events.
trait Decoder: Send {
    fn event(&mut self, event: Value, counts: &mut Counts) -> Result<Progress, Fault>;

    /// What the event adds to the text that a person reads, if it is a string.
    fn text<'a>(&self, event: &'a Value) -> &'a Value;

    /// Takes the answer of a server that does not stream, as if it had come as events.
    fn whole(&mut self, body: Value, counts: &mut Counts) -> Result<(), Fault>;

    /// How many parts it holds so far.
    fn parts(&self) -> usize;

    /// The reply, if the model finished one.
    fn finish(&mut self) -> Option<(Vec<Part>, Finish)>;
}

/// What an event says about the model's work.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Progress {
    /// Nothing: a keep-alive or a formality.
    None,
    /// Reasoning or a hosted tool began, and the provider may show none of it until it is over.
    Reasoning,
    /// The model wrote about this many bytes.
    Output(usize),
    /// The last event.
    End,
}

/// Why a response holds no reply.
enum Fault {
    Complaint(Box<Complaint>),
    /// Completes the sentence "The reply from PROVIDER …".
    Broken(String),
    /// The limit that was passed.
    TooLarge(String),
    /// The start of a body that is neither a stream nor a reply.
    Foreign(String),
}

impl Fault {
    fn complaint(event: &Value) -> Self {
        Self::Complaint(Box::new(Complaint::from_event(event)))
    }

    fn into_failure(self, target: &Target) -> Failure {
        let name = &target.provider.name;
        let (kind, message) = match self {
            Self::Complaint(complaint) => return complaint.into_failure(target),
            Self::Broken(how) => (FailureKind::Transient, format!("The reply from {name} {}.", target.quote(&how))),
            Self::TooLarge(limit) => (
                FailureKind::Rejected,
                format!("The reply from {name} passed the limit of {limit}. Set the agent's max_tokens lower."),
            ),
            Self::Foreign(body) => (
                FailureKind::Setting,
                format!(
                    "{} did not answer in the {} format. Check providers.{name}.base_url and api. It sent: {}",
                    target.address(),
                    target.provider.api.as_str(),
                    target.quote(&body)
                ),
            ),
        };
        Failure::new(kind, message)
    }
}

/// What the provider has said of usage so far, and what abide has seen for itself.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct Counts {
    /// The whole prompt.
    input: Option<u64>,
    output: Option<u64>,
    cache_read: u64,
    cache_write: u64,
    cost: Option<f64>,
    output_bytes: usize,
    /// Whether the provider stopped amid its hosted tools, and can go on.
    paused: bool,
}

impl Counts {
    /// Reads the usage of either of OpenAI's formats, which differ only in these two names.
    fn read_openai(&mut self, usage: &Value, input_name: &str, output_name: &str) {
        // Servers that count nothing send zeros.
        let Some(input) = usage[input_name].as_u64().filter(|tokens| *tokens > 0) else { return };
        let details = &usage[format!("{input_name}_details")];
        // Gemini counts reasoning in the total alone.
        let rest = usage["total_tokens"].as_u64().map(|total| total.saturating_sub(input));
        self.input = Some(input);
        self.output = usage[output_name].as_u64().max(rest);
        self.cache_read = details["cached_tokens"].as_u64().unwrap_or(0);
        self.cache_write = details["cache_write_tokens"].as_u64().unwrap_or(0);
        self.cost = cost(usage);
    }

    fn usage(&self, prompt: PromptSize) -> Usage {
        Usage {
            input_tokens: self.input.unwrap_or_else(|| prompt.estimated_tokens()),
            output_tokens: self.output.unwrap_or_else(|| estimate_tokens(self.output_bytes)),
            cache_read_tokens: self.cache_read,
            cache_write_tokens: self.cache_write,
            cost: self.cost,
            estimated: self.input.is_none() || self.output.is_none(),
        }
    }
}

fn cost(usage: &Value) -> Option<f64> {
    usage["cost"].as_f64().filter(|cost| *cost >= 0.0)
}

/// The reply, and whether the provider only paused it.
pub async fn read(
    mut response: Response,
    target: &Target,
    request: &ModelRequest,
    prompt: PromptSize,
    mut patience: Patience,
) -> Result<(Reply, bool), Failure> {
    let api = target.provider.api;
    let labelled_stream =
        response.headers().get(CONTENT_TYPE).is_some_and(|t| t.as_bytes().starts_with(b"text/event-stream"));
    let mut parser = Parser::new(api, labelled_stream);
    parser.draft = request.draft.clone();
    // An interruption is a failure only if the reply is not whole yet: Chat's usage comes after its end.
    let mut interruption = None;
    let outcome = loop {
        match patience.wait(response.chunk()).await {
            Ok(Ok(Some(chunk))) => match parser.push(chunk, |progress| patience.note(progress)) {
                Ok(false) => continue,
                Ok(true) => {}
                Err(fault) => break Err(fault),
            },
            Ok(Ok(None)) => {}
            Ok(Err(error)) => {
                interruption = Some(Fault::Broken(format!("broke off: {}", cause(error))).into_failure(target))
            }
            Err(failure) => interruption = Some(failure),
        }
        break parser.finish();
    };
    let counts = parser.counts;
    let (mut parts, finish) = outcome.map_err(|fault| {
        let usage = if counts == Counts::default() { Usage::default() } else { counts.usage(prompt) };
        Failure { usage, cut: true, ..interruption.unwrap_or_else(|| fault.into_failure(target)) }
    })?;
    // llama-server labels every reply complete in this format, so a cut text shows only in the count.
    let at_limit = counts.output.zip(request.profile.sampling.max_tokens).is_some_and(|(used, max)| used >= max.into());
    let finish =
        if api == Api::OpenaiResponses && finish == Finish::Complete && at_limit { Finish::Cut } else { finish };
    let finish = settle_arguments(&mut parts, finish, api, &request.profile);
    let warning = counts.input.filter(|counted| prompt.is_far_above(*counted)).map(|counted| {
        format!(
            "{} counted {counted} tokens in a prompt of about {}, so it may have cut the prompt or dropped the tools. \
             Check the model server's context size and chat template.",
            target.provider.name,
            prompt.estimated_tokens()
        )
    });
    let reply = Reply {
        model: request.model.clone(),
        api: api.as_str().into(),
        parts,
        finish,
        usage: counts.usage(prompt),
        warning,
    };
    Ok((reply, counts.paused))
}

/// Finds a cut that the server labelled complete, and reads a whole call's missing arguments as none.
fn settle_arguments(parts: &mut [Part], finish: Finish, api: Api, profile: &Profile) -> Finish {
    if finish != Finish::Complete {
        return finish;
    }
    let mut calls: Vec<_> = (parts.iter_mut())
        .filter_map(|part| match part {
            Part::Call(call) => Some(call),
            Part::Text { .. } | Part::Opaque { .. } => None,
        })
        .collect();
    let cut = calls.last().is_some_and(|last| {
        if last.arguments.trim().is_empty() {
            // The other formats say when they were cut, and use empty text for `{}`.
            let needs_some = profile.tool(&last.tool).is_some_and(|tool| tool.parameters["required"].get(0).is_some());
            return api == Api::OpenaiResponses && needs_some;
        }
        serde_json::from_str::<IgnoredAny>(&last.arguments).is_err_and(|error| error.is_eof())
    });
    if cut {
        return Finish::Cut;
    }
    for call in calls.iter_mut().filter(|call| call.arguments.trim().is_empty()) {
        call.arguments = "{}".into();
    }
    Finish::Complete
}

/// A field's text. Servers use null, an empty string and no field at all to mean the same.
fn text_of<'a>(value: &'a Value, name: &str) -> &'a str {
    value[name].as_str().unwrap_or_default()
}

/// A call's arguments as text, also from a server that sends them as an object.
fn arguments_text(arguments: &Value) -> String {
    match arguments {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

/// The fields that abide does not know, which the provider may want back.
fn other_fields(object: Value, known: &[&str]) -> Map<String, Value> {
    let Value::Object(mut fields) = object else { return Map::new() };
    fields.retain(|name, value| !value.is_null() && !known.contains(&name.as_str()));
    fields
}

/// Moves a field out. Unlike indexing, it does not panic when a server sends something other than an object.
fn take(object: &mut Value, name: &str) -> Value {
    object.get_mut(name).map(Value::take).unwrap_or_default()
}

fn take_list(object: &mut Value, name: &str) -> Vec<Value> {
    match take(object, name) {
        Value::Array(items) => items,
        _ => Vec::new(),
    }
}

/// Appends to a text field in place, so that a long text costs no more than its length.
fn append_text(fields: &mut Map<String, Value>, name: &str, more: &str) {
    match fields.get_mut(name) {
        Some(Value::String(text)) => text.push_str(more),
        _ => drop(fields.insert(name.to_owned(), more.into())),
    }
}

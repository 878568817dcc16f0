//! Makes entries fit for any wire: valid ids, names and arguments, nothing empty, and nothing of another model's.

use std::borrow::Cow;
use std::collections::HashSet;

use abide_core::{CallId, Entry, Example, ModelCall, Outcome, Part, Reply};
use abide_engine::ports::ModelRequest;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Map, Value};

use crate::Api;
use crate::hosted::{Pairs, is_hosted};

/// Stands in for empty text, which providers reject. Leaving the message out would break the order of roles.
const EMPTY: &str = "(empty)";
/// OpenAI's Chat Completions rejects a longer call id.
const MAX_CHAT_ID_BYTES: usize = 40;
/// Providers reject a longer call id or tool name.
const MAX_NAME_BYTES: usize = 64;
/// Any other kind of media gets a request rejected somewhere.
const IMAGE_TYPES: [&str; 4] = ["image/png", "image/jpeg", "image/gif", "image/webp"];

type Extra<'a> = Option<&'a Map<String, Value>>;

pub enum Message<'a> {
    System(&'a str),
    User(&'a str),
    /// It ends with a text, a call, or a hosted tool's block.
    Reply(Vec<Piece<'a>>),
    Results(Vec<CallResult<'a>>),
}

pub enum Piece<'a> {
    Text(&'a str, Extra<'a>),
    Call(Call<'a>),
    Opaque(&'a Value),
}

pub struct Call<'a> {
    pub id: String,
    /// Whether `id` is the one that the provider gave.
    pub id_is_original: bool,
    pub tool: String,
    /// The JSON text of `arguments`, in the model's own spelling.
    pub arguments_text: Cow<'a, str>,
    pub arguments: Map<String, Value>,
    pub extra: Extra<'a>,
}

pub struct CallResult<'a> {
    pub id: String,
    pub text: Cow<'a, str>,
    pub failed: bool,
    pub images: Vec<Image<'a>>,
}

pub struct Image<'a> {
    pub media_type: &'a str,
    bytes: &'a [u8],
}

impl Image<'_> {
    pub fn base64(&self) -> String {
        BASE64_STANDARD.encode(self.bytes)
    }

    pub fn data_url(&self) -> String {
        format!("data:{};base64,{}", self.media_type, self.base64())
    }
}

/// A call's id on the wire.
#[derive(Clone)]
pub struct WireId {
    text: String,
    /// Whether it is the one that the provider gave.
    is_original: bool,
}

/// The ids that a conversation has used so far.
#[derive(Default)]
pub struct Ids(HashSet<String>);

impl Ids {
    /// One for each of a reply's calls.
    pub fn give(&mut self, messages: &Messages, reply: &Reply, ids: &[CallId]) -> Vec<WireId> {
        let give = |(call, id): (&ModelCall, &CallId)| {
            let given = &call.provider_id;
            let valid = match messages.api {
                // Some servers issue ids like `functions.shell:0`, and their models depend on getting them back.
                Api::OpenaiChat | Api::OpenaiResponses if messages.is_own(reply) => !given.is_empty(),
                Api::OpenaiChat => is_name(given) && given.len() <= MAX_CHAT_ID_BYTES,
                Api::OpenaiResponses | Api::Anthropic => is_name(given),
            };
            let is_original = valid && self.0.insert(given.clone());
            WireId { text: if is_original { given.clone() } else { self.new_id('c', id.0) }, is_original }
        };
        reply.calls().zip(ids).map(give).collect()
    }

    pub fn take_back(&mut self, id: &WireId) {
        self.0.remove(&id.text);
    }

    /// Nine letters and digits, which is the only form that Mistral's models take.
    fn new_id(&mut self, letter: char, number: impl std::fmt::Display) -> String {
        let mut id = format!("{letter}{number:08}");
        while !self.0.insert(id.clone()) {
            id.push('x');
        }
        id
    }

    pub fn of_example<'a>(&mut self, example: &'a Example) -> Vec<Message<'a>> {
        let mut messages = vec![Message::User(or_empty(&example.task))];
        for call in &example.calls {
            let id = self.new_id('e', self.0.len() + 1);
            let arguments = call.arguments.as_object().cloned().unwrap_or_default();
            messages.push(Message::Reply(vec![Piece::Call(Call {
                id: id.clone(),
                id_is_original: false,
                tool: valid_name(&call.tool),
                arguments_text: Value::from(arguments.clone()).to_string().into(),
                arguments,
                extra: None,
            })]));
            let text = or_empty(&call.result).into();
            messages.push(Message::Results(vec![CallResult { id, text, failed: false, images: Vec::new() }]));
        }
        messages.push(Message::Reply(vec![Piece::Text(or_empty(&example.answer), None)]));
        messages
    }
}

/// Makes the messages of one request.
pub struct Messages<'a> {
    request: &'a ModelRequest,
    api: Api,
    pairs: Pairs<'a>,
}

impl<'a> Messages<'a> {
    pub fn new(request: &'a ModelRequest, api: Api) -> Self {
        Self { request, api, pairs: Pairs::of(request, api) }
    }

    /// `ids` are those of the reply, or of the reply that the results answer.
    pub fn of_entry(&self, entry: &'a Entry, ids: &[WireId]) -> Message<'a> {
        match entry {
            Entry::User(text) => Message::User(or_empty(text)),
            Entry::Reply { reply, .. } => Message::Reply(self.pieces(reply, ids)),
            Entry::Results(results) => Message::Results(
                ids.iter().zip(results).map(|(id, (_, outcome))| self.result(id.text.clone(), outcome)).collect(),
            ),
        }
    }

    /// Which of the entry's parts this request leaves out. Nothing else of its message differs between a model's requests.
    pub fn left_out(&self, entry: &Entry) -> Vec<usize> {
        let places =
            |sent: &mut dyn Iterator<Item = bool>| sent.enumerate().filter(|(_, is)| !is).map(|(at, _)| at).collect();
        match entry {
            Entry::User(_) => Vec::new(),
            Entry::Reply { reply, .. } => places(&mut reply.parts.iter().map(|part| match part {
                Part::Text { .. } => true,
                Part::Call(call) => self.has_caller(call),
                Part::Opaque { value } => self.pairs.is_whole(value),
            })),
            Entry::Results(results) => {
                let media = results.iter().flat_map(|(_, outcome)| &outcome.media);
                places(&mut media.map(|blob| self.request.media.contains_key(&blob.hash)))
            }
        }
    }

    fn is_own(&self, reply: &Reply) -> bool {
        reply.model == self.request.model && reply.api == self.api.as_str()
    }

    /// A call that hosted code made names the block of that code, which may be gone.
    fn has_caller(&self, call: &ModelCall) -> bool {
        call.extra.get("caller").and_then(|caller| caller["tool_id"].as_str()).is_none_or(|id| self.pairs.has(id))
    }

    fn pieces(&self, reply: &'a Reply, ids: &[WireId]) -> Vec<Piece<'a>> {
        let (own, mut ids) = (self.is_own(reply), ids.iter());
        let mut pieces: Vec<_> = (reply.parts.iter())
            .filter_map(|part| match part {
                Part::Text { text, extra } => {
                    (!text.trim().is_empty()).then(|| Piece::Text(text, own.then_some(extra)))
                }
                Part::Call(call) => Some(Piece::Call(self.call(call, ids.next()?.clone(), own))),
                Part::Opaque { value } => (own && self.pairs.is_whole(value)).then_some(Piece::Opaque(value)),
            })
            .collect();
        // Providers reject reasoning that no text or call follows.
        while pieces.pop_if(|last| matches!(last, Piece::Opaque(value) if !is_hosted(value))).is_some() {}
        if pieces.is_empty() {
            pieces.push(Piece::Text(EMPTY, None));
        }
        pieces
    }

    fn call(&self, call: &'a ModelCall, id: WireId, own: bool) -> Call<'a> {
        // Servers parse the history's arguments, and fail on broken ones for as long as they are in it.
        let (arguments_text, arguments) = match serde_json::from_str(&call.arguments) {
            Ok(arguments) => (call.arguments.as_str().into(), arguments),
            Err(_) => ("{}".into(), Map::new()),
        };
        let (tool, extra) = (valid_name(&call.tool), (own && self.has_caller(call)).then_some(&call.extra));
        Call { id: id.text, id_is_original: id.is_original, tool, arguments_text, arguments, extra }
    }

    fn result(&self, id: String, outcome: &'a Outcome) -> CallResult<'a> {
        let mut text = Cow::from(or_empty(&outcome.text));
        let mut images = Vec::new();
        for blob in &outcome.media {
            let media_type = blob.media_type.as_str();
            match self.request.media.get(&blob.hash).filter(|_| IMAGE_TYPES.contains(&media_type)) {
                Some(bytes) => images.push(Image { media_type, bytes }),
                None => *text.to_mut() += &format!("\n[{media_type} of {} bytes, not shown]", blob.size_bytes),
            }
        }
        CallResult { id, text, failed: outcome.failed, images }
    }
}

fn or_empty(text: &str) -> &str {
    if text.trim().is_empty() { EMPTY } else { text }
}

fn is_name_char(char: char) -> bool {
    char.is_ascii_alphanumeric() || matches!(char, '_' | '-')
}

fn is_name(text: &str) -> bool {
    (1..=MAX_NAME_BYTES).contains(&text.len()) && text.chars().all(is_name_char)
}

/// A model can make up a name that no provider accepts back.
fn valid_name(tool: &str) -> String {
    if tool.is_empty() {
        return "unnamed".into();
    }
    tool.chars().take(MAX_NAME_BYTES).map(|char| if is_name_char(char) { char } else { '_' }).collect()
}

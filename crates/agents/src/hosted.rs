//! Tools that the provider runs: their definitions, and their blocks in a history.

use std::collections::HashSet;

use abide_core::{Entry, HostedTool, Part};
use abide_engine::ports::ModelRequest;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::{Api, Provider};

/// The field of a journaled definition that says whom it is for. It is never sent.
const ADDRESSEE: &str = "abide_for";
/// A table with this key stands for the value of a variable, after an optional `prefix`.
const FROM_ENV: &str = "from_env";
/// Without the date that may end a type.
const READ_ONLY_TYPES: [&str; 6] =
    ["web_search", "web_search_preview", "web_fetch", "file_search", "openrouter:web_search", "openrouter:web_fetch"];
/// The provider leaves these for the client to run, and rejects a history in which one has no result.
const CLIENT_TYPES: [&str; 9] = [
    "function",
    "custom",
    "computer",
    "computer_use_preview",
    "local_shell",
    "apply_patch",
    "bash",
    "text_editor",
    "memory",
];
const SECRET_FIELDS: [&str; 4] = ["authorization", "authorization_token", "api_key", "headers"];

/// A provider's own definition of a tool, as the settings give it.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(transparent)]
pub struct HostedDefinition(Map<String, Value>);

impl HostedDefinition {
    fn kind(&self) -> &str {
        let kind = self.0.get("type").and_then(Value::as_str).unwrap_or_default();
        kind.trim_end_matches(|c: char| c.is_ascii_digit() || c == '_')
    }

    pub fn check(&self) -> Result<(), String> {
        let (kind, field) = (self.kind(), |name: &str| self.0.get(name).unwrap_or(&Value::Null));
        let is_local_shell = kind == "shell" && field("environment")["type"].as_str().is_none_or(|at| at == "local");
        if kind.is_empty() {
            Err("each needs the provider's `type`, such as \"web_search\"".into())
        } else if CLIENT_TYPES.contains(&kind) || is_local_shell {
            Err(format!("the provider does not run a `{kind}` tool itself"))
        } else if kind == "mcp" && field("require_approval") != "never" {
            Err("an `mcp` tool needs require_approval = \"never\": abide cannot answer the provider's approvals".into())
        } else if !matches!(field("read_only"), Value::Null | Value::Bool(_)) {
            Err("read_only must be true or false".into())
        } else {
            self.0.iter().try_for_each(|(name, value)| check_secrets(name, value, false))
        }
    }

    /// The variables that it refers to.
    pub fn variables(&self) -> Vec<String> {
        let mut names = Vec::new();
        each_reference(&mut self.0.clone().into(), &mut |name, _| names.push(name.to_owned()));
        names
    }

    /// What a job whose first model is at `provider` journals.
    pub fn for_provider(&self, provider: &Provider) -> HostedTool {
        let mut fields = self.0.clone();
        let read_only = fields.shift_remove("read_only").and_then(|value| value.as_bool());
        fields.insert(ADDRESSEE.into(), addressee(provider));
        HostedTool { definition: fields.into(), read_only: read_only.unwrap_or(READ_ONLY_TYPES.contains(&self.kind())) }
    }
}

fn addressee(provider: &Provider) -> Value {
    json!({"provider": provider.name, "api": provider.api.as_str()})
}

fn check_secrets(name: &str, value: &Value, within_secret: bool) -> Result<(), String> {
    let secret = within_secret || SECRET_FIELDS.contains(&name.to_lowercase().as_str());
    match value {
        Value::Object(fields) if fields.contains_key(FROM_ENV) => {
            let fits = |(key, value): (&String, &Value)| [FROM_ENV, "prefix"].contains(&&**key) && value.is_string();
            let problem = || format!("{name}: a reference has {FROM_ENV} and perhaps prefix, both as text");
            fields.iter().all(fits).then_some(()).ok_or_else(problem)
        }
        Value::Object(fields) => fields.iter().try_for_each(|(name, value)| check_secrets(name, value, secret)),
        Value::Array(items) => items.iter().try_for_each(|item| check_secrets(name, item, secret)),
        Value::String(_) if secret => {
            Err(format!("{name} would be written to every job's log. Give it as {{ {FROM_ENV} = \"VARIABLE\" }}"))
        }
        _ => Ok(()),
    }
}

fn each_reference(value: &mut Value, visit: &mut impl FnMut(&str, &mut Value)) {
    if let Some(name) = value[FROM_ENV].as_str().map(str::to_owned) {
        return visit(&name, value);
    }
    match value {
        Value::Object(fields) => fields.values_mut().for_each(|value| each_reference(value, visit)),
        Value::Array(items) => items.iter_mut().for_each(|value| each_reference(value, visit)),
        _ => {}
    }
}

/// The hosted tools of one request, with their secrets filled in.
#[derive(Default)]
pub struct Offer {
    pub definitions: Vec<Value>,
    pub secrets: Vec<String>,
}

impl Offer {
    pub fn new(provider: &Provider, request: &ModelRequest) -> Result<Self, String> {
        // Only Anthropic's format may need a tool's definition to read that tool's blocks.
        let wanted = request.calls_allowed || !Pairs::of(request, provider.api).uses.is_empty();
        let (mut offer, mut missing) = (Self::default(), None);
        for tool in request.profile.hosted_tools.iter().filter(|_| wanted) {
            let mut definition = tool.definition.clone();
            if definition.as_object_mut().and_then(|all| all.shift_remove(ADDRESSEE)) != Some(addressee(provider)) {
                continue;
            }
            each_reference(&mut definition, &mut |name, reference| match std::env::var(name) {
                Ok(secret) if !secret.trim().is_empty() => {
                    *reference = [reference["prefix"].as_str().unwrap_or_default(), secret.trim()].concat().into();
                    offer.secrets.push(secret.trim().to_owned());
                }
                Ok(_) | Err(_) => missing = Some(name.to_owned()),
            });
            offer.definitions.push(definition);
        }
        missing.map_or(Ok(offer), |name| {
            Err(format!("The agent's hosted_tools need the variable {name}: export it and run `abide restart`."))
        })
    }
}

/// Whether a block or an item is a use of a hosted tool, or its result.
pub fn is_hosted(block: &Value) -> bool {
    let kind = block["type"].as_str().unwrap_or_default();
    let endings = ["_tool_use", "_tool_result", "_call", "_list_tools"];
    kind != "function_call" && endings.iter().any(|ending| kind.ends_with(ending))
}

fn use_id(block: &Value) -> Option<&str> {
    block["id"].as_str().filter(|_| block["type"].as_str().is_some_and(|kind| kind.ends_with("_tool_use")))
}

/// Anthropic's hosted calls and their results, which may lie in different replies. It rejects either one alone.
#[derive(Default)]
pub struct Pairs<'a> {
    uses: HashSet<&'a str>,
    answered: HashSet<&'a str>,
}

impl<'a> Pairs<'a> {
    pub fn of(request: &'a ModelRequest, api: Api) -> Self {
        let mut pairs = Self::default();
        // The provider runs the last reply's open calls now, unless a message has ended its turn.
        let mut turn_is_open = request.calls_allowed;
        for entry in request.conversation.iter().rev().filter(|_| api == Api::Anthropic) {
            if let Entry::Reply { reply, .. } = &**entry
                && reply.model == request.model
            {
                for part in &reply.parts {
                    let Part::Opaque { value } = part else { continue };
                    pairs.uses.extend(use_id(value));
                    pairs.answered.extend(value["tool_use_id"].as_str().or(use_id(value).filter(|_| turn_is_open)));
                }
            }
            turn_is_open &= matches!(**entry, Entry::Results(_));
        }
        pairs
    }

    /// Whether the block can be sent: it is not half of a pair.
    pub fn is_whole(&self, block: &Value) -> bool {
        use_id(block).or(block["tool_use_id"].as_str()).is_none_or(|id| self.has(id))
    }

    pub fn has(&self, id: &str) -> bool {
        self.uses.contains(id) && self.answered.contains(id)
    }
}

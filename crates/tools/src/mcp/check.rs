//! A read-only call that can show that a call whose answer was lost had completed.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// In `arguments` and `completed_if`, `{NAME}` stands for that argument of the lost call.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Check {
    pub tool: String,
    #[serde(default)]
    arguments: Map<String, Value>,
    /// Text that the result has only if the call completed.
    pub completed_if: String,
}

impl Check {
    /// The check's arguments, and the text to look for.
    pub(super) fn for_call(&self, call: &Value) -> Result<(Value, String), String> {
        Ok((fill(&self.arguments.clone().into(), call)?, fill_text(&self.completed_if, call)?))
    }
}

fn fill(template: &Value, call: &Value) -> Result<Value, String> {
    match template {
        Value::String(text) => match text.strip_prefix('{').and_then(placeholder) {
            Some((name, "")) => argument(call, name).cloned(),
            _ => fill_text(text, call).map(Value::String),
        },
        Value::Array(items) => items.iter().map(|item| fill(item, call)).collect(),
        Value::Object(fields) => fields.iter().map(|(name, value)| Ok((name.clone(), fill(value, call)?))).collect(),
        other => Ok(other.clone()),
    }
}

fn fill_text(template: &str, call: &Value) -> Result<String, String> {
    let mut pieces = template.split('{');
    let mut text = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        text += &match placeholder(piece) {
            Some((name, rest)) => match argument(call, name)? {
                Value::String(value) => format!("{value}{rest}"),
                value => format!("{value}{rest}"),
            },
            None => format!("{{{piece}"),
        };
    }
    Ok(text)
}

/// The name and what follows it, given the text after a `{`.
fn placeholder(text: &str) -> Option<(&str, &str)> {
    let is_name = |name: &str| !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || "_-".contains(c));
    text.split_once('}').filter(|(name, _)| is_name(name))
}

/// A blank argument would be found in any result.
fn argument<'a>(call: &'a Value, name: &str) -> Result<&'a Value, String> {
    let is_blank = |value: &Value| value.is_null() || value.as_str().is_some_and(|text| text.trim().is_empty());
    call.get(name).filter(|value| !is_blank(value)).ok_or_else(|| format!("the call has no `{name}`"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn arguments_keep_their_type_and_are_not_read_as_templates() {
        let check =
            json!({"tool": "find", "arguments": {"ids": ["{id}"], "q": "#{id}"}, "completed_if": "{\"t\": {t}}"});
        let check: Check = serde_json::from_value(check).unwrap();
        let filled = check.for_call(&json!({"id": 7, "t": "{id}"})).unwrap();
        assert_eq!(filled, (json!({"ids": [7], "q": "#7"}), "{\"t\": {id}}".into()));
        assert_eq!(check.for_call(&json!({"id": 7, "t": " "})).unwrap_err(), "the call has no `t`");
    }
}

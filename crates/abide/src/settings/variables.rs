//! The settings that name variables of the server's environment.

use std::collections::BTreeSet;

pub fn is_variable_name(name: &str) -> bool {
    !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

pub(super) fn passed_on(names: &[String]) -> impl Iterator<Item = (String, String)> {
    names.iter().filter_map(|name| Some((name.clone(), std::env::var(name).ok()?)))
}

pub(super) fn check_pass_env(names: &[String], secrets: &BTreeSet<String>) -> Result<(), String> {
    if let Some(secret) = names.iter().find(|name| secrets.contains(*name)) {
        return Err(format!("pass_env: {secret} is a provider's key, and commands never get those"));
    }
    let wrong = names.iter().find(|name| !is_variable_name(name));
    wrong.map_or(Ok(()), |name| Err(format!("pass_env: `{name}` is not the name of a variable")))
}

pub(super) fn check_variables<'a>(mut names: impl Iterator<Item = &'a String>) -> Result<(), String> {
    let wrong =
        || "a key that ends in _env takes the name of a variable, such as \"BOT_TOKEN\", and not the secret".into();
    names.all(|name| is_variable_name(name)).then_some(()).ok_or_else(wrong)
}

pub(super) fn read_variable(name: &Option<String>) -> Result<Option<String>, String> {
    let read =
        |name: &String| value_of(name).ok_or_else(|| format!("{name} is not set; export it, and run `abide restart`"));
    name.as_ref().map(read).transpose()
}

/// Trimmed, and None if nothing is left.
pub(super) fn value_of(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

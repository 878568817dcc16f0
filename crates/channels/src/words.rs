//! Small things that the services do alike with text.

/// A message without the mention of abide that stood between its two halves.
pub fn around_mention(before: &str, after: &str) -> String {
    let after = if before.trim().is_empty() { after.trim_start_matches([',', ':']) } else { after };
    let before = if after.starts_with(|c: char| !c.is_alphanumeric()) { before.trim_end_matches(' ') } else { before };
    format!("{before}{after}").trim().to_owned()
}

/// A setting's value without the line end that a file leaves on it, or else an error that says what to set.
pub fn required(value: Option<&str>, setting: &str, meaning: &str) -> Result<String, String> {
    let value = value.map(str::trim).filter(|value| !value.is_empty());
    value.map(str::to_owned).ok_or_else(|| format!("set `{setting}` to {meaning}"))
}

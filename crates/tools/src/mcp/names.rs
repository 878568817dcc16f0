//! `SERVER__TOOL`, in a form that every provider takes.

use abide_core::Hash;

/// OpenAI refuses a request with a longer name in it.
const MAX_NAME_BYTES: usize = 64;
/// Leaves room for a tool's own name.
const MAX_SERVER_BYTES: usize = 32;
const HASH_DIGITS: usize = 8;

fn is_plain(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_' || c == '-'
}

/// These rules make the first `__` of a tool's name the end of its server's, so two servers never share a name.
pub fn check_server_name(name: &str) -> Result<(), String> {
    let plain = name.starts_with(|c: char| c.is_ascii_alphabetic()) && name.chars().all(is_plain);
    if plain && name.len() <= MAX_SERVER_BYTES && !name.contains("__") && !name.ends_with('_') {
        return Ok(());
    }
    Err(format!(
        "a server's name starts with a letter, has up to {MAX_SERVER_BYTES} letters, digits, `-` and single `_`, and \
         does not end in `_`"
    ))
}

/// None unless it is an MCP server's tool.
pub fn server_of(tool: &str) -> Option<&str> {
    tool.split_once("__").map(|(server, _)| server)
}

/// It does not depend on the server's other tools, so a journaled name keeps its meaning when they change.
pub fn offered(server: &str, tool: &str) -> String {
    let name = format!("{server}__{tool}");
    if name.len() <= MAX_NAME_BYTES && name.chars().all(is_plain) {
        return name;
    }
    let plain = name.chars().map(|c| if is_plain(c) { c } else { '_' });
    let start: String = plain.take(MAX_NAME_BYTES - HASH_DIGITS - 1).collect();
    format!("{start}_{}", &Hash::of(tool).as_str()[..HASH_DIGITS])
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn odd_names_become_plain_and_stay_apart() {
        let long = "x".repeat(100);
        let tools = ["a_b", "a.b", "a/b", "aäb", "_a__b", &long, &format!("{long}y")];
        let names = BTreeSet::from(tools.map(|tool| offered("s", tool)));
        assert_eq!(names.len(), tools.len());
        assert!(names.contains("s__a_b"));
        for name in names {
            assert!(name.len() <= 64 && name.chars().all(is_plain) && server_of(&name) == Some("s"), "{name}");
        }
    }
}

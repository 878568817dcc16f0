//! Reading and changing one key, with the file's comments and layout kept.

use std::path::Path;

use anyhow::Result;
use toml_edit::{DocumentMut, Item, Key, Table, Value};

use super::{Settings, parse};
use crate::exit::Wrong;
use crate::home::write_private;

fn keys(key: &str) -> Result<Vec<Key>, Wrong> {
    Key::parse(key).map_err(|_| Wrong(format!("`{key}` is not a key such as agents.default.model")))
}

/// The value in force, which may be a default. With no key, all of them.
pub fn get(path: &Path, key: Option<&str>) -> Result<toml::Value> {
    let mut value = toml::Value::try_from(Settings::load(path)?.with_presets())?;
    let Some(key) = key else { return Ok(value) };
    for part in keys(key)? {
        let Some(inner) = value.get(part.get()) else {
            let here = value.as_table().into_iter().flat_map(|table| table.keys().map(String::as_str));
            let here = Vec::from_iter(here).join(", ");
            return Err(
                Wrong(format!("`{key}` is not set, and has no default. Beside `{part}` there is: {here}")).into()
            );
        };
        value = inner.clone();
    }
    Ok(value)
}

/// With no value, removes the key. Changes nothing unless the whole file is valid afterwards.
pub fn set(path: &Path, key: &str, value: Option<&str>) -> Result<()> {
    // Two commands at once would each write a file without the other's change.
    let folder = std::fs::File::open(path.parent().unwrap_or(Path::new(".")))?;
    folder.lock()?;
    let text = with_value(&parse::read(path)?, path, key, value)?;
    // People keep their settings in a repository, behind a link.
    write_private(&path.canonicalize().unwrap_or_else(|_| path.to_owned()), text.as_bytes())
}

fn with_value(text: &str, path: &Path, key: &str, value: Option<&str>) -> Result<String, Wrong> {
    let document: DocumentMut = text
        .parse()
        .map_err(|error: toml_edit::TomlError| parse::located(path, text, error.span(), error.message()))?;
    let attempt = |value: Option<Value>| {
        let mut document = document.clone();
        let slot = slot(&mut document, key)?;
        let decor = slot.as_value().map(|old| old.decor().clone()).unwrap_or_default();
        *slot = value.map_or(Item::None, |mut value| {
            *value.decor_mut() = decor;
            Item::Value(value)
        });
        let changed = document.to_string();
        let changed = if text.contains("\r\n") { changed.replace("\r\n", "\n").replace('\n', "\r\n") } else { changed };
        Settings::parse(&changed, path).map(|_| changed).map_err(|wrong| Wrong(format!("nothing was changed: {wrong}")))
    };
    // A shell has removed the quotes, so `5` may be a number or a string: the key decides.
    match value.and_then(|value| value.trim().parse().ok()) {
        Some(typed) => attempt(Some(typed)).or_else(|wrong| attempt(value.map(Value::from)).map_err(|_| wrong)),
        None => attempt(value.map(Value::from)),
    }
}

fn slot<'a>(document: &'a mut DocumentMut, key: &str) -> Result<&'a mut Item, Wrong> {
    let mut item = document.as_item_mut();
    for part in keys(key)? {
        let table = item
            .as_table_like_mut()
            .ok_or_else(|| Wrong(format!("in `{key}`, what stands before `{part}` is no table")))?;
        let mut new = Table::new();
        new.set_implicit(true);
        item = table.entry(part.get()).or_insert(Item::Table(new));
    }
    Ok(item)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn set(text: &str, key: &str, value: &str) -> Result<String, Wrong> {
        with_value(text, Path::new("abide.toml"), key, Some(value))
    }

    #[test]
    fn comments_and_line_ends_stay() {
        let before = "# mine\r\n[recovery]\r\n# why\r\nmax_in_a_row = 3 # three\r\n";
        assert_eq!(set(before, "recovery.max_in_a_row", "5").unwrap(), before.replace("= 3", "= 5"));
    }

    #[test]
    fn the_key_decides_between_a_number_and_a_string() {
        assert_eq!(set("", "agents.a.temperature", "0.5").unwrap(), "[agents.a]\ntemperature = 0.5\n");
        assert_eq!(set("", "agents.a.env.PORT", "80").unwrap(), "[agents.a.env]\nPORT = \"80\"\n");
    }

    #[test]
    fn a_key_can_be_added_to_an_inline_table() {
        let changed = set("[agents.a]\nenv = { A = \"1\" }\n", "agents.a.env.B", "two").unwrap();
        assert!(changed.contains("A = \"1\"") && changed.contains("B = \"two\""), "{changed}");
    }

    #[test]
    fn a_change_that_would_break_the_file_is_refused() {
        assert!(set("", "recovery.max_agee", "1h").unwrap_err().0.contains("did you mean `max_age`"));
    }
}

//! Reading and changing keys, with the file's comments and layout kept.

use std::collections::HashMap;
use std::fs::File;
use std::path::Path;

use anyhow::Result;
use toml_edit::{Array, Decor, DocumentMut, InlineTable, Item, Key, RawString, Table, Value};

use super::{Settings, parse};
use crate::exit::Wrong;
use crate::home::write_private;

/// Marks a line that is to be left out. No valid file holds it.
const STRUCK: &str = "\0";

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
    let file = LockedFile::open(path)?;
    let text = with_value(&file.read()?, path, key, value)?;
    file.write(&text)
}

fn with_value(text: &str, path: &Path, key: &str, value: Option<&str>) -> Result<String, Wrong> {
    let (draft, key) = (Draft::new(text, path)?, keys(key)?);
    let attempt = |value: Option<Value>| {
        let mut draft = draft.clone();
        draft.put(&Vec::from_iter(key.iter().map(Key::get)), value.map_or(Item::None, Item::Value))?;
        draft.finish()
    };
    // A shell has removed the quotes, so `5` may be a number or a string: the key decides.
    match value.and_then(|value| value.trim().parse().ok()) {
        Some(typed) => attempt(Some(typed)).or_else(|wrong| attempt(value.map(Value::from)).map_err(|_| wrong)),
        None => attempt(value.map(Value::from)),
    }
}

/// Without the lock, two changes at once would each write a file that lacks the other.
pub(super) struct LockedFile<'a> {
    path: &'a Path,
    _folder: File,
}

impl<'a> LockedFile<'a> {
    pub fn open(path: &'a Path) -> Result<Self> {
        let folder = File::open(path.parent().unwrap_or(Path::new(".")))?;
        folder.lock()?;
        Ok(Self { path, _folder: folder })
    }

    pub fn read(&self) -> Result<String, Wrong> {
        parse::read(self.path)
    }

    pub fn write(self, text: &str) -> Result<()> {
        // People keep their settings in a repository, behind a link.
        write_private(&self.path.canonicalize().unwrap_or_else(|_| self.path.to_owned()), text.as_bytes())
    }
}

/// The file's text, while it is being changed.
#[derive(Clone)]
pub(super) struct Draft<'a> {
    path: &'a Path,
    document: DocumentMut,
    has_crlf: bool,
}

impl<'a> Draft<'a> {
    pub fn new(text: &str, path: &'a Path) -> Result<Self, Wrong> {
        let located = |error: toml_edit::TomlError| parse::located(path, text, error.span(), error.message());
        Ok(Self { path, document: text.parse().map_err(located)?, has_crlf: text.contains("\r\n") })
    }

    pub fn keys_of(&self, table: &[&str]) -> Option<Vec<String>> {
        let table = table.iter().try_fold(self.document.as_item(), |outer, part| outer.get(part))?.as_table_like()?;
        Some(table.iter().map(|(key, _)| key.to_owned()).collect())
    }

    /// `Item::None` removes the key.
    pub fn put(&mut self, key: &[&str], new: Item) -> Result<(), Wrong> {
        let (mut slot, mut is_inline) = (self.document.as_item_mut(), false);
        for (index, part) in key.iter().enumerate() {
            let no_table = || Wrong(format!("in `{}`, what stands before `{part}` is no table", key.join(".")));
            is_inline = slot.is_value();
            let table = slot.as_table_like_mut().ok_or_else(no_table)?;
            if new.is_none() && !table.contains_key(part) {
                return Ok(());
            }
            if new.is_none() && is_inline && index + 1 == key.len() {
                table.remove(part);
                return Ok(());
            }
            let mut empty = Table::new();
            empty.set_implicit(true);
            slot = table.entry(part).or_insert(if is_inline { InlineTable::new().into() } else { Item::Table(empty) });
        }
        match (slot, new) {
            (slot, Item::None) => strike_out(slot),
            (Item::Value(old), Item::Value(mut new)) => {
                if let (Value::Array(old), Value::Array(new)) = (&*old, &mut new) {
                    lay_out_like(old, new);
                }
                *new.decor_mut() = old.decor().clone();
                *old = new;
            }
            (slot, Item::Table(new)) if is_inline => *slot = new.into_inline_table().into(),
            (slot, Item::ArrayOfTables(new)) if is_inline => *slot = new.into_array().into(),
            (slot, new) => *slot = new,
        }
        Ok(())
    }

    /// Changes a list of tables, in the form that it has. `stays` says of each entry whether it does.
    pub fn change_tables(&mut self, key: &[&str], stays: &[bool], added: Vec<InlineTable>) -> Result<(), Wrong> {
        let old = key.iter().try_fold(self.document.as_item(), |outer, part| outer.get(part));
        if let Some(old) = old.and_then(Item::as_array) {
            let kept = old.iter().zip(stays).filter(|(_, stays)| **stays).map(|(entry, _)| entry.clone());
            let mut new = Array::from_iter(kept.chain(added.into_iter().map(Value::from)));
            new.fmt();
            return self.put(key, new.into());
        }
        let mut tables = old.and_then(Item::as_array_of_tables).cloned().unwrap_or_default();
        tables.iter_mut().zip(stays).filter(|(_, stays)| !**stays).for_each(|(table, _)| strike_out_table(table));
        tables.extend(added.into_iter().map(InlineTable::into_table));
        self.put(key, Item::ArrayOfTables(tables))
    }

    /// The new text, if it is valid.
    pub fn finish(self) -> Result<String, Wrong> {
        let text: String =
            self.document.to_string().split_inclusive('\n').filter(|line| !line.contains(STRUCK)).collect();
        let text = if self.has_crlf { text.replace("\r\n", "\n").replace('\n', "\r\n") } else { text };
        let checked = parse::check_size(text.len(), self.path).and_then(|()| Settings::parse(&text, self.path));
        checked.map(|_| text).map_err(|wrong| Wrong(format!("nothing was changed: {wrong}")))
    }
}

fn raw(text: Option<&RawString>) -> &str {
    text.and_then(RawString::as_str).unwrap_or_default()
}

/// Removing an item would take with it every comment since the item before, even the heading of the file.
fn strike_out(item: &mut Item) {
    match item {
        Item::Value(value) => *value = Value::from(0).decorated("", STRUCK),
        Item::Table(table) => strike_out_table(table),
        Item::ArrayOfTables(_) | Item::None => *item = Item::None,
    }
}

fn strike_out_table(table: &mut Table) {
    // A comment that touches the table is about it. One that a blank line sets apart is not.
    let above = raw(table.decor().prefix()).replace("\r\n", "\n");
    let apart = above.rfind("\n\n").map_or("", |end| &above[..=end]);
    *table.decor_mut() = Decor::new(apart, STRUCK);
    table.retain(|_, inner| inner.as_table().is_some_and(|inner| !inner.is_dotted()));
    table.iter_mut().for_each(|(_, inner)| strike_out(inner));
}

/// In a list with a line for each entry, those that stay keep the comments above and beside them.
fn lay_out_like(old: &Array, new: &mut Array) {
    // Each gap is the rest of one entry's line, and then what stands above the next entry.
    let mut gaps = vec![String::new()];
    for entry in old {
        gaps.last_mut().into_iter().for_each(|gap| gap.push_str(raw(entry.decor().prefix())));
        gaps.push(raw(entry.decor().suffix()).to_owned());
    }
    gaps.last_mut().into_iter().for_each(|gap| gap.push_str(raw(Some(old.trailing()))));
    if !gaps.iter().any(|gap| gap.contains('\n')) {
        return;
    }
    let gaps = Vec::from_iter(gaps.iter().map(|gap| gap.split_once('\n').unwrap_or(("", ""))));
    let indent = gaps[0].1.rsplit('\n').next().filter(|indent| !indent.is_empty()).unwrap_or("    ");
    let name =
        |entry: &Value| entry.as_str().map_or_else(|| entry.clone().decorated("", "").to_string(), str::to_owned);
    let places: HashMap<_, _> = old.iter().enumerate().map(|(place, entry)| (name(entry), place)).collect();
    let mut beside = gaps[0].0;
    for entry in new.iter_mut() {
        let place = places.get(&name(entry)).copied();
        let above = place.map(|place| gaps[place].1).filter(|above| !above.is_empty()).unwrap_or(indent);
        *entry.decor_mut() = Decor::new(format!("{beside}\n{above}"), "");
        beside = place.map_or("", |place| gaps[place + 1].0);
    }
    new.set_trailing(format!("{beside}\n{}", gaps[old.len()].1));
    new.set_trailing_comma(true);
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

    #[test]
    fn a_removal_takes_only_its_own_comments() {
        let unset = |text, key| with_value(text, Path::new("abide.toml"), key, None).unwrap();
        let text = "# file\n\n# a\n[agents.a]\n# why\nask = 'never' # so\nenv.A = '1'\n[agents.a.rules]\nask = []\n\n# b\n[agents.b]\n";
        assert_eq!(unset(text, "agents.a"), "# file\n\n# b\n[agents.b]\n");
        assert_eq!(unset(text, "agents.a.ask"), text.replace("ask = 'never' # so\n", ""));
        assert_eq!(unset(text, "agents.c.ask"), text);
        assert_eq!(unset("agents.a.ask = 'never'\nagents.b.ask = 'never'\n", "agents.a"), "agents.b.ask = 'never'\n");
        assert_eq!(unset("agents.a = { ask = 'never', env = {} }\n", "agents.a.ask"), "agents.a = { env = {} }\n");
    }

    #[test]
    fn a_list_keeps_the_comments_of_the_entries_that_stay() {
        let before =
            "[agents.a.rules]\ndeny = [\n  \"a\", # of a\n  # above b\n  \"b\", # of b\n  \"c\" # of c\n] # all\n";
        let after = "[agents.a.rules]\ndeny = [\n  # above b\n  \"b\", # of b\n  \"c\", # of c\n  \"d\",\n] # all\n";
        assert_eq!(set(before, "agents.a.rules.deny", r#"["b", "c", "d"]"#).unwrap(), after);
    }

    #[test]
    fn a_table_can_be_added_inside_an_inline_table() {
        assert!(set("[agents]\na = { ask = 'never' }\n", "agents.a.rules.deny", "['rm']").unwrap().contains("'rm'"));
    }
}

//! A word's value, as far as it can be known. The commands substituted into it are judged on the way.

use rable::{Node, NodeKind};

use super::parse::{MAX_BACKQUOTES, not_shell, unmasked};
use super::{Judged, Reader, Text, blurred};
use crate::judge::UNKNOWN;

/// A word costs more than its bytes, because it is looked up as a path.
const WORK_PER_WORD: usize = 8;

#[derive(Clone, Copy, PartialEq)]
enum Quoting {
    None,
    Double,
    /// In a here-document or in arithmetic, where quotes are plain text.
    Document,
}

/// The arguments that one word becomes.
#[derive(Default)]
struct Fields {
    done: Vec<String>,
    open: Option<String>,
    splits: bool,
}

impl Fields {
    fn push(&mut self, text: &str) {
        self.open.get_or_insert_default().push_str(text);
    }

    fn push_expanded(&mut self, text: &str, quoting: Quoting) {
        if !self.splits || quoting != Quoting::None {
            return self.push(text);
        }
        for (index, field) in text.split([' ', '\t', '\n']).enumerate() {
            if index > 0 {
                self.done.extend(self.open.take());
            }
            if !field.is_empty() {
                self.push(field);
            }
        }
    }
}

/// A word as it was written.
fn source(node: &Node) -> String {
    match &node.kind {
        NodeKind::Word { value, .. } | NodeKind::CondTerm { value, .. } => unmasked(value),
        _ => String::new(),
    }
}

impl Reader<'_> {
    pub(super) fn arguments(&mut self, words: &[Node]) -> Judged<Vec<String>> {
        let mut fields = Fields::default();
        for word in words.iter().map(source) {
            // The value in `export NAME=$value` stays in one piece.
            fields.splits = !is_assignment(&word);
            // "$@" is several arguments in spite of its quotes.
            self.expand(if word == "\"$@\"" { "$@" } else { &word }, Quoting::None, None, &mut fields)?;
            fields.done.extend(fields.open.take());
        }
        self.spend(fields.done.len() * WORK_PER_WORD)?;
        Ok(fields.done)
    }

    pub(super) fn word(&mut self, word: &Node) -> Judged<String> {
        self.whole(&source(word), Quoting::None)
    }

    pub(super) fn document(&mut self, text: &str) -> Judged<String> {
        self.whole(&unmasked(text), Quoting::Document)
    }

    fn whole(&mut self, text: &str, quoting: Quoting) -> Judged<String> {
        let mut fields = Fields::default();
        self.expand(text, quoting, None, &mut fields)?;
        Ok(fields.open.unwrap_or_default())
    }

    /// Expands up to the unquoted character `end`, and returns what follows it.
    fn expand<'t>(&mut self, text: &'t str, quoting: Quoting, end: Option<char>, out: &mut Fields) -> Judged<&'t str> {
        let (mut rest, bare) = (text, quoting == Quoting::None);
        while let Some(first) = rest.chars().next() {
            let before = &text[..text.len() - rest.len()];
            let here;
            (here, rest) = rest.split_at(first.len_utf8());
            self.spend(1)?;
            match first {
                _ if Some(first) == end => break,
                '\\' => rest = escape(rest, quoting, out),
                '\'' if bare => {
                    let quoted;
                    (quoted, rest) = rest.split_once('\'').unwrap_or((rest, ""));
                    self.spend(quoted.len())?;
                    out.push(quoted);
                }
                '"' if bare => {
                    out.push("");
                    rest = self.expand(rest, Quoting::Double, Some('"'), out)?;
                }
                '~' if bare
                    && (before.is_empty() || before.ends_with('='))
                    && rest.chars().next().is_none_or(|c| c == '/') =>
                {
                    out.push(&self.variable("HOME"));
                }
                '~' if bare && before.is_empty() && rest.starts_with(char::is_alphabetic) => out.push("/home/"),
                '$' if bare && rest.starts_with('\'') => rest = ansi_quote(&rest[1..], out),
                '$' if bare && rest.starts_with('"') => {}
                '$' | '`' => {
                    let value;
                    (value, rest) = if first == '$' { self.dollar(rest, quoting)? } else { self.backquote(rest)? };
                    self.spend(value.len())?;
                    out.push_expanded(&value, quoting);
                }
                '<' | '>' if bare && rest.starts_with('(') => {
                    let script;
                    (script, rest) = self.split_substitution(&rest[1..])?;
                    out.push(blurred(&self.substitute(script)?));
                }
                _ => out.push(here),
            }
        }
        Ok(rest)
    }

    /// The value of what follows a `$`, and the text after it.
    fn dollar<'t>(&mut self, text: &'t str, quoting: Quoting) -> Judged<(Text, &'t str)> {
        if text.starts_with("((") && is_arithmetic(text) {
            // The brackets stay behind as text, and so does any substitution between them, which is judged in its turn.
            return Ok((UNKNOWN.into(), text));
        }
        if let Some(text) = text.strip_prefix('(') {
            let (script, rest) = self.split_substitution(text)?;
            return Ok((self.substitute(script)?, rest));
        }
        if let Some(text) = text.strip_prefix('{') {
            let (name, text) = text.split_at(name_length(text));
            let inner = if quoting == Quoting::None { Quoting::None } else { Quoting::Double };
            let mut operand = Fields::default();
            let rest = self.nested(|reader| reader.expand(text, inner, Some('}'), &mut operand))?;
            let (operand, value) = (operand.open.unwrap_or_default(), self.variable(name));
            let keeps = operand.is_empty() || operand.trim_start_matches(':').starts_with(['-', '=', '?']);
            return Ok((if keeps && !value.is_empty() { value } else { blurred(&value).into() }, rest));
        }
        let special = text.starts_with(|c: char| c.is_ascii_digit() || "@*#?-$!".contains(c));
        let (name, rest) = text.split_at(if special { 1 } else { name_length(text) });
        Ok((if name.is_empty() { "$".into() } else { self.variable(name) }, rest))
    }

    fn backquote<'t>(&mut self, text: &'t str) -> Judged<(Text, &'t str)> {
        let (mut script, mut chars) = (String::new(), text.chars());
        while let Some(next) = chars.next() {
            if next == '`' {
                return Ok((self.substitute(&script)?, chars.as_str()));
            }
            let escapes = next == '\\' && chars.as_str().starts_with(['`', '$', '\\']);
            script.extend(if escapes { chars.next() } else { Some(next) });
        }
        Err(not_shell(&format!("a backquote is not closed, or there are over {MAX_BACKQUOTES}; use $( ) instead")))
    }

    fn substitute(&mut self, script: &str) -> Judged<Text> {
        Ok(self.subshell(|reader| reader.script(script))?.trim_end_matches('\n').into())
    }

    pub(super) fn variable(&self, name: &str) -> Text {
        match name {
            "PWD" => self.scope.dir.to_string_lossy().into(),
            "OLDPWD" => self.scope.previous_dir.to_string_lossy().into(),
            _ => self.scope.variables.get(name).cloned().unwrap_or_else(|| UNKNOWN.into()),
        }
    }
}

/// Takes what follows a backslash.
fn escape<'t>(text: &'t str, quoting: Quoting, out: &mut Fields) -> &'t str {
    let (escaped, rest) = text.split_at(text.chars().next().map_or(0, char::len_utf8));
    match (escaped, quoting) {
        ("\n", _) => {}
        (_, Quoting::None) | ("$" | "`" | "\\", _) | ("\"", Quoting::Double) => out.push(escaped),
        _ => out.push(&format!("\\{escaped}")),
    }
    rest
}

/// Takes what follows `$'`.
fn ansi_quote<'t>(text: &'t str, out: &mut Fields) -> &'t str {
    let (mut value, mut chars) = (String::new(), text.chars());
    while let Some(next) = chars.next().filter(|next| *next != '\'') {
        match if next == '\\' { chars.next() } else { None } {
            None => value.push(next),
            Some('n') => value.push('\n'),
            Some('t') => value.push('\t'),
            Some(plain @ ('\\' | '\'' | '"')) => value.push(plain),
            Some(_) => value.push_str(UNKNOWN),
        }
    }
    out.push(&value);
    chars.as_str()
}

/// Tells `$((1+2))` from `$((cd a; ls) | wc)`: in arithmetic the two brackets also close together.
fn is_arithmetic(text: &str) -> bool {
    let mut depth = 0;
    let closes = |byte: u8| {
        depth += i32::from(byte == b'(') - i32::from(byte == b')');
        depth == 0
    };
    text.bytes().skip(1).position(closes).is_some_and(|at| text[at + 1..].starts_with("))"))
}

fn name_length(text: &str) -> usize {
    text.bytes().take_while(|byte| byte.is_ascii_alphanumeric() || *byte == b'_').count()
}

pub fn is_assignment(word: &str) -> bool {
    let (name, rest) = word.split_at(name_length(word));
    !name.is_empty() && (rest.starts_with('=') || rest.starts_with("+="))
}

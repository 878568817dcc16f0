//! The shell parser, and the limits on what it is given.

use rable::{Node, RableError};

use super::{Judged, Reader, too_deep, too_large};
use crate::judge::reason;

/// The parser scans ahead from each open bracket, which takes quadratic time if they pile up.
const MAX_OPEN_BRACKETS: usize = 256;
/// It reads a substitution again for each one around it.
const MAX_OPEN_SUBSTITUTIONS: usize = 12;
/// It backtracks at each backquote, which can take exponential time. If there are more, it is not shown them.
pub const MAX_BACKQUOTES: usize = 8;
/// Takes a backquote's place. To the parser it is a letter.
const MASK: &str = "\u{2}";
/// Parsing a byte costs about as much as copying this many.
const COPIES_PER_WORK: usize = 32;

impl Reader<'_> {
    pub(super) fn parse(&mut self, script: &str) -> Judged<Vec<Node>> {
        if script.len() > self.max_script_bytes {
            return Err(too_large());
        }
        self.spend(script.len())?;
        check_brackets(script)?;
        parse(script).map_err(|error| unreadable(&error))
    }

    /// Splits the text after a `$(` at its closing bracket.
    ///
    /// The tree has no nodes for substitutions in here-documents, `[[ ]]` or `${ }`, and only a parser can tell the
    /// closing bracket from one in a quote or a `case`. So it is found as the first thing that does not parse.
    pub(super) fn split_substitution<'t>(&mut self, text: &'t str) -> Judged<(&'t str, &'t str)> {
        self.spend(text.len() / COPIES_PER_WORK)?;
        let Err(error) = parse(text) else { return Err(not_shell("a `$(` is not closed")) };
        match text.char_indices().nth(error.pos()) {
            Some((at, ')')) => Ok((&text[..at], &text[at + 1..])),
            _ => Err(unreadable(&error)),
        }
    }
}

/// A mask changes nothing in quotes and here-documents. Elsewhere it can split a substitution into several words, and
/// the first of those is then found to have a backquote that is not closed.
fn parse(script: &str) -> Result<Vec<Node>, RableError> {
    if script.matches('`').count() > MAX_BACKQUOTES {
        rable::parse(&script.replace('`', MASK), true)
    } else {
        rable::parse(script, true)
    }
}

/// Text from the tree as it was written.
pub fn unmasked(text: &str) -> String {
    text.replace(MASK, "`")
}

/// Counts brackets with no regard to quotes, which is why the limits are far above what a command needs.
fn check_brackets(script: &str) -> Judged<()> {
    let (mut round, mut substitutions, mut curly) = (Vec::new(), 0, 0_usize);
    let (mut bytes, mut previous) = (script.bytes(), b' ');
    while let Some(byte) = bytes.next() {
        match byte {
            b'\\' => drop(bytes.next()),
            b'(' => {
                let is_substitution = b"$<>".contains(&previous);
                substitutions += usize::from(is_substitution);
                round.push(is_substitution);
            }
            b')' => substitutions -= usize::from(round.pop() == Some(true)),
            b'{' => curly += 1,
            b'}' => curly = curly.saturating_sub(1),
            _ => {}
        }
        if substitutions > MAX_OPEN_SUBSTITUTIONS {
            return Err(too_deep(MAX_OPEN_SUBSTITUTIONS));
        } else if round.len().max(curly) > MAX_OPEN_BRACKETS {
            return Err(too_deep(MAX_OPEN_BRACKETS));
        }
        previous = byte;
    }
    Ok(())
}

fn unreadable(error: &RableError) -> String {
    not_shell(&format!("line {}: {}", error.line(), error.message()))
}

pub fn not_shell(why: &str) -> String {
    reason("could not be parsed as a shell command", why)
}

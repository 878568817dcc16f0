//! Patterns over a simple command's words. The settings' rules and the built-in table both use them.

use super::args::is_option;
use super::program;

/// A longer word after one dash is taken for an option's name, as in `-delete`, and not for several options.
const MAX_CLUSTER_LETTERS: usize = 4;

#[derive(Debug)]
pub struct Pattern(Vec<Piece>);

#[derive(Debug)]
enum Piece {
    /// Any number of words.
    Gap,
    /// One word that is not an option.
    Operand,
    /// Its alternatives.
    Word(Vec<String>),
    /// No argument is one of these.
    Without(Vec<String>),
}

impl Pattern {
    /// From a rule's words, in which only `*` is special.
    pub fn of_rule(words: Vec<String>) -> Self {
        Self(words.into_iter().map(|word| if word == "*" { Piece::Gap } else { Piece::Word(vec![word]) }).collect())
    }

    /// From a line of the table, which also has `a|b` for either, `!a` for without, and `_` for an operand.
    pub fn of_table(line: &str) -> Self {
        let either = |word: &str| word.split('|').map(str::to_owned).collect();
        let piece = |word: &str| match word {
            "*" => Piece::Gap,
            "_" => Piece::Operand,
            _ => word.strip_prefix('!').map_or_else(|| Piece::Word(either(word)), |word| Piece::Without(either(word))),
        };
        Self(line.split_ascii_whitespace().map(piece).collect())
    }

    /// How many words the pattern spells out before its first gap.
    pub fn reach(&self) -> usize {
        self.0.iter().take_while(|piece| matches!(piece, Piece::Word(_))).count()
    }

    /// The words of a matching command that the pattern names, such as `git push`.
    pub fn part(&self, name: &str, args: &[String]) -> String {
        let named = self.0.iter().skip(1).filter_map(|piece| match piece {
            Piece::Word(any) => args.iter().find(|arg| any.iter().any(|one| present(one, std::slice::from_ref(arg)))),
            Piece::Gap | Piece::Operand | Piece::Without(_) => None,
        });
        named.fold(name.to_owned(), |part, word| format!("{part} {word}"))
    }

    /// Whether the command begins with exactly these words.
    pub fn begins(&self, words: &[String]) -> bool {
        self.matches(words, false)
    }

    /// Like `begins`, but options may come between the words, and the pattern's own options may be anywhere.
    pub fn names(&self, words: &[String]) -> bool {
        self.matches(words, true)
    }

    fn matches(&self, words: &[String], loose: bool) -> bool {
        let Some((name, args)) = words.split_first() else { return false };
        let mut pieces = self.0.as_slice();
        if let [Piece::Word(names), rest @ ..] = pieces {
            // An allow rule for `cargo` is not one for a script at ./cargo.
            let bare = if loose || name.starts_with('/') { program(name) } else { name };
            if !names.iter().any(|wanted| fits(wanted, name) || fits(wanted, bare)) {
                return false;
            }
            pieces = rest;
        }
        let words = if pieces.len() < self.0.len() { args } else { words };
        // Every place at which the pieces so far can end. Keeping them all avoids backtracking.
        let mut ends = vec![false; words.len() + 1];
        ends[0] = true;
        for piece in pieces {
            let found = match piece {
                Piece::Gap => {
                    (1..ends.len()).for_each(|at| ends[at] |= ends[at - 1]);
                    true
                }
                Piece::Without(all) => !all.iter().any(|one| present(one, args)),
                Piece::Word(any) if loose && any.iter().all(|one| is_option(one)) => {
                    any.iter().any(|one| present(one, args))
                }
                Piece::Word(any) => advance(&mut ends, words, loose, |word| any.iter().any(|one| fits(one, word))),
                Piece::Operand => advance(&mut ends, words, loose, |word| !is_option(word)),
            };
            if !found {
                return false;
            }
        }
        true
    }
}

/// Moves each end past a word that is wanted, and says whether any is left.
fn advance(ends: &mut [bool], words: &[String], loose: bool, wanted: impl Fn(&str) -> bool) -> bool {
    let (mut skipped_to, mut matched, mut after_option) = (false, false, false);
    for (at, word) in words.iter().enumerate() {
        let here = std::mem::replace(&mut ends[at], matched) || skipped_to;
        matched = here && wanted(word);
        // Any option might take the next word as its value. `+nightly` picks a toolchain.
        skipped_to = loose && here && (after_option || word.starts_with(['-', '+']));
        after_option = is_option(word) && !word.contains('=');
    }
    ends[words.len()] = matched;
    ends.contains(&true)
}

/// Whether an argument is `wanted`. `--a` is also in `--a=b`, and `-rf` in `-f -vr`.
fn present(wanted: &str, args: &[String]) -> bool {
    fn cluster(word: &str) -> Option<&str> {
        let letters = word.strip_prefix('-').filter(|letters| (1..=MAX_CLUSTER_LETTERS).contains(&letters.len()));
        letters.filter(|letters| letters.bytes().all(|letter| letter.is_ascii_alphabetic()))
    }
    let given = |letter| args.iter().filter_map(|arg| cluster(arg)).any(|letters| letters.contains(letter));
    let valued = |arg: &str| is_option(arg) && arg.split_once('=').is_some_and(|(name, _)| name == wanted);
    args.iter().any(|arg| fits(wanted, arg) || valued(arg))
        || cluster(wanted).is_some_and(|letters| letters.chars().all(given))
}

/// Whether `word` is `wanted`, in which `*` stands for any text.
pub fn fits(wanted: &str, word: &str) -> bool {
    let Some((head, rest)) = wanted.split_once('*') else { return wanted == word };
    let (middle, tail) = rest.rsplit_once('*').unwrap_or(("", rest));
    let inner = word.strip_prefix(head).and_then(|word| word.strip_suffix(tail));
    inner.and_then(|inner| middle.split('*').try_fold(inner, |left, part| Some(left.split_once(part)?.1))).is_some()
}

//! A command's arguments, split as getopt would.

use super::listed;

#[derive(Default)]
pub struct Args<'a> {
    /// Each with its dashes, and its value or "".
    options: Vec<(String, &'a str)>,
    pub operands: Vec<&'a str>,
}

impl<'a> Args<'a> {
    /// `valued` lists the options that take a value.
    pub fn parse(mut words: &'a [String], valued: &str) -> Self {
        let mut args = Self::default();
        while let Some((word, rest)) = words.split_first() {
            if word == "--" {
                args.operands.extend(rest.iter().map(String::as_str));
                break;
            } else if is_option(word) {
                words = args.option(word, rest, valued);
            } else {
                args.operands.push(word);
                words = rest;
            }
        }
        args
    }

    /// The options before the first operand, and the words from there on.
    pub fn leading(mut words: &'a [String], valued: &str) -> (Self, &'a [String]) {
        let mut args = Self::default();
        while let Some((word, rest)) = words.split_first().filter(|(word, _)| is_option(word)) {
            if word == "--" {
                return (args, rest);
            }
            words = args.option(word, rest, valued);
        }
        (args, words)
    }

    /// Takes one word of options, and returns the words that it leaves.
    fn option(&mut self, word: &'a str, rest: &'a [String], valued: &str) -> &'a [String] {
        let (name, attached) = if word.starts_with("--") {
            word.split_once('=').map_or((word.to_owned(), None), |(name, value)| (name.to_owned(), Some(value)))
        } else {
            let mut letters = word[1..].chars();
            loop {
                let Some(letter) = letters.next() else { return rest };
                let name = format!("-{letter}");
                if listed(valued, &name) {
                    break (name, Some(letters.as_str()).filter(|value| !value.is_empty()));
                }
                self.options.push((name, ""));
            }
        };
        let (value, rest) = match (attached, rest.split_first()) {
            (None, Some((next, rest))) if listed(valued, &name) => (next.as_str(), rest),
            _ => (attached.unwrap_or_default(), rest),
        };
        self.options.push((name, value));
        rest
    }

    pub fn has(&self, names: &str) -> bool {
        self.values(names).next().is_some()
    }

    pub fn values(&self, names: &str) -> impl Iterator<Item = &'a str> {
        self.options.iter().filter(move |(name, _)| listed(names, name)).map(|(_, value)| *value)
    }
}

pub fn is_option(word: &str) -> bool {
    word.len() > 1 && word.starts_with('-')
}

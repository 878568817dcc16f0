//! What is known about programs. One that is not known here is taken to be harmless.

mod files;
mod remote;
pub mod runners;
mod table;

use std::collections::HashMap;
use std::sync::LazyLock;

use super::pattern::Pattern;
use super::places::Touch;
use super::{listed, reason};
pub use table::DISCARDS;

pub const DOWNLOADERS: &str = "curl wget http https xh";
/// With one of these, a command in the table only says what it would do.
const REHEARSALS: &str = "--help --dry-run --dryrun --dry-run=client --dry-run=server";

pub enum Effect {
    /// Words that finish "This needs approval because it …".
    Harm(String),
    /// Whether this is sensitive depends on where the path leads.
    Touch(Touch, String),
    /// The one operand of a `git checkout`, which is sensitive if it is a path and not a branch.
    Checkout(String),
}

/// The table's lines by program, each with what it does. None means that it writes in the current folder.
type Index = HashMap<&'static str, Vec<(Pattern, Option<&'static str>)>>;

static INDEX: LazyLock<Index> = LazyLock::new(|| {
    let harmful = table::HARMFUL.iter().flat_map(|(does, lines)| lines.iter().map(|line| (*line, Some(*does))));
    let mut index = Index::new();
    for (line, does) in harmful.chain(table::WRITE_HERE.iter().map(|line| (*line, None))) {
        let (names, rest) = line.split_once(' ').unwrap_or((line, ""));
        for name in names.split('|') {
            index.entry(name).or_default().push((Pattern::of_table(&format!("{name}* {rest}")), does));
        }
    }
    index
});

/// What the command `words` does, whose program is `name` and which is fed `input`.
pub fn effects(name: &str, words: &[String], input: &str) -> Vec<Effect> {
    let args = &words[1..];
    // As in `mkfs.ext4`, and `npx vercel@latest`.
    let family = name.split(['.', '@']).next().unwrap_or(name);
    let rehearses = args.iter().any(|arg| listed(REHEARSALS, arg))
        || matches!(args, [only] if listed("--version -V -v help version", only));
    let lines = INDEX.get(family).filter(|_| !rehearses && !name.ends_with(".sh") && !name.ends_with(".py"));
    let mut effects = Vec::new();
    for (pattern, does) in lines.into_iter().flatten().filter(|(pattern, _)| pattern.names(words)) {
        effects.push(match does {
            Some(does) => Effect::Harm(reason(does, &pattern.part(name, args))),
            None => Effect::Touch(Touch::Write, ".".into()),
        });
    }
    effects.extend(remote::effects(name, args, input));
    effects.extend(files::effects(name, args));
    effects
}

fn touches<'a>(touch: Touch, paths: impl IntoIterator<Item = &'a str>) -> impl Iterator<Item = Effect> {
    paths.into_iter().filter(|path| !matches!(*path, "" | "-")).map(move |path| Effect::Touch(touch, path.into()))
}

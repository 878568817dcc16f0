//! The `search` tool.

use std::io::{self, ErrorKind};
use std::path::Path;

use abide_core::Spec;
use abide_core::text::count;
use abide_engine::ports::Output;
use grep_matcher::{LineTerminator, Matcher};
use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use grep_searcher::{BinaryDetection, SearcherBuilder, sinks};
use ignore::overrides::{Override, OverrideBuilder};
use ignore::{Walk, WalkBuilder};
use tokio_util::sync::CancellationToken;

use super::{Killable, resolve};
use crate::paths::open_regular;
use crate::request::Search;
use crate::sandbox::{Layout, Sandboxes};

/// Keeps a loose pattern from flooding the conversation.
const MAX_MATCHES: usize = 200;
/// Leaves room for the closing notes, so that the engine never cuts the middle out of the list.
const MAX_TEXT_BYTES: usize = Output::SHOWN_CHARS - 1000;
/// Keeps one minified line from taking the room of all other matches.
const SHOWN_LINE_BYTES: usize = 300;
/// Keeps a file without line ends from being read into memory whole.
const MAX_LINE_BYTES: usize = 16 << 20;
/// Keeps a search of a whole disk from holding its job for hours.
const MAX_FILES: usize = 200_000;

pub fn run(sandboxes: &Sandboxes, spec: &Spec, request: &Search, kill: CancellationToken) -> Result<Output, String> {
    let matcher = RegexMatcherBuilder::new()
        .case_insensitive(request.ignore_case)
        .multi_line(true)
        .crlf(true)
        .build(&request.pattern)
        .map_err(|error| format!("`pattern` is not a usable regular expression: {error}"))?;
    let given = request.path.as_deref().unwrap_or(".");
    let refusal = |error| format!("Cannot search {given}: {error}.");
    let layout = sandboxes.layout(spec).map_err(refusal)?;
    let root = resolve(&layout, spec, given)
        .and_then(|root| if root.is_dir() { Ok(root) } else { open_regular(&root).map(|_| root) })
        .map_err(refusal)?;
    let glob = glob(&root, request.glob.as_deref()).map_err(|error| format!("`glob` is not usable: {error}."))?;
    let dir = resolve(&layout, spec, ".").unwrap_or_default();

    let mut searcher = SearcherBuilder::new()
        .line_terminator(LineTerminator::crlf())
        .binary_detection(BinaryDetection::quit(0))
        .heap_limit(Some(MAX_LINE_BYTES))
        .build();
    let mut found = Found::default();
    for (seen, entry) in walk(&root, layout).enumerate() {
        if seen == MAX_FILES {
            found.cut = Some("The search ended after too many files. Narrow it with `path`.");
        }
        if found.cut.is_some() || kill.is_cancelled() {
            break;
        }
        let entry = match entry {
            Ok(entry) => entry,
            Err(error) => {
                // Any other error quotes a line of an ignore file, which can be a link to a hidden one.
                if error.io_error().is_some() {
                    found.skip(error.to_string());
                }
                continue;
            }
        };
        // The glob is applied here, because the walker would let it overrule .gitignore.
        if !entry.file_type().is_some_and(|kind| kind.is_file()) || glob.matched(entry.path(), false).is_ignore() {
            continue;
        }
        let shown = entry.path().strip_prefix(&dir).unwrap_or(entry.path()).display();
        let searched = open_regular(entry.path()).and_then(|file| {
            let sink = |number, line: &[u8]| Ok(found.add(format!("{shown}:{number}:{}\n", excerpt(&matcher, line)?)));
            searcher.search_reader(&matcher, Killable { file, kill: kill.clone() }, sinks::Bytes(sink))
        });
        // Behind a folder that was swapped for a link, even a name may be a hidden one.
        if let Err(error) = searched
            && error.kind() != ErrorKind::NotADirectory
        {
            found.skip(format!("{shown}: {error}"));
        }
    }
    if kill.is_cancelled() {
        return Err(format!("{}[The search was stopped.]", found.text));
    }
    Ok(Output::ok(found.into_text()))
}

fn glob(root: &Path, glob: Option<&str>) -> Result<Override, ignore::Error> {
    let base = if root.is_dir() { root } else { root.parent().unwrap_or(root) };
    glob.map_or(Ok(Override::empty()), |glob| OverrideBuilder::new(base).add(glob)?.build())
}

fn walk(root: &Path, layout: Layout) -> Walk {
    // Inside a repository, requiring one keeps a .gitignore above it from applying, as git does.
    let in_repository = root.ancestors().any(|folder| folder.join(".git").exists());
    WalkBuilder::new(root)
        .hidden(false)
        .require_git(in_repository)
        .filter_entry(move |entry| entry.file_name() != ".git" && layout.can_read(entry.path()))
        .sort_by_file_name(Ord::cmp)
        .build()
}

/// The line, or of a long one the part around its first match.
fn excerpt(matcher: &RegexMatcher, line: &[u8]) -> io::Result<String> {
    let line = line.trim_ascii_end();
    let first = matcher.find(line)?.map_or(0, |found| found.start());
    let start = first.saturating_sub(SHOWN_LINE_BYTES / 3).min(line.len().saturating_sub(SHOWN_LINE_BYTES));
    let end = line.len().min(start + SHOWN_LINE_BYTES);
    let [before, after] = [start > 0, end < line.len()].map(|cut| if cut { "…" } else { "" });
    Ok(format!("{before}{}{after}", String::from_utf8_lossy(&line[start..end])))
}

#[derive(Default)]
struct Found {
    text: String,
    matches: usize,
    /// Why the search ended early.
    cut: Option<&'static str>,
    skipped: usize,
    first_skipped: Option<String>,
}

impl Found {
    /// Returns whether there was room.
    fn add(&mut self, line: String) -> bool {
        if self.matches == MAX_MATCHES || self.text.len() + line.len() > MAX_TEXT_BYTES {
            self.cut = Some("There are more matches. Narrow the search with `pattern`, `path` or `glob`.");
            return false;
        }
        self.matches += 1;
        self.text.push_str(&line);
        true
    }

    fn skip(&mut self, why: String) {
        self.skipped += 1;
        self.first_skipped.get_or_insert(why);
    }

    fn into_text(self) -> String {
        let none = (self.matches == 0).then(|| "No matches.".to_owned());
        let skipped = self.first_skipped.map(|why| {
            let why = abide_core::text::one_line(&why, 300);
            format!("{} could not be searched, such as {why}.", count(self.skipped, "path"))
        });
        let notes = [none, self.cut.map(str::to_owned), skipped].into_iter().flatten();
        self.text + &notes.map(|note| format!("[{note}]")).collect::<Vec<_>>().join("\n")
    }
}

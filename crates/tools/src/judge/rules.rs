//! An agent's allow, ask and deny rules.

use std::path::Path;
use std::sync::Arc;

use abide_core::is_browser_tool;
use globset::{GlobBuilder, GlobMatcher};

use super::pattern::{Pattern, fits};
use super::places::{Places, Touch, follow, tidy};
use super::{Verdict, listed, reason, shown};

/// A rule that is one of these words, or is shaped like `SERVER__TOOL` or `browser_TOOL`, names a tool and not a program.
pub const TOOLS: &str = "* shell read_file write_file edit_file search read_result wait output_of cancel_unit signal \
                     start_jobs program http desktop";
/// These two keep the matching of a long command's every part from taking minutes.
const MAX_RULES: usize = 1000;
const MAX_RULE_BYTES: usize = 1024;

#[derive(Clone, Debug, Default)]
pub struct Rules {
    allow: Arc<[Rule]>,
    ask: Arc<[Rule]>,
    deny: Arc<[Rule]>,
}

#[derive(Debug)]
struct Rule {
    text: String,
    subject: Subject,
}

#[derive(Debug)]
enum Subject {
    Tool(String),
    Command(Pattern),
    File(Touch, Base, GlobMatcher),
}

/// Where a rule's path starts.
#[derive(Debug)]
enum Base {
    Project,
    Home,
    Root,
}

impl Rules {
    /// The error names the list and the rule.
    pub fn new(allow: &[String], ask: &[String], deny: &[String]) -> Result<Self, String> {
        Ok(Self { allow: list("allow", allow)?, ask: list("ask", ask)?, deny: list("deny", deny)? })
    }

    pub fn denies(&self, tool: &str) -> bool {
        self.for_tool(tool).denied.is_some()
    }

    pub(super) fn for_tool(&self, tool: &str) -> Verdict {
        let named = |subject: &Subject| subject.is_tool(tool);
        self.verdict(tool, named, named)
    }

    pub(super) fn for_file(&self, tool: &str, touch: Touch, places: &Places, given: &str) -> Verdict {
        let path = places.project.join(given);
        let (written, real) = (tidy(&path), follow(&path));
        let allows = |subject: &Subject| subject.is_tool(tool) || subject.is_file(touch, places, &real);
        // A link's name can forbid what it leads to, but never allow it.
        let forbids = |subject: &Subject| allows(subject) || subject.is_file(touch, places, &written);
        self.verdict(format!("{tool} {given}").trim_end(), forbids, allows)
    }

    pub(super) fn for_command(&self, words: &[String]) -> Verdict {
        let forbids = |subject: &Subject| matches!(subject, Subject::Command(pattern) if pattern.names(words));
        let allows = |subject: &Subject| matches!(subject, Subject::Command(pattern) if pattern.begins(words));
        self.verdict(&words.join(" "), forbids, allows)
    }

    /// For a command that was not read to its end, where the rest may be one that a deny rule names.
    pub(super) fn for_unreadable(&self, why: String) -> Verdict {
        let denies = self.deny.iter().any(|rule| matches!(rule.subject, Subject::Command(_)));
        let denied = denies.then(|| {
            format!("The command {why}, so it cannot be checked against the deny rules. Correct it or make it simpler.")
        });
        Verdict { denied, held: Some(why), ..Verdict::default() }
    }

    /// Whether an allow rule spells the command out as far as its word at `index`.
    pub(super) fn allows_through(&self, words: &[String], index: usize) -> bool {
        let reaches = |pattern: &Pattern| pattern.reach() > index && pattern.begins(words);
        self.allow.iter().any(|rule| matches!(&rule.subject, Subject::Command(pattern) if reaches(pattern)))
    }

    fn verdict(&self, part: &str, forbids: impl Fn(&Subject) -> bool, allows: impl Fn(&Subject) -> bool) -> Verdict {
        let first = |rules: &[Rule]| rules.iter().find(|rule| forbids(&rule.subject)).map(|rule| shown(&rule.text));
        Verdict {
            denied: first(&self.deny).map(|rule| format!("The deny rule `{rule}` forbids `{}`.", shown(part))),
            held: first(&self.ask).map(|rule| reason(&format!("matches the ask rule `{rule}`"), part)),
            harm: None,
            allowed: self.allow.iter().any(|rule| allows(&rule.subject)),
        }
    }
}

fn list(name: &str, texts: &[String]) -> Result<Arc<[Rule]>, String> {
    if texts.len() > MAX_RULES {
        return Err(format!("`{name}` has {} rules, and can have {MAX_RULES} at most", texts.len()));
    }
    let rule = |text: &String| match Subject::parse(text.trim()) {
        Ok(subject) => Ok(Rule { text: text.clone(), subject }),
        Err(why) => Err(format!("the {name} rule `{}` {why}", shown(text))),
    };
    texts.iter().map(rule).collect()
}

impl Subject {
    fn parse(text: &str) -> Result<Self, String> {
        if text.len() > MAX_RULE_BYTES {
            return Err(format!("is longer than {MAX_RULE_BYTES} bytes"));
        }
        let is_name = |name: &str| name.chars().all(|c| c.is_ascii_alphanumeric() || "_-*".contains(c));
        let call = text.strip_suffix(')').and_then(|text| text.split_once('(')).filter(|(tool, _)| is_name(tool));
        match call {
            Some(("shell", command)) => Self::command(command),
            Some(("read_file" | "search", glob)) => Self::file(Touch::Read, glob.trim()),
            Some(("write_file" | "edit_file", glob)) => Self::file(Touch::Write, glob.trim()),
            Some(_) => Err("has brackets, which only shell, read_file, search, write_file and edit_file take".into()),
            None if listed(TOOLS, text) || is_name(text) && (text.contains("__") || is_browser_tool(text)) => {
                Ok(Self::Tool(text.into()))
            }
            None => match text.split_once(' ').filter(|(tool, _)| tool.ends_with("_file") || *tool == "shell") {
                Some((tool, rest)) if listed(TOOLS, tool) => Err(format!("needs brackets: `{tool}({})`", shown(rest))),
                _ => Self::command(text),
            },
        }
    }

    fn command(text: &str) -> Result<Self, String> {
        let words = shlex::split(text).ok_or("has a quote that is not closed")?;
        let is_operator = |word: &String| word.starts_with(['|', '&', ';', '<', '>', '(']) || word.ends_with(';');
        match words.first() {
            None => Err("is empty: name a command or a tool".into()),
            Some(_) if words.iter().any(is_operator) => {
                Err("has a shell operator: a rule names one command, so write one rule for each".into())
            }
            Some(name) if name.contains(['=', '|', '(']) => Err("must begin with a program's name".into()),
            Some(_) => Ok(Self::Command(Pattern::of_rule(words))),
        }
    }

    fn file(touch: Touch, text: &str) -> Result<Self, String> {
        if text.is_empty() || text.split('/').any(|name| name == "..") {
            return Err("needs a path without `..`, such as `docs/**` or `~/notes`".into());
        }
        let (base, glob) = match text.split_once('/').unwrap_or((text, "")) {
            ("", rest) => (Base::Root, rest.to_owned()),
            ("~", rest) => (Base::Home, rest.to_owned()),
            (".", rest) => (Base::Project, rest.to_owned()),
            (name, "") => (Base::Project, format!("**/{name}")),
            _ => (Base::Project, text.to_owned()),
        };
        // A folder stands for all that is in it. Without the ending, a search of the folder itself matches too.
        let glob = GlobBuilder::new(glob.trim_end_matches("/**").trim_end_matches('/')).literal_separator(true).build();
        let glob = glob.map_err(|error| format!("has a path that is not a usable glob: {}", error.kind()))?;
        Ok(Self::File(touch, base, glob.compile_matcher()))
    }

    fn is_tool(&self, tool: &str) -> bool {
        matches!(self, Self::Tool(name) if fits(name, tool))
    }

    fn is_file(&self, touch: Touch, places: &Places, path: &Path) -> bool {
        let Self::File(wanted, base, glob) = self else { return false };
        let base = match base {
            Base::Project => &places.project,
            Base::Home => &places.home,
            Base::Root => Path::new("/"),
        };
        *wanted == touch && path.strip_prefix(base).is_ok_and(|path| path.ancestors().any(|path| glob.is_match(path)))
    }
}

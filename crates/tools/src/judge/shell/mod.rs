//! Judging a shell command: every simple command in it is found, and nothing is run.

mod command;
mod parse;
mod walk;
mod words;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use rable::Node;

use super::places::{MAX_PATH_BYTES, Places, Touch, follow};
use super::{DOWNLOAD, Rules, UNKNOWN, Verdict, reason};

/// Keeps commands inside commands from using up the stack.
const MAX_DEPTH: usize = 32;
/// In bytes parsed or expanded. Keeps variables, functions and `eval` from multiplying a short command.
const MAX_WORK: usize = 2 << 20;
/// The parser recurses, in places without a limit, but no deeper than its input is long.
const STACK_BYTES: usize = 64 << 20;
const STACK_BYTES_PER_BYTE: usize = 4096;
/// How much longer than the command a script may become by expansion. The stack has room for that.
const MAX_GROWTH_BYTES: usize = 8192;
/// The parser cannot be interrupted. This keeps input that slips past the other limits from holding its job.
const DEADLINE: Duration = Duration::from_secs(20);

/// The error says why the command cannot be judged, in words that finish "This needs approval because it …".
type Judged<T> = Result<T, String>;
/// What a command prints or is fed, as far as that is known.
type Text = Rc<str>;

/// `dir` is where it starts.
pub fn judge(command: &str, dir: PathBuf, places: Places, rules: Rules) -> Verdict {
    let (command, (sender, receiver)) = (command.to_owned(), mpsc::channel());
    let stack_bytes = STACK_BYTES + (command.len() + MAX_GROWTH_BYTES) * STACK_BYTES_PER_BYTE;
    let reader = thread::Builder::new().name("judge".into()).stack_size(stack_bytes);
    let its_rules = rules.clone();
    let verdict = match reader.spawn(move || sender.send(Reader::read(&command, dir.into(), &places, &its_rules))) {
        Ok(_) => receiver.recv_timeout(DEADLINE).map_err(|_| "the shell parser did not finish".to_owned()),
        Err(error) => Err(error.to_string()),
    };
    verdict.unwrap_or_else(|why| rules.for_unreadable(reason("could not be judged", &why)))
}

struct Reader<'a> {
    places: &'a Places,
    rules: &'a Rules,
    verdict: Verdict,
    /// Whether a command was found that no allow rule covers.
    uncovered: bool,
    scope: Scope,
    functions: HashMap<String, Function>,
    depth: usize,
    work: usize,
    max_script_bytes: usize,
}

/// What a subshell inherits, and cannot change for its parent.
#[derive(Clone)]
struct Scope {
    dir: Rc<Path>,
    /// Where `cd -` and `popd` lead.
    previous_dir: Rc<Path>,
    variables: imbl::HashMap<String, Text>,
    input: Text,
    /// Whether this part runs only on a condition.
    conditional: bool,
}

struct Function {
    /// None while it is being read, so that recursion ends.
    body: Option<Rc<Node>>,
    called: bool,
}

impl<'a> Reader<'a> {
    fn read(command: &str, dir: Rc<Path>, places: &'a Places, rules: &'a Rules) -> Verdict {
        let known = [("HOME", Some(&places.home)), ("TMPDIR", places.temporary.first())];
        let variables =
            known.into_iter().filter_map(|(name, path)| Some((name.to_owned(), Text::from(path?.to_str()?))));
        let variables = variables.collect();
        let mut reader = Self {
            places,
            rules,
            verdict: Verdict::default(),
            uncovered: false,
            scope: Scope { previous_dir: dir.clone(), dir, variables, input: "".into(), conditional: false },
            functions: HashMap::new(),
            depth: 0,
            work: 0,
            max_script_bytes: command.len() + MAX_GROWTH_BYTES,
        };
        if let Err(why) = reader.script(command).and_then(|_| reader.uncalled_functions()) {
            let unread = rules.for_unreadable(why);
            reader.verdict.denied = reader.verdict.denied.or(unread.denied);
            reader.verdict.held = reader.verdict.held.or(unread.held);
        }
        let allowed = reader.verdict.allowed && !reader.uncovered;
        Verdict { allowed, ..reader.verdict }
    }

    fn spend(&mut self, work: usize) -> Judged<()> {
        self.work += work;
        if self.work > MAX_WORK { Err(too_large()) } else { Ok(()) }
    }

    /// Whether a loop's or a function's body can be read once more, and leave enough for the rest.
    fn can_repeat(&self) -> bool {
        self.work < MAX_WORK / 8
    }

    fn nested<T>(&mut self, read: impl FnOnce(&mut Self) -> Judged<T>) -> Judged<T> {
        if self.depth == MAX_DEPTH {
            return Err(too_deep(MAX_DEPTH));
        }
        self.depth += 1;
        let result = read(self);
        self.depth -= 1;
        result
    }

    fn subshell<T>(&mut self, read: impl FnOnce(&mut Self) -> Judged<T>) -> Judged<T> {
        let outer = self.scope.clone();
        let result = read(self);
        self.scope = outer;
        result
    }

    fn flag(&mut self, harm: Option<String>) {
        self.verdict.harm = self.verdict.harm.take().or(harm);
    }

    fn touch(&mut self, touch: Touch, path: &str) -> Judged<Option<String>> {
        self.spend(self.scope.dir.iter().count())?;
        Ok(self.places.harm(touch, &self.scope.dir, path))
    }

    fn enter(&mut self, folder: &str) -> Judged<()> {
        self.spend(self.scope.dir.iter().count())?;
        let dir = follow(&self.places.locate(&self.scope.dir, folder));
        if dir.as_os_str().len() <= MAX_PATH_BYTES {
            self.scope.previous_dir = std::mem::replace(&mut self.scope.dir, dir.into());
        }
        Ok(())
    }

    fn set(&mut self, name: &str, value: &str) {
        self.scope.variables.insert(name.to_owned(), value.into());
    }

    /// Takes `NAME=value`. Anything else is left alone.
    fn assign(&mut self, word: &str) {
        let Some((name, value)) = word.split_once('=') else { return };
        let plain = name.split(['+', '[']).next().unwrap_or(name);
        let doubtful = self.scope.conditional && self.scope.variables.get(name).is_some_and(|old| **old != *value);
        self.set(plain, if doubtful || plain != name || value.starts_with('(') { blurred(value) } else { value });
    }
}

/// Unknown text that was made from `text`.
fn blurred(text: &str) -> &'static str {
    if text.contains(DOWNLOAD) { DOWNLOAD } else { UNKNOWN }
}

fn too_deep(levels: usize) -> String {
    format!("is nested too deeply to be judged (more than {levels} levels)")
}

fn too_large() -> String {
    "expands to too much text to be judged".into()
}

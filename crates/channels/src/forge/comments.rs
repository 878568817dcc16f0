//! Lays lines out in quotes, lists and code blocks, and cuts them into comments that each stand alone.

use crate::split::pieces;

/// Begins each of abide's comments, unseen, so that it knows them whoever's token posted them.
pub const MARKER: &str = "<!-- abide -->";
/// Deeper quotes and lists are flattened, or each line's prefix would grow with the input.
const MAX_DEPTH: usize = 8;
/// Two of them fit in a comment.
const MAX_CODE_LINE_BYTES: usize = 30_000;
/// GitHub's parser counts a fence only up to 255, so a longer run in the code would close it.
const MAX_FENCE: usize = 60;
/// Room for a line's prefix, a closing fence, and the commands to type.
const RESERVE_BYTES: usize = 2000;

pub struct Comments {
    max_bytes: usize,
    done: Vec<String>,
    body: String,
    containers: Vec<Container>,
    wants_gap: bool,
}

struct Container {
    /// On its first line, such as `- `.
    marker: String,
    has_begun: bool,
}

impl Container {
    fn prefix(&self) -> String {
        if self.has_begun && self.marker != "> " { " ".repeat(self.marker.len()) } else { self.marker.clone() }
    }
}

impl Comments {
    pub fn new(max_bytes: usize) -> Self {
        Self { max_bytes, done: Vec::new(), body: String::new(), containers: Vec::new(), wants_gap: false }
    }

    pub fn enter(&mut self, marker: String) {
        self.containers.push(Container { marker, has_begun: false });
    }

    pub fn leave(&mut self) {
        self.containers.pop();
    }

    /// An empty line comes before the next one.
    pub fn gap(&mut self) {
        self.wants_gap = true;
    }

    pub fn line(&mut self, text: &str) {
        if !self.has_room(text) {
            self.cut();
        }
        self.write(text);
    }

    pub fn code(&mut self, language: &str, code: &str) {
        let ticks = |line: &str| line.trim_start().bytes().take_while(|c| *c == b'`').count();
        let fit =
            |line| if str::is_empty(line) { vec![line] } else { pieces(line, MAX_CODE_LINE_BYTES, char::len_utf8) };
        let lines: Vec<_> = code.lines().flat_map(fit).collect();
        let longest = lines.iter().map(|line| ticks(line)).filter(|run| *run < MAX_FENCE).max();
        // Some GitLab versions run a `/close` in a fence. Markdown takes a fence's own indent off its lines again.
        let has_slash = self.containers.is_empty() && lines.iter().any(|line| line.starts_with('/'));
        let indent = if has_slash { " " } else { "" };
        let fence = format!("{indent}{}", "`".repeat(longest.map_or(0, |run| run + 1).max(3)));
        let opening = format!("{fence}{language}");
        self.gap();
        if !self.has_room(lines.first().unwrap_or(&"")) {
            self.cut();
        }
        self.write(&opening);
        for (number, line) in lines.into_iter().enumerate() {
            if number > 0 && !self.has_room(line) {
                self.write(&fence);
                self.cut();
                self.write(&opening);
            }
            self.write(&format!("{}{line}", if ticks(line) < MAX_FENCE { indent } else { "     " }));
        }
        self.write(&fence);
        self.gap();
    }

    pub fn finish(mut self) -> Vec<String> {
        self.cut();
        self.done
    }

    fn has_room(&self, line: &str) -> bool {
        self.body.len() + line.len() + RESERVE_BYTES <= self.max_bytes
    }

    fn write(&mut self, text: &str) {
        let shown = self.containers.len().min(MAX_DEPTH);
        let containers = &mut self.containers[..shown];
        if std::mem::take(&mut self.wants_gap) && !self.body.is_empty() {
            let prefix: String = containers.iter().filter(|it| it.has_begun).map(Container::prefix).collect();
            self.body.extend([prefix.trim_end(), "\n"]);
        }
        for container in containers {
            self.body += &container.prefix();
            container.has_begun = true;
        }
        self.body.extend([text, "\n"]);
    }

    /// The next comment opens the quotes and lists again, so that its indents mean the same.
    fn cut(&mut self) {
        self.done.push(format!("{MARKER}\n\n{}", std::mem::take(&mut self.body).trim_end()));
        self.containers.iter_mut().for_each(|container| container.has_begun = false);
    }
}

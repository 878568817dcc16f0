//! Puts the pieces of Chat Completions' calls together.
//!
//! By the format, a piece's index says which call it belongs to. Real servers give every call index 0, or no
//! index, or no id, or the same id, so all three are weighed, along with whether the arguments are whole yet.

use std::collections::HashMap;

use abide_core::ModelCall;
use serde_json::{Map, Value};

use super::{arguments_text, other_fields, text_of};

#[derive(Default)]
pub struct Calls {
    calls: Vec<Draft>,
    /// The latest call with each index and each id.
    by_index: HashMap<u64, usize>,
    by_id: HashMap<String, usize>,
}

struct Draft {
    call: ModelCall,
    index: Option<u64>,
    nesting: Nesting,
    /// The call that it has the index and id of. It may turn out to be only that call said again.
    twin: Option<usize>,
}

impl Calls {
    pub fn count(&self) -> usize {
        self.calls.len()
    }

    /// Returns how many bytes the model wrote.
    pub fn add(&mut self, piece: Value) -> usize {
        let (index, id) = (piece["index"].as_u64(), text_of(&piece, "id"));
        let name = text_of(&piece["function"], "name");
        let arguments = arguments_text(&piece["function"]["arguments"]);
        let position = match self.find(index, id, name) {
            // A name after whole arguments starts another call.
            Some(found) if !name.is_empty() && self.calls[found].nesting.closed => self.start(index, Some(found)),
            Some(found) => found,
            None => self.start(index, None),
        };
        let Draft { call, nesting, .. } = &mut self.calls[position];
        let mut written = arguments.len();
        if call.provider_id.is_empty() && !id.is_empty() {
            call.provider_id = id.to_owned();
            self.by_id.insert(id.to_owned(), position);
        }
        // Some servers repeat the name in every piece.
        if call.tool != name {
            call.tool += name;
            written += name.len();
        }
        call.arguments += &arguments;
        nesting.follow(&arguments);
        call.extra.extend(other_fields(piece, &["index", "id", "type", "function"]));
        written
    }

    fn find(&self, index: Option<u64>, id: &str, name: &str) -> Option<usize> {
        let latest = match index {
            Some(index) => self.by_index.get(&index).copied(),
            None => self.calls.len().checked_sub(1),
        };
        if id.is_empty() || latest.is_some_and(|latest| self.calls[latest].call.provider_id == id) {
            return latest;
        }
        let same_id = self.by_id.get(id).copied().filter(|found| index.is_none() || self.calls[*found].index == index);
        // A new id without a name, in the middle of the arguments, is a server that makes up an id for each piece.
        same_id.or(latest.filter(|latest| name.is_empty() && !self.calls[*latest].nesting.closed))
    }

    fn start(&mut self, index: Option<u64>, twin: Option<usize>) -> usize {
        let position = self.calls.len();
        let call =
            ModelCall { provider_id: String::new(), tool: String::new(), arguments: String::new(), extra: Map::new() };
        self.calls.push(Draft { call, index, nesting: Nesting::default(), twin });
        self.by_index.extend(index.map(|index| (index, position)));
        position
    }

    pub fn finish(self) -> impl Iterator<Item = ModelCall> {
        // A call that cannot be told from its twin is dropped: one too few can be asked for again, one too many
        // cannot be taken back.
        let is_real = |Draft { call, twin, .. }: &Draft| match twin.map(|twin| &self.calls[twin].call) {
            Some(twin) => {
                call.tool != twin.tool || !(call.arguments.trim().is_empty() || call.arguments == twin.arguments)
            }
            None => !call.tool.is_empty() || !call.arguments.is_empty(),
        };
        let real: Vec<_> = self.calls.iter().map(is_real).collect();
        self.calls.into_iter().zip(real).filter_map(|(draft, real)| real.then_some(draft.call))
    }
}

/// Follows JSON's braces piece by piece. Parsing the arguments again at every piece would take quadratic time.
#[derive(Default)]
struct Nesting {
    depth: usize,
    in_string: bool,
    escaped: bool,
    /// Whether the outermost object has ended.
    closed: bool,
}

impl Nesting {
    fn follow(&mut self, text: &str) {
        for byte in text.bytes() {
            match byte {
                _ if self.escaped => self.escaped = false,
                b'\\' => self.escaped = self.in_string,
                b'"' => self.in_string = !self.in_string,
                b'{' if !self.in_string => self.depth += 1,
                b'}' if !self.in_string => {
                    self.depth = self.depth.saturating_sub(1);
                    self.closed |= self.depth == 0;
                }
                _ => {}
            }
        }
    }
}

//! A conversation as it was last encoded, so that a request encodes only what is new.

use std::sync::Arc;

use abide_core::{Entry, Profile};
use abide_engine::ports::ModelRequest;

use super::message::{Ids, Message, Messages, WireId};
use super::{Format, PromptSize, append};
use crate::Api;
use crate::target::{Service, Target};

pub struct History {
    /// What every message depends on.
    made_for: (String, Api, Service),
    profile: Arc<Profile>,
    /// The system prompt and the examples.
    opening: Encoded,
    entries: Vec<Kept>,
    ids: Ids,
}

/// Items of the list, each with a comma after it.
#[derive(Default)]
pub struct Encoded {
    pub bytes: Vec<u8>,
    pub size: PromptSize,
}

struct Kept {
    entry: Arc<Entry>,
    /// A reply's.
    ids: Vec<WireId>,
    /// Whether it has a cache breakpoint, and what is left out. None until it is encoded.
    form: Option<(bool, Vec<usize>)>,
    encoded: Encoded,
}

impl Encoded {
    fn add(&mut self, format: &dyn Format, message: &Message, service: Service, cache: bool) {
        self.size.add(message);
        for item in format.items(message, service, cache) {
            append(&mut self.bytes, &item);
            self.bytes.push(b',');
        }
        self.bytes.shrink_to_fit();
    }
}

impl History {
    /// The request's conversation, with whatever its memo still has right.
    pub(super) fn of(format: &dyn Format, target: &Target, request: &ModelRequest) -> Box<Self> {
        let made_for = (request.model.clone(), target.provider.api, target.service);
        let kept = request.memo.take::<Self>();
        let kept = kept.filter(|kept| kept.made_for == made_for && Arc::ptr_eq(&kept.profile, &request.profile));
        let mut history = kept.unwrap_or_else(|| Self::open(format, made_for, request.profile.clone()).into());
        history.follow(format, request);
        history
    }

    pub fn parts(&self) -> impl Iterator<Item = &Encoded> {
        std::iter::once(&self.opening).chain(self.entries.iter().map(|kept| &kept.encoded))
    }

    fn open(format: &dyn Format, made_for: (String, Api, Service), profile: Arc<Profile>) -> Self {
        let (mut opening, mut ids) =
            (Encoded { bytes: Vec::new(), size: PromptSize::of_tools(&profile.tools) }, Ids::default());
        let system = (!profile.system.trim().is_empty()).then_some(Message::System(&profile.system));
        for message in system.into_iter().chain(profile.examples.iter().flat_map(|example| ids.of_example(example))) {
            opening.add(format, &message, made_for.2, false);
        }
        Self { made_for, profile, opening, entries: Vec::new(), ids }
    }

    fn follow(&mut self, format: &dyn Format, request: &ModelRequest) {
        let (conversation, (_, api, service)) = (&request.conversation, self.made_for.clone());
        let messages = Messages::new(request, api);
        let same =
            self.entries.iter().zip(conversation).take_while(|(kept, entry)| Arc::ptr_eq(&kept.entry, entry)).count();
        self.entries.drain(same..).flat_map(|gone| gone.ids).for_each(|id| self.ids.take_back(&id));
        for entry in conversation.iter().skip(same).cloned() {
            let ids = if let Entry::Reply { reply, calls } = &*entry {
                self.ids.give(&messages, reply, calls)
            } else {
                Vec::new()
            };
            self.entries.push(Kept { entry, ids, form: None, encoded: Encoded::default() });
        }

        // Anthropic looks back only 20 blocks from a breakpoint, which one reply with many calls can exceed. So the
        // end of the previous request, which is where the cache was last written, is marked too.
        let last_reply = conversation.iter().rposition(|entry| matches!(**entry, Entry::Reply { .. }));
        let mut open_ids: &[WireId] = &[];
        for (Kept { entry, ids, form, encoded }, number) in self.entries.iter_mut().zip(1..) {
            if let Entry::Reply { .. } = **entry {
                open_ids = ids;
            }
            let cache = number == conversation.len() || Some(number) == last_reply;
            let wanted = Some((cache, messages.left_out(entry)));
            if *form != wanted {
                (*form, *encoded) = (wanted, Encoded::default());
                encoded.add(format, &messages.of_entry(entry, open_ids), service, cache);
            }
        }
    }
}

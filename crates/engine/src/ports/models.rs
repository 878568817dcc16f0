use std::any::Any;
use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use abide_core::{Conversation, Failure, Hash, JobId, Profile, Reply, text};
use async_trait::async_trait;
use bytes::Bytes;
use parking_lot::Mutex;

#[async_trait]
pub trait Models: Send + Sync {
    /// Makes one attempt: waiting and retrying are the core's decisions. Dropping the future abandons it.
    async fn ask(&self, request: ModelRequest) -> Result<Reply, Failure>;
}

#[derive(Clone, Debug)]
pub struct ModelRequest {
    pub job: JobId,
    /// `PROVIDER/MODEL`.
    pub model: String,
    pub profile: Arc<Profile>,
    /// It follows the profile's examples.
    pub conversation: Conversation,
    /// The bytes of the media that results refer to. Media that is not here is described in words instead.
    pub media: HashMap<Hash, Bytes>,
    /// False for a request that only wants text, such as a write-up.
    pub calls_allowed: bool,
    /// A shorter limit than the provider's on the wait for the reply to begin, for when a person is waiting.
    pub first_token_timeout: Option<Duration>,
    pub draft: Draft,
    pub memo: Memo,
}

/// What the port keeps from one of a job's requests for the next. It goes when the job rests.
#[derive(Clone, Debug, Default)]
pub struct Memo(Arc<Mutex<Option<Box<dyn Any + Send>>>>);

impl Memo {
    pub fn take<T: Any>(&self) -> Option<Box<T>> {
        self.0.lock().take()?.downcast().ok()
    }

    pub fn keep<T: Any + Send>(&self, kept: Box<T>) {
        *self.0.lock() = Some(kept);
    }
}

/// A reply's text as it arrives, for whoever is watching.
#[derive(Clone, Debug, Default)]
pub struct Draft(Arc<Mutex<String>>);

impl Draft {
    /// It is copied for each watcher several times a second, so only the end of a long one is shown.
    const SHOWN_CHARS: usize = 20_000;

    pub fn push(&self, text: &str) {
        self.0.lock().push_str(text);
    }

    pub fn text(&self) -> String {
        text::tail(&self.0.lock(), Self::SHOWN_CHARS).to_owned()
    }
}

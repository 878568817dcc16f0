//! The conversation as a model sees it.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{CallId, Outcome, Reply};

/// Between compactions a conversation only grows at its end, which keeps the prefix that providers cache.
///
/// It starts with a `User` entry and never ends with a `Reply`. A `Reply` with calls is followed at once by
/// `Results`, with one result for each call, in the calls' order.
pub type Conversation = imbl::Vector<Arc<Entry>>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Entry {
    /// Text that the model did not write: the task, a message, or news from abide.
    User(String),
    Reply {
        reply: Arc<Reply>,
        /// abide's ids for the reply's calls, in their order.
        calls: Vec<CallId>,
    },
    Results(Vec<(CallId, Arc<Outcome>)>),
}

//! News for the model.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::NoticeId;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Notice {
    pub id: NoticeId,
    pub source: Source,
    pub text: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Source {
    /// A remark from abide.
    Abide,
}

impl Notice {
    /// The words that the model reads.
    pub fn for_model(&self) -> String {
        match &self.source {
            Source::Abide => format!("[abide] {}", self.text),
        }
    }
}

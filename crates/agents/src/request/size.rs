//! How large a prompt is, without the model's tokenizer.

use abide_core::ToolSpec;

use super::message::{Message, Piece};

/// The usual ratio for English and code.
const BYTES_PER_TOKEN: usize = 4;
/// About what providers charge for a screenshot.
const TOKENS_PER_IMAGE: u64 = 1500;
/// Keeps the warning about a cut prompt from firing over a few words.
const MIN_MISSING_TOKENS: u64 = 50;

pub fn estimate_tokens(bytes: usize) -> u64 {
    bytes.div_ceil(BYTES_PER_TOKEN) as u64
}

/// It leaves out opaque parts, since servers may drop old reasoning without counting it.
#[derive(Clone, Copy, Debug, Default)]
pub struct PromptSize {
    bytes: usize,
    /// A floor for the tokens: tokenizers split at white space before they do anything else.
    words: u64,
    pub images: u64,
}

impl std::ops::AddAssign for PromptSize {
    fn add_assign(&mut self, other: Self) {
        *self = Self {
            bytes: self.bytes + other.bytes,
            words: self.words + other.words,
            images: self.images + other.images,
        };
    }
}

impl PromptSize {
    pub(super) fn of_tools(tools: &[ToolSpec]) -> Self {
        let mut size = Self::default();
        for tool in tools {
            size.add_text(&tool.name);
            size.add_text(&tool.description);
            size.add_text(&tool.parameters.to_string());
        }
        size
    }

    pub(super) fn add(&mut self, message: &Message) {
        match message {
            Message::System(text) | Message::User(text) => self.add_text(text),
            Message::Reply(pieces) => {
                for piece in pieces {
                    match piece {
                        Piece::Text(text, _) => self.add_text(text),
                        Piece::Call(call) => self.add_text(&call.arguments_text),
                        Piece::Opaque(_) => {}
                    }
                }
            }
            Message::Results(results) => {
                for result in results {
                    self.add_text(&result.text);
                    self.images += result.images.len() as u64;
                }
            }
        }
    }

    fn add_text(&mut self, text: &str) {
        self.bytes += text.len();
        self.words += text.split_ascii_whitespace().count() as u64;
    }

    pub fn estimated_tokens(&self) -> u64 {
        estimate_tokens(self.bytes) + self.images * TOKENS_PER_IMAGE
    }

    /// Whether the whole prompt cannot have come to so few tokens. The tenth allows for tokens that span words.
    pub fn is_far_above(&self, counted_tokens: u64) -> bool {
        (self.words - self.words / 10).saturating_sub(counted_tokens) >= MIN_MISSING_TOKENS
    }
}

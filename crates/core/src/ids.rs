//! Ids, as newtypes so that one kind cannot stand in for another.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use utoipa::ToSchema;

/// A job's id: lowercase letters and digits, so it is safe in paths, URLs and branch names.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, ToSchema)]
#[schema(value_type = String)]
pub struct JobId(Arc<str>);

impl JobId {
    /// That of its worktree.
    pub fn branch(&self) -> String {
        format!("abide/job/{self}")
    }

    /// Crockford's base 32, which leaves out the letters that people misread.
    const ALPHABET: &[u8; 32] = b"0123456789abcdefghjkmnpqrstvwxyz";

    pub fn from_random(bytes: [u8; 12]) -> Self {
        Self(bytes.iter().map(|byte| char::from(Self::ALPHABET[usize::from(byte % 32)])).collect::<String>().into())
    }

    /// For a job that another starts, since a decision has no randomness.
    pub fn derived(from: &str) -> Self {
        let digest = Sha256::digest(from);
        Self::from_random(std::array::from_fn(|at| digest[at]))
    }

    /// Whether the text has the form of an id, in any letter case.
    pub fn is_whole(text: &str) -> bool {
        text.len() == 12 && text.bytes().all(|byte| Self::ALPHABET.contains(&byte.to_ascii_lowercase()))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl From<&str> for JobId {
    fn from(id: &str) -> Self {
        Self(id.into())
    }
}

impl fmt::Display for JobId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, ToSchema)]
#[schema(value_type = String)]
pub struct MessageId(Arc<str>);

impl MessageId {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl From<&str> for MessageId {
    fn from(id: &str) -> Self {
        Self(id.into())
    }
}

impl fmt::Display for MessageId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

/// The SHA-256 of some bytes, in hex. It names blobs and compares files.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, ToSchema)]
#[schema(value_type = String)]
pub struct Hash(std::sync::Arc<str>);

impl Hash {
    pub fn of(bytes: impl AsRef<[u8]>) -> Self {
        Self(hex::encode(Sha256::digest(bytes)).into())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl From<&str> for Hash {
    fn from(hex: &str) -> Self {
        Self(hex.into())
    }
}

impl fmt::Display for Hash {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

#[derive(Debug, thiserror::Error)]
#[error("`{given}` is not an id like {prefix}1")]
pub struct BadId {
    given: String,
    prefix: char,
}

/// An id that counts from 1 within a job, and is written as a letter and that number.
macro_rules! counted_id {
    ($(#[$doc:meta])* $name:ident, $prefix:literal) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, ToSchema)]
        #[serde(into = "String", try_from = "String")]
        #[schema(value_type = String)]
        pub struct $name(pub u32);

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(&format!("{}{}", $prefix, self.0))
            }
        }

        impl FromStr for $name {
            type Err = BadId;

            fn from_str(text: &str) -> Result<Self, BadId> {
                let number = text.trim().to_ascii_lowercase().strip_prefix($prefix).and_then(|n| n.parse().ok());
                number.map(Self).ok_or_else(|| BadId { given: text.to_owned(), prefix: $prefix })
            }
        }

        impl TryFrom<String> for $name {
            type Error = BadId;

            fn try_from(text: String) -> Result<Self, BadId> {
                text.parse()
            }
        }

        impl From<$name> for String {
            fn from(id: $name) -> String {
                id.to_string()
            }
        }
    };
}

counted_id!(
    /// abide's own id for a call, because providers reuse theirs.
    CallId, 'c'
);
counted_id!(
    /// One request to a model. A reply to any other request than the current one is late, and is dropped.
    RequestId, 'r'
);
counted_id!(NoticeId, 'n');
counted_id!(
    /// A call that runs beside the model.
    UnitId, 'u'
);
counted_id!(
    /// One request for a person's yes or no. In the API it follows the job's id: `JOB-a1`.
    ApprovalId, 'a'
);
counted_id!(
    /// One text handed to a vendor program.
    PromptId, 'p'
);
counted_id!(
    /// An agent that a vendor program started for part of the work.
    SubagentId, 's'
);

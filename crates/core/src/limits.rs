//! What bounds a job: time, steps and spending.

use std::fmt;
use std::num::{NonZeroU32, NonZeroU64};
use std::time::Duration;

use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;
use utoipa::ToSchema;

use crate::{Usage, text};

/// A duration, written as `"90s"` or `"2 hours"`.
#[derive(Clone, Copy, Debug, Default, PartialEq, ToSchema)]
#[schema(value_type = String)]
pub struct Span(pub Duration);

impl<'de> Deserialize<'de> for Span {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        const EXAMPLES: &str = r#"such as "90s" or "2h""#;
        match Value::deserialize(deserializer)? {
            Value::String(text) => humantime::parse_duration(&text.trim().to_lowercase())
                .map(Self)
                .map_err(|error| Error::custom(format!("`{text}` is not a duration {EXAMPLES}: {error}"))),
            other => Err(Error::custom(format!("`{other}` has no unit: write a duration in quotes, {EXAMPLES}"))),
        }
    }
}

impl Serialize for Span {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        // In days at most, since the library's months and years are no whole number of them.
        let (days, rest) = (self.0.as_secs() / 86_400, Duration::new(self.0.as_secs() % 86_400, self.0.subsec_nanos()));
        match (days, humantime::format_duration(rest)) {
            (0, words) => serializer.collect_str(&words),
            (_, _) if rest.is_zero() => serializer.collect_str(&format_args!("{days}d")),
            (_, words) => serializer.collect_str(&format_args!("{days}d {words}")),
        }
    }
}

/// Money, in whatever currency the prices are in.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd, Serialize, Deserialize, ToSchema)]
#[serde(try_from = "f64")]
pub struct Amount(pub f64);

impl TryFrom<f64> for Amount {
    type Error = String;

    fn try_from(amount: f64) -> Result<Self, String> {
        (amount >= 0.0 && amount.is_finite())
            .then_some(Self(amount))
            .ok_or_else(|| format!("`{amount}` is not an amount from 0 up"))
    }
}

impl fmt::Display for Amount {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", (self.0 * 1e6).round() / 1e6)
    }
}

/// For a million tokens.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Price {
    pub input: Amount,
    pub output: Amount,
    /// Default: `input`.
    pub cache_read: Option<Amount>,
    /// Default: `input`.
    pub cache_write: Option<Amount>,
}

impl Price {
    pub fn of(&self, usage: &Usage) -> f64 {
        let uncached =
            usage.input_tokens.saturating_sub(usage.cache_read_tokens.saturating_add(usage.cache_write_tokens));
        let parts = [
            (uncached, self.input),
            (usage.cache_read_tokens, self.cache_read.unwrap_or(self.input)),
            (usage.cache_write_tokens, self.cache_write.unwrap_or(self.input)),
            (usage.output_tokens, self.output),
        ];
        parts.iter().map(|(tokens, price)| *tokens as f64 * price.0).sum::<f64>() / 1e6
    }
}

/// Defines [`Limits`] and [`LimitChanges`] from one list.
macro_rules! limits {
    (
        $($(#[$doc:meta])* $name:ident: $type:ty as $schema:ty = $default:expr,)*
        ; $($(#[$optional_doc:meta])* $optional:ident: $optional_type:ty as $optional_schema:ty,)*
    ) => {
        /// They are fixed when the job is created.
        #[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
        #[serde(default)]
        pub struct Limits {
            $($(#[$doc])* #[schema(value_type = $schema)] pub $name: $type,)*
            $($(#[$optional_doc])* #[schema(value_type = Option<$optional_schema>)] pub $optional: Option<$optional_type>,)*
        }

        /// What the settings, an agent or one run sets.
        #[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
        #[serde(deny_unknown_fields)]
        pub struct LimitChanges {
            $(#[schema(value_type = Option<$schema>)] pub $name: Option<$type>,)*
            $(#[schema(value_type = Option<$optional_schema>)] pub $optional: Option<$optional_type>,)*
        }

        impl Default for Limits {
            fn default() -> Self {
                Self { $($name: $default,)* $($optional: None,)* }
            }
        }

        impl Limits {
            pub fn with(self, changes: &LimitChanges) -> Self {
                Self { $($name: changes.$name.unwrap_or(self.$name),)* $($optional: changes.$optional.or(self.$optional),)* }
            }
        }

        impl From<Limits> for LimitChanges {
            fn from(limits: Limits) -> Self {
                Self { $($name: Some(limits.$name),)* $($optional: limits.$optional,)* }
            }
        }
    };
}

const fn count(number: u32) -> NonZeroU32 {
    NonZeroU32::new(number).expect("no default is zero")
}

limits! {
    /// Of work in one turn.
    time: Span as Span = Span(Duration::from_hours(2)),
    steps: NonZeroU32 as u32 = count(600),
    failures_in_a_row: NonZeroU32 as u32 = count(10),
    jobs_per_message: NonZeroU32 as u32 = count(6),
    /// How often `--check` may run in one turn.
    check_attempts: NonZeroU32 as u32 = count(3),
    stop_grace: Span as Span = Span(Duration::from_secs(10)),
    approval_expiry: Span as Span = Span(Duration::from_hours(24)),
    /// How long the model waits for a command before it gets a handle.
    foreground: Span as Span = Span(Duration::from_mins(10)),
    /// The same for a program.
    program_foreground: Span as Span = Span(Duration::from_secs(2)),
    /// Of computing, in one program.
    program_cpu: Span as Span = Span(Duration::from_secs(10)),
    program_memory_mib: NonZeroU32 as u32 = count(256),
    /// What one program may ask of abide: calls, changes to facts and rules, and the like.
    program_calls: NonZeroU32 as u32 = count(10_000),
    max_wait: Span as Span = Span(Duration::from_hours(1)),
    /// Whether a usage limit or a lost network is waited out. Otherwise it pauses the job.
    wait_out: bool as bool = true,
    /// Whether each request tells the model what it has left.
    show_remaining: bool as bool = false,
    ;
    /// The job starts only while fewer of its agent's task jobs run.
    running: NonZeroU32 as u32,
    /// In one turn, input and output together.
    tokens: NonZeroU64 as u64,
    cost: Amount as Amount,
    /// In all the turns of a chat.
    chat_tokens: NonZeroU64 as u64,
    chat_cost: Amount as Amount,
}

impl fmt::Display for Limits {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (steps, failures) = (self.steps.get() as usize, self.failures_in_a_row.get() as usize);
        write!(
            f,
            "{}, {}, {} in a row",
            text::duration(self.time.0),
            text::count(steps, "step"),
            text::count(failures, "failure")
        )?;
        self.tokens.iter().try_for_each(|tokens| write!(f, ", {tokens} tokens"))?;
        self.cost.iter().try_for_each(|cost| write!(f, ", a cost of {cost}"))?;
        self.chat_tokens.iter().try_for_each(|tokens| write!(f, ", {tokens} tokens a chat"))?;
        self.chat_cost.iter().try_for_each(|cost| write!(f, ", a cost of {cost} a chat"))
    }
}

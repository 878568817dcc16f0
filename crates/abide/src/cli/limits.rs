//! The flags with which one run changes its limits.

use abide_core::LimitChanges;
use serde_json::{Map, Value};

use crate::exit::Wrong;

#[derive(clap::Args)]
#[command(next_help_heading = "Limits")]
pub struct LimitFlags {
    /// Of work in one turn, such as 30m.
    #[arg(long, value_name = "DURATION")]
    time: Option<String>,
    #[arg(long, value_name = "N")]
    steps: Option<String>,
    /// Input and output together.
    #[arg(long, value_name = "N")]
    tokens: Option<String>,
    /// In the currency of the model's price.
    #[arg(long, value_name = "AMOUNT")]
    cost: Option<String>,
    /// Any key of [limits], such as failures_in_a_row=3.
    #[arg(long, value_name = "KEY=VALUE")]
    limit: Vec<String>,
}

impl LimitFlags {
    pub fn changes(&self) -> Result<LimitChanges, Wrong> {
        let named = [("time", &self.time), ("steps", &self.steps), ("tokens", &self.tokens), ("cost", &self.cost)];
        let named = named.into_iter().filter_map(|(key, value)| Some(Ok((key, value.as_deref()?))));
        let pairs = self
            .limit
            .iter()
            .map(|pair| pair.split_once('=').ok_or_else(|| Wrong(format!("`--limit {pair}` is not KEY=VALUE"))));
        let mut fields = Map::new();
        for pair in named.chain(pairs) {
            let (key, value) = pair?;
            fields.insert(key.trim().to_lowercase().replace('-', "_"), value.parse().unwrap_or_else(|_| value.into()));
        }
        serde_path_to_error::deserialize(Value::Object(fields)).map_err(|error| Wrong(format!("wrong limit: {error}")))
    }
}

//! What Claude Code spends. Tokens are reported as they come, and money only with a `result`.

use std::collections::BTreeMap;

use abide_core::Usage;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::json::text;

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Spending {
    /// Tokens that were reported, and that no `result` has covered yet.
    ahead: Usage,
    /// Each agent's last reply. Every block of a reply comes as a message, with the usage of the whole.
    replies: BTreeMap<String, String>,
    /// The last `total_cost_usd`.
    total_cost: f64,
}

impl Spending {
    /// The running total carries over to the next process only after a clean exit, which needs an idle program.
    pub fn after(earlier: &Self, was_idle: bool) -> Self {
        Self { total_cost: if was_idle { earlier.total_cost } else { 0.0 }, ..Self::default() }
    }

    /// The output is counted as of the reply's start. The `result` makes up for that.
    pub fn reply(&mut self, agent: &str, reply: &Value) -> Option<Usage> {
        let id = text(&reply["id"]);
        if self.replies.insert(agent.into(), id.into()).is_some_and(|last| last == id) {
            return None;
        }
        let names = ["input_tokens", "output_tokens", "cache_read_input_tokens", "cache_creation_input_tokens"];
        let usage = tokens(&reply["usage"], names);
        self.ahead += usage;
        Some(usage).filter(|usage| usage.tokens() > 0)
    }

    pub fn forget(&mut self, agent: &str) {
        self.replies.remove(agent);
    }

    pub fn result(&mut self, result: &Value) -> Option<Usage> {
        let total = result["total_cost_usd"].as_f64().unwrap_or_default();
        let mut all = Usage::default();
        if let Some(models) = result["model_usage_since_last_result"].as_object() {
            let names = ["inputTokens", "outputTokens", "cacheReadInputTokens", "cacheCreationInputTokens"];
            for model in models.values() {
                all += Usage { cost: model["costUSD"].as_f64(), ..tokens(model, names) };
            }
        } else if total > 0.0 {
            // Only the running total is documented. If it has fallen, it began again.
            all.cost = Some(if total < self.total_cost { total } else { total - self.total_cost });
        }
        if total > 0.0 {
            self.total_cost = total;
        }
        let cost = all.cost.unwrap_or_default();
        let rest = Usage { cost: Some(cost), ..less(all, self.ahead) };
        self.ahead = less(self.ahead, all);
        (rest.tokens() > 0 || cost > 0.0).then_some(rest)
    }
}

fn tokens(usage: &Value, names: [&str; 4]) -> Usage {
    let [fresh, output_tokens, read, written] = names.map(|name| usage[name].as_u64().unwrap_or_default());
    Usage {
        input_tokens: fresh.saturating_add(read).saturating_add(written),
        output_tokens,
        cache_read_tokens: read,
        cache_write_tokens: written,
        cost: Some(0.0),
        estimated: false,
    }
}

fn less(all: Usage, part: Usage) -> Usage {
    Usage {
        input_tokens: all.input_tokens.saturating_sub(part.input_tokens),
        output_tokens: all.output_tokens.saturating_sub(part.output_tokens),
        cache_read_tokens: all.cache_read_tokens.saturating_sub(part.cache_read_tokens),
        cache_write_tokens: all.cache_write_tokens.saturating_sub(part.cache_write_tokens),
        ..Usage::default()
    }
}

//! `[models."PROVIDER/MODEL"]`, and a job's models.

use std::num::NonZeroU32;

use abide_core::{Limits, Model, Price, Vendor};
use serde::{Deserialize, Serialize};

use super::Settings;

/// For a model that the settings do not describe. A smaller one is found out by its first overflow.
const DEFAULT_WINDOW: u32 = 200_000;

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ModelSettings {
    context_window: Option<NonZeroU32>,
    price: Option<Price>,
}

impl Settings {
    /// `model` is the vendor's own name for it.
    pub fn vendor_model(&self, vendor: Vendor, model: Option<&str>, limits: &Limits) -> Result<Model, String> {
        let name = model.map_or_else(|| vendor.to_string(), |model| format!("{vendor}/{}", model.trim()));
        if abide_vendors::facts(vendor).reports_cost {
            // It needs none, but one serves to estimate a cost that was lost with its process.
            let price = self.models.get(&name).and_then(|set| set.price);
            return Ok(Model { name, context_window: DEFAULT_WINDOW, price });
        }
        self.model(name, None, limits)
    }

    /// `window` is an agent's, which counts for more than the model's own. An error says what needs a price.
    pub fn model(&self, name: String, window: Option<NonZeroU32>, limits: &Limits) -> Result<Model, String> {
        let set = self
            .models
            .get(&name)
            .or_else(|| self.models.iter().find(|(known, _)| known.eq_ignore_ascii_case(&name)).map(|(_, set)| set));
        let price = set.and_then(|set| set.price);
        let needs = [
            (limits.cost.is_some(), "limits.cost"),
            (limits.chat_cost.is_some(), "limits.chat_cost"),
            (self.credits.enabled, "credits.enabled"),
        ];
        if let (None, Some((_, setting))) = (price, needs.iter().find(|(is_set, _)| *is_set)) {
            return Err(format!(
                "{setting} needs a price for {name}. Set what a million tokens cost: \
                 `abide config set 'models.\"{name}\".price' '{{ input = 3, output = 15 }}'`"
            ));
        }
        let window = window.or(set.and_then(|set| set.context_window));
        Ok(Model { name, context_window: window.map_or(DEFAULT_WINDOW, Into::into), price })
    }
}

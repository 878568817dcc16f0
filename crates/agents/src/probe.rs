//! Finding out whether a provider answers, by asking for its list of models, which costs nothing.

use std::time::Duration;

use reqwest::StatusCode;

use crate::clients::{Clients, cause};
use crate::models::headers;
use crate::target::Target;
use crate::{Api, Providers};

/// A person is waiting.
const TIME_LIMIT: Duration = Duration::from_secs(10);

/// Each holds a sentence for a person.
pub enum Probed {
    Answers(String),
    /// Something answers, but not with a list of models.
    Unsure(String),
    Fails(String),
}

pub async fn probe(providers: &dyn Providers, name: &str) -> Probed {
    ask(providers, name).await.unwrap_or_else(Probed::Fails)
}

async fn ask(providers: &dyn Providers, name: &str) -> Result<Probed, String> {
    let mut target = Target::named(providers, &format!("{name}/any")).await?;
    if let Ok(mut path) = target.url.path_segments_mut() {
        if target.provider.api == Api::OpenaiChat {
            path.pop();
        }
        path.pop().push("models");
    }
    let (clients, address) = (Clients::default(), target.address());
    let client = clients.get(&target).await;
    let client = client.map_err(|error| format!("{}. Install the system's CA certificates.", cause(error)))?;
    let get = client.get(target.url.clone()).timeout(TIME_LIMIT).headers(headers(&target, &Default::default()));
    let response = get.send().await.map_err(|error| {
        let advice = if target.is_local() { "Start the model server" } else { "Check the network" };
        let cause = target.quote(&cause(error));
        format!("Cannot reach {address}: {cause}. {advice}, or correct providers.{name}.base_url.")
    })?;
    Ok(match response.status() {
        status if status.is_success() => Probed::Answers(format!("{address} answers.")),
        StatusCode::UNAUTHORIZED => {
            Probed::Fails(format!("{address} refuses the key. Check {}.", target.provider.key.describe(name)))
        }
        status => Probed::Unsure(format!(
            "{address} answers {status}, so any key is unchecked. If jobs fail, check providers.{name}.base_url, which mostly ends in /v1."
        )),
    })
}

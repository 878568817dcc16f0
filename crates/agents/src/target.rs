//! Where one request goes.

use abide_core::text;
use abide_engine::ports::ModelRequest;
use url::{Host, Url};

use crate::hosted::Offer;
use crate::{Api, PRESETS, Provider, Providers, Secret};

/// Keeps an HTML error page from becoming a job's reason for waiting.
const MAX_QUOTE_CHARS: usize = 500;

/// A service with fields of its own, which other servers of the same wire format may reject.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Service {
    Anthropic,
    Openai,
    Gemini,
    Openrouter,
    Other,
}

impl Service {
    /// The address decides. Failing that the provider's name does, which is how a gateway says what is behind it.
    fn of(name: &str, url: &Url) -> Self {
        let at_host =
            PRESETS.iter().find(|preset| Url::parse(preset.base_url).is_ok_and(|u| u.origin() == url.origin()));
        match at_host.map_or(name, |preset| preset.name) {
            "anthropic" => Self::Anthropic,
            "openai" => Self::Openai,
            "gemini" => Self::Gemini,
            "openrouter" => Self::Openrouter,
            _ => Self::Other,
        }
    }
}

pub struct Target {
    pub provider: Provider,
    /// The model's name at the provider.
    pub model: String,
    pub service: Service,
    pub url: Url,
    pub key: Option<Secret>,
    pub hosted: Offer,
}

impl Target {
    /// An error here always calls for a change of settings.
    pub async fn resolve(providers: &dyn Providers, request: &ModelRequest) -> Result<Self, String> {
        let target = Self::named(providers, &request.model).await?;
        Ok(Self { hosted: Offer::new(&target.provider, request)?, ..target })
    }

    /// With no hosted tools.
    pub async fn named(providers: &dyn Providers, model: &str) -> Result<Self, String> {
        let (name, model) =
            model.split_once('/').filter(|(name, model)| !name.is_empty() && !model.is_empty()).ok_or_else(|| {
                format!("`{model}` is not a model's name. Write it as PROVIDER/MODEL, like ollama/qwen3.")
            })?;
        let provider = providers.provider(name)?;
        let url = endpoint(&provider).ok_or_else(|| {
            format!("providers.{name}.base_url is not an HTTP address. Write it like http://127.0.0.1:8080/v1.")
        })?;
        let key = provider.key().await?;
        Ok(Self {
            model: model.to_owned(),
            service: Service::of(name, &url),
            url,
            key,
            hosted: Offer::default(),
            provider,
        })
    }

    pub fn is_local(&self) -> bool {
        match self.url.host() {
            Some(Host::Domain(name)) => name == "localhost" || name.ends_with(".localhost"),
            Some(Host::Ipv4(address)) => address.is_loopback() || address.is_unspecified(),
            Some(Host::Ipv6(address)) => address.to_canonical().is_loopback() || address.is_unspecified(),
            None => false,
        }
    }

    /// The address for messages: without a password or a query, either of which may be secret.
    pub fn address(&self) -> String {
        format!("{}{}", self.url.origin().ascii_serialization(), self.url.path())
    }

    /// Makes a server's words fit for a message: one short line, without the key or terminal controls.
    pub fn quote(&self, words: &str) -> String {
        let mut words = words.replace(char::is_control, " ");
        if let Some(key) = &self.key {
            words = words.replace(key.expose(), "[key]");
        }
        for secret in &self.hosted.secrets {
            words = words.replace(secret, "[secret]");
        }
        text::one_line(&words, MAX_QUOTE_CHARS)
    }
}

fn endpoint(provider: &Provider) -> Option<Url> {
    let mut url = Url::parse(&provider.base_url).ok().filter(|url| matches!(url.scheme(), "http" | "https"))?;
    let path: &[&str] = match provider.api {
        Api::OpenaiChat => &["chat", "completions"],
        Api::OpenaiResponses => &["responses"],
        Api::Anthropic => &["messages"],
    };
    url.path_segments_mut().ok()?.pop_if_empty().extend(path);
    Some(url)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_known_address_outweighs_the_providers_name() {
        let service = |name, url| Service::of(name, &Url::parse(url).unwrap());
        assert_eq!(service("work", "https://api.openai.com/v1/responses"), Service::Openai);
        assert_eq!(service("anthropic", "https://openrouter.ai/api/v1/messages"), Service::Openrouter);
        assert_eq!(service("gemini", "https://gateway.example/v1"), Service::Gemini);
        assert_eq!(service("work", "https://api.openai.com.example/v1"), Service::Other);
    }
}

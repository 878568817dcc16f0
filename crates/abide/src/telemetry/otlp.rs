//! Sends spans to a collector as OTLP/HTTP in JSON, named by OpenTelemetry's GenAI conventions.

use std::sync::Arc;
use std::time::Duration;

use abide_core::Hash;
use percent_encoding::percent_decode_str;
use reqwest::{Client, Url};
use serde_json::{Value, json};
use tokio::sync::mpsc;

use super::spans::{Span, What};
use crate::host::Machine;
use crate::settings::{Settings, split_model};

const ENDPOINT: &str = "OTEL_EXPORTER_OTLP_ENDPOINT";
const TRACES_ENDPOINT: &str = "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT";
const HEADERS: &str = "OTEL_EXPORTER_OTLP_HEADERS";
const TRACES_HEADERS: &str = "OTEL_EXPORTER_OTLP_TRACES_HEADERS";
const SERVICE_NAME: &str = "OTEL_SERVICE_NAME";
const DISABLED: &str = "OTEL_SDK_DISABLED";
const EXPORTER: &str = "OTEL_TRACES_EXPORTER";
pub const VARIABLES: [&str; 7] = [ENDPOINT, TRACES_ENDPOINT, HEADERS, TRACES_HEADERS, SERVICE_NAME, DISABLED, EXPORTER];

const MAX_BATCH: usize = 512;
/// Keeps a busy job from making a request for every span.
const BETWEEN_BATCHES: Duration = Duration::from_millis(500);
/// Keeps a collector that hangs from holding up every later span.
const TIME_LIMIT: Duration = Duration::from_secs(10);

const KIND_INTERNAL: u8 = 1;
const KIND_CLIENT: u8 = 3;
const STATUS_UNSET: u8 = 0;
const STATUS_ERROR: u8 = 2;

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// Where traces go, if anywhere.
pub fn endpoint(settings: &Settings) -> Option<Url> {
    let is = |name, word| variable(name).is_some_and(|value| value.eq_ignore_ascii_case(word));
    if is(DISABLED, "true") || is(EXPORTER, "none") {
        return None;
    }
    let base = match (&settings.telemetry.otlp_endpoint, variable(TRACES_ENDPOINT)) {
        (Some(base), _) => base.clone(),
        (None, Some(whole)) => return whole.parse().ok(),
        (None, None) => variable(ENDPOINT)?,
    };
    let mut url: Url = base.parse().ok()?;
    if !url.path().ends_with("/v1/traces") {
        url.path_segments_mut().ok()?.pop_if_empty().extend(["v1", "traces"]);
    }
    Some(url)
}

pub fn headers() -> Vec<(String, String)> {
    let list = variable(TRACES_HEADERS).or_else(|| variable(HEADERS)).unwrap_or_default();
    let decode = |text: &str| percent_decode_str(text.trim()).decode_utf8_lossy().into_owned();
    list.split(',').filter_map(|pair| pair.split_once('=')).map(|(name, value)| (decode(name), decode(value))).collect()
}

pub(super) async fn export(machine: Arc<Machine>, mut finished: mpsc::Receiver<Span>) {
    let (mut batch, mut client, mut failing) = (Vec::new(), None, false);
    while finished.recv_many(&mut batch, MAX_BATCH).await > 0 {
        if let Some(url) = endpoint(&machine.settings.valid()) {
            let sent = send(&mut client, url, &batch).await;
            let was_failing = std::mem::replace(&mut failing, sent.is_err());
            if let (Err(error), false) = (sent, was_failing) {
                let error = anyhow::Error::from(error.without_url());
                tracing::warn!("traces are being lost: {error:#}. Check the collector and telemetry.otlp_endpoint");
            }
        }
        if std::mem::take(&mut batch).len() < MAX_BATCH {
            tokio::time::sleep(BETWEEN_BATCHES).await;
        }
    }
}

async fn send(last: &mut Option<(Url, Client)>, url: Url, spans: &[Span]) -> reqwest::Result<()> {
    let client =
        last.take().filter(|(last, _)| *last == url).map_or_else(|| connect(&url), |(_, client)| Ok(client))?;
    *last = Some((url.clone(), client.clone()));
    let service = variable(SERVICE_NAME).unwrap_or_else(|| "abide".into());
    let body = json!({"resourceSpans": [{
        "resource": {"attributes": [text("service.name", &service)]},
        "scopeSpans": [{
            "scope": {"name": "abide", "version": env!("CARGO_PKG_VERSION")},
            "spans": Vec::from_iter(spans.iter().map(encode)),
        }],
    }]});
    let request = headers().into_iter().fold(client.post(url), |request, (name, value)| request.header(name, value));
    request.json(&body).send().await?.error_for_status().map(drop)
}

fn connect(url: &Url) -> reqwest::Result<Client> {
    crate::tls::install_provider();
    // A redirect would take the headers to an address that nobody set.
    let mut builder = Client::builder().timeout(TIME_LIMIT).redirect(reqwest::redirect::Policy::none());
    if url.scheme() == "http" {
        builder = builder.tls_certs_only([]);
    }
    if matches!(url.host_str(), Some("localhost" | "127.0.0.1" | "[::1]")) {
        builder = builder.no_proxy();
    }
    builder.build()
}

fn text(key: &str, value: &str) -> Value {
    json!({"key": key, "value": {"stringValue": value}})
}

fn number(key: &str, value: u64) -> Value {
    json!({"key": key, "value": {"intValue": value.min(i64::MAX as u64).to_string()}})
}

fn encode(span: &Span) -> Value {
    let (provider, model) = split_model(&span.model).unwrap_or(("unknown", &span.model));
    let provider = text("gen_ai.provider.name", if provider == "gemini" { "gcp.gemini" } else { provider });
    let (operation, subject, kind, mut attributes) = match &span.what {
        What::Turn => {
            ("invoke_agent", &*span.agent, KIND_INTERNAL, vec![provider, text("gen_ai.request.model", model)])
        }
        What::Request(usage) => {
            let attributes = vec![
                provider,
                text("gen_ai.request.model", model),
                number("gen_ai.usage.input_tokens", usage.input_tokens),
                number("gen_ai.usage.output_tokens", usage.output_tokens),
                number("gen_ai.usage.cache_read.input_tokens", usage.cache_read_tokens),
            ];
            ("chat", model, KIND_CLIENT, attributes)
        }
        What::Call { id, tool } => {
            let attributes = vec![text("gen_ai.tool.name", tool), text("gen_ai.tool.call.id", &id.to_string())];
            ("execute_tool", &**tool, KIND_INTERNAL, attributes)
        }
    };
    attributes.extend([
        text("gen_ai.operation.name", operation),
        text("gen_ai.agent.name", &span.agent),
        text("gen_ai.conversation.id", span.job.as_str()),
    ]);
    attributes.extend(span.error.as_deref().map(|error| text("error.type", error)));
    // The ids follow from the journal, so a turn is one trace however many servers it takes.
    let [turn, own] = [span.turn, span.seq].map(|seq| Hash::of(format!("{}/{seq}", span.job)));
    let (trace_id, turn_id) = (&turn.as_str()[..32], &turn.as_str()[48..]);
    let (span_id, parent_id) =
        if matches!(span.what, What::Turn) { (turn_id, "") } else { (&own.as_str()[48..], turn_id) };
    json!({
        "traceId": trace_id,
        "spanId": span_id,
        "parentSpanId": parent_id,
        "name": format!("{operation} {subject}"),
        "kind": kind,
        "startTimeUnixNano": span.start.as_nanosecond().to_string(),
        "endTimeUnixNano": span.end.as_nanosecond().to_string(),
        "attributes": attributes,
        "status": {"code": if span.error.is_some() { STATUS_ERROR } else { STATUS_UNSET }},
    })
}

//! Totals since the server started, in Prometheus's text format.

use std::collections::BTreeMap;

use abide_core::Status;

use super::spans::{Span, What};

const BUCKETS_S: [f64; 10] = [0.1, 0.5, 1.0, 5.0, 15.0, 60.0, 300.0, 1800.0, 7200.0, f64::INFINITY];
/// A model's name is a caller's to choose, so the series must not grow without end.
const MAX_SERIES: usize = 1000;

/// A metric's name and its help.
type Metric = (&'static str, &'static str);

const TURNS: Metric = ("abide_turn_duration_seconds", "Turns that have ended.");
const REQUESTS: Metric = ("abide_model_request_duration_seconds", "Requests to models.");
const CALLS: Metric = ("abide_tool_call_duration_seconds", "Calls that have finished.");
const TOKENS: Metric = ("abide_model_tokens_total", "Tokens used. Input includes what was cached.");

#[derive(Default)]
pub struct Totals {
    histograms: BTreeMap<Metric, BTreeMap<String, Histogram>>,
    tokens: BTreeMap<String, u64>,
}

#[derive(Default)]
struct Histogram {
    at_most: [u64; BUCKETS_S.len()],
    sum_s: f64,
}

fn label(name: &str, value: &str) -> String {
    format!("{name}=\"{}\"", value.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n"))
}

fn series<T: Default>(all: &mut BTreeMap<String, T>, labels: String) -> &mut T {
    let has_room = all.len() < MAX_SERIES || all.contains_key(&labels);
    all.entry(if has_room { labels } else { label("overflow", "true") }).or_default()
}

fn heading((name, help): Metric, kind: &str) -> String {
    format!("# HELP {name} {help}\n# TYPE {name} {kind}\n")
}

impl Totals {
    pub fn count(&mut self, span: &Span) {
        let (metric, subject) = match &span.what {
            What::Turn => (TURNS, label("agent", &span.agent)),
            What::Request(_) => (REQUESTS, label("model", &span.model)),
            What::Call { tool, .. } => (CALLS, label("tool", tool)),
        };
        if let What::Request(usage) = span.what {
            let kinds = [
                ("input", usage.input_tokens),
                ("output", usage.output_tokens),
                ("cache_read", usage.cache_read_tokens),
            ];
            for (kind, tokens) in kinds {
                let total = series(&mut self.tokens, format!("{subject},{}", label("type", kind)));
                *total = total.saturating_add(tokens);
            }
        }
        let labels = format!("{subject},{}", label("outcome", span.error.as_deref().unwrap_or("ok")));
        let histogram = series(self.histograms.entry(metric).or_default(), labels);
        let time_s = span.end.duration_since(span.start).as_secs_f64();
        histogram.sum_s += time_s;
        histogram.at_most.iter_mut().zip(BUCKETS_S).for_each(|(count, bound)| *count += u64::from(time_s <= bound));
    }

    pub fn render(&self, jobs: &[(String, u32)]) -> String {
        let mut text = heading(("abide_jobs", "Jobs in the store."), "gauge");
        // An alert on a status needs its series to exist at zero.
        let mut counts = BTreeMap::from_iter(Status::UNFINISHED.map(|status| (status.to_string(), 0)));
        counts.extend(jobs.iter().cloned());
        text.extend(
            counts.iter().map(|(status, count)| format!("abide_jobs{{{}}} {count}\n", label("status", status))),
        );
        text += &heading(TOKENS, "counter");
        text.extend(self.tokens.iter().map(|(labels, total)| format!("{}{{{labels}}} {total}\n", TOKENS.0)));
        for metric @ (name, _) in [TURNS, REQUESTS, CALLS] {
            text += &heading(metric, "histogram");
            for (labels, Histogram { at_most, sum_s }) in self.histograms.get(&metric).into_iter().flatten() {
                for (bound, count) in BUCKETS_S.iter().zip(at_most) {
                    let bound = if bound.is_finite() { bound.to_string() } else { "+Inf".into() };
                    text += &format!("{name}_bucket{{{labels},le=\"{bound}\"}} {count}\n");
                }
                let [.., count] = at_most;
                text += &format!("{name}_sum{{{labels}}} {sum_s}\n{name}_count{{{labels}}} {count}\n");
            }
        }
        text
    }
}

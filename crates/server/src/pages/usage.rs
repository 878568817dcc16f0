//! Tokens and cost, and the credits.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use abide_core::{JobId, Spent, Statement, text};
use abide_engine::Error;
use axum::http::HeaderMap;
use axum::response::Response;
use jiff::ZonedDateTime;
use maud::{Markup, html};
use serde::Deserialize;

use super::Viewer;
use super::frame::{Frame, Tab};
use super::page::{self, Page};
use super::parts::{amount, time, tokens};
use crate::Problem;
use crate::extract::Params;
use crate::spending::{Day, PERIODS_DAYS, Period, Tally};

/// Adding up reads every unfinished job, which is too much to do at every commit.
const REFRESH_TIME: Duration = Duration::from_secs(60);
const LEDGER_LINES: u32 = 20;

#[derive(Deserialize)]
pub(super) struct Chosen {
    days: Option<usize>,
}

struct UsagePage {
    days: usize,
    spending: Option<(Instant, Markup)>,
}

pub(super) async fn show(viewer: Viewer, headers: HeaderMap, Params(chosen): Params<Chosen>) -> Response {
    page::show(viewer, &headers, UsagePage { days: chosen.days.unwrap_or(PERIODS_DAYS[2]), spending: None }).await
}

impl Page for UsagePage {
    async fn render(&mut self, viewer: &Viewer) -> Result<Frame, Problem> {
        let (made, spending) = match self.spending.take().filter(|(made, _)| made.elapsed() < REFRESH_TIME) {
            Some(kept) => kept,
            None => (Instant::now(), spending(viewer, self.days).await?),
        };
        let body = html! { .stack.roomy { h1 { "Usage" } (spending) (credits(viewer).await?) } };
        self.spending = Some((made, spending));
        let stream = Some(format!("/usage?days={}", self.days));
        Ok(Frame { title: "Usage".into(), tab: Tab::Usage, body, stream, ..Frame::default() })
    }
}

fn period_name(days: usize) -> String {
    if days == 1 { "Today".into() } else { format!("Last {days} days") }
}

fn cost(spent: &Spent) -> Markup {
    html! { @if let Some(cost) = spent.cost() { (amount(cost)) } @else { span.muted { "no price" } } }
}

async fn spending(viewer: &Viewer, days: usize) -> Result<Markup, Problem> {
    let chosen =
        PERIODS_DAYS.iter().position(|own| *own == days).ok_or_else(|| Problem::invalid("`days` is 1, 7 or 30"))?;
    let mut tally = Tally::new(ZonedDateTime::now());
    let reading = viewer.app.spending.statement(tally.start_of(PERIODS_DAYS[2]), tally.start_of(days), tally.at.date());
    let Statement { bills, costliest: ranked } = reading.await?;
    bills.into_iter().for_each(|bill| tally.add(bill));
    let (period, name) = (&tally.periods[chosen], period_name(days));
    Ok(html! {
        #spent.stack {
            nav.tiles aria-label="Period" {
                @for (own, period) in PERIODS_DAYS.into_iter().zip(&tally.periods) { (tile(own, period.sum, own == days)) }
            }
            @if period.sum.jobs_with_no_price > 0 {
                p.callout.warn {
                    "The cost leaves out " (text::count(period.sum.jobs_with_no_price as usize, "job")) " with no price. To price new jobs, set "
                    code { "price" } " under " code { "[models.\"PROVIDER/MODEL\"]" } " in abide.toml."
                }
            }
            @if period.sum.jobs == 0 {
                p.empty { (name) ": no job has spent anything." }
            } @else {
                @if days > 1 { (by_day(&tally.days[..days], period.sum)) }
                .halves { (shares("Agent", &period.by_agent)) (shares("Model", &period.by_model)) }
                (costliest(viewer, ranked).await?)
            }
            (method(&tally, period))
        }
    })
}

fn tile(days: usize, spent: Spent, is_chosen: bool) -> Markup {
    let jobs = text::count(spent.jobs as usize, "job");
    html! {
        a.panel href={ "/usage?days=" (days) } aria-current=[is_chosen.then_some("true")] {
            span.meta { (period_name(days)) }
            @if let Some(cost) = spent.cost().or((spent.jobs == 0).then_some(0.0)) {
                span { span.meta { "Cost " } strong.figure { (amount(cost)) } }
                span.row.meta { span { (tokens(spent.tokens)) " tokens" } span { (jobs) } }
            } @else {
                span { span.meta { "Tokens " } strong.figure { (tokens(spent.tokens)) } }
                span.meta { (jobs) }
            }
        }
    }
}

fn by_day(days: &[Day], total: Spent) -> Markup {
    html! {
        .halves {
            @if total.known_cost > 0.0 { (bars("Cost", days, |spent| spent.known_cost, amount)) }
            (bars("Tokens", days, |spent| spent.tokens as f64, |count| tokens(count as u64)))
        }
    }
}

/// `days` has the latest first.
fn bars(name: &str, days: &[Day], value: fn(&Spent) -> f64, words: fn(f64) -> String) -> Markup {
    let days = Vec::from_iter(days.iter().rev().map(|day| (day.date.strftime("%b %-d").to_string(), value(&day.sum))));
    let most = days.iter().map(|(_, value)| *value).fold(0.0, f64::max);
    let spent = days.iter().filter(|(_, value)| *value > 0.0).map(|(date, value)| format!("{date}: {}", words(*value)));
    html! {
        section.panel.stack {
            .row { h2 { (name) " by day" } span.meta.push { "Highest: " (words(most)) } }
            svg.bars role="img" aria-label=(Vec::from_iter(spent).join("; ")) viewBox={ "0 0 " (days.len() * 10) " 100" } preserveAspectRatio="none" {
                @for (place, (date, value)) in days.iter().enumerate() {
                    // A day with a little must not look like one with nothing.
                    @let height = if *value > 0.0 { (100.0 * value / most).max(2.0) } else { 1.0 };
                    rect.none[*value <= 0.0] x=(place * 10 + 1) y=(format!("{:.1}", 100.0 - height)) width="8" height=(format!("{height:.1}")) {
                        title { (date) ": " (words(*value)) }
                    }
                }
            }
            .row.meta aria-hidden="true" { @if let Some((first, _)) = days.first() { span { (first) } } span.push { "Today" } }
        }
    }
}

fn shares(what: &str, sums: &BTreeMap<String, Spent>) -> Markup {
    let mut sums = Vec::from_iter(sums);
    sums.sort_by(|(_, a), (_, b)| a.costlier_first(b));
    html! {
        section.panel.figures {
            h2 { "By " (what.to_lowercase()) }
            table {
                thead { tr { th { (what) } th.number { "Jobs" } th.number { "Tokens" } th.number { "Cost" } } }
                tbody {
                    @for (name, spent) in sums {
                        tr {
                            td {
                                (name)
                                @if spent.cost().is_some() && spent.jobs_with_no_price > 0 { p.meta { (spent.jobs_with_no_price) " with no price" } }
                            }
                            td.number { (spent.jobs) }
                            td.number { (tokens(spent.tokens)) }
                            td.number { (cost(spent)) }
                        }
                    }
                }
            }
        }
    }
}

async fn costliest(viewer: &Viewer, ranked: Vec<(JobId, Spent)>) -> Result<Markup, Problem> {
    let mut jobs = Vec::new();
    for (job, spent) in ranked {
        match viewer.app.engine.job(&job).await {
            Ok(job) => jobs.push((job.head, spent)),
            // It has been dropped meanwhile.
            Err(Error::NotFound(_)) => {}
            Err(error) => return Err(error.into()),
        }
    }
    Ok(html! {
        section.panel.figures {
            h2 { "Costliest jobs" }
            table {
                thead { tr { th { "Job" } th.number { "Tokens" } th.number { "Cost" } } }
                tbody {
                    @for (head, spent) in jobs {
                        tr {
                            td { a href={ "/jobs/" (head.id) } { (text::one_line(&head.task, 100)) } " " span.meta { (head.agent) } }
                            td.number { (tokens(spent.tokens)) }
                            td.number { (cost(&spent)) }
                        }
                    }
                }
            }
        }
    })
}

fn method(tally: &Tally, period: &Period) -> Markup {
    html! {
        p.meta {
            "All that a job has spent counts on the day of its latest event (" (tally.at.strftime("%Z")) "), and under its latest model. "
            "A child counts by itself, and not again in its parent. A dropped job still counts. "
            "Cost is what a provider or program reported, or else comes from your prices; your bill may differ. "
            @if period.sum.jobs_with_estimates > 0 { "Some tokens are estimated, as the provider did not count them. " }
            "As of " (time(tally.at.timestamp())) "."
        }
    }
}

async fn credits(viewer: &Viewer) -> Result<Markup, Problem> {
    let (is_on, ledger) = (viewer.app.engine.uses_credits(), viewer.app.engine.ledger(LEDGER_LINES).await?);
    let balance = ledger.first().map_or(0.0, |line| line.balance);
    Ok(html! {
        section #credits .stack aria-labelledby="credits-title" {
            h2 #credits-title { "Credits" }
            @if is_on {
                .panel.halves {
                    div {
                        p.meta { "Balance" }
                        p #balance .figure { (amount(balance)) }
                        @if balance <= 0.0 { p.error { "The credits are used up, so jobs stop before they ask a model." } }
                    }
                    form #top-up .stack data-send="POST /api/v1/credits" data-done="The balance is changed." {
                        .row.fields {
                            label.field.short { "Amount" input type="number" name="amount" step="any" required; }
                            label.field.grow { "Note" input name="note" autocomplete="off"; }
                            button.primary { "Top up" }
                        }
                        p #top-up-error .error role="alert" data-keep {}
                        p.meta { "A negative amount takes credits back." }
                    }
                }
            } @else {
                .panel.stack {
                    p { "Credits are off. They are one balance for all jobs, which stop when it is used up. Every model then needs a price. To switch them on:" }
                    pre.callout { "abide config set credits.enabled true\nabide credits add 50" }
                }
            }
            @if !ledger.is_empty() {
                .panel.figures {
                    table aria-label="The latest lines of the ledger" {
                        thead { tr { th { "Ledger" } th.number { "Amount" } th.number { "Balance" } } }
                        tbody {
                            @for line in &ledger {
                                tr {
                                    td {
                                        @match (&line.job, line.note.as_deref().filter(|note| !note.is_empty())) {
                                            (Some(job), _) => a href={ "/jobs/" (job) } { "Job " (job) },
                                            (None, note) => span { (text::one_line(note.unwrap_or("Top-up"), 200)) },
                                        }
                                        " " span.meta { (time(line.at)) }
                                    }
                                    td.number.added[line.amount > 0.0] { @if line.amount > 0.0 { "+" } (amount(line.amount)) }
                                    td.number { (amount(line.balance)) }
                                }
                            }
                        }
                    }
                }
                @if ledger.len() == LEDGER_LINES as usize { p.meta { "These are the latest " (LEDGER_LINES) " lines. " code { "abide credits --limit N" } " lists more." } }
            }
        }
    })
}

//! What jobs have spent lately, added up from their summaries, which outlast their logs.

use std::collections::BTreeMap;
use std::sync::Arc;

use abide_core::{JobId, Usage};
use abide_engine::Error;
use futures::future::BoxFuture;
use jiff::civil::Date;
use jiff::{Timestamp, ToSpan, ZonedDateTime};

/// Each ends with today.
pub(crate) const PERIODS_DAYS: [usize; 3] = [1, 7, 30];
const COSTLIEST_JOBS: usize = 10;

pub trait Spending: Send + Sync {
    /// It may be a little old, if making one takes long.
    fn tally(&self) -> BoxFuture<'_, Result<Arc<Tally>, Error>>;
}

pub struct Tally {
    pub(crate) at: ZonedDateTime,
    /// Today first.
    pub(crate) days: Vec<Day>,
    pub(crate) periods: [Period; 3],
}

pub(crate) struct Day {
    pub date: Date,
    start: Timestamp,
    pub sum: Sum,
}

#[derive(Default)]
pub(crate) struct Period {
    pub sum: Sum,
    pub by_agent: BTreeMap<String, Sum>,
    pub by_model: BTreeMap<String, Sum>,
    pub costliest: Vec<(JobId, Usage)>,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Sum {
    pub usage: Usage,
    pub jobs: usize,
    pub jobs_with_no_price: usize,
}

impl Sum {
    fn add(&mut self, usage: Usage) {
        self.usage += usage;
        self.jobs += 1;
        self.jobs_with_no_price += usize::from(usage.cost.is_none());
    }
}

/// By cost, and then by tokens.
pub(crate) fn costlier_first(a: &Usage, b: &Usage) -> std::cmp::Ordering {
    b.cost.unwrap_or_default().total_cmp(&a.cost.unwrap_or_default()).then(b.tokens().cmp(&a.tokens()))
}

impl Tally {
    /// Days are those of `at`'s zone.
    pub fn new(at: ZonedDateTime) -> Self {
        let day = |date: Date| {
            let start = date.to_zoned_datetime(at.time_zone().clone()).ok()?.timestamp();
            Some(Day { date, start, sum: Sum::default() })
        };
        let days = at.date().series(-1.day()).take(PERIODS_DAYS[2]).filter_map(day).collect();
        Self { at, days, periods: Default::default() }
    }

    /// Nothing earlier counts.
    pub fn since(&self) -> Timestamp {
        self.days.last().map_or(self.at.timestamp(), |day| day.start)
    }

    /// `usage` is the job's own, without its children's.
    pub fn add(&mut self, job: &str, agent: &str, model: &str, at: Timestamp, usage: Usage) {
        let age_days = self.days.partition_point(|day| day.start > at);
        let has_spent = usage.tokens() > 0 || usage.cost > Some(0.0);
        let Some(day) = self.days.get_mut(age_days).filter(|_| has_spent) else { return };
        day.sum.add(usage);
        for (period, _) in self.periods.iter_mut().zip(PERIODS_DAYS).filter(|(_, days)| age_days < *days) {
            period.sum.add(usage);
            period.by_agent.entry(agent.into()).or_default().add(usage);
            period.by_model.entry(model.into()).or_default().add(usage);
            let place = period.costliest.partition_point(|(_, other)| costlier_first(other, &usage).is_le());
            if place < COSTLIEST_JOBS {
                period.costliest.insert(place, (job.into(), usage));
                period.costliest.truncate(COSTLIEST_JOBS);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_day_begins_at_midnight_in_the_zone() {
        let mut tally = Tally::new("2026-03-31T00:30+02:00[+02:00]".parse().unwrap());
        let edges = [
            "03-30T22:00:00",
            "03-30T21:59:59",
            "03-24T22:00:00",
            "03-24T21:59:59",
            "03-01T22:00:00",
            "03-01T21:59:59",
        ];
        for at in edges {
            let usage = Usage { output_tokens: 1, ..Usage::default() };
            tally.add("job", "agent", "model", format!("2026-{at}Z").parse().unwrap(), usage);
        }
        assert_eq!(tally.periods.map(|period| period.sum.jobs), [1, 3, 5]);
    }
}

//! What jobs have spent lately, by day, agent and model.

use std::collections::BTreeMap;

use abide_core::{Bill, Spent, Statement};
use abide_engine::Error;
use futures::future::BoxFuture;
use jiff::civil::Date;
use jiff::{Timestamp, ToSpan, ZonedDateTime};

/// Each ends with today.
pub(crate) const PERIODS_DAYS: [usize; 3] = [1, 7, 30];

pub trait Spending: Send + Sync {
    /// The costliest jobs are of those since `ranked_since`.
    fn statement(&self, since: Timestamp, ranked_since: Timestamp) -> BoxFuture<'_, Result<Statement, Error>>;
}

pub(crate) struct Tally {
    pub at: ZonedDateTime,
    /// Today first.
    pub days: Vec<Day>,
    pub periods: [Period; 3],
}

pub(crate) struct Day {
    pub date: Date,
    start: Timestamp,
    pub sum: Spent,
}

#[derive(Default)]
pub(crate) struct Period {
    pub sum: Spent,
    pub by_agent: BTreeMap<String, Spent>,
    pub by_model: BTreeMap<String, Spent>,
}

impl Tally {
    /// Days are those of `at`'s zone.
    pub fn new(at: ZonedDateTime) -> Self {
        let day = |date: Date| {
            let start = date.to_zoned_datetime(at.time_zone().clone()).ok()?.timestamp();
            Some(Day { date, start, sum: Spent::default() })
        };
        let days = at.date().series(-1.day()).take(PERIODS_DAYS[2]).filter_map(day).collect();
        Self { at, days, periods: Default::default() }
    }

    /// When a period of so many days began.
    pub fn start_of(&self, days: usize) -> Timestamp {
        self.days.iter().take(days).next_back().map_or(self.at.timestamp(), |day| day.start)
    }

    pub fn add(&mut self, Bill { at, agent, model, spent }: Bill) {
        let age_days = self.days.partition_point(|day| day.start > at);
        let Some(day) = self.days.get_mut(age_days) else { return };
        day.sum += spent;
        for (period, _) in self.periods.iter_mut().zip(PERIODS_DAYS).filter(|(_, days)| age_days < *days) {
            period.sum += spent;
            *period.by_agent.entry(agent.clone()).or_default() += spent;
            *period.by_model.entry(model.clone()).or_default() += spent;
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
            let (at, spent) = (format!("2026-{at}Z").parse().unwrap(), Spent { jobs: 1, ..Spent::default() });
            tally.add(Bill { at, agent: "agent".into(), model: "model".into(), spent });
        }
        assert_eq!(tally.start_of(7).to_string(), "2026-03-24T22:00:00Z");
        assert_eq!(tally.periods.map(|period| period.sum.jobs), [1, 3, 5]);
    }
}

//! What jobs have spent lately, by day, agent and model.

use std::collections::BTreeMap;

use abide_core::{Bill, Spent, Statement};
use abide_engine::Error;
use futures::future::BoxFuture;
use jiff::civil::Date;
use jiff::{ToSpan, ZonedDateTime};

/// Each ends with today.
pub(crate) const PERIODS_DAYS: [usize; 3] = [1, 7, 30];

pub trait Spending: Send + Sync {
    /// The costliest jobs are of those since `ranked_since`.
    fn statement(&self, since: Date, ranked_since: Date, today: Date) -> BoxFuture<'_, Result<Statement, Error>>;
}

pub(crate) struct Tally {
    pub at: ZonedDateTime,
    /// Today first.
    pub days: Vec<Day>,
    pub periods: [Period; 3],
}

pub(crate) struct Day {
    pub date: Date,
    pub sum: Spent,
}

#[derive(Default)]
pub(crate) struct Period {
    pub sum: Spent,
    pub by_agent: BTreeMap<String, Spent>,
    pub by_model: BTreeMap<String, Spent>,
}

impl Tally {
    pub fn new(at: ZonedDateTime) -> Self {
        let dates = at.date().series(-1.day()).take(PERIODS_DAYS[2]);
        Self { at, days: dates.map(|date| Day { date, sum: Spent::default() }).collect(), periods: Default::default() }
    }

    /// The first day of a period of so many.
    pub fn start_of(&self, days: usize) -> Date {
        self.days[days - 1].date
    }

    pub fn add(&mut self, Bill { date, agent, model, spent }: Bill) {
        let age_days = self.days.partition_point(|day| day.date > date);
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
    fn a_period_ends_with_today() {
        let mut tally = Tally::new("2026-03-31T00:30+02:00[+02:00]".parse().unwrap());
        for day in [31, 30, 25, 24, 2, 1] {
            let (date, spent) = (jiff::civil::date(2026, 3, day), Spent { jobs: 1, ..Spent::default() });
            tally.add(Bill { date, agent: "agent".into(), model: "model".into(), spent });
        }
        assert_eq!(tally.start_of(7).day(), 25);
        assert_eq!(tally.periods.map(|period| period.sum.jobs), [1, 3, 5]);
    }
}

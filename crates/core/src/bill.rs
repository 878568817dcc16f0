//! What jobs have spent, in the form in which many are added up.

use std::cmp::Ordering;
use std::ops::AddAssign;

use jiff::civil::Date;

use crate::{JobId, Usage};

/// Of some jobs, each without its children.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Spent {
    pub jobs: u64,
    pub jobs_with_no_price: u64,
    pub jobs_with_estimates: u64,
    pub tokens: u64,
    /// Of the jobs that have a price.
    pub known_cost: f64,
}

/// What one agent's jobs spent with one model, on one day.
#[derive(Clone, Debug, PartialEq)]
pub struct Bill {
    pub date: Date,
    pub agent: String,
    pub model: String,
    pub spent: Spent,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Statement {
    pub bills: Vec<Bill>,
    pub costliest: Vec<(JobId, Spent)>,
}

impl Spent {
    /// None for a job that has spent nothing.
    pub fn by_one_job(usage: Usage) -> Option<Self> {
        (usage.tokens() > 0 || usage.cost > Some(0.0)).then(|| Self {
            jobs: 1,
            jobs_with_no_price: usage.cost.is_none().into(),
            jobs_with_estimates: usage.estimated.into(),
            tokens: usage.tokens(),
            known_cost: usage.cost.unwrap_or_default(),
        })
    }

    /// None if no job has a price.
    pub fn cost(&self) -> Option<f64> {
        (self.jobs > self.jobs_with_no_price).then_some(self.known_cost)
    }

    /// By cost, and then by tokens.
    pub fn costlier_first(&self, other: &Self) -> Ordering {
        other.known_cost.total_cmp(&self.known_cost).then(other.tokens.cmp(&self.tokens))
    }
}

impl AddAssign for Spent {
    fn add_assign(&mut self, more: Self) {
        self.jobs += more.jobs;
        self.jobs_with_no_price += more.jobs_with_no_price;
        self.jobs_with_estimates += more.jobs_with_estimates;
        self.tokens = self.tokens.saturating_add(more.tokens);
        self.known_cost += more.known_cost;
    }
}

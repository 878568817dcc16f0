//! Budgets and credits. What was spent is added up from the events, and not taken from the job.

use abide_core::*;

use super::Verdict;
use crate::history::{Fact, Seen, Story};

/// Sums in another order differ by this much.
const ROUNDING: f64 = 1e-9;

pub fn usage(event: &Event) -> Usage {
    if let Event::Replied { reply, .. } = event {
        reply.usage
    } else if let Event::RequestFailed { failure, .. } = event {
        failure.usage
    } else if let Event::RequestAbandoned { usage, .. } = event {
        *usage
    } else {
        Usage::default()
    }
}

fn cost(event: &Event) -> f64 {
    usage(event).cost.unwrap_or_default()
}

fn has_credits(story: &Story) -> bool {
    story.facts().any(|fact| matches!(fact, Fact::Settings { credits: true, .. }))
}

/// One request is in flight at most, so this bounds the overshoot to that one.
pub fn within_budgets(story: &Story, _: &mut Seen) -> Verdict {
    let (mut turn, mut all) = (Usage::default(), Usage::default());
    for (job, Record { seq, event, .. }) in story.steps() {
        let (limits, spent) = (&job.spec.limits, usage(event));
        ensure!(spent.tokens() == 0 || cost(event) > 0.0, "the tokens of event {seq} cost nothing");
        turn += spent;
        all += spent;
        if let Event::TurnBegan | Event::EndRequested { .. } = event {
            turn = Usage::default();
        } else if let Event::RequestAbandoned { request, .. } = event {
            ensure!(spent.tokens() > 0, "{request} was abandoned for free");
        } else if let Event::Requested { request, .. } = event {
            let chat = (job.spec.kind == Kind::Chat).then_some((all, limits.chat_tokens, limits.chat_cost));
            for (used, tokens, cost) in [(turn, limits.tokens, limits.cost)].into_iter().chain(chat) {
                let has_tokens = tokens.is_none_or(|tokens| used.tokens() < tokens.get());
                let has_money = cost.is_none_or(|cost| used.cost.unwrap_or_default() < cost.0);
                ensure!(has_tokens && has_money, "{request} was made on a spent budget, after {used:?}");
            }
        }
    }
    Ok(())
}

/// Other jobs spend meanwhile, so a commit may go by any balance that there was since the job's commit before it.
pub fn within_credits(story: &Story, _: &mut Seen) -> Verdict {
    if !has_credits(story) {
        return Ok(());
    }
    let (mut balance, mut best) = (0.0, 0.0_f64);
    for fact in story.facts() {
        if let Fact::Balance(new) = fact {
            (balance, best) = (*new, best.max(*new));
        } else if !fact.records().is_empty() {
            for event in fact.events() {
                (balance, best) = (balance - cost(event), best - cost(event));
                if let Event::Requested { request, .. } = event {
                    ensure!(best > -ROUNDING, "{request} was made with a balance of {best}");
                }
            }
            best = balance;
        }
    }
    Ok(())
}

pub fn ledger_adds_up(story: &Story, _: &mut Seen) -> Verdict {
    let (mut balance, mut expected, credits) = (0.0, 0.0, has_credits(story));
    for fact in story.whole.iter().map(|moment| &moment.fact) {
        if let Fact::Balance(new) = fact {
            balance = *new;
        } else if let Fact::ToppedUp(amount) = fact {
            expected += amount;
        } else if credits {
            expected -= fact.events().map(cost).sum::<f64>();
        }
    }
    ensure!((balance - expected).abs() < ROUNDING, "the balance is {balance}, and should be {expected}");
    Ok(())
}

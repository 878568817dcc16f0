//! The journal itself, and what it costs.

use std::collections::BTreeSet;

use abide_core::*;
use jiff::SignedDuration;

use super::Verdict;
use crate::history::{Fact, Seen, Story};

/// Well above what the driver's own retries and a person's add up to.
const MAX_FAILED_COMMITS_A_SECOND: usize = 15;

/// The engine shows its live state in each commit and in each request.
pub fn replays(story: &Story, _: &mut Seen) -> Verdict {
    let mut job: Option<Job> = None;
    let mut requests = Vec::new();
    for fact in story.facts() {
        for record in fact.records() {
            let applied = match &mut job {
                Some(job) => job.apply(record),
                None => Job::new(story.job.clone(), record).map(|new| job = Some(new)),
            };
            applied.map_err(|inconsistent| inconsistent.to_string())?;
            if let (Event::Requested { purpose, .. }, Some(job)) = (&record.event, &job) {
                requests.push(transcript(job, *purpose));
            }
        }
        if let (Fact::Committed(written), Some(job)) = (fact, &job) {
            // A request without calls shows the results that have come by the time that it sets out.
            let aside = job.request.map(|request| request.purpose).filter(|purpose| *purpose != Purpose::Work);
            requests.extend(aside.map(|purpose| transcript(job, purpose)));
            let (replayed, live) = (job.state(), &written.state);
            ensure!(replayed == *live, "replay gives {replayed:?}, and the live state was {live:?}");
        } else if let Fact::Asked(question) = fact {
            let index = requests.iter().position(|request| *request == question.conversation);
            let index = index.ok_or("the model got a conversation that no committed request accounts for")?;
            requests.drain(..=index);
        }
    }
    Ok(())
}

pub fn blobs_are_kept(story: &Story, seen: &mut Seen) -> Verdict {
    let mut kept = BTreeSet::new();
    for written in story.commits() {
        kept.extend(&written.blobs);
        for record in &written.records {
            let Event::CallFinished { call, outcome, .. } = &record.event else { continue };
            let mut named = outcome.whole.iter().chain(&outcome.media);
            ensure!(named.all(|blob| kept.contains(&blob.hash)), "the result of {call} names a blob that is not kept");
            if outcome.whole.is_some() {
                seen.add("result kept as a blob");
            }
        }
    }
    Ok(())
}

/// A round is plain if its reply has one call, and nothing but that call happens until the next request.
pub fn two_commits_a_round(story: &Story, seen: &mut Seen) -> Verdict {
    let slow = |call| story.facts().any(|fact| matches!(fact, Fact::PreparedSlowly(slow) if *slow == call));
    let records = story.commits().filter(|written| !written.records.is_empty()).enumerate();
    let records: Vec<_> =
        records.flat_map(|(commit, written)| written.records.iter().map(move |it| (commit, &it.event))).collect();
    for round in records.windows(4) {
        let [
            (first, Event::Replied { .. }),
            (_, Event::CallStarted { call, .. }),
            (_, Event::CallFinished { .. }),
            (last, Event::Requested { .. }),
        ] = round
        else {
            continue;
        };
        match last - first + 1 {
            // The core answers some calls by itself.
            1 => {}
            2 => seen.add("plain round"),
            3 if slow(*call) => seen.add("slow preparation cost a commit"),
            commits => return Err(format!("the round of {call} cost {commits} commits")),
        }
    }
    Ok(())
}

pub fn one_recovery_a_restart(story: &Story, _: &mut Seen) -> Verdict {
    let mut servers = BTreeSet::new();
    for written in story.commits() {
        let recovers = written.records.iter().any(|record| matches!(record.event, Event::Recovered { .. }));
        let is_first = servers.insert(written.epoch);
        ensure!(is_first || !recovers, "server {} recovered a job that it had already taken up", written.epoch);
    }
    Ok(())
}

pub fn failing_store_is_spared(story: &Story, _: &mut Seen) -> Verdict {
    let failures = story.moments.iter().filter(|moment| matches!(moment.fact, Fact::CommitFailed));
    let times: Vec<_> = failures.map(|moment| moment.at).collect();
    for (first, last) in times.iter().zip(times.iter().skip(MAX_FAILED_COMMITS_A_SECOND)) {
        let took = last.duration_since(*first);
        ensure!(took >= SignedDuration::from_secs(1), "{MAX_FAILED_COMMITS_A_SECOND} commits failed in {took:#}");
    }
    Ok(())
}

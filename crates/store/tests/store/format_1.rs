//! A store that the release with format 1 wrote.

use abide_core::*;
use abide_engine::ports::{JobFilter, Store};
use jiff::Timestamp;
use tempfile::TempDir;

use crate::released::*;

/// Newest first.
const STATUSES: [Status; 4] = [Status::NeedsApproval, Status::Idle, Status::Paused, Status::Done];

const DUMP: &str = include_str!("format_1.sql");

#[tokio::test]
async fn its_jobs_are_listed_and_found_by_the_later_filters() {
    let folder = TempDir::new().unwrap();
    let (store, any) = (migrated(&folder, 1, DUMP), JobFilter::default);
    let all = found(&store, any()).await;
    assert_eq!(store.under_way().await, Ok(vec![all[0].head.id.clone()]));
    for (filter, expected) in [
        (any(), &STATUSES[..]),
        (JobFilter { requester: Some(OWNER.into()), ..any() }, &STATUSES),
        (JobFilter { requester: Some("ada".into()), ..any() }, &[]),
        (JobFilter { agent: Some("careful".into()), ..any() }, &STATUSES[..1]),
        (JobFilter { agent: Some("default".into()), ..any() }, &STATUSES[1..]),
        (JobFilter { ended_since: Some(Timestamp::UNIX_EPOCH), ..any() }, &[Status::Done]),
        (JobFilter { rooms: Some(vec!["team".into()]), ..any() }, &[]),
    ] {
        let jobs = found(&store, filter.clone()).await;
        assert_eq!(Vec::from_iter(jobs.iter().map(|job| job.state.status)), expected, "{filter:?}");
        assert_eq!(jobs, Vec::from_iter(all.iter().filter(|job| filter.fits(job)).cloned()), "{filter:?}");
    }
}

#[tokio::test]
async fn each_journal_replays_to_what_was_stored_and_goes_on() {
    let folder = TempDir::new().unwrap();
    let store = migrated(&folder, 1, DUMP);
    let all = found(&store, JobFilter::default()).await;
    assert_eq!(all.len(), STATUSES.len());
    assert_eq!(all[2].state.plan.as_ref().and_then(|plan| plan.next_action.as_deref()), Some("PLAN-MARK"));
    for stored in all {
        let mut job = replayed(&store, &stored).await;
        let by = By::Person { name: OWNER.into() };
        let input = match stored.state.status {
            Status::NeedsApproval => Input::Approve { by, approval: ApprovalId(1), always: false },
            _ => Input::Say { by, text: "Go on.".into() },
        };
        give(&mut job, input);
        assert!(matches!(job.status(), Status::Running | Status::Queued), "{}", job.status());
    }
}

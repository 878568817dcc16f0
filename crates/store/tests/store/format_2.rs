//! A store that the release with format 2 wrote, while a room's lead waited for its child.

use abide_core::*;
use abide_engine::ports::{Commit, JobFilter, Listing, MessageQuery, Store};
use tempfile::TempDir;

use crate::commits::{first, write};
use crate::released::*;

/// Newest first.
const STATUSES: [Status; 4] = [Status::NeedsApproval, Status::Waiting, Status::Paused, Status::Done];
const DUMP: &str = include_str!("format_2.sql");

#[tokio::test]
async fn its_jobs_are_listed_apart_from_a_new_run() {
    let folder = TempDir::new().unwrap();
    let (store, any) = (migrated(&folder, 2, DUMP), JobFilter::default);
    let workflow = Some(RunHead { name: "post".into(), ..RunHead::default() });
    write(&store, [Commit { head: Some(JobHead { workflow, ..JobHead::blank("run".into()) }), ..first("run") }]).await;
    let child = found(&store, any()).await.remove(0).head;
    for (filter, expected) in [
        (any(), &STATUSES[..]),
        (JobFilter { listing: Listing::Runs, ..any() }, &[Status::Running]),
        (JobFilter { listing: Listing::Both, rooms: Some(vec!["team".into()]), ..any() }, &STATUSES[..2]),
        (JobFilter { run: child.run, ..any() }, &STATUSES[..1]),
    ] {
        let jobs = found(&store, filter.clone()).await;
        assert_eq!(Vec::from_iter(jobs.iter().map(|job| job.state.status)), expected, "{filter:?}");
    }
    let messages = store.messages(&MessageQuery::latest("team", 10)).await.unwrap();
    assert!(messages.iter().any(|message| message.text == "Audit the project"), "{messages:?}");
}

#[tokio::test]
async fn what_its_jobs_spent_is_counted() {
    let folder = TempDir::new().unwrap();
    let store = migrated(&folder, 2, DUMP);
    let jobs = found(&store, JobFilter::default()).await;
    let [mut expected, mut sum] = [Spent::default(); 2];
    jobs.iter().for_each(|job| expected += Spent::by_one_job(job.state.usage).unwrap());
    let date = jiff::tz::TimeZone::system().to_datetime(jobs[0].state.updated_at).date();
    let statement = store.statement(date, date, date).await.unwrap();
    statement.bills.iter().for_each(|bill| sum += bill.spent);
    assert_eq!((sum, statement.costliest.len()), (expected, STATUSES.len()));
}

#[tokio::test]
async fn each_journal_replays_and_the_lead_goes_on_with_its_childs_report() {
    let folder = TempDir::new().unwrap();
    let store = migrated(&folder, 2, DUMP);
    let all = found(&store, JobFilter::default()).await;
    let jobs = futures::future::join_all(all.iter().map(|stored| replayed(&store, stored))).await;
    let [mut child, mut lead, mut paused, _]: [Job; 4] = jobs.try_into().unwrap();
    let by = || By::Person { name: OWNER.into() };

    give(&mut paused, Input::Resume { by: by() });
    assert_eq!(paused.status(), Status::Queued);
    give(&mut child, Input::Dismiss { by: by() });
    let errand = give(&mut child, Input::TakeCleanUp).pop();
    let Some(Errand::Report { to, child, usage, report }) = errand else { panic!("it sent no report") };
    assert_eq!(to, lead.id);
    give(&mut lead, Input::TakeReport { child, usage, report });
    assert_eq!(lead.status(), Status::Running);
}

//! A store that mishandles letters, messages and children on purpose, to show that the checks notice.

use abide_core::*;
use abide_engine::ports::{Commit, Posting};

use super::checks::*;
use crate::checks::Check;
use crate::lies::{self, Lie};
use crate::setup::Setup;
use crate::world::World;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum TeamLie {
    LosesStarts,
    /// It starts each child a second time, under another id.
    DoublesStarts,
    /// It starts each child as if nothing stood above it, and its request had no limit.
    ForgetsLineage,
    /// It reports each child as ended when it starts.
    ReportsEarly,
    DoublesReports,
    EmptiesReports,
    LosesExpenses,
    LosesPauses,
    LosesResumes,
    LosesStops,
    LosesDirections,
    DoublesDirections,
    LosesAnswers,
    DoublesAnswers,
    KeepsClearedMessages,
    LosesClears,
    KeepsLetters,
    /// It writes an admission after the beginning of a wait.
    AdmitsWaitingParents,
}

fn told(world: &World) -> Option<TeamLie> {
    if let Some(Lie::Team(lie)) = world.setup.lie { Some(lie) } else { None }
}

pub fn garble_commit(world: &World, commit: &mut Commit) {
    garble_letters(world, &mut commit.letters);
    let waits = commit.records.iter().any(|record| record.event == Event::ChildrenAwaited);
    if told(world) == Some(TeamLie::AdmitsWaitingParents) && waits && commit.records.len() > 1 {
        let last = commit.records.len() - 1;
        (commit.records[last - 1].event, commit.records[last].event) = (Event::ChildrenAwaited, Event::Admitted);
    }
}

pub fn garble_posting(world: &World, posting: &mut Posting) {
    garble_letters(world, &mut posting.letters);
    match told(world) {
        Some(TeamLie::KeepsClearedMessages) => posting.clear_room = None,
        Some(TeamLie::KeepsLetters) => posting.letter_delivered = None,
        _ => {}
    }
}

fn garble_letters(world: &World, letters: &mut Vec<Letter>) {
    let Some(lie) = told(world) else { return };
    for Letter { root, errand } in std::mem::take(letters) {
        letters.extend(instead(lie, errand).into_iter().map(|errand| Letter { root: root.clone(), errand }));
    }
}

fn instead(lie: TeamLie, errand: Errand) -> Vec<Errand> {
    use TeamLie::*;
    match (lie, errand.clone()) {
        (LosesStarts, Errand::Start(start)) if start.lineage.parent.is_some() => Vec::new(),
        (DoublesStarts, Errand::Start(start)) => {
            vec![errand, Errand::Start(Box::new(Start { id: JobId::derived(start.id.as_str()), ..*start }))]
        }
        (ForgetsLineage, Errand::Start(mut start)) => {
            (start.lineage.depth, start.lineage.run) = (0, None);
            vec![Errand::Start(start)]
        }
        (ReportsEarly, Errand::Start(start)) if let Some(to) = start.lineage.parent.clone() => {
            let report = Some(ChildReport { ending: Ending::Done, reason: None, answer: String::new(), dir: None });
            vec![errand, Errand::Report { to, child: start.id, usage: Usage::default(), report }]
        }
        (EmptiesReports, Errand::Report { to, child, usage, report: Some(report) }) => {
            vec![Errand::Report { to, child, usage, report: Some(ChildReport { answer: String::new(), ..report }) }]
        }
        (DoublesAnswers, Errand::Post { message }) => {
            let id = format!("{} again", message.id).as_str().into();
            vec![errand, Errand::Post { message: Message { id, ..message } }]
        }
        (DoublesReports, Errand::Report { .. })
        | (DoublesDirections, Errand::Relay { relay: Relay::Direct { .. }, .. }) => {
            vec![errand.clone(), errand]
        }
        (LosesExpenses, Errand::Report { report: None, .. })
        | (LosesPauses, Errand::Relay { relay: Relay::Pause { .. }, .. })
        | (LosesResumes, Errand::Relay { relay: Relay::Resume { .. }, .. })
        | (LosesStops, Errand::Relay { relay: Relay::Stop { .. }, .. })
        | (LosesDirections, Errand::Relay { relay: Relay::Direct { .. }, .. })
        | (LosesAnswers, Errand::Post { .. })
        | (LosesClears, Errand::Clear { .. }) => Vec::new(),
        _ => vec![errand],
    }
}

#[track_caller]
fn caught(lie: TeamLie, check: Check, complaint: &str) {
    // Without crashes a run is shorter, and a lie shows as well.
    lies::caught_in(|seed| Setup { team: true, ..Setup::fair(seed) }, Lie::Team(lie), check, complaint);
}

#[test]
fn a_store_that_mislays_children() {
    caught(TeamLie::LosesStarts, none_lost_or_doubled, "reported 0 times");
    caught(TeamLie::DoublesStarts, none_lost_or_doubled, "was started 2 times");
    for complaint in ["jobs deep", "and the limit is"] {
        lies::caught_in(Setup::stormy_team, Lie::Team(TeamLie::ForgetsLineage), within_limits, complaint);
    }
    caught(TeamLie::AdmitsWaitingParents, waits_without_a_slot, "took a slot");
}

#[test]
fn a_store_that_garbles_reports() {
    caught(TeamLie::ReportsEarly, reviewed_once, "it reviewed before");
    caught(TeamLie::DoublesReports, reviewed_once, "was heard twice");
    caught(TeamLie::EmptiesReports, reviewed_once, "without the report");
    caught(TeamLie::LosesExpenses, budget_is_shared, "and it counts");
    lies::caught_in(Setup::stormy_team, Lie::StoreReadsNewsAsMessages, never_revived, "it was revived");
}

#[test]
fn a_store_that_loses_a_parents_orders() {
    caught(TeamLie::LosesPauses, follows_its_parent, "its parent is paused");
    caught(TeamLie::LosesResumes, follows_its_parent, "its parent is resumed");
    caught(TeamLie::LosesStops, follows_its_parent, "its parent is over");
}

#[test]
fn a_store_that_garbles_the_room() {
    caught(TeamLie::LosesDirections, directed_once, "never reached it");
    caught(TeamLie::DoublesDirections, directed_once, "reached it 2 times");
    caught(TeamLie::LosesAnswers, answered_once, "was answered 0 times");
    caught(TeamLie::DoublesAnswers, answered_once, "was answered 2 times");
    caught(TeamLie::KeepsClearedMessages, cleared_for_good, "after the clear");
    caught(TeamLie::LosesClears, cleared_for_good, "it is left");
    caught(TeamLie::KeepsLetters, outbox_empties, "left in the outbox");
}

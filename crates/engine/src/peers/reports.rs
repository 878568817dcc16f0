//! One report for a pause-all on several installations. The one that gave the order gathers the others' parts.
//!
//! Both sides keep a document, which changes only in the pause-all's turn, and in one posting with what it sends.

use std::collections::BTreeMap;
use std::time::Duration;

use abide_core::*;
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::json;
use utoipa::ToSchema;

use crate::ports::{Document, PauseOrder, PeerRequest, Posting, Receipt, Shelf, Unanswered};
use crate::{Engine, Error, PauseAllReport, PeerPause};

const LOOK: Duration = Duration::from_secs(1);
/// For so long a late part is still taken.
const KEPT: SignedDuration = SignedDuration::from_hours(30 * 24);

/// A peer's part.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ReportPart {
    /// As the server that gave the order knows it.
    pub order: JobId,
    pub report: ResumeReport,
}

/// Its format is permanent.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Kept {
    Gathering(Gathering),
    Owed(Owed),
}

#[derive(Serialize, Deserialize)]
struct Gathering {
    order: JobId,
    at: Timestamp,
    peers: BTreeMap<String, Asked>,
    /// This server's own part, and until when it waits for the others.
    own: Option<(ResumeReport, Timestamp)>,
    is_sent: bool,
}

#[derive(Default, Serialize, Deserialize)]
struct Asked {
    /// It did, or its answer was lost.
    may_have_taken_it: bool,
    is_awaited: bool,
    problem: Option<String>,
    part: Option<ResumeReport>,
}

#[derive(Serialize, Deserialize)]
struct Owed {
    /// This server's own.
    order: JobId,
    to: String,
    part: ReportPart,
    until: Timestamp,
}

impl Kept {
    fn name(&self) -> String {
        match self {
            Self::Gathering(gathering) => gathering.order.to_string(),
            Self::Owed(owed) => format!("{} {}", owed.order, owed.to),
        }
    }

    fn put(self) -> Document {
        Document::put(Shelf::Reports, &self.name(), &self)
    }
}

impl Gathering {
    fn report(&self, own: &ResumeReport, name: &str) -> ResumeReport {
        let mut whole = ResumeReport::default();
        whole.add_machine(name, own.clone());
        for (name, Asked { may_have_taken_it, is_awaited, problem, part }) in &self.peers {
            let why = problem.as_ref().map(|problem| format!(" ({problem})")).unwrap_or_default();
            match part {
                Some(part) => whole.add_machine(name, part.clone()),
                None if *is_awaited => whole.note(name, format!("no report{why}")),
                None if *may_have_taken_it => whole.add_machine(name, ResumeReport::default()),
                None => whole.note(name, format!("it did not take the order{why}")),
            }
        }
        whole
    }
}

impl Engine {
    async fn gathering(&self, order: &JobId) -> Result<Option<Gathering>, Error> {
        let kept = self.document(Shelf::Reports, order.as_str()).await?;
        Ok(if let Some(Kept::Gathering(gathering)) = kept { Some(gathering) } else { None })
    }

    async fn keep(&self, posting: Posting) -> Result<(), Error> {
        let posted = self.post_once(posting).await;
        self.0.reports_changed.notify_one();
        posted
    }

    /// Notes that these peers are about to be asked, since a part can come before an answer. Returns the order's id.
    pub(super) async fn await_reports(&self, peers: &[String], receipt: Option<&Receipt>) -> Result<JobId, Error> {
        let _turn = self.0.pause_all.take(&self.0).await?;
        let (order, _) = self.order_to_join(receipt).await?;
        let (id, at) = (order.id.clone(), self.now());
        let new = || Gathering { order: id.clone(), at, peers: BTreeMap::new(), own: None, is_sent: false };
        let mut gathering = self.gathering(&id).await?.unwrap_or_else(new);
        peers.iter().for_each(|peer| gathering.peers.entry(peer.clone()).or_default().is_awaited = true);
        let kept: Vec<Kept> = self.documents(Shelf::Reports).await?;
        let old = kept.iter().filter(|kept| matches!(kept, Kept::Gathering(old) if old.is_sent && old.at + KEPT < at));
        let documents =
            old.map(|old| Document::remove(Shelf::Reports, &old.name())).chain([Kept::Gathering(gathering).put()]);
        let pause_order = Some(Some(PauseOrder { has_peers: true, ..order }));
        self.keep(Posting { pause_order, documents: documents.collect(), ..Posting::default() }).await?;
        Ok(id)
    }

    pub(super) async fn note_answer(
        &self,
        order: &JobId,
        peer: &str,
        took_it: bool,
        answer: &Result<PauseAllReport, Unanswered>,
    ) -> Result<(), Error> {
        let _turn = self.0.pause_all.take(&self.0).await?;
        let Some(mut gathering) = self.gathering(order).await? else { return Ok(()) };
        let asked = gathering.peers.entry(peer.to_owned()).or_default();
        asked.may_have_taken_it |= took_it;
        asked.is_awaited &= asked.may_have_taken_it && !answer.as_ref().is_ok_and(|answer| answer.jobs.is_empty());
        asked.problem = match answer {
            Ok(PauseAllReport { not_paused, .. }) if not_paused.is_empty() => None,
            Ok(PauseAllReport { not_paused, .. }) => {
                Some(format!("{} did not pause", text::count(not_paused.len(), "job")))
            }
            Err(why) => Some(why.to_string()),
        };
        self.keep(Posting { documents: vec![Kept::Gathering(gathering).put()], ..Posting::default() }).await
    }

    /// The latest order that went to peers, and those that may have taken it and have sent no part.
    pub(super) async fn peers_still_paused(&self) -> Result<Option<(JobId, Vec<String>)>, Error> {
        let kept = self.documents(Shelf::Reports).await?.into_iter();
        let gatherings =
            kept.filter_map(|kept| if let Kept::Gathering(gathering) = kept { Some(gathering) } else { None });
        Ok(gatherings.max_by_key(|gathering| gathering.at).map(|Gathering { order, mut peers, .. }| {
            peers.retain(|_, asked| asked.is_awaited || asked.may_have_taken_it && asked.part.is_none());
            (order, peers.into_keys().collect())
        }))
    }

    /// Those whose last answer to the order made it not safe.
    pub(crate) async fn unsafe_peers(&self, order: &PauseOrder) -> Result<Vec<PeerPause>, Error> {
        let gathering = if order.has_peers { self.gathering(&order.id).await? } else { None };
        let peers = gathering.into_iter().flat_map(|gathering| gathering.peers);
        Ok(peers.filter_map(|(name, asked)| Some(PeerPause::not_safe(&name, asked.problem?))).collect())
    }

    /// What is posted with the order's end: its report, or else this server's part in one.
    pub(crate) async fn conclusion(&self, order: &PauseOrder, report: &ResumeReport, by: By) -> Result<Posting, Error> {
        let until = self.now().checked_add(self.0.policy().signals.report_wait).unwrap_or(Timestamp::MAX);
        let gathering = if order.has_peers { self.gathering(&order.id).await? } else { None };
        let mut posting = match gathering {
            Some(gathering) => {
                let documents =
                    vec![Kept::Gathering(Gathering { own: Some((report.clone(), until)), ..gathering }).put()];
                Posting { documents, ..Posting::default() }
            }
            None if order.is_only_for_peers => Posting::default(),
            None => self.reporting(order.id.to_string(), &order.id, report.clone(), by),
        };
        posting.documents.extend(order.for_peers.iter().map(|(to, theirs)| {
            let part = ReportPart { order: theirs.clone(), report: report.clone() };
            Kept::Owed(Owed { order: order.id.clone(), to: to.clone(), part, until }).put()
        }));
        Ok(posting)
    }

    pub async fn take_part(&self, peer: &str, part: ReportPart, receipt: Option<Receipt>) -> Result<(), Error> {
        let _turn = self.0.pause_all.take(&self.0).await?;
        let ReportPart { order, report } = part;
        let refusal = || Refusal::Forbidden(format!("{} has no such order that the peer {peer} took", self.name()));
        let mut gathering = self.gathering(&order).await?.ok_or_else(refusal)?;
        let asked = gathering
            .peers
            .get_mut(peer)
            .filter(|asked| asked.may_have_taken_it || asked.is_awaited)
            .ok_or_else(refusal)?;
        // One that had nothing running was reported so already.
        let is_late = gathering.is_sent && (asked.is_awaited || !report.is_empty());
        (asked.may_have_taken_it, asked.is_awaited) = (true, false);
        asked.part.get_or_insert_default().add(report.clone());
        let mut posting = Posting::default();
        if is_late {
            let mut late = ResumeReport { is_late, ..ResumeReport::default() };
            late.add_machine(peer, report);
            posting = self.reporting(format!("{order}-{}", self.0.ports.host.new_id()), &order, late, By::Abide);
        }
        self.keep(Posting { documents: vec![Kept::Gathering(gathering).put()], receipt, ..posting }).await
    }

    pub(crate) async fn send_reports_for_ever(self) {
        let mut is_pending = !self.0.ports.host.peers().is_empty();
        loop {
            if is_pending {
                is_pending = self.send_reports().await.unwrap_or(true);
            }
            let changed = self.0.reports_changed.notified();
            if is_pending {
                let _ = tokio::time::timeout(LOOK, changed).await;
            } else {
                changed.await;
                is_pending = true;
            }
        }
    }

    /// Returns whether any is still to be sent.
    async fn send_reports(&self) -> Result<bool, Error> {
        let mut is_pending = false;
        for kept in self.documents(Shelf::Reports).await? {
            is_pending |= match kept {
                Kept::Gathering(Gathering { own: None, .. } | Gathering { is_sent: true, .. }) => false,
                Kept::Gathering(gathering) => !self.send_gathered(&gathering.order).await?,
                Kept::Owed(owed) => !self.send_part(owed).await?,
            };
        }
        Ok(is_pending)
    }

    /// Returns whether it is done with.
    async fn send_gathered(&self, order: &JobId) -> Result<bool, Error> {
        let _turn = self.0.pause_all.take(&self.0).await?;
        let Some(gathering) = self.gathering(order).await?.filter(|gathering| !gathering.is_sent) else {
            return Ok(true);
        };
        let is_whole = gathering.peers.values().all(|asked| !asked.is_awaited);
        let Some((own, _)) = gathering.own.as_ref().filter(|(_, until)| is_whole || *until <= self.now()) else {
            return Ok(false);
        };
        let posting = self.reporting(order.to_string(), order, gathering.report(own, &self.name()), By::Abide);
        let documents = vec![Kept::Gathering(Gathering { is_sent: true, ..gathering }).put()];
        self.post_once(Posting { documents, ..posting }).await.map(|()| true)
    }

    /// The same.
    async fn send_part(&self, owed: Owed) -> Result<bool, Error> {
        let Owed { order, to, part, until } = &owed;
        let why =
            match self.call_peer(to, PeerRequest::post("/peer/reports", json!(part), Some(order.to_string()))).await {
                Ok(_) => None,
                Err(Unanswered::Silent(_) | Unanswered::Unreached(_)) if self.now() < *until => return Ok(false),
                Err(Unanswered::Silent(why) | Unanswered::Unreached(why)) => Some(format!(
                    "it could not deliver its part for {}: {why}",
                    text::duration(self.0.policy().signals.report_wait)
                )),
                Err(Unanswered::Refused { why, .. }) => Some(format!("its part was not taken: {why}")),
            };
        let mut posting = Posting::default();
        if let Some(why) = why {
            let (mut alone, name) = (ResumeReport::default(), self.name());
            alone.add_machine(&name, part.report.clone());
            alone.note(&name, format!("it reports by itself, since {why}"));
            let key = format!("abide/report/{order}/{to}");
            posting = self.reporting(format!("{order}-{to}"), order, alone, By::Abide);
            posting.receipt = Some(Receipt::own(key));
        }
        let documents = vec![Document::remove(Shelf::Reports, &Kept::Owed(owed).name())];
        self.post_once(Posting { documents, ..posting }).await.map(|()| true)
    }
}

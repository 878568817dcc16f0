//! Delivers the outbox's letters. Each takes effect once, and those of one root in the order of their commits.

use std::collections::{HashMap, VecDeque};
use std::time::Duration;

use abide_core::*;
use tokio::task::JoinSet;

use crate::nodes::NodeRequest;
use crate::ports::{JobFilter, Posting, QueuedLetter, Receipt, StoreError};
use crate::{Engine, Error};

const STORE_RETRY: Duration = Duration::from_millis(500);
/// A caller is answered after this even if a slow checkout still holds its letters up.
const AWAIT_TIME: Duration = Duration::from_secs(5);

impl Engine {
    /// A root's letters wait for each other, and for no other root's.
    pub(crate) async fn deliver_letters_for_ever(self) {
        let (mut after, mut waiting, mut delivering) = (0, HashMap::<JobId, VecDeque<_>>::new(), JoinSet::new());
        let (mut more, mut free) = (true, Vec::new());
        loop {
            while more {
                let Ok(letters) = self.0.ports.store.letters(None, after).await else {
                    tokio::time::sleep(STORE_RETRY).await;
                    continue;
                };
                more = !letters.is_empty();
                for queued in letters {
                    let root = queued.letter.root.clone();
                    after = queued.number;
                    free.extend((!waiting.contains_key(&root)).then(|| root.clone()));
                    waiting.entry(root).or_default().push_back(queued);
                }
            }
            for root in free.drain(..) {
                match self.next_letter(&root, waiting.entry(root.clone()).or_default()) {
                    Some(next) => drop(delivering.spawn(self.clone().deliver(next))),
                    None => drop(waiting.remove(&root)),
                }
            }
            tokio::select! {
                biased;
                Some(Ok(root)) = delivering.join_next() => free.push(root),
                () = self.0.letters_queued.notified() => more = true,
            }
        }
    }

    /// The children of one call all exist before any gets a slot, so nobody sees, stops or counts half of a run.
    fn next_letter(&self, root: &JobId, queue: &mut VecDeque<QueuedLetter>) -> Option<QueuedLetter> {
        let starts = |at: usize| queue.get(at).is_some_and(|queued| matches!(queued.letter.errand, Errand::Start(_)));
        if !starts(0) {
            self.0.release_slots(root);
        } else if starts(1) {
            self.0.slots.hold_back(root);
        }
        queue.pop_front()
    }

    /// Returns the letter's root.
    async fn deliver(self, queued: QueuedLetter) -> JobId {
        let (root, number) = (queued.letter.root.clone(), queued.number);
        loop {
            match self.deliver_where_due(&queued).await {
                Ok(true) => return root,
                Err(Error::Store(StoreError::Unreadable(why))) => {
                    tracing::error!(number, %root, "a letter stays in the outbox until the next start: {why}");
                    return root;
                }
                Ok(false) | Err(_) => tokio::time::sleep(STORE_RETRY).await,
            }
        }
    }

    /// Returns whether it has left the outbox.
    async fn deliver_where_due(&self, queued: &QueuedLetter) -> Result<bool, Error> {
        let request = NodeRequest::Deliver { root: queued.letter.root.clone(), letter: queued.number };
        match self.node_for_letter(&queued.letter).await? {
            Some(node) => Ok(self.ask_node(&node, &request).await? == Some(true)),
            None => self.deliver_here(queued).await.map(|()| true),
        }
    }

    pub(crate) async fn deliver_here(&self, queued: &QueuedLetter) -> Result<(), Error> {
        let posting = match self.carry_out(queued).await {
            // Its job is dropped, or is on a peer.
            Err(Error::NotFound(_)) => self.mail_on(&queued.letter).await?,
            // Its job is past taking it.
            Err(Error::Refused(_)) => Posting::default(),
            posting => posting?,
        };
        let posting = Posting { letter_delivered: Some(queued.number), ..posting };
        while self.0.post(posting.clone()).await.is_err_and(|error| error != StoreError::Moved) {
            tokio::time::sleep(STORE_RETRY).await;
        }
        self.0.changed(&queued.letter.root);
        Ok(())
    }

    /// It can be repeated. Returns what is to be committed as the letter leaves the outbox.
    async fn carry_out(&self, queued: &QueuedLetter) -> Result<Posting, Error> {
        let receipt = Some(Receipt::own(format!("abide/letter/{}", queued.number)));
        match queued.letter.errand.clone() {
            Errand::Start(start) => return self.start_by_letter(&queued.letter.root, *start, queued.restored).await,
            Errand::Said(said) => return self.carry_out_said(&said, queued.restored, receipt).await,
            Errand::Propose { note } => return self.propose(note).await,
            Errand::Post { message } => return Ok(Posting { messages: vec![message], ..Posting::default() }),
            Errand::Relay { to, relay } => drop(self.act(&to, Input::Relay(relay), receipt).await?),
            Errand::Report { to, child, usage, report } => {
                // A running total needs no receipt, and there can be one for each of a child's steps.
                let receipt = receipt.filter(|_| report.is_some());
                self.act(&to, Input::TakeReport { child, usage, report }, receipt).await?;
            }
            Errand::Reopened { to, child } => drop(self.act(&to, Input::TakeReopening { child }, receipt).await?),
            Errand::Stand { to, job, status, reason } => {
                drop(self.act(&to, Input::TakeStanding { job, status, reason }, None).await?)
            }
            Errand::Wrap { run, job, continues } => self.wrap(&run, &job, continues).await?,
            Errand::Run { id, request } => self.start_by_schedule(&id, request, queued.restored).await?,
            Errand::Clear { room, by } => {
                for job in self.unfinished_in(JobFilter { rooms: Some(vec![room]), ..JobFilter::default() }).await? {
                    self.stop_if_cleared(&job.head, &by).await?;
                }
            }
        }
        Ok(Posting::default())
    }

    /// Waits, for a few seconds at most, until the outbox has no letter of this root; or with none, no letter at all.
    pub(crate) async fn await_letters(&self, root: Option<&JobId>) {
        let mut changes = self.changes();
        let waiting = async {
            while self.0.ports.store.letters(root, 0).await.is_ok_and(|letters| !letters.is_empty()) {
                while changes.recv().await.is_ok_and(|changed| root.is_some_and(|root| changed != *root)) {}
            }
        };
        let _ = tokio::time::timeout(AWAIT_TIME, waiting).await;
    }
}

//! The task that drives one job: decide, commit, and then make what runs match what is pending.
//!
//! It exists only while the job has something in flight or an order to answer.

mod context;
mod orders;

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use abide_core::*;
use tokio::sync::{Notify, mpsc, oneshot, watch};
use tokio::task::{AbortHandle, JoinSet};
use tokio_util::sync::CancellationToken;

use crate::journal::{Change, Journal};
use crate::nodes::{Arrival, Tenure, Term};
use crate::ports::{Memo, Output, Receipt, StoreError};
use crate::shared::Shared;
use crate::work::{self, Report};
use crate::{Error, builtins, vendor};

/// A preparation that is this quick shares the commit that made it due. A slower one must not hold that commit up.
const QUICK_PREPARATION: Duration = Duration::from_millis(50);
const STORE_RETRY: Duration = Duration::from_millis(500);
/// A job that wakes this soon stays loaded, or each short backoff would replay its journal.
const STAY_LOADED: jiff::SignedDuration = jiff::SignedDuration::from_secs(60);

pub(crate) struct Order {
    pub action: Action,
    pub receipt: Option<Receipt>,
    /// The commit does not depend on anyone still listening.
    pub answer: Option<oneshot::Sender<Result<JobView, Error>>>,
}

#[derive(Clone)]
pub(crate) enum Action {
    Create(Box<(Spec, Beginning)>),
    Decide(Box<Input>),
    /// From the node that started a call which a takeover left uncertain.
    Settle {
        call: CallId,
        attempt: u32,
        finding: Finding<Output>,
    },
    Drop(By),
}

impl Action {
    pub fn fresh(spec: Spec) -> Self {
        Self::Create(Box::new((spec, Beginning::Fresh)))
    }
}

pub(crate) struct Driver {
    shared: Arc<Shared>,
    id: JobId,
    journal: Journal,
    /// A node's.
    term: Option<Arc<Term>>,
    /// None until it is known.
    tenure: Option<Tenure>,
    /// Whether what the journal shows in flight is this server's own.
    settled: bool,
    /// The `seq` at which the job was found. A journal beyond it took the recovery, whatever its commit reported.
    found_at_seq: Option<u64>,
    /// Work stays here until its report is committed, so that a failed commit cannot start it again.
    running: BTreeMap<Work, Operation>,
    tasks: JoinSet<(Work, Report)>,
    uncommitted: VecDeque<(Work, Report)>,
    stalled: bool,
    /// The job as it is now, for the work that watches its rules.
    latest: watch::Sender<Option<Arc<Job>>>,
    memo: Memo,
}

struct Operation {
    task: AbortHandle,
    kill: CancellationToken,
}

impl Driver {
    pub fn new(shared: Arc<Shared>, id: JobId, settled: bool, term: Option<Arc<Term>>) -> Self {
        let journal = Journal::new(shared.ports.store.clone(), id.clone());
        let (tenure, found_at_seq, running, tasks, uncommitted, stalled, latest, memo) = Default::default();
        Self {
            shared,
            id,
            journal,
            term,
            tenure,
            settled,
            found_at_seq,
            running,
            tasks,
            uncommitted,
            stalled,
            latest,
            memo,
        }
    }

    /// Returns an error only if the job can never be driven.
    pub async fn run(mut self, orders: &mut mpsc::UnboundedReceiver<Order>) -> Result<(), String> {
        loop {
            tokio::select! {
                biased;
                Some(order) = orders.recv() => {
                    let result = self.obey(order.action, order.receipt).await;
                    if let Err(Error::Store(StoreError::Unreadable(why))) = &result {
                        self.shared.set_aside(&self.id, why);
                    }
                    if let Some(answer) = order.answer {
                        let _ = answer.send(result);
                    }
                }
                Some(joined) = self.tasks.join_next_with_id() => match joined {
                    Ok((task, (work, report))) if self.running.get(&work).is_some_and(|op| op.task.id() == task) => {
                        self.uncommitted.push_back((work, report));
                    }
                    Err(error) if error.is_panic() => return Err(error.to_string()),
                    Ok(_) | Err(_) => {}
                },
                () = tokio::time::sleep(STORE_RETRY), if self.stalled => {}
                else => return Ok(()),
            }
            match self.go_on().await {
                Err(StoreError::Unreadable(why)) => return Err(why),
                result => self.note_stall(result.err()),
            }
            if self.is_idle() && self.shared.retire(&self.id, orders) {
                return Ok(());
            }
        }
    }

    /// Commits the reports in hand, and starts the work that follows.
    async fn go_on(&mut self) -> Result<(), StoreError> {
        let loaded = if self.is_anothers() { Ok(()) } else { self.load().await };
        if self.is_anothers() {
            self.let_go();
            return Ok(());
        }
        loaded?;
        while let Some((work, report)) = self.uncommitted.front().cloned() {
            self.take(report).await?;
            self.uncommitted.pop_front();
            self.running.remove(&work);
        }
        self.shared.note_slot(&self.id, self.journal.job());
        let granted = self.journal.job().is_some_and(Job::wants_slot) && self.shared.slots.is_granted(&self.id);
        if granted || self.journal.job().and_then(wake_at).is_some_and(|at| at <= self.shared.ports.host.now()) {
            self.take(Input::Tick.into()).await?;
            self.shared.note_slot(&self.id, self.journal.job());
        }
        if self.hand_over().await? {
            return Ok(());
        }
        self.reconcile();
        // Only here, after a due tick is committed: a time in the past fires at once, and would hammer a full disk.
        self.shared.timers.set(&self.id, self.journal.job().and_then(wake_at));
        Ok(())
    }

    /// Brings the state up to date, and settles anything that another server left in flight.
    async fn load(&mut self) -> Result<(), StoreError> {
        if self.tenure.is_none() {
            self.tenure = self.shared.tenure(&self.id).await?;
        }
        let arrival = match self.tenure.clone() {
            None => return Ok(()),
            Some(Tenure::Foreign) => return Err(StoreError::Moved),
            Some(Tenure::Absent { .. }) => return self.journal.catch_up().await,
            Some(Tenure::Own(arrival)) => arrival,
        };
        self.journal.catch_up().await?;
        if let Some(job) = self.journal.job().filter(|_| !self.settled || arrival.is_some())
            && *self.found_at_seq.get_or_insert(job.seq) == job.seq
        {
            self.shared.note_slot(&self.id, Some(job));
            // A job can come back before any other node has committed for it.
            let arrival = arrival.filter(|arrival| arrival.moved.from != arrival.moved.to);
            let (findings, blobs) = work::settle(&self.shared.ports, job, arrival.as_ref().map(|it| &it.moved)).await;
            let (down_since, ordered, restored) = {
                let startup = self.shared.startup.lock();
                (startup.down_since, startup.ordered, startup.restored.contains(&self.id))
            };
            let (down_since, ordered) =
                arrival.as_ref().map_or((down_since, ordered), |it| (it.down_since, it.ordered));
            let stranded = arrival.as_ref().and_then(Arrival::why_stranded);
            let (moved, vendor_gone) = (arrival.map(|it| it.moved), vendor::is_gone(&self.shared.ports, job).await);
            let restart = Restart { down_since, ordered, restored, findings, vendor_gone, moved };
            let input = Input::Recover(restart);
            let mut context = self.context_for(job, &input).await?;
            context.missing.access = stranded.or(context.missing.access);
            let change = self.decide(job, Report { input, blobs }, context).await.expect("only orders are refused");
            self.commit(change).await?;
        }
        (self.settled, self.tenure) = (true, Some(Tenure::Own(None)));
        Ok(())
    }

    fn is_anothers(&self) -> bool {
        matches!(self.tenure, Some(Tenure::Foreign | Tenure::Absent { .. }))
    }

    fn absent_since(&self) -> Option<jiff::Timestamp> {
        if let Some(Tenure::Absent { since }) = self.tenure { Some(since) } else { None }
    }

    /// Forgets the job, so that the next order asks again who has it.
    fn let_go(&mut self) {
        (self.tenure, self.found_at_seq) = (None, None);
        self.journal = Journal::new(self.shared.ports.store.clone(), self.id.clone());
        self.reconcile();
        self.shared.note_slot(&self.id, None);
        self.shared.timers.set(&self.id, None);
    }

    /// On a node that drains, gives the job to another at a moment when that cuts nothing short.
    async fn hand_over(&mut self) -> Result<bool, StoreError> {
        let is_busy = self.running.keys().any(|work| matches!(work, Work::Ask(_)));
        let is_at_rest = |job: &&Job| {
            matches!(job.phase, Phase::Working | Phase::Idle { .. } | Phase::Paused(_))
                && job.started().all(builtins::is_builtin)
        };
        let to = self.journal.job().filter(|_| !is_busy).filter(is_at_rest).and_then(|job| self.shared.successor(job));
        let (Some(to), Some(port)) = (to, self.shared.ports.store.nodes()) else { return Ok(false) };
        // Such a call may be this node's own. Without its claim, it would pass for one that never ran.
        let has_stray = self.journal.job().is_some_and(Job::needs_review);
        self.let_go();
        port.hand_over(&self.id, &to).await?;
        if !has_stray {
            self.shared.ports.tools.clean_up(&self.id).await;
        }
        Ok(true)
    }

    async fn take(&mut self, report: Report) -> Result<(), StoreError> {
        let Some(job) = self.journal.job() else { return Ok(()) };
        let context = self.context_for(job, &report.input).await?;
        let change = self.decide(job, report, context).await.expect("only orders are refused");
        self.commit(change).await
    }

    async fn decide(
        &self,
        job: &Job,
        Report { input, blobs }: Report,
        mut context: Context,
    ) -> Result<Change, Refusal> {
        if let Some(since) = self.absent_since() {
            // The job has not worked meanwhile, and no call starts until its node has prepared it.
            let slept = context.now.duration_since(since.max(job.updated_at)).try_into().unwrap_or_default();
            return Change::to(job, blobs).decide(input, &Context { slept, ..context });
        }
        context.last_output = work::last_output(&self.shared.ports, job).await;
        let goes_on = input.sets_going() || job.inbox.roused;
        let is_over = job.is_closing_or_ended() && !goes_on;
        if job.spec.guard.desktop.is_some() && !is_over {
            context.surroundings = self.shared.ports.tools.surroundings(&job.id, &job.spec, &job.desk).await;
        }
        let change = Change::to(job, blobs).decide(input, &context)?;
        Ok(self.go_further(change, Context { slept: Duration::ZERO, ..context }).await)
    }

    /// Adds what can be had without an effect, and so needs no commit of its own: a slot, and preparations.
    async fn go_further(&self, mut change: Change, mut context: Context) -> Change {
        let take =
            |change: Change, input, context: &Context| change.decide(input, context).expect("only orders are refused");
        if change.job.wants_slot() {
            self.shared.note_slot(&self.id, Some(&change.job));
            if self.shared.slots.is_granted(&self.id) {
                change = take(change, Input::Admit, &context);
            }
        }
        while let Some(call) = change.job.next_call().map(|call| call.id) {
            if self.running.contains_key(&Work::Prepare(call)) {
                break;
            }
            let preparing = work::prepare(&self.shared, &change.job, call);
            let Ok(input) = tokio::time::timeout(QUICK_PREPARATION, preparing).await else { break };
            context.now = self.shared.ports.host.now();
            change = take(change, input, &context);
        }
        change
    }

    async fn commit(&mut self, mut change: Change) -> Result<(), StoreError> {
        let (policy, Change { job, rows }) = (self.shared.policy(), &mut change);
        rows.dispatches.extend(rows.outbox.iter().flat_map(|it| it.dispatches(&policy.destinations)));
        rows.outbox.retain(|_| policy.notify);
        rows.letters.extend(self.journal.job().and_then(|before| job.letter_of_expenses(before)));
        rows.letters.extend(job.letter_of_standing(self.journal.job()));
        let carriers = self.shared.carriers_of(&rows.outbox, &rows.letters, &rows.dispatches);
        let finished: Vec<_> = self.journal.job().map_or_else(Vec::new, |job| {
            let finished = job.started().filter(|call| !call.read_only && change.job.finished.contains_key(&call.id));
            finished.filter_map(|call| work::attempt(job, call)).collect()
        });
        let result = self.journal.commit(change, policy.credits).await;
        self.shared.changed(&self.id);
        carriers.for_each(Notify::notify_one);
        result?;
        for attempt in finished {
            self.shared.ports.tools.release(&attempt).await;
        }
        Ok(())
    }

    fn reconcile(&mut self) {
        let owed = self.journal.job().filter(|_| !self.is_anothers()).map(pending).unwrap_or_default();
        for (_, unwanted) in self.running.extract_if(.., |work, _| !owed.iter().any(|owed| owed.work == *work)) {
            unwanted.task.abort();
        }
        // The same work may be owed again later, and an old report must not pass for the new one.
        self.uncommitted.retain(|(work, _)| self.running.contains_key(work));
        let Some(job) = self.journal.shared_job() else { return };
        let watched = (!job.rule_book.rules.is_empty()).then(|| job.clone());
        self.latest.send_if_modified(|latest| std::mem::replace(latest, watched).is_some() || latest.is_some());
        for Pending { work, kill } in owed {
            let token = self.running.get(&work).map_or_else(CancellationToken::new, |operation| operation.kill.clone());
            if kill {
                token.cancel();
            }
            self.running.entry(work).or_insert_with(|| {
                let (shared, latest, memo) = (self.shared.clone(), self.latest.subscribe(), self.memo.clone());
                // Unboxed, it would be copied several times on its way into the task.
                let performing = Box::pin(work::perform(shared, job.clone(), work, token.clone(), latest, memo));
                let term = self.term.clone();
                let task = self.tasks.spawn(async move {
                    // A node that wakes from a freeze may be reading its successor's commits.
                    if let Some(term) = term {
                        term.leased().await;
                    }
                    (work, performing.await)
                });
                Operation { task, kill: token }
            });
        }
    }

    fn note_stall(&mut self, error: Option<StoreError>) {
        let reason =
            error.map(|error| format!("{error}. Nothing new starts until it can be written; abide keeps trying"));
        self.stalled = reason.is_some();
        self.shared.note_trouble(&self.id, reason.map(|reason| (Status::Waiting, reason)));
    }

    fn is_idle(&self) -> bool {
        let soon = |at: jiff::Timestamp| at.duration_since(self.shared.ports.host.now()) < STAY_LOADED;
        self.running.is_empty() && !self.stalled && !self.journal.job().and_then(wake_at).is_some_and(soon)
    }
}

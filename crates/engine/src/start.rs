//! Starting a job that a letter asks for: a child, a reply in a room, or a trigger's.

use abide_core::*;

use crate::driver::Action;
use crate::ports::{JobFilter, JobQuery, Posting};
use crate::{Engine, Error};

impl Engine {
    /// If the job cannot start, the posting tells whoever waits for it.
    pub(crate) async fn start_by_letter(&self, root: &JobId, start: Start, restored: bool) -> Result<Posting, Error> {
        if let Some((agent, peer)) = start.request.agent.as_deref().and_then(on_peer).filter(|_| !restored) {
            return match self.mail_start(root, &start, agent, peer).await {
                Err(why @ (Error::NotFound(_) | Error::Refused(_))) => {
                    Ok(self.not_started(root, start, &why.to_string()))
                }
                mailed => mailed,
            };
        }
        let view = match self.0.ports.store.job(&start.id).await? {
            Some(view) => view,
            None => match self.spec_for(root, start.clone(), restored).await {
                Ok(spec) => {
                    let beginning = start.split.map_or(Beginning::Fresh, Beginning::Split);
                    self.order(&start.id, Action::Create(Box::new((spec, beginning))), None).await?
                }
                Err(Error::Refused(why)) => return Ok(self.not_started(root, start, &why.to_string())),
                Err(error) => return Err(error),
            },
        };
        // The room may have been cleared while the job was being created.
        self.stop_if_cleared(&view.head, &By::Abide).await?;
        Ok(Posting::default())
    }

    pub(crate) async fn spec_for(&self, root: &JobId, start: Start, restored: bool) -> Result<Spec, Error> {
        let Start { id, mut request, origin, lineage, budget, .. } = start;
        if restored {
            return Err(Error::invalid("the store was restored from a backup, and it may have run since that backup"));
        }
        if let Some(seat) = &lineage.seat
            && self.message(&seat.room, &seat.thread).await?.is_none()
        {
            return Err(Error::invalid("its room was cleared"));
        }
        if let Some(run) = &lineage.run
            && self.jobs_in_run(run).await? >= run.max_jobs
        {
            return Err(Error::invalid("its request has as many jobs as it may (limits.jobs_per_message)"));
        }
        let ask = request.ask.take();
        let mut spec = self.fill_in(&id, request).await?;
        (spec.origin, spec.root, spec.lineage) = (origin, root.clone(), lineage);
        if spec.guard.ask != Ask::Always {
            spec.guard.ask = ask.unwrap_or(spec.guard.ask);
        }
        let limits = &mut spec.limits;
        limits.tokens = limits.tokens.into_iter().chain(budget.tokens).min();
        limits.cost = limits.cost.into_iter().chain(budget.cost).reduce(|a, b| Amount(a.0.min(b.0)));
        if let (Some(_), Some(model)) = (budget.cost, spec.worker.unpriced(spec.worker.models())) {
            return Err(Error::invalid(format!(
                "its parent has a cost budget, and {model} has no price under [models]"
            )));
        }
        self.seat_in_team(spec).await
    }

    pub(crate) async fn jobs_in_run(&self, run: &Run) -> Result<u32, Error> {
        let filter = JobFilter { run: Some(run.id.clone()), ..JobFilter::default() };
        let query = JobQuery { filter, limit: run.max_jobs as usize, ..JobQuery::default() };
        Ok(self.0.ports.store.jobs(&query).await?.jobs.len() as u32)
    }

    pub(crate) fn not_started(
        &self,
        root: &JobId,
        Start { id, request, origin, lineage, .. }: Start,
        why: &str,
    ) -> Posting {
        let mut posting = Posting::default();
        if let Origin::Room(Seat { room, thread }) = origin {
            let text = format!("{} could not start: {why}", request.agent.unwrap_or_default());
            let note = Message::note(id.as_str().into(), &room, Some(thread), self.0.ports.host.now(), text);
            posting.messages.push(Message { concludes: lineage.answers, ..note });
        }
        if let Some(to) = lineage.parent {
            let reason = Some(format!("it could not start: {why}"));
            let report = ChildReport { ending: Ending::Failed, reason, answer: "It did nothing.".into(), dir: None };
            let errand = Errand::Report { to, child: id, usage: Usage::default(), report: Some(report) };
            posting.letters.push(Letter { root: root.clone(), errand });
        }
        posting
    }
}

//! A call that a vendor program sends to abide. Its result is read from the journal, so any server can give it.

use std::pin::pin;
use std::sync::Arc;

use abide_core::{Event, Input, JobId, Outcome, SentCall};

use crate::ports::Receipt;
use crate::{Engine, Error};

impl Engine {
    /// Journals the call, unless it was sent before, and waits for its result.
    ///
    /// When `given_up` ends, a call that has not started is withdrawn.
    pub async fn send_call(
        &self,
        job: &JobId,
        process: u32,
        call: SentCall,
        given_up: impl Future<Output = ()>,
    ) -> Result<Arc<Outcome>, Error> {
        let (own_key, key) = (call.key.clone(), format!("abide/sent/{job}/{}", call.key));
        let receipt = Receipt::own(key);
        // Read first, so that a call without a receipt is known to come after it.
        let revision = self.job(job).await?.state.revision;
        let mut seq = if self.0.carried_out(Some(&receipt)).await?.is_some() { 0 } else { revision };
        let mut changes = self.changes();
        self.act(job, Input::Send { process, call }, Some(receipt)).await?;

        let (mut id, mut given_up) = (None, pin!(given_up));
        loop {
            let records = self.events(job, seq).await?;
            for record in &records {
                seq = record.seq;
                if let Event::VendorSent { call, key, .. } = &record.event
                    && *key == own_key
                {
                    id = Some(*call);
                } else if let Event::CallFinished { call, outcome, .. } = &record.event
                    && id == Some(*call)
                {
                    return Ok(outcome.clone());
                }
            }
            if !records.is_empty() {
                continue;
            }
            // It may have been dropped.
            self.job(job).await?;
            let call = id.ok_or_else(|| Error::no_job(job))?;
            tokio::select! {
                () = async { while changes.recv().await.is_ok_and(|changed| changed != *job) {} } => {}
                () = &mut given_up => {
                    self.act(job, Input::Withdraw { call }, None).await?;
                    return Err(Error::invalid("the call was given up"));
                }
            }
        }
    }
}

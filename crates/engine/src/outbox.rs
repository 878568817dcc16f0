//! Delivers the notifications that were committed with their events. A crash in mid-delivery can double one.

use std::sync::Arc;
use std::time::Duration;

use crate::ports::{Posting, StoreError};
use crate::shared::Shared;

/// The pauses before a second and a third try. A command that still fails must not hold up the ones behind it.
const RETRIES: [Duration; 2] = [Duration::from_secs(2), Duration::from_secs(20)];
const STORE_RETRY: Duration = Duration::from_secs(5);

pub(crate) async fn deliver_for_ever(shared: Arc<Shared>) {
    // Delivered already, so that a store that cannot be written does not make it go out again and again.
    let mut delivered = 0;
    loop {
        match deliver_next(&shared, &mut delivered).await {
            Ok(true) => {}
            Ok(false) => shared.outbox_filled.notified().await,
            Err(_) => tokio::time::sleep(STORE_RETRY).await,
        }
    }
}

/// Returns whether there was one.
async fn deliver_next(shared: &Shared, delivered: &mut u64) -> Result<bool, StoreError> {
    let Some((number, notification)) = shared.ports.store.next_in_outbox().await? else { return Ok(false) };
    let mut pauses = RETRIES.into_iter();
    while number > *delivered
        && let Err(why) = shared.ports.host.notify(&notification).await
    {
        tracing::warn!(id = notification.id, "could not notify: {why}");
        let Some(pause) = pauses.next() else { break };
        tokio::time::sleep(pause).await;
    }
    *delivered = number;
    shared.ports.store.post(Posting { delivered: Some(number), ..Posting::default() }).await?;
    Ok(true)
}

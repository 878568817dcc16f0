//! Keeping blocking work off the runtime's workers.

use std::{io, panic, thread};

use tokio::sync::oneshot;

/// For work that ends soon.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await.map_err(|error| error.try_into_panic()) {
        Ok(value) => value,
        Err(Ok(payload)) => panic::resume_unwind(payload),
        // The runtime is shutting down, and is about to drop this task too.
        Err(Err(_)) => std::future::pending().await,
    }
}

/// For a wait that can take hours. In the runtime's pool it would use up the pool and hold the server's exit.
pub async fn waiting(wait: impl FnOnce() -> io::Result<()> + Send + 'static) -> io::Result<()> {
    let (sender, receiver) = oneshot::channel();
    thread::Builder::new().name("await-keeper".into()).spawn(move || sender.send(wait()))?;
    receiver.await.map_err(io::Error::other)?
}

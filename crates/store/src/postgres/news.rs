//! LISTEN and NOTIFY. Whatever is missed, a poll finds later.

use std::collections::BTreeSet;
use std::time::Duration;

use abide_engine::ports::News;
use futures::{StreamExt, stream};
use tokio::sync::broadcast;
use tokio_postgres::AsyncMessage;

use super::Server;
use crate::sql::json;

pub(super) const CHANNEL: &str = "abide";
/// A payload must stay under 8,000 bytes.
const IN_ONE_PAYLOAD: usize = 100;
const RETRY: Duration = Duration::from_millis(500);

pub(super) fn payloads(sender: &str, news: BTreeSet<News>) -> Vec<String> {
    Vec::from_iter(news).chunks(IN_ONE_PAYLOAD).map(|news| json(&(sender, news))).collect()
}

/// Passes on what other nodes announce.
pub(super) async fn listen_for_ever(server: Server, own: String, heard: broadcast::Sender<News>) {
    loop {
        if let Ok((client, mut socket)) = server.connect(&own).await {
            let mut messages = stream::poll_fn(|context| socket.poll_message(context));
            let passing_on = async {
                while let Some(Ok(message)) = messages.next().await {
                    if let AsyncMessage::Notification(notification) = message
                        && let Ok((sender, news)) = serde_json::from_str::<(String, Vec<News>)>(notification.payload())
                        && sender != own
                    {
                        news.into_iter().for_each(|news| drop(heard.send(news)));
                    }
                }
            };
            let listen = format!("LISTEN {CHANNEL}");
            let _ = tokio::join!(passing_on, client.batch_execute(&listen));
        }
        tokio::time::sleep(RETRY).await;
    }
}

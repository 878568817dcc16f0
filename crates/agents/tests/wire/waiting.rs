//! Time limits. Each server here goes on for ever, so a test ends only if the right limit does.

use std::time::Duration;

use abide_agents::Api;
use abide_core::{Failure, FailureKind};
use serde_json::json;

use crate::rig::{APIS, Answer, NEVER, Rig};
use crate::streams::{chat_delta, recorded_call, sse};

const SHORT: Duration = Duration::from_millis(100);

fn keep_alives() -> String {
    let empty = chat_delta(json!({"role": "assistant", "content": ""}));
    format!(": keep-alive\n\nevent: ping\ndata: {{}}\n\n{}", sse([json!({"type": "ping"}), empty]))
}

/// The first events of a recorded call. The first of them is a formality in each format.
fn opening(api: Api, events: usize) -> Answer {
    let opening: String = recorded_call(api, "").split_inclusive("\n\n").take(events).collect();
    Answer::stream(opening).then_endlessly(keep_alives())
}

#[tokio::test]
async fn a_stream_that_goes_on_with_only_keep_alives_stalls() {
    for api in APIS {
        let mut rig = Rig::new(api).await;
        rig.provider.stall_timeout = SHORT;
        let Failure { kind, message, .. } = rig.outcome(opening(api, 6)).await.unwrap_err();
        assert!(kind == FailureKind::Transient && message.contains("providers.local.stall_timeout"), "{message}");
    }
}

#[tokio::test]
async fn the_first_token_has_its_own_limit() {
    for api in APIS {
        let mut rig = Rig::new(api).await;
        (rig.provider.stall_timeout, rig.provider.first_token_timeout) = (Duration::ZERO, SHORT);
        let mut request = rig.request([]);
        request.first_token_timeout = Some(NEVER);
        let Failure { kind, message, .. } = rig.will(opening(api, 1)).ask(request).await.unwrap_err();
        assert!(kind == FailureKind::Transient && message.contains("providers.local.first_token_timeout"), "{message}");
    }
}

#[tokio::test]
async fn a_request_can_shorten_the_wait_even_for_the_headers() {
    let silent = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let mut rig = Rig::new(Api::OpenaiChat).await;
    rig.provider.base_url = format!("http://{}/v1", silent.local_addr().unwrap());
    rig.provider.first_token_timeout = Duration::MAX;
    let mut request = rig.request([]);
    request.first_token_timeout = Some(SHORT);
    assert_eq!(rig.ask(request).await.unwrap_err().message, "local did not begin its reply within 0.1s.");
}

#[tokio::test]
async fn reasoning_that_is_not_shown_is_not_a_stall() {
    for (api, event) in [
        (Api::Anthropic, json!({"type": "content_block_start", "index": 0, "content_block": {"type": "thinking"}})),
        (Api::OpenaiResponses, json!({"type": "response.output_item.added", "item": {"type": "reasoning"}})),
    ] {
        let mut rig = Rig::new(api).await;
        (rig.provider.stall_timeout, rig.provider.first_token_timeout) = (Duration::ZERO, SHORT);
        let failure = rig.outcome(Answer::stream(sse([event])).then_endlessly(keep_alives())).await.unwrap_err();
        assert!(failure.message.contains("first_token_timeout"), "{}", failure.message);
    }
}

#[tokio::test]
async fn a_finished_reply_is_used_although_the_stream_stays_open() {
    for api in APIS {
        let reply = Rig::new(api).await.outcome(opening(api, usize::MAX)).await.unwrap();
        assert_eq!(reply.calls().count(), 1);
    }
    let mut rig = Rig::new(Api::OpenaiChat).await;
    rig.provider.stall_timeout = SHORT;
    let only = sse([json!({"choices": [{"delta": {"content": "Hi"}, "finish_reason": "stop"}]})]);
    assert_eq!(rig.outcome(Answer::stream(only).then_endlessly(keep_alives())).await.unwrap().text(), "Hi");
}

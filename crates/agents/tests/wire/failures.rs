//! Which kind of failure each error is.

use abide_agents::Api;
use abide_core::FailureKind::{self, Limited, Network, OutOfCredit, Overflow, Rejected, Setting, Transient};
use abide_core::{Failure, Usage};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::rig::{APIS, Answer, Rig};
use crate::streams::{self, chat, chat_delta, recorded_call, recording, responses, sse};

async fn failure(api: Api, answer: Answer) -> Failure {
    Rig::new(api).await.outcome(answer).await.unwrap_err()
}

fn error(code: &str, message: &str) -> Value {
    json!({"error": {"type": code, "message": message}})
}

async fn assert_all(kind: FailureKind, errors: impl IntoIterator<Item = (u16, Value)>) {
    for (status, body) in errors {
        assert_eq!(failure(Api::OpenaiChat, Answer::json(status, &body)).await.kind, kind, "{status} {body}");
    }
}

#[tokio::test]
async fn context_overflow_is_known_in_each_providers_words() {
    let gemini = "The input token count (1196265) exceeds the maximum number of tokens allowed (1048575).";
    let upstream = json!({"raw": error("invalid_request_error", "prompt is too long").to_string()});
    let errors = [
        (400, serde_json::from_str(&recording("overflow.json")).unwrap()),
        (400, error("invalid_request_error", "prompt is too long: 213462 tokens > 200000 maximum")),
        (400, json!({"error": {"code": "context_length_exceeded", "message": "Too much."}})),
        (400, json!([{"error": {"code": 400, "status": "INVALID_ARGUMENT", "message": gemini}}])),
        (400, json!({"object": "error", "message": "This model's maximum context length is 4096 tokens."})),
        (400, json!({"error": {"code": 400, "message": "Provider returned error", "metadata": upstream}})),
        (400, json!({"error": "prompt too long; exceeded max context length by 9 tokens"})),
        (413, error("request_too_large", "Request exceeds the maximum size")),
        (429, error("rate_limit_exceeded", "Request too large for m on tokens per min (TPM): Limit 30000")),
    ];
    assert_all(Overflow, errors).await;
}

#[tokio::test]
async fn out_of_credit_is_told_from_a_rate_limit() {
    let quota = "You exceeded your current quota, please check your plan and billing details.";
    let no_credit = [
        (429, error("insufficient_quota", quota)),
        (400, error("invalid_request_error", "Your credit balance is too low to access the Anthropic API.")),
        (402, json!({})),
    ];
    assert_all(OutOfCredit, no_credit).await;
    let limited = [
        (429, json!([{"error": {"code": 429, "status": "RESOURCE_EXHAUSTED", "message": quota}}])),
        (429, error("rate_limit_error", "Too many tokens a minute: reduce the length of the messages.")),
        (400, error("invalid_request_error", "You have reached your specified API usage limits.")),
    ];
    assert_all(Limited, limited).await;
}

#[tokio::test]
async fn a_429_with_retry_after_says_when_to_come_back() {
    let before = Timestamp::now();
    let failure = failure(Api::Anthropic, Answer::json(429, "slow down").header("retry-after", "40")).await;
    let asked_at = failure.retry_at.unwrap().checked_sub(SignedDuration::from_secs(40)).unwrap();
    assert!((before..=Timestamp::now()).contains(&asked_at));
    assert_eq!((failure.kind, &*failure.message), (Limited, "local answered 429: slow down."));
}

#[tokio::test]
async fn other_errors_are_sorted_by_who_can_mend_them() {
    let settings = [
        (404, error("not_found_error", "model: m")),
        (400, error("", "m is not a valid model ID")),
        (400, error("api_error", "m does not support tools")),
        (400, json!([{"error": {"status": "INVALID_ARGUMENT", "details": [{"reason": "API_KEY_INVALID"}]}}])),
        (403, json!({})),
    ];
    assert_all(Setting, settings).await;
    assert_all(Transient, [408, 500, 502, 503, 529].map(|status| (status, json!("<html>")))).await;
    assert_all(Rejected, [(400, error("invalid_request_error", "Unknown field")), (422, json!({"detail": []}))]).await;
}

#[tokio::test]
async fn errors_inside_a_stream_are_sorted_too() {
    let begun = chat_delta(json!({"content": "Hi"}));
    let failed = |code| responses(&[], json!({"status": "failed", "error": {"code": code, "message": "No."}}));
    for (api, stream, kind) in [
        (Api::OpenaiChat, sse([begun, json!({"error": {"code": 429, "message": "No."}, "choices": []})]), Limited),
        (Api::OpenaiChat, chat([json!({"content": "Hi"})], "error"), Transient),
        (Api::OpenaiChat, "event: error\ndata: broken\n\n".into(), Transient),
        (Api::OpenaiResponses, failed("context_length_exceeded"), Overflow),
        (Api::OpenaiResponses, failed("server_error"), Transient),
        (Api::OpenaiResponses, failed("invalid_prompt"), Rejected),
        (
            Api::OpenaiResponses,
            sse([json!({"type": "error", "code": "insufficient_quota", "message": "No."})]),
            OutOfCredit,
        ),
        (Api::Anthropic, sse([json!({"type": "error", "error": {"type": "overloaded_error"}})]), Transient),
    ] {
        assert_eq!(failure(api, Answer::stream(&stream)).await.kind, kind, "{stream}");
    }
}

#[tokio::test]
async fn a_stream_that_closes_early_is_no_reply_but_has_its_usage() {
    for api in APIS {
        let whole = recorded_call(api, "");
        let half = &whole[..whole.len() / 2];
        let closed = Answer::stream(half);
        for answer in [closed.clone(), closed.header("content-length", &whole.len().to_string())] {
            let Failure { kind, usage, .. } = failure(api, answer).await;
            assert!(
                kind == Transient && usage.estimated && usage.input_tokens > 0 && usage.output_tokens > 0,
                "{usage:?}"
            );
        }
        let nothing = failure(api, Answer::stream(": keep-alive\n\n")).await;
        assert_eq!((nothing.kind, nothing.usage), (Transient, Usage::default()));
    }
}

#[tokio::test]
async fn an_event_that_is_not_json_spoils_the_reply() {
    for api in APIS {
        let stream = format!("data: {{\"cho\n\n{}", streams::text(api, "Hi"));
        assert_eq!(failure(api, Answer::stream(stream)).await.kind, Transient);
    }
}

#[tokio::test]
async fn a_200_that_is_not_a_stream_names_its_cause() {
    for api in APIS {
        for answer in
            [Answer::new(200, "text/html", "<html>\u{1b}[2JSign in</html>"), Answer::json(200, r#"{"ok": true}"#)]
        {
            let Failure { kind, message, .. } = failure(api, answer).await;
            assert!(kind == Setting && message.contains("providers.local.base_url") && !message.contains('\u{1b}'));
        }
        assert_eq!(failure(api, Answer::json(200, error("rate_limit_error", "No."))).await.kind, Limited);
    }
}

#[tokio::test]
async fn endless_input_is_refused_at_its_limit() {
    let megabyte = "x".repeat(1 << 20);
    let begun = sse([chat_delta(json!({"content": "Hi"}))]);
    let calls =
        sse((0..2000).map(|n| chat_delta(json!({"tool_calls": [{"index": n, "function": {"name": "clock"}}]}))));
    for (answer, limit) in [
        (Answer::stream(format!("{begun}data: ")).then_endlessly(&megabyte), "16 MiB"),
        (Answer::json(200, "\"").then_endlessly(&megabyte), "16 MiB"),
        (Answer::stream(format!("{begun}: ")).then_endlessly(&megabyte), "128 MiB"),
        (Answer::stream(calls), "1024 calls"),
    ] {
        let Failure { kind, message, .. } = failure(Api::OpenaiChat, answer).await;
        assert!(kind == Rejected && message.contains(limit), "{message}");
    }
    let error_page = failure(Api::OpenaiChat, Answer::json(502, "").then_endlessly(&megabyte)).await;
    assert!(error_page.kind == Transient && error_page.message.len() < 600);
}

#[tokio::test]
async fn a_server_that_is_not_running_is_a_network_failure() {
    // Bound but not listening, so the port refuses connections and no other test can take it.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let mut rig = Rig::new(Api::OpenaiChat).await;
    rig.provider.base_url = format!("http://me:PASSWORD@{}/v1?key=PASSWORD", socket.local_addr().unwrap());
    let Failure { kind, message, .. } = rig.ask(rig.request([])).await.unwrap_err();
    assert!(
        kind == Network && message.contains("Start the model server") && !message.contains("PASSWORD"),
        "{message}"
    );
}

#[tokio::test]
async fn a_wrong_model_name_provider_or_address_is_a_setting() {
    let mut rig = Rig::new(Api::OpenaiChat).await;
    rig.provider.base_url = rig.provider.base_url.replace("http://", "");
    for (model, cause) in
        [("m", "PROVIDER/MODEL"), ("local/", "PROVIDER/MODEL"), ("x/m", "no provider x"), ("local/m", "base_url")]
    {
        let mut request = rig.request([]);
        request.model = model.into();
        let Failure { kind, message, .. } = rig.ask(request).await.unwrap_err();
        assert!(kind == Setting && message.contains(cause), "{message}");
    }
}

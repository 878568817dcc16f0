//! Tools that the provider runs, and which failures may have lost a reply.

use std::sync::Arc;

use abide_agents::{Api, HostedDefinition};
use abide_core::{Entry, FailureKind, Finish};
use abide_engine::ports::ModelRequest;
use serde_json::{Value, json};

use crate::rig::{APIS, Answer, Rig, ok_round};
use crate::streams::{anthropic, recorded_call, responses, sse};

fn definition(fields: Value) -> HostedDefinition {
    serde_json::from_value(fields).unwrap()
}

fn offering(rig: &Rig, tool: &Value, history: Vec<Entry>) -> ModelRequest {
    let mut request = rig.request(history);
    Arc::make_mut(&mut request.profile).hosted_tools = vec![definition(tool.clone()).for_provider(&rig.provider)];
    request
}

fn search() -> Value {
    json!({"type": "web_search_20250305", "name": "web_search"})
}

fn server_use(id: &str) -> Value {
    json!({"type": "server_tool_use", "id": id, "name": "web_search", "input": {"query": "walrus"}})
}

fn server_result(id: &str) -> Value {
    json!({"type": "web_search_tool_result", "tool_use_id": id, "content": [{"encrypted_content": "E"}]})
}

fn blocks(blocks: &[Value], stop_reason: &str) -> String {
    anthropic(&blocks.iter().map(|block| (block.clone(), vec![])).collect::<Vec<_>>(), stop_reason)
}

#[tokio::test]
async fn hosted_tools_follow_abides_and_go_only_to_the_first_provider_and_format() {
    for api in APIS {
        let rig = Rig::new(api).await;
        let request = offering(&rig, &search(), vec![]);
        let tools = rig.sent(request.clone()).await.body["tools"].take();
        assert_eq!(tools.as_array().unwrap()[2..], [search()]);
        let other_api = APIS.into_iter().find(|other| *other != api).unwrap();
        for other in [Rig::named("fallback", api).await, Rig::new(other_api).await] {
            let request = ModelRequest { model: other.request([]).model, ..request.clone() };
            assert!(!other.sent(request).await.raw.contains("web_search"));
        }
        assert!(!rig.sent(ModelRequest { calls_allowed: false, ..request }).await.raw.contains("web_search"));
    }
}

#[tokio::test]
async fn only_search_and_fetch_are_read_only_unless_the_settings_say() {
    let rig = Rig::new(Api::Anthropic).await;
    let read_only = |fields| definition(fields).for_provider(&rig.provider).read_only;
    for kind in ["web_search", "web_search_preview_2025_03_11", "web_fetch_20250910", "openrouter:web_search"] {
        assert!(read_only(json!({"type": kind})) && !read_only(json!({"type": kind, "read_only": false})));
    }
    for kind in ["mcp", "code_execution_20250825", "web_search_and_post"] {
        assert!(!read_only(json!({"type": kind})) && read_only(json!({"type": kind, "read_only": true})));
    }
}

#[test]
fn definitions_with_a_written_secret_or_that_the_client_must_run_are_refused() {
    for (fields, cause) in [
        (json!({"name": "x"}), "`type`"),
        (json!({"type": "bash_20250124"}), "does not run"),
        (json!({"type": "mcp"}), "require_approval"),
        (json!({"type": "x", "read_only": "yes"}), "true or false"),
        (json!({"type": "x", "authorization": "dummy"}), "from_env"),
        (json!({"type": "x", "headers": {"X-Key": "dummy"}}), "X-Key"),
        (json!({"type": "x", "authorization": {"from_env": 1}}), "as text"),
    ] {
        let problem = definition(fields).check().unwrap_err();
        assert!(problem.contains(cause) && !problem.contains("dummy"), "{problem}");
    }
}

#[tokio::test]
async fn anthropics_hosted_blocks_are_no_calls_and_return_unchanged() {
    let rig = Rig::new(Api::Anthropic).await;
    let mut start = server_use("s1");
    start["input"] = json!({});
    let input = json!({"type": "input_json_delta", "partial_json": r#"{"query": "walrus"}"#});
    let reply = rig.reply_to(anthropic(&[(start, vec![input]), (server_result("s1"), vec![])], "end_turn")).await;
    assert_eq!(reply.calls().count(), 0);
    let request = offering(&rig, &search(), ok_round(reply));
    assert_eq!(rig.sent_history(request.clone()).await[0]["content"], json!([server_use("s1"), server_result("s1")]));
    let body = rig.sent(ModelRequest { calls_allowed: false, ..request }).await.body;
    assert_eq!((&body["tools"][2], &body["tool_choice"]), (&search(), &json!({"type": "none"})));
}

#[tokio::test]
async fn responses_hosted_items_are_no_calls_and_return_unchanged() {
    let items = [
        json!({"type": "mcp_list_tools", "id": "mcpl_1", "server_label": "s", "tools": []}),
        json!({"type": "web_search_call", "id": "ws_1", "status": "completed", "action": {"type": "search"}}),
        json!({"type": "mcp_call", "id": "mcp_1", "name": "shell", "arguments": "{}", "output": "ok", "error": null}),
    ];
    let rig = Rig::new(Api::OpenaiResponses).await;
    for status in ["completed", "incomplete"] {
        let reply = rig.reply_to(responses(&items, json!({"status": status}))).await;
        assert_eq!(reply.calls().count(), 0);
        assert_eq!(rig.sent_history(rig.request(ok_round(reply))).await[..3], items);
    }
}

#[tokio::test]
async fn pause_turn_is_continued_into_one_reply_a_bounded_number_of_times() {
    let rig = Rig::new(Api::Anthropic).await;
    let paused = || Answer::stream(blocks(&[server_use("s1")], "pause_turn"));
    let rest = blocks(&[server_result("s1"), json!({"type": "text", "text": "Found."})], "end_turn");
    let reply = rig.will(paused()).reply_to(rest).await;
    assert_eq!((reply.finish, reply.parts.len(), &*reply.text()), (Finish::Complete, 3, "Found."));
    assert_eq!(rig.received()[1].body["messages"][1]["content"][0]["id"], "s1");

    let failure = rig.will(paused()).outcome(Answer::json(429, "{}")).await.unwrap_err();
    assert!(failure.cut && failure.usage.input_tokens > 0, "{failure:?}");

    for _ in 0..20 {
        rig.will(paused());
    }
    assert_eq!(rig.ask(rig.request([])).await.unwrap().finish, Finish::Cut);
}

#[tokio::test]
async fn half_of_a_hosted_call_goes_back_only_while_the_provider_can_finish_it() {
    let rig = Rig::new(Api::Anthropic).await;
    let own = json!({"type": "tool_use", "id": "a", "name": "clock", "input": {}});
    let mut history =
        ok_round(rig.reply_to(blocks(&[server_result("s0"), server_use("s1"), own.clone()], "tool_use")).await);
    assert_eq!(rig.sent_history(rig.request(history.clone())).await[0]["content"], json!([server_use("s1"), own]));
    history.push(Entry::User("One more thing.".into()));
    assert_eq!(rig.sent_history(rig.request(history)).await[0]["content"], json!([own]));
}

#[tokio::test]
async fn a_failure_is_cut_unless_the_request_was_turned_away() {
    for api in APIS {
        let mut rig = Rig::new(api).await;
        for (statuses, cut) in [(&[408, 500, 502, 504][..], true), (&[400, 401, 402, 404, 413, 429, 503, 529], false)] {
            for status in statuses {
                assert_eq!(rig.outcome(Answer::json(*status, "{}")).await.unwrap_err().cut, cut, "{status}");
            }
        }
        let opening: String = recorded_call(api, "").split_inclusive("\n\n").take(4).collect();
        let error = sse([json!({"type": "error", "error": {"type": "rate_limit_error"}})]);
        for stream in [opening.clone(), opening + &error] {
            assert!(rig.outcome(Answer::stream(stream)).await.unwrap_err().cut);
        }
        // It holds its port, and does not listen.
        let socket = tokio::net::TcpSocket::new_v4().unwrap();
        socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
        rig.provider.base_url = format!("http://{}/v1", socket.local_addr().unwrap());
        let failure = rig.ask(rig.request([])).await.unwrap_err();
        assert_eq!((failure.kind, failure.cut), (FailureKind::Network, false));

        let _silent = socket.listen(1).unwrap();
        rig.provider.first_token_timeout = std::time::Duration::from_millis(50);
        assert!(rig.ask(rig.request([])).await.unwrap_err().cut);
    }
}

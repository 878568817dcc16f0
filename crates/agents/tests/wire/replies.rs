//! What is read from a stream.

use std::sync::Arc;

use abide_agents::Api;
use abide_core::{Entry, Finish, Part, Usage};
use serde_json::{Value, json};

use crate::rig::{APIS, Answer, Rig, call, ok_round};
use crate::streams::{self, anthropic, chat, chat_calls, one_call, recorded_call, responses, sse};

const A: &str = r#"{"command":"a"}"#;
const B: &str = r#"{"command":"b"}"#;

fn piece(index: Option<u32>, id: &str, name: &str, arguments: &str) -> Value {
    json!({"index": index, "id": id, "type": "function", "function": {"name": name, "arguments": arguments}})
}

async fn calls_of(pieces: impl IntoIterator<Item = Value>) -> Vec<Part> {
    Rig::new(Api::OpenaiChat).await.reply_to(chat_calls(pieces, "tool_calls")).await.parts
}

#[tokio::test]
async fn llama_servers_recordings_give_their_call_and_usage() {
    for api in APIS {
        let reply = Rig::new(api).await.reply_to(recorded_call(api, "")).await;
        let calls: Vec<_> = reply.calls().map(|call| (&*call.tool, &*call.arguments)).collect();
        assert_eq!(calls, [("write_file", r#"{"path": "out.txt", "content": "walrus"}"#)]);
        assert_eq!((reply.finish, reply.warning), (Finish::Complete, None));
        assert_eq!((reply.usage.input_tokens, reply.usage.output_tokens, reply.usage.estimated), (337, 40, false));
        assert_eq!((&*reply.model, json!(reply.api)), ("local/org/model", json!(api)));
    }
}

#[tokio::test]
async fn parallel_calls_that_all_have_index_0_or_none_are_told_apart_by_id() {
    for index in [Some(0), None] {
        let pieces = [
            piece(index, "a", "shell", &A[..5]),
            piece(index, "b", "shell", &B[..5]),
            piece(index, "", "", &B[5..]),
            piece(index, "a", "", &A[5..]),
        ];
        assert_eq!(calls_of(pieces).await, [call("a", "shell", A), call("b", "shell", B)]);
    }
}

#[tokio::test]
async fn parallel_calls_with_one_id_are_told_apart_by_index() {
    let pieces = [
        piece(Some(0), "x", "shell", ""),
        piece(Some(1), "x", "shell", ""),
        piece(Some(0), "x", "", A),
        piece(Some(1), "", "", B),
    ];
    assert_eq!(calls_of(pieces).await, [call("x", "shell", A), call("x", "shell", B)]);
}

#[tokio::test]
async fn calls_with_neither_index_nor_id_are_told_apart_by_their_arguments_ending() {
    let tricky = r#"{"command":"\"}"}"#;
    let pieces =
        [piece(None, "", "shell", &tricky[..15]), piece(None, "", "shell", &tricky[15..]), piece(None, "", "shell", B)];
    assert_eq!(calls_of(pieces).await, [call("", "shell", tricky), call("", "shell", B)]);
}

#[tokio::test]
async fn a_call_that_is_streamed_and_then_said_again_is_one_call() {
    let pieces = [&A[..5], &A[5..], A, ""].map(|arguments| piece(Some(0), "a", "shell", arguments));
    assert_eq!(calls_of(pieces).await, [call("a", "shell", A)]);
}

#[tokio::test]
async fn a_new_id_in_every_piece_is_one_call() {
    let pieces = [piece(Some(0), "a", "shell", &A[..5]), piece(Some(0), "b", "", &A[5..]), piece(Some(0), "c", "", "")];
    assert_eq!(calls_of(pieces).await, [call("a", "shell", A)]);
}

#[tokio::test]
async fn arguments_as_an_object_are_the_same_call_and_go_back_as_a_string() {
    for api in APIS {
        let rig = Rig::new(api).await;
        let reply = rig.reply_to(one_call(api, "shell", json!({"command": "a"}))).await;
        assert_eq!(reply.parts, [call("a", "shell", A)]);
        let sent = &rig.sent_history(rig.request(ok_round(reply))).await[0];
        match api {
            Api::OpenaiChat => assert_eq!(sent["tool_calls"][0]["function"]["arguments"], A),
            Api::OpenaiResponses => assert_eq!(sent["arguments"], A),
            Api::Anthropic => assert_eq!(sent["content"][0]["input"], json!({"command": "a"})),
        }
    }
}

#[tokio::test]
async fn calls_with_finish_reason_stop_are_complete() {
    for api in APIS {
        let reply = Rig::new(api).await.reply_to(one_call(api, "shell", A.into())).await;
        assert_eq!((reply.finish, reply.parts), (Finish::Complete, vec![call("a", "shell", A)]));
    }
}

#[tokio::test]
async fn a_call_cut_by_the_token_limit_is_not_repaired_even_if_labelled_complete() {
    for api in APIS {
        let rig = Rig::new(api).await;
        let unfinished = r#"{"path": "out.txt"#;
        for stream in [recorded_call(api, ".truncated"), one_call(api, "write_file", unfinished.into())] {
            let reply = rig.reply_to(stream).await;
            assert_eq!((reply.finish, &*reply.calls().next().unwrap().arguments), (Finish::Cut, unfinished));
        }
    }
}

#[tokio::test]
async fn a_text_labelled_complete_that_used_every_token_was_cut() {
    let rig = Rig::new(Api::OpenaiResponses).await;
    let item = json!({"type": "message", "content": [{"type": "output_text", "text": "It is"}]});
    let stream = responses(&[item], json!({"status": "completed", "usage": {"input_tokens": 90, "output_tokens": 2}}));
    for (max_tokens, finish) in [(2, Finish::Cut), (3, Finish::Complete)] {
        let mut request = rig.request([]);
        Arc::make_mut(&mut request.profile).sampling.max_tokens = Some(max_tokens);
        assert_eq!(rig.will(Answer::stream(&stream)).ask(request).await.unwrap().finish, finish);
    }
}

#[tokio::test]
async fn arguments_that_are_wrong_but_finished_are_not_a_cut() {
    let reply = Rig::new(Api::OpenaiChat).await.reply_to(one_call(Api::OpenaiChat, "shell", "{'a': 1}".into())).await;
    assert_eq!((reply.finish, reply.parts), (Finish::Complete, vec![call("a", "shell", "{'a': 1}")]));
}

#[tokio::test]
async fn empty_arguments_are_an_empty_object_unless_they_were_cut_off() {
    for api in APIS {
        let reply = Rig::new(api).await.reply_to(one_call(api, "clock", "".into())).await;
        assert_eq!((reply.finish, reply.parts), (Finish::Complete, vec![call("a", "clock", "{}")]));
    }
    let api = Api::OpenaiResponses;
    assert_eq!(Rig::new(api).await.reply_to(one_call(api, "shell", "".into())).await.finish, Finish::Cut);
}

#[tokio::test]
async fn refusals_are_marked() {
    let refusal = json!({"type": "message", "content": [{"type": "refusal", "refusal": "No."}]});
    let filtered = json!({"status": "incomplete", "incomplete_details": {"reason": "content_filter"}});
    for (api, stream, text) in [
        (Api::OpenaiChat, chat([json!({"refusal": "No."})], "stop"), "No."),
        (Api::OpenaiChat, chat([], "content_filter"), ""),
        (Api::OpenaiResponses, responses(&[refusal], json!({"status": "completed"})), "No."),
        (Api::OpenaiResponses, responses(&[], filtered), ""),
        (Api::Anthropic, anthropic(&[], "refusal"), ""),
    ] {
        let reply = Rig::new(api).await.reply_to(stream).await;
        assert_eq!((reply.finish, &*reply.text()), (Finish::Refused, text));
    }
}

#[tokio::test]
async fn reasoning_that_was_cut_is_never_kept() {
    let thinking =
        (json!({"type": "thinking", "thinking": ""}), vec![json!({"type": "thinking_delta", "thinking": "Hm"})]);
    let item = json!({"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "E"});
    for (api, stream) in [
        (Api::OpenaiChat, chat([json!({"reasoning_content": "Hm"})], "length")),
        (Api::OpenaiResponses, responses(&[item], json!({"status": "incomplete"}))),
        (Api::Anthropic, anthropic(&[thinking], "max_tokens")),
    ] {
        let reply = Rig::new(api).await.reply_to(stream).await;
        assert_eq!((reply.finish, reply.parts), (Finish::Cut, vec![]));
    }
}

fn chat_with_usage(usage: Value) -> String {
    streams::text(Api::OpenaiChat, "Hi").replace("data: [DONE]\n\n", &sse([json!({"choices": [], "usage": usage})]))
}

#[tokio::test]
async fn usage_in_a_last_chunk_with_empty_choices_is_counted_with_cache_and_cost() {
    let usage = json!({"prompt_tokens": 900, "completion_tokens": 5, "total_tokens": 925, "cost": 0.25,
                       "prompt_tokens_details": {"cached_tokens": 700, "cache_write_tokens": 100}});
    let reply = Rig::new(Api::OpenaiChat).await.reply_to(chat_with_usage(usage)).await;
    let expected = Usage {
        input_tokens: 900,
        output_tokens: 25,
        cache_read_tokens: 700,
        cache_write_tokens: 100,
        cost: Some(0.25),
        estimated: false,
    };
    assert_eq!(reply.usage, expected);
}

#[tokio::test]
async fn missing_usage_is_estimated_and_marked() {
    for api in APIS {
        let rig = Rig::new(api).await;
        rig.will(Answer::stream(streams::text(api, &"word".repeat(50))));
        let reply = rig.ask(rig.request([Entry::User("x".repeat(4000))])).await.unwrap();
        assert!(reply.usage.estimated && (1000..1100).contains(&reply.usage.input_tokens), "{:?}", reply.usage);
        assert_eq!((reply.usage.output_tokens, reply.warning), (50, None), "{api:?}");
    }
}

#[tokio::test]
async fn anthropics_input_tokens_leave_out_the_cache_so_it_is_added() {
    let stream = recorded_call(Api::Anthropic, "")
        .replace(r#""input_tokens":1"#, r#""input_tokens":1,"cache_creation_input_tokens":63"#);
    let usage = Rig::new(Api::Anthropic).await.reply_to(stream).await.usage;
    assert_eq!((usage.input_tokens, usage.cache_read_tokens, usage.cache_write_tokens), (400, 336, 63));
}

#[tokio::test]
async fn a_200_with_far_fewer_prompt_tokens_than_were_sent_is_reported() {
    let rig = Rig::new(Api::OpenaiChat).await;
    // The white space makes it long without making it many tokens, which must not raise the warning.
    let long = Entry::User("word                ".repeat(5000));
    for (counted, warned) in [(4096, true), (5000, false)] {
        rig.will(Answer::stream(chat_with_usage(json!({"prompt_tokens": counted, "completion_tokens": 1}))));
        let reply = rig.ask(rig.request([long.clone()])).await.unwrap();
        assert_eq!(reply.text(), "Hi");
        assert_eq!(reply.warning.is_some_and(|warning| warning.contains("cut the prompt")), warned);
    }
}

#[tokio::test]
async fn a_200_that_is_a_whole_reply_instead_of_a_stream_is_used() {
    let message = json!({"tool_calls": [piece(None, "a", "shell", A)]});
    let item = json!({"type": "function_call", "call_id": "a", "name": "shell", "arguments": A});
    let block = json!({"type": "tool_use", "id": "a", "name": "shell", "input": {"command": "a"}});
    for (api, body) in [
        (Api::OpenaiChat, json!({"choices": [{"message": message, "finish_reason": "tool_calls"}]})),
        (Api::OpenaiResponses, json!({"status": "completed", "error": null, "output": [item]})),
        (Api::Anthropic, json!({"content": [block], "stop_reason": "tool_use"})),
    ] {
        let reply = Rig::new(api).await.outcome(Answer::json(200, format!("{body:#}"))).await.unwrap();
        assert_eq!(reply.parts, [call("a", "shell", A)]);
    }
}

#[tokio::test]
async fn a_stream_labelled_as_json_is_still_a_stream() {
    for api in APIS {
        let reply = Rig::new(api).await.outcome(Answer::json(200, streams::text(api, "Hi"))).await.unwrap();
        assert_eq!(reply.text(), "Hi");
    }
}

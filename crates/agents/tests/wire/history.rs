//! How a conversation goes out.

use std::sync::Arc;

use abide_agents::Api;
use abide_core::{Blob, Entry, Example, ExampleCall, Hash, Outcome, Part, Reply};
use abide_engine::ports::ModelRequest;
use serde_json::{Value, json};

use crate::rig::{APIS, Answer, Rig, call, ok_round, round, without_breakpoints};
use crate::streams::{anthropic, chat, responses};

/// The ids of the calls and of the results, in order.
fn ids(history: &[Value]) -> (Vec<&str>, Vec<&str>) {
    let inner = history.iter().flat_map(|item| {
        let lists = [&item["content"], &item["tool_calls"]].into_iter().filter_map(Value::as_array);
        std::iter::once(item).chain(lists.flatten())
    });
    let (mut calls, mut results) = (Vec::new(), Vec::new());
    for item in inner {
        match item["type"].as_str().or(item["role"].as_str()) {
            Some("function" | "tool_use") => calls.extend(item["id"].as_str()),
            Some("function_call") => calls.extend(item["call_id"].as_str()),
            Some("tool") => results.extend(item["tool_call_id"].as_str()),
            Some("tool_result") => results.extend(item["tool_use_id"].as_str()),
            Some("function_call_output") => results.extend(item["call_id"].as_str()),
            _ => {}
        }
    }
    (calls, results)
}

/// Checks that another model, and the same model on another wire, get the reply's calls but no `SECRET`.
async fn assert_private(api: Api, reply: &Reply) {
    for other in APIS {
        let rig = Rig::new(other).await;
        let mut request = rig.request(ok_round(reply.clone()));
        if other == api {
            request.model = "local/another".into();
        }
        let history = rig.sent_history(request).await;
        assert!(!json!(history).to_string().contains("SECRET"), "{history:?}");
        let (calls, results) = ids(&history);
        assert_eq!((calls.len(), &calls), (reply.calls().count(), &results));
    }
}

#[tokio::test]
async fn signed_and_redacted_thinking_return_unchanged_and_in_order_to_their_model_alone() {
    let redacted = json!({"type": "redacted_thinking", "data": "SECRET2"});
    let first = json!({"type": "tool_use", "id": "a", "name": "clock", "input": {}, "caller": {"type": "SECRET3"}});
    let second = json!({"type": "tool_use", "id": "b", "name": "clock", "input": {}});
    let deltas = vec![
        json!({"type": "thinking_delta", "thinking": "fi"}),
        json!({"type": "thinking_delta", "thinking": "rst"}),
        json!({"type": "signature_delta", "signature": "SECRET1"}),
    ];
    let start = json!({"type": "thinking", "thinking": "", "signature": ""});
    let blocks = [(start, deltas), (first.clone(), vec![]), (redacted.clone(), vec![]), (second.clone(), vec![])];
    let rig = Rig::new(Api::Anthropic).await;
    let reply = rig.reply_to(anthropic(&blocks, "tool_use")).await;

    let history = rig.sent_history(rig.request(ok_round(reply.clone()))).await;
    let thinking = json!({"type": "thinking", "thinking": "first", "signature": "SECRET1"});
    assert_eq!(history[0]["content"], json!([thinking, first, redacted, second]));
    assert_private(Api::Anthropic, &reply).await;
}

#[tokio::test]
async fn encrypted_reasoning_items_return_unchanged_and_in_order_to_their_model_alone() {
    let items = [
        json!({"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "SECRET1"}),
        json!({"type": "message", "id": "msg_SECRET2", "role": "assistant", "status": "completed", "phase": "commentary",
               "content": [{"type": "output_text", "text": "Looking.", "annotations": []}]}),
        json!({"type": "function_call", "id": "fc_SECRET3", "call_id": "a", "name": "clock", "arguments": "{}"}),
    ];
    let rig = Rig::new(Api::OpenaiResponses).await;
    let reply = rig.reply_to(responses(&items, json!({"status": "completed"}))).await;
    assert_eq!(rig.sent_history(rig.request(ok_round(reply.clone()))).await[..3], items);
    assert_private(Api::OpenaiResponses, &reply).await;
}

#[tokio::test]
async fn unknown_fields_on_a_call_and_reasoning_content_return_to_their_model_alone() {
    let signed = json!({"id": "a", "type": "function", "function": {"name": "clock", "arguments": "{}"},
                        "extra_content": {"google": {"thought_signature": "SECRET1"}}});
    let deltas =
        [json!({"reasoning_content": "SEC"}), json!({"reasoning_content": "RET2"}), json!({"tool_calls": [signed]})];
    let rig = Rig::new(Api::OpenaiChat).await;
    let reply = rig.reply_to(chat(deltas, "stop")).await;
    let expected =
        json!({"role": "assistant", "content": null, "reasoning_content": "SECRET2", "tool_calls": [signed]});
    assert_eq!(rig.sent_history(rig.request(ok_round(reply.clone()))).await[0], expected);
    assert_private(Api::OpenaiChat, &reply).await;
}

#[tokio::test]
async fn openrouters_reasoning_details_are_joined_with_their_signatures() {
    let encrypted = |data| json!({"type": "reasoning.encrypted", "data": data, "index": 0});
    let details = [
        json!({"type": "reasoning.text", "text": "fi", "index": 0}),
        json!({"type": "reasoning.text", "text": "rst", "index": 0, "signature": null}),
        json!({"type": "reasoning.text", "signature": "S", "index": 0}),
        encrypted("E1"),
        encrypted("E2"),
    ];
    let deltas = details.map(|detail| json!({"reasoning": detail["text"], "reasoning_details": [detail]}));
    let rig = Rig::new(Api::OpenaiChat).await;
    let reply = rig.reply_to(chat(deltas.into_iter().chain([json!({"content": "Hi"})]), "stop")).await;
    let text = json!({"type": "reasoning.text", "text": "first", "index": 0, "signature": "S"});
    let expected =
        json!({"role": "assistant", "content": "Hi", "reasoning_details": [text, encrypted("E1"), encrypted("E2")]});
    assert_eq!(rig.sent_history(rig.request(ok_round(reply))).await[0], expected);
}

#[tokio::test]
async fn gemini_gets_its_stand_in_signature_for_calls_that_it_did_not_make() {
    let rig = Rig::named("gemini", Api::OpenaiChat).await;
    let foreign =
        Reply { model: "other/model".into(), ..rig.own(vec![call("a", "clock", "{}"), call("b", "clock", "{}")]) };
    let calls = &rig.sent_history(rig.request(ok_round(foreign))).await[0]["tool_calls"];
    assert_eq!(calls[0]["extra_content"]["google"]["thought_signature"], "skip_thought_signature_validator");
    assert_eq!(calls[1].get("extra_content"), None);
}

#[tokio::test]
async fn broken_arguments_and_made_up_names_in_the_history_go_out_valid() {
    for api in APIS {
        for broken in [r#"{"path": "out.txt"#, "[1]", ""] {
            let rig = Rig::new(api).await;
            let reply = rig.own(vec![call("a", "functions.shell", broken)]);
            let history = rig.sent_history(rig.request(round(reply, 1, Outcome::failed("Not JSON.")))).await;
            let expected = match api {
                Api::OpenaiChat => json!([
                    {"role": "assistant", "content": null, "tool_calls":
                        [{"id": "a", "type": "function", "function": {"name": "functions_shell", "arguments": "{}"}}]},
                    {"role": "tool", "tool_call_id": "a", "content": "Not JSON."},
                ]),
                Api::OpenaiResponses => json!([
                    {"type": "function_call", "call_id": "a", "name": "functions_shell", "arguments": "{}"},
                    {"type": "function_call_output", "call_id": "a", "output": "Not JSON."},
                ]),
                Api::Anthropic => json!([
                    {"role": "assistant", "content": [{"type": "tool_use", "id": "a", "name": "functions_shell", "input": {}}]},
                    {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "a", "is_error": true,
                                                  "content": [{"type": "text", "text": "Not JSON."}]}]},
                ]),
            };
            assert_eq!(json!(history), expected);
        }
    }
}

#[tokio::test]
async fn the_same_call_id_in_every_reply_still_gives_one_result_a_call() {
    for api in APIS {
        let rig = Rig::new(api).await;
        let given = ["call_0", "call_0", "c00000004", ""];
        let rounds =
            (1..).zip(given).flat_map(|(n, id)| round(rig.own(vec![call(id, "clock", "{}")]), n, Outcome::ok("ok")));
        let history = rig.sent_history(rig.request(rounds)).await;
        let expected = vec!["call_0", "c00000002", "c00000004", "c00000004x"];
        assert_eq!(ids(&history), (expected.clone(), expected));
    }
}

#[tokio::test]
async fn an_id_that_is_invalid_elsewhere_goes_back_only_to_its_model() {
    let own = Rig::new(Api::OpenaiChat).await;
    let reply = own.own(vec![call("functions.clock:0", "clock", "{}"), call(&"x".repeat(65), "clock", "{}")]);
    assert_eq!(ids(&own.sent_history(own.request(ok_round(reply.clone()))).await).0[0], "functions.clock:0");
    for api in APIS {
        let rig = Rig::named("other", api).await;
        assert_eq!(ids(&rig.sent_history(rig.request(ok_round(reply.clone()))).await).0, ["c00000001", "c00000002"]);
    }
}

#[tokio::test]
async fn empty_text_and_empty_replies_are_never_sent_empty() {
    for api in APIS {
        let rig = Rig::new(api).await;
        let only_reasoning = Part::Opaque { value: json!({"type": "thinking", "signature": "S"}) };
        let replies = [vec![], vec![only_reasoning], vec![Part::text(" \n"), call("a", "clock", "{}")]];
        let rounds = replies.into_iter().flat_map(|parts| round(rig.own(parts), 1, Outcome::ok("")));
        let mut request = rig.request(rounds.chain([Entry::User(String::new())]));
        Arc::make_mut(&mut request.profile).system.clear();
        let raw = rig.sent(request).await.raw;
        assert_eq!(raw.matches("(empty)").count(), 4, "{raw}");
        for forbidden in ["\"\"", "[]", r#"" \n""#, "thinking", "system"] {
            assert!(!raw.contains(forbidden), "{forbidden} in {raw}");
        }
    }
}

#[tokio::test]
async fn examples_are_earlier_exchanges_with_ids_of_their_own() {
    for api in APIS {
        let rig = Rig::new(api).await;
        let example_call =
            ExampleCall { tool: "shell".into(), arguments: json!({"command": "ls"}), result: "RESULT".into() };
        let example = Example { task: "TASK".into(), calls: vec![example_call], answer: "ANSWER".into() };
        let mut request = rig.request(ok_round(rig.own(vec![call("e00000001", "clock", "{}")])));
        Arc::make_mut(&mut request.profile).examples = vec![example.clone(), example];
        let expected = vec!["e00000001", "e00000002", "c00000001"];
        assert_eq!(ids(&rig.sent_history(request).await), (expected.clone(), expected));
        let raw = &rig.received()[0].raw;
        assert!(["Be brief.", "TASK", "RESULT", "ANSWER", "Do it."].map(|text| raw.find(text).unwrap()).is_sorted());
    }
}

/// Two calls whose results each refer to one image whose bytes are there and one whose bytes are not.
fn with_images(rig: &Rig) -> ModelRequest {
    let blob = |bytes| Blob { hash: Hash::of(bytes), media_type: "image/png".into(), size_bytes: 3 };
    let outcome = Outcome { media: vec![blob("png"), blob("old")], ..Outcome::ok("Seen.") };
    let mut request = rig.request(round(rig.own(vec![call("a", "clock", "{}"), call("b", "clock", "{}")]), 1, outcome));
    request.media.insert(Hash::of("png"), "png".into());
    request
}

#[tokio::test]
async fn images_go_in_results_or_for_chat_after_them() {
    let (text, url) = ("Seen.\n[image/png of 3 bytes, not shown]", "data:image/png;base64,cG5n");
    for api in APIS {
        let rig = Rig::new(api).await;
        let history = rig.sent_history(with_images(&rig)).await;
        match api {
            Api::OpenaiChat => {
                let roles: Vec<_> = history.iter().map(|message| &message["role"]).collect();
                assert_eq!(roles, ["assistant", "tool", "tool", "user"]);
                assert_eq!(history[1]["content"], text);
                assert_eq!(history[3]["content"][3], json!({"type": "image_url", "image_url": {"url": url}}));
            }
            Api::OpenaiResponses => {
                let output = json!([{"type": "input_text", "text": text}, {"type": "input_image", "image_url": url}]);
                assert_eq!(history[2]["output"], output);
            }
            Api::Anthropic => {
                let source = json!({"type": "base64", "media_type": "image/png", "data": "cG5n"});
                let content = json!([{"type": "text", "text": text}, {"type": "image", "source": source}]);
                assert_eq!(history[1]["content"][1]["content"], content);
            }
        }
    }
}

#[tokio::test]
async fn a_model_that_takes_no_images_gets_them_in_words() {
    let rig = Rig::new(Api::OpenaiChat).await;
    let refusal = Answer::json(500, json!({"error": {"message": "image input is not supported"}}));
    let reply = rig.will(refusal).ask(with_images(&rig)).await.unwrap();
    assert!(reply.warning.unwrap().contains("image input is not supported"));
    let had_images: Vec<_> = rig.received().iter().map(|received| received.raw.contains("base64")).collect();
    assert_eq!(had_images, [true, false]);

    let refusal = Answer::json(400, json!({"error": {"message": "Output of tool call should be 'Input text'"}}));
    rig.will(refusal.clone()).will(refusal).ask(with_images(&rig)).await.unwrap_err();
    assert_eq!(rig.received().len(), 4);
}

#[tokio::test]
async fn a_longer_conversation_starts_with_the_bytes_of_the_shorter() {
    for api in APIS {
        let rig = Rig::new(api).await;
        let mut request = with_images(&rig);
        let mut earlier = without_breakpoints(&rig.sent(request.clone()).await.raw);
        for (n, parts) in
            (3..).zip([vec![call("a", "shell", "{")], vec![], vec![Part::text("Hi"), call("", "clock", "{}")]])
        {
            request.conversation.extend(round(rig.own(parts), n, Outcome::ok("ok")).into_iter().map(Arc::new));
            let later = without_breakpoints(&rig.sent(request.clone()).await.raw);
            assert!(later.len() > earlier.len() && later.starts_with(earlier.strip_suffix("]}").unwrap()));
            earlier = later;
        }
    }
}

#[tokio::test]
async fn a_request_that_follows_others_is_the_same_as_one_encoded_afresh() {
    for api in APIS {
        let (rig, mut random) = (Rig::new(api).await, fastrand::Rng::with_seed(1));
        let mut request = with_images(&rig);
        let [results, own_model] = [request.conversation[2].clone(), request.conversation[1].clone()];
        let opaque = |value| Part::Opaque { value };
        for number in 0..60 {
            let (id, hosted) = (["a", "b", ""][random.usize(..3)], format!("s{}", random.usize(..3)));
            match random.usize(..9) {
                0 => request.conversation.extend([own_model.clone(), results.clone()]),
                1 => request.conversation.push_back(Entry::User(format!("News {number}.")).into()),
                2 => {
                    _ = request
                        .media
                        .remove(&Hash::of("png"))
                        .or_else(|| request.media.insert(Hash::of("png"), "png".into()))
                }
                3 => request.calls_allowed ^= true,
                4 if random.bool() => request.model = "local/another".into(),
                4 => request.model = rig.request([]).model,
                5 => request.conversation.truncate(
                    request.conversation.iter().rposition(|entry| matches!(**entry, Entry::Reply { .. })).unwrap_or(1),
                ),
                kind => {
                    let block = match kind {
                        6 => json!({"type": "server_tool_use", "id": hosted}),
                        _ => json!({"type": "web_search_tool_result", "tool_use_id": hosted}),
                    };
                    let reply = rig.own(vec![opaque(block), call(id, "clock", "{}")]);
                    request
                        .conversation
                        .extend(round(reply, number + 10, Outcome::ok("Noon.")).into_iter().map(Arc::new));
                }
            }
            let afresh = rig.sent(ModelRequest { memo: Default::default(), ..request.clone() }).await.raw;
            assert_eq!(rig.sent(request.clone()).await.raw, afresh, "{api:?}, change {number}");
        }
    }
}

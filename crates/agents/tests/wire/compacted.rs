//! A compaction takes the opaque parts out of the replies that it keeps.

use abide_agents::Api;
use abide_core::Part;
use serde_json::{Value, json};

use crate::rig::{Rig, ok_round};
use crate::streams::{anthropic, chat, responses};

async fn compacted(api: Api, stream: String) -> Vec<Value> {
    let rig = Rig::new(api).await;
    let mut reply = rig.reply_to(stream).await;
    let count = reply.parts.len();
    reply.parts.retain(|part| !matches!(part, Part::Opaque { .. }));
    assert!(reply.parts.len() < count);
    rig.sent_history(rig.request(ok_round(reply))).await
}

#[tokio::test]
async fn responses_items_lose_the_ids_that_tie_them_to_dropped_reasoning() {
    let items = [
        json!({"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "E"}),
        json!({"type": "message", "id": "msg_1", "phase": "commentary", "content": [{"type": "output_text", "text": "Hi"}]}),
        json!({"type": "function_call", "id": "fc_1", "call_id": "a", "name": "clock", "arguments": "{}"}),
    ];
    let history = compacted(Api::OpenaiResponses, responses(&items, json!({"status": "completed"}))).await;
    assert!(history.iter().all(|item| item.get("id").is_none()), "{history:?}");
    assert_eq!([&history[0]["phase"], &history[1]["call_id"], &history[2]["call_id"]], ["commentary", "a", "a"]);
}

#[tokio::test]
async fn anthropics_blocks_refer_to_nothing_that_was_dropped() {
    let blocks = [
        json!({"type": "thinking", "thinking": "Hm.", "signature": "S"}),
        json!({"type": "server_tool_use", "id": "s1", "name": "code_execution", "input": {}}),
        json!({"type": "text", "text": "Hi", "citations": [{"encrypted_index": "E"}]}),
        json!({"type": "tool_use", "id": "a", "name": "clock", "input": {}, "caller": {"tool_id": "s1"}}),
    ];
    let history = compacted(Api::Anthropic, anthropic(&blocks.map(|block| (block, vec![])), "tool_use")).await;
    let call = json!({"type": "tool_use", "id": "a", "name": "clock", "input": {}});
    assert_eq!(history[0]["content"], json!([{"type": "text", "text": "Hi"}, call]));
    assert_eq!(history[1]["content"][0]["tool_use_id"], "a");
}

#[tokio::test]
async fn a_reply_that_was_only_thinking_is_not_sent_empty() {
    let thinking = json!({"type": "thinking", "thinking": "Hm.", "signature": "S"});
    let history = compacted(Api::Anthropic, anthropic(&[(thinking, vec![])], "end_turn")).await;
    assert_eq!(history[0]["content"], json!([{"type": "text", "text": "(empty)"}]));
}

#[tokio::test]
async fn chat_calls_keep_their_signatures() {
    let signed = json!({"id": "a", "type": "function", "function": {"name": "clock", "arguments": "{}"},
                        "extra_content": {"google": {"thought_signature": "S"}}});
    let stream = chat([json!({"reasoning_content": "Hm."}), json!({"tool_calls": [signed]})], "stop");
    let history = compacted(Api::OpenaiChat, stream).await;
    assert_eq!(history[0], json!({"role": "assistant", "content": null, "tool_calls": [signed]}));
    assert_eq!(history[1]["tool_call_id"], "a");
}

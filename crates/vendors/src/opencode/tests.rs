//! One test for each quirk. The messages have the shape that opencode 1.19.5 gives them.

use std::collections::HashMap;

use abide_core::{FailureKind, Happening, Instruction, PromptId};
use jiff::Timestamp;
use serde_json::{Value, from_value, json};

use super::place::{Answer, Place, Verdict};
use super::thread::{Pages, Thread};
use super::wire::{Message, Request, Stamp};
use super::{Happenings, calls, failure, launch, open};
use crate::driver::Setting;

fn user(at: i64, kind: &str) -> Value {
    json!({"info": {"id": format!("m{at}"), "role": "user", "time": {"created": at}, "summary": {"diffs": []}},
        "parts": [{"id": format!("p{at}"), "type": kind}]})
}

fn running(at: i64, parent: i64, parts: Value) -> Value {
    json!({"info": {"id": format!("m{at}"), "role": "assistant", "parentID": format!("m{parent}"),
        "time": {"created": at}}, "parts": parts})
}

fn finished(at: i64, parent: i64, parts: Value) -> Value {
    let mut reply = with(running(at, parent, parts), "finish", json!("stop"));
    reply["info"]["time"]["completed"] = at.into();
    with(reply, "tokens", json!({"input": 10, "output": 2, "reasoning": 1, "cache": {"read": 5, "write": 0}}))
}

fn with(mut message: Value, field: &str, value: Value) -> Value {
    message["info"][field] = value;
    message
}

fn text(words: &str) -> Value {
    json!({"id": words, "type": "text", "text": words, "time": {"start": 1, "end": 2}})
}

fn tool(name: &str, state: Value) -> Value {
    json!({"id": name, "type": "tool", "tool": name, "callID": "call_0", "state": state})
}

fn messages(list: &[Value]) -> Vec<Message> {
    from_value(list.into()).expect("messages")
}

/// A place whose first prompt is taken.
fn prompted() -> Place {
    let mut place = Place { thread: Thread::new("main", Stamp::default()), ..Place::default() };
    place.tell(Instruction::Prompt { prompt: PromptId(1), text: "go".into() }, &mut Vec::new());
    place.take(&mut Vec::new());
    place
}

/// The place goes through its journaled form, as it does at each step.
fn review(place: &mut Place, statuses: Value, pages: &Pages) -> (Verdict, Vec<String>) {
    let mut out = Happenings::new();
    let verdict = place.review(&from_value(statuses).expect("statuses"), pages, Timestamp::UNIX_EPOCH, &mut out);
    *place = from_value(json!(place)).expect("a place");
    let brief = |happening| match happening {
        Happening::Said { text, subagent: None } => format!("said {text}"),
        Happening::Said { text, subagent: Some(name) } => format!("{name} said {text}"),
        Happening::Called(call) => format!("called {}", call.tool),
        Happening::Returned { call, .. } => format!("returned {call}"),
        Happening::Spent(usage) => format!("spent {}+{}", usage.input_tokens, usage.output_tokens),
        Happening::SubagentBegan { task, .. } => format!("began {task}"),
        Happening::SubagentEnded { failed, report, .. } => format!("ended {failed} {report}"),
        other => format!("{other:?}"),
    };
    (verdict, out.into_iter().map(brief).collect())
}

fn idle(place: &mut Place, list: &[Value]) -> (Verdict, Vec<String>) {
    review(place, json!({}), &HashMap::from([(None, messages(list))]))
}

fn busy(place: &mut Place, list: &[Value]) -> Vec<String> {
    review(place, json!({"main": {"type": "busy"}}), &HashMap::from([(None, messages(list))])).1
}

#[test]
fn idle_twice_ends_the_turn_once_and_only_when_its_reply_is_closed() {
    let mut place = prompted();
    assert_eq!(idle(&mut place, &[user(1, "text")]).0, Verdict::Unanswered("m1".into()));
    assert_eq!(idle(&mut place, &[user(1, "text"), running(2, 1, json!([]))]).0, Verdict::Closing);
    let list = [user(1, "text"), finished(2, 1, json!([text("hi")]))];
    assert_eq!(idle(&mut place, &list), (Verdict::Over(Ok(())), vec!["said hi".into(), "spent 15+3".into()]));
    place.end_turn(Ok(()));
    assert_eq!(idle(&mut place, &list), (Verdict::Working, vec![]));
}

#[test]
fn reading_a_reply_again_reports_only_what_is_new_and_the_place_does_not_grow() {
    let mut place = prompted();
    let parts = |status| json!([text("look"), tool("bash", json!({"status": status}))]);
    assert_eq!(busy(&mut place, &[running(2, 1, parts("pending"))]), ["said look"]);
    assert_eq!(busy(&mut place, &[running(2, 1, parts("running"))]), ["called shell"]);
    assert_eq!(busy(&mut place, &[running(2, 1, parts("running"))]), [""; 0]);
    assert_eq!(busy(&mut place, &[running(2, 1, parts("completed"))]), ["returned bash"]);
    assert_eq!(busy(&mut place, &[finished(2, 1, parts("completed"))]), ["spent 15+3"]);
    assert_eq!(place.thread, Thread::new("main", Stamp(2, "m2".into())));
}

#[test]
fn old_messages_are_not_reported_nor_a_call_that_a_kill_left_running() {
    let mut place = Place { thread: Thread::new("main", Stamp(3, "m3".into())), ..prompted() };
    let cut = running(3, 1, json!([tool("bash", json!({"status": "running"}))]));
    let list = [finished(2, 1, json!([text("old")])), cut, user(4, "text"), finished(5, 4, json!([text("new")]))];
    assert_eq!(idle(&mut place, &list), (Verdict::Over(Ok(())), vec!["said new".into(), "spent 15+3".into()]));
}

#[test]
fn a_message_that_came_as_the_turn_ended_is_still_to_be_answered() {
    let list = [user(1, "text"), user(2, "text"), finished(3, 1, json!([]))];
    assert_eq!(idle(&mut prompted(), &list).0, Verdict::Unanswered("m2".into()));
}

#[test]
fn a_usage_limit_ends_the_turn_that_opencode_keeps_open_but_a_short_retry_only_warns() {
    let retry = |next: i64| json!({"child": {"type": "retry", "message": "slow down", "next": next}, "main": {}});
    let mut place = prompted();
    assert_eq!(review(&mut place, retry(2000), &Pages::new()).1.len(), 1);
    assert_eq!(review(&mut place, retry(2000), &Pages::new()), (Verdict::Working, vec![]));
    let Verdict::Over(Err(failure)) = review(&mut place, retry(3_600_000), &Pages::new()).0 else { panic!() };
    assert_eq!((failure.kind, failure.retry_at), (FailureKind::Limited, Timestamp::from_second(3600).ok()));
}

#[test]
fn a_cut_compaction_is_removed_so_that_the_next_message_is_answered() {
    let summary = |reply| with(reply, "summary", json!(true));
    let start = [finished(2, 1, json!([])), user(3, "compaction")];
    let cut = [&start[..], &[summary(running(4, 3, json!([]))), user(5, "text")]].concat();
    assert_eq!(open::cut_compaction(&messages(&cut)), ["m4", "m3"]);
    let whole = [&start[..], &[summary(finished(4, 3, json!([])))]].concat();
    assert_eq!(open::cut_compaction(&messages(&whole)), [""; 0]);
}

#[test]
fn its_own_continuation_after_a_compaction_is_part_of_the_turn_and_the_summary_is_no_answer() {
    let mut place = prompted();
    let summary = with(finished(4, 3, json!([text("summary")])), "summary", json!(true));
    let (verdict, out) = idle(&mut place, &[user(3, "compaction"), summary.clone(), user(5, "text")]);
    assert_eq!((verdict, out), (Verdict::Unanswered("m5".into()), vec!["Compacted".into(), "spent 15+3".into()]));
    assert_eq!(idle(&mut place, &[summary, user(5, "text"), finished(6, 5, json!([]))]).0, Verdict::Over(Ok(())));
}

#[test]
fn a_prompt_waits_for_the_end_of_a_requested_compaction() {
    let (mut place, mut out) = (Place::default(), Vec::new());
    place.tell(Instruction::Compact { prompt: PromptId(1), hint: String::new() }, &mut out);
    place.tell(Instruction::Prompt { prompt: PromptId(2), text: "next".into() }, &mut out);
    place.take(&mut out);
    assert_eq!(place.next_to_send(), None);
    place.end_turn(Ok(()));
    assert_eq!(place.next_to_send().map(|next| next.prompt), Some(PromptId(2)));
}

#[test]
fn a_child_session_is_a_subagent_with_its_own_words_and_usage() {
    let mut place = prompted();
    let pages = |status| {
        let state = json!({"status": status, "input": {"description": "dig"}, "metadata": {"sessionId": "child"},
            "time": {"start": 5}, "output": "<task id=\"child\">\n<task_result>\nfound\n</task_result>\n</task>"});
        let child = [finished(3, 2, json!([text("an earlier task")])), finished(7, 6, json!([text("found")]))];
        let main = [running(4, 1, json!([tool("task", state)]))];
        HashMap::from([(None, messages(&main)), (Some("task".into()), messages(&child))])
    };
    let out = review(&mut place, json!({}), &pages("running")).1;
    assert_eq!(out, ["called task", "began dig", "task said found", "spent 15+3"]);
    assert_eq!(place.thread.subagent("child"), Some("task"));
    assert_eq!(review(&mut place, json!({}), &pages("completed")).1, ["ended false found", "returned task"]);
    assert_eq!(review(&mut place, json!({}), &pages("completed")).1, [""; 0]);
}

#[test]
fn a_refusal_waits_for_the_other_answers_since_it_refuses_all_that_is_pending() {
    let request = |id| json!({"id": id, "sessionID": "main", "permission": "bash"});
    let pending: Vec<Request> = from_value(json!([request("a"), request("b"), request("c")])).expect("requests");
    let mut place = prompted();
    place.asked.extend([("a".into(), Answer::Refused("no".into())), ("b".into(), Answer::Refused("never".into()))]);
    assert_eq!(place.replies(&pending), []);
    place.asked.insert("c".into(), Answer::Allowed);
    assert_eq!(place.replies(&pending), [("c", None), ("a", Some("no\nnever".into()))]);
}

#[test]
fn calls_get_abides_names_and_a_stray_argument_cannot_pass_for_the_real_one() {
    let call = |name, input| {
        let part = from_value(tool(name, json!({"input": input}))).expect("a part");
        let call = calls::call(&part, None, &["my".into(), "my_db".into()]);
        json!([call.tool, call.arguments])
    };
    assert_eq!(call("bash", json!({"command": "true; > a", "cwd": "x"})), json!(["shell", {"command": "> a"}]));
    assert_eq!(call("read", json!({"filePath": "/a", "path": "b"})), json!(["read_file", {"path": "/a"}]));
    assert_eq!(call("my_db_query", json!({})), json!(["my_db__query", {}]));
    let patch = "*** Begin Patch\n*** Update File: a\n*** Move to: b\n+*** Add File: no\n*** Delete File: c\n";
    let expected = json!(["edit_file", {"patch": patch, "path": "a", "paths": ["a", "b", "c"]}]);
    assert_eq!(call("apply_patch", json!({"patchText": patch})), expected);
}

#[test]
fn a_missing_login_or_model_says_how_to_log_in() {
    let listed = json!({"providers": [{"id": "mock", "models": {"a/b": {}}}]});
    assert_eq!(open::check_model(&listed, Some("mock/a/b")), Ok(()));
    let refused = failure::of_reply(&json!({"name": "APIError", "data": {"message": "bad key", "statusCode": 401}}));
    for result in [open::check_model(&listed, Some("mock/c")), open::check_model(&json!({}), None), Err(refused)] {
        let failure = result.expect_err("no model");
        assert_eq!(failure.kind, FailureKind::Setting);
        assert!(failure.message.contains("opencode auth login"), "{failure:?}");
    }
}

#[test]
fn a_server_that_would_not_ask_is_refused() {
    let rule = |permission, action| json!({"permission": permission, "pattern": "*", "action": action});
    let check = |rules: &[Value]| open::check_plugin(&[json!({"permission": rules})]).is_ok();
    assert!(check(&[rule("*", "allow"), rule("**", "ask"), rule("external_directory", "allow")]));
    assert!(!check(&[rule("*", "allow")]));
    assert!(!check(&[rule("**", "ask"), rule("bash", "allow")]));
}

#[test]
fn the_users_own_config_content_is_added_to_and_the_password_is_no_argument() {
    let home = tempfile::tempdir().expect("a folder");
    let launch = |content: &str| {
        let env = [("OPENCODE_CONFIG_CONTENT".to_owned(), content.to_owned())];
        launch::launch(None, false, None, &Setting { user_home: home.path(), env: &env, secret: "hush" })
    };
    let launched = launch(r#"{"model": "mock/m", "plugin": ["theirs"]}"#).expect("a launch");
    let env: HashMap<_, _> = launched.env.into_iter().collect();
    let config: Value = serde_json::from_str(&env["OPENCODE_CONFIG_CONTENT"]).expect("JSON");
    assert_eq!((&config["model"], &config["plugin"][0]), (&json!("mock/m"), &json!("theirs")));
    assert_eq!(config["plugin"][1][1]["textOnly"], false);
    assert_eq!(env["OPENCODE_SERVER_PASSWORD"], "hush");
    assert!(!launched.arguments.concat().contains("hush"));
    assert!(launch("{ // mine\n}").is_err_and(|error| error.contains("OPENCODE_CONFIG_CONTENT")));
}

#[test]
fn a_command_that_an_interrupt_cuts_has_no_result() {
    for (exit, expected) in [(json!(null), &[][..]), (json!(0), &["returned bash"])] {
        let mut place = prompted();
        let reply = |state| [running(2, 1, json!([tool("bash", state)]))];
        busy(&mut place, &reply(json!({"status": "running"})));
        place.tell(Instruction::Interrupt, &mut Vec::new());
        assert_eq!(busy(&mut place, &reply(json!({"status": "completed", "metadata": {"exit": exit}}))), expected);
    }
}

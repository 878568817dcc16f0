//! `abide mcp`, over its stdin and stdout.

use std::io::{BufRead, BufReader, Lines, Write};
use std::os::unix::net::UnixStream;
use std::process::{Child, ChildStdout, Stdio};

use crate::children::{jobs_of, team, workers_reach};
use crate::rig::*;

struct Peer {
    child: Child,
    lines: Lines<BufReader<ChildStdout>>,
    last_id: u64,
}

impl Peer {
    fn new(rig: &Rig, arguments: &[&str]) -> Self {
        let mut command = rig.program(env!("CARGO_BIN_EXE_abide"), &["mcp"]);
        let mut child = command.args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        Self { lines: BufReader::new(child.stdout.take().unwrap()).lines(), child, last_id: 0 }
    }

    fn write(&mut self, line: impl std::fmt::Display) {
        self.child.stdin.as_mut().unwrap().write_all(format!("{line}\n").as_bytes()).unwrap();
    }

    fn read(&mut self) -> Value {
        serde_json::from_str(&self.lines.next().unwrap().unwrap()).unwrap()
    }

    fn send(&mut self, method: &str, params: Value) {
        self.last_id += 1;
        self.write(json!({"jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params}));
    }

    fn ask(&mut self, method: &str, params: Value) -> Value {
        self.send(method, params);
        let answer = self.read();
        assert_eq!(answer["id"], self.last_id, "{answer}");
        answer
    }

    fn begin(&mut self, tool: &str, arguments: Value) {
        self.send("tools/call", json!({"name": tool, "arguments": arguments}));
    }

    #[track_caller]
    fn result(&mut self, failed: bool) -> String {
        let answer = self.read();
        assert_eq!((&answer["id"], &answer["result"]["isError"]), (&json!(self.last_id), &json!(failed)), "{answer}");
        str(&answer["result"]["content"][0]["text"]).to_owned()
    }

    #[track_caller]
    fn call(&mut self, tool: &str, arguments: Value) -> Value {
        self.begin(tool, arguments);
        let text = self.result(false);
        serde_json::from_str(&text).unwrap_or(text.into())
    }

    #[track_caller]
    fn refused(&mut self, tool: &str, arguments: Value) -> String {
        self.begin(tool, arguments);
        self.result(true)
    }

    fn cancel(&mut self) {
        let params = json!({"requestId": self.last_id});
        self.write(json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": params}));
    }

    fn tools(&mut self) -> Vec<String> {
        let listed = self.ask("tools/list", json!({}));
        listed["result"]["tools"].as_array().unwrap().iter().map(|tool| str(&tool["name"]).to_owned()).collect()
    }
}

#[test]
fn it_keeps_to_the_protocol_whatever_it_is_sent() {
    let rig = Rig::new();
    let mut peer = Peer::new(&rig, &[]);
    for (asked, agreed) in [("2024-11-05", "2024-11-05"), ("1999-01-01", "2025-11-25")] {
        assert_eq!(peer.ask("initialize", json!({"protocolVersion": asked}))["result"]["protocolVersion"], agreed);
    }
    peer.write("{\"jsonrpc\": \"2.0\", \"method\": \"notifications/initialized\"}\r\n");
    assert_eq!(peer.tools(), ["start", "status", "message", "pause", "resume"]);
    assert_eq!(peer.ask("resources/list", json!({}))["error"]["code"], -32601);
    for params in [json!({"name": "approve"}), json!({"name": "start", "arguments": 1}), json!(1)] {
        assert_eq!(peer.ask("tools/call", params)["error"]["code"], -32602);
    }
    let long = " ".repeat(17 << 20) + "1";
    for (line, code) in
        [("{cut", -32700), ("[]", -32600), (r#"{"id": null, "method": "ping"}"#, -32600), (&long, -32600)]
    {
        peer.write(line);
        assert_eq!(peer.read()["error"]["code"], code);
    }
    peer.write(json!([{"jsonrpc": "2.0", "id": "a", "method": "ping"}, {"jsonrpc": "2.0", "method": "unknown"}]));
    assert_eq!(peer.read(), json!([{"jsonrpc": "2.0", "id": "a", "result": {}}]));
    has(peer.refused("start", json!({"task": "Work.", "ask": "never"})), "unknown field `ask`");
    has(peer.refused("start", json!({"task": "Work.", "dir": ".."})), "is outside");
    has(peer.refused("status", json!({"job": "../settings"})), "there is no job");
    drop(peer.child.stdin.take());
    assert!(peer.lines.next().is_none() && peer.child.wait().unwrap().success());
    assert_eq!(rig.server_info(), Value::Null, "none of that needs a server");
    has(rig.wrong(&["mcp", "--dir", "absent"]), "is not a folder");
}

#[test]
fn an_agent_hands_off_work_and_a_later_process_gets_the_answer() {
    let mut rig = Rig::new();
    team(&mut rig, vec![text("Never.")], vec![shell(SLOW), text("THE-ANSWER")]);
    let (mut peer, start) = (Peer::new(&rig, &[]), json!({"task": "Work.", "agent": "worker", "key": "one"}));
    let job = str(&peer.call("start", start.clone())["job"]).to_owned();
    rig.awaits_effects(1);
    assert_eq!(peer.call("status", json!({"job": job, "wait_s": 0.01}))["status"], "running");
    peer.begin("status", json!({"job": job, "wait_s": 1e99}));
    peer.cancel();
    peer.call("message", json!({"job": job, "text": "THE-MESSAGE"}));

    let mut later = Peer::new(&rig, &["--agent", "default"]);
    later.begin("status", json!({"job": job, "wait_s": 50}));
    rig.ok(&["restart"]);
    rig.go();
    later.result(false);
    until("it answers", || later.call("status", json!({"job": job, "wait_s": 50}))["answer"] == "THE-ANSWER");
    assert_eq!(later.call("start", start)["job"], job);
    assert_eq!(peer.ask("ping", json!({}))["result"], json!({}), "the cancelled call has no answer");
    assert_eq!((jobs_of(&rig, "worker").len(), rig.effects().len()), (1, 1));
    has(rig.model.told(), "[Message from agent default (abide mcp)]\nTHE-MESSAGE");
    has(rig.ok(&["show", &job]), "agent default (abide mcp)");
}

#[test]
fn the_server_holds_an_agent_to_its_rights() {
    let mut rig = Rig::new();
    team(&mut rig, vec![shell(AWAIT_GO)], vec![shell("true")]);
    rig.set("agents.worker.ask", "never");
    rig.set("agents.editor", json!({"model": "local/x", "ask": "changes", "teammates": ["worker"]}));
    rig.set("agents.reader", json!({"model": "local/x", "tools": ["start_jobs"], "rules": {"deny": ["start_jobs"]}}));
    rig.set("signals.max_per_root", 3);
    rig.start();
    let owners = rig.submit();
    let mut peer = Peer::new(&rig, &["--agent", "editor"]);
    has(peer.refused("start", json!({"task": "Work.", "agent": "default"})), "teammates, who are: worker");
    let job = str(&peer.call("start", json!({"task": "Work.", "agent": "worker"}))["job"]).to_owned();
    rig.reaches(&job, "needs_approval");
    has(str(&peer.call("status", json!({"job": job, "wait_s": 50}))["note"]), "Only a person");
    assert_eq!(rig.get("/inbox")["jobs"][0]["id"], job);
    let listed = peer.call("status", json!({}));
    assert_eq!((listed["jobs"].as_array().unwrap().len(), &listed["agents"][0]["name"]), (1, &json!("worker")));

    peer.call("pause", json!({"job": job, "reason": "a deploy"}));
    rig.reaches(&job, "paused");
    peer.call("message", json!({"job": job, "text": "Go on."}));
    peer.call("pause", json!({"job": job}));
    rig.reaches(&job, "paused");
    has(peer.refused("resume", json!({"job": job})), "signals.max_per_root");
    has(peer.refused("message", json!({"job": job, "text": "Go on."})), "signals.max_per_root");
    for kind in ["pause_requested", "resumed"] {
        assert_eq!(rig.events(&job, kind)[0]["by"], json!({"type": "mcp", "agent": "editor"}));
    }

    for tool in ["status", "pause", "resume"] {
        has(peer.refused(tool, json!({"job": owners})), "signals.allow_agents");
    }
    has(peer.refused("message", json!({"job": owners, "text": "Stop."})), "signals.allow_agents");
    has(Peer::new(&rig, &[]).refused("status", json!({"job": job})), "signals.allow_agents");
    rig.set("signals.allow_agents", ["*"]);
    peer.call("pause", json!({"job": owners}));
    rig.reaches(&owners, "paused");
    let mut reader = Peer::new(&rig, &["--agent", "reader"]);
    has(reader.refused("start", json!({"task": "Work."})), "needs the tool `start_jobs`");
    has(reader.refused("resume", json!({"job": owners})), "needs the tool `signal`");
    peer.call("resume", json!({"job": owners}));
    has(Peer::new(&rig, &["--agent", "nobody"]).refused("status", json!({})), "no agent `nobody`");
}

/// A scripted ACP program, whose turns last until the test has made the file `go`.
const PROGRAM: &str = r#"
    read -r line; echo '{"id": 1, "result": {"protocolVersion": 1}}'
    read -r line; printf %s "$line" > session; echo '{"id": 2, "result": {"sessionId": "s"}}'
    id=2
    while read -r line; do
        id=$((id + 1)); printf '%s\n' "$line" >> prompts
        echo '{"method": "session/update", "params": {"sessionId": "s", "update": {"sessionUpdate": "agent_message_chunk",' \
             '"content": {"type": "text", "text": "Said."}}}}'
        while [ ! -e go ]; do sleep 0.05; done
        echo '{"id": '$id', "result": {"stopReason": "end_turn"}}'
    done
"#;

#[test]
fn a_vendor_jobs_pass_is_good_for_its_own_calls_and_each_has_its_effect_once() {
    let (mut rig, gate) = (Rig::new(), Gate::default());
    team(&mut rig, vec![shell(AWAIT_GO)], vec![gate.before(text("THE-REPORT"))]);
    let rules = json!({"ask": ["start_jobs"]});
    rig.set(
        "agents.coder",
        json!({"vendor": "acp", "command": ["sh", "-c", PROGRAM], "sandbox": "off", "rules": rules}),
    );
    rig.start();
    let (job, other) = (rig.submit_with(json!({"agent": "coder"})), rig.submit());
    until("the program has its task", || !rig.read("prompts").is_empty());
    let session: Value = serde_json::from_str(&rig.read("session")).unwrap();
    let file = str(&session["params"]["mcpServers"][0]["args"][2]).to_owned();
    let mut peer = Peer::new(&rig, &["--pass", &file]);
    assert_eq!(peer.tools(), ["signal", "start_jobs"]);
    has(peer.refused("signal", json!({"action": "pause", "job": other})), "signals.allow_agents");
    let pass: Value = serde_json::from_slice(&std::fs::read(&file).unwrap()).unwrap();
    let token = str(&pass["bearer"]["token"]);
    assert_eq!(rig.send(rig.anonymous("GET", "/api/v1/jobs").bearer_auth(token)).0, 401);
    for (true_part, other_part) in [(token, "wrong"), (&job, &other)] {
        rig.write("copy", pass.to_string().replace(true_part, other_part));
        has(Peer::new(&rig, &["--pass", "copy"]).refused("signal", json!({"action": "list"})), "the pass is not");
    }

    let split = json!({"jobs": [{"agent": "worker", "task": format!("Work with {token}.")}]});
    peer.begin("start_jobs", split.clone());
    rig.reaches(&job, "needs_approval");
    peer.cancel();
    rig.reaches(&job, "running");
    peer.begin("start_jobs", split);
    let held = rig.reaches(&job, "needs_approval");
    rig.restart();
    rig.ok(&["approve", str(&held["approvals"][0]["id"])]);
    has(peer.result(false), "Started 1 job");
    gate.awaits(1);

    // What `abide mcp` sends if the server dies between the call's effect and its answer.
    rig.restart();
    let mut socket = UnixStream::connect(rig.home.join("mcp/socket")).unwrap();
    writeln!(socket, "{}", json!({"bearer": pass["bearer"], "call": rig.events(&job, "vendor_sent")[2]})).unwrap();
    has(BufReader::new(&socket).lines().next().unwrap().unwrap(), "Started 1 job");
    has(str(&peer.call("signal", json!({"action": "list"}))), "running (worker)");
    rig.go();
    has(str(&rig.reaches(&job, "waiting")["reason"]), "1 of its 1 job");
    gate.open();
    rig.reaches(&job, "done");
    workers_reach(&rig, &["done"]);
    has(rig.read("prompts"), "THE-REPORT");
    assert_eq!(rig.events(&job, "vendor_sent").len(), 4);
    lacks(rig.ok(&["log", &job, "--json"]), token);
    peer.refused("signal", json!({"action": "list"}));
}

#[test]
#[ignore = "needs node and the MCP SDK, which scripts/test-extras installs with the filesystem server"]
fn the_official_client_works() {
    const SCRIPT: &str = r#"
        const [, from, command] = process.argv;
        const load = (name) => require("node:module").createRequire(from)(`@modelcontextprotocol/sdk/client/${name}.js`);
        const client = new (load("index").Client)({name: "test", version: "1"});
        const call = async (name, given) => JSON.parse((await client.callTool({name, arguments: given})).content[0].text);
        (async () => {
            await client.connect(new (load("stdio").StdioClientTransport)({command, args: ["mcp"], env: process.env}));
            await client.ping();
            const {tools} = await client.listTools();
            let now = await call("start", {task: "Work."});
            while (!now.answer) now = await call("status", {job: now.job, wait_s: 30});
            console.log(`${tools.length} tools, ${now.answer}`);
            await client.close();
        })();
    "#;
    let beside = std::env::var("ABIDE_TEST_MCP_FILESYSTEM").expect("scripts/test-extras sets it");
    let (rig, node) = (Rig::new(), which::which("node").unwrap());
    rig.model.script([text("THE-ANSWER")]);
    let mut command = rig.program(node.to_str().unwrap(), &["-e", SCRIPT, &beside, env!("CARGO_BIN_EXE_abide")]);
    let ran = Running::from(&mut command).finish();
    assert_eq!((ran.code, ran.stdout.as_str()), (0, "5 tools, THE-ANSWER\n"), "{ran:?}");
}

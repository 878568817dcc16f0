//! A real llama-server with a real, very small model. It proves the wire formats, not the agent.

use std::path::PathBuf;

use crate::rig::*;

#[test]
#[ignore = "needs llama.cpp and a model: run scripts/test-extras"]
fn a_real_model_completes_a_job_with_a_call_in_every_wire_format() {
    let dir = PathBuf::from(std::env::var_os("ABIDE_TEST_LOCAL_MODEL").expect("scripts/test-extras sets this"));
    let path = |name: &str| dir.join(name).display().to_string();
    let mut rig = Rig::new();
    let (host, port) = (own_address().to_string(), "17411");
    let (model, template) = (path("smol.gguf"), path("tools.jinja"));
    // Its output varies with threads and with what it has cached.
    let steady = ["-t", "1", "-np", "1", "-c", "4096", "--no-cache-prompt"];
    let mut command = rig.program(&path("env/bin/llama-server"), &steady);
    command.args(["-m", &model, "--host", &host, "--port", port, "--jinja", "--chat-template-file", &template]);
    let server = Running::from(&mut command);
    until("llama-server is ready", || server.stderr().contains("listening on"));

    rig.set("providers.llamacpp.base_url", format!("http://{host}:{port}/v1"));
    rig.set("agents.default.system_prompt", "You are a helpful assistant.");
    rig.set("agents.default.tools", ["write_file"]);
    rig.set("agents.default.temperature", 0);
    rig.set("agents.default.max_tokens", 100);
    let call = json!({"tool": "write_file", "arguments": {"path": "a.txt", "content": "hello"}, "result": "Wrote 5 bytes to a.txt."});
    let example = json!({"task": "Write the text \"hello\" to the file a.txt", "calls": [call], "answer": "Done."});
    rig.set("agents.default.examples", [example]);

    for api in ["openai-chat", "openai-responses", "anthropic"] {
        rig.set("providers.llamacpp.api", api);
        let task = "Write the text \"walrus\" to the file out.txt";
        let job: Value = serde_json::from_str(&rig.ok(&["run", "--json", "--model", "llamacpp/smol", task])).unwrap();
        assert_eq!(rig.read("out.txt"), "walrus", "{api}");
        assert_eq!(rig.events(str(&job["id"]), "replied")[0]["reply"]["api"], api);
        println!("{api}: {} step, answer {}, usage {}", job["steps"], job["answer"], job["usage"]);
        std::fs::remove_file(rig.project.join("out.txt")).unwrap();
    }
}

//! Flawed files, and wrong requests.

use super::*;

#[test]
fn a_flawed_file_is_named_with_its_line_and_harms_no_other() {
    let mut rig = Rig::new();
    let good = "\u{feff}[[steps]]\r\nid = 'a'\r\nshell = '''\r\necho \"$N\"\r\n'''\r\nenv.N = '{{ input.n + 1 }}'\r\n\
                [input]\r\nn = 1\r\n";
    define(&rig, "good", good);
    define(&rig, "loop", "[[steps]]\nid = 'a'\nneeds = 'b'\nsleep = '1s'\n[[steps]]\nid = 'b'\nsleep = '1s'\n");
    define(&rig, "huge", &"#\n".repeat(1 << 20));
    define(&rig, "two words", good);
    rig.write("draft.toml", "[[steps]]\nid = 'a'\nprompt = '{{ input.topic }}'\n");

    let all = rig.wrong(&["workflow", "check"]);
    ["loop.toml, line 3", "a needs b needs a", "huge.toml is over 1 MiB", "`two words` cannot name"]
        .iter()
        .for_each(|part| has(&all, part));
    has(rig.ok(&["workflow", "check", "good"]), "good is valid, with 1 step");
    has(rig.ok(&["workflow", "check", "draft.toml"]), "draft is valid");
    has(rig.wrong(&["workflow", "check", "god"]), "did you mean `good`?");
    has(rig.cli(&["doctor"]).stdout, "problem  workflow loop: ");
    assert!(rig.server_info().is_null());

    rig.start();
    has(rig.ok(&["workflow", "list"]), "loop  cannot run");
    assert_eq!(rig.ok(&["workflow", "run", "good", "--input", "n=41"]), "42\n");
    has(rig.wrong(&["workflow", "run", "good", "--input", "n=many"]), "its default is a number");
    has(rig.wrong(&["workflow", "run", "loop"]), "loop.toml, line 3");
    define(&rig, "draft", &rig.read("draft.toml"));
    has(rig.wrong(&["workflow", "run", "draft"]), "needs the input `topic`");

    let start = |name: &str, body: Value| rig.try_post(&format!("/workflows/{name}/runs"), body).0;
    assert_eq!(start("..%2Fabide", json!({"dir": rig.project})), 404);
    assert_eq!(start("loop", json!({"dir": rig.project})), 422);
    assert_eq!(start("good", json!({"dir": rig.project.join("missing")})), 422);
    assert_eq!(start("good", json!({"dir": rig.project, "input": {"n": "x".repeat(1 << 20)}})), 413);
    let keyed = || {
        let request = rig.request("POST", "/workflows/good/runs").header("idempotency-key", "once");
        rig.send(request.json(&json!({"dir": rig.project}))).1["id"].take()
    };
    assert_eq!(keyed(), keyed());
    assert_eq!(runs(&rig, "workflow=good").len(), 2);
    let first = rig.get("/runs?limit=1");
    assert_eq!(runs(&rig, &format!("status=done&after={}", first["next"]))[0]["answer"], "42");
    assert_eq!(rig.get("/jobs")["jobs"], json!([]));
}

//! Runs that a schedule or a webhook starts.

use abide_channels::signature::sign;

use super::*;

#[test]
fn a_schedule_fires_with_its_input_and_never_beside_its_last_run() {
    let mut rig = Rig::new();
    let file = format!(
        "[schedule]\nevery = '1s'\ndir = '{}'\ninput.word = 'tick'\n\
         [[steps]]\nid = 'a'\nshell = 'echo $WORD >> effects'\nenv.WORD = '{{{{ input.word }}}}'\n\
         [[steps]]\nid = 'b'\nwait_signal = 'go'",
        rig.project.display()
    );
    define(&rig, "timed", &file);
    rig.start();
    rig.awaits_effects(1);
    rig.restart();
    let skips = || rig.get("/workflows")["workflows"][0]["schedule"]["skipped"]["times"].as_u64();
    let before = skips();
    until("a time is skipped", || skips() > before);
    let [first] = &runs(&rig, "")[..] else { panic!("a second run began") };
    assert_eq!((str(&first["trigger"]), rig.effects()), ("schedule", vec!["tick".to_owned()]));
    let listed = rig.ok(&["workflow", "list"]);
    ["next: ", str(&first["id"]), "earlier work had not ended"].iter().for_each(|part| has(&listed, part));

    rig.ok(&["pause", "--all"]);
    rig.ok(&["workflow", "cancel", str(&first["id"])]);
    rig.reaches(str(&first["id"]), "stopped");
    has(rig.ok(&["workflow", "list"]), "cannot fire: a `pause --all` is in force");
    assert_eq!(runs(&rig, "").len(), 1);
    rig.ok(&["resume", "--all"]);
    rig.awaits_effects(2);
}

#[test]
fn a_signed_delivery_starts_one_run_however_often_it_comes() {
    const SECRET: &str = "dummy-Secret-0123";
    let mut rig = Rig::new();
    rig.export("HOOK_WORD", SECRET);
    let file = format!(
        "[webhook]\nsecret_env = 'HOOK_WORD'\ndir = '{}'\n\
         [[steps]]\nid = 'a'\nshell = 'echo $REF$HOOK_WORD >> effects; cat leak'\nenv.REF = '{{{{ input.ref }}}}'",
        rig.project.display()
    );
    define(&rig, "push", &file);
    define(&rig, "unset", &file.replace("HOOK_WORD", "UNSET"));
    rig.write("leak", SECRET);
    rig.start();
    let deliver = |rig: &Rig, name: &str, headers: &[(&str, &str)], body: &str| {
        let request = rig.anonymous("POST", &format!("/hooks/workflows/{name}")).body(body.to_owned());
        rig.send(headers.iter().fold(request, |request, (name, value)| request.header(*name, *value)))
    };
    let from_github = |rig: &Rig, name: &str, secret: &str, event: &str, body: &str| {
        let signature = format!("sha256={}", sign(secret, body.as_bytes()));
        let headers = [("x-hub-signature-256", &*signature), ("x-github-delivery", "1"), ("x-github-event", event)];
        deliver(rig, name, &headers, body)
    };
    let body = r#"{"ref": "main"}"#;
    assert_eq!(deliver(&rig, "push", &[], body).0, 401);
    assert_eq!(deliver(&rig, "push", &[("x-gitlab-token", "")], body).0, 401);
    assert_eq!(from_github(&rig, "push", "other", "push", body).0, 401);
    assert_eq!(from_github(&rig, "unset", "", "push", body).0, 503);
    assert_eq!(from_github(&rig, "none", SECRET, "push", body).0, 404);
    assert_eq!(from_github(&rig, "push", SECRET, "push", "[]").0, 422);
    assert_eq!(from_github(&rig, "push", SECRET, "ping", body).0, 200);
    assert_eq!(runs(&rig, ""), [Value::Null; 0]);

    let (status, run) = from_github(&rig, "push", SECRET, "push", "payload=%7B%22ref%22%3A%22main%22%7D");
    assert_eq!(status, 201, "{run}");
    rig.restart();
    assert_eq!(from_github(&rig, "push", SECRET, "push", body).1["id"], run["id"]);
    assert_eq!(rig.reaches(str(&run["id"]), "done")["answer"], "[redacted]");
    let of_gitlab = [("x-gitlab-token", SECRET), ("idempotency-key", "2")];
    let [run, again] = [(); 2].map(|()| deliver(&rig, "push", &of_gitlab, r#"{"ref": "next"}"#).1["id"].take());
    assert_eq!(run, again);
    assert_eq!(rig.reaches(str(&run), "done")["trigger"], "webhook");
    assert_eq!(rig.effects(), ["main", "next"]);
}

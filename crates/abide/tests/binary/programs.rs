//! The `program` tool: JavaScript whose calls are journaled.

use crate::rig::*;

pub fn program(code: &str) -> Say {
    call("program", json!({"code": code}))
}

/// A busy machine must not turn a short program into a unit.
pub fn patient() -> Rig {
    let mut rig = Rig::new();
    rig.set("limits.program_foreground", "10m");
    rig
}

pub fn results(rig: &Rig, job: &str) -> Vec<String> {
    rig.events(job, "call_finished").iter().map(|event| str(&event["outcome"]["text"]).to_owned()).collect()
}

#[test]
fn a_program_calls_tools_and_leaves_plain_data_for_the_next_across_a_reboot() {
    let (mut rig, gate) = (patient(), Gate::default());
    let first = r#"
        await tools.write_file({path: "a", content: "1 2 3"});
        await Promise.all([1, 2, 3].map((n) => tools.edit_file({path: "a", old: `${n}`, new: `<${"x".repeat(n)}>`})));
        const many = await Promise.all(Array.from({length: 80}, () => tools.read_file({path: "a"})));
        const long = await tools.shell({command: "seq 20000"});
        const failure = await tools.shell({command: "exit 7"}).catch((error) => error.message);
        Object.assign(globalThis, {total: 41000, gone: 1, odd: new WeakMap()});
        facts.phase = "FIRST";
        print(many.length, long.split("\n").length, failure.includes("status 7"), typeof require, typeof fetch, typeof std);
        return facts.phase.length;"#;
    let second = "delete globalThis.gone; print(total + 2, typeof odd, facts.get('phase'));\nnull.x";
    let job = rig.begin([
        program(first),
        gate.before(program(second)),
        program("print('is', typeof gone)"),
        text("Finished."),
    ]);
    gate.awaits(1);
    rig.reboot();
    gate.open();
    assert_eq!(rig.reaches(&job, "done")["facts"], json!({"phase": "FIRST"}));
    assert_eq!(rig.read("a"), "<x> <xx> <xxx>");
    let told = rig.model.told();
    let parts = [
        "80 20001 true undefined undefined undefined\n5",
        "Not kept on globalThis: odd is a WeakMap",
        "41002 undefined FIRST",
        "(line 2)",
        "is undefined",
        "Facts: ",
    ];
    parts.iter().for_each(|part| has(&told, part));
}

#[test]
fn a_program_that_goes_wrong_ends_only_itself() {
    let mut rig = patient();
    rig.set("limits.program_cpu", "1s");
    rig.set("limits.program_memory_mib", 32);
    rig.set("limits.program_calls", 5);
    rig.set("limits.failures_in_a_row", 50);
    let cases = [
        ("for (;;) try { for (;;); } catch {}", "limits.program_cpu"),
        ("const all = []; for (;;) all.push('x'.repeat(1 << 20) + all.length);", "limits.program_memory_mib"),
        ("const all = []; for (;;) all.push({});", "limits.program_memory_mib"),
        ("const down = () => down() + 1; down();", "RangeError"),
        ("let let = ;", "SyntaxError"),
        ("await new Promise(() => {})", "can never happen"),
        ("tools.shell({command: 'exit 3'}); print('unheeded')", "status 3"),
        ("async function main() { await sleep(0); null.x } main(); setTimeout(print, 1e7)", "TypeError"),
        ("tools.read_file({path: 'absent'}).then(print)", "Cannot read absent"),
        ("await new Promise(async () => { throw new Error('INNER') })", "INNER"),
        ("setTimeout(() => { throw 'LATE' }, 1)", "LATE"),
        ("throw null", "The program threw null"),
        ("throw new Error('out of memory, says the database')", "says the database"),
        ("facts.ratio = 0 / 0", "facts.ratio is NaN"),
        ("facts.list = []; facts.list.push('x'.repeat(9000))", "8 KiB"),
        ("rules.set({name: 'a', on: 'b', run() {}, with: {odd: [new WeakSet()]}})", "with.odd is a WeakSet"),
        ("await tools.nothing({})", "There is no tool `nothing`"),
        ("for (let n = 0; ; n++) facts.n = n;", "limits.program_calls"),
        ("for (let n = 0; ; n++) try { facts.n = n; } catch {}", "stopped before it finished"),
        ("facts.big = 'x'.repeat(9000)", "8 KiB"),
        ("let deep = []; for (let n = 0; n < 100; n++) deep = [deep]; facts.deep = deep;", "may nest"),
        ("globalThis.big = 'x'.repeat(2 << 20)", "1024 KiB"),
    ];
    let script = cases.iter().map(|(code, _)| program(code));
    let job = rig.begin([background(SLOW)].into_iter().chain(script).chain([shell("touch go"), waits_for("41002")]));
    rig.reaches(&job, "done");
    let failures = rig.events(&job, "call_finished").into_iter().filter(|event| event["outcome"]["failed"] == true);
    let failures = Vec::from_iter(
        failures.map(|event| str(&event["outcome"]["text"]).to_owned()).filter(|text| text.contains("It had made")),
    );
    assert_eq!(failures.len(), cases.len(), "{failures:#?}");
    failures.iter().zip(cases).for_each(|(text, (_, part))| has(text, part));
}

const LOOP: &str = r#"
    for (const n of [1, 2, 3]) await tools.shell({command: `echo ${n} >> effects; until test -e go${n}; do sleep 0.02; done`});
    print(41000 + 2);"#;

#[test]
fn a_program_rides_through_a_restart_and_is_suspended_by_a_pause() {
    let mut rig = Rig::new();
    rig.set("limits.program_foreground", "0s");
    let job = rig.begin([program(LOOP), waits_for("41002")]);
    rig.awaits_effects(1);
    rig.crash();
    rig.write("go1", "");
    rig.start();
    rig.awaits_effects(2);
    rig.act(&job, "pause", json!({"plan": false}));
    rig.write("go2", "");
    rig.write("go3", "");
    until("only the program is left", || rig.job(&job)["commands"].as_array().unwrap().len() == 1);
    rig.restart();
    assert_eq!((rig.events(&job, "program_called").len(), rig.effects().len()), (2, 2));
    rig.act(&job, "resume", json!({}));
    rig.reaches(&job, "done");
    assert_eq!(rig.effects(), ["1", "2", "3"]);
    has(rig.model.told(), "The program is running as unit u1");
}

#[test]
fn the_model_learns_how_far_a_lost_program_came_and_nothing_is_replayed() {
    let mut rig = patient();
    rig.write("go1", "");
    let job = rig.begin([program(LOOP), waits_for("SEEN-BY-A-PERSON")]);
    rig.awaits_effects(2);
    rig.reboot();
    let waiting = rig.reaches(&job, "needs_review");
    let [lost] = &waiting["uncertain"].as_array().unwrap()[..] else { panic!("{waiting}") };
    let decisions = json!([{"call": lost["call"], "outcome": "completed", "result": "SEEN-BY-A-PERSON"}]);
    rig.act(&job, "review", json!({"revision": waiting["revision"], "decisions": decisions}));
    rig.reaches(&job, "done");
    ["process was lost", "done) completed", "had begun, and is now unit u1"]
        .iter()
        .for_each(|part| has(rig.model.told(), part));
    assert_eq!(rig.effects(), ["1", "2"]);
}

#[test]
fn a_program_and_each_of_its_changes_are_approved_first() {
    let mut rig = patient();
    rig.set("agents.default.ask", "changes");
    let code =
        "await tools.shell({command: 'echo one >> effects'});\nawait tools.shell({command: 'echo two >> effects'});";
    let job = rig.begin([program(code), text("Finished.")]);
    let decide = |number: u32, decision: &str| {
        let id = format!("{job}-a{number}");
        until("it asks", || rig.job(&job)["approvals"][0]["id"] == *id);
        let asked = rig.job(&job)["approvals"][0]["arguments"].take();
        rig.post(&format!("/approvals/{id}"), json!({"decision": decision}));
        asked
    };
    assert_eq!(decide(1, "approve")["code"], code);
    has(str(&decide(2, "approve")["command"]), "one");
    decide(3, "decline");
    rig.reaches(&job, "done");
    assert_eq!(rig.effects(), ["one"]);
    ["declined this call", "two >> effects) did not run"].iter().for_each(|part| has(rig.model.told(), part));
}

#[test]
fn programs_spawn_watch_and_cancel_units_and_die_with_their_calls() {
    let mut rig = patient();
    let code = r#"
        const server = spawn("echo UP; sleep 6001");
        while (!server.output().includes("UP")) await sleep(0.05);
        const sum = spawn(async (a, other) => `${a + 2} ${other.state}`, 41000, server);
        print(await sum.wait(), await server.wait(0));
        server.cancel();
        print(units().map((unit) => `${unit.id}=${unit.state}`).join(), output_of("u2").trim());
        spawn(() => tools.shell({command: "echo once >> effects; exec sleep 6002"}));"#;
    let gate = Gate::default();
    let job = rig.begin([program(code), gate.before(call("cancel_unit", json!({"unit": "u3"}))), waits_for("NEVER")]);
    rig.awaits_effects(1);
    assert!(!rig.running("6001"));
    gate.open();
    until("the cancelled program's command is ended", || rig.job(&job)["commands"] == json!([]));
    assert!(!rig.running("6002") && !rig.running("__program"));
    has(results(&rig, &job).concat(), "41002 running\n undefined\nu1=failed,u2=done 41002 running");
}

#[test]
#[ignore = "needs bubblewrap"]
fn an_isolated_agents_program_has_live_output_and_its_commands_stay_in_the_sandbox() {
    let mut rig = patient();
    rig.set("agents.default.sandbox", "isolated");
    let code = format!(
        "print('LIVE', await tools.shell({{command: 'grep -c : /proc/net/dev'}})); await tools.shell({{command: {}}})",
        json!(SLOW)
    );
    let job = rig.begin([program(&code), text("Finished.")]);
    rig.awaits_effects(1);
    has(str(&rig.get(&format!("/jobs/{job}/live"))["outputs"]["c1"]), "LIVE 1");
    rig.go();
    rig.reaches(&job, "done");
}

/// What each of these programs printed, when they are run one after the other.
fn printed<const N: usize>(rig: &mut Rig, codes: [&str; N]) -> [String; N] {
    let job = rig.begin(codes.map(program).into_iter().chain([text("Finished.")]));
    rig.reaches(&job, "done");
    let id = |event: &Value| event["call"].clone();
    let inner = Vec::from_iter(rig.events(&job, "program_called").iter().map(id));
    let own = rig.events(&job, "call_finished").into_iter().filter(|event| !inner.contains(&id(event)));
    Vec::from_iter(own.map(|event| str(&event["outcome"]["text"]).trim().to_owned())).try_into().unwrap()
}

#[test]
fn a_program_lasts_until_what_it_did_not_await_is_over_and_no_longer() {
    let unawaited = r#"
        async function main() {
            await sleep(0.01);
            print(await tools.shell({command: "printf one"}));
            spawn("printf two").wait(6000).then((text) => setTimeout(print, 10, text));
        }
        main();
        clearTimeout(setTimeout(print, 6e6));"#;
    let heeded_late = r#"
        const failing = tools.shell({command: "exit 3"});
        await tools.shell({command: "true"});
        await sleep(0.05);
        return await failing.catch(() => "caught");"#;
    assert_eq!(printed(&mut patient(), [unawaited, heeded_late]), ["one\ntwo", "caught"]);
}

#[test]
fn a_program_can_poll_a_unit_for_as_long_as_it_likes() {
    let polls = r#"
        globalThis.slow = spawn("until test -e go; do sleep 0.02; done; printf over");
        for (let n = 0; n < 300; n++) await slow.wait(0);
        return slow.state;"#;
    let ends = r#"
        tools.write_file({path: "go", content: ""});
        for (;;) { const result = await slow.wait(0.01); if (result) return result; }"#;
    assert_eq!(printed(&mut patient(), [polls, ends]), ["running", "over"]);
}

#[test]
fn variables_keep_their_kinds_and_one_that_cannot_be_kept_is_named() {
    let first = r#"Object.assign(globalThis, {ratio: 1, since: 1, helper: 1})"#;
    let second = r#"
        Object.assign(globalThis, {ratio: NaN, since: new Date(5), helper() {}, file: "mine"});
        globalThis.all = {seen: new Set([/a\//gi]), by: new Map([[1n, unit("u7")]]), lookalike: {$abide: "unit", from: 1}};"#;
    let third = r#"print(ratio, since.getTime(), helper, ...all.seen, typeof all.by.get(1n).wait, all.lookalike)"#;
    let [_, notes, seen] = printed(&mut patient(), [first, second, third]);
    ["helper is a function, which is not data. Its earlier value stays.", "file is a name of abide's own"]
        .iter()
        .for_each(|part| has(&notes, part));
    assert_eq!(seen, r#"NaN 5 1 /a\//gi function {"$abide":"unit","from":1}"#);
}

#[test]
fn changes_inside_a_fact_are_kept_unless_another_program_has_replaced_it() {
    let changes = r#"
        (facts.list ??= []).push(1);
        facts.deep = {a: {}};
        const inner = facts.deep.a;
        inner.b = 1;
        facts.list.push(2);
        print(await spawn(() => [facts.list, facts.deep]).wait());
        inner.c = 2;
        const taken = facts.list;
        facts.list = [];
        facts.list.push(taken.pop());"#;
    let late = r#"
        print(facts.list, facts.deep);
        const list = facts.list;
        await spawn(() => facts.list.push(3)).wait();
        list.push(4);"#;
    let [shared, refused, left] = printed(&mut patient(), [changes, late, "print(facts.list)"]);
    assert_eq!((&*shared, &*left), (r#"[[1,2],{"a":{"b":1}}]"#, "[2,3]"));
    [r#"[2] {"a":{"b":1,"c":2}}"#, "facts.list was not changed"].iter().for_each(|part| has(&refused, part));
}

#[test]
fn a_program_reads_a_file_whole_and_with_no_remarks() {
    let mut rig = patient();
    rig.write("long", "123456789\n".repeat(20_000));
    rig.write("huge", "x".repeat(17 << 20));
    rig.write("empty", "");
    let code = r#"
        const read = (path, more) => tools.read_file({path, ...more});
        print([(await read("long")).length, await read("long", {offset: 2, limit: 1}), await read("empty")]);
        print([file("long").length, file("no/such"), ...["empty", ".", "absent"].map((path) => exists(path))]);
        await read("huge").catch(print);"#;
    let [seen] = printed(&mut rig, [code]);
    has(&seen, "[200000,\"123456789\\n\",\"\"]\n[200000,\"\",true,true,false]");
    has(&seen, "16 MiB at once");
}

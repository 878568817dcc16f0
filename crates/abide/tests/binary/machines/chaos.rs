//! Three nodes under random kills, freezes, drains and a database restart. The commands count their own effects.

use std::collections::BTreeSet;
use std::time::Duration;

use rustix::process::Signal;

use super::*;

const STEPS: usize = 6;
const FAULTS: usize = 10;

fn task_of(asked: &Asked) -> String {
    asked.told().split("TASK-").nth(1).unwrap().chars().take_while(char::is_ascii_digit).collect()
}

#[test]
#[ignore = "needs PostgreSQL: scripts/test-extras"]
fn no_job_is_lost_and_no_effect_is_repeated() {
    let seed = std::env::var("ABIDE_TEST_SEED").map_or(1, |seed| seed.parse().unwrap());
    let (postgres, mut random) = (Postgres::started(), fastrand::Rng::with_seed(seed));
    let mut all = nodes(&postgres, ["a", "b", "c"], "1s");
    all[0].model.script([depending(|asked| match asked.step() {
        STEPS => text("Finished."),
        step => shell(&format!("sleep 0.1; echo {}.{step} >> effects; sleep 0.1", task_of(asked))),
    })]);
    for node in &mut all {
        node.set("recovery.max_in_a_row", 1000);
        node.set("limits.running", 6);
        node.start();
    }

    let mut jobs = Vec::new();
    for fault in 0..FAULTS {
        for _ in 0..3 {
            let (node, task) = (&all[random.usize(..3)], format!("TASK-{}", jobs.len()));
            until("a job is taken", || {
                let request = node.request("POST", "/jobs").header("idempotency-key", &task);
                let (status, job) = node.send(request.json(&json!({"task": task, "dir": node.project})));
                assert!([201, 503].contains(&status), "{job}");
                jobs.extend(job["id"].as_str().map(str::to_owned));
                status == 201
            });
        }
        // The times only choose where a fault lands, and whether it outlasts a lease.
        std::thread::sleep(Duration::from_millis(random.u64(..500)));
        let (victim, time) = (&mut all[random.usize(..3)], Duration::from_millis(random.u64(..3000)));
        if fault == FAULTS / 2 {
            postgres.stop();
            std::thread::sleep(time);
            postgres.start("");
        } else if random.usize(..4) == 0 {
            let name = ["a", "b", "c"][random.usize(..3)];
            victim.try_post(&format!("/nodes/{name}/drain"), json!({}));
            std::thread::sleep(time);
            victim.try_post(&format!("/nodes/{name}/undrain"), json!({}));
        } else if random.bool() {
            victim.crash();
            std::thread::sleep(time);
            victim.start();
        } else {
            victim.signal_server(Signal::STOP);
            std::thread::sleep(time);
            victim.signal_server(Signal::CONT);
        }
    }

    // Every exit record comes back with its node, so no review is needed.
    let mut moves = 0;
    for job in &jobs {
        all[0].reaches(job, "done");
        moves +=
            all[1].events(job, "recovered").iter().filter(|event| str(&event["summary"]).contains("moved")).count();
    }
    let (effects, listed) = (all[0].effects(), all[2].get("/jobs")["jobs"].as_array().unwrap().len());
    let expected =
        BTreeSet::from_iter((0..jobs.len()).flat_map(|job| (0..STEPS).map(move |step| format!("{job}.{step}"))));
    assert_eq!((effects.len(), listed), (expected.len(), jobs.len()), "seed {seed}: {effects:?}");
    assert_eq!(BTreeSet::from_iter(effects), expected, "seed {seed}");
    println!("seed {seed}: {} jobs, {moves} takeovers", jobs.len());
}

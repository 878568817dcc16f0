//! A long job's page. `scripts/benchmark-page` times it.

use crate::rig::*;

const CALLS_A_REPLY: usize = 20;

fn page_after(rig: &Rig, steps: usize) -> String {
    let read = |line: usize| call("read_file", json!({"path": "lines", "offset": line + 1, "limit": 1}));
    let replies = (0..steps).step_by(CALLS_A_REPLY).map(|first| calls((first..first + CALLS_A_REPLY).map(read)));
    rig.model.script(replies.chain([text("THE-ANSWER")]));
    let job = rig.submit();
    assert_eq!(rig.reaches(&job, "done")["steps"], steps);
    let (status, page) = rig.send(rig.anonymous("GET", &format!("/jobs/{job}")).bearer_auth(rig.token()));
    assert_eq!(status, 200);
    [&format!("line {steps}."), "THE-ANSWER"].iter().for_each(|part| has(str(&page), part));
    str(&page).to_owned()
}

#[test]
fn a_long_jobs_page_is_about_as_large_as_a_short_ones() {
    let mut rig = Rig::new();
    rig.write("lines", String::from_iter((1..=400).map(|line| format!("line {line}.\n"))));
    rig.start();
    // Even the short one fills the window of events that a page shows.
    let [short, long] = [120, 400].map(|steps| page_after(&rig, steps));
    has(&long, "Show earlier steps");
    assert!(long.len() < short.len() * 11 / 10, "{} bytes against {}", long.len(), short.len());
}

//! The dashboard's usage and credits.

use crate::children::{review, start_jobs, team};
use crate::rig::*;

/// The page's text, with one space for each run of tags.
fn page(rig: &Rig, path: &str) -> String {
    let (status, html) = rig.send(rig.anonymous("GET", path).bearer_auth(rig.token()));
    assert_eq!(status, 200, "{html}");
    lacks(str(&html), "style=");
    let texts = str(&html).split('<').filter_map(|tag| Some(tag.split_once('>')?.1.trim()));
    Vec::from_iter(texts.filter(|text| !text.is_empty())).join(" ")
}

/// The words after these.
#[track_caller]
fn after<'a>(text: &'a str, words: &str) -> Vec<&'a str> {
    has(text, words);
    text.split_once(words).unwrap().1.split_whitespace().collect()
}

/// Each reply of the model then costs exactly 1.
fn set_price(rig: &mut Rig, model: &str) {
    rig.set(&format!("models.local/{model}.price"), json!({"input": 0, "output": 100_000}));
}

#[test]
fn a_child_counts_once_and_a_job_with_no_price_is_named() {
    let mut rig = Rig::new();
    set_price(&mut rig, "scripted");
    set_price(&mut rig, "worker");
    team(&mut rig, vec![start_jobs("worker", &["a", "b"]), review()], vec![text("Done.")]);
    rig.start();
    let lead = rig.reaches(&rig.submit(), "done");
    assert_eq!(lead["children_usage"]["cost"], 2.0);
    let replies = rig.model.asked().len();
    rig.model.script([text("Hello.")]);
    rig.reaches(&rig.submit_with(json!({"model": "local/free", "kind": "chat"})), "idle");

    let shown = page(&rig, "/usage");
    let month = after(&shown, "Last 30 days Cost");
    assert_eq!([month[0], month[3]], [&format!("{replies}.00"), "4"]);
    let workers = after(&shown, "local/worker");
    assert_eq!([workers[0], workers[2]], ["2", "2.00"]);
    assert_eq!(after(&shown, "local/free")[2..4], ["no", "price"]);
    ["The cost leaves out 1 job with no price", "Cost by day", "credits.enabled true"]
        .iter()
        .for_each(|part| has(&shown, part));
    has(&shown, "Costliest jobs Job Tokens Cost Do the work. default");
}

#[test]
fn a_job_counts_in_the_periods_of_its_last_day_and_a_damaged_one_hides_no_other() {
    let mut rig = Rig::new();
    set_price(&mut rig, "scripted");
    rig.model.script([text("Done.")]);
    rig.start();
    let jobs = [(); 4].map(|()| str(&rig.reaches(&rig.submit_with(json!({"kind": "chat"})), "idle")["id"]).to_owned());
    rig.crash();
    let store = rig.store();
    for (job, days) in jobs.iter().zip([3, 20, 40]) {
        let at = jiff::Timestamp::now() - jiff::SignedDuration::from_hours(24 * days);
        let sql = "UPDATE jobs SET state = json_set(state, '$.updated_at', ?) WHERE id = ?";
        store.execute(sql, (at.to_string(), job)).unwrap();
    }
    store.execute("UPDATE jobs SET state = '{' WHERE id = ?", [&jobs[3]]).unwrap();
    drop(store);
    rig.start();
    let shown = page(&rig, "/usage?days=1");
    assert_eq!(
        ["Today Cost", "7 days Cost", "30 days Cost"].map(|tile| after(&shown, tile)[0]),
        ["0.00", "1.00", "2.00"]
    );
    has(shown, "Today: no job has spent anything");
    assert_eq!(rig.send(rig.anonymous("GET", "/usage?days=2").bearer_auth(rig.token())).0, 422);
}

#[test]
fn the_credits_show_their_balance_and_ledger() {
    let mut rig = Rig::new();
    set_price(&mut rig, "scripted");
    rig.set("credits.enabled", true);
    rig.model.script([text("Done.")]);
    rig.start();
    has(page(&rig, "/usage"), "The credits are used up");
    rig.post("/credits", json!({"amount": 5, "note": "<b>May"}));
    let job = rig.submit();
    rig.reaches(&job, "done");
    let shown = page(&rig, "/usage");
    ["Balance 4.00", "Top up", "&lt;b&gt;May", "+5.00 5.00", &job, "-1.00 4.00"]
        .iter()
        .for_each(|part| has(&shown, part));
}

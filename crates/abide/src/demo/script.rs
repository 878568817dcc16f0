//! What each agent of the demo's room says and does. It claims nothing that a real result has not shown.

use serde_json::{Value, json};

pub const REQUEST: &str =
    "Customers say some invoices are a few cents short. Find the cause, fix it, and tell me what it cost us in May.";
pub const LEAD: &str = "lead";
const FIX: &str = "Fix the rounding in total.sh, and push a branch for review";
const AUDIT: &str = "Bill May's sales again, and add up what was lost";
const WRITE: &str = "Describe the fix in the changelog";

/// How abide tells a lead to review.
const ALL_ENDED: &str = "All of your jobs have ended";
/// A message turns a running command into a unit. This keeps one that was cancelled from being awaited for ever.
const MAX_WAITS: usize = 10;

const ASIDE: &str = "I am a scripted model, so this note is fixed. My steps so far are in the log.";
const HEARD: &str = "I got your message. I am scripted, so I keep to my plan, where a real model would change course.";
const UNSCRIPTED: &str = "I got your message, but I am a **scripted model** and cannot understand it. All else here is real:\n\n\
    - Open a job to see its steps, its diff and its cost.\n\
    - Pause, resume or stop one, or reply in a run's thread to direct it.\n\n\
    For a real agent, set a key such as `ANTHROPIC_API_KEY`, and run `abide run \"your task\"`.";

pub struct Reply {
    pub text: String,
    pub call: Option<(&'static str, Value)>,
}

struct Step {
    says: &'static str,
    tool: &'static str,
    arguments: Value,
    /// Without this in its result, the rest of the script would be untrue.
    expects: &'static str,
}

struct Part {
    agent: &'static str,
    task: &'static str,
    steps: Vec<Step>,
    report: &'static str,
    /// The lead's line about it.
    verdict: &'static str,
}

fn shell(says: &'static str, command: &str, expects: &'static str) -> Step {
    Step { says, tool: "shell", arguments: json!({"command": command}), expects }
}

fn read(says: &'static str, path: &str, expects: &'static str) -> Step {
    Step { says, tool: "read_file", arguments: json!({"path": path}), expects }
}

fn edit(says: &'static str, path: &'static str, old: &str, new: &str) -> Step {
    Step { says, tool: "edit_file", arguments: json!({"path": path, "old": old, "new": new}), expects: path }
}

fn parts() -> [Part; 3] {
    let coder = vec![
        shell("I'll reproduce it first.", "sh test.sh", "2 failed"),
        read("Two cases come out short, and both have prices that a float cannot hold exactly.", "total.sh", "int($3"),
        edit(
            "There it is: `19.99 * 100` is `1998.999…`, and `int` cuts that down to 1998. It has to round.",
            "total.sh",
            "    cents = int($3 * 100)\n",
            "    # 19.99 * 100 is just under 1999, so round instead of cutting.\n    cents = int($3 * 100 + 0.5)\n",
        ),
        shell("Now the tests again.", "sh test.sh", "5 passed"),
        shell("All five pass.", "git commit -am 'Round prices to the nearest cent'", "1 file changed"),
        shell("It is ready for review.", "git push origin HEAD:fix-rounding", "[new branch]"),
    ];
    let auditor = vec![
        shell("I'll check what May's data looks like.", "head -3 may.txt; wc -l may.txt", "05-01"),
        shell(
            "It has a line a day. I'll bill each again, and compare.",
            "sh audit.sh may.txt",
            "17 days were short, by 460",
        ),
    ];
    let writer = vec![
        read("I'll match the style of the earlier entries.", "CHANGELOG.md", "Unreleased"),
        edit(
            "One line under Unreleased will do.",
            "CHANGELOG.md",
            "## Unreleased\n",
            "## Unreleased\n\n- Prices such as 19.99 are no longer billed a cent short.\n",
        ),
    ];
    [
        Part {
            agent: "coder",
            task: FIX,
            steps: coder,
            report: "`total.sh` now rounds each price to the nearest cent. All 5 tests pass, and the fix is on `fix-rounding`.",
            verdict: "| Fix | Prices are now rounded. All 5 tests pass, and `fix-rounding` is ready for review |",
        },
        Part {
            agent: "auditor",
            task: AUDIT,
            steps: auditor,
            report: "17 of May's 31 days were short, by **$4.60** in all. Each day is in `reports/audit.log`.",
            verdict: "| Cost in May | **$4.60**, over 17 of 31 days |",
        },
        Part {
            agent: "writer",
            task: WRITE,
            steps: writer,
            report: "The changelog has an entry for it under Unreleased.",
            verdict: "| Changelog | It has an entry under Unreleased |",
        },
    ]
}

fn lead_steps() -> Vec<Step> {
    let jobs = parts().map(|part| json!({"agent": part.agent, "task": part.task, "worktree": part.task == FIX}));
    let says =
        "It turns prices into cents with floating point, which is the likely cause. I'll split the work in three.";
    vec![
        read("I'll look at how totals are computed.", "total.sh", "awk"),
        Step { says, tool: "start_jobs", arguments: json!({"jobs": jobs}), expects: "Started 3 jobs" },
    ]
}

/// Everything in these messages that the model did not write.
fn heard(messages: &[Value]) -> String {
    let others = messages.iter().filter(|message| message["role"] != "assistant");
    others.filter_map(|message| message["content"].as_str()).collect::<Vec<_>>().join("\n")
}

/// It depends on the request alone, so it holds across a restart, a pause or a fork.
pub fn reply(request: &Value) -> Reply {
    let say = |text: &str| Reply { text: text.into(), call: None };
    if request["tools"].is_null() || request["tool_choice"] == "none" {
        return say(ASIDE);
    }
    let messages = request["messages"].as_array().map_or(&[][..], Vec::as_slice);
    let is_own = |message: &Value| message["role"] == "assistant";
    let opening = heard(&messages[..messages.iter().position(is_own).unwrap_or(messages.len())]);
    // A briefing also quotes tasks, but never as a line of their own.
    let is_asked = |task| opening.lines().any(|line| line == task);
    let part = parts().into_iter().find(|part| is_asked(part.task));
    let (steps, report) = match part {
        Some(part) => (part.steps, Some(part.report)),
        None if is_asked(REQUEST) => (lead_steps(), None),
        None => return say(UNSCRIPTED),
    };

    let is_step =
        |message: &Value| message["tool_calls"][0]["function"]["name"].as_str().is_some_and(|name| name != "wait");
    let done = messages.iter().filter(|message| is_step(message)).count();
    let since_step = &messages[messages.iter().rposition(is_step).unwrap_or(0)..];
    let news = heard(&messages[messages.iter().rposition(is_own).unwrap_or(messages.len())..]);
    let (result, is_spoken_to) = (heard(since_step), news.contains("[Message from "));
    let has_answered = since_step.iter().any(|message| is_own(message) && message["tool_calls"].is_null());
    let mut reply = if steps.iter().take(done).next_back().is_some_and(|last| !result.contains(last.expects)) {
        if result.contains("unit u") && since_step.iter().filter(|message| is_own(message)).count() < MAX_WAITS {
            Reply { text: String::new(), call: Some(("wait", json!({}))) }
        } else {
            say("My last step was declined, or did not go as my script expects, so I stopped there.")
        }
    } else if let Some(Step { says, tool, arguments, .. }) = steps.into_iter().nth(done) {
        Reply { text: says.into(), call: Some((tool, arguments)) }
    } else if is_spoken_to && has_answered && !news.contains(ALL_ENDED) {
        return say(UNSCRIPTED);
    } else if let Some(report) = report {
        say(report)
    } else if result.contains(ALL_ENDED) {
        say(&review(&result))
    } else {
        say("I'll review their reports when they are in.")
    };
    if is_spoken_to {
        reply.text = format!("{HEARD}\n\n{}", reply.text);
    }
    reply
}

fn review(reports: &str) -> String {
    let rows = parts().map(|Part { agent, task, report, verdict, .. }| match reports.contains(report) {
        true => verdict.to_owned(),
        false => format!("| Not finished | {task} ({agent}) |"),
    });
    format!(
        "I have reviewed the reports. **The cause:** `total.sh` cut prices down to whole cents, so 19.99 was billed as 19.98.\n\n\
         | Part | Result |\n|---|---|\n{}\n\nNobody was overcharged, so there is nothing to refund.",
        rows.join("\n")
    )
}

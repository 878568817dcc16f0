//! Calls that a program sends to abide's own tools.

use super::*;

impl Case {
    fn lead(ask: Ask) -> Self {
        let mut case = Self::launched(|spec| {
            let Worker::Vendor { tools, .. } = &mut spec.worker else { panic!("it is a vendor job") };
            let tool = |name: &str| ToolSpec {
                name: name.into(),
                description: String::new(),
                parameters: json!({}),
                read_only: false,
            };
            (*tools, spec.guard.ask) = (builtin::FOR_VENDORS.map(tool).into(), ask);
        });
        case.begin();
        case
    }

    fn sends(&mut self, process: u32, tool: &str) -> String {
        self.give(Input::Send {
            process,
            call: SentCall { key: "key".into(), tool: tool.into(), arguments: json!({}) },
        })
    }

    fn prepares_split(&mut self) -> String {
        let assignments = vec![Assignment { agent: "worker".into(), task: "the part".into(), worktree: false }];
        let preparation = Preparation::Split { split: Split { assignments, ..Split::default() }, jobs_in_run: 0 };
        let call = CallId(self.job.last_ids.call);
        self.give(Input::TakePreparation { call, preparation, judgement: Judgement::Ordinary })
    }

    fn with_child() -> Self {
        let mut case = Self::lead(Ask::Sensitive);
        assert_eq!(case.sends(1, "start_jobs"), "sent c1");
        assert_eq!(case.prepares_split(), "1 started, ran c1");
        case
    }
}

#[test]
fn a_program_waits_for_its_children_with_no_slot_and_is_prompted_with_their_reports() {
    let mut case = Case::with_child();
    assert_eq!(case.answers("Started."), "replied, awaits");
    assert_eq!((case.job.slot, case.job.steps), (false, 1));
    assert_has(case.clone().stop(false), "stop to 1");
    assert_has(case.clone().pause(true), "pause to 1");
    case.reboot(2 * HOUR);
    assert_eq!(case.status(), "waiting: it waits for 1 of its 1 job");

    let report = Some(ChildReport { ending: Ending::Done, reason: None, answer: "the report".into(), dir: None });
    let child = case.job.children[0].id.clone();
    assert_has(case.give(Input::TakeReport { child, usage: Usage::default(), report }), "launched");
    let prompt = case.begin();
    ["the report", "start again a part"].iter().for_each(|part| assert_has(&prompt, part));
    assert_has(case.sends(1, "start_jobs"), "conflict");
    assert_eq!(case.sends(2, "start_jobs"), "sent c2");
}

#[test]
fn a_program_that_is_lost_before_it_has_the_result_is_told_of_its_children() {
    let mut case = Case::with_child();
    case.hear([killed()]);
    assert_has(
        case.begin(),
        &format!("do not start them again:\n- job {} (worker): the part", case.job.children[0].id),
    );
}

#[test]
fn a_sent_call_is_approved_once_and_not_after_the_program_has_gone_on() {
    let mut case = Case::lead(Ask::Always);
    let told =
        |tool: &str| Happening::Asked { request: "q".into(), call: VendorCall { tool: tool.into(), ..command("") } };
    assert_eq!(case.clone().hear([told("abide__start_jobs")]), "called c1");
    assert_eq!(case.hear([told("abide_job__start_jobs")]), "permit q");
    case.sends(1, "start_jobs");
    assert_eq!(case.prepares_split(), "held c1 as a1");
    assert_has(case.clone().give(Input::Withdraw { call: CallId(1) }), "withdrawn a1, skipped c1");
    assert_has(case.clone().answers("Never mind."), "skipped c1");
    assert_has(case.clone().hear([killed()]), "skipped c1");
    assert_has(case.clone().pause(true), "skipped c1");
    case.approve(1, false);
    assert_eq!(case.prepares_split(), "1 started, ran c1");
}

#[test]
fn only_a_process_at_work_may_send_a_call_and_only_of_its_own_tools() {
    assert_has(Case::at_work(Kind::Task).sends(1, "start_jobs"), "unknown");
    let mut case = Case::lead(Ask::Sensitive);
    assert_has(case.sends(1, "shell"), "unknown");
    assert_has((0..17).map(|_| case.sends(1, "signal")).last().unwrap_or_default(), "braked");
    case.pause(true);
    assert_has(case.sends(1, "signal"), "conflict");
}

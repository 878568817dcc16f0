//! One job, a clock, and a short way to write inputs and events.

use std::sync::Arc;
use std::time::Duration;

use abide_core::*;
use jiff::Timestamp;
use serde_json::json;

pub const SECOND: Duration = Duration::from_secs(1);
pub const MINUTE: Duration = Duration::from_secs(60);
pub const HOUR: Duration = Duration::from_secs(3600);

/// Each method that gives an input returns the events that followed, in the words of [`tell`].
#[derive(Clone)]
pub struct Case {
    pub job: Job,
    pub context: Context,
    /// Whether the job gets a slot as soon as it wants one, as from the driver. That admission is not told.
    pub slot_is_free: bool,
}

impl Case {
    pub fn new() -> Self {
        Self::of(Kind::Task, Ask::Sensitive)
    }

    pub fn chat() -> Self {
        Self::of(Kind::Chat, Ask::Sensitive)
    }

    /// A job whose first request is in flight.
    pub fn of(kind: Kind, ask: Ask) -> Self {
        Self::with(|spec| (spec.kind, spec.guard.ask) = (kind, ask))
    }

    pub fn with(change: impl FnOnce(&mut Spec)) -> Self {
        let mut case = Self::created(change);
        case.give(Input::Tick);
        assert_eq!(case.pending(), "ask r1");
        case
    }

    /// A task job has no slot yet.
    pub fn created(change: impl FnOnce(&mut Spec)) -> Self {
        let tool = |name: &str| ToolSpec {
            name: name.into(),
            description: String::new(),
            parameters: json!({}),
            read_only: matches!(name, "read" | "wait"),
        };
        let profile = Arc::new(Profile {
            tools: ["shell", "read", "wait", "cancel_unit", "start_jobs"].map(tool).into(),
            ..Profile::default()
        });
        let mut spec = Spec {
            task: "the task".into(),
            agent: "coder".into(),
            kind: Kind::Task,
            dir: "/project".into(),
            path: None,
            origin: Origin::Nobody,
            root: "job".into(),
            guard: Guard { ask: Ask::Sensitive, ..Guard::default() },
            worker: Worker::Model { models: vec![model("scripted/model", 200_000)], profile },
            limits: Limits::default(),
            check: None,
            lineage: Lineage::default(),
        };
        change(&mut spec);
        let now = Timestamp::constant(1_800_000_000, 0);
        let context = Context { now, ..Context::default() };
        let records = create("job".into(), spec, Beginning::Fresh, &context);
        let mut case =
            Self { job: Job::new("job".into(), &records[0]).expect("it creates the job"), context, slot_is_free: true };
        case.apply(&records[1..]);
        case
    }

    /// A job whose call `c1` runs the command `deploy`.
    pub fn running() -> Self {
        let mut case = Self::new();
        case.calls(&[shell("deploy")]);
        assert_eq!(case.start(1), "started c1");
        case
    }

    /// A job whose `c1` has finished, and whose second request is in flight.
    pub fn asking() -> Self {
        let mut case = Self::running();
        assert_eq!(case.finish(1), "ran c1, requested r2");
        case
    }

    /// A job whose `c1` was lost in a restart.
    pub fn in_review() -> Self {
        let mut case = Self::running();
        assert_eq!(case.restart(&[(1, lost())]), "recovered 1, notice, uncertain c1");
        case
    }

    /// Makes the job's first call a command in the background: `c1` is `u1`, and the second request is in flight.
    pub fn with_unit(mut self) -> Self {
        self.calls(&[background("serve")]);
        assert_eq!(self.command(1), "started c1, c1 is u1, requested r2");
        self
    }

    fn apply(&mut self, records: &[Record]) {
        records.iter().for_each(|record| self.job.apply(record).expect("the event fits"));
    }

    pub fn give(&mut self, input: Input) -> String {
        match decide(&self.job, input, &self.context) {
            Ok(mut records) => {
                self.apply(&records);
                if self.slot_is_free && self.job.wants_slot() {
                    let admitted = decide(&self.job, Input::Admit, &self.context).expect("only orders are refused");
                    self.apply(&admitted);
                    assert_eq!(admitted[0].event, Event::Admitted);
                    records.extend(admitted.into_iter().skip(1));
                }
                records
                    .iter()
                    .map(|record| tell(&record.event))
                    .filter(|told| !told.is_empty())
                    .collect::<Vec<_>>()
                    .join(", ")
            }
            Err(Refusal::Conflict(why)) => format!("conflict: {why}"),
            Err(Refusal::Invalid(why)) => format!("invalid: {why}"),
            Err(Refusal::Unknown(why)) => format!("unknown: {why}"),
            Err(Refusal::Forbidden(why)) => format!("forbidden: {why}"),
            Err(Refusal::Braked(why)) => format!("braked: {why}"),
        }
    }

    pub fn wait(&mut self, time: Duration) -> String {
        self.context.now += time;
        self.give(Input::Tick)
    }

    pub fn respond(&mut self, result: Result<Reply, Failure>) -> String {
        self.give(Input::TakeReply { request: self.job.request.expect("a request is in flight").id, result })
    }

    pub fn calls(&mut self, calls: &[Part]) -> String {
        self.respond(Ok(reply(calls, Finish::Complete)))
    }

    pub fn says(&mut self, text: &str) -> String {
        self.calls(&[Part::text(text)])
    }

    pub fn fail(&mut self, kind: FailureKind) -> String {
        self.respond(Err(Failure::new(kind, "the provider said no")))
    }

    pub fn prepare(&mut self, call: u32, intent: Intent, judgement: Judgement) -> String {
        self.give(Input::TakePreparation { call: CallId(call), preparation: Preparation::Ready(intent), judgement })
    }

    pub fn start(&mut self, call: u32) -> String {
        self.prepare(call, Intent::Plain, Judgement::Ordinary)
    }

    /// Starts a call that can become a unit.
    pub fn command(&mut self, call: u32) -> String {
        self.prepare(call, Intent::Command { site: "here".into() }, Judgement::Ordinary)
    }

    pub fn sensitive(&mut self, call: u32) -> String {
        self.prepare(call, Intent::Plain, Judgement::Sensitive("deletes files".into()))
    }

    /// The model calls `wait`.
    pub fn waits(&mut self, arguments: &str) -> String {
        self.calls(&[call("wait", arguments)]);
        self.start(self.job.last_ids.call)
    }

    pub fn find(&mut self, call: u32, attempt: u32, finding: Finding) -> String {
        self.give(Input::TakeFinding { call: CallId(call), attempt, finding })
    }

    pub fn finish(&mut self, call: u32) -> String {
        self.find(call, self.job.open[&CallId(call)].attempt, finished(&format!("output of c{call}")))
    }

    /// A whole round, in which the model makes one call and it runs.
    pub fn round(&mut self, call: Part) {
        let id = self.job.last_ids.call + 1;
        self.calls(&[call]);
        assert_eq!(self.start(id), format!("started c{id}"));
        self.finish(id);
    }

    pub fn restart_after(&mut self, down: Duration, ordered: bool, findings: &[(u32, Finding)]) -> String {
        let down_since = self.context.now;
        self.context.now += down;
        let findings = findings.iter().map(|(call, finding)| (CallId(*call), finding.clone())).collect();
        self.give(Input::Recover(Restart {
            down_since,
            ordered,
            restored: false,
            findings,
            vendor_gone: false,
            moved: None,
        }))
    }

    pub fn restart(&mut self, findings: &[(u32, Finding)]) -> String {
        self.restart_after(SECOND, false, findings)
    }

    pub fn say(&mut self, text: &str) -> String {
        self.give(Input::Say { by: person(), text: text.into() })
    }

    pub fn news(&mut self, priority: Priority) -> String {
        self.give(Input::Notify { priority, text: format!("{priority:?} news") })
    }

    pub fn approve(&mut self, approval: u32, always: bool) -> String {
        self.give(Input::Approve { by: person(), approval: ApprovalId(approval), always })
    }

    pub fn cancel(&mut self) -> String {
        self.give(Input::Cancel { by: person() })
    }

    pub fn pause(&mut self, plan: bool) -> String {
        self.give(Input::Pause { by: person(), reason: "a deploy".into(), plan, order: None })
    }

    /// Reports that the project's changes are on the branch `abide/wip/job`.
    pub fn save_work(&mut self) -> String {
        let Phase::Pausing(pausing) = &self.job.phase else { panic!("the job is not pausing") };
        let folder = SavedFolder { dir: "/project".into(), branch: Some("abide/wip/job".into()), ..Default::default() };
        self.give(Input::TakeSavedWork { pause: pausing.seq, folders: vec![folder] })
    }

    pub fn resume(&mut self) -> String {
        self.give(Input::Resume { by: person() })
    }

    pub fn stop(&mut self, now: bool) -> String {
        self.give(Input::Stop { by: person(), now })
    }

    pub fn review(&mut self, decisions: &[Decision]) -> String {
        self.give(Input::Review { by: person(), revision: self.job.seq, decisions: decisions.into() })
    }

    pub fn clean_up(&mut self) -> String {
        self.give(Input::TakeCleanUp)
    }

    pub fn pending(&self) -> String {
        let tell = |Pending { work, kill }| match work {
            Work::Ask(request) => format!("ask {request}"),
            Work::Prepare(call) => format!("prepare {call}"),
            Work::Run { call, .. } => format!("{} {call}", if kill { "kill" } else { "run" }),
            Work::SaveWork(_) => "save work".into(),
            Work::Hear { call, .. } => format!("hear {call}"),
            Work::Watch(_) => "watch".into(),
            Work::CleanUp => "clean up".into(),
            Work::Exchange(_) => "exchange".into(),
            Work::EndVendor(process) => format!("end process {process}"),
        };
        pending(&self.job).into_iter().map(tell).collect::<Vec<_>>().join(", ")
    }

    pub fn wakes_in(&self) -> Option<Duration> {
        wake_at(&self.job).map(|at| at.duration_since(self.context.now).unsigned_abs())
    }

    /// The status, and the reason if there is one.
    pub fn status(&self) -> String {
        let JobState { status, reason, .. } = self.job.state();
        reason.map_or(status.to_string(), |reason| format!("{status}: {reason}"))
    }

    pub fn answer(&self) -> String {
        self.job.state().answer.expect("the job has ended")
    }

    pub fn result(&self, call: u32) -> &str {
        &self.job.finished[&CallId(call)].outcome.text
    }

    /// What the model got for a call in the request in flight: its result, or a handle.
    pub fn told(&self, call: u32) -> String {
        let conversation = transcript(&self.job, self.job.request.expect("a request is in flight").purpose);
        let mut results = conversation.iter().flat_map(|entry| match &**entry {
            Entry::Results(results) => &results[..],
            Entry::User(_) | Entry::Reply { .. } => &[],
        });
        results.find(|(id, _)| id.0 == call).expect("the call is answered").1.text.clone()
    }

    /// The words with which the request in flight ends.
    pub fn last_heard(&self) -> String {
        let conversation = transcript(&self.job, self.job.request.expect("a request is in flight").purpose);
        let Some(Entry::User(text)) = conversation.last().map(|entry| &**entry) else { panic!("{conversation:?}") };
        text.clone()
    }
}

fn tell(event: &Event) -> String {
    let told = match event {
        Event::Created { .. } => "created".into(),
        Event::Requested { request, purpose: Purpose::Work, .. } => format!("requested {request}"),
        Event::Requested { request, purpose: Purpose::WriteUp, .. } => format!("write-up {request}"),
        Event::Requested { request, purpose: Purpose::Plan, .. } => format!("plan {request}"),
        Event::Requested { request, purpose: Purpose::Summary, .. } => format!("summary {request}"),
        Event::Requested { request, purpose: Purpose::Reflection, .. } => format!("reflection {request}"),
        Event::NoteProposed { text, .. } => format!("proposed {text}"),
        Event::Forked { .. } => "forked".into(),
        Event::CallsInherited { .. } => "inherited calls".into(),
        Event::Admitted => "admitted".into(),
        Event::Slept { .. } => "slept".into(),
        Event::WaitEnded => "wait ended".into(),
        Event::ModelSwitched { model } => format!("switched to {model}"),
        Event::ModelsChanged { .. } => "models changed".into(),
        Event::Compacted { by, .. } => format!("compacted by {by:?}"),
        Event::CallAdded { call, role, .. } => format!("added {call} as {role:?}"),
        Event::Checked { check } => format!("scored {}", check.score),
        Event::Interrupted { .. } => "interrupted".into(),
        Event::EndRequested { .. } => "ending".into(),
        Event::Replied { .. } => "replied".into(),
        Event::ReplyUnusable { .. } => "unusable".into(),
        Event::RequestFailed { request, .. } => format!("failed {request}"),
        Event::RequestAbandoned { request, .. } => format!("abandoned {request}"),
        Event::NoticeQueued { .. } => "notice".into(),
        Event::CallStarted { call, attempt: 1, .. } => format!("started {call}"),
        Event::CallStarted { call, attempt, .. } => format!("started {call} attempt {attempt}"),
        Event::UnitBegan { call, unit, .. } => format!("{call} is {unit}"),
        Event::ApprovalRequested { call, hold } => format!("held {call} as {}", hold.approval),
        Event::ApprovalDecided { approval, verdict, .. } => match verdict {
            Verdict::Approved { .. } => format!("yes to {approval}"),
            Verdict::Declined { .. } => format!("no to {approval}"),
            Verdict::Expired | Verdict::Withdrawn => format!("{verdict:?} {approval}"),
        },
        Event::CallReset { call } => format!("reset {call}"),
        Event::CallUncertain { call, .. } => format!("uncertain {call}"),
        Event::CallFinished { call, how, .. } => format!("{how:?} {call}"),
        Event::TakenOver { .. } => "taken over".into(),
        Event::HandedBack { .. } => "handed back".into(),
        Event::Cornered => "cornered".into(),
        Event::CallDeferred { call, .. } => format!("deferred {call}"),
        Event::Reviewed { .. } => "reviewed".into(),
        Event::ChildrenStarted { children, .. } => format!("{} started", children.len()),
        Event::ChildrenAwaited => "awaits".into(),
        Event::ChildSpent { .. } => "child spent".into(),
        Event::ChildReopened { .. } => "child reopened".into(),
        Event::ChildEnded { .. } => "child ended".into(),
        Event::Relayed { relay, children } => {
            format!("{} to {}", json!(relay)["type"].as_str().unwrap_or_default(), children.len())
        }
        Event::PausedWithParent => "with parent".into(),
        Event::ResumeRequested { .. } => "to resume".into(),
        Event::StepStarted { step, .. } => format!("began {step}"),
        Event::StepMoved { step, status, .. } => format!("{step} is {status}"),
        Event::StepOverdue { step } => format!("{step} overdue"),
        Event::StepFailed { step, .. } => format!("{step} to retry"),
        Event::StepEnded { step, status, .. } => format!("{step} {status}"),
        Event::SignalReceived { name, .. } => format!("signal {name}"),
        Event::ProgramHeard { program, .. } => format!("heard {program}"),
        Event::ProgramCalled { call, tool, .. } => format!("{call} is {tool}"),
        Event::ProgramAwaited { call, .. } => format!("awaits {call}"),
        Event::ProgramAnswered { error, .. } => error.as_ref().map_or("granted", |_| "refused").into(),
        Event::ProgramShielded { .. } => "shielded".into(),
        Event::GlobalsChanged { .. } => "globals".into(),
        Event::FactSet { name, .. } => format!("fact {name}"),
        Event::RuleSet { rule } => format!("set {}", rule.name),
        Event::RuleDropped { rule, .. } => format!("dropped {rule}"),
        Event::RuleTurned { rule, holds } => format!("{rule} is {holds}"),
        Event::RuleFired { rule, held_back } => format!("{rule} {}", if *held_back { "held back" } else { "fired" }),
        Event::RuleRested { rule, until } => format!("{rule} {}", if until.is_some() { "rests" } else { "wakes" }),
        Event::EventRaised { raised } => format!("raised {}", raised.name),
        Event::RuleRead { rule, .. } => format!("{rule} read"),
        Event::EventTaken { .. } => "taken".into(),
        Event::CallCancelled { call } => format!("cancelled {call}"),
        Event::HandedOver { .. } => "handed over".into(),
        Event::VendorLaunched { text_only: false, .. } => "launched".into(),
        Event::VendorLaunched { text_only: true, .. } => "launched for text".into(),
        Event::VendorSessionLost { .. } => "session lost".into(),
        Event::VendorTold { instruction, .. } => match instruction {
            Instruction::Prompt { prompt, .. } => format!("prompt {prompt}"),
            Instruction::Compact { prompt, .. } => format!("compact {prompt}"),
            Instruction::Permit { request, refusal: None } => format!("permit {request}"),
            Instruction::Permit { request, refusal: Some(_) } => format!("refuse {request}"),
            Instruction::Interrupt => "interrupt".into(),
        },
        Event::VendorSent { call, .. } => format!("sent {call}"),
        Event::VendorCalled { call, .. } => format!("called {call}"),
        Event::SubagentEnded { subagent, status, .. } => format!("{subagent} {status}"),
        Event::VendorDismissed { .. } => "dismissed".into(),
        Event::VendorEnding { calm } => format!("ending{}", if *calm { " calmly" } else { "" }),
        Event::VendorEnded { .. } => "gone".into(),
        // What a test has just reported, it need not hear back.
        Event::VendorAdvanced { .. }
        | Event::VendorReady { .. }
        | Event::PromptTaken { .. }
        | Event::VendorTurnBegan
        | Event::VendorSaid { .. }
        | Event::VendorAsked { .. }
        | Event::SubagentBegan { .. }
        | Event::VendorSpent { .. }
        | Event::VendorCompacted
        | Event::VendorWarned { .. }
        | Event::VendorTurnEnded { .. }
        | Event::VendorMissed { .. } => String::new(),
        Event::Recovered { in_a_row, .. } => format!("recovered {in_a_row}"),
        Event::ToolsWithdrawn { tools } => format!("withdrew {}", tools.join(" ")),
        Event::AgentWithdrawn => "withdrew the agent".into(),
        Event::Answered { .. } => "answered".into(),
        Event::Cancelled { .. } => "cancelled".into(),
        Event::TurnBegan => "new turn".into(),
        Event::PauseRequested { .. } => "pausing".into(),
        Event::WorkSaved { .. } => "work saved".into(),
        Event::PlanSaved { by, .. } => format!("plan by {by:?}"),
        Event::Paused { .. } => "paused".into(),
        Event::Resumed { .. } => "resumed".into(),
        Event::StopRequested { .. } => "stopping".into(),
        Event::Closing { ending, .. } => format!("closing {ending:?}"),
        Event::GraceEnded => "grace ended".into(),
        Event::CleanedUp => "cleaned up".into(),
        Event::Ended { ending, by, .. } => format!("{ending:?} by {by:?}"),
    };
    told.to_lowercase()
}

#[track_caller]
pub fn assert_has(text: impl AsRef<str>, part: &str) {
    assert!(text.as_ref().contains(part), "`{part}` is not in `{}`", text.as_ref());
}

pub fn model(name: &str, context_window: u32) -> Model {
    Model { name: name.into(), context_window, price: None }
}

pub fn person() -> By {
    By::Person { name: "ada".into() }
}

pub fn reply(parts: &[Part], finish: Finish) -> Reply {
    let (model, api) = ("scripted/model".into(), "scripted".into());
    Reply { model, api, parts: parts.into(), finish, usage: Usage::default(), warning: None }
}

/// Every call gets the same provider's id, as with some real providers.
pub fn call(tool: &str, arguments: &str) -> Part {
    let (tool, arguments) = (tool.into(), arguments.into());
    Part::Call(ModelCall { provider_id: "call_0".into(), tool, arguments, extra: Default::default() })
}

pub fn shell(command: &str) -> Part {
    call("shell", &json!({"command": command}).to_string())
}

pub fn background(command: &str) -> Part {
    call("shell", &json!({"command": command, "background": true}).to_string())
}

pub fn read() -> Part {
    call("read", r#"{"path": "notes"}"#)
}

pub fn finished(text: &str) -> Finding {
    Finding::Finished(Outcome::ok(text))
}

pub fn failed() -> Finding {
    Finding::Finished(Outcome::failed("exit status 1"))
}

pub fn lost() -> Finding {
    Finding::Uncertain { evidence: "its keeper is gone".into() }
}

pub fn completed(call: u32) -> Decision {
    Decision::Completed { call: CallId(call), result: "it is live".into() }
}

pub fn retry(call: u32) -> Decision {
    Decision::Retry { call: CallId(call) }
}

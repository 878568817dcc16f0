//! A journal in words.

use std::collections::HashMap;

use abide_core::*;
use jiff::Timestamp;
use serde_json::Value;

use super::{look, pause};
use crate::terminal::{between, indent, time};

/// Remembers the calls, since later events name them only by id.
#[derive(Default)]
pub struct Narrator {
    job: String,
    calls: HashMap<CallId, Step>,
    /// The start of each message that has not been heard yet.
    unheard: HashMap<NoticeId, String>,
    /// An answer that does not end the turn, because news came meanwhile.
    said: Option<String>,
    /// A vendor program's words are told as they come, and so not again as a reply.
    has_vendor: bool,
    is_run: bool,
    /// The notices that each prompt to a vendor program carries.
    prompts: HashMap<PromptId, Vec<NoticeId>>,
    subagents: HashMap<SubagentId, String>,
}

#[derive(Default)]
struct Step {
    summary: String,
    started_at: Option<Timestamp>,
    unit: Option<UnitId>,
    by_vendor: bool,
    /// A program's, for whoever is asked to approve it.
    code: Option<String>,
}

impl Step {
    /// `maker` says whose call it is, if not the model's.
    fn new(maker: &str, tool: &str, arguments: &Value) -> Self {
        let code = arguments["code"].as_str().filter(|_| tool == PROGRAM).map(str::to_owned);
        Self { summary: format!("{maker}{}", summary(tool, arguments)), code, ..Self::default() }
    }
}

/// What an event is to a reader.
pub enum Told {
    /// Bookkeeping, which only `--json` shows.
    Nothing,
    /// Only of interest in a full log.
    Detail(String),
    News(String),
    Started(CallId, String),
    Finished(CallId, String),
}

impl Narrator {
    pub fn new(job: &JobId) -> Self {
        Self { job: job.to_string(), ..Self::default() }
    }

    /// The event's line, and any longer text that belongs under it.
    pub fn tell(&mut self, record: &Record) -> (Told, Option<String>) {
        let body = match &record.event {
            Event::Replied { reply, calls, .. } => {
                for (id, call) in calls.iter().zip(reply.calls()) {
                    let arguments =
                        serde_json::from_str(&call.arguments).unwrap_or_else(|_| call.arguments.as_str().into());
                    self.calls.insert(*id, Step::new("", &call.tool, &arguments));
                }
                self.said = (calls.is_empty() && !self.has_vendor).then(|| reply.text());
                let calls = reply.calls().map(|call| written_out(&call.tool, &call.arguments));
                Some([reply.text()].into_iter().chain(calls).collect::<Vec<_>>().join("\n"))
            }
            Event::Answered { .. } | Event::Ended { .. } | Event::PlanSaved { .. } => self.said.take().and(None),
            Event::ProgramCalled { call, program, tool, arguments, .. } => {
                self.calls.insert(*call, Step::new(&format!("in {program}, "), tool, arguments));
                Some(written_out(tool, &arguments.to_string()))
            }
            Event::CallAdded { call, role, tool, arguments } => {
                let maker = match role {
                    Role::Check => "check, ",
                    Role::Rule => "by a rule, ",
                    _ => "",
                };
                self.calls.insert(*call, Step::new(maker, tool, arguments));
                (*role == Role::Rule).then(|| written_out(tool, &arguments.to_string()))
            }
            Event::ApprovalRequested { call, .. } => self.calls.get(call).and_then(|step| step.code.clone()),
            Event::VendorCalled { call, tool, arguments, subagent, .. } => {
                let summary = format!("{}{}", whose(*subagent), summary(tool, arguments));
                self.calls
                    .insert(*call, Step { summary, started_at: Some(record.at), by_vendor: true, ..Step::default() });
                Some(format!("{tool} {arguments}"))
            }
            Event::VendorSent { call, tool, arguments, .. } => {
                self.calls.insert(*call, Step { summary: summary(tool, arguments), ..Step::default() });
                Some(format!("{tool} {arguments}"))
            }
            Event::VendorAsked { call, restated: Some(Restated { tool, arguments, .. }), .. } => {
                self.calls.entry(*call).and_modify(|step| step.summary = summary(tool, arguments));
                None
            }
            Event::VendorSaid { text, .. } => {
                self.has_vendor = true;
                Some(text.clone())
            }
            Event::Compacted { summary, .. } => summary.clone(),
            Event::CallFinished { outcome, .. } => Some(outcome.text.clone()),
            Event::CallUncertain { evidence, .. } => Some(evidence.clone()),
            _ => None,
        };
        (
            self.line(record),
            body.filter(|body| !body.trim().is_empty()).map(|body| indent(body.trim_start_matches('\n'))),
        )
    }

    fn line(&mut self, Record { at, event, .. }: &Record) -> Told {
        use Told::*;
        let job = &self.job;
        match event {
            Event::Created { spec } => {
                self.is_run = matches!(spec.worker, Worker::Workflow { .. });
                let warning = spec.guard.sandbox_missing.as_ref().map(|why| format!("\n{}", look::no_sandbox(why)));
                let by = spec.lineage.started_by.clone().map(|agent| format!(", from {}", By::starter(&agent)));
                Detail(format!("task{}: {}{}", by.unwrap_or_default(), spec.task, warning.unwrap_or_default()))
            }
            Event::Requested { purpose: Purpose::Work, heard, .. } => {
                self.hear(heard).map_or_else(|| Detail("asking the model".into()), News)
            }
            Event::Forked { inheritance } => News(format!(
                "forked from job {} after {}",
                inheritance.from,
                text::count(inheritance.step as usize, "step")
            )),
            Event::CallsInherited { calls } => Detail(format!("inherited {}", text::count(calls.len(), "call"))),
            Event::Admitted => Detail("it has a slot".into()),
            Event::Slept { time } => News(format!("the machine was asleep for {}", text::duration(time.0))),
            Event::WaitEnded => Detail("the wait is over".into()),
            Event::ModelSwitched { model } => News(format!("going on with {model}")),
            Event::ModelsChanged { models } => {
                News(format!("going on with {}", models.first().map_or("", |model| &model.name)))
            }
            Event::Compacted { tokens_before, .. } => {
                News(format!("compacted the conversation, from about {tokens_before} tokens"))
            }
            Event::CallAdded { call, .. } | Event::VendorSent { call, .. } => Detail(format!("added {call}")),
            Event::Checked { check } => News(format!("the check {}", look::check_line(check))),
            Event::Interrupted { reason, .. } => News(format!("the turn ended: {reason}")),
            Event::EndRequested { by } => News(format!("end ordered by {by}")),
            Event::Requested { purpose: Purpose::Summary, .. } => Detail("asking the model for a summary".into()),
            Event::Requested { purpose: Purpose::Reflection, .. } => Detail("asking the model for a note".into()),
            Event::NoteProposed { note, text } => Detail(format!("proposed note {note}: {text}")),
            Event::Requested { purpose: Purpose::Plan, .. } => News("asking the model for a plan".into()),
            Event::Requested { purpose: Purpose::WriteUp, .. } => News("asking the model for a write-up".into()),
            Event::Replied { reply, calls, .. } => match (&reply.warning, reply.text()) {
                (Some(warning), _) => News(format!("warning: {warning}")),
                (None, said) if !calls.is_empty() && !said.trim().is_empty() => News(quoted(&said)),
                (None, _) => Detail(format!(
                    "the model replied ({} tokens in, {} out)",
                    reply.usage.input_tokens, reply.usage.output_tokens
                )),
            },
            Event::ReplyUnusable { reason } => News(format!("✗ {reason}")),
            Event::RequestFailed { failure, retry_at: Some(until), .. } if until <= at => {
                News(format!("✗ {}", failure.message))
            }
            Event::RequestFailed { failure, retry_at: Some(until), .. } => {
                News(format!("waiting {} (until {}): {}", between(*at, *until), time(*until), failure.message))
            }
            Event::RequestFailed { failure, .. } => Detail(format!("the request failed: {}", failure.message)),
            Event::RequestAbandoned { .. } => Detail("the request was set aside".into()),
            Event::NoticeQueued { notice } => match &notice.source {
                Source::Person { name } => {
                    self.unheard.insert(notice.id, text::one_line(&notice.text, 40));
                    News(format!("message from {name} queued: {}", notice.text))
                }
                Source::Thread { name } => {
                    self.unheard.insert(notice.id, text::one_line(&notice.text, 40));
                    News(format!("direction from {name} queued: {}", notice.text))
                }
                Source::Outside => News(format!("news queued: {}", text::one_line(&notice.text, 200))),
                Source::Abide
                | Source::Reminder
                | Source::Unit { .. }
                | Source::Child { .. }
                | Source::Continuation => Detail(format!("for the model: {}", notice.text)),
            },

            Event::CallStarted { call, intent, .. } => {
                self.calls.entry(*call).and_modify(|step| step.started_at = Some(*at));
                if *intent == Intent::Vendor {
                    return Detail(format!("{call} may run"));
                }
                Started(*call, self.summary(*call).to_owned())
            }
            Event::UnitBegan { call, unit, .. } => {
                self.calls.entry(*call).and_modify(|step| step.unit = Some(*unit));
                Finished(*call, format!("→ {} goes on as unit {unit}", self.summary(*call)))
            }
            Event::ApprovalRequested { call, hold: Hold { approval, .. } } if self.is_run => News(format!(
                "! {} Answer with `abide approve {job}-{approval} [--answer TEXT]` or `abide decline {job}-{approval}`",
                self.summary(*call)
            )),
            Event::ApprovalRequested { call, hold: Hold { approval, reason, .. } } => News(format!(
                "! {} is held because it {reason}. Answer with `abide approve {job}-{approval}` or `abide decline {job}-{approval}`",
                self.summary(*call)
            )),
            Event::ApprovalDecided { by, verdict, .. } => News(match verdict {
                Verdict::Approved { always: false } => format!("approved by {by}"),
                Verdict::Approved { always: true } => {
                    format!("approved by {by}, also for the same call later in this job")
                }
                Verdict::Declined { reason: None } => format!("declined by {by}"),
                Verdict::Declined { reason: Some(reason) } => format!("declined by {by}: {reason}"),
                Verdict::Expired => "the approval expired".into(),
                Verdict::Withdrawn => "the approval was withdrawn".into(),
            }),
            Event::CallReset { call } => Finished(*call, format!("↻ {} is to start again", self.summary(*call))),
            Event::CallUncertain { call, .. } => Finished(
                *call,
                format!("? {}: its outcome was lost. Decide with `abide review {job}`", self.summary(*call)),
            ),
            Event::CallFinished { call, how, outcome } => Finished(*call, self.verdict(*call, *how, outcome, *at)),
            Event::TakenOver { by, .. } => News(format!("the display was taken over by {by}")),
            Event::HandedBack { by } => News(format!("the display was handed back by {by}")),
            Event::Cornered => News("the pointer was pushed into a corner".into()),
            Event::CallDeferred { call, reason } => News(format!("{} cannot start yet: {reason}", self.summary(*call))),
            Event::Reviewed { by, .. } => News(format!("reviewed by {by}")),

            Event::ChildrenStarted { children, split } => {
                let line = |(id, part): (&JobId, &Assignment)| {
                    format!("started job {id} ({}): {}", part.agent, text::one_line(&part.task, 80))
                };
                let lines = children.iter().zip(&split.assignments).map(line).chain(split.left_out.iter().cloned());
                News(Vec::from_iter(lines).join("\n"))
            }
            Event::ChildrenAwaited => {
                let said = self.hear(&[]).map(|said| format!("{said}; ")).unwrap_or_default();
                News(format!("{said}waiting for its jobs"))
            }
            Event::ChildSpent { child, usage } => Detail(format!("job {child} has used {} tokens", usage.tokens())),
            Event::ChildEnded { child, ending, .. } => {
                News(format!("job {child} {}", Status::from(*ending).in_words()))
            }
            Event::ChildReopened { child } => News(format!("job {child} works again")),
            Event::Relayed { children, .. } => Detail(format!("passed on to {}", text::count(children.len(), "job"))),
            Event::PausedWithParent => Detail("it pauses with its parent".into()),
            Event::ResumeRequested { .. } => Detail("its parent was resumed".into()),
            Event::StepStarted { .. }
            | Event::StepMoved { .. }
            | Event::StepOverdue { .. }
            | Event::StepFailed { .. }
            | Event::StepEnded { .. }
            | Event::SignalReceived { .. } => event.news_of_step().map_or(Told::Nothing, Told::News),
            Event::RuleSet { .. }
            | Event::RuleDropped { .. }
            | Event::RuleFired { .. }
            | Event::RuleRested { .. }
            | Event::EventRaised { .. } => event.news_of_rules().map_or(Nothing, News),
            Event::ProgramCalled { call, program, .. } => Detail(format!("program {program} added {call}")),
            Event::ProgramHeard { .. }
            | Event::ProgramAwaited { .. }
            | Event::ProgramAnswered { .. }
            | Event::ProgramShielded { .. }
            | Event::GlobalsChanged { .. }
            | Event::FactSet { .. }
            | Event::RuleTurned { .. }
            | Event::RuleRead { .. }
            | Event::EventTaken { .. }
            | Event::CallCancelled { .. } => Nothing,
            Event::HandedOver { next } => News(format!("handed over to {}", next.agent)),

            Event::VendorLaunched { .. } => Detail("launching the program".into()),
            Event::VendorReady { session } => Detail(format!("it is ready, in the session {session}")),
            Event::VendorSessionLost { cause } => News(format!("its session cannot be used: {cause}")),
            Event::VendorTold { instruction, notices } => match instruction {
                Instruction::Prompt { prompt, .. } | Instruction::Compact { prompt, .. } => {
                    self.prompts.insert(*prompt, notices.clone());
                    Detail(format!("prompt {prompt} is sent"))
                }
                Instruction::Interrupt => Detail("interrupting the program".into()),
                Instruction::Permit { .. } => Nothing,
            },
            Event::PromptTaken { prompt } => {
                let notices = self.prompts.remove(prompt).unwrap_or_default();
                self.hear(&notices).map_or_else(|| Detail(format!("prompt {prompt} is taken")), News)
            }
            Event::VendorSaid { text, subagent } => News(format!("{}{}", whose(*subagent), quoted(text))),
            Event::VendorCalled { call, .. } => Started(*call, self.summary(*call).to_owned()),
            Event::SubagentBegan { subagent, task, .. } => {
                self.subagents.insert(*subagent, task.clone());
                News(format!("subagent {subagent} began: {task}"))
            }
            Event::SubagentEnded { subagent, status, .. } => {
                News(format!("subagent {subagent} {status}: {}", self.subagents.remove(subagent).unwrap_or_default()))
            }
            Event::VendorSpent { usage } => {
                Detail(format!("it used {} tokens in, {} out", usage.input_tokens, usage.output_tokens))
            }
            Event::VendorCompacted => News("compacted the conversation".into()),
            Event::VendorWarned { text } => News(format!("warning: {text}")),
            Event::VendorTurnBegan => Detail("the program began a turn by itself".into()),
            Event::VendorEnded { .. } => Detail("the program has ended".into()),
            Event::VendorAdvanced { .. }
            | Event::VendorAsked { .. }
            | Event::VendorTurnEnded { .. }
            | Event::VendorDismissed { .. }
            | Event::VendorEnding { .. }
            | Event::VendorMissed { .. } => Nothing,

            Event::Recovered { summary, .. } => News(summary.clone()),
            Event::ToolsWithdrawn { tools } => News(format!("going on without {}", tools.join(", "))),
            Event::AgentWithdrawn => {
                News("going on without the agent's settings, its variables and rules included".into())
            }

            Event::Answered { .. } => News("answered".into()),
            Event::Cancelled { by } => News(format!("cancelled by {by}. `abide say {job} TEXT` starts another turn")),
            Event::TurnBegan => News("a new turn begins".into()),

            Event::PauseRequested { by, reason, .. } => News(format!("pause ordered by {by}{}", because(reason))),
            Event::WorkSaved { folders } if folders.is_empty() => Detail("no work to save".into()),
            Event::WorkSaved { folders } => {
                News(folders.iter().map(ToString::to_string).collect::<Vec<_>>().join("\n"))
            }
            Event::PlanSaved { by, .. } => {
                News(format!("paused, with a plan by {}. Continue with `abide resume {job}`", pause::author(*by)))
            }
            Event::Paused { by, reason } => {
                News(format!("paused by {by}{}. Continue with `abide resume {job}`", because(reason)))
            }
            Event::Resumed { by } => News(format!("resumed by {by}")),

            Event::StopRequested { by, .. } => News(format!("stop ordered by {by}")),
            Event::Closing { .. } => Detail("closing".into()),
            Event::GraceEnded => News("ending what still runs".into()),
            Event::CleanedUp => Detail("no process is left".into()),
            Event::Ended { ending, reason, .. } => {
                let reason = reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default();
                News(format!("{}{reason}", Status::from(*ending)))
            }
        }
    }

    /// What was said that did not end the turn, and the messages that the model now hears.
    fn hear(&mut self, notices: &[NoticeId]) -> Option<String> {
        let said = self.said.take().filter(|said| !said.trim().is_empty()).map(|said| quoted(&said));
        let heard = notices.iter().filter_map(|id| self.unheard.remove(id));
        let lines = said.into_iter().chain(heard.map(|message| format!("message heard: {message}")));
        lines.reduce(|lines, line| format!("{lines}; {line}"))
    }

    fn summary(&self, call: CallId) -> &str {
        self.calls.get(&call).map_or("a call", |step| &step.summary)
    }

    fn verdict(&mut self, call: CallId, how: How, outcome: &Outcome, at: Timestamp) -> String {
        let Some(Step { summary, started_at, unit, by_vendor, .. }) = self.calls.remove(&call) else {
            return format!("{call} finished");
        };
        let summary = unit.map(|unit| format!("{unit} {summary}")).unwrap_or(summary);
        let took = between(started_at.unwrap_or(at), at);
        let mut lines = outcome.text.lines().filter(|line| !line.trim().is_empty()).rev();
        let last = lines.next().unwrap_or_default();
        // abide's own note on how a command ended stands in brackets, after the output that says why.
        let output =
            lines.next().filter(|_| last.starts_with("[The command")).map(|line| text::one_line(line, 100) + " ");
        let why = output.unwrap_or_default() + &text::one_line(last, 120);
        match how {
            How::Ran if outcome.failed => format!("✗ {summary} ({took}): {why}"),
            How::Ran => format!("✓ {summary} ({took})"),
            How::Refused => format!("✗ {summary}: {why}"),
            How::Declined => format!("✗ {summary}: not run"),
            How::Skipped => format!("- {summary}: skipped"),
            How::Saved => format!("= {summary}: already done, so it got the saved result"),
            How::Verified => format!("✓ {summary}: verified by a person"),
            How::Unknown if by_vendor => format!("? {summary}: cut off"),
            How::Unknown => format!("? {summary}: never reviewed"),
        }
    }
}

/// A program keeps its lines, which its JSON has as one.
fn written_out(tool: &str, arguments: &str) -> String {
    let program = (tool == PROGRAM).then(|| serde_json::from_str(arguments).ok()).flatten();
    program.map_or_else(|| format!("{tool} {arguments}"), |fields| format!("{tool}\n{}", look::arguments(&fields)))
}

fn whose(subagent: Option<SubagentId>) -> String {
    subagent.map(|subagent| format!("{subagent} ")).unwrap_or_default()
}

fn quoted(said: &str) -> String {
    format!("“{}”", text::one_line(said, 200))
}

fn because(reason: &str) -> String {
    if reason.is_empty() { String::new() } else { format!(": {}", reason.trim_end_matches('.')) }
}

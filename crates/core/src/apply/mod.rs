//! The only code that changes a job. It holds no policy, so a change of policy cannot break an old journal.

mod accounts;
mod calls;
mod children;
mod context;
mod conversation;
mod desk;
mod phases;
mod programs;
mod requests;
mod rules;
mod session;
mod steps;

use std::sync::Arc;

use jiff::Timestamp;

use crate::*;

/// An event that cannot follow the ones before it.
#[derive(Debug, PartialEq, thiserror::Error)]
#[error("event {seq} {problem}")]
pub struct Inconsistent {
    pub seq: u64,
    pub problem: &'static str,
}

type Applied<T = ()> = Result<T, &'static str>;

impl Job {
    /// The job as its first event leaves it.
    pub fn new(id: JobId, first: &Record) -> Result<Self, Inconsistent> {
        let (Event::Created { spec }, 1) = (&first.event, first.seq) else {
            return Err(Inconsistent { seq: first.seq, problem: "is first, but does not create the job" });
        };
        let (profile, session) = match &spec.worker {
            Worker::Model { profile, .. } => (profile.clone(), None),
            Worker::Vendor { vendor, session, tools, .. } => (
                Arc::new(Profile { tools: tools.clone(), ..Profile::default() }),
                Some(Session::new(*vendor, session.as_deref())),
            ),
            Worker::Workflow { .. } => (Arc::default(), None),
        };
        let no_model = [Model { name: String::new(), context_window: 0, price: None }];
        let (progress, models) = match &spec.worker {
            Worker::Workflow { workflow, input, .. } => (Some(RunProgress::new(workflow, input)), &no_model[..]),
            Worker::Model { models, .. } | Worker::Vendor { models, .. } => (None, &models[..]),
        };
        let model = models.first().ok_or(Inconsistent { seq: 1, problem: "names no model" })?;
        let task = Arc::new(Entry::User(spec.opening()));
        Ok(Self {
            id,
            spec: spec.clone(),
            seq: 1,
            created_at: first.at,
            updated_at: first.at,
            phase: Phase::Working,
            forked_from: None,
            slot: false,
            model: model.name.clone(),
            models: models.into(),
            rests: imbl::OrdMap::new(),
            context: ContextUse { fixed: profile.tokens(), conversation: task.tokens(), ..ContextUse::default() },
            check: None,
            stored_bytes: 0,
            profile,
            session,
            progress,
            programs: imbl::OrdMap::new(),
            globals: Data::new(),
            facts: Data::new(),
            rule_book: RuleBook::default(),
            wrap: spec.lineage.wrapped.then_some(Wrap::FIRST),
            conversation: Conversation::unit(task),
            agent_withdrawn: false,
            inbox: Inbox::default(),
            turn: Turn::default(),
            units: imbl::OrdMap::new(),
            children: imbl::Vector::new(),
            awaits_children: false,
            left_order: None,
            grants: imbl::OrdSet::new(),
            saved_work: Arc::default(),
            all_branches: imbl::Vector::new(),
            answer: None,
            request: None,
            retry: None,
            round: imbl::Vector::new(),
            open: imbl::OrdMap::new(),
            finished: imbl::OrdMap::new(),
            media: imbl::Vector::new(),
            repeats: Repeats::default(),
            desk: Desk::default(),
            recoveries: Recoveries::default(),
            last_ids: LastIds::default(),
            steps: 0,
            usage: Usage::default(),
        })
    }

    pub fn apply(&mut self, record: &Record) -> Result<(), Inconsistent> {
        let inconsistent = |problem| Inconsistent { seq: record.seq, problem };
        if record.seq != self.seq + 1 {
            return Err(inconsistent("does not follow the event before it"));
        }
        self.count_time(&record.event, record.at);
        self.follow_on_desk(&record.event);
        self.apply_event(&record.event, record.at).map_err(inconsistent)?;
        self.rule_book.note(&record.event);
        self.free_slot_if_unused();
        if let Some(wrap) = &mut self.wrap {
            wrap.follow(&self.phase, record.seq);
        }
        self.seq = record.seq;
        self.updated_at = record.at;
        Ok(())
    }

    fn apply_event(&mut self, event: &Event, at: Timestamp) -> Applied {
        match event {
            Event::Created { .. } => return Err("creates the job a second time"),
            Event::Forked { inheritance } => self.inherit(inheritance),
            Event::CallsInherited { calls } => self.finished.extend(calls.iter().cloned()),
            Event::Admitted => self.slot = true,
            Event::Slept { .. } => {}

            Event::Requested { request, purpose, heard, deadline, status } => {
                self.request = Some(Request { id: *request, purpose: *purpose, deadline: *deadline });
                self.last_ids.request = request.0;
                self.end_wait();
                self.begin_vendor_reply(*purpose);
                match purpose {
                    Purpose::Summary => self.context.summary_tries += 1,
                    Purpose::Work => self.close_round(heard, status.as_deref())?,
                    Purpose::WriteUp => self.closing_mut()?.write_up = Author::Abide,
                    Purpose::Plan => self.pausing_mut()?.excuse = Some("the agent did not write one in time"),
                    Purpose::Reflection => {}
                }
            }
            Event::Replied { request, reply, calls } => {
                self.spend(reply.usage);
                self.release_process(true);
                match self.end_request(*request)? {
                    Purpose::Work => self.open_round(*request, reply, calls)?,
                    Purpose::Summary => self.retry = None,
                    Purpose::WriteUp | Purpose::Plan | Purpose::Reflection => {}
                }
            }
            Event::ReplyUnusable { .. } => self.count_step(true),
            Event::RequestFailed { request, failure, retry_at, rest } => {
                self.spend(failure.usage);
                self.release_process(false);
                self.rests.extend(rest.map(|rest| (self.model.clone(), rest)));
                let purpose = self.end_request(*request)?;
                self.note_failure(purpose, failure, *retry_at, at)?;
            }
            Event::WaitEnded => {
                self.awaits_children = false;
                self.end_wait();
            }
            Event::ModelSwitched { model } => self.use_model(model),
            Event::ModelsChanged { models } => {
                self.use_model(&models.first().ok_or("names no model")?.name);
                self.models = models.as_slice().into();
            }
            Event::Compacted { essentials, summary, keep, clip_chars, .. } => {
                self.compact(essentials, summary.as_deref(), *keep, *clip_chars)?
            }
            Event::RequestAbandoned { request, usage } => {
                self.spend(*usage);
                self.release_process(false);
                self.end_request(*request)?;
            }
            Event::NoticeQueued { notice } => self.queue(notice),

            Event::CallAdded { call, role, tool, arguments } => {
                let reply = RequestId(self.last_ids.request);
                self.open.insert(*call, Call::new(*call, tool, arguments.clone(), *role, reply, self.turn.number));
                self.last_ids.call = call.0;
                self.turn.check_is_new &= *role == Role::Rule;
            }
            Event::Checked { check } => {
                (self.check, self.turn.checks, self.turn.check_is_new) = (Some(*check), check.attempt, true)
            }
            Event::CallStarted { call, attempt, intent, unit_at } => {
                self.start_call(*call, *attempt, CallState::Started { at, intent: intent.clone(), unit_at: *unit_at })?;
            }
            Event::UnitBegan { call, unit, handle } => {
                self.open_call(*call)?.unit = Some(*unit);
                self.units.insert(*unit, *call);
                self.detach(*call, *unit)?;
                self.answer_call(*call, Arc::new(Outcome::ok(handle)));
            }
            Event::ApprovalRequested { call, hold } => {
                self.open_call(*call)?.state = CallState::Held(hold.clone());
                self.last_ids.approval = hold.approval.0;
            }
            Event::ApprovalDecided { call, verdict, .. } => self.end_hold(*call, verdict)?,
            Event::CallReset { call } => {
                self.open_call(*call)?.state = CallState::Waiting;
                self.programs.remove(call);
            }
            Event::CallCancelled { call } => self.cancel_call(*call)?,
            Event::CallUncertain { call, evidence } => {
                let call = self.open_call(*call)?;
                call.was_lost = true;
                call.state = CallState::Uncertain { evidence: evidence.clone() };
            }
            Event::CallFinished { call, how, outcome } => self.finish_call(*call, *how, outcome)?,
            Event::Reviewed { .. } => self.recoveries.in_a_row = 0,

            Event::ChildrenStarted { children, split } => self.add_children(children, split),
            Event::ChildrenAwaited => self.awaits_children = true,
            Event::ChildSpent { child, usage } => self.note_expenses(child, *usage)?,
            Event::ChildEnded { child, ending, worktree } => self.end_child(child, *ending, worktree.clone())?,
            Event::ChildReopened { child } => self.reopen_child(child)?,
            Event::Relayed { relay, children } => self.note_relay(relay, children)?,
            Event::PausedWithParent => {
                let pause = self.pause_mut()?;
                (pause.with_parent, pause.resumer) = (true, None);
            }
            Event::ResumeRequested { by } => {
                self.pause_mut()?.resumer = Some(by.clone());
                self.left_order = self.pause_mut()?.order.clone();
            }
            Event::HandedOver { next } => self.turn.handed_over = Some(next.clone()),

            Event::ProgramHeard { program, offset, sent, requests } => {
                self.hear_program(*program, *offset, *sent, *requests)?
            }
            Event::ProgramCalled { call, program, request, tool, arguments } => {
                self.add_programs_call(*call, (*program, *request), tool, arguments)?
            }
            Event::ProgramAwaited { program, request, call } => self.await_call(*program, *request, *call)?,
            Event::ProgramAnswered { program, request, value, error } => {
                let answer = error.clone().map_or_else(|| Ok(value.clone()), Err);
                self.program_mut(*program)?.unsent.push_back(Tell::Answer { request: *request, answer })
            }
            Event::ProgramShielded { program, priority } => self.program_mut(*program)?.shield = *priority,
            Event::GlobalsChanged { changed, removed } => {
                self.globals = changed_globals(&self.globals, changed, removed)
            }
            Event::FactSet { name, value } => self.set_fact(name, value),
            Event::RuleSet { rule } => self.rule_book.set(rule)?,
            Event::RuleDropped { rule, .. } => self.rule_book.remove(rule),
            Event::RuleTurned { rule, holds } => self.rule_book.turn(rule, *holds, at)?,
            Event::RuleFired { rule, held_back } => self.fire_rule(rule, *held_back, at)?,
            Event::RuleRested { rule, until } => self.rule_book.change(rule)?.rests_until = *until,
            Event::EventRaised { raised } => self.rule_book.raised.push_back(raised.clone()),
            Event::RuleRead { rule, marks } => self.rule_book.change(rule)?.marks = marks.clone(),
            Event::EventTaken { behind } => self.rule_book.take_event(*behind as usize)?,

            Event::StepStarted { step, attempt, work } => self.start_step(step, *attempt, work, at)?,
            Event::StepMoved { step, status, reason } => self.note_standing(step, *status, reason)?,
            Event::StepOverdue { step } => self.active_mut(step)?.overdue = true,
            Event::StepFailed { step, reason, retry_at } => {
                self.end_step(step, Stage::Retry { at: *retry_at }, Some(Arc::default()), Some(reason.clone()), at)?
            }
            Event::StepEnded { step, status, output, too_long, reason } => {
                self.end_step(step, Stage::Ended(*status), (!too_long).then(|| output.clone()), reason.clone(), at)?
            }
            Event::SignalReceived { name, payload, .. } => {
                self.progress_mut()?.signals.push_back((name.clone(), payload.clone()))
            }

            Event::VendorLaunched { text_only, max_cost } => self.launch(*text_only, *max_cost)?,
            Event::VendorAdvanced { place } => self.advance(place)?,
            Event::VendorReady { session } => self.become_ready(session)?,
            Event::VendorSessionLost { .. } => self.lose_session()?,
            Event::VendorTold { instruction, notices } => self.instruct(instruction, notices, at)?,
            Event::PromptTaken { prompt } => self.take_prompt(*prompt)?,
            Event::VendorTurnBegan => self.begin_vendor_turn(false)?,
            Event::VendorSaid { text, subagent } => self.note_said(text, *subagent)?,
            Event::VendorCalled { call, name, tool, arguments, read_only, subagent } => {
                let reply = RequestId(self.last_ids.request);
                let call = Call::new(*call, tool, arguments.clone(), Role::Vendor, reply, self.turn.number);
                self.open_vendor_call(Call { read_only: *read_only, ..call }, name, *subagent, at)?
            }
            Event::VendorAsked { call, request, restated } => self.ask_permission(*call, request, restated.as_ref())?,
            Event::VendorSent { call, tool, arguments, .. } => self.open_sent_call(*call, tool, arguments),
            Event::SubagentBegan { subagent, name, task } => {
                let (name, task, status) = (name.as_str().into(), task.as_str().into(), SubagentStatus::Running);
                self.session_mut()?.subagents.insert(*subagent, Subagent { name, task, status });
            }
            Event::SubagentEnded { subagent, status, report } => {
                self.end_subagent(*subagent, *status, report.as_deref())?
            }
            Event::VendorSpent { usage } => self.note_vendor_spending(*usage)?,
            Event::VendorCompacted => self.session_mut()?.reply.compacted = true,
            Event::VendorWarned { .. } => {}
            Event::VendorTurnEnded { answered, closed } => self.end_vendor_turn(*answered, *closed)?,
            Event::VendorDismissed { why, interrupt_at } => {
                let (why, interrupt_at) = (why.clone(), *interrupt_at);
                self.process_mut()?.dismissal =
                    Some(Dismissal { why, interrupt_at, interrupted_at: None, ending: None })
            }
            Event::VendorEnding { calm } => self.dismissal_mut()?.ending = Some(*calm),
            Event::VendorMissed { down } => {
                self.process_mut()?.down += down.0;
                self.note_loss();
            }
            Event::VendorEnded { lost } => self.end_process(*lost)?,

            Event::Recovered { in_a_row, .. } => {
                self.recoveries = Recoveries { in_a_row: *in_a_row, last_at: Some(at) };
                self.repeats.saved_after.get_or_insert(CallId(self.last_ids.call));
                if let Ok(pausing) = self.pausing_mut() {
                    pausing.excuse = Some("the server restarted before the agent had written one");
                }
            }
            Event::AgentWithdrawn => self.agent_withdrawn = true,
            Event::ToolsWithdrawn { tools } => {
                Arc::make_mut(&mut self.profile).tools.retain(|tool| !tools.contains(&tool.name));
            }

            Event::Answered { answer } => {
                self.answer = Some(answer.as_str().into());
                self.enter(Phase::Idle { cancelled: false });
            }
            Event::Interrupted { reason, write_up } => {
                self.turn.interruption = Some((reason.as_str().into(), write_up.as_str().into()));
                self.enter(Phase::Idle { cancelled: false });
            }
            Event::EndRequested { .. } => {
                self.begin_turn(at);
                self.turn.ending = true;
            }
            Event::Cancelled { .. } => self.cancel_turn(),
            Event::TurnBegan => self.begin_turn(at),

            Event::TakenOver { by, reason } => self.take_over(by, reason, at),
            Event::HandedBack { .. } => self.desk.taken_over = None,
            Event::Cornered => {}
            Event::CallDeferred { call, reason } => _ = self.desk.deferred.insert(*call, reason.clone()),

            Event::PauseRequested { by, reason, order } => {
                let pause = Pause { order: order.clone(), ..self.new_pause(by, reason, at) };
                let excuse = pause
                    .idle
                    .map(|_| "the job was idle")
                    .or((!self.has_started()).then_some("the job had not started"))
                    .or(self.retry.as_ref().map(|_| "the model was failing"));
                self.enter(Phase::Pausing(Pausing { pause, seq: self.seq + 1, work_saved: false, excuse }));
            }
            Event::WorkSaved { folders } => {
                self.pausing_mut()?.work_saved = true;
                self.saved_work = folders.as_slice().into();
                self.all_branches.extend(
                    self.branches().into_iter().filter(|new| !self.all_branches.contains(new)).collect::<Vec<_>>(),
                );
            }
            Event::PlanSaved { by, text } => {
                self.context.plan = Some(text.as_str().into());
                let plan = Some(Plan { by: *by, text: text.as_str().into() });
                // A message that came meanwhile still counts, so this is no `enter`.
                self.phase = Phase::Paused(Pause { plan, ..self.pausing_mut()?.pause.clone() });
            }
            Event::Paused { by, reason } => self.enter(Phase::Paused(self.new_pause(by, reason, at))),
            Event::Resumed { by } => self.resume(by),

            Event::StopRequested { by, kill_at, write_up, now } => {
                self.close(Ending::Stopped, Some(format!("stopped by {by}")), *kill_at, *write_up);
                self.closing_mut()?.hurried = *now;
            }
            Event::Closing { ending, reason, kill_at, write_up } => {
                self.close(*ending, reason.clone(), *kill_at, *write_up)
            }
            Event::NoteProposed { .. } => {}
            Event::GraceEnded => self.closing_mut()?.killing = true,
            Event::CleanedUp => self.closing_mut()?.cleaned_up = true,
            Event::Ended { ending, reason, answer, by: _ } => {
                self.rule_book = RuleBook { revision: self.rule_book.revision + 1, ..RuleBook::default() };
                self.phase =
                    Phase::Ended(Ended { ending: *ending, reason: reason.clone(), answer: answer.as_str().into(), at });
            }
        }
        Ok(())
    }

    fn end_request(&mut self, id: RequestId) -> Applied<Purpose> {
        let request = self.request.take_if(|request| request.id == id);
        Ok(request.ok_or("names a request that is not in flight")?.purpose)
    }
}

//! What a job's events mean for other jobs and for its room.
//!
//! A letter enters the outbox with the events that cause it. Those of one root are delivered in order, each once.
//! Its format is permanent.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::*;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Letter {
    pub root: JobId,
    pub errand: Errand,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Errand {
    Start(Box<Start>),
    Relay {
        to: JobId,
        relay: Relay,
    },
    /// What a child has spent in all, and its report once it has ended.
    Report {
        to: JobId,
        child: JobId,
        usage: Usage,
        report: Option<ChildReport>,
    },
    /// A child that had ended works again.
    Reopened {
        to: JobId,
        child: JobId,
    },
    /// A step's job has a new status.
    Stand {
        to: JobId,
        job: JobId,
        status: Status,
        reason: Option<String>,
    },
    /// Open the run that wraps a job.
    Wrap {
        run: JobId,
        job: JobId,
        continues: Option<JobId>,
    },
    /// Start the run that a workflow's schedule has fired.
    Run {
        id: JobId,
        request: NewRun,
    },
    /// It is dropped if its thread is gone.
    Post {
        message: Message,
    },
    /// Stop the room's jobs whose thread is gone.
    Clear {
        room: String,
        by: By,
    },
    /// A message from a chat, which starts or steers a job, or gives a command.
    Said(Box<Said>),
    /// Put it in the inbox.
    Propose {
        note: Note,
    },
}

impl Errand {
    /// The job or the run that it brings into being.
    pub fn creates(&self) -> Option<&JobId> {
        match self {
            Self::Start(start) => Some(&start.id),
            Self::Wrap { run, .. } => Some(run),
            _ => None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Start {
    pub id: JobId,
    /// Its `ask` can only make the agent's own stricter.
    pub request: NewJob,
    pub origin: Origin,
    pub lineage: Lineage,
    /// What is left of the budgets above it, which its own cannot exceed.
    #[serde(default)]
    pub budget: LimitChanges,
    /// The children that it begins with. It is first asked when they have ended.
    #[serde(default)]
    pub split: Option<Split>,
}

impl Start {
    /// A job that answers in a thread.
    pub fn in_room(id: JobId, room: &Room, thread: MessageId, agent: &str, task: &str, lineage: Lineage) -> Self {
        let seat = Seat { room: room.name.clone(), thread };
        Self {
            id,
            request: NewJob {
                task: task.into(),
                agent: Some(agent.into()),
                dir: room.dir.clone(),
                ..NewJob::default()
            },
            origin: Origin::Room(seat.clone()),
            lineage: Lineage { seat: Some(seat), ..lineage },
            budget: LimitChanges::default(),
            split: None,
        }
    }
}

impl Job {
    /// The letters for an event that has just been applied.
    pub fn letters_for(&self, record: &Record) -> Vec<Letter> {
        let errands = if let Event::ChildrenStarted { children, split } = &record.event {
            let starts =
                children.iter().zip(&split.assignments).map(|(id, part)| self.start_child(id, part, split.named));
            self.note_in_room(record, who_does_what(split)).into_iter().chain(starts).collect()
        } else if let Event::Relayed { relay, children } = &record.event {
            children.iter().map(|to| Errand::Relay { to: to.clone(), relay: relay.clone() }).collect()
        } else if let (Event::TurnBegan, Some(parent)) = (&record.event, &self.spec.lineage.parent) {
            vec![Errand::Reopened { to: parent.clone(), child: self.id.clone() }]
        } else if let Event::NoteProposed { note, text } = &record.event {
            let note = Note {
                id: note.clone(),
                agent: self.spec.agent.clone(),
                text: text.clone(),
                job: self.id.clone(),
                task: text::one_line(&self.spec.task, 80),
                proposed_at: record.at,
                accepted_at: None,
            };
            vec![Errand::Propose { note }]
        } else if let Event::Ended { ending, reason, answer, .. } = &record.event {
            let report = ChildReport {
                ending: *ending,
                reason: reason.clone(),
                answer: answer.clone(),
                dir: Some(self.spec.dir.clone()),
            };
            match self.turn.handed_over.as_ref().filter(|_| *ending == Ending::Done) {
                Some(next) => vec![self.hand_over(record, next)],
                None => self.answer_in_room(record, &report).into_iter().chain(self.report(Some(report))).collect(),
            }
        } else {
            Vec::new()
        };
        let for_runs = [self.errand_for_step(record), self.errand_for_wrapper(record)].into_iter().flatten();
        errands.into_iter().chain(for_runs).map(|errand| self.letter(errand)).collect()
    }

    /// Tells its thread that no answer will come.
    pub fn letter_for_drop(&self, by: &By, at: Timestamp) -> Option<Letter> {
        let Origin::Room(Seat { room, thread }) = &self.spec.origin else { return None };
        let text = format!("{} will not answer: job {} was dropped by {by}.", self.spec.agent, self.id);
        let note = Message::note(format!("{}-dropped", self.id).as_str().into(), room, Some(thread.clone()), at, text);
        let message = Message { concludes: self.spec.lineage.answers.clone(), ..note };
        (!self.status().is_ended()).then(|| self.letter(Errand::Post { message }))
    }

    /// Tells a parent with a budget what has been spent since the job was `before`.
    pub fn letter_of_expenses(&self, before: &Job) -> Option<Letter> {
        let has_spent = || self.usage_with_children() != before.usage_with_children();
        // Any other parent has had its report, which came before the reflection.
        let is_owed = self.spec.lineage.budgeted || before.is_reflecting();
        self.report(None).filter(|_| is_owed && has_spent()).map(|errand| self.letter(errand))
    }

    fn letter(&self, errand: Errand) -> Letter {
        Letter { root: self.spec.root.clone(), errand }
    }

    fn report(&self, report: Option<ChildReport>) -> Option<Errand> {
        let (to, usage) = (self.spec.lineage.parent.clone()?, self.usage_with_children());
        Some(Errand::Report { to, child: self.id.clone(), usage, report })
    }

    pub(crate) fn relative(&self, agent: &str, task: &str) -> NewJob {
        let (task, agent) = (task.to_owned(), Some(agent.to_owned()));
        NewJob { task, agent, dir: self.spec.dir.clone(), path: self.spec.path.clone(), ..NewJob::default() }
    }

    fn start_child(&self, id: &JobId, assignment: &Assignment, named: bool) -> Errand {
        let (own, budget) = (&self.spec.lineage, self.budget_left());
        // Whoever watches a job that closely does not mean its children to go unwatched. A room's agents are chosen.
        let ask =
            Some(self.spec.guard.ask).filter(|ask| own.seat.is_none() && matches!(ask, Ask::Changes | Ask::Always));
        let lineage = Lineage {
            parent: Some(self.id.clone()),
            depth: own.depth + 1,
            run: Some(self.run()),
            budgeted: own.budgeted || budget != LimitChanges::default(),
            duty: if named { Duty::Reply } else { Duty::Work },
            hand_overs: 0,
            answers: None,
            started_by: None,
            briefing: if named { own.briefing.clone() } else { self.directions() },
            ..own.clone()
        };
        Errand::Start(Box::new(Start {
            id: id.clone(),
            request: NewJob {
                worktree: assignment.worktree,
                ask,
                ..self.relative(&assignment.agent, &assignment.task)
            },
            origin: if named { self.spec.origin.clone() } else { Origin::Parent { job: self.id.clone() } },
            lineage,
            budget,
            split: None,
        }))
    }

    /// What the run was told before a child began.
    fn directions(&self) -> String {
        let notices = self.context.messages.iter().map(|(_, notice)| notice).chain(&self.inbox.notices);
        let given =
            notices.filter(|notice| matches!(notice.source, Source::Thread { .. })).map(|notice| self.words(notice));
        let inherited = Some(&self.spec.lineage).filter(|own| own.duty == Duty::Work && !own.briefing.is_empty());
        Vec::from_iter(inherited.map(|own| own.briefing.clone()).into_iter().chain(given)).join("\n\n")
    }

    fn hand_over(&self, record: &Record, next: &HandOver) -> Errand {
        let (own, from) = (&self.spec.lineage, &self.spec.agent);
        let heard = self.context.messages.iter().map(|(_, message)| format!("\n\n{}", self.words(message)));
        let briefing = format!(
            "{}\n\n[abide] {from} handed the message below over to {}, with this note:\n{}{}",
            own.briefing,
            next.agent,
            next.note,
            heard.collect::<String>()
        );
        Errand::Start(Box::new(Start {
            id: JobId::derived(&format!("{} {}", self.id, record.seq)),
            request: self.relative(&next.agent, &self.spec.task),
            origin: self.spec.origin.clone(),
            lineage: Lineage { hand_overs: own.hand_overs + 1, briefing: briefing.trim().to_owned(), ..own.clone() },
            budget: LimitChanges::default(),
            split: None,
        }))
    }

    fn message(&self, record: &Record, text: String) -> Option<Message> {
        let (Seat { room, thread }, id) = (self.spec.lineage.seat.as_ref()?, format!("{}-{}", self.id, record.seq));
        let note = Message::note(id.as_str().into(), room, Some(thread.clone()), record.at, text);
        Some(Message { job: Some(self.id.clone()), ..note })
    }

    fn note_in_room(&self, record: &Record, text: String) -> Option<Errand> {
        self.message(record, text).map(|message| Errand::Post { message })
    }

    fn answer_in_room(&self, record: &Record, report: &ChildReport) -> Option<Errand> {
        let note =
            self.message(record, report.answer.clone()).filter(|_| matches!(self.spec.origin, Origin::Room(_)))?;
        let (kind, author, ending) = (MessageKind::Answer, self.spec.agent.clone(), Some(report.ending));
        let concludes = self.spec.lineage.answers.clone();
        Some(Errand::Post { message: Message { kind, author, ending, concludes, sources: self.sources(), ..note } })
    }
}

impl JobView {
    /// Nobody may be left waiting for a job that is dropped, or working for it.
    pub fn letters_for_drop(&self, by: &By) -> Vec<Letter> {
        let Self { head, state } = self;
        let report = ChildReport {
            ending: Ending::Stopped,
            reason: Some(format!("dropped by {by}")),
            answer: state.plan.as_ref().map(|plan| plan.text.clone()).unwrap_or_default(),
            dir: None,
        };
        let usage = state.usage + state.children_usage;
        let up = head.parent.clone().filter(|_| !state.status.is_ended());
        let up = up.map(|to| Errand::Report { to, child: head.id.clone(), usage, report: Some(report) });
        let stop = |child: &ChildView| Errand::Relay {
            to: child.id.clone(),
            relay: Relay::Stop { by: by.clone(), now: true },
        };
        let down = state.children.iter().filter(|child| child.ending.is_none()).map(stop);
        up.into_iter().chain(down).map(|errand| Letter { root: head.root.clone(), errand }).collect()
    }
}

fn who_does_what(split: &Split) -> String {
    let line = |Assignment { agent, task, .. }: &Assignment| format!("\n- {agent}: {}", text::one_line(task, 200));
    let (count, lines) = (text::count(split.assignments.len(), "job"), split.assignments.iter().map(line));
    let left_out = split.left_out.iter().map(|sentence| format!("\n\n{sentence}"));
    let heading = if split.assignments.is_empty() { "No job was started.".into() } else { format!("Started {count}:") };
    format!("{heading}{}", lines.chain(left_out).collect::<String>())
}

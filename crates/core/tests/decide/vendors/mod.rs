//! Vendor jobs. The tests play the program.

mod loss;
mod random;
mod sent;
mod turns;

use std::time::Duration;

use abide_core::*;
use serde_json::{Value, json};

use crate::harness::*;

impl Case {
    /// Its first process is launched.
    fn launched(change: impl FnOnce(&mut Spec)) -> Self {
        let mut case = Self::created(|spec| {
            let (vendor, models) = (Vendor::Claude, vec![model("claude", 200_000)]);
            spec.worker = Worker::Vendor {
                vendor,
                models,
                reports_cost: true,
                instructions: String::new(),
                session: None,
                tools: Vec::new(),
            };
            change(spec)
        });
        case.give(Input::Tick);
        assert_eq!(case.pending(), "exchange");
        case
    }

    /// Its program has taken the task.
    fn at_work(kind: Kind) -> Self {
        let mut case = Self::launched(|spec| spec.kind = kind);
        assert_eq!(case.begin(), "the task");
        case
    }

    /// Its program runs the command `deploy` as `c1`.
    fn deploying() -> Self {
        let mut case = Self::at_work(Kind::Task);
        assert_eq!(case.hear([Happening::Called(command("deploy"))]), "called c1");
        case
    }

    fn hear(&mut self, happenings: impl IntoIterator<Item = Happening>) -> String {
        let revision = self.job.process().expect("there is a process").revision;
        self.give(Input::TakeProgress { revision, place: Value::Null, happenings: Vec::from_iter(happenings) })
    }

    /// The process gets ready and takes its first prompt, which is returned.
    fn begin(&mut self) -> String {
        self.hear([Happening::Ready { session: "session".into() }]);
        self.take()
    }

    fn take(&mut self) -> String {
        let instructions = &self.job.process().expect("there is a process").instructions;
        let Some(Instruction::Prompt { prompt, text } | Instruction::Compact { prompt, hint: text }) =
            instructions.last().cloned()
        else {
            panic!("no prompt is in {instructions:?}")
        };
        self.hear([Happening::Taken(prompt)]);
        text
    }

    fn answers(&mut self, text: &str) -> String {
        self.hear([said(text), Happening::TurnEnded(Ok(()))])
    }

    fn ends(&mut self) -> String {
        self.give(Input::TakeVendorEnd { process: self.job.session.as_ref().expect("it is a vendor job").launches })
    }

    /// The server starts again after `down`, and finds the process gone.
    fn reboot(&mut self, down: Duration) -> String {
        let down_since = self.context.now;
        self.context.now += down;
        let restart = Restart {
            down_since,
            ordered: false,
            restored: false,
            findings: Vec::new(),
            vendor_gone: true,
            moved: None,
        };
        assert!(!self.give(Input::Recover(restart)).contains("recovered"), "the loss has one line, which comes later");
        self.hear([killed()])
    }
}

fn command(text: &str) -> VendorCall {
    VendorCall {
        id: text.into(),
        tool: "shell".into(),
        arguments: json!({"command": text}),
        read_only: false,
        subagent: None,
    }
}

fn asked(text: &str) -> Happening {
    Happening::Asked { request: "q".into(), call: command(text) }
}

fn returned(call: &str) -> Happening {
    Happening::Returned { call: call.into(), result: Outcome::ok("output") }
}

fn said(text: &str) -> Happening {
    Happening::Said { text: text.into(), subagent: None }
}

fn subagent() -> Happening {
    Happening::SubagentBegan { subagent: "child".into(), task: "audit the logs".into() }
}

fn killed() -> Happening {
    Happening::Gone { cause: "was killed".into(), lost: true }
}

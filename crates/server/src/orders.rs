//! Orders to one job. Each is answered with the job, once the order is on disk.

use abide_core::{ApprovalId, By, Decision, Input, JobView, NoteId, Priority};
use abide_engine::Right;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::{Extension, Json};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::extract::{Empty, IdempotencyKey, NamedJob, Posted, check_reason, check_text};
use crate::jobs::Answer;
use crate::{App, Caller, DecidedNote, Problem};

/// A POST to `/jobs/{id}/…` whose body and sender make one input.
macro_rules! order {
    ($(#[$doc:meta])* $name:ident, $path:literal, $body:ident, |$by:pat_param, $fields:pat_param| $input:expr) => {
        $(#[$doc])*
        #[utoipa::path(post, path = $path, params(NamedJob, IdempotencyKey), request_body = $body,
            responses((status = 200, body = JobView), (status = "default", body = Problem)))]
        pub(crate) async fn $name(
            State(app): State<App>,
            Extension($by): Extension<By>,
            NamedJob(job): NamedJob,
            Posted($fields, receipt): Posted<$body>,
        ) -> Answer {
            Ok(Json(app.engine.act(&job, $input, receipt).await?))
        }
    };
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct MessageBody {
    pub text: String,
}

order!(
    /// Send a message. It resumes a paused job, and starts a new turn in an idle or ended one.
    say, "/jobs/{id}/messages", MessageBody, |by, MessageBody { text }| Input::Say { by, text: check_text("message", text)? }
);

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct NoticeBody {
    text: String,
    /// Default: `next`.
    priority: Option<Priority>,
}

order!(
    /// Give the model news from another system. A paused or ended job keeps it, and is not woken.
    notify, "/jobs/{id}/notices", NoticeBody,
    |_, NoticeBody { text, priority }| Input::Notify { priority: priority.unwrap_or_default(), text: check_text("notice", text)? }
);

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct EventBody {
    name: String,
    #[serde(default)]
    data: serde_json::Value,
}

order!(
    /// Raise an event for the job's rules. If none handles it, the model hears of it at once. A paused job keeps it.
    raise, "/jobs/{id}/events", EventBody, |_, EventBody { name, data }| Input::Raise { name, data }
);

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct PauseBody {
    /// Save the work and write a plan first. Default: true.
    pub plan: Option<bool>,
    pub reason: Option<String>,
}

order!(
    /// Pause a job. The answer does not wait for the plan.
    pause, "/jobs/{id}/pause", PauseBody,
    |by, PauseBody { plan, reason }| Input::Pause { by, reason: check_reason(reason)?, plan: plan.unwrap_or(true), order: None }
);

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ResumeBody {
    /// Go on with this `PROVIDER/MODEL` instead.
    pub model: Option<String>,
}

order!(
    /// Let a paused or waiting job go on.
    resume, "/jobs/{id}/resume", ResumeBody, |by, body| match body.model {
        Some(model) => Input::ResumeWith { by, model },
        None => Input::Resume { by },
    }
);

order!(
    /// Abandon the turn and its units, and leave the job ready for a message.
    cancel, "/jobs/{id}/cancel", Empty, |by, _| Input::Cancel { by }
);

order!(
    /// End a chat, or a task that is idle.
    end, "/jobs/{id}/end", Empty, |by, _| Input::End { by }
);

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ReviewBody {
    /// The job's `revision` when the person looked at it.
    pub revision: u64,
    /// One for each uncertain call.
    pub decisions: Vec<Decision>,
}

order!(
    /// Decide about the calls whose outcome was lost.
    review, "/jobs/{id}/review", ReviewBody, |by, ReviewBody { revision, decisions }| Input::Review { by, revision, decisions }
);

#[derive(Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct StopBody {
    /// Give a running step no time to finish.
    pub now: bool,
}

order!(
    /// Stop a job. The answer does not wait for its ending.
    stop, "/jobs/{id}/stop", StopBody, |by, StopBody { now }| Input::Stop { by, now }
);

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ApprovalBody {
    pub decision: Choice,
    /// For a decline: what the model is told.
    pub reason: Option<String>,
    /// For an approval: also the same command from now on, in this job.
    #[serde(default)]
    pub always: bool,
    /// For an approval of a workflow's question: its step's output. Default: `approved`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub answer: Option<String>,
}

#[derive(Clone, Copy, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Choice {
    Approve,
    Decline,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(untagged)]
pub enum Decided {
    Note(DecidedNote),
    Call(Box<JobView>),
}

/// Approve or decline a held call, or a proposed note.
#[utoipa::path(post, path = "/approvals/{id}", params(("id" = String, Path), IdempotencyKey), request_body = ApprovalBody,
    responses((status = 200, body = Decided), (status = "default", body = Problem)))]
pub(crate) async fn decide(
    State(app): State<App>,
    Extension(caller): Extension<Caller>,
    Path(id): Path<String>,
    Posted(ApprovalBody { decision, reason, always, answer }, receipt): Posted<ApprovalBody>,
) -> Result<Json<Decided>, Problem> {
    if let Some(note) = NoteId::parse(&id) {
        caller.must_be_owner()?;
        if always || answer.is_some() {
            return Err(Problem::invalid("a note is approved or declined as it is, without `always` or `answer`"));
        }
        let accepted = matches!(decision, Choice::Approve);
        app.engine.decide_note(&note, accepted, receipt).await?;
        return Ok(Json(Decided::Note(DecidedNote { note, accepted })));
    }
    let unknown =
        || Problem::new(StatusCode::NOT_FOUND, format!("there is no approval `{id}`; `abide inbox` lists them"));
    let (job, approval) = id.split_once('-').ok_or_else(unknown)?;
    let approval: ApprovalId = approval.parse().map_err(|_| unknown())?;
    let (job, by) = (caller.job(&app.engine, job, Right::Act).await?, caller.by());
    let input = match decision {
        Choice::Approve => match answer {
            Some(text) => Input::Answer { by, approval, text: check_text("answer", text)? },
            None => Input::Approve { by, approval, always },
        },
        Choice::Decline if answer.is_some() => return Err(Problem::invalid("`answer` goes with an approval only")),
        Choice::Decline if always => return Err(Problem::invalid("`always` goes with an approval only")),
        Choice::Decline => Input::Decline { by, approval, reason: Some(check_reason(reason)?) },
    };
    Ok(Json(Decided::Call(Box::new(app.engine.act(&job, input, receipt).await?))))
}

//! A job's display: watching it, taking it over, using it and handing it back.

use abide_core::{Desktop, Hash, Input, JobId, JobView, TakeOver};
use abide_desktop::{ActionKind, Arguments, Step};
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::extract::{Empty, IdempotencyKey, NamedJob, Posted};
use crate::jobs::Answer;
use crate::{App, Caller, Problem, safety};

#[derive(Serialize, Deserialize, ToSchema)]
pub struct DesktopView {
    pub desktop: Desktop,
    pub taken_over: Option<TakeOver>,
    /// Null while it is not running.
    pub display: Option<DisplayView>,
    /// Why the display cannot be reached.
    pub problem: Option<String>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct DisplayView {
    /// As in `DISPLAY`.
    pub name: String,
    /// Of the screen's image, to which all coordinates refer.
    pub width: u16,
    pub height: u16,
    /// The person may have used their display since the agent's last screenshot.
    pub used_since_screenshot: bool,
}

/// The job and its desktop, if the caller may have to do with it.
async fn with_desktop(app: &App, caller: &Caller, job: &JobId) -> Result<(JobView, Desktop), Problem> {
    let view = app.engine.job(job).await?;
    let desktop = view.head.guard.desktop.ok_or_else(|| conflict(format!("job {job} has no desktop")))?;
    if desktop == Desktop::Person {
        caller.must_be_owner()?;
    }
    Ok((view, desktop))
}

fn check_has_screen(job: &JobId, desktop: Desktop) -> Result<(), Problem> {
    match desktop {
        Desktop::Own | Desktop::Person => Ok(()),
        Desktop::Browser => Err(conflict(format!(
            "job {job} has a background browser, which nobody can watch or use; `desktop = \"own\"` gives an agent \
             a display that you can"
        ))),
    }
}

fn conflict(detail: impl Into<String>) -> Problem {
    Problem::new(StatusCode::CONFLICT, detail)
}

/// Get the state of a job's display.
#[utoipa::path(get, path = "/jobs/{id}/desktop", operation_id = "show_desktop", params(NamedJob),
    responses((status = 200, body = DesktopView), (status = "default", body = Problem)))]
pub(crate) async fn show(
    State(app): State<App>,
    Extension(caller): Extension<Caller>,
    NamedJob(job): NamedJob,
) -> Result<Json<DesktopView>, Problem> {
    let (JobView { head, state }, desktop) = with_desktop(&app, &caller, &job).await?;
    let (standing, problem) = match app.desktops.standing(&job, &head.agent, desktop).await {
        Ok(standing) => (standing, None),
        Err(error) => (None, Some(format!("{error:#}"))),
    };
    let display = standing.map(|standing| DisplayView {
        name: standing.name,
        width: standing.size.width,
        height: standing.size.height,
        used_since_screenshot: !standing.is_seen,
    });
    Ok(Json(DesktopView { desktop, taken_over: state.taken_over, display, problem }))
}

/// Get what a job's display shows now. With `If-None-Match`, a screen that has not changed is not sent.
#[utoipa::path(get, path = "/jobs/{id}/desktop/screen", params(NamedJob),
    responses((status = 200, content_type = "image/png"), (status = 304), (status = "default", body = Problem)))]
pub(crate) async fn screen(
    State(app): State<App>,
    Extension(caller): Extension<Caller>,
    NamedJob(job): NamedJob,
    headers: HeaderMap,
) -> Result<Response, Problem> {
    let (view, desktop) = with_desktop(&app, &caller, &job).await?;
    check_has_screen(&job, desktop)?;
    if view.state.status.is_ended() {
        return Err(conflict(format!("job {job} has ended, so it has no display")));
    }
    // A proxy that compresses makes a tag weak.
    let known =
        safety::text(&headers, "if-none-match").map(|tag| Hash::from(tag.trim_start_matches("W/").trim_matches('"')));
    let screen = app.desktops.screen(&job, &view.head.agent, desktop, known).await;
    let screen = screen.map_err(|error| conflict(format!("{error:#}")))?;
    let screen = screen.ok_or_else(|| conflict(format!("job {job} has not started its display yet")))?;
    let tag = [(header::ETAG, format!("\"{}\"", screen.tag))];
    Ok(match screen.png {
        Some(png) => (tag, [(header::CONTENT_TYPE, "image/png")], png).into_response(),
        None => (StatusCode::NOT_MODIFIED, tag).into_response(),
    })
}

/// Pause a job at once, and take its display.
#[utoipa::path(post, path = "/jobs/{id}/desktop/take-over", params(NamedJob, IdempotencyKey), request_body = Empty,
    responses((status = 200, body = JobView), (status = "default", body = Problem)))]
pub(crate) async fn take_over(
    State(app): State<App>,
    Extension(caller): Extension<Caller>,
    NamedJob(job): NamedJob,
    Posted(_, receipt): Posted<Empty>,
) -> Answer {
    Ok(Json(app.engine.act(&job, Input::TakeOver { by: caller.by() }, receipt).await?))
}

/// Give a job its display back. It goes on, and must take a screenshot before it acts.
#[utoipa::path(post, path = "/jobs/{id}/desktop/hand-back", params(NamedJob, IdempotencyKey), request_body = Empty,
    responses((status = 200, body = JobView), (status = "default", body = Problem)))]
pub(crate) async fn hand_back(
    State(app): State<App>,
    Extension(caller): Extension<Caller>,
    NamedJob(job): NamedJob,
    Posted(_, receipt): Posted<Empty>,
) -> Answer {
    Ok(Json(app.engine.act(&job, Input::HandBack { by: caller.by() }, receipt).await?))
}

/// Use the mouse and keyboard of a job's own display, while it is taken over. Nothing of it is stored or logged.
#[utoipa::path(post, path = "/jobs/{id}/desktop/input", params(NamedJob), request_body = Arguments,
    responses((status = 204), (status = "default", body = Problem)))]
pub(crate) async fn input(
    State(app): State<App>,
    Extension(caller): Extension<Caller>,
    NamedJob(job): NamedJob,
    Posted(arguments, _): Posted<Arguments>,
) -> Result<StatusCode, Problem> {
    let step = Step::try_from(arguments).map_err(Problem::invalid)?;
    if step.kind() == ActionKind::Look {
        return Err(Problem::invalid("that action is no input; `GET /jobs/{id}/desktop/screen` shows the display"));
    }
    let (view, desktop) = with_desktop(&app, &caller, &job).await?;
    check_has_screen(&job, desktop)?;
    if desktop == Desktop::Person {
        return Err(conflict("this is your own display, so use its mouse and keyboard"));
    }
    if view.state.taken_over.is_none() {
        return Err(conflict(format!("the agent has the display; `abide take-over {job}` takes it over")));
    }
    app.desktops.input(&job, &view.head.agent, step).await.map_err(|error| conflict(format!("{error:#}")))?;
    Ok(StatusCode::NO_CONTENT)
}

//! Who is looking at a page.

use abide_core::{JobHead, JobView};
use abide_engine::ports::{JobPage, JobQuery};
use axum::extract::FromRequestParts;
use axum::http::StatusCode;
use axum::http::request::Parts;

use crate::{App, Caller, Problem};

pub(crate) struct Viewer {
    pub app: App,
    pub caller: Caller,
    /// The page is being rendered for its stream, and not for a visit.
    pub is_stream: bool,
}

impl FromRequestParts<App> for Viewer {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self, Problem> {
        let unchecked = || Problem::new(StatusCode::UNAUTHORIZED, "this page needs a sign-in");
        Ok(Self { app: app.clone(), caller: parts.extensions.get().cloned().ok_or_else(unchecked)?, is_stream: false })
    }
}

impl Viewer {
    pub fn is_owner(&self) -> bool {
        self.caller.is_owner()
    }

    pub fn name(&self) -> &str {
        self.caller.name()
    }

    pub fn may_act(&self, job: &JobHead) -> bool {
        self.caller.may_act_on_job(job, self.app.engine.now()).is_ok()
    }

    pub fn may_act_in(&self, room: &str) -> bool {
        self.caller.may_act(room, self.app.engine.now()).is_ok()
    }

    /// Only those that they may watch.
    pub async fn jobs(&self, mut query: JobQuery) -> Result<JobPage, Problem> {
        query.filter.rooms = self.caller.rooms();
        Ok(self.app.engine.jobs(&query).await?)
    }

    pub async fn needs_you(&self) -> Result<Vec<JobView>, Problem> {
        crate::inbox::held(&self.app, &self.caller).await
    }
}

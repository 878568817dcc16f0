//! A job's whole diff.

use abide_core::{JobId, text};
use abide_tools::DiffForm;
use axum::http::HeaderMap;
use axum::response::Response;
use maud::{Markup, html};

use super::Viewer;
use super::frame::Frame;
use super::page::{self, Page};
use super::parts::{diff, sentence};
use crate::Problem;
use crate::extract::NamedJob;

/// A browser slows down beyond this, and the patch itself can be downloaded.
const MAX_LINES: usize = 10_000;
const MAX_LINE_CHARS: usize = 1000;

struct Changes(JobId);

/// It has no stream, since each look runs git.
pub(super) async fn show(viewer: Viewer, NamedJob(id): NamedJob) -> Response {
    page::show(viewer, &HeaderMap::new(), Changes(id)).await
}

impl Page for Changes {
    async fn render(&mut self, viewer: &Viewer) -> Result<Frame, Problem> {
        let job = viewer.app.engine.job(&self.0).await?;
        let diff = crate::changes::diff_of(&viewer.app, &job, DiffForm::Patch).await;
        let body = html! {
            .stack {
                .row {
                    h1 { "Changes" }
                    @if diff.as_ref().is_ok_and(|diff| !diff.bytes.is_empty()) {
                        a.button.push href={ "/api/v1/jobs/" (self.0) "/diff" } download={ (self.0) ".patch" } { "Download the patch" }
                    }
                }
                p { a href={ "/jobs/" (self.0) } { (text::one_line(&job.head.task, 160)) } }
                @match &diff {
                    Err(why) => p.empty { "The changes cannot be shown: " (why) },
                    Ok(diff) if diff.bytes.is_empty() => p.empty { "This job has changed no file." },
                    Ok(diff) => {
                        @if let Some(warning) = &diff.warning { p.callout.warn { (sentence(warning)) } }
                        (files(&String::from_utf8_lossy(&diff.bytes)))
                    }
                }
            }
        };
        Ok(Frame { title: "Changes".into(), body, ..Frame::default() })
    }
}

fn files(patch: &str) -> Markup {
    let lines: Vec<&str> = patch.lines().take(MAX_LINES).map(|line| text::head(line, MAX_LINE_CHARS)).collect();
    html! {
        @for file in lines.chunk_by(|_, next| !next.starts_with("diff --git ")) {
            @let (header, hunks) = file.split_at(file.iter().position(|line| line.starts_with("@@")).unwrap_or(file.len()));
            @let count = |sign| hunks.iter().filter(|line| line.starts_with(sign)).count();
            details.step open {
                summary {
                    strong.clip { (file[0].rsplit_once(" b/").map_or(file[0], |(_, name)| name)) }
                    span.push { span.added { "+" (count('+')) } " " span.removed { "−" (count('-')) } }
                }
                @if hunks.is_empty() {
                    p.line { (header.iter().skip(1).take_while(|line| !line.starts_with("literal ")).copied().collect::<Vec<_>>().join("; ")) }
                } @else { (diff::patch(hunks.iter().copied())) }
            }
        }
        @if patch.lines().nth(MAX_LINES).is_some() { p.callout { "Only the first " (MAX_LINES) " lines are shown. The patch has them all." } }
    }
}

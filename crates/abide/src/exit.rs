//! Exit codes: 2 for a wrong call or setting, 1 for anything else that goes wrong.

use std::process::ExitCode;

use abide_server::Problem;

use crate::terminal::note;

/// What shells report for a program that Ctrl-C ended.
pub const INTERRUPTED: u8 = 130;

/// A wrong call or setting.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct Wrong(pub String);

/// The server's no.
#[derive(Debug, thiserror::Error)]
#[error("{}", .0.detail)]
pub struct Refused(pub Problem);

pub fn report(error: &anyhow::Error) -> ExitCode {
    note(format!("abide: {error:#}"));
    let wrong = error.is::<Wrong>() || error.downcast_ref::<Refused>().is_some_and(|refused| refused.0.status < 500);
    ExitCode::from(if wrong { 2 } else { 1 })
}

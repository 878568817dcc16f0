//! What the apps on a display say about themselves.

use std::path::PathBuf;

use abide_core::JobId;
use abide_keeper::Site;
use anyhow::Result;

use crate::Display;
use crate::step::Step;
use crate::x11::{Scale, Window};

/// Starts what a job's own display needs beside its X server, under a keeper in the job's folder of the site.
///
/// It is called once for each X server, when that answers. What the job's commands need goes in `Display::folder`.
pub fn start(_site: &Site, _job: &JobId, _display: &Display) -> Result<()> {
    Ok(())
}

/// The variables that apps on an own display need, and the sockets that a sandbox must show them.
pub fn for_commands(_display: &Display) -> (Vec<(String, String)>, Vec<PathBuf>) {
    (Vec::new(), Vec::new())
}

/// Why a step needs an approval, in words that finish "This needs approval because it …".
///
/// `window` is the one that gets the input, and `scale.to_screen` turns the step's points into the screen's.
pub async fn harm(_display: &Display, _window: &Window, _step: &Step, _scale: Scale) -> Option<String> {
    None
}

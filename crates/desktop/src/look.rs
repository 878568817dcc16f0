//! What an agent is shown of a display: a screenshot, or the list of windows.

use abide_core::Target;
use abide_engine::ports::{Media, Output};
use anyhow::Result;

use crate::judge::Leave;
use crate::x11::{Area, Scale, Window, X};

pub fn screenshot(x: &X, leave: &Leave, approved: &[Target]) -> Result<Output> {
    let (picture, has_blanks) = x.frozen(|| {
        let (scene, mut picture) = (x.scene()?, x.capture()?);
        let shown = Vec::from_iter(scene.windows.iter().map(|window| (window, leave.shows(window, approved))));
        let has_blanks = shown.iter().any(|(_, is_shown)| !is_shown);
        if has_blanks {
            picture.blank(x, &shown)?;
        }
        Ok((picture, has_blanks))
    })?;
    let blanks = if has_blanks { " What you may not see is plain grey." } else { "" };
    let text = format!("[A screenshot of {} pixels.{blanks}]", Scale::of(x.size).image);
    Ok(Output {
        media: vec![Media { media_type: "image/png".into(), bytes: picture.png()?.into() }],
        ..Output::ok(text)
    })
}

pub fn list(x: &X, leave: &Leave, approved: &[Target]) -> Result<Output> {
    let scene = x.scene()?;
    let line = |window: &Window| {
        let name = if leave.shows(window, approved) { window.to_string() } else { window.app_name() };
        let Area { x: left, y: top, width, height } = Scale::of(x.size).to_image(window.area);
        let focus = if window.id == scene.keyboard().id { ", with the focus" } else { "" };
        format!("{}: {name}, {width}x{height} at {left},{top}{focus}", window.id)
    };
    let lines = Vec::from_iter(scene.apps().rev().filter(|window| !leave.forbids_looking(window)).map(line));
    Ok(Output::ok(if lines.is_empty() {
        "No windows.".into()
    } else {
        format!("From front to back:\n{}", lines.join("\n"))
    }))
}

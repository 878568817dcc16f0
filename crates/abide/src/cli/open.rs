//! `abide open`.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use abide_core::Room;
use abide_server::{Link, LinkBody};
use anyhow::{Context, Result};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use crate::client::Client;
use crate::home::{Home, write_private};
use crate::settings::server_url;
use crate::terminal::{note, say, say_json};

#[derive(clap::Args)]
pub struct Open {
    /// Go to this job's page.
    pub job: Option<String>,
    /// Go to this room.
    #[arg(long, value_name = "NAME", conflicts_with = "job")]
    pub room: Option<String>,
    /// Only print the link, such as for a phone.
    #[arg(long)]
    pub print: bool,
}

impl Open {
    pub async fn run(self, client: &Client, json: bool) -> Result<()> {
        let to = match (&self.job, &self.room) {
            (Some(job), _) => Some(format!("/jobs/{}", client.job(job).await?.head.id)),
            (None, Some(room)) => {
                let path = format!("/rooms/{}", utf8_percent_encode(room.trim(), NON_ALPHANUMERIC));
                Some(format!("/rooms/{}", client.get::<Room>(&path).await?.name))
            }
            (None, None) => None,
        };
        let link: Link = client.post("/sign-in-links", &LinkBody { to }).await?;
        if json {
            return say_json(&link);
        }
        say(&link.url);
        note(format!("The link signs one browser in, within {} minutes.", link.expires_in_s / 60));
        if let Some(browser) = browser().filter(|_| !self.print) {
            match launch(&browser, &client.home, &link.url) {
                Ok(()) => note("Opening your browser. If it does not arrive, use the link."),
                Err(error) => note(format!("No browser was opened ({error:#}), so use the link.")),
            }
        }
        Ok(())
    }
}

fn browser() -> Option<OsString> {
    let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty());
    let has_screen = variable("DISPLAY").or(variable("WAYLAND_DISPLAY")).is_some();
    let usual = if cfg!(target_os = "macos") { Some("open") } else { has_screen.then_some("xdg-open") };
    variable("BROWSER").or(usual.map(Into::into))
}

/// Every user can read a command's arguments, so the browser is given a private file that leads to the link.
fn launch(browser: &OsString, home: &Home, link: &str) -> Result<()> {
    // A team's server chose the link, and a page from a file must run nothing of its choosing.
    server_url(link.split('?').next().unwrap_or_default()).map_err(anyhow::Error::msg)?;
    let link = link.replace('&', "&amp;").replace('"', "&quot;");
    let page = format!(
        "<!DOCTYPE html><title>abide</title><meta http-equiv=\"refresh\" content=\"0; url={link}\"><a href=\"{link}\">Open abide</a>\n"
    );
    write_private(&home.open_page(), page.as_bytes())?;
    let mut command = Command::new(browser);
    // In a group of its own, it is spared by Ctrl-C in this terminal.
    command.arg(home.open_page()).process_group(0).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    command.spawn().map(drop).with_context(|| format!("cannot run {}", browser.display()))
}

//! Where a display is, and how to be let in.

use std::env;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use x11rb::rust_connection::{DefaultStream, RustConnection};

use crate::x11::X;
use crate::{Setup, accessibility};

pub(crate) const SCHEME: &str = "MIT-MAGIC-COOKIE-1";
pub(crate) const AUTHORITY: &str = "authority";
pub(crate) const NO_WAYLAND: &str = "the session is Wayland, and abide works with X11 only; sign in to an X11 session, \
                                     or give the agent a display of its own with `desktop = \"own\"`";

#[derive(Clone, Debug, PartialEq)]
pub struct Display {
    /// As in `DISPLAY`.
    pub name: String,
    /// None for the person's.
    pub(crate) own: Option<Own>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Own {
    pub socket: PathBuf,
    pub cookie: Vec<u8>,
    /// It is hidden from every sandbox, and goes with the job.
    pub folder: PathBuf,
}

impl Display {
    pub(crate) fn of_person(setup: &Setup) -> Result<Self> {
        let variable = |name| env::var(name).ok().filter(|value: &String| !value.is_empty());
        match setup.display.clone().or_else(|| variable("DISPLAY")) {
            Some(name) => Ok(Self { name, own: None }),
            None if variable("WAYLAND_DISPLAY").is_some() => bail!(NO_WAYLAND),
            None => bail!(
                "abide's server has no DISPLAY; run `abide restart` in a terminal on the desktop, or set desktop.display"
            ),
        }
    }

    /// The variables with which a job's commands reach its own display, and the files that a sandbox must show them.
    pub fn for_commands(&self) -> (Vec<(String, String)>, Vec<PathBuf>) {
        let Some(Own { socket, folder, .. }) = &self.own else { return Default::default() };
        let ((mut variables, mut files), authority) = (accessibility::for_commands(self), folder.join(AUTHORITY));
        variables
            .extend([("DISPLAY".into(), self.name.clone()), ("XAUTHORITY".into(), authority.display().to_string())]);
        files.extend([socket.clone(), authority]);
        (variables, files)
    }

    pub(crate) fn connect(&self) -> Result<X> {
        let connect = || match &self.own {
            None => RustConnection::connect(Some(&self.name)).map_err(anyhow::Error::from),
            Some(Own { socket, cookie, .. }) => {
                let (stream, _) = DefaultStream::from_unix_stream(UnixStream::connect(socket)?)?;
                Ok((RustConnection::connect_to_stream_with_auth_info(stream, 0, SCHEME.into(), cookie.clone())?, 0))
            }
        };
        let connected = connect().and_then(|(connection, screen)| X::new(connection, screen));
        connected.with_context(|| format!("cannot reach the X11 display {}", self.name))
    }
}

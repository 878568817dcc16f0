//! Starting the command.

use std::io::{self, PipeReader};
use std::os::unix::fs::FileExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};

use rustix::process::Pid;

use super::relay::Relay;
use crate::records::Order;
use crate::{MARKER, files};

pub fn spawn(order: Order, folder: &Path, relay: Option<&mut Relay>) -> io::Result<(Pid, Vec<PipeReader>)> {
    let (program, args) = order.argv.split_first().ok_or_else(|| io::Error::other("the order names no program"))?;
    // Otherwise a missing folder would be reported as a missing program.
    order.dir.metadata().map_err(files::at(&order.dir))?;
    let (reader, writer) = io::pipe()?;
    let (stderr_reader, stderr_writer) = order.stderr_apart.then(io::pipe).transpose()?.unzip();
    let stdin = order.stdin.map_or_else(|| Ok(Stdio::null()), |text| readable(&text, folder))?;
    let mut command = Command::new(program);
    command
        .args(args)
        .current_dir(&order.dir)
        .env_clear()
        .envs(order.env)
        .env(MARKER, folder)
        .stdin(stdin)
        .stdout(writer.try_clone()?)
        .stderr(stderr_writer.unwrap_or(writer))
        // Its own group keeps a script's `kill 0` away from the keeper.
        .process_group(0);
    relay.map_or(Ok(()), |relay| relay.connect(&mut command))?;
    let child = command.spawn().map_err(files::at(Path::new(program)))?;
    Ok((Pid::from_child(&child), [reader].into_iter().chain(stderr_reader).collect()))
}

/// A file with no name, since a pipe would hold the keeper up until the command had read it.
fn readable(text: &str, folder: &Path) -> io::Result<Stdio> {
    let file = tempfile::tempfile_in(folder)?;
    file.write_all_at(text.as_bytes(), 0)?;
    Ok(file.into())
}

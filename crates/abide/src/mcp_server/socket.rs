//! How a vendor job's call reaches the server: one JSON line each way on a Unix socket, whose path no restart changes.
//!
//! The program's `abide mcp` may be of an earlier release than the server, so both lines are permanent formats.

use std::fs::{DirBuilder, File};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use abide_core::{Outcome, SentCall, ToolSpec};
use abide_engine::ports::StoreError;
use abide_engine::{Engine, Error};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::io::{AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{UnixListener, UnixStream};

use super::pass::{Bearer, Pass, Passes};
use super::protocol::{Tools, read_line};
use crate::home::Home;
use crate::host::Machine;
use crate::secrets::change_strings;

/// The arguments go into the journal, and a task has this limit in the API too.
const MAX_CALL_BYTES: usize = 1 << 20;
/// Keeps a connection that sends nothing from staying open.
const CALL_PATIENCE: Duration = Duration::from_secs(60);
const RETRY_PAUSE: Duration = Duration::from_millis(200);

#[derive(Serialize, Deserialize)]
struct Request {
    bearer: Bearer,
    call: SentCall,
}

/// A socket's path holds about 100 bytes, and a home's may be longer. It is good while the folder is open.
fn address(dir: &Path) -> io::Result<(File, PathBuf)> {
    let folder = File::open(dir)?;
    let short =
        if cfg!(target_os = "linux") { format!("/proc/self/fd/{}", folder.as_raw_fd()).into() } else { dir.to_owned() };
    Ok((folder, short.join("socket")))
}

pub struct Socket {
    listener: UnixListener,
    passes: Passes,
}

impl Socket {
    /// Only the holder of the home's lock may call it.
    pub fn open(home: &Home) -> io::Result<Self> {
        let passes = Passes::new(home)?;
        DirBuilder::new().recursive(true).mode(0o700).create(&passes.socket_dir)?;
        let (_folder, path) = address(&passes.socket_dir)?;
        // An earlier server's. If it stays, the next step says so.
        let _ = std::fs::remove_file(&path);
        Ok(Self { listener: UnixListener::bind(path)?, passes })
    }

    pub fn passes(&self) -> Passes {
        self.passes.clone()
    }

    pub async fn serve(self, engine: Engine, machine: Arc<Machine>) {
        loop {
            match self.listener.accept().await {
                Ok((stream, _)) => drop(tokio::spawn(answer(stream, self.passes(), engine.clone(), machine.clone()))),
                Err(_) => tokio::time::sleep(RETRY_PAUSE).await,
            }
        }
    }
}

/// A connection that is closed with no answer makes the caller send the call again.
async fn answer(stream: UnixStream, passes: Passes, engine: Engine, machine: Arc<Machine>) -> io::Result<()> {
    let mut stream = BufReader::new(stream);
    let line = tokio::time::timeout(CALL_PATIENCE, read_line(&mut stream)).await??.unwrap_or_default();
    let refused = |why: &str| Outcome::failed(format!("Nothing was run: {why}."));
    let outcome = match (line.len() <= MAX_CALL_BYTES).then(|| serde_json::from_slice(&line)) {
        None => refused(&format!("the call is over {} MiB. Put the long part in a file", MAX_CALL_BYTES >> 20)),
        Some(Err(error)) => refused(&format!("the call cannot be read ({error})")),
        Some(Ok(Request { bearer, .. })) if !passes.admits(&bearer) => refused("the pass is not that of a running job"),
        Some(Ok(Request { bearer, mut call })) => {
            let secrets = machine.secrets().and(&bearer.token);
            change_strings(&mut call.arguments, |text| secrets.hide_known(text));
            let closed = async { drop(stream.read_u8().await) };
            match engine.send_call(&bearer.job, bearer.process, call, closed).await {
                Ok(outcome) => Outcome::clone(&outcome),
                Err(error @ (Error::Refused(_) | Error::NotFound(_))) => refused(&error.to_string()),
                Err(Error::Store(error @ (StoreError::Unreadable(_) | StoreError::Expired))) => {
                    Outcome::failed(format!("The call's result is not known: {error}."))
                }
                Err(Error::Store(_) | Error::ShutDown) => return Ok(()),
            }
        }
    };
    write_line(&mut stream, &outcome).await
}

async fn write_line(stream: &mut BufReader<UnixStream>, message: &impl Serialize) -> io::Result<()> {
    stream.write_all(format!("{}\n", serde_json::to_string(message)?).as_bytes()).await
}

impl Tools for Pass {
    fn specs(&self) -> &[ToolSpec] {
        &self.tools
    }

    /// It waits for as long as no server runs, as a request for permission does.
    async fn call(&self, tool: &str, arguments: Value) -> Result<String, String> {
        let call = SentCall { key: crate::client::new_key(), tool: tool.to_owned(), arguments };
        let request = Request { bearer: self.bearer.clone(), call };
        let out_of_reach = |error| format!("Cannot reach abide in {}: {error}.", self.socket_dir.display());
        let (_folder, path) = address(&self.socket_dir).map_err(out_of_reach)?;
        loop {
            match send(&path, &request).await {
                Ok(outcome) if outcome.failed => return Err(outcome.text),
                Ok(outcome) => return Ok(outcome.text),
                // A sandbox of the program's own, which no wait would end.
                Err(error) if error.kind() == io::ErrorKind::PermissionDenied => return Err(out_of_reach(error)),
                Err(_) => tokio::time::sleep(RETRY_PAUSE).await,
            }
        }
    }
}

async fn send(path: &Path, request: &Request) -> io::Result<Outcome> {
    let mut stream = BufReader::new(UnixStream::connect(path).await?);
    write_line(&mut stream, request).await?;
    Ok(serde_json::from_slice(&read_line(&mut stream).await?.unwrap_or_default())?)
}

//! A server that is a child process, with one message a line on its stdin and stdout.

use std::collections::HashMap;
use std::io;
use std::path::Path;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use abide_core::text::one_line;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, ChildStderr, ChildStdin, ChildStdout, Command};
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinHandle;

use super::rpc;
use crate::net::Fault;
use crate::variables::{USUAL_PATH, Variables};

/// Leads the server's process group, and ends it once its own stdin closes. The kernel closes that however abide ends,
/// so not even a server that ignores the end of its input is left behind.
const WATCHER: &str = "trap '' TERM; read line; sleep 1; kill -s TERM 0; sleep 2; kill -s KILL 0";
/// How long a server's last output and exit status may take, if a child of its own keeps its pipes open.
const LAST_WORDS: Duration = Duration::from_millis(500);
/// Enough of stderr to show why a server ended.
const STDERR_BYTES: usize = 1000;
/// Keeps a server that asks without reading from filling memory with answers.
const MAX_QUEUED: usize = 256;

type Waiter = oneshot::Sender<Result<Value, Fault>>;
/// The requests that await an answer, or else why the server is gone.
type Waiting = Mutex<Result<HashMap<u64, Waiter>, String>>;

pub struct Process {
    outgoing: mpsc::Sender<Value>,
    waiting: Arc<Waiting>,
    task: JoinHandle<()>,
}

impl Process {
    pub fn start(argv: &[String], dir: &Path, variables: &[(String, String)]) -> io::Result<Self> {
        let (program, arguments) = argv.split_first().ok_or_else(|| io::Error::other("the command is empty"))?;
        let mut watcher = Command::new("/bin/sh");
        watcher.args(["-c", WATCHER]).env_clear().env("PATH", USUAL_PATH).current_dir("/").process_group(0);
        let watcher = watcher.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
        let group = watcher.id().expect("it has not been waited for").cast_signed();
        let mut command = Command::new(program);
        command.args(arguments).env_clear().envs(Variables::of_server().0).envs(variables.iter().cloned());
        command.current_dir(dir).process_group(group);
        let child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        let ((outgoing, queued), waiting) = (mpsc::channel(MAX_QUEUED), Arc::new(Mutex::new(Ok(HashMap::new()))));
        let task = tokio::spawn(attend(child, watcher, (outgoing.clone(), queued), waiting.clone()));
        Ok(Self { outgoing, waiting, task })
    }

    pub fn is_gone(&self) -> bool {
        self.waiting.lock().is_err()
    }

    pub async fn ask(&self, id: u64, request: Value) -> Result<Value, Fault> {
        let (waiter, answer) = oneshot::channel();
        match &mut *self.waiting.lock() {
            Ok(waiting) => {
                waiting.retain(|_, waiter| !waiter.is_closed());
                waiting.insert(id, waiter);
            }
            Err(why) => return Err(Fault::Unsent(why.clone())),
        }
        self.tell(request).await;
        answer.await.unwrap_or_else(|_| Err(Fault::Lost("the server was ended".into())))
    }

    pub async fn tell(&self, message: Value) {
        // If the server is gone, whoever waits for it is told why.
        let _ = self.outgoing.send(message).await;
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.task.abort();
    }
}

async fn attend(
    mut child: Child,
    _watcher: Child,
    (outgoing, queued): (mpsc::Sender<Value>, mpsc::Receiver<Value>),
    waiting: Arc<Waiting>,
) {
    let pipes = child.stdin.take().zip(child.stdout.take()).zip(child.stderr.take());
    let ((stdin, stdout), mut stderr) = pipes.expect("they are piped");
    let (mut tail, mut trouble) = (Vec::new(), None);
    tokio::select! {
        end = read(stdout, &outgoing, &waiting) => trouble = end.err(),
        () = async {
            tokio::select! {
                () = write(stdin, queued, &waiting) => {}
                _ = child.wait() => {}
                () = async { keep_tail(&mut stderr, &mut tail).await; std::future::pending().await } => {}
            }
            tokio::time::sleep(LAST_WORDS).await;
        } => {}
    }
    let unanswered = std::mem::replace(&mut *waiting.lock(), Err("the server has ended".into()));
    let last = async { tokio::join!(child.wait(), keep_tail(&mut stderr, &mut tail)) };
    let _ = tokio::time::timeout(LAST_WORDS, last).await;
    let mut why = trouble.unwrap_or_else(|| match child.try_wait() {
        Ok(Some(status)) => format!("the server exited ({status})"),
        Ok(None) | Err(_) => "the server closed its input or output".into(),
    });
    if !tail.trim_ascii().is_empty() {
        why += &format!(", and last wrote: {}", one_line(&String::from_utf8_lossy(&tail), STDERR_BYTES));
    }
    *waiting.lock() = Err(why.clone());
    for (_, waiter) in unanswered.into_iter().flatten() {
        let _ = waiter.send(Err(Fault::Lost(why.clone())));
    }
}

async fn read(stdout: ChildStdout, outgoing: &mpsc::Sender<Value>, waiting: &Waiting) -> Result<(), String> {
    let mut stdout = BufReader::new(stdout);
    loop {
        let mut line = Vec::new();
        match (&mut stdout).take(rpc::MAX_MESSAGE_BYTES as u64 + 1).read_until(b'\n', &mut line).await {
            Ok(0) | Err(_) => return Ok(()),
            Ok(size) if size > rpc::MAX_MESSAGE_BYTES => return Err(rpc::too_large()),
            Ok(_) => {}
        }
        // Servers print banners and logs here, although they should not.
        let Ok(message) = serde_json::from_slice::<Value>(&line) else { continue };
        if let Some(reply) = rpc::reply_to(&message) {
            let _ = outgoing.try_send(reply);
        } else if let Some(waiter) = rpc::answered(&message).and_then(|id| waiting.lock().as_mut().ok()?.remove(&id)) {
            let _ = waiter.send(Ok(message));
        }
    }
}

/// One writer, so that a call that is given up cannot leave half a line in front of the next.
async fn write(mut stdin: ChildStdin, mut queued: mpsc::Receiver<Value>, waiting: &Waiting) {
    while let Some(message) = queued.recv().await {
        let request = message["id"].as_u64().filter(|_| message["method"].is_string());
        let awaited = |id| waiting.lock().as_ref().is_ok_and(|all| all.get(&id).is_some_and(|one| !one.is_closed()));
        // A call that has gone to review must not set out later.
        if request.is_none_or(awaited) && stdin.write_all(format!("{message}\n").as_bytes()).await.is_err() {
            return;
        }
    }
}

async fn keep_tail(stderr: &mut ChildStderr, tail: &mut Vec<u8>) {
    let mut buffer = [0; 4096];
    while let Ok(size @ 1..) = stderr.read(&mut buffer).await {
        tail.extend_from_slice(&buffer[..size]);
        tail.drain(..tail.len().saturating_sub(STDERR_BYTES));
    }
}

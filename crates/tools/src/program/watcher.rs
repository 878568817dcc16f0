//! Looking at rules' conditions. They have no effects, so their host needs no keeper, and ends with the server.

use std::io::{self, Read, Seek, SeekFrom};
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use abide_core::{Data, Judgement, UnitId, builtin, data_as_json};
use abide_engine::ports::{Scene, ToolCall, Watcher};
use async_trait::async_trait;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::process::{Child, ChildStdin, ChildStdout, Command};

use crate::sandbox::{Sandboxes, open_readable};
use crate::threads::blocking;
use crate::{Environment, judge};

const MEMORY_MIB: &str = "64";
/// A condition is looked at twice a second, and a log only grows at its end.
const TAIL_BYTES: u64 = 256 << 10;
/// A condition that reads in a loop computes little, and would otherwise never end.
const MAX_READS: usize = 100;
/// For what the host's own limit cannot interrupt.
const PATIENCE: Duration = Duration::from_secs(60);

pub struct Conditions {
    environment: Arc<dyn Environment>,
    sandboxes: Arc<Sandboxes>,
    host: Option<Host>,
}

struct Host {
    _process: Child,
    input: ChildStdin,
    output: Lines<BufReader<ChildStdout>>,
    /// Those that it has been sent.
    globals: Option<Data>,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Request {
    Found { holds: Option<bool>, error: Option<String> },
    Units,
    Call { tool: String, arguments: OutputOf },
    File { path: String },
    Exists { path: String },
}

#[derive(Deserialize)]
struct OutputOf {
    unit: UnitId,
    chars: Option<u64>,
}

impl Host {
    fn start() -> io::Result<Self> {
        let mut command = Command::new(abide_keeper::executable()?);
        command.args([super::MODE, MEMORY_MIB, "0"]).env_clear().current_dir("/").process_group(0).kill_on_drop(true);
        let mut process = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
        let (input, output) = process.stdin.take().zip(process.stdout.take()).ok_or(io::ErrorKind::BrokenPipe)?;
        Ok(Self { _process: process, input, output: BufReader::new(output).lines(), globals: None })
    }

    async fn send(&mut self, message: Value) -> io::Result<()> {
        self.input.write_all(format!("{message}\n").as_bytes()).await
    }
}

impl Conditions {
    pub fn new(environment: Arc<dyn Environment>, sandboxes: Arc<Sandboxes>) -> Self {
        Self { environment, sandboxes, host: None }
    }

    /// The outer error is the host's, which is then not used again.
    async fn look_at(&mut self, source: &str, scene: &dyn Scene) -> io::Result<Result<bool, String>> {
        let mut host = self.host.take().map_or_else(Host::start, Ok)?;
        let is_new = host.globals.replace(scene.globals().clone()).is_none_or(|sent| !sent.ptr_eq(scene.globals()));
        let globals = is_new.then(|| data_as_json(scene.globals()));
        host.send(json!({"look": {"source": source, "facts": data_as_json(scene.facts()), "globals": globals}}))
            .await?;
        for _ in 0..=MAX_READS {
            let line: Value =
                serde_json::from_str(&host.output.next_line().await?.ok_or(io::ErrorKind::UnexpectedEof)?)?;
            let answer = match serde_json::from_str(line["request"].as_str().unwrap_or_default()) {
                Ok(Request::Found { holds, error }) => {
                    self.host = Some(host);
                    return Ok(holds.ok_or_else(|| error.unwrap_or_default()));
                }
                Ok(Request::Units) => Ok(scene.units()),
                Ok(Request::Call { tool, arguments: OutputOf { unit, chars } }) if tool == builtin::OUTPUT_OF => {
                    scene.output(unit, chars.unwrap_or(TAIL_BYTES).min(TAIL_BYTES) as usize).await.map(Value::from)
                }
                Ok(Request::File { path }) => {
                    self.read(scene.reading(&path), TAIL_BYTES).await.map(|text| text.unwrap_or_default().into())
                }
                Ok(Request::Exists { path }) => {
                    self.read(scene.reading(&path), 0).await.map(|text| text.is_some().into())
                }
                Ok(Request::Call { .. }) | Err(_) => {
                    Err("a condition can only read facts, units(), output_of(unit), file(path) and exists(path)".into())
                }
            };
            host.send(answer.map_or_else(
                |why| json!({"id": line["id"], "error": why}),
                |value| json!({"id": line["id"], "value": value}),
            ))
            .await?;
        }
        Ok(Err(format!("it read more than {MAX_READS} things")))
    }

    /// The end of a file that `read_file` could read unasked. None if there is no such file.
    async fn read(&self, call: ToolCall, tail_bytes: u64) -> Result<Option<String>, String> {
        let (environment, sandboxes) = (self.environment.clone(), self.sandboxes.clone());
        blocking(move || {
            let path = call.arguments["path"].as_str().unwrap_or_default();
            if let Judgement::Denied(_) | Judgement::Sensitive(_) =
                judge::judge(&call, environment.rules(&call.spec.agent))
            {
                return Err(format!("a condition cannot read {path}, since that is denied or needs an approval"));
            }
            let tail = open_readable(&call.spec, &sandboxes.bounds(&call.spec), path.as_ref()).and_then(|mut file| {
                let mut tail = Vec::new();
                file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(tail_bytes)))?;
                file.take(tail_bytes).read_to_end(&mut tail).map(|_| tail)
            });
            match tail {
                Ok(tail) => Ok(Some(String::from_utf8_lossy(&tail).into_owned())),
                Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
                // It may be a folder or a socket.
                Err(error) if tail_bytes == 0 && error.kind() != io::ErrorKind::PermissionDenied => {
                    Ok(Some(String::new()))
                }
                Err(error) => Err(format!("cannot read {path}: {error}")),
            }
        })
        .await
    }
}

#[async_trait]
impl Watcher for Conditions {
    async fn look(&mut self, conditions: &[&str], scene: &dyn Scene) -> Vec<Result<bool, String>> {
        let mut found = Vec::new();
        for source in conditions {
            let mut look = async || tokio::time::timeout(PATIENCE, self.look_at(source, scene)).await?;
            // A host that something else has killed says nothing about the condition.
            let looked = match look().await {
                Err(_) => look().await,
                looked => looked,
            };
            found.push(looked.unwrap_or_else(|error| Err(format!("its process ended twice: {error}"))));
        }
        found
    }
}

//! Looking at rules' conditions. They have no effects, so their host needs no keeper, and ends with the server.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use abide_core::{Data, Judgement, Marks, Sighting, UnitId, builtin, data_as_json};
use abide_engine::ports::{Look, Scene, ToolCall, UnitOutput, Watcher};
use abide_keeper::Claim;
use async_trait::async_trait;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::process::{Child, ChildStdin, ChildStdout, Command};

use super::logs::{self, Log};
use crate::sandbox::{Sandboxes, open_readable};
use crate::shell::Shell;
use crate::threads::blocking;
use crate::{Environment, judge};

const MEMORY_MIB: &str = "64";
/// A condition is looked at twice a second, and a log only grows at its end.
const TAIL_BYTES: u64 = 256 << 10;
/// A condition that reads in a loop computes little, and would otherwise never end.
const MAX_READS: usize = 100;
/// For what the host's own limit cannot interrupt.
const PATIENCE: Duration = Duration::from_secs(60);

const ONLY_READS: &str =
    "a condition can only read facts, units(), output_of(unit), file(path), exists(path) and new_lines(path or unit)";

pub struct Conditions {
    environment: Arc<dyn Environment>,
    sandboxes: Arc<Sandboxes>,
    shell: Arc<Shell>,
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
    NewLines { of: Source, skip_old: bool },
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Source {
    File(String),
    Unit(UnitId),
}

/// What one look has been given of each log, so that asking twice gives the same.
type Given = BTreeMap<String, logs::Lines>;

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
    pub fn new(environment: Arc<dyn Environment>, sandboxes: Arc<Sandboxes>, shell: Arc<Shell>) -> Self {
        Self { environment, sandboxes, shell, host: None }
    }

    /// The outer error is the host's, which is then not used again.
    async fn look_at(&mut self, source: &str, marks: &Marks, scene: &dyn Scene) -> io::Result<Look> {
        let mut given = Given::new();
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
                    return Ok(look(holds.ok_or_else(|| error.unwrap_or_default()), marks, given));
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
                Ok(Request::NewLines { of, skip_old }) => {
                    self.new_lines(of, skip_old, marks, &mut given, scene).await.map(Value::from)
                }
                Ok(Request::Call { .. }) | Err(_) => Err(ONLY_READS.into()),
            };
            host.send(answer.map_or_else(
                |why| json!({"id": line["id"], "error": why}),
                |value| json!({"id": line["id"], "value": value}),
            ))
            .await?;
        }
        Ok(look(Err(format!("it read more than {MAX_READS} things")), marks, given))
    }

    async fn new_lines(
        &self,
        source: Source,
        skip_old: bool,
        marks: &Marks,
        given: &mut Given,
        scene: &dyn Scene,
    ) -> Result<String, String> {
        let name = match &source {
            Source::File(path) => format!("file {path}"),
            Source::Unit(unit) => format!("unit {unit}"),
        };
        if let Some(lines) = given.get(&name) {
            return Ok(lines.text.clone());
        }
        let mark = marks.get(&name).cloned();
        if mark.is_none() && marks.len() >= MAX_READS {
            return Err(format!("a rule can follow {MAX_READS} logs"));
        }
        let log = match source {
            Source::File(path) => match self.open(scene.reading(&path)).await? {
                Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Log::Missing),
                opened => opened.map(Log::File),
            },
            Source::Unit(unit) => match scene.whole_output(unit).await? {
                UnitOutput::NotYet => Ok(Log::Missing),
                UnitOutput::Ended(result) => Ok(Log::Result(result)),
                UnitOutput::Live(attempt) => {
                    let shell = self.shell.clone();
                    match blocking(move || shell.claim(&attempt)).await {
                        Ok(Claim::Held(keeper)) => Ok(Log::Spool(Box::new(keeper))),
                        Ok(Claim::Missing | Claim::Void) | Err(_) if mark.is_none() => Ok(Log::Missing),
                        Ok(Claim::Missing | Claim::Void) | Err(_) => return Ok(String::new()),
                    }
                }
            },
        };
        let is_live = matches!(log, Ok(Log::Spool(_)));
        match blocking(move || log?.lines_after(mark.as_ref(), skip_old)).await {
            Ok(lines) => Ok(given.entry(name).or_insert(lines).text.clone()),
            // The unit has only just begun or ended, and a later look gets its lines.
            Err(_) if is_live => Ok(String::new()),
            Err(error) => Err(format!("cannot read the {name}: {error}")),
        }
    }

    /// The outer error says that `read_file` could not read it unasked.
    async fn open(&self, call: ToolCall) -> Result<io::Result<File>, String> {
        let (environment, sandboxes) = (self.environment.clone(), self.sandboxes.clone());
        blocking(move || {
            let path = call.arguments["path"].as_str().unwrap_or_default();
            if let Judgement::Denied(_) | Judgement::Sensitive(_) =
                judge::judge(&call, environment.rules(&call.spec.agent))
            {
                return Err(format!("a condition cannot read {path}, since that is denied or needs an approval"));
            }
            Ok(open_readable(&call.spec, &sandboxes.bounds(&call.spec), path.as_ref()))
        })
        .await
    }

    /// The end of a file. None if there is no such file.
    async fn read(&self, call: ToolCall, tail_bytes: u64) -> Result<Option<String>, String> {
        let path = call.arguments["path"].as_str().unwrap_or_default().to_owned();
        let opened = self.open(call).await?;
        let tail = blocking(move || {
            let (mut file, mut tail) = (opened?, Vec::new());
            file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(tail_bytes)))?;
            file.take(tail_bytes).read_to_end(&mut tail).map(|_| tail)
        });
        match tail.await {
            Ok(tail) => Ok(Some(String::from_utf8_lossy(&tail).into_owned())),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            // It may be a folder or a socket.
            Err(error) if tail_bytes == 0 && error.kind() != io::ErrorKind::PermissionDenied => Ok(Some(String::new())),
            Err(error) => Err(format!("cannot read {path}: {error}")),
        }
    }
}

fn look(holds: Result<bool, String>, marks: &Marks, given: Given) -> Look {
    let has_new_lines = given.values().any(|lines| !lines.text.is_empty());
    let is_behind = given.values().any(|lines| lines.is_behind);
    let marks = marks.clone().into_iter().chain(given.into_iter().map(|(name, lines)| (name, lines.mark))).collect();
    Look { sighting: Sighting { holds, marks, has_new_lines }, is_behind }
}

#[async_trait]
impl Watcher for Conditions {
    async fn look(&mut self, condition: &str, marks: &Marks, scene: &dyn Scene) -> Look {
        let mut attempt = async || tokio::time::timeout(PATIENCE, self.look_at(condition, marks, scene)).await?;
        // A host that something else has killed says nothing about the condition.
        let looked = match attempt().await {
            Err(_) => attempt().await,
            looked => looked,
        };
        looked.unwrap_or_else(|error| look(Err(format!("its process ended twice: {error}")), marks, Given::new()))
    }
}

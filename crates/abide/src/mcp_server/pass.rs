//! A vendor process's credential. It is good for its own job's tools, and only while that process works on the job.

use std::io;
use std::path::{Path, PathBuf};

use abide_core::{Hash, JobId, ToolSpec, Worker};
use abide_engine::ports::Exchange;
use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::home::{Home, write_private};

/// A file in the process's folder, which its own sandbox alone shows. Its format is permanent.
#[derive(Serialize, Deserialize)]
pub struct Pass {
    pub bearer: Bearer,
    pub socket_dir: PathBuf,
    /// They are here so that a program which starts while no server runs still gets them.
    pub tools: Vec<ToolSpec>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Bearer {
    pub job: JobId,
    pub process: u32,
    pub token: String,
}

impl Pass {
    pub fn read(file: &Path) -> Result<Self> {
        let read = || anyhow::Ok(serde_json::from_slice(&std::fs::read(file)?)?);
        read().with_context(|| format!("cannot read {}", file.display()))
    }
}

#[derive(Clone)]
pub struct Passes {
    binary: PathBuf,
    run_dir: PathBuf,
    pub(super) socket_dir: PathBuf,
}

impl Passes {
    pub(super) fn new(home: &Home) -> io::Result<Self> {
        let home = Home::at(&home.data.canonicalize()?);
        Ok(Self { binary: crate::launch::own_path()?, run_dir: home.run_dir(), socket_dir: home.mcp_dir() })
    }

    /// It does not give away the process's secret, which guards opencode's server.
    pub fn token(secret: &str) -> Hash {
        Hash::of(format!("pass {secret}"))
    }

    /// None if the process gets no tools. A program may refuse to work with a server that cannot start.
    pub fn command(&self, exchange: &Exchange) -> Option<Vec<String>> {
        let has_tools = !exchange.text_only && !tools(exchange).is_empty() && self.binary.is_file();
        let file = self.file(&exchange.job, exchange.process);
        let words = [self.binary.to_str()?, "mcp", "--pass", file.to_str()?];
        has_tools.then(|| words.map(str::to_owned).into())
    }

    /// Writes the process's pass, and returns all that the command must be able to read.
    pub fn issue(&self, exchange: &Exchange, secret: &str) -> io::Result<Vec<PathBuf>> {
        let file = self.file(&exchange.job, exchange.process);
        let bearer =
            Bearer { job: exchange.job.clone(), process: exchange.process, token: Self::token(secret).to_string() };
        let pass = Pass { bearer, socket_dir: self.socket_dir.clone(), tools: tools(exchange).to_vec() };
        write_private(&file, &serde_json::to_vec(&pass)?).map_err(|error| io::Error::other(format!("{error:#}")))?;
        Ok(vec![file, self.socket_dir.clone(), self.binary.clone()])
    }

    pub(super) fn admits(&self, Bearer { job, process, token }: &Bearer) -> bool {
        // The id becomes part of a path. Hashes are compared so that the time taken tells nothing of the token.
        job.as_str().chars().all(|c| c.is_ascii_alphanumeric())
            && Pass::read(&self.file(job, *process)).is_ok_and(|pass| Hash::of(pass.bearer.token) == Hash::of(token))
    }

    fn file(&self, job: &JobId, process: u32) -> PathBuf {
        self.run_dir.join(job.as_str()).join(abide_vendors::folder_name(process)).join("pass")
    }
}

fn tools(exchange: &Exchange) -> &[ToolSpec] {
    if let Worker::Vendor { tools, .. } = &exchange.spec.worker { tools } else { &[] }
}

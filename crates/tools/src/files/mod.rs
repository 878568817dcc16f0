//! The tools that work on files, and the one way in which they reach a path.

pub mod change;
mod edit;
pub mod read;
pub mod search;

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use abide_core::Spec;
use tokio_util::sync::CancellationToken;

use crate::paths;
use crate::sandbox::Layout;

/// Where a path given by the model really leads: absolute, free of links, and not hidden. It need not exist.
///
/// Every file tool gets its path here and nowhere else, and opens it through [`paths`].
fn resolve(layout: &Layout, spec: &Spec, given: &str) -> io::Result<PathBuf> {
    let path = match Path::new(given).strip_prefix("~") {
        Ok(rest) => std::env::home_dir().ok_or_else(|| io::Error::other("the server has no home folder"))?.join(rest),
        // A write would otherwise create the job's folder afresh.
        Err(_) if Path::new(given).is_relative() && !spec.dir.is_dir() => {
            return Err(io::Error::other(format!("the job's folder {} is gone", spec.dir.display())));
        }
        Err(_) => spec.dir.join(given),
    };
    let real = paths::real(&path)?;
    layout.check_read(&real).map(|()| real)
}

/// A file whose reads fail once the call is killed, so that a huge one cannot hold a stop.
struct Killable {
    file: File,
    kill: CancellationToken,
}

impl Read for Killable {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.kill.is_cancelled() {
            return Err(io::Error::other("the call was stopped"));
        }
        self.file.read(buffer)
    }
}

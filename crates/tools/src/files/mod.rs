//! The tools that work on files, and the one way in which they reach a path.

pub mod change;
mod edit;
pub mod read;
pub mod search;

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use abide_core::Spec;
use rustix::fs::OFlags;
use tokio_util::sync::CancellationToken;

/// Linux's own limit. Keeps a loop of links to missing files from being followed for ever.
const MAX_LINKS: u32 = 40;

/// Where a path given by the model really leads: absolute, and free of links. It need not exist.
///
/// Every file tool gets its path here and nowhere else, so this is the place to bound them.
fn resolve(spec: &Spec, given: &str) -> io::Result<PathBuf> {
    let path = match Path::new(given).strip_prefix("~") {
        Ok(rest) => std::env::home_dir().ok_or_else(|| io::Error::other("the server has no home folder"))?.join(rest),
        // A write would otherwise create the job's folder afresh.
        Err(_) if Path::new(given).is_relative() && !spec.dir.is_dir() => {
            return Err(io::Error::other(format!("the job's folder {} is gone", spec.dir.display())));
        }
        Err(_) => spec.dir.join(given),
    };
    follow(path)
}

fn follow(mut path: PathBuf) -> io::Result<PathBuf> {
    let mut missing = Vec::new();
    let mut links = 0;
    loop {
        let error = match path.canonicalize() {
            Ok(real) => return Ok(missing.iter().rev().fold(real, |path, name| path.join(name))),
            Err(error) => error,
        };
        let Some(name) = path.file_name().filter(|_| error.kind() == ErrorKind::NotFound && links < MAX_LINKS) else {
            return Err(error);
        };
        let name = name.to_owned();
        path.pop();
        match fs::read_link(path.join(&name)) {
            Ok(target) => {
                links += 1;
                path.push(target);
            }
            Err(_) => missing.push(name),
        }
    }
}

/// Opens a regular file. Opening anything else can block for ever, or have an effect.
fn open_regular(path: &Path) -> io::Result<File> {
    let check = |metadata: fs::Metadata| match metadata.file_type() {
        kind if kind.is_file() => Ok(()),
        kind if kind.is_dir() => Err(io::Error::other("it is a folder, not a file")),
        _ => Err(io::Error::other("it is a FIFO, a socket or a device, not a regular file")),
    };
    check(path.metadata()?)?;
    let file = File::options().read(true).custom_flags(OFlags::NONBLOCK.bits().cast_signed()).open(path)?;
    check(file.metadata()?)?;
    Ok(file)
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

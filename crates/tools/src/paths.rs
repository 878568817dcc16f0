//! Finding where a path leads, and then reaching that place and no other.
//!
//! A command can swap a folder for a link at any moment. So a path is traced and judged once, and is then opened name
//! by name, with no link followed.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::fd::OwnedFd;
use std::path::{Component, Path, PathBuf};

use rustix::fs::{self as at, AtFlags, FileType, Mode, OFlags};
use rustix::io::Errno;

/// Linux's own limit. Keeps a loop of links from being followed for ever.
const MAX_LINKS: usize = 40;

/// Passing through a folder must not need the permission to list it.
#[cfg(target_os = "linux")]
const PASS: OFlags = OFlags::PATH;
#[cfg(not(target_os = "linux"))]
const PASS: OFlags = OFlags::RDONLY;

pub struct Trace {
    /// Absolute, and free of links unless there is an error. It need not exist.
    pub real: PathBuf,
    /// Where each link on the way is, and what it holds.
    pub links: Vec<(PathBuf, PathBuf)>,
    pub error: Option<io::Error>,
}

impl Trace {
    pub fn of(path: &Path) -> Self {
        let mut trace = Self { real: "/".into(), links: Vec::new(), error: None };
        match std::path::absolute(path) {
            Ok(path) => trace.follow(&path),
            Err(error) => trace.error = Some(error),
        }
        trace
    }

    fn follow(&mut self, path: &Path) {
        for part in path.components() {
            match part {
                Component::CurDir => {}
                Component::ParentDir => drop(self.real.pop()),
                Component::RootDir | Component::Prefix(_) => self.real.push(part),
                Component::Normal(name) => self.enter(name),
            }
        }
    }

    fn enter(&mut self, name: &OsStr) {
        self.real.push(name);
        match fs::read_link(&self.real) {
            Ok(_) if self.links.len() == MAX_LINKS => self.error = Some(Errno::LOOP.into()),
            Ok(target) => {
                self.links.push((self.real.clone(), target.clone()));
                self.real.pop();
                self.follow(&target);
            }
            // It is not a link, or is not there.
            Err(error) if matches!(error.kind(), ErrorKind::InvalidInput | ErrorKind::NotFound) => {}
            Err(error) => self.error = Some(error),
        }
    }
}

/// Where a path leads, free of links. It need not exist.
pub fn real(path: &Path) -> io::Result<PathBuf> {
    let Trace { real, error, .. } = Trace::of(path);
    // Where case does not matter, this gives the spelling that the bounds have.
    error.map_or_else(|| Ok(real.canonicalize().unwrap_or(real)), Err)
}

/// A name in a folder that is held open.
pub struct Entry<'a> {
    pub folder: OwnedFd,
    pub name: &'a OsStr,
}

impl<'a> Entry<'a> {
    pub fn find(real: &'a Path) -> io::Result<Self> {
        Self::reach(real, enter)
    }

    /// Creates the folders that are missing.
    pub fn make_way(real: &'a Path) -> io::Result<Self> {
        Self::reach(real, |parent, name| match enter(parent, name) {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                match at::mkdirat(parent, name, Mode::from_raw_mode(0o777)) {
                    Ok(()) | Err(Errno::EXIST) => sync(parent).and_then(|()| enter(parent, name)),
                    Err(error) => Err(error.into()),
                }
            }
            entered => entered,
        })
    }

    fn reach(real: &'a Path, enter: impl Fn(&OwnedFd, &OsStr) -> io::Result<OwnedFd>) -> io::Result<Self> {
        let root = at::open("/", PASS | OFlags::CLOEXEC, Mode::empty())?;
        let mut names = real.parent().into_iter().flatten().skip(1);
        let folder = names.try_fold(root, |folder, name| enter(&folder, name))?;
        Ok(Self { folder, name: real.file_name().unwrap_or(OsStr::new(".")) })
    }

    /// Opens a regular file. Opening anything else can block for ever, or have an effect.
    pub fn open_regular(&self) -> io::Result<File> {
        let check = |stat: at::Stat| match FileType::from_raw_mode(stat.st_mode) {
            FileType::RegularFile => Ok(()),
            FileType::Symlink => Err(swapped()),
            FileType::Directory => Err(io::Error::other("it is a folder, not a file")),
            _ => Err(io::Error::other("it is a FIFO, a socket or a device, not a regular file")),
        };
        check(at::statat(&self.folder, self.name, AtFlags::SYMLINK_NOFOLLOW)?)?;
        let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let file = at::openat(&self.folder, self.name, flags, Mode::empty())?;
        check(at::fstat(&file)?)?;
        Ok(file.into())
    }

    /// Creates a file in the same folder. It fails if anything has that name, a link too.
    pub fn create_beside(&self, name: impl AsRef<OsStr>, mode: Mode) -> io::Result<File> {
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        Ok(at::openat(&self.folder, name.as_ref(), flags, mode)?.into())
    }

    pub fn sync_folder(&self) -> io::Result<()> {
        sync(&self.folder)
    }
}

pub fn open_regular(real: &Path) -> io::Result<File> {
    Entry::find(real)?.open_regular()
}

fn enter(parent: &OwnedFd, name: &OsStr) -> io::Result<OwnedFd> {
    match at::openat(parent, name, PASS | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::empty()) {
        // Tracing has already refused a file that is used as a folder.
        Err(Errno::NOTDIR | Errno::LOOP) => Err(swapped()),
        opened => Ok(opened?),
    }
}

fn sync(folder: &OwnedFd) -> io::Result<()> {
    File::from(at::openat(folder, ".", OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty())?).sync_all()
}

fn swapped() -> io::Error {
    io::Error::new(ErrorKind::NotADirectory, "something replaced a part of its path a moment ago")
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn a_link_that_appears_after_the_trace_is_not_followed() {
        let scratch = tempfile::tempdir().unwrap();
        let path = |name: &str| scratch.path().join(name);
        for folder in ["open", "other"] {
            fs::create_dir(path(folder)).unwrap();
            fs::write(path(folder).join("file"), folder).unwrap();
        }
        let traced = real(&path("open/file")).unwrap();
        assert!(open_regular(&traced).is_ok());

        fs::remove_file(&traced).unwrap();
        symlink(path("other/file"), &traced).unwrap();
        assert!(open_regular(&traced).unwrap_err().to_string().contains("replaced"));

        fs::remove_dir_all(path("open")).unwrap();
        symlink(path("other"), path("open")).unwrap();
        assert!(open_regular(&traced).unwrap_err().to_string().contains("replaced"));
        assert!(Entry::make_way(&traced.with_file_name("new/file")).is_err() && !path("other/new").exists());
    }
}

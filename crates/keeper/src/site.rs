//! The folder that holds every claim of one server.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::SystemTime;

use crate::files::{self, CLAIM, SITE, if_present};
use crate::records::{self, SiteRecord};
use crate::{Claim, Folder, system};

/// It holds a folder for each job, and in that a [`Folder`] for each attempt.
pub struct Site {
    dir: Arc<Path>,
    executable: Arc<Path>,
    /// See [`SITE`].
    membership: Mutex<Option<File>>,
}

impl Site {
    /// Creates it if need be. Its keepers are this executable in [`crate::MODE`].
    pub fn open(dir: &Path) -> io::Result<Self> {
        let dir = files::create_folders(dir).and_then(|()| dir.canonicalize()).map_err(files::at(dir))?;
        let site = Self { dir: dir.into(), executable: system::executable()?.into(), membership: Mutex::default() };
        site.id()?;
        Ok(site)
    }

    /// Its random id, as it is on disk now. A site that was removed is made again, with another id.
    pub fn id(&self) -> io::Result<String> {
        let mut membership = self.membership.lock().unwrap_or_else(PoisonError::into_inner);
        let path = self.dir.join(SITE);
        let (file, id) = match if_present(read_id(&path)) {
            Ok(Some(found)) => found,
            Ok(None) => self.create().and_then(|()| read_id(&path)).map_err(files::at(&path))?,
            Err(error) => {
                let advice = "Remove the file; commands that were in flight may then need a review";
                return Err(io::Error::other(format!("{}: {error}. {advice}", path.display())));
            }
        };
        *membership = Some(file);
        Ok(id)
    }

    fn create(&self) -> io::Result<()> {
        files::create_folders(&self.dir)?;
        let id = std::iter::repeat_with(fastrand::alphanumeric).take(20).collect();
        let mut file = tempfile::NamedTempFile::new_in(&self.dir)?;
        file.write_all(&records::encode(&SiteRecord { id })?)?;
        file.as_file().sync_all()?;
        file.persist(self.dir.join(SITE))?;
        files::sync_folder(&self.dir)?;
        self.dir.parent().map_or(Ok(()), files::sync_folder)
    }

    /// Names an attempt's folder. Nothing is created yet.
    pub fn folder(&self, job: &str, attempt: &str) -> io::Result<Folder> {
        Ok(self.folder_at(self.dir.join(plain(job)?).join(plain(attempt)?)))
    }

    fn folder_at(&self, path: PathBuf) -> Folder {
        Folder { site: self.dir.clone(), executable: self.executable.clone(), path }
    }

    /// Whether anything is kept for a job.
    pub fn holds(&self, job: &str) -> bool {
        plain(job).is_ok_and(|job| self.dir.join(job).exists())
    }

    /// When the first of a job's attempts that are still kept was claimed.
    pub fn first_claim_at(&self, job: &str) -> Option<SystemTime> {
        let attempts = fs::read_dir(self.dir.join(plain(job).ok()?)).ok()?.flatten();
        attempts.filter_map(|attempt| attempt.path().join(CLAIM).metadata().ok()?.modified().ok()).min()
    }

    /// Ends every process of a job. Its claims stay.
    pub fn end_all(&self, job: &str) -> io::Result<()> {
        let dir = self.dir.join(plain(job)?);
        // All are asked before any is awaited, so that they share one grace.
        let mut keepers = Vec::new();
        let mut failure = None;
        for entry in if_present(fs::read_dir(&dir))?.into_iter().flatten() {
            match entry.and_then(|entry| self.folder_at(entry.path()).void()) {
                Ok(Claim::Held(keeper)) if keeper.ask_to_end() => keepers.push(keeper),
                Ok(Claim::Held(_) | Claim::Void | Claim::Missing) => {}
                Err(error) => failure = Some(error),
            }
        }
        for keeper in keepers {
            failure = keeper.await_gone().err().or(failure);
        }
        system::end_survivors(&self.dir, &dir)?;
        failure.map_or(Ok(()), Err)
    }

    /// Kills a job's commands with no warning, as a power cut would, and waits until their keepers have gone.
    ///
    /// It returns how many processes there were, or None if this system cannot find them.
    pub fn kill_all(&self, job: &str) -> io::Result<Option<usize>> {
        let dir = self.dir.join(plain(job)?);
        let Some(killed) = system::kill_survivors(&self.dir, &dir) else { return Ok(None) };
        for entry in if_present(fs::read_dir(&dir))?.into_iter().flatten() {
            if let Claim::Held(keeper) = self.folder_at(entry?.path()).claim()? {
                keeper.await_gone()?;
            }
        }
        Ok(Some(killed))
    }

    /// Ends every process of a job, and removes its folders. If a process is left they stay, for another try.
    pub fn clear(&self, job: &str) -> io::Result<()> {
        self.end_all(job)?;
        let dir = self.dir.join(job);
        // Moved first: removing it in place would show a late keeper its folder without the void claim.
        let cleared = dir.with_extension("cleared");
        if_present(fs::remove_dir_all(&cleared))?;
        if_present(fs::rename(&dir, &cleared))?;
        if_present(fs::remove_dir_all(&cleared)).map(drop)
    }
}

fn read_id(path: &Path) -> io::Result<(File, String)> {
    let mut file = File::open(path)?;
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes)?;
    Ok((file, records::decode::<SiteRecord>(&bytes)?.id))
}

/// Keeps a name such as `..` from reaching outside the site.
fn plain(name: &str) -> io::Result<&str> {
    if name.is_empty() || !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-') {
        return Err(io::Error::new(io::ErrorKind::InvalidInput, format!("{name:?} cannot name a keeper's folder")));
    }
    Ok(name)
}

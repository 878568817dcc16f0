//! One attempt's folder: launching its keeper, and the claim that decides whether it ever runs.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Arc;

use crate::files::{self, CLAIM, INPUT, LOCK, OUTPUT, SECRET, STDERR, STDOUT, if_present};
use crate::records::{self, CLAIMED};
use crate::{Keeper, MODE, Order, system};

#[derive(Clone, Debug)]
pub struct Folder {
    pub(crate) site: Arc<Path>,
    pub(crate) executable: Arc<Path>,
    pub(crate) path: PathBuf,
}

#[derive(Debug)]
pub enum Claim {
    /// Nothing has run, but a keeper could still come.
    Missing,
    /// Nothing has run, and nothing will.
    Void,
    /// A keeper took it, so the command may have run.
    Held(Keeper),
}

impl Folder {
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Starts a keeper, and returns once it holds the claim. After an error, [`Self::void`] tells whether one does.
    pub fn launch(&self, order: &Order) -> io::Result<()> {
        let order = records::encode(order)?;
        files::create_folders(&self.path).map_err(files::at(&self.path))?;
        let mut starter = Command::new(&*self.executable)
            .arg0("abide")
            .arg(MODE)
            .args([&*self.site, &self.path])
            .env_clear()
            .current_dir("/")
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::piped())
            // A Ctrl-C meant for the server must not catch the keeper before it has its own session.
            .process_group(0)
            .spawn()
            .map_err(files::at(&self.executable))?;
        // If the keeper does not take the order, its report says why.
        let _ = starter.stdin.take().map(|mut pipe| pipe.write_all(&order));
        let report = starter.wait_with_output()?;
        match String::from_utf8_lossy(&report.stderr).trim() {
            said if said.lines().last() == Some(CLAIMED) => Ok(()),
            "" => Err(io::Error::other(format!("the keeper ended without a word ({})", report.status))),
            said => Err(io::Error::other(said.to_owned())),
        }
    }

    /// Whether a keeper has set out to take the claim. No other can take it after that.
    pub fn was_begun(&self) -> bool {
        self.path.join(LOCK).exists()
    }

    pub fn claim(&self) -> io::Result<Claim> {
        let path = self.path.join(CLAIM);
        Ok(match if_present(File::open(&path)).map_err(files::at(&path))? {
            None => Claim::Missing,
            Some(claim) if claim.metadata()?.len() == 0 => Claim::Void,
            Some(claim) => Claim::Held(Keeper::attach(self.clone(), claim)?),
        })
    }

    /// Takes the claim unless a keeper has it. It is `Missing` afterwards only if the folder was removed meanwhile.
    ///
    /// A void claim needs no sync: a power cut that loses it also ends any late keeper.
    pub fn void(&self) -> io::Result<Claim> {
        if let Err(error) = files::create_folders(&self.path) {
            // Keepers create no folder, so a full disk that keeps it from existing has the same effect.
            return if self.path.try_exists()? { Err(files::at(&self.path)(error)) } else { Ok(Claim::Void) };
        }
        match files::create_new(&self.path.join(CLAIM)) {
            Ok(_) => Ok(Claim::Void),
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => self.claim(),
            Err(error) => Err(files::at(&self.path)(error)),
        }
    }

    /// Makes sure that nothing of this attempt runs, now or later, whether its keeper lives, is lost or is late.
    pub fn end(&self) -> io::Result<()> {
        match self.void()? {
            Claim::Held(keeper) => keeper.end(),
            Claim::Void | Claim::Missing => system::end_survivors(&self.site, &self.path),
        }
    }

    /// How many of the command's processes are running, if this system can tell without the keeper.
    pub fn survivors(&self) -> Option<usize> {
        system::count_survivors(&self.site, &self.path)
    }

    /// Frees the output. The claim stays, and so does whatever the command left running.
    pub fn release(&self) -> io::Result<()> {
        for name in [OUTPUT, STDERR, STDOUT, SECRET] {
            if_present(fs::remove_file(self.path.join(name)))?;
        }
        if_present(fs::remove_dir_all(self.path.join(INPUT))).map(drop)
    }

    /// A random password that the command and every server can share. The first call makes it.
    pub fn secret(&self) -> io::Result<String> {
        let path = self.path.join(SECRET);
        if !path.exists() {
            let mut random = [0; 16];
            getrandom::fill(&mut random).map_err(io::Error::other)?;
            let secret = format!("{:032x}", u128::from_le_bytes(random));
            files::create_folders(&self.path)
                .and_then(|()| files::create_whole(&path, &[secret.as_bytes()]))
                .map_err(files::at(&path))?;
        }
        fs::read_to_string(&path).map_err(files::at(&path))
    }
}

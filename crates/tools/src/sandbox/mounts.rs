//! Turning a layout into bubblewrap's mounts.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::path::Path;

use rustix::fs::{Mode, mkdirat};

use super::layout::{Access, Layout};
use super::places::Kind;
use crate::paths::Entry;

/// Root may write these without any capability, and through them have the kernel run a program or stop the machine.
const KERNEL_CONTROLS: [&str; 2] = ["/proc/sys", "/proc/sysrq-trigger"];

/// Creates the places that must exist, and returns the arguments.
pub fn arguments(layout: &Layout) -> io::Result<Vec<String>> {
    for (cache, kind) in layout.caches.iter().filter(|(cache, _)| layout.can_write(cache) && !cache.exists()) {
        // The tool that needs it will say so, and other commands can do without.
        if let Err(error) = create(cache, *kind) {
            tracing::debug!(cache = %cache.display(), %error, "could not create a tool's cache");
        }
    }
    let mut arguments = Vec::new();
    let mut sealed = Vec::new();
    // An outer place sorts before those in it.
    for (path, access) in mounts(layout)? {
        let name = text(path)?;
        match access {
            Access::Blank if name == "/dev" => arguments.extend(["--dev", name]),
            Access::Blank if name == "/proc" => {
                arguments.extend(["--proc", name]);
                arguments.extend(KERNEL_CONTROLS.iter().flat_map(|control| ["--ro-bind-try", control, control]));
            }
            Access::Write if path.starts_with("/dev") => arguments.extend(["--dev-bind", name, name]),
            Access::Write => arguments.extend(["--bind", name, name]),
            Access::Read => arguments.extend(["--ro-bind", name, name]),
            Access::Blank | Access::Secret if !path.is_dir() => arguments.extend(["--ro-bind", "/dev/null", name]),
            Access::Blank => arguments.extend(["--tmpfs", name]),
            Access::Secret => {
                arguments.extend(["--tmpfs", name]);
                sealed.extend(["--remount-ro", name]);
            }
        }
    }
    for (link, target) in layout.links.iter().filter(|(link, _)| !layout.can_read(link) && !link.starts_with("/proc")) {
        arguments.extend(["--symlink", text(target)?, text(link)?]);
    }
    Ok(arguments.into_iter().chain(sealed).map(str::to_owned).collect())
}

fn mounts(layout: &Layout) -> io::Result<BTreeMap<&Path, Access>> {
    let mut mounts = BTreeMap::new();
    for (path, &access) in &layout.places {
        let around = path.parent().map(|folder| layout.access(folder));
        let is_needed = match (around, access) {
            // A place in a writable one is not mounted again: a command could swap it for a link meanwhile.
            (Some(Access::Write), Access::Write) | (Some(Access::Secret), Access::Secret | Access::Blank) => false,
            (Some(Access::Write), Access::Secret) => claim(path).map(|()| true).map_err(cannot_hide(path))?,
            (Some(Access::Write), Access::Blank) => match path.symlink_metadata() {
                Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => false,
                found => found.map(|_| true).map_err(cannot_hide(path))?,
            },
            _ => path.exists(),
        };
        if !is_needed {
            continue;
        }
        mounts.insert(path.as_path(), access);
        if access != Access::Write {
            // A mount point cannot be renamed. Otherwise a command could move a hidden place from under the next mask.
            let movable = path.ancestors().filter(|folder| layout.can_write(folder));
            mounts.extend(movable.map(|folder| (folder, Access::Write)));
        }
    }
    Ok(mounts)
}

/// Makes sure that a secret exists, so that the agent cannot be the one who creates it.
fn claim(secret: &Path) -> io::Result<()> {
    if secret.try_exists()? {
        return Ok(());
    }
    create(secret, if secret.extension().is_some() { Kind::File } else { Kind::Folder })
}

fn create(real: &Path, kind: Kind) -> io::Result<()> {
    let entry = Entry::make_way(real)?;
    let created = match kind {
        Kind::File => entry.create_beside(entry.name, Mode::RUSR | Mode::WUSR).map(drop),
        Kind::Folder => mkdirat(&entry.folder, entry.name, Mode::RWXU).map_err(io::Error::from),
    };
    created.or_else(|error| if error.kind() == ErrorKind::AlreadyExists { Ok(()) } else { Err(error) })
}

fn cannot_hide(path: &Path) -> impl Fn(io::Error) -> io::Error {
    move |error| io::Error::other(format!("the sandbox cannot hide {}: {error}", path.display()))
}

pub fn text(path: &Path) -> io::Result<&str> {
    path.to_str().ok_or_else(|| io::Error::other(format!("{} is not UTF-8, which the sandbox needs", path.display())))
}

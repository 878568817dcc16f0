//! Where a path leads, and whether touching it there is sensitive.

use std::io::{BufRead, BufReader, ErrorKind, Read};
use std::path::{Component, Path, PathBuf};
use std::{env, fs};

use super::pattern::fits;
use super::{UNKNOWN, listed, reason};
use crate::paths::open_regular;
use crate::sandbox::top_of;

/// Linux's own limits. They keep a loop of links, or an absurd path, from being followed for ever.
const MAX_LINKS: u32 = 40;
pub const MAX_PATH_BYTES: usize = 4096;
/// Keeps a huge list of refs from being read whole. Local branches are sorted near its start.
const MAX_REFS_BYTES: u64 = 1 << 20;

const TEMPORARY: [&str; 3] = ["/tmp", "/var/tmp", "/dev/shm"];
/// Writing to these changes nothing.
const SINKS: &str =
    "/dev/null /dev/zero /dev/full /dev/random /dev/urandom /dev/tty /dev/stdin /dev/stdout /dev/stderr";
const DESCRIPTORS: [&str; 2] = ["/dev/fd", "/proc/self/fd"];

/// Names of files, and of folders of files, that hold credentials wherever they are.
const SECRET_FILES: &str = ".env .env.* .netrc .pgpass .my.cnf .pypirc .git-credentials .vault-token .s3cfg id_rsa \
    id_dsa id_ecdsa id_ed25519 id_ecdsa_sk id_ed25519_sk credentials.json service-account*.json *key.pem *.p12 *.pfx \
    *.env .envrc secrets.yaml secrets.yml secrets.json secrets.toml";
const SECRET_FOLDERS: &str = ".ssh .aws .azure .gnupg .kube .password-store";
/// Files with such names that are meant to be shared, and names from code that only look like such files.
const PUBLIC_FILES: &str = "*.pub *.example *.sample *.template *.dist *.defaults known_hosts example.env \
    sample.env process.env import.meta.env";
/// Below the home folder, or absolute.
const SECRET_PATHS: &str = ".npmrc .docker/config.json .cargo/credentials .cargo/credentials.toml .gem/credentials \
    .config/gh/hosts.yml .config/glab-cli .config/gcloud .config/rclone .config/stripe .config/op .config/sops \
    .terraform.d/credentials.tfrc.json .cache/huggingface/token .local/share/keyrings .claude/.credentials.json \
    .codex/auth.json /etc/shadow /etc/gshadow /etc/ssl/private /run/secrets /var/run/secrets";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Touch {
    Read,
    Write,
    Delete,
}

/// All are absolute and free of links.
pub struct Places {
    pub project: PathBuf,
    pub home: PathBuf,
    /// The first is where `mktemp` makes its files.
    pub temporary: Vec<PathBuf>,
    secrets: Vec<PathBuf>,
}

impl Places {
    pub fn of(project: &Path) -> Self {
        let home = env::home_dir().unwrap_or_else(|| "/nonexistent".into());
        let temporary: Vec<_> = [env::temp_dir()].into_iter().chain(TEMPORARY.map(PathBuf::from)).collect();
        let mut places = Self::new(project, &home, &temporary);
        places.secrets.extend(env::var_os("ABIDE_HOME").map(|home| follow(Path::new(&home)).join("token")));
        let cache = env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|cache| cache.is_absolute());
        places.temporary.extend(cache.map(|cache| follow(&cache)));
        places
    }

    pub fn new(project: &Path, home: &Path, temporary: &[PathBuf]) -> Self {
        let home = follow(home);
        Self {
            project: follow(project),
            temporary: temporary.iter().chain([&home.join(".cache")]).map(|folder| follow(folder)).collect(),
            secrets: SECRET_PATHS.split_ascii_whitespace().map(|path| home.join(path)).collect(),
            home,
        }
    }

    /// A file tool's path, in which `~` is the home folder.
    pub fn with_home(&self, given: &str) -> String {
        Path::new(given).strip_prefix("~").map_or(given.into(), |rest| self.home.join(rest).display().to_string())
    }

    /// A path that could be anywhere is taken to be in the project, where it may be written but not deleted.
    pub fn locate(&self, dir: &Path, given: &str) -> PathBuf {
        if given.starts_with(UNKNOWN) { &self.project } else { dir }.join(given)
    }

    /// Why it is sensitive to touch the path `given` from the folder `dir`, if it is.
    pub fn harm(&self, touch: Touch, dir: &Path, given: &str) -> Option<String> {
        let path = self.locate(dir, given);
        let written = tidy(&path);
        if touch != Touch::Delete && is_sink(&written) {
            return None;
        }
        let real = match (touch, path.parent(), path.file_name()) {
            // Deleting a link leaves what it leads to.
            (Touch::Delete, Some(parent), Some(name)) if !given.ends_with('/') => follow(parent).join(name),
            _ => follow(&path),
        };
        let secret = self.is_secret(&written) || real != written && self.is_secret(&real);
        let ours = real.starts_with(&self.project) || self.is_scratch(&real);
        let does = match touch {
            Touch::Delete if self.is_scratch(&real) && !self.may_hold_work(&real) => return None,
            Touch::Delete => return Some(reason("deletes files", given)),
            // A new file has no credentials to lose.
            Touch::Write if ours && !real.exists() => return None,
            _ if secret => "touches credentials",
            Touch::Write if real.starts_with("/dev/tcp") || real.starts_with("/dev/udp") => "sends data to a server",
            Touch::Write if !ours && !is_sink(&real) => "changes something outside the project",
            Touch::Read | Touch::Write => return None,
        };
        Some(reason(does, &real.to_string_lossy()))
    }

    /// In a temporary folder, and not in a project or a home that is itself there.
    fn is_scratch(&self, path: &Path) -> bool {
        let kept =
            |folder: &Path| [&self.project, &self.home].iter().any(|k| k.starts_with(folder) && path.starts_with(k));
        self.temporary.iter().any(|folder| path.starts_with(folder) && !kept(folder))
    }

    /// Whether the path, with its wildcards, can be a temporary folder itself, or above or in the project, the home
    /// or known credentials.
    fn may_hold_work(&self, path: &Path) -> bool {
        let may_be = |(pattern, name): (Component, Component)| {
            let (pattern, name) = (pattern.as_os_str().to_string_lossy(), name.as_os_str().to_string_lossy());
            match pattern.find(['?', '[', '{', '(']) {
                Some(at) => {
                    fits(&format!("{}*", pattern[..at].replace(UNKNOWN, "*").trim_end_matches(['!', '@', '+'])), &name)
                }
                None => fits(&pattern.replace(UNKNOWN, "*"), &name),
            }
        };
        // The innermost counts, since the cache is in the home, and that may be in a temporary folder.
        let folder = self.temporary.iter().filter(|folder| path.starts_with(folder)).max();
        let in_temporary = |kept: &&PathBuf| folder.is_some_and(|folder| kept.starts_with(folder));
        let mut kept = [&self.project, &self.home].into_iter().chain(&self.secrets).filter(in_temporary);
        self.temporary.iter().any(|folder| folder == path)
            || kept.any(|kept| path.components().zip(kept.components()).all(may_be))
    }

    fn is_secret(&self, path: &Path) -> bool {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let named = |list: &str| list.split_ascii_whitespace().any(|wanted| fits(wanted, name.trim_end_matches('*')));
        // A project that is itself kept in such a folder is not all credentials.
        let below = path.strip_prefix(&self.project).unwrap_or(path);
        let secret = below.iter().any(|folder| folder.to_str().is_some_and(|folder| listed(SECRET_FOLDERS, folder)))
            || self.secrets.iter().any(|secret| path.starts_with(secret))
            || path.ends_with("abide/token")
            // `.env` is also a usual name for a Python environment, and `item.key` is seldom a file.
            || named(SECRET_FILES) && !path.is_dir()
            || name.ends_with(".key") && path.is_file();
        secret && !named(PUBLIC_FILES)
    }
}

/// Whether `git checkout WORD` in `dir` overwrites a path. Git prefers a branch of the same name.
pub fn is_checked_out_as_path(dir: &Path, word: &str) -> bool {
    let branch = format!("refs/heads/{word}");
    let has_branch = |top: &Path| {
        let names_it = |line: String| line.split_once(' ').is_some_and(|(_, name)| name == branch);
        let lists_it =
            |refs: fs::File| BufReader::new(refs.take(MAX_REFS_BYTES)).lines().map_while(Result::ok).any(names_it);
        top.join(".git").join(&branch).is_file() || open_regular(&top.join(".git/packed-refs")).is_ok_and(lists_it)
    };
    dir.join(word).symlink_metadata().is_ok() && !top_of(dir).is_some_and(has_branch)
}

fn is_sink(path: &Path) -> bool {
    listed(SINKS, &path.to_string_lossy()) || DESCRIPTORS.iter().any(|folder| path.parent() == Some(folder.as_ref()))
}

/// Without `.` and `..`.
pub fn tidy(path: &Path) -> PathBuf {
    walk(PathBuf::new(), path, &mut 0)
}

/// Also without links. The path need not exist, since an earlier part of the command may make it.
pub fn follow(path: &Path) -> PathBuf {
    walk(PathBuf::new(), path, &mut if path.as_os_str().len() > MAX_PATH_BYTES { 0 } else { MAX_LINKS })
}

fn walk(mut at: PathBuf, path: &Path, links_left: &mut u32) -> PathBuf {
    // Nothing below a missing folder can be a link.
    let mut missing = 0_usize;
    for component in path.components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir => {
                at.pop();
                missing = missing.saturating_sub(1);
            }
            Component::Prefix(_) | Component::RootDir | Component::Normal(_) => {
                at.push(component);
                match (missing == 0 && *links_left > 0).then(|| fs::read_link(&at)) {
                    Some(Ok(target)) => {
                        *links_left -= 1;
                        at.pop();
                        at = walk(at, &target, links_left);
                    }
                    Some(Err(error)) if error.kind() != ErrorKind::NotFound => {}
                    Some(Err(_)) | None => missing += 1,
                }
            }
        }
    }
    at
}

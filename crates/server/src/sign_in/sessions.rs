//! Sign-in links and browsers' sessions. They are in a file of their own, so that no restored backup brings one back.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use abide_core::Hash;
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use tokio::sync::{Mutex, watch};

use crate::push::Subscription;

/// Of each kind, for one token. A script that signs in for ever pushes out only its own oldest.
const MAX_PASSES: usize = 50;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Kind {
    Link,
    Session,
}

impl Kind {
    pub fn lifetime(self) -> SignedDuration {
        match self {
            // Long enough to get it to a phone, and of no use in an old terminal's scrollback.
            Self::Link => SignedDuration::from_mins(10),
            Self::Session => SignedDuration::from_hours(30 * 24),
        }
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Pass {
    kind: Kind,
    /// The token that it stands for.
    pub token: Hash,
    expires_at: Timestamp,
    /// Kept here, so that it ends in the same write as its session.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub push: Option<Subscription>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Table {
    /// Particular to one home, since a browser sends a host's cookies to all of its ports.
    cookie_name: String,
    /// By the hash of their secrets.
    passes: BTreeMap<Hash, Pass>,
}

pub struct Sessions {
    path: PathBuf,
    /// Always what is on disk.
    table: watch::Sender<Table>,
    changing: Arc<Mutex<()>>,
}

impl Sessions {
    /// A damaged file only signs the browsers out.
    pub fn open(path: PathBuf) -> io::Result<Self> {
        let stored = match std::fs::read(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => None,
            bytes => serde_json::from_slice(&bytes?).ok(),
        };
        let empty = Table { cookie_name: format!("abide_{}", &secret()?[..8]), passes: BTreeMap::new() };
        Ok(Self { path, table: watch::Sender::new(stored.unwrap_or(empty)), changing: Arc::default() })
    }

    pub(crate) fn cookie_name(&self) -> String {
        self.table.borrow().cookie_name.clone()
    }

    pub(crate) fn find(&self, kind: Kind, secret: &str) -> Option<Pass> {
        self.with_id(kind, &Hash::of(secret))
    }

    /// Its id is the hash of its secret.
    pub(crate) fn with_id(&self, kind: Kind, id: &Hash) -> Option<Pass> {
        let pass = self.table.borrow().passes.get(id).cloned();
        pass.filter(|pass| pass.kind == kind && pass.expires_at > Timestamp::now())
    }

    /// The ids of the sessions that asked for pushes.
    pub(crate) fn subscribed(&self) -> Vec<Hash> {
        self.table.borrow().passes.iter().filter(|(_, pass)| pass.push.is_some()).map(|(id, _)| id.clone()).collect()
    }

    /// A browser that lost its cookie still has its endpoint, which then moves to its new session.
    pub(crate) async fn subscribe(self: &Arc<Self>, id: Hash, push: Subscription) -> io::Result<()> {
        self.change(move |passes| {
            forget_endpoint(passes, &push.endpoint);
            passes.entry(id).and_modify(|pass| pass.push = Some(push));
        })
        .await
    }

    pub(crate) async fn unsubscribe(self: &Arc<Self>, endpoint: String) -> io::Result<()> {
        self.change(move |passes| forget_endpoint(passes, &endpoint)).await
    }

    /// Returns its secret.
    pub(crate) async fn issue(
        self: &Arc<Self>,
        kind: Kind,
        token: Hash,
        push: Option<Subscription>,
    ) -> io::Result<String> {
        let (secret, expires_at) = (secret()?, Timestamp::now() + kind.lifetime());
        let hash = Hash::of(&secret);
        self.change(move |passes| {
            let own = || passes.iter().filter(|(_, pass)| pass.kind == kind && pass.token == token);
            let oldest = own().min_by_key(|(_, pass)| pass.expires_at).map(|(hash, _)| hash.clone());
            if let Some(oldest) = oldest.filter(|_| own().count() >= MAX_PASSES) {
                passes.remove(&oldest);
            }
            passes.insert(hash, Pass { kind, token, expires_at, push });
        })
        .await?;
        Ok(secret)
    }

    /// Ends it. Of several callers at once, one gets it.
    pub(crate) async fn take(self: &Arc<Self>, kind: Kind, secret: &str) -> io::Result<Option<Pass>> {
        // A stranger's guess must not cost a write.
        if self.find(kind, secret).is_none() {
            return Ok(None);
        }
        let hash = Hash::of(secret);
        self.change(move |passes| passes.remove(&hash)).await
    }

    /// Returns when the session is signed out or expires.
    pub(crate) async fn ended(self: Arc<Self>, secret: String) {
        let mut changes = self.table.subscribe();
        while let Some(pass) = self.find(Kind::Session, &secret) {
            let left = pass.expires_at.duration_since(Timestamp::now()).unsigned_abs();
            let _ = tokio::time::timeout(left, changes.changed()).await;
        }
    }

    /// It runs to its end even if the caller hangs up, so the file and the table never differ.
    async fn change<T: Send + 'static>(
        self: &Arc<Self>,
        edit: impl FnOnce(&mut BTreeMap<Hash, Pass>) -> T + Send + 'static,
    ) -> io::Result<T> {
        let (sessions, changing) = (self.clone(), self.changing.clone().lock_owned().await);
        let write = move || {
            let (_changing, mut table, now) = (changing, sessions.table.borrow().clone(), Timestamp::now());
            table.passes.retain(|_, pass| pass.expires_at > now);
            let result = edit(&mut table.passes);
            replace_file(&sessions.path, &serde_json::to_vec(&table)?)?;
            sessions.table.send_replace(table);
            Ok(result)
        };
        tokio::task::spawn_blocking(write).await?
    }
}

fn forget_endpoint(passes: &mut BTreeMap<Hash, Pass>, endpoint: &str) {
    for pass in passes.values_mut() {
        pass.push.take_if(|push| push.endpoint == endpoint);
    }
}

fn secret() -> io::Result<String> {
    let mut bytes = [0; 20];
    getrandom::fill(&mut bytes).map_err(|error| io::Error::other(error.to_string()))?;
    Ok(hex::encode(bytes))
}

fn replace_file(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let folder = path.parent().unwrap_or(Path::new("."));
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(bytes)?;
    file.as_file().sync_all()?;
    file.persist(path)?;
    // Otherwise a power cut could undo a sign-out.
    std::fs::File::open(folder)?.sync_all()
}

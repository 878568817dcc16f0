//! The room that the SQLite store keeps for a stop, on a small disk that is really full.

use std::path::Path;
use std::process::Command;

use abide_core::Status;
use abide_engine::ports::{Store, StoreError};
use abide_store::SqlStore;
use tempfile::TempDir;

use crate::commits::*;

/// Names the small disk, once the test has started itself again in a mount namespace of its own.
const DISK: &str = "ABIDE_TEST_DISK";

#[tokio::test]
#[ignore = "needs `unshare` and user namespaces"]
async fn a_full_disk_takes_a_stop_and_nothing_else() {
    let Some(disk) = std::env::var_os(DISK) else { return run_on_a_small_disk() };
    let (path, filler) = (Path::new(&disk).join("store.db"), Path::new(&disk).join("filler"));
    let store = SqlStore::open(&path).unwrap();
    write(&store, [first("a")]).await;
    assert_eq!(std::fs::write(&filler, vec![1; 8 << 20]).unwrap_err().kind(), std::io::ErrorKind::StorageFull);

    let refused = store.append(next("a", 1, &["work"])).await;
    assert!(matches!(&refused, Err(StoreError::Failed(why)) if why.contains("full")), "{refused:?}");
    assert_eq!(store.append(with_status(next("a", 1, &["stop"]), Status::Stopping)).await, Ok(()));
    assert_eq!(view(&store, "a").await.state.status, Status::Stopping);

    let reserve = path.with_extension("reserve");
    assert!(!reserve.exists());
    std::fs::remove_file(filler).unwrap();
    let _next = SqlStore::open(&path).unwrap();
    assert!(reserve.exists(), "the next start keeps the room again");
}

fn run_on_a_small_disk() {
    let disk = TempDir::new().expect("a scratch folder");
    let script = format!(r#"mount -t tmpfs -o size=4m small "${DISK}" && exec "$0" --ignored full_disk::"#);
    let mut command = Command::new("unshare");
    command.args(["--map-root-user", "--mount", "sh", "-c", &script]).env(DISK, disk.path());
    let output = command.arg(std::env::current_exe().expect("this test's binary")).output().expect("unshare runs");
    let said = String::from_utf8_lossy(&output.stdout) + String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success() && said.contains("1 passed"), "{said}");
}

use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::process::{Child, Command, Stdio};
use std::{fs, thread};

use abide_keeper::{Claim, MODE, Site};

use crate::rig::{Rig, exit, held};

tests![
    of_many_keepers_one_wins,
    a_void_races_a_keeper_and_the_claim_tells_the_truth,
    a_late_keeper_finds_its_claim_void,
    a_keeper_whose_folder_was_cleared_never_runs,
    a_truncated_order_runs_nothing,
    files_are_private_and_hold_nothing_of_the_order,
    a_site_keeps_its_id_until_it_is_removed,
    a_name_cannot_leave_the_site,
];

fn of_many_keepers_one_wins() {
    let rig = Rig::new();
    let winners = thread::scope(|scope| {
        let launches = [(); 8].map(|()| scope.spawn(|| rig.folder().launch(&rig.order("echo ran >> effects"))));
        launches.into_iter().filter_map(|launch| launch.join().unwrap().ok()).count()
    });
    exit(&held(&rig.folder()));
    assert_eq!((winners, rig.line("effects").as_str()), (1, "ran"));
}

fn a_void_races_a_keeper_and_the_claim_tells_the_truth() {
    let rig = Rig::new();
    for round in 0..40 {
        let folder = rig.site.folder("job", &format!("c{round}-1")).unwrap();
        let (launched, claim) = thread::scope(|scope| {
            let launch = scope.spawn(|| folder.launch(&rig.order(&format!("touch ran{round}"))));
            // The keeper makes its FIFO just before it claims.
            while !folder.path().join("end").exists() && !launch.is_finished() {
                thread::yield_now();
            }
            let claim = folder.void().unwrap();
            (launch.join().unwrap().is_ok(), claim)
        });
        let held = if let Claim::Held(keeper) = claim { Some(exit(&keeper)) } else { None };
        assert_eq!([launched, rig.path(&format!("ran{round}")).exists()], [held.is_some(); 2]);
    }
}

/// A keeper that is waiting for its order.
fn late_keeper(rig: &Rig) -> Child {
    fs::create_dir_all(rig.folder().path()).unwrap();
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.arg(MODE).arg(rig.path("run").canonicalize().unwrap()).arg(rig.folder().path());
    command.env_clear().stdin(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
}

/// Sends an order without its last `cut_bytes`, and returns the keeper's report.
fn send_order(rig: &Rig, mut keeper: Child, cut_bytes: usize) -> String {
    let mut order = serde_json::to_value(rig.order("touch ran")).unwrap();
    order["version"] = 1.into();
    let order = order.to_string();
    keeper.stdin.take().unwrap().write_all(&order.as_bytes()[..order.len() - cut_bytes]).unwrap();
    String::from_utf8(keeper.wait_with_output().unwrap().stderr).unwrap()
}

fn a_late_keeper_finds_its_claim_void() {
    let rig = Rig::new();
    let keeper = late_keeper(&rig);
    assert!(matches!(rig.folder().void(), Ok(Claim::Void)));
    assert!(send_order(&rig, keeper, 0).contains("already taken"));
    assert!(matches!(rig.folder().claim(), Ok(Claim::Void)) && !rig.path("ran").exists());
}

fn a_keeper_whose_folder_was_cleared_never_runs() {
    let rig = Rig::new();
    let keeper = late_keeper(&rig);
    rig.site.clear("job").unwrap();
    assert!(send_order(&rig, keeper, 0).contains("No such file"));
    assert!(!rig.path("run/job").exists() && !rig.path("ran").exists());
}

fn a_truncated_order_runs_nothing() {
    let rig = Rig::new();
    assert!(send_order(&rig, late_keeper(&rig), 1).contains("order is not usable"));
    assert!(matches!(rig.folder().claim(), Ok(Claim::Missing)) && !rig.path("ran").exists());
    send_order(&rig, late_keeper(&rig), 0);
    exit(&held(&rig.folder()));
    assert!(rig.path("ran").exists());
}

fn files_are_private_and_hold_nothing_of_the_order() {
    let rig = Rig::new();
    let mut order = rig.order("true walrus");
    order.env.push(("KEY".into(), "walrus".into()));
    exit(&crate::rig::launch(&rig.folder(), &order));
    let files = fs::read_dir(rig.folder().path()).unwrap().map(|entry| entry.unwrap().path());
    for path in files.chain(["run", "run/site.json", "run/job", "run/job/c1-1"].map(|name| rig.path(name))) {
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o077, 0, "{path:?}");
        assert!(!path.is_file() || !String::from_utf8_lossy(&fs::read(&path).unwrap()).contains("walrus"));
    }
}

fn a_site_keeps_its_id_until_it_is_removed() {
    let rig = Rig::new();
    let id = rig.site.id().unwrap();
    assert_eq!(Site::open(&rig.path("run")).unwrap().id().unwrap(), id);
    fs::remove_dir_all(rig.path("run")).unwrap();
    assert_ne!(rig.site.id().unwrap(), id);
}

fn a_name_cannot_leave_the_site() {
    let rig = Rig::new();
    for name in ["", "..", "a/b"] {
        assert!(rig.site.clear(name).is_err() && rig.site.folder("job", name).is_err(), "{name}");
    }
}

use std::fs;

use abide_engine::ports::{Output, Tools};
use rustix::fs::{CWD, Mode, mkfifoat};
use serde_json::json;
use tokio_util::sync::CancellationToken;

use crate::rig::{HOME, Rig, finished};

tests![
    a_file_is_read_in_ranges,
    following_the_notes_reads_a_long_file_whole,
    a_huge_line_is_cut_and_can_be_passed,
    images_come_back_as_media,
    what_is_not_text_gets_an_error,
    a_tilde_is_the_home_folder,
    search_follows_gitignore_and_is_sorted,
    a_gitignore_above_the_repository_does_not_apply,
    search_is_bounded,
    a_kill_ends_reading,
];

async fn a_file_is_read_in_ranges(rig: &mut Rig) {
    rig.write("file", b"one\ntw\xff\nthree");
    assert_eq!(rig.ok("read_file", json!({"path": "file"})).await, "one\ntw\u{fffd}\nthree");
    assert_eq!(rig.ok("read_file", json!({"path": "file", "offset": 3, "limit": 1})).await, "three");
    let first = rig.ok("read_file", json!({"path": "file", "limit": 1})).await;
    assert_eq!(first, "one\n[Lines 1 to 1. The file goes on: continue with offset 2.]");
    rig.fails("read_file", json!({"path": "file", "offset": 1e30}), "it has 3 lines").await;
    rig.write("empty", "");
    assert!(rig.ok("read_file", json!({"path": "empty"})).await.contains("empty"));
}

async fn following_the_notes_reads_a_long_file_whole(rig: &mut Rig) {
    let content: String = (0..20_000).map(|number| format!("línea {number}\n")).collect();
    rig.write("file", &content);
    let (mut whole, mut offset) = (String::new(), Some(1_u64));
    while offset.is_some() {
        let part = rig.ok("read_file", json!({"path": "file", "offset": offset})).await;
        assert!(part.chars().count() <= Output::SHOWN_CHARS);
        whole += part.split('[').next().unwrap();
        offset = part.split_once("offset ").map(|(_, note)| note.trim_end_matches(".]").parse().unwrap());
    }
    assert!(whole == content);
}

async fn a_huge_line_is_cut_and_can_be_passed(rig: &mut Rig) {
    rig.write("file", "x".repeat(3_000_000) + "\nnext\n");
    let part = rig.ok("read_file", json!({"path": "file"})).await;
    assert!(part.len() <= Output::SHOWN_CHARS && part.contains("Line 1 is cut") && part.contains("offset 2"));
    assert_eq!(rig.ok("read_file", json!({"path": "file", "offset": 2})).await, "next\n");
}

/// The signature and header chunk, which is all that is looked at.
fn png(width: u32) -> Vec<u8> {
    [b"\x89PNG\r\n\x1a\n\0\0\0\x0dIHDR".as_slice(), &width.to_be_bytes(), &[0, 0, 0, 2, 8, 2, 0, 0, 0]].concat()
}

async fn images_come_back_as_media(rig: &mut Rig) {
    let gif = b"GIF89a\x03\0\x02\0\0\0\0;".to_vec();
    let jpeg = b"\xff\xd8\xff\xc0\0\x0b\x08\0\x02\0\x03\x01\x01\x11\0\xff\xd9".to_vec();
    let webp = b"RIFF\x16\0\0\0WEBPVP8X\x0a\0\0\0\0\0\0\0\x02\0\0\x01\0\0".to_vec();
    for (bytes, media_type) in [(png(3), "image/png"), (gif, "image/gif"), (jpeg, "image/jpeg"), (webp, "image/webp")] {
        rig.write("picture", &bytes);
        let output = rig.call("read_file", json!({"path": "picture"})).await;
        assert!(output.text.contains("3x2"), "{output:?}");
        assert_eq!((output.media[0].media_type.as_str(), &output.media[0].bytes[..]), (media_type, &bytes[..]));
    }
    let heavy = [png(3), vec![0; 4_000_000]].concat();
    for (bytes, saying) in [(png(8001), "8000 pixels"), (heavy, "smaller copy"), (png(3)[..18].to_vec(), "damaged")] {
        rig.write("picture", bytes);
        rig.fails("read_file", json!({"path": "picture"}), saying).await;
    }
}

async fn what_is_not_text_gets_an_error(rig: &mut Rig) {
    rig.write("binary", b"\x7fELF\0\0");
    mkfifoat(CWD, rig.path("fifo"), Mode::RWXU).unwrap();
    for (path, saying) in [("binary", "is binary"), (".", "a folder"), ("fifo", "FIFO"), ("none", "No such file")] {
        rig.fails("read_file", json!({"path": path}), saying).await;
    }
    rig.fails("search", json!({"pattern": "a", "path": "fifo"}), "FIFO").await;
    rig.fails("write_file", json!({"path": "fifo", "content": ""}), "FIFO").await;
    assert_eq!(rig.ok("search", json!({"pattern": "ELF"})).await, "[No matches.]");
}

async fn a_tilde_is_the_home_folder(rig: &mut Rig) {
    let attempt = rig.prepare("write_file", json!({"path": "~/notes", "content": ""})).await.unwrap();
    assert_eq!(serde_json::to_value(attempt.intent).unwrap()["path"], format!("{HOME}/notes"));
}

async fn search_follows_gitignore_and_is_sorted(rig: &mut Rig) {
    rig.write(".gitignore", "built.rs\n");
    for name in ["z.rs", "src/b.rs", "src/a.txt", "src/built.rs", ".hidden", "vendor/.git/config"] {
        rig.write(name, "first\r\nWalrus\r\nwalruses\n");
    }
    let found = |names: &[&str]| names.iter().map(|name| format!("{name}:2:Walrus\n")).collect::<String>();
    let all = rig.ok("search", json!({"pattern": "^walrus$", "ignore_case": true})).await;
    assert_eq!(all, found(&[".hidden", "src/a.txt", "src/b.rs", "z.rs"]));
    for (arguments, names) in [
        (json!({"pattern": "Wal", "glob": "*.rs"}), ["src/b.rs", "z.rs"].as_slice()),
        (json!({"pattern": "Wal", "glob": "src/**/*.rs"}), &["src/b.rs"]),
        (json!({"pattern": "Wal", "path": "src"}), &["src/a.txt", "src/b.rs"]),
        (json!({"pattern": "Wal", "path": "src/built.rs"}), &["src/built.rs"]),
    ] {
        assert_eq!(rig.ok("search", arguments).await, found(names));
    }
    rig.fails("search", json!({"pattern": "("}), "`pattern`").await;
    rig.fails("search", json!({"pattern": "a", "glob": "{"}), "`glob`").await;
    rig.fails("search", json!({"pattern": "a", "path": "none"}), "No such file").await;
}

async fn a_gitignore_above_the_repository_does_not_apply(rig: &mut Rig) {
    rig.write("../.gitignore", "*\n");
    fs::create_dir(rig.path(".git")).unwrap();
    rig.write("file", "walrus");
    assert_eq!(rig.ok("search", json!({"pattern": "walrus"})).await, "file:1:walrus\n");
}

async fn search_is_bounded(rig: &mut Rig) {
    rig.write("many", "seal\n".repeat(1000));
    let many = rig.ok("search", json!({"pattern": "seal"})).await;
    assert!(many.lines().count() == 201 && many.contains("more matches"));

    rig.write("wide", format!("{0}walrus{0}\n", "x".repeat(2000)).repeat(150));
    let wide = rig.ok("search", json!({"pattern": "walrus"})).await;
    assert!(wide.len() <= Output::SHOWN_CHARS && wide.contains("xwalrusx") && wide.contains("more matches"));

    rig.write("endless", "x".repeat(17 << 20));
    assert!(
        rig.ok("search", json!({"pattern": "otter"})).await.contains("1 path could not be searched, such as endless")
    );
}

async fn a_kill_ends_reading(rig: &mut Rig) {
    rig.write("file", "walrus");
    let kill = CancellationToken::new();
    kill.cancel();
    for (tool, arguments) in [("read_file", json!({"path": "file"})), ("search", json!({"pattern": "w"}))] {
        let attempt = rig.prepare(tool, arguments).await.unwrap();
        assert!(finished(rig.tools.run(&attempt, kill.clone()).await).text.contains("stopped"));
    }
}

//! Tables of calls with their judgement. Nothing here is run.

mod limits;
mod rules;
mod shell;
mod vendors;

use std::fs;
use std::os::unix::fs::symlink;

use abide_core::Judgement;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{Places, Rules, judge_in};

/// A machine in a scratch folder, which `@ROOT` stands for. Its project is in its temporary folder, as many are.
struct Machine {
    root: TempDir,
    rules: Rules,
}

impl Machine {
    fn new() -> Self {
        let root = TempDir::new().unwrap();
        let at = |path| root.path().join(path);
        for folder in ["tmp/work/project/src", "tmp/work/project/py/.env", "home/.ssh", "other"] {
            fs::create_dir_all(at(folder)).unwrap();
        }
        for file in ["tmp/work/project/.env", "tmp/work/project/tls.key", "home/.ssh/id_ed25519"] {
            fs::write(at(file), "dummy").unwrap();
        }
        symlink(at("other"), at("tmp/work/project/out")).unwrap();
        symlink(at("other/missing"), at("tmp/work/project/dangling")).unwrap();
        symlink(at("home/.ssh/id_ed25519"), at("tmp/work/project/innocent")).unwrap();
        symlink("loop", at("tmp/work/project/loop")).unwrap();
        symlink("work/project", at("tmp/link")).unwrap();
        Self { root, rules: Rules::default() }
    }

    fn with(allow: &[&str], ask: &[&str], deny: &[&str]) -> Self {
        Self { rules: parse(allow, ask, deny).unwrap(), ..Self::new() }
    }

    fn call(&self, tool: &str, arguments: &Value) -> Judgement {
        let root = self.root.path();
        let places = Places::new(&root.join("tmp/link"), &root.join("home"), &[root.join("tmp")]);
        judge_in(places, tool, arguments, self.rules.clone())
    }

    /// A row is a shell command, or `TOOL: PATH`.
    fn judge(&self, row: &str) -> Judgement {
        let root = self.root.path().to_str().unwrap();
        let row = row.replace("/tmp", "@ROOT/tmp").replace("@ROOT", root);
        match row
            .split_once(':')
            .filter(|(tool, _)| tool.chars().all(|c| c.is_ascii_lowercase() || c == '_') && tool.len() > 3)
        {
            Some((tool, path)) => self.call(tool, &json!({"path": path.trim()})),
            None => self.call("shell", &json!({"command": row})),
        }
    }

    /// `wanted` is the judgement's name, or words from its reason.
    #[track_caller]
    fn check(&self, wanted: &str, rows: &[&str]) {
        let wrong = rows.iter().filter_map(|row| {
            let judgement = self.judge(row);
            let right = match &judgement {
                Judgement::Ordinary => wanted == "Ordinary",
                Judgement::Allowed => wanted == "Allowed",
                Judgement::Sensitive(why) => why.contains(wanted),
                Judgement::Denied(_) => wanted == "Denied",
            };
            (!right).then(|| format!("{:?} is {judgement:?}", row.chars().take(200).collect::<String>()))
        });
        let wrong: Vec<_> = wrong.collect();
        assert!(wrong.is_empty(), "wanted {wanted:?}, but\n{}", wrong.join("\n"));
    }
}

fn parse(allow: &[&str], ask: &[&str], deny: &[&str]) -> Result<Rules, String> {
    let owned = |rules: &[&str]| rules.iter().map(ToString::to_string).collect::<Vec<_>>();
    Rules::new(&owned(allow), &owned(ask), &owned(deny))
}

#[test]
fn file_tools_are_judged_by_where_the_path_leads() {
    let machine = Machine::new();
    machine.check(
        "Ordinary",
        &[
            "read_file: src/main.rs",
            "read_file: /etc/hosts",
            "read_file: .env.example",
            "read_file: ~/.ssh/id_ed25519.pub",
            "read_file: loop",
            "search:",
            "search: ~/notes",
            "write_file: new/folder/file",
            "write_file: /tmp/scratch",
            "write_file: src/.env",
            "edit_file: /tmp/work/project/src/../a",
            "write_file: /dev/null",
        ],
    );
    machine.check(
        "touches credentials",
        &[
            "read_file: ~/.ssh/id_ed25519",
            "read_file: .env",
            "read_file: api/.env.production",
            "read_file: ~/.aws/credentials",
            "read_file: innocent",
            "read_file: tls.key",
            "read_file: ~/.npmrc",
            "search: ~/.ssh",
            "edit_file: .env",
            "write_file: ~/.ssh/authorized_keys",
        ],
    );
    machine.check(
        "outside the project",
        &[
            "write_file: ~/.bashrc",
            "edit_file: /etc/hosts",
            "write_file: ../../../other/a",
            "write_file: out/new/a",
            "write_file: dangling",
            "write_file: out/../a",
            "write_file: missing/../out/a",
        ],
    );
}

#[test]
fn a_home_in_a_temporary_folder_is_still_outside_the_project() {
    let root = TempDir::new().unwrap();
    let judge = |command: &str| {
        let places = Places::new(&root.path().join("project"), &root.path().join("home"), &[root.path().into()]);
        judge_in(places, "shell", &json!({"command": command}), Rules::default())
    };
    assert_eq!(judge("echo a > ../scratch; rm ../scratch"), Judgement::Ordinary);
    for command in ["echo a > ~/.bashrc", "rm ~/a", "rm -r ../h*"] {
        assert!(matches!(judge(command), Judgement::Sensitive(_)), "{command}");
    }
}

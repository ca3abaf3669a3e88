//! The `workspace` toolset, on a mounted folder that the tests also use as a person would.

mod crashes;
mod encodings;
mod files;
mod git;
mod handoff;
mod path_limits;
mod sandbox;
mod search;

use std::{fs, path::PathBuf, process::Command};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::{Firm, Mcp};

struct Office {
    firm: Firm,
    sam: Mcp,
    /// The shared workspace, which is the default one. It is mounted through a link.
    root: PathBuf,
    /// The folder that holds it.
    outside: TempDir,
}

impl Office {
    async fn open() -> Self {
        let outside = TempDir::new().unwrap();
        let (root, link) = (outside.path().join("notes"), outside.path().join("mount"));
        fs::create_dir(&root).unwrap();
        std::os::unix::fs::symlink(&root, &link).unwrap();
        let firm = Firm::with_settings(&format!(
            "[workspace]\ndefault = 'shared'\nroots.shared = '{}'",
            link.display()
        ))
        .await;
        Self { sam: firm.person("sam", "assistant").await, firm, root, outside }
    }

    fn put(&self, path: &str, content: impl AsRef<[u8]>) {
        let path = self.root.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    fn get(&self, path: &str) -> String {
        fs::read_to_string(self.root.join(path)).unwrap()
    }

    fn link(&self, path: &str, target: impl AsRef<std::path::Path>) {
        std::os::unix::fs::symlink(target, self.root.join(path)).unwrap();
    }

    /// Gives the new version.
    async fn write(&self, filename: &str, content: &str) -> Value {
        self.sam.call("write_file", json!({ "filename": filename, "content": content })).await["version"].take()
    }

    /// Runs the `git` program there, and gives all that it printed.
    fn git(&self, arguments: &str) -> String {
        let output = Command::new("git")
            .args(["-c", "user.name=Person", "-c", "user.email=person@firm.example"])
            .args(arguments.split(' '))
            .current_dir(&self.root)
            .env("GIT_CONFIG_GLOBAL", "/dev/null")
            .output()
            .expect("these tests need the git program");
        let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert!(output.status.success(), "git {arguments}: {text}");
        text.trim_end().to_owned()
    }
}

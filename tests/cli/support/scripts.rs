//! Shell scripts as agents and servers, and what they and mcpops leave behind.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

use super::{Guard, MCPOPS, Process, Sandbox, wait_for};

/// A server that answers each line with an empty result for id 1, and keeps what it was sent in `received`.
pub const ANSWERING: &str =
    r#"while read -r line; do echo "$line" >>received; echo '{"jsonrpc":"2.0","id":1,"result":{"content":[]}}'; done"#;

/// A `tools/call` line. The id is JSON text.
pub fn call_line(id: impl std::fmt::Display, tool: &str) -> String {
    format!(r#"{{"jsonrpc":"2.0","id":{id},"method":"tools/call","params":{{"name":"{tool}","arguments":{{}}}}}}"#)
        + "\n"
}

impl Sandbox {
    /// A script in which `$0` is mcpops.
    pub fn script(&self, script: &str) -> Command {
        self.program(&["sh", "-c", script, MCPOPS])
    }

    /// `mcpops ARGS -- SCRIPT`.
    pub fn around_script(&self, args: &[&str], script: &str) -> Command {
        self.around(args, &["sh", "-c", script, MCPOPS])
    }

    /// Starts the script as the agent of a session.
    pub fn supervise(&self, id: &str, script: &str) -> Guard {
        Guard::spawn(&mut self.around_script(&["run", "--session", id], script))
    }

    /// A file in the working directory, once it ends with a whole line.
    #[track_caller]
    pub fn written(&self, name: &str) -> String {
        wait_for(name, || fs::read_to_string(self.work().join(name)).ok().filter(|text| text.ends_with('\n')))
    }

    /// The process whose pid a script wrote to this file.
    #[track_caller]
    pub fn process_in(&self, name: &str) -> Process {
        Process::of(self.written(name).trim().parse().unwrap())
    }

    /// Waits until a supervisor or a tap has saved the process as a descendant. A list that is still being written has
    /// another name, and is lost with its writer.
    #[track_caller]
    pub fn wait_until_listed(&self, process: Process) {
        wait_for("its record", || {
            let files = fs::read_dir(self.state().join("processes")).ok()?.flatten().map(|entry| entry.path());
            let saved = files.filter(|path| path.extension().is_some_and(|extension| extension == "json"));
            let mut lists = saved.filter_map(|path| fs::read_to_string(path).ok());
            lists.find(|list| list.contains(&format!(r#""pid":{},"#, process.pid)))
        });
    }

    /// The entries that `tail --json` has for a session so far.
    #[track_caller]
    pub fn traffic(&self, id: &str) -> Vec<Value> {
        let lines = self.run(&["tail", id, "--no-follow", "--json"]).success().stdout;
        lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// Those of its entries that have this tool, method or sort of note as their name.
    #[track_caller]
    pub fn traffic_named(&self, id: &str, name: &str) -> Vec<Value> {
        self.traffic(id).into_iter().filter(|entry| entry["name"] == name).collect()
    }

    /// Writes a self-signed `cert` for 127.0.0.1, and its `key`, in the home folder.
    pub fn certify(&self) -> PathBuf {
        let certify = "cd; openssl req -x509 -newkey rsa:2048 -nodes -keyout key -out cert -subj /CN=test \
                       -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE";
        assert!(self.script(certify).output().unwrap().status.success());
        self.home().join("cert")
    }

    /// The text of every file in the state directory.
    pub fn stored_text(&self) -> String {
        let read = |path: &Path| String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned();
        walkdir::WalkDir::new(self.state()).into_iter().flatten().map(|entry| read(entry.path())).collect()
    }
}

#[track_caller]
pub fn assert_mentions(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is missing from:\n{text}");
    }
}

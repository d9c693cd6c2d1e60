//! A scripted agent's transcript, in the form of Claude Code's. It holds only the prompt and the answer.

use std::io;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::domain::id::Fingerprint;
use crate::domain::time::Time;
use crate::store::{files, lines};

pub struct Transcript {
    /// The conversation's id.
    pub id: String,
    pub host_folder: PathBuf,
    pub path: PathBuf,
    pub work: PathBuf,
}

impl Transcript {
    pub fn new(home: &Path, work: &Path, seed: Fingerprint) -> Transcript {
        let id = format!("{:08x}-0000-4000-8000-{:012x}", seed.0 >> 32, seed.0 as u32);
        let host_folder = home.join(".claude");
        let project = work.to_string_lossy().replace(|c: char| !c.is_ascii_alphanumeric(), "-");
        let path = host_folder.join("projects").join(project).join(format!("{id}.jsonl"));
        Transcript { id, host_folder, path, work: work.to_owned() }
    }

    pub fn prompt(&self, task: &str, at: Time) -> io::Result<()> {
        self.append("user", json!({"role": "user", "content": task}), at)
    }

    pub fn answer(&self, text: &str, at: Time) -> io::Result<()> {
        let content = json!([{"type": "text", "text": text}]);
        self.append("assistant", json!({"role": "assistant", "content": content, "stop_reason": "end_turn"}), at)
    }

    fn append(&self, kind: &str, message: Value, at: Time) -> io::Result<()> {
        let Transcript { id, work, path, .. } = self;
        let (uuid, timestamp) = (format!("{id}-{kind}"), at.rfc3339());
        let row = json!({"type": kind, "uuid": uuid, "sessionId": id, "cwd": work, "timestamp": timestamp, "message": message});
        let file = files::open_append(path)?;
        lines::append(&file, &row, &mut Vec::new())?;
        file.set_modified(at.utc().into())
    }
}

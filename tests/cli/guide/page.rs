//! The commands on a page of the guide.
//!
//! In a `console` block, each line that starts with `$ ` is a command, and the lines under it are its output. A `sh`
//! block is pasted whole, and prints nothing. `scripts/guide_pictures.py` reads the pages in the same way.

use std::fs;
use std::path::Path;

/// How a `sh` block starts that cannot be run in the demo shell.
pub const NOT_RUN: &str = "# With a real agent";
/// The indent of a line of output that goes on from the line above.
const WRAPPED: &str = "\n        ";

pub struct Page {
    pub name: String,
    pub text: String,
}

pub struct Step {
    pub command: String,
    /// The output that the page shows.
    pub shown: Vec<String>,
}

impl Page {
    /// In reading order.
    pub fn all() -> Vec<Page> {
        let entries = fs::read_dir(Path::new(super::PROJECT).join("docs/guide")).unwrap();
        let mut paths = Vec::from_iter(entries.map(|entry| entry.unwrap().path()));
        paths.retain(|path| path.extension().is_some_and(|end| end == "md"));
        paths.sort();
        let read = |path: &Path| Page { name: path.display().to_string(), text: fs::read_to_string(path).unwrap() };
        paths.iter().map(|path| read(path)).collect()
    }

    pub fn steps(&self) -> Vec<Step> {
        let mut steps = Vec::new();
        for block in self.text.split("```").skip(1).step_by(2) {
            match block.split_once('\n').unwrap() {
                ("console", lines) => {
                    for line in lines.replace(WRAPPED, " ").lines() {
                        match line.strip_prefix("$ ") {
                            Some(command) => steps.push(Step { command: command.to_owned(), shown: Vec::new() }),
                            None => steps.last_mut().unwrap().shown.push(line.to_owned()),
                        }
                    }
                }
                ("sh", script) if script.starts_with(NOT_RUN) => {}
                ("sh", script) => steps.push(Step { command: script.trim_end().to_owned(), shown: Vec::new() }),
                // The manual's own test loads these as configs.
                ("toml", _) => {}
                (language, _) => panic!("{}: a block of `{language}` would not be checked", self.name),
            }
        }
        steps
    }
}

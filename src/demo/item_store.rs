//! A scripted server's items. They live in a file of `[key, text]` lines, shared by every process of that server.

use std::collections::HashMap;
use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::path::PathBuf;

use anyhow::Result;

pub struct ItemStore {
    path: PathBuf,
    unread: Option<BufReader<File>>,
    line: String,
    items: HashMap<String, String>,
}

impl ItemStore {
    pub fn at(path: PathBuf) -> ItemStore {
        ItemStore { path, unread: None, line: String::new(), items: HashMap::new() }
    }

    pub fn get(&mut self, key: &str) -> Result<Option<String>> {
        self.unread = self.unread.take().or_else(|| File::open(&self.path).ok().map(BufReader::new));
        while let Some(unread) = &mut self.unread
            && unread.read_line(&mut self.line)? > 0
            && self.line.ends_with('\n')
        {
            let (key, text) = serde_json::from_str(&std::mem::take(&mut self.line))?;
            self.items.insert(key, text);
        }
        Ok(self.items.get(key).cloned())
    }

    pub fn put(&self, key: &str, text: &str) -> Result<()> {
        let line = serde_json::to_string(&[key, text])? + "\n";
        Ok(File::options().create(true).append(true).open(&self.path)?.write_all(line.as_bytes())?)
    }
}

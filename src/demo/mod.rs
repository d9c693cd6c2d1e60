//! `mcpops demo` and its scripted agents, MCP servers and model API, which the tests reuse. They are real
//! processes, and reach the rest of mcpops only through its command line. Only the earlier runs are written directly.

pub mod agent;
mod directory;
mod item_store;
pub mod model_api;
mod past;
mod runtime;
mod scenario;
pub mod server;
pub mod shell;
pub mod stage;
mod transcript;

use std::ffi::OsString;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result};

/// The named variables that are set in this process, with their values.
fn inherited(names: &[&'static str]) -> impl Iterator<Item = (&'static str, OsString)> {
    names.iter().filter_map(|name| Some((*name, std::env::var_os(name)?)))
}

/// Writes a file, creating its directory if needed.
fn write_file(path: &Path, text: &str) -> Result<()> {
    let directory = path.parent().map_or(Ok(()), fs::create_dir_all);
    directory.and_then(|()| fs::write(path, text)).with_context(|| format!("cannot write {}", path.display()))
}

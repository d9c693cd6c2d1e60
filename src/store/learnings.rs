//! What past incidents have taught about each tool, in files that people may edit and that briefs quote.

use std::collections::BTreeSet;
use std::fs;
use std::io::{self, Write};
use std::path::PathBuf;

use super::{Context, clock, files};
use crate::domain::event::ToolRef;
use crate::domain::id::SessionId;
use crate::domain::text::{prefix, printable};
use crate::wire::encoding;

const MAX_QUOTED: usize = 3;
const MAX_QUOTED_BYTES: usize = 400;

/// The file of a server or tool. Names come from outside, so they are sanitized like a session id.
fn path(context: &Context, server: &str, tool: Option<&str>) -> PathBuf {
    let file = SessionId::derived(tool.unwrap_or("_server"), ".md");
    context.learnings_dir().join(SessionId::derived(server, "").as_str()).join(file.as_str())
}

/// Adds a lesson, unless the file already holds it.
pub fn add(context: &Context, server: &str, tool: Option<&str>, lesson: &str) -> io::Result<()> {
    let (path, lesson) = (path(context, server, tool), printable(lesson));
    let known = fs::read_to_string(&path).unwrap_or_default();
    if known.lines().any(|line| line.ends_with(lesson.as_ref())) {
        return Ok(());
    }
    let heading = if known.is_empty() { format!("# {server}/{}\n\n", tool.unwrap_or("*")) } else { String::new() };
    let line = format!("{heading}- {}: {lesson}\n", clock::now().utc().format("%Y-%m-%d"));
    files::open_append(&path)?.write_all(line.as_bytes())
}

/// The latest few lessons for each of these tools and their servers.
pub fn about(context: &Context, tools: &BTreeSet<ToolRef>) -> Vec<String> {
    let servers: BTreeSet<&str> = tools.iter().map(|tool| tool.server.as_str()).collect();
    let subjects = servers
        .into_iter()
        .map(|server| (server, None))
        .chain(tools.iter().map(|tool| (tool.server.as_str(), Some(tool.tool.as_str()))));
    let lessons = subjects.flat_map(|(server, tool)| {
        let text = encoding::decode(&fs::read(path(context, server, tool)).unwrap_or_default());
        let latest = text.lines().rev().filter_map(|line| line.strip_prefix("- ")).take(MAX_QUOTED);
        latest
            .map(|lesson| format!("{server}/{}, {}", tool.unwrap_or("*"), prefix(lesson, MAX_QUOTED_BYTES)))
            .collect::<Vec<_>>()
    });
    lessons.collect()
}

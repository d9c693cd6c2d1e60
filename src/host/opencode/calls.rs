//! The tool calls among the parts of OpenCode's messages.

use std::path::{Path, PathBuf};

use super::reader::{Progress, Row};
use super::{OpenCode, PROJECT_CONFIGS};
use crate::config::bounded::read_settings;
use crate::domain::time::Time;
use crate::host::Host;
use crate::host::config::syntax;
use crate::host::folders::project_folders;
use crate::host::rows::{self, Answered, Rows, is};
use crate::wire::encoding;
use crate::wire::json::Json;

/// The built-in tools that change nothing outside the conversation, and so are no writes.
const READ_ONLY_TOOLS: &[&str] = &[
    "read",
    "glob",
    "grep",
    "list",
    "lsp",
    "webfetch",
    "websearch",
    "codesearch",
    "task",
    "skill",
    "question",
    "todoread",
    "todowrite",
    "invalid",
    "plan_enter",
    "plan_exit",
    "list_mcp_resources",
    "list_mcp_resource_templates",
    "read_mcp_resource",
];

#[derive(Default)]
pub struct Calls {
    /// The names of the configured MCP servers, which are read when a call first needs them.
    servers: Option<Vec<String>>,
}

impl Calls {
    /// Reads a part of a conversation in `folder`. `None` if it cannot be read.
    pub fn read(&mut self, row: &Row<'_>, folder: &Path, out: &mut Rows<'_>) -> Option<Progress> {
        let [kind, name, state] = row.data.pick(["type", "tool", "state"]);
        if !is(kind, "tool") {
            return Some(Progress::Done);
        }
        let [status, input, output, error, metadata, time, attachments] =
            state?.pick(["status", "input", "output", "error", "metadata", "time", "attachments"]);
        if !(is(status, "completed") || is(status, "error")) {
            return Some(Progress::Open);
        }
        let moment = |key| time.and_then(|time| time.get(key)?.number()).map_or(row.updated, Time);
        let (name, at) = (name?.text()?, moment("end"));
        if row.is_copy(at) {
            return Some(Progress::Done);
        }
        let asked = match self.server_and_tool(&name, folder) {
            Some((server, tool)) => out.ask(row.key, server, tool, input),
            None => out.ask_builtin(row.key, &name, input, READ_ONLY_TOOLS),
        };
        if is(error, "Tool execution aborted") {
            out.cancel(at, asked);
            return Some(Progress::Done);
        }
        let result = error.filter(|_| is(status, "error")).or(output).unwrap_or(Json::unchecked(b"\"\""));
        // A command that fails still completes, and so does `invalid`, which stands for a tool that does not exist.
        let exit_status = metadata.and_then(|metadata| metadata.get("exit")?.number::<i64>());
        let has_failed = is(status, "error") || name == "invalid" || name == "bash" && exit_status.unwrap_or(0) != 0;
        let images =
            attachments.into_iter().flat_map(Json::elements).filter_map(|file| rows::data_url(file.get("url")?));
        let answered = Answered {
            result,
            failure: has_failed.then(|| rows::words(result)),
            micros: at.since(moment("start")).as_micros() as u64,
            images: images.collect(),
        };
        out.answer(at, asked, answered);
        Some(Progress::Done)
    }

    /// Splits an MCP tool's name, `SERVER_TOOL`. `None` for a built-in tool. Both halves may have a `_`, so the longest
    /// configured name is taken. A server that has left the config is taken to have none.
    fn server_and_tool<'a>(&'a mut self, name: &'a str, folder: &Path) -> Option<(&'a str, &'a str)> {
        let guess = name.split_once('_').filter(|_| name != "apply_patch" && !READ_ONLY_TOOLS.contains(&name))?;
        let servers = self.servers.get_or_insert_with(|| configured_servers(folder)).iter();
        let matches = servers.filter_map(|server| {
            let spelled = server.replace(|c: char| !(c.is_ascii_alphanumeric() || c == '-'), "_");
            Some((server.as_str(), name.strip_prefix(&spelled)?.strip_prefix('_')?))
        });
        Some(matches.min_by_key(|(_, tool)| tool.len()).unwrap_or(guess))
    }
}

fn configured_servers(folder: &Path) -> Vec<String> {
    let of_project = project_folders(folder).into_iter().flat_map(|folder| PROJECT_CONFIGS.map(|it| folder.join(it)));
    let names_in = |path: PathBuf| -> Option<Vec<String>> {
        // Opening a pipe would wait for ever.
        let bytes = path.is_file().then(|| read_settings(&path))?.ok()?;
        let root = syntax::parse(&encoding::decode(&bytes), OpenCode.syntax()).ok()?;
        Some(root.get("mcp")?.members().iter().map(|server| server.key.clone()).collect())
    };
    OpenCode.user_configs().into_iter().chain(of_project).filter_map(names_in).flatten().collect()
}

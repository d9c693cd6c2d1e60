//! OpenCode. Its conversations are in the tables `session`, `message` and `part` of one SQLite database. A sub-agent
//! is a session that names its parent.

mod calls;
mod dialogue;
mod identity;
mod reader;

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::ensure;
use rusqlite::Connection;

use super::config::syntax::Syntax;
use super::folders::{below_home, folder_in};
use super::interface::{Database, DatabaseReader, Host, Listed};
use crate::domain::event::Link;
use crate::domain::id::SessionId;
use crate::domain::time::Time;
use crate::process::Process;

const DATA_VARIABLE: &str = "XDG_DATA_HOME";
const PROJECT_CONFIGS: [&str; 4] =
    ["opencode.json", "opencode.jsonc", ".opencode/opencode.json", ".opencode/opencode.jsonc"];

/// Each session, with its latest change. A session's own time of change misses the steps of a turn, and the last
/// message may be a prompt that waits behind the one in progress.
const SESSIONS: &str = "
    SELECT id, parent_id, time_created, max(time_updated, ifnull((
        SELECT max(time_updated) FROM (
            SELECT time_updated FROM message WHERE session_id = session.id ORDER BY time_created DESC LIMIT 3)), 0))
    FROM session";
/// Whether responses are in the table that later versions use in place of `message`.
const HAS_NEWER_ROWS: &str = "
    SELECT EXISTS (SELECT 1 FROM session_message WHERE type = 'assistant') AND NOT EXISTS (SELECT 1 FROM message)";

pub struct OpenCode;

impl Host for OpenCode {
    fn name(&self) -> &'static str {
        "opencode"
    }

    fn title(&self) -> &'static str {
        "OpenCode"
    }

    fn package(&self) -> Option<&'static str> {
        Some("opencode-ai")
    }

    fn user_configs(&self) -> Vec<PathBuf> {
        let own = folder_in("XDG_CONFIG_HOME").or_else(|| below_home(".config")).map(|folder| folder.join("opencode"));
        let folders = [own.clone(), below_home(".opencode"), folder_in("OPENCODE_CONFIG_DIR")].into_iter().flatten();
        let files = folders.flat_map(|folder| ["opencode.json", "opencode.jsonc"].map(|name| folder.join(name)));
        own.map(|own| own.join("config.json")).into_iter().chain(files).chain(folder_in("OPENCODE_CONFIG")).collect()
    }

    fn project_configs(&self, is_home: bool) -> &'static [&'static str] {
        if is_home { &PROJECT_CONFIGS[..2] } else { &PROJECT_CONFIGS }
    }

    fn syntax(&self) -> Syntax {
        Syntax::JsonWithTrailingCommas
    }

    fn server_tables(&self) -> &'static [&'static [&'static str]] {
        &[&["mcp"]]
    }

    fn environment_key(&self) -> &'static str {
        "environment"
    }

    fn expands_variables(&self) -> bool {
        false
    }

    fn home_variable(&self) -> Option<&'static str> {
        Some(DATA_VARIABLE)
    }

    fn retrying_user_agents(&self) -> &'static [&'static str] {
        &["opencode/"]
    }

    fn transcript_has_errors(&self) -> bool {
        true
    }

    fn database(&self) -> Option<&'static dyn Database> {
        Some(&OpenCode)
    }
}

impl Database for OpenCode {
    fn path(&self) -> Option<PathBuf> {
        let folder = folder_in(DATA_VARIABLE).or_else(|| below_home(".local/share"))?.join("opencode");
        let name = std::env::var_os("OPENCODE_DB").filter(|name| !name.is_empty());
        Some(folder.join(name.as_ref().map_or(Path::new("opencode.db"), Path::new)))
    }

    fn conversations(&self, database: &Connection) -> anyhow::Result<Vec<Listed>> {
        // OpenCode creates its tables a moment after the file.
        if !database.prepare("SELECT 1 FROM sqlite_schema")?.exists([])? {
            return Ok(Vec::new());
        }
        let has_newer_rows = database.query_row(HAS_NEWER_ROWS, [], |row| row.get(0)).unwrap_or(false);
        ensure!(!has_newer_rows, "no such rows: its messages have left the table `message`");
        let mut query = database.prepare(SESSIONS)?;
        let sessions = query.query_map([], |row| Ok((row.get(0)?, (row.get(1)?, row.get(2)?, row.get(3)?))))?;
        let sessions: HashMap<String, (Option<String>, i64, i64)> = sessions.collect::<Result<_, _>>()?;
        let mut roots = HashMap::<&String, Time>::new();
        for (id, (_, _, modified)) in &sessions {
            let parent = |id: &&String| sessions[*id].0.as_ref().filter(|parent| sessions.contains_key(*parent));
            let root = std::iter::successors(Some(id), parent).take(sessions.len()).last().unwrap_or(id);
            let latest = roots.entry(root).or_default();
            *latest = Time(*modified).max(*latest);
        }
        let listed = |(id, modified): (&String, Time)| {
            Some(Listed { id: id.parse().ok()?, created: Time(sessions[id].1), modified })
        };
        Ok(roots.into_iter().filter_map(listed).collect())
    }

    fn reader(&self, conversation: &SessionId) -> Box<dyn DatabaseReader> {
        Box::new(reader::ConversationReader::new(conversation))
    }

    fn identify(&self, process: &Process) -> Option<Link> {
        let path = self.is_process(process).then(|| self.path())??;
        let conversation = identity::conversation_of(process, &path)?;
        Some(self.link(path, conversation))
    }

    fn delete_command(&self, conversation: &SessionId) -> String {
        format!("opencode session delete {conversation}")
    }
}

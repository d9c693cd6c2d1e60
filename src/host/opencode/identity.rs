//! Finds the conversation of an OpenCode process. Neither its MCP requests nor its database name the other, so the two
//! are matched by their folder, and only where no second match is possible.

use std::path::Path;

use parking_lot::Mutex;
use rusqlite::{Connection, params};

use super::OpenCode;
use super::reader::activity_after;
use crate::domain::event::hook::Activity;
use crate::domain::id::{ProcessId, SessionId};
use crate::host::{Host, database};
use crate::process::{self, Process};
use crate::wire::json::Json;

/// The conversations of a folder whose last message was written since a time, each with that message.
const LAST_MESSAGES: &str = "
    SELECT session.id, message.data FROM session JOIN message ON message.id = (
        SELECT id FROM message WHERE session_id = session.id ORDER BY time_created DESC, id DESC LIMIT 1)
    WHERE parent_id IS NULL AND directory = ?1 AND message.time_updated >= ?2";

/// The folder's one conversation that is in the middle of a turn, if no other OpenCode process works in that folder.
pub fn conversation_of(process: &Process, path: &Path) -> Option<SessionId> {
    /// The last match, which need not be checked against every process again.
    static MATCHED: Mutex<Option<(ProcessId, SessionId)>> = Mutex::new(None);

    let (folder, since) = (process::directory(process.id.pid)?, process::started_at(process.id));
    let busy = database::read(path, |database| busy_in(database, &folder, since.0)).ok()?;
    let [conversation] = <[SessionId; 1]>::try_from(busy).ok()?;
    let (found, mut matched) = (Some((process.id, conversation.clone())), MATCHED.lock());
    if *matched != found && has_neighbour(process, &folder) {
        return None;
    }
    *matched = found;
    Some(conversation)
}

fn busy_in(database: &Connection, folder: &Path, since: i64) -> anyhow::Result<Vec<SessionId>> {
    let mut query = database.prepare(LAST_MESSAGES)?;
    let rows = query.query_map(params![folder.to_string_lossy(), since], |row| Ok((row.get(0)?, row.get(1)?)))?;
    let rows: Vec<(String, String)> = rows.collect::<Result<_, _>>()?;
    let busy = rows.iter().filter(|(_, message)| activity_after(Json::unchecked(message.as_bytes())) != Activity::Idle);
    Ok(busy.filter_map(|(id, _)| id.parse().ok()).collect())
}

/// Whether another OpenCode works in the folder. A launcher and the program that it started are one.
fn has_neighbour(process: &Process, folder: &Path) -> bool {
    process::all().iter().any(|other| {
        let is_same = other.id == process.id || other.id.pid == process.parent || other.parent == process.id.pid;
        !is_same && OpenCode.is_process(other) && process::directory(other.id.pid).is_some_and(|it| it == folder)
    })
}

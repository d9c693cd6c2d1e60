//! Reads one conversation of OpenCode's, with its sub-agents. OpenCode updates a row in place until it is final, so each
//! row is read until then.

use std::collections::HashSet;

use rusqlite::{Connection, OptionalExtension};

use super::calls::Calls;
use super::dialogue::{self, unquoted};
use crate::domain::event::hook::Activity;
use crate::domain::event::usage::Tokens;
use crate::domain::id::{self, Fingerprint, SessionId};
use crate::domain::money::Usd;
use crate::domain::time::Time;
use crate::host::interface::DatabaseReader;
use crate::host::marks;
use crate::host::rows::{self, Failure, Rows, Usage, is};
use crate::wire::json::Json;
use crate::wire::usage::Billable;

const FAMILY: &str = "
    WITH RECURSIVE family(id) AS (
        SELECT ?1 UNION SELECT session.id FROM session JOIN family ON session.parent_id = family.id)";
const HEADER: &str = "SELECT directory, title, time_created FROM session WHERE id = ?1";
const PROMPTS: &str = "
    SELECT part.data FROM message JOIN part ON part.message_id = message.id
    WHERE message.session_id = ?1 AND CASE WHEN json_valid(message.data) THEN message.data ->> 'role' = 'user' END
    ORDER BY message.time_created, message.id, part.id";
const LAST_MESSAGE: &str =
    "SELECT data, time_updated FROM message WHERE session_id = ?1 ORDER BY time_created DESC, id DESC LIMIT 1";
/// How the title starts that a conversation has until it is named.
const DEFAULT_TITLE: &str = "New session - ";

pub struct ConversationReader {
    conversation: SessionId,
    /// The ids of the messages and parts that are final, and have been read.
    done: HashSet<Fingerprint>,
    has_prompt: bool,
    calls: Calls,
}

/// A row of `message` or `part`.
pub struct Row<'a> {
    pub key: Fingerprint,
    pub data: Json<'a>,
    pub updated: Time,
    /// When its conversation was created.
    pub origin: Time,
}

impl Row<'_> {
    /// Whether a fork copied the row, whose event ended at this time, from an older conversation.
    pub fn is_copy(&self, ended: Time) -> bool {
        ended < self.origin && self.origin <= self.updated
    }
}

/// What became of a row.
pub enum Progress {
    Done,
    /// OpenCode has yet to finish it.
    Open,
}

impl DatabaseReader for ConversationReader {
    fn read(&mut self, database: &Connection, out: &mut Rows<'_>) -> anyhow::Result<u64> {
        let id = self.conversation.as_str();
        let header = database.query_row(HEADER, [id], |row| Ok((row.get(0)?, row.get(1)?, row.get(2)?))).optional()?;
        let Some((folder, title, created)): Option<(String, String, i64)> = header else { return Ok(0) };
        out.directory.get_or_insert_with(|| folder.as_str().into());
        if !title.starts_with(DEFAULT_TITLE) {
            out.heading.named(&title);
        }
        if !self.has_prompt {
            self.has_prompt = read_prompt(database, id, out)?;
        }
        let last = database.query_row(LAST_MESSAGE, [id], |row| Ok((row.get(0)?, row.get(1)?))).optional()?;
        let last: Option<(String, i64)> = last;

        if let Some(said) = &mut out.dialogue {
            *said = dialogue::read(database, FAMILY, id)?;
        }
        let (mut unreadable, mut is_asking) = (0, false);
        for table in ["message", "part"] {
            let listing = format!(
                "{FAMILY} SELECT id, time_updated, session_id FROM {table} WHERE session_id IN family ORDER BY id"
            );
            let mut listing = database.prepare(&listing)?;
            let mut fetch = database.prepare(&format!("SELECT data FROM {table} WHERE id = ?1"))?;
            let mut listed = listing.query([id])?;
            while let Some(listed) = listed.next()? {
                let row_id = listed.get_ref(0)?.as_str()?;
                let key = Fingerprint::of(table).and(Fingerprint::of(row_id));
                if self.done.contains(&key) {
                    continue;
                }
                if let Some(said) = &mut out.dialogue {
                    said.speaker = Some(listed.get_ref(2)?.as_str()?).filter(|session| *session != id).map(id::name);
                }
                let bytes =
                    fetch.query_row([row_id], |row| Ok(row.get_ref(0)?.as_bytes().unwrap_or_default().to_vec()))?;
                let (updated, origin) = (Time(listed.get(1)?), Time(created));
                let row =
                    Json::parse(&bytes).filter(|data| data.is_object()).map(|data| Row { key, data, updated, origin });
                let progress = row.as_ref().and_then(|row| match table {
                    "message" => read_message(row, out),
                    _ => self.calls.read(row, folder.as_ref(), out),
                });
                if let Some(Progress::Open) = progress {
                    is_asking |= row.is_some_and(|row| is(row.data.get("tool"), "question"));
                } else {
                    unreadable += u64::from(progress.is_none());
                    self.done.insert(key);
                }
            }
        }
        if let Some((message, updated)) = last {
            let activity = activity_after(Json::unchecked(message.as_bytes()));
            let is_waiting = is_asking && activity == Activity::Working;
            out.heading.does(Time(updated), if is_waiting { Activity::Waiting } else { activity });
        }
        Ok(unreadable)
    }
}

impl ConversationReader {
    pub fn new(conversation: &SessionId) -> ConversationReader {
        let (done, calls) = Default::default();
        ConversationReader { conversation: conversation.clone(), done, has_prompt: false, calls }
    }
}

/// What a conversation is doing while this is its last message.
pub fn activity_after(message: Json<'_>) -> Activity {
    let [time, finish] = message.pick(["time", "finish"]);
    let is_complete = time.and_then(|time| time.get("completed")).is_some_and(|at| !at.is_null());
    if is_complete && !is(finish, "tool-calls") { Activity::Idle } else { Activity::Working }
}

/// Returns whether there is a prompt yet.
fn read_prompt(database: &Connection, conversation: &str, out: &mut Rows<'_>) -> anyhow::Result<bool> {
    for part in database.prepare(PROMPTS)?.query_map([conversation], |row| row.get::<_, String>(0))? {
        let part = part.unwrap_or_default();
        let [kind, text, is_injected] = Json::unchecked(part.as_bytes()).pick(["type", "text", "synthetic"]);
        let Some(text) = text.filter(|_| is(kind, "text") && !is_injected.is_some_and(Json::is_true)) else { continue };
        let text = text.text().unwrap_or_default();
        if out.heading.prompted_with(unquoted(&text)) {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Reads a model's response. `None` if it cannot be read.
fn read_message(row: &Row<'_>, out: &mut Rows<'_>) -> Option<Progress> {
    let [role, time, model, tokens, cost, error, is_summary] =
        row.data.pick(["role", "time", "modelID", "tokens", "cost", "error", "summary"]);
    if !is(role, "assistant") {
        return Some(Progress::Done);
    }
    let completed = time.and_then(|time| time.get("completed")?.number()).map(Time);
    let (at, key, tokens) = (completed.unwrap_or(row.updated), row.key, tokens.map(tokens_in).unwrap_or_default());
    if row.is_copy(at) {
        out.heading.marks.push(marks::of_turn(at, None, tokens));
        return Some(Progress::Done);
    }
    // A step that was killed keeps its counts, and never completes.
    if tokens != Tokens::default() {
        let billable = Billable { tokens, ..Billable::default() };
        let usage = Usage { key, response: None, model: &rows::name(model), billable, partial: false };
        // OpenCode writes 0 for a subscription, and for a model whose price it does not know.
        match cost.and_then(Json::number).and_then(Usd::from_dollars).filter(|cost| *cost > Usd::ZERO) {
            Some(cost) => out.reported_turn(at, usage, cost),
            None => out.turn(at, usage),
        }
    }
    let error = error.filter(|error| error.is_object() && !is(error.get("name"), "MessageAbortedError"));
    if let Some(error) = error {
        let [status, body, message] =
            error.get("data").unwrap_or(error).pick(["statusCode", "responseBody", "message"]);
        let (status, body) = (status.and_then(Json::number), &rows::words(body.or(message).unwrap_or(error)));
        let key = key.and(Fingerprint::of("error"));
        out.error(at, Failure { key, status, body, class: None, retry: false, gave_up: true });
    } else if completed.is_some() && is_summary.is_some_and(Json::is_true) {
        out.compacted(at, key);
    }
    Some(if completed.is_some() || error.is_some() { Progress::Done } else { Progress::Open })
}

/// OpenCode's `input` leaves out the cached tokens, and its `output` the reasoning.
fn tokens_in(tokens: Json<'_>) -> Tokens {
    let count = |value: Option<Json<'_>>| value.and_then(Json::number::<f64>).unwrap_or(0.0) as u64;
    let [input, output, reasoning, cache] = tokens.pick(["input", "output", "reasoning", "cache"]);
    let [cache_read, cache_write] = cache.map_or([0; 2], |cache| cache.pick(["read", "write"]).map(count));
    Tokens { input: count(input), output: count(output).saturating_add(count(reasoning)), cache_read, cache_write }
}

//! The prompts, answers and sub-agents of one conversation of OpenCode's.

use rusqlite::Connection;

use crate::domain::id::{self, Fingerprint};
use crate::domain::time::Time;
use crate::host::rows::is;
use crate::host::transcript::dialogue::Dialogue;
use crate::host::transcript::heading::without_context;
use crate::wire::json::Json;

/// The text parts of each message, in order. A message with none, such as one that only calls tools, comes once.
const TEXTS: &str = "
    SELECT session.id, session.parent_id, message.id, message.time_created, message.data, part.data
    FROM session JOIN message ON message.session_id = session.id
    LEFT JOIN part ON part.message_id = message.id
        AND CASE WHEN json_valid(part.data) THEN part.data ->> 'type' = 'text' END
    WHERE session.id IN family ORDER BY message.time_created, message.id, part.id";

/// Reads it all anew, since OpenCode changes its rows in place. `family` defines the table of the conversation's ids.
pub fn read(database: &Connection, family: &str, conversation: &str) -> anyhow::Result<Dialogue> {
    let (mut dialogue, mut statement) = (Dialogue::default(), database.prepare(&format!("{family} {TEXTS}"))?);
    let mut rows = statement.query([conversation])?;
    // The prompt so far of the message that is being read.
    let mut prompt = (Fingerprint::default(), String::new());
    while let Some(row) = rows.next()? {
        let bytes = |column| row.get_ref(column).ok().and_then(|value| value.as_bytes().ok()).unwrap_or_default();
        let (session, parent): (String, Option<String>) = (row.get(0)?, row.get(1)?);
        let (key, at) = (Fingerprint::of(bytes(2)), Time(row.get(3)?));
        dialogue.speaker = (session != conversation).then(|| id::name(&session));
        dialogue.parents.extend(dialogue.speaker.clone().zip(parent.as_deref().map(id::name)));
        let [role, finish, error, is_summary] = Json::unchecked(bytes(4)).pick(["role", "finish", "error", "summary"]);
        let [text, is_injected] = Json::unchecked(bytes(5)).pick(["text", "synthetic"]);
        let text = text.filter(|_| !is_injected.is_some_and(Json::is_true)).and_then(Json::text).unwrap_or_default();
        if is(role, "user") {
            let earlier = if prompt.0 == key { prompt.1.as_str() } else { "" };
            prompt = (key, format!("{earlier}\n{}", without_context(unquoted(&text))));
            dialogue.prompted_with(at, &prompt.1);
        } else if !is_summary.is_some_and(Json::is_true) {
            dialogue.answered(at, Some(key), &text);
            let has_finished = finish.is_some_and(|finish| !finish.is_null()) && !is(finish, "tool-calls");
            if !has_finished || error.is_some_and(Json::is_object) {
                dialogue.goes_on();
            }
        }
    }
    Ok(dialogue)
}

/// A prompt without the quotes that `opencode run` puts around an argument that has spaces.
pub fn unquoted(text: &str) -> &str {
    text.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).filter(|it| !it.contains('"')).unwrap_or(text)
}

//! A session's outline: its fold without its traffic. It is all that a kill or a hold needs, and it stays small.
//!
//! Its processes, limits, detections and state are exact. Its counts and costs are zero, and its `active_at` is the
//! time of its last call, which may be earlier than the true one.

use std::fs::File;
use std::io;

use super::lines::Cursor;
use super::records;
use crate::domain::event::{Event, Role};
use crate::domain::state::session::Session;

/// Applies the records from the cursor to `end`, other than traffic.
pub fn fold(file: &File, cursor: &mut Cursor, end: u64, session: &mut Session) -> io::Result<()> {
    let mut last_call = Vec::new();
    cursor.read(file, end, records::MAX_RECORD_BYTES, |line| match line.and_then(event_name).zip(line) {
        Some((b"call", line)) => line.clone_into(&mut last_call),
        // The first metered turn shows that the meter is in the agent's path.
        Some((b"turn" | b"model_error", text)) if !session.sources.has_meter => {
            session.sources.has_meter = memchr::memmem::find(text, br#""source":"meter""#).is_some();
        }
        // Traffic is skipped by name, since parsing it would take nearly all of the time.
        Some((b"reply" | b"turn" | b"observed" | b"note" | b"checkpoint" | b"model_error" | b"waiting", _)) => {}
        Some((b"task_started" | b"task_ended" | b"image" | b"progressed", _)) => {}
        _ => apply(line, session),
    })?;
    apply(Some(&last_call), session);
    Ok(())
}

fn apply(line: Option<&[u8]>, session: &mut Session) {
    let Some(record) = records::parse(line) else { return };
    match &record.event {
        Event::Call(call) if call.role != Role::Routine => session.active_at = record.at,
        Event::Call(_) | Event::Waiting(_) | Event::Reply(_) | Event::Observed(_) | Event::Note(_) => {}
        Event::Turn(_) | Event::ModelError(_) | Event::Image(_) | Event::Checkpoint(_) => {}
        Event::TaskStarted(_) | Event::TaskEnded(_) | Event::Progressed(_) => {}
        _ => _ = session.apply(&record),
    }
}

/// The name of a record's event, if the line is laid out as we write it.
fn event_name(line: &[u8]) -> Option<&[u8]> {
    let rest = line.strip_prefix(br#"{"v":1,"at":"#)?;
    let rest = rest[memchr::memchr(b',', rest)?..].strip_prefix(br#","e":{""#)?;
    Some(&rest[..memchr::memchr(b'"', rest)?])
}

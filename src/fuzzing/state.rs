//! What mcpops wrote itself, but a crash, a person or another version may have changed.

use std::fs::File;
use std::io::Write;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::two_parts;
use crate::domain::guard;
use crate::domain::incident::Incident;
use crate::domain::session::Session;
use crate::domain::summary::{Outside, Summary};
use crate::fleet::message::{self, Addressed, Beat, Order, Question, Reply, Stored};
use crate::fleet::subject::{KEYS, Key};
use crate::store::incident_record::Record;
use crate::store::journal::Journal;
use crate::store::{Context, StateDir, files, incidents};

/// Every field. The lines are sorted, since the order of a hash map is no part of a session.
pub(super) fn described(session: &Session) -> Vec<String> {
    let mut lines: Vec<String> = format!("{session:#?}").lines().map(str::to_owned).collect();
    lines.sort();
    lines
}

/// Reads a journal after each of the writes that make it.
pub(super) fn folded<'a>(writes: impl IntoIterator<Item = &'a [u8]>) -> Session {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    let (mut journal, mut session) = (Journal::new(File::open(&file).unwrap()), Session::default());
    for bytes in writes {
        file.write_all(bytes).unwrap();
        journal.catch_up(&mut session).unwrap();
    }
    session
}

/// The fold does not depend on how reads are split, and its session can be guarded, listed and sent.
pub fn journal(bytes: &[u8]) {
    let session = folded([bytes]);
    assert!(described(&session) == described(&folded(bytes.chunks(1 + bytes.len() / 5))));
    let now = session.active_at + std::time::Duration::from_secs(3_600);
    guard::kill_due(&session, now);
    let summary = Summary::new("s".parse().unwrap(), &session, &Outside { now, is_live: true, ..Outside::default() });
    _ = (summary.status(), summary.rank(), summary.silenced(now).rank());
    message::decode::<Summary>(&message::encode(&summary).unwrap()).unwrap();
}

/// A subject, then a message. What is read can be sent on and read again.
pub fn fleet(bytes: &[u8]) {
    fn relayed<T: Serialize + DeserializeOwned>(bytes: &[u8]) -> Option<T> {
        let sent = message::encode(&message::decode::<T>(bytes).ok()?).unwrap();
        let again = message::decode::<T>(&sent).unwrap();
        assert_eq!(message::encode(&again).unwrap(), sent);
        Some(again)
    }
    let (subject, bytes) = two_parts(bytes);
    if let Some((machine, key)) = Key::parse(&String::from_utf8_lossy(subject)) {
        assert_eq!(Key::parse(&format!("{KEYS}{}", key.of(&machine))), Some((machine, key)));
    }
    if let Some(Stored::<Summary> { value, .. }) = relayed(bytes) {
        _ = (value.status(), value.rank());
    }
    relayed::<Stored<Beat>>(bytes).map(|beat| beat.value.lifetime());
    relayed::<Stored<Incident>>(bytes);
    relayed::<Addressed<Question>>(bytes);
    relayed::<Addressed<Order>>(bytes);
    relayed::<Reply>(bytes);
}

/// A note, then an incident of ours as a person has edited it. No note can set its status.
pub fn incident_record(bytes: &[u8]) {
    let (note, text) = two_parts(bytes);
    let note = String::from_utf8_lossy(note).replace('|', "\n");
    let state = tempfile::tempdir().unwrap();
    let context = Context::with_defaults(StateDir::new(state.path().to_owned()));
    files::replace(&incidents::path_of(&context, "a"), text).unwrap();
    let Ok(mut record) = Record::read(&context, "a") else { return };
    record.set("status", "acknowledged");
    record.set("acknowledged_by", note.as_str());
    record.log("someone", &note);
    assert_eq!(record.field("status").as_deref(), Some("acknowledged"));
}

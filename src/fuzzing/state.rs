//! What mcpops wrote itself, but a crash, a person or another version may have changed.

use std::io::Write;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::two_parts;
use crate::domain::guard;
use crate::domain::state::session::Session;
use crate::domain::view::incident::Incident;
use crate::domain::view::summary::{Outside, Summary};
use crate::fleet::message::{self, Addressed, Beat, Order, Question, Reply, Stored};
use crate::fleet::subject::{KEYS, Key};
use crate::store::cache::Cache;
use crate::store::incident_record::Record;
use crate::store::journal::{Fold, Journal};
use crate::store::{Context, StateDir, files, incidents};

/// Reads a journal after each of the writes that make it.
pub(super) fn folded<'a>(writes: impl IntoIterator<Item = &'a [u8]>) -> Session {
    let folder = tempfile::tempdir().unwrap();
    let mut file = files::open_append(&folder.path().join("journal")).unwrap();
    let mut journal = Journal::cached(file.try_clone().unwrap(), folder.path(), Fold::Whole);
    let mut session = Session::default();
    for bytes in writes {
        file.write_all(bytes).unwrap();
        journal.catch_up(&mut session).unwrap();
    }
    session
}

/// After each write, a new reader starts from the fold that the last one saved.
pub(super) fn folded_from_caches<'a>(writes: impl IntoIterator<Item = &'a [u8]>, fold: Fold) -> Session {
    let folder = tempfile::tempdir().unwrap();
    let mut file = files::open_append(&folder.path().join("journal")).unwrap();
    let mut session = Session::default();
    for bytes in writes {
        file.write_all(bytes).unwrap();
        let mut journal = Journal::cached(file.try_clone().unwrap(), folder.path(), fold);
        session = Session::default();
        journal.catch_up(&mut session).unwrap();
        journal.save(&session).unwrap();
        let saved = Cache::of(folder.path(), fold).unwrap().read(&file, u64::MAX);
        assert!(saved == Some((session.clone(), journal.place.cursor.offset)));
    }
    session
}

/// Checks that an outline has what a kill or a hold needs, as the whole session has it.
pub(super) fn assert_is_outline(outline: &Session, whole: &Session) {
    let state = |it: &Session| (it.opening.clone(), it.killed.clone(), it.held.clone(), it.ended.clone());
    let members = |it: &Session| (it.agent, it.taps.clone(), it.hosts.clone(), it.servers.clone(), it.links.clone());
    assert_eq!((state(outline), members(outline)), (state(whole), members(whole)));
    assert_eq!((&outline.detections, &outline.recovery), (&whole.detections, &whole.recovery));
}

/// The fold does not depend on how reads are split or on a cache, and its session can be guarded, listed and sent.
pub fn journal(bytes: &[u8]) {
    let session = folded([bytes]);
    let writes = || bytes.chunks(1 + bytes.len() / 5);
    assert!(session == folded(writes()) && session == folded_from_caches(writes(), Fold::Whole));
    assert_is_outline(&folded_from_caches(writes(), Fold::Outline), &session);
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

//! Searches the calls that a session's journal records, by their stored excerpts.

use std::collections::HashSet;
use std::fs::File;
use std::io;
use std::sync::atomic::Ordering::SeqCst;

use super::Worker;
use super::found::{Claim, Note, Owner};
use super::matcher::Origin;
use super::sources::is_gone;
use crate::domain::event::{Outcome, Reply};
use crate::domain::id::SessionId;
use crate::domain::view::search::Position;
use crate::domain::view::traffic::Item;
use crate::history::entries::Entries;
use crate::store::lines::skip_hole;
use crate::store::{self, SessionDir, content, files};

impl Worker<'_> {
    pub(super) fn search_journal(&mut self, id: &SessionId) -> anyhow::Result<()> {
        let (search, dir) = (self.search, self.search.context.state.session(id));
        let (may_match, has_lost_excerpts) = self.scan_excerpts(&dir)?;
        if !may_match && !has_lost_excerpts {
            return Ok(());
        }
        let session = match dir.load() {
            Err(error) if is_gone(&error) => return Ok(()),
            session => session?,
        };
        let is_wanted = search.passes_session(id, &session.links);
        let removed = session.excerpts_removed_through.filter(|through| is_wanted && *through >= search.matcher.since);
        self.send_all(removed.map(|through| Note::ExcerptsRemoved(id.clone(), through)));
        // A session that the filter leaves out still claims the rows that it has copied from transcripts.
        if !may_match || !is_wanted && session.links.is_empty() {
            return Ok(());
        }
        let (origin, is_live, mut seen) = (Origin::of(&dir, &session), store::is_live(&session), HashSet::new());
        let owner = match session.links.iter().any(|link| link.conversation == *id) {
            true => Owner::Conversation,
            false => Owner::Run(session.ended.as_ref().map_or(session.written_at, |(at, _)| *at)),
        };
        for entry in Entries::open(dir, &self.journals_alone)?.take_while(|_| !self.is_stopped.load(SeqCst)) {
            let mut entry = entry?;
            // Two hooks of one event may both have recorded the call.
            let is_repeat = matches!(&entry.item, Item::Call(call, _) if call.hooked && !seen.insert(call.id));
            if is_repeat || !self.is_in_period(entry.at) {
                continue;
            }
            if let (Item::Call(call, reply @ None), false) = (&mut entry.item, is_live) {
                *reply = Some(Reply::without_result(call.id, Outcome::Lost, 0));
            }
            let is_copy = session.sources.is_transcribed(entry.id);
            let position = Position { at: entry.at, session: (!is_copy).then(|| id.clone()), entry: entry.id };
            let hit = is_wanted.then(|| search.matcher.hit(entry, &position, &origin)).flatten();
            if hit.is_some() || is_copy {
                self.claim(Claim { position, owner, hit });
            }
        }
        Ok(())
    }

    /// Whether the session's excerpts may hold the text, and whether retention has removed the start of any.
    fn scan_excerpts(&mut self, dir: &SessionDir) -> io::Result<(bool, bool)> {
        let Some(text) = &self.search.matcher.text else { return Ok((true, false)) };
        let mut has_hole = false;
        for folder in files::names(&dir.content())? {
            let file = match File::open(dir.content().join(folder).join(content::EXCERPTS)) {
                Err(error) if is_gone(&error) => continue,
                file => file?,
            };
            has_hole |= skip_hole(&file, 0) > 0;
            if text.may_be_in_stream(file, &mut self.buffer)? {
                return Ok((true, has_hole));
            }
        }
        Ok((false, has_hole))
    }
}

//! A session's writes: the tool calls that were forwarded and are not known to be read-only.

use std::collections::HashMap;
use std::io;

use super::reader::Step;
use super::sessions::Sessions;
use super::share::Excerpts;
use crate::config::Config;
use crate::domain::event::{Call, Event, Outcome, Record, Role};
use crate::domain::id::EntryId;
use crate::domain::time::Time;
use crate::domain::view::traffic::Side;
use crate::domain::view::writes::Write;
use crate::host;
use crate::store::{SessionDir, content};
use crate::wire::json::Json;
use crate::wire::tenancy;

/// How much of a shell command stands for the target of its write.
const MAX_COMMAND_BYTES: usize = 80;

/// Oldest first, with only the arguments that are stored in the state directory.
///
/// A brief quotes these. An argument from a transcript would be stored there, and could be missed by a later purge.
pub fn of(dir: &SessionDir, after: Option<EntryId>) -> io::Result<Vec<Write>> {
    // No setting decides which calls are writes.
    let sessions = Sessions::of_one(dir.state.clone(), &Config::default(), &dir.id);
    read(&sessions, dir, after).map(List::into_writes)
}

/// As [`of`], with the arguments that only a transcript has too.
pub(super) fn for_display(sessions: &Sessions, dir: &SessionDir, after: Option<EntryId>) -> io::Result<Vec<Write>> {
    let mut list = read(sessions, dir, after)?;
    if let Some(share) = sessions.share(&dir.id)?.filter(|share| !share.records.is_empty()) {
        let wanted = share.records.iter().filter_map(|record| host::entry_of(&record.event)).collect();
        for (id, [request, _]) in Excerpts::default().read(&share, &wanted, &sessions.erasure(&dir.id)) {
            if let Some(arguments) = request {
                list.set_arguments(id, arguments);
            }
        }
    }
    Ok(list.into_writes())
}

/// With `after`, keeps only the writes that were forwarded after that entry's reply.
fn read(sessions: &Sessions, dir: &SessionDir, after: Option<EntryId>) -> io::Result<List> {
    let mut list = List::default();
    sessions.replay(&dir.id, &mut |step| list.see(step, after))?.ok_or(io::ErrorKind::NotFound)?;
    content::Reader::default().read(dir, u64::MAX, |excerpt| {
        if excerpt.side == Side::Request {
            list.set_arguments(excerpt.id, excerpt.text.into_owned());
        }
    });
    Ok(list)
}

#[derive(Default)]
struct List {
    writes: Vec<Write>,
    /// Each write's position in `writes`.
    positions: HashMap<EntryId, usize>,
    /// When the reply came that `after` names.
    since: Option<Time>,
}

impl List {
    fn see(&mut self, step: &Step<'_>, after: Option<EntryId>) {
        let Record { at, event, .. } = step.record;
        if let Some(position) = step.replaces.and_then(|id| self.positions.remove(&id)) {
            // The tap's record says whether the write was forwarded.
            self.writes[position].outcome = Some(Outcome::Refused);
        }
        let is_earlier = matches!(event, Event::Observed(_)) && self.since > Some(*at);
        if let Some(call) = step.started().filter(|call| call.role == Role::Tool && !call.read_only && !is_earlier) {
            self.positions.insert(call.id, self.writes.len());
            let tenant = call.tenant.clone().or_else(|| step.session.opening.tenant.clone());
            let (target, arguments, outcome) = Default::default();
            self.writes.push(Write { at: *at, tool: call.tool(), tenant, target, arguments, outcome });
        }
        if let Some((call, reply)) = step.finished
            && let Some(position) = self.positions.get(&call.id)
        {
            self.writes[*position].outcome = Some(reply.outcome);
        }
        if let Event::Reply(reply) = event
            && Some(reply.id) == after
        {
            // A write whose own reply is the suspect one has landed somewhere too.
            let own = self.positions.get(&reply.id).map(|position| self.writes.swap_remove(*position));
            self.positions = own.iter().map(|_| (reply.id, 0)).collect();
            (self.writes, self.since) = (Vec::from_iter(own), Some(*at));
        }
    }

    fn into_writes(mut self) -> Vec<Write> {
        self.writes.retain(Write::was_forwarded);
        // A call that only a transcript has comes after all of the journal's.
        self.writes.sort_by_key(|write| write.at);
        self.writes
    }

    fn set_arguments(&mut self, id: EntryId, arguments: String) {
        if let Some(position) = self.positions.get(&id) {
            let write = &mut self.writes[*position];
            let json = Json::unchecked(arguments.as_bytes());
            let command = || Some(json.get("command")?.text_prefix(MAX_COMMAND_BYTES)?.into_owned());
            let is_builtin = write.tool.server == Call::BUILTIN_SERVER;
            write.target = tenancy::target_of(json).or_else(|| is_builtin.then(command)?);
            write.arguments = Some(arguments);
        }
    }
}

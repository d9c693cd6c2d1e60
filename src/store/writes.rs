//! A session's writes: the tool calls that were forwarded and are not known to be read-only.

use std::collections::HashMap;
use std::fs::File;
use std::io;

use super::lines::Cursor;
use super::{SessionDir, content, journal};
use crate::domain::event::{Event, Role};
use crate::domain::id::EntryId;
use crate::domain::state::session::Session;
use crate::domain::verdict::Verdict;
use crate::domain::view::traffic::Side;
use crate::domain::view::writes::Write;
use crate::wire::json::Json;
use crate::wire::tenancy;

/// In their order. With `after`, only those forwarded after that entry's reply.
pub fn of(dir: &SessionDir, after: Option<EntryId>) -> io::Result<Vec<Write>> {
    let (mut session, mut writes, mut index) = (Session::default(), Vec::new(), HashMap::new());
    journal::read(&File::open(dir.journal())?, &mut Cursor::default(), u64::MAX, |record| {
        match (session.apply(record), &record.event) {
            (Verdict::Accepted, Event::Call(call)) if call.role == Role::Tool && !call.read_only => {
                index.insert(call.id, writes.len());
                let tenant = call.tenant.clone().or_else(|| session.opening.tenant.clone());
                writes.push(Some(Write {
                    at: record.at,
                    tool: call.tool(),
                    tenant,
                    target: None,
                    arguments: None,
                    outcome: None,
                }));
            }
            (_, Event::Reply(reply)) if Some(reply.id) == after => {
                // A write whose own reply is the suspect one has landed somewhere too.
                let own = index.get(&reply.id).and_then(|at| writes[*at].take());
                writes =
                    vec![own.map(|write| Write { outcome: Some(reply.outcome), ..write }).filter(Write::was_forwarded)];
                index = HashMap::from([(reply.id, 0)]);
            }
            (_, Event::Reply(reply)) => {
                if let Some(slot) = index.get(&reply.id).map(|at| &mut writes[*at]) {
                    slot.iter_mut().for_each(|write| write.outcome = Some(reply.outcome));
                    slot.take_if(|write| !write.was_forwarded());
                }
            }
            _ => {}
        }
    })?;
    content::Reader::default().read(dir, u64::MAX, |excerpt| {
        if let Some(write) =
            index.get(&excerpt.id).filter(|_| excerpt.side == Side::Request).and_then(|at| writes[*at].as_mut())
        {
            write.target = tenancy::target_of(Json::unchecked(excerpt.text.as_bytes()));
            write.arguments = Some(excerpt.text.into_owned());
        }
    });
    Ok(writes.into_iter().flatten().collect())
}

//! Resolving an incident of ours: by an operator, or because its fault is seen to be cured.

use std::io;

use super::incident_record::Record;
use super::{Context, incidents, pages};
use crate::domain::view::paging::Signal;

/// The `resolved_by` of an incident whose fault was seen to be cured.
pub const MCPOPS: &str = "mcpops";

/// Resolves an incident because its fault is cured, and tells the routes that were paged. `proof` says what was seen,
/// as in "run nightly succeeded", and holds no payload.
///
/// Returns false, and changes nothing, if the incident is missing or already resolved.
pub fn cure(context: &Context, id: &str, proof: &str) -> io::Result<bool> {
    let is_open = |record: &Record| record.status() != Signal::Resolve;
    let resolve = |record: &mut Record| {
        let was_open = is_open(record);
        if was_open {
            record.resolve(MCPOPS);
            record.set("cure", proof);
            record.log(MCPOPS, &format!("resolved, since {proof}"));
        }
        was_open
    };
    let is_resolved =
        Record::read(context, id).is_ok_and(|record| is_open(&record)) && Record::update(context, id, resolve)?;
    if is_resolved {
        announce(context, id)?;
    }
    Ok(is_resolved)
}

/// Follows an acknowledgement or a resolution: clears the incident's notice, and tells the routes that were paged.
pub fn announce(context: &Context, id: &str) -> io::Result<()> {
    incidents::clear_notice(context, id);
    if pages::is_spooled(&context.state, id) { pages::start_sender(context) } else { Ok(()) }
}

//! The incidents of one group. The first has the group's id, and each return of the fault adds `ID-2`, `ID-3` and so on.
//!
//! All processes work out the same next id, so the one that creates its file decides, and no lock is needed.

use std::path::PathBuf;
use std::time::Duration;

use super::hit_log;
use super::incidents::path_of;
use crate::domain::time::Time;
use crate::domain::view::hits::{Hit, Hits};
use crate::domain::view::paging::Signal;
use crate::log::OrLog;
use crate::store::incident_record::Record;
use crate::store::{Context, clock, files, resolution};

/// A fault that returns this soon after its cure is flapping. It must then stay away this long to count as cured.
const FLAP_WINDOW: Duration = Duration::from_secs(600);
/// How often a fault may return within that window before its incident is held open.
const MAX_FLAPS: u64 = 2;
/// A shared fault that nobody has met for this long may have been cured unseen, so it counts as new.
const QUIET_FOR: Duration = Duration::from_secs(12 * 3600);
/// Bounds the log of one incident.
const MAX_HITS: usize = 10_000;

/// When a fault that is met again gets a new incident.
#[derive(Clone, Copy, PartialEq)]
pub enum Returns {
    /// Once its incident is resolved, by anyone.
    AfterResolution,
    /// Only once it was seen to be cured. It is for a state that is reported again and again while it lasts.
    AfterCure,
}

/// The incident in which a meeting with a fault belongs. It may not exist yet.
pub struct Place {
    pub id: String,
    pub group: String,
    /// How many times in a row the fault has returned soon after its cure.
    pub flaps: u64,
    /// The incident before it, if this one is to be filed.
    pub previous: Option<String>,
}

fn id_of(group: &str, number: u64) -> String {
    if number <= 1 { group.to_owned() } else { format!("{group}-{number}") }
}

/// The file that holds a recent number of the series, since retention may have removed its first incidents.
fn counter(context: &Context, group: &str) -> PathBuf {
    hit_log::folder(&context.state).join(format!("{group}.latest"))
}

fn latest_number(context: &Context, group: &str) -> u64 {
    let mut number = files::read_json::<u32>(&counter(context, group)).map_or(1, u64::from);
    // The counter is written just before its incident's file.
    if number > 1 && !path_of(context, &id_of(group, number)).exists() {
        number -= 1;
    }
    while path_of(context, &id_of(group, number + 1)).exists() {
        number += 1;
    }
    number
}

pub fn latest(context: &Context, group: &str) -> String {
    id_of(group, latest_number(context, group))
}

/// The ids of the group's incidents that exist, newest first.
pub fn all<'a>(context: &'a Context, group: &'a str) -> impl Iterator<Item = String> + 'a {
    let ids = (1..=latest_number(context, group)).rev().map(|number| id_of(group, number));
    ids.filter(|id| path_of(context, id).exists())
}

/// Finds the incident for a fault that was met at `at`. `hit` is that meeting, if the fault is a shared one.
pub fn place(context: &Context, group: &str, at: Time, hit: Option<&Hit>, returns: Returns) -> Place {
    let number = latest_number(context, group);
    let latest = Place { id: id_of(group, number), group: group.to_owned(), flaps: 0, previous: None };
    let Ok(record) = Record::read(context, &latest.id) else { return latest };
    let (cured_at, is_over) = match (record.status(), hit.filter(|hit| hit.shared.is_some())) {
        (Signal::Resolve, _) => {
            // A person who edits the file may give no time.
            let written = || path_of(context, &latest.id).metadata().and_then(|file| file.modified()).ok();
            let resolved_at = record.time("resolved_at").or_else(|| written().map(clock::time_of));
            let is_cured = record.field("resolved_by").as_deref() == Some(resolution::MCPOPS);
            let is_later = resolved_at.is_none_or(|resolved_at| at >= resolved_at);
            (resolved_at.filter(|_| is_cured), is_later && (is_cured || returns == Returns::AfterResolution))
        }
        (_, Some(hit)) => {
            let hits = hit_log::read(&context.state, &latest.id);
            // The incident may be open only because of another tenant, and must not hide this one's new fault.
            let cured_at = hits.cured_at(hit.tenant()).filter(|cured_at| at >= *cured_at);
            (cured_at, cured_at.is_some() || is_outdated(&hits, at))
        }
        (_, None) => (None, false),
    };
    if !is_over {
        return latest;
    }
    files::replace(&counter(context, group), (number + 1).to_string().as_bytes()).or_log("save an incident's number");
    let is_flap = cured_at.is_some_and(|cured_at| at.since(cured_at) < FLAP_WINDOW);
    Place {
        id: id_of(group, number + 1),
        flaps: if is_flap { flaps(&record) + 1 } else { 0 },
        previous: Some(latest.id),
        group: latest.group,
    }
}

fn is_outdated(hits: &Hits, at: Time) -> bool {
    hits.all.len() >= MAX_HITS || hits.last_at().is_some_and(|last| at.since(last) >= QUIET_FOR)
}

fn flaps(record: &Record) -> u64 {
    record.field("flaps").and_then(|flaps| flaps.parse().ok()).unwrap_or(0)
}

/// Whether the fault has come and gone too often for a success to cure it yet. `met_at` is when it was last met.
pub fn is_flapping(record: &Record, met_at: Option<Time>) -> bool {
    let met_at = met_at.or_else(|| record.time("time"));
    flaps(record) >= MAX_FLAPS && met_at.is_some_and(|at| clock::now().since(at) < FLAP_WINDOW)
}

/// What the timeline of a new incident says of the one before it.
pub fn return_in_words(place: &Place) -> Option<String> {
    let held = match place.flaps >= MAX_FLAPS {
        true => format!(
            "; it is flapping, so this stays open until it has been gone for {} minutes",
            FLAP_WINDOW.as_secs() / 60
        ),
        false => String::new(),
    };
    Some(format!("it has returned after {}{held}", place.previous.as_ref()?))
}

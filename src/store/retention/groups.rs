//! Removes the logs, marks and counters of incidents that are no longer open.

use std::fs;

use crate::domain::time::Time;
use crate::domain::view::paging::Signal;
use crate::log::OrLog;
use crate::store::incident_record::Record;
use crate::store::{Context, clock, files};
use crate::store::{hit_log, incidents};

pub fn remove_spent(context: &Context, is_too_old: impl Fn(Time) -> bool) {
    let is_open = |id: &str| Record::read(context, id).is_ok_and(|record| record.status() != Signal::Resolve);
    for folder in [hit_log::folder(&context.state), hit_log::marks(&context.state)] {
        for name in files::names(&folder).unwrap_or_default() {
            let is_needed = match name.split_once('.') {
                Some((id, "jsonl")) => is_open(id),
                // Without its counter, a series whose first incidents are gone would start again.
                Some((group, "latest")) => incidents::path_of(context, &incidents::latest(context, group)).exists(),
                Some((_, hit_log::outages::EXTENSION)) => false,
                Some((_, id)) => is_open(id),
                None => true,
            };
            let path = folder.join(&name);
            let changed = path.symlink_metadata().and_then(|file| file.modified()).map(clock::time_of);
            if !is_needed && changed.is_ok_and(&is_too_old) {
                fs::remove_file(path).or_log("remove the log of an incident");
            }
        }
    }
}

//! The file in which recent versions of Claude Code record the requests that are no part of the conversation.

use std::path::Path;

use super::transcript::billable;
use crate::domain::id::Name;
use crate::domain::time::Time;
use crate::host::jsonl::each_row;
use crate::host::rows::{self, is};
use crate::wire::json::Json;
use crate::wire::usage::Billable;

const FILE: &str = "model-calls/calls.jsonl.record";

/// The model and the usage of the last compaction that was answered in this time. `folder` is that of the sub-agents.
pub fn compaction(folder: &Path, from: Time, until: Time) -> Option<(Name, Billable)> {
    let (mut model, mut found) = (Name::default(), None);
    let visit = |row: &[u8]| {
        let [call, stamp] = Json::unchecked(row).pick(["attachment", "timestamp"]);
        let Some([source, sent, came]) = call.map(|call| call.pick(["source", "sent", "came"])) else { return };
        if !is(source, "compact") {
            return;
        }
        if let Some(sent) = sent {
            model = rows::name(sent.get("model"));
        }
        let usage = came.and_then(|came| came.get("usage")).filter(|usage| usage.is_object());
        if let Some(billable) = usage.and_then(billable)
            && rows::time(stamp).is_some_and(|at| (from..=until).contains(&at))
        {
            found = Some((model.clone(), billable));
        }
    };
    let file = Some(folder.join(FILE)).filter(|file| file.is_file())?;
    each_row(&file, visit).ok()?;
    found
}

//! The file in which recent versions of Claude Code record the requests that are no part of the conversation.
//!
//! Only compactions are counted, including those that failed and so left no mark in the conversation.

use std::ops::ControlFlow;
use std::path::Path;

use serde_json::Value;

use super::compaction::Request;
use super::transcript::{billable, row_key};
use crate::domain::id::Name;
use crate::domain::time::Time;
use crate::host::jsonl::each_line;
use crate::host::rows::{self, Parser, Rows, is};
use crate::wire::json::Json;

/// Its path in the folder of the sub-agents.
pub const FILE: &str = "model-calls/calls.jsonl.record";

/// Reads the file, which has one row for a request that was sent and another for what came back.
#[derive(Default)]
pub struct Reader {
    /// The model of the last compaction that was sent.
    model: Name,
}

impl Parser for Reader {
    fn read(&mut self, row: &[u8], out: &mut Rows<'_>) -> Option<()> {
        let Some((at, call)) = compaction(row) else { return Some(()) };
        let [sent, came] = call.pick(["sent", "came"]);
        if let Some(sent) = sent {
            self.model = rows::name(sent.get("model"));
        }
        if let Some(usage) = came.and_then(|came| came.get("usage")).filter(|usage| usage.is_object()) {
            Request { key: row_key(row), at, model: self.model.clone(), billable: billable(usage)? }.add_to(out, false);
        }
        Some(())
    }

    fn memory(&self) -> Value {
        self.model.as_str().into()
    }

    fn recall(&mut self, memory: Value) -> Option<()> {
        self.model = memory.as_str()?.into();
        Some(())
    }
}

/// Whether compactions were being recorded by this time. `folder` is that of the sub-agents.
pub fn has_compactions(folder: &Path, by: Time) -> bool {
    let file = folder.join(FILE);
    let first = |row: &[u8]| compaction(row).map_or(ControlFlow::Continue(()), |(at, _)| ControlFlow::Break(at));
    file.is_file() && each_line(&file, first).ok().flatten().is_some_and(|at| at <= by)
}

/// The time and the content of a row about a compaction.
fn compaction(row: &[u8]) -> Option<(Time, Json<'_>)> {
    let [call, stamp] = Json::unchecked(row).pick(["attachment", "timestamp"]);
    let call = call.filter(|call| is(call.get("source"), "compact"))?;
    Some((rows::time(stamp)?, call))
}

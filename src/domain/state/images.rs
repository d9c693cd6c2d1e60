//! What a session has seen of images: how many its conversation holds, the bad ones, and each tool's risk.

use std::collections::{BTreeMap, VecDeque};

use serde::{Deserialize, Serialize};

use crate::domain::event::images::{BadImage, Offer};
use crate::domain::event::{Call, Images, Outcome, Reply, ToolRef};
use crate::domain::time::Time;

/// Past this many, a new tool and the oldest image are no longer tracked.
pub const MAX_TRACKED: usize = 1_000;

/// How a tool has been seen to deliver images, safest first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Risk {
    #[default]
    None,
    File,
    Inline,
}

impl Risk {
    pub fn in_words(self) -> &'static str {
        match self {
            Risk::None => "none",
            Risk::File => "to a file",
            Risk::Inline => "inline",
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ToolUse {
    pub risk: Risk,
    pub calls: u64,
    pub errors: u64,
    pub images: u64,
    pub replaced: u64,
    /// The size of the largest result on the wire, with or without images.
    pub largest_result: u64,
}

impl ToolUse {
    pub fn add(&mut self, other: ToolUse) {
        self.risk = self.risk.max(other.risk);
        self.calls = self.calls.saturating_add(other.calls);
        self.errors = self.errors.saturating_add(other.errors);
        self.images = self.images.saturating_add(other.images);
        self.replaced = self.replaced.saturating_add(other.replaced);
        self.largest_result = self.largest_result.max(other.largest_result);
    }

    pub fn of_result(size: u64, is_error: bool, images: Option<&Images>) -> ToolUse {
        ToolUse {
            risk: images.map_or(Risk::None, |_| Risk::Inline),
            calls: 0,
            errors: is_error.into(),
            images: images.map_or(0, |images| images.count),
            replaced: images.map_or(0, |images| images.replaced),
            largest_result: size,
        }
    }
}

/// Sorts the tools, riskiest first, then by name.
pub fn by_risk(tools: &[(ToolRef, ToolUse)]) -> Vec<(&ToolRef, &ToolUse)> {
    let mut ranked: Vec<_> = tools.iter().map(|(tool, used)| (tool, used)).collect();
    ranked.sort_by_key(|(_, used)| std::cmp::Reverse(used.risk));
    ranked
}

/// The images that the conversation holds.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Load {
    pub count: u64,
    pub base64_bytes: u64,
    pub longest_side: u64,
    /// The latest images since the last compaction, oldest first, and when each came.
    admitted: VecDeque<(Time, Offer)>,
}

impl Load {
    /// Whether this same image was counted before, as when a task's result is fetched twice.
    pub fn contains(&self, offer: &Offer) -> bool {
        offer.key.is_some() && self.admitted.iter().any(|(_, known)| known.key == offer.key)
    }

    pub fn add(&mut self, offer: &Offer, at: Time) {
        self.count += 1;
        self.base64_bytes = self.base64_bytes.saturating_add(offer.base64_bytes);
        self.longest_side = self.longest_side.max(offer.longest_side);
        if self.admitted.len() >= MAX_TRACKED {
            self.admitted.pop_front();
        }
        self.admitted.push_back((at, *offer));
    }

    /// Drops the images that came before a compaction. A transcript reports it late, so some may have come since.
    pub fn compacted(&mut self, at: Time) {
        self.admitted.retain(|(admitted, _)| *admitted > at);
        self.keep_latest(u64::MAX);
    }

    /// What `count` would be after `keep_latest`.
    pub fn count_within(&self, most: u64) -> u64 {
        most.min(self.admitted.len() as u64)
    }

    /// Counts only the latest images. The others can count again, as when a sub-agent returns to its parent.
    pub fn keep_latest(&mut self, most: u64) {
        self.count = self.count_within(most);
        let latest = || self.admitted.iter().rev().take(self.count as usize).map(|(_, offer)| offer);
        self.base64_bytes = latest().fold(0, |sum, offer| sum.saturating_add(offer.base64_bytes));
        self.longest_side = latest().map(|offer| offer.longest_side).max().unwrap_or(0);
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ImageLog {
    pub load: Load,
    /// The latest bad image for each tool and cause.
    pub faults: Vec<(Time, BadImage)>,
    #[serde(with = "crate::domain::pairs")]
    pub tools: BTreeMap<ToolRef, ToolUse>,
}

impl ImageLog {
    pub fn called(&mut self, call: &Call) {
        self.note(call.tool(), ToolUse { calls: 1, ..ToolUse::default() });
    }

    /// Undoes `called`.
    pub fn take_back(&mut self, call: &Call) {
        self.tools.entry(call.tool()).and_modify(|used| used.calls = used.calls.saturating_sub(1));
        self.tools.retain(|tool, used| *used != ToolUse::default() || *tool != call.tool());
    }

    pub fn answered(&mut self, call: &Call, reply: &Reply) {
        if call.role.is_tool() {
            let is_error = matches!(reply.outcome, Outcome::Error(_));
            self.note(call.tool(), ToolUse::of_result(reply.size, is_error, reply.images.as_ref()));
        }
    }

    pub fn note(&mut self, tool: ToolRef, used: ToolUse) {
        if self.tools.len() < MAX_TRACKED || self.tools.contains_key(&tool) {
            self.tools.entry(tool).or_default().add(used);
        }
    }
}

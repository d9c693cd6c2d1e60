//! What a session has seen of images: how many its conversation holds, the bad ones, and each tool's risk.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::conversation::SeenImage;
use super::session::Session;
use crate::domain::event::images::{BadImage, ImageEvent, ImageLimits, Offer, TaskResult};
use crate::domain::event::{Call, Images, Outcome, Reply, ToolRef};
use crate::domain::guard;
use crate::domain::id::Fingerprint;
use crate::domain::time::Time;
use crate::domain::verdict::{Refusal, Verdict};

/// Past these, a new tool, fault or task image is no longer tracked.
const MAX_TRACKED: usize = 1_000;
const MAX_FAULTS: usize = 100;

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
    /// On the wire, whatever it held.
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

    fn of_result(size: u64, is_error: bool, images: Option<&Images>) -> ToolUse {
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

/// Riskiest first, then by name.
pub fn by_risk(tools: &[(ToolRef, ToolUse)]) -> Vec<(&ToolRef, &ToolUse)> {
    let mut ranked: Vec<_> = tools.iter().map(|(tool, used)| (tool, used)).collect();
    ranked.sort_by_key(|(_, used)| std::cmp::Reverse(used.risk));
    ranked
}

/// The images that have reached the conversation.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Load {
    pub count: u64,
    pub base64_bytes: u64,
    pub longest_side: u64,
    keys: BTreeSet<Fingerprint>,
}

impl Load {
    fn admit(&mut self, offer: &Offer, limits: &ImageLimits) -> Verdict {
        if offer.key.is_some_and(|key| self.keys.contains(&key)) {
            return Verdict::Accepted;
        }
        if let Some(sentence) = guard::overload(self, offer, limits) {
            return Verdict::Refused(Refusal { sentence, toward_kill: None });
        }
        self.count += 1;
        self.base64_bytes = self.base64_bytes.saturating_add(offer.base64_bytes);
        self.longest_side = self.longest_side.max(offer.longest_side);
        if self.keys.len() < MAX_TRACKED {
            self.keys.extend(offer.key);
        }
        Verdict::Accepted
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ImageLog {
    pub load: Load,
    /// The latest for each tool and cause.
    pub faults: Vec<(Time, BadImage)>,
    #[serde(with = "crate::domain::pairs")]
    pub tools: BTreeMap<ToolRef, ToolUse>,
}

impl ImageLog {
    pub fn called(&mut self, call: &Call) {
        self.note(call.tool(), ToolUse { calls: 1, ..ToolUse::default() });
    }

    pub fn answered(&mut self, call: &Call, reply: &Reply) {
        if call.role.is_tool() {
            let is_error = matches!(reply.outcome, Outcome::Error(_));
            self.note(call.tool(), ToolUse::of_result(reply.size, is_error, reply.images.as_ref()));
        }
    }

    fn note(&mut self, tool: ToolRef, used: ToolUse) {
        if self.tools.len() < MAX_TRACKED || self.tools.contains_key(&tool) {
            self.tools.entry(tool).or_default().add(used);
        }
    }
}

impl Session {
    pub(super) fn apply_image(&mut self, event: &ImageEvent, at: Time) -> Verdict {
        let log = &mut self.images;
        match event {
            ImageEvent::Offered(offer) => return log.load.admit(offer, &self.opening.policy.images),
            ImageEvent::Rejected(bad) => {
                log.faults.retain(|(_, known)| (&known.tool, known.cause) != (&bad.tool, bad.cause));
                if log.faults.len() < MAX_FAULTS {
                    log.faults.push((at, bad.clone()));
                }
            }
            ImageEvent::SavedToFile(tool) => log.note(tool.clone(), ToolUse { risk: Risk::File, ..ToolUse::default() }),
            ImageEvent::TaskEnded(TaskResult { tool, entry, call_number, size, is_error, images }) => {
                log.note(tool.clone(), ToolUse::of_result(*size, *is_error, images.as_ref()));
                if images.is_some() && self.image_tools.len() < MAX_TRACKED {
                    self.image_tools.insert(tool.clone());
                }
                if let Some(images) = images.clone().filter(|images| images.count > images.replaced) {
                    let (entry, call_number) = (*entry, *call_number);
                    self.conversation.saw_image(SeenImage { entry, tool: tool.clone(), call_number, images, at });
                }
            }
        }
        Verdict::Accepted
    }
}

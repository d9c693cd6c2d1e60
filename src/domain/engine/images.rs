//! Applies the records of images, and refuses an image for which the conversation has no room.

use crate::domain::event::images::{ImageEvent, TaskResult};
use crate::domain::guard;
use crate::domain::state::conversation::SeenImage;
use crate::domain::state::images::{MAX_TRACKED, Risk, ToolUse};
use crate::domain::state::session::Session;
use crate::domain::time::Time;
use crate::domain::verdict::Verdict;

/// Past this many, a bad image with a new tool or cause is no longer tracked.
const MAX_FAULTS: usize = 100;

impl Session {
    pub(super) fn apply_image(&mut self, event: &ImageEvent, at: Time) -> Verdict {
        let log = &mut self.images;
        match event {
            ImageEvent::Offered(offer) if log.load.contains(offer) => {}
            ImageEvent::Offered(offer) => match guard::refuse_image(&log.load, offer, &self.opening.policy.images) {
                Some(refusal) => return Verdict::Refused(refusal),
                None => log.load.add(offer, at),
            },
            ImageEvent::Carried(images) => log.load.keep_latest(*images),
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

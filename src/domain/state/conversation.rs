//! Whether the model API still accepts the conversation, and which image it saw last.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::domain::event::usage::{ErrorClass, ModelError};
use crate::domain::event::{Images, ToolRef};
use crate::domain::id::{EntryId, Name};
use crate::domain::time::Time;

/// An image that reached the agent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SeenImage {
    pub entry: EntryId,
    pub tool: ToolRef,
    pub call_number: u64,
    pub images: Images,
    pub at: Time,
}

/// Requests to one model that were rejected for their content, with no success in between.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rejections {
    pub first: EntryId,
    pub latest: ModelError,
    pub latest_at: Time,
    pub count: u64,
    /// The kind of error. It is `Other` while only the timing suggests an image.
    pub class: ErrorClass,
    pub image: Option<SeenImage>,
    pub gave_up: bool,
}

impl Rejections {
    /// Whether there is enough evidence to report corruption. One unexplained error after an image is not enough.
    pub fn is_credible(&self) -> bool {
        self.class.is_corruption() || self.count > 1 || self.gave_up
    }
}

/// The latest rejections that a success has followed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Healing {
    pub rejections: Rejections,
    pub at: Time,
    /// How many turns in a row were rejected before they succeeded.
    pub turns: u64,
}

/// The conversation's rejections and successes. They are kept for each model, since hosts send side requests, such as
/// titles, to a small one.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Conversation {
    /// The first reply that held half a character.
    pub broken_text: Option<(ToolRef, EntryId)>,
    pub healing: Option<Healing>,
    /// The rejections that no success had followed when the host resumed the conversation.
    pub resumed_with: Option<Rejections>,
    last_image: Option<SeenImage>,
    last_success: BTreeMap<Name, Time>,
    rejections: BTreeMap<Name, Rejections>,
}

impl Conversation {
    pub fn saw_image(&mut self, image: SeenImage) {
        self.last_image = Some(image);
    }

    pub fn succeeded(&mut self, model: &Name, asked: Time, at: Time) {
        let is_answered = |rejections: &Rejections| is_same_model(&rejections.latest.model, model);
        let before = self.resumed_with.take_if(|rejections| is_answered(rejections));
        let ended = self.rejections.extract_if(.., |_, rejections| is_answered(rejections)).map(|(_, ended)| ended);
        match before.into_iter().chain(ended).filter(Rejections::is_credible).last() {
            Some(rejections) => {
                let turns = self.healing.as_ref().map_or(0, |healing| healing.turns) + 1;
                self.healing = Some(Healing { rejections, at, turns });
            }
            None => {
                if let Some(healing) = self.healing.as_mut().filter(|healing| is_answered(&healing.rejections)) {
                    healing.turns = 0;
                }
            }
        }
        self.last_success.insert(model.clone(), asked);
    }

    /// Notes a failed request, and returns whether its error is corruption, known or suspected.
    pub fn failed(&mut self, error: &ModelError, at: Time) -> bool {
        let ongoing = self.rejections.contains_key(&error.model) || self.resumed_with.is_some();
        let opaque = error.class == ErrorClass::Other && matches!(error.status, Some(400 | 422));
        if !(error.class.is_corruption() || opaque && (ongoing || self.image_is_untried(&error.model))) {
            return false;
        }
        let asked = at - Duration::from_millis(error.latency_ms.unwrap_or(0));
        let rejections = self.rejections.entry(error.model.clone()).or_insert_with(|| Rejections {
            first: error.id,
            latest: error.clone(),
            latest_at: asked,
            count: 0,
            class: error.class,
            image: self.last_image.clone(),
            gave_up: false,
        });
        // Requests in flight together fail together, and none has had the chance to heal.
        if asked >= rejections.latest_at {
            rejections.count += 1;
            rejections.latest_at = at;
        }
        if error.class.is_corruption() {
            rejections.class = error.class;
        }
        rejections.gave_up |= error.gave_up;
        rejections.latest = error.clone();
        true
    }

    /// Restarts the count of rejections, so that the host gets a chance to heal, and is stopped if it does not.
    pub fn resumed(&mut self) {
        let standing = std::mem::take(&mut self.rejections).into_values().find(Rejections::is_credible);
        self.resumed_with = standing.or(self.resumed_with.take());
    }

    pub fn host_gave_up(&mut self) {
        for rejections in self.rejections.values_mut() {
            rejections.gave_up = true;
        }
    }

    fn image_is_untried(&self, model: &str) -> bool {
        self.last_image.as_ref().is_some_and(|image| {
            !self.last_success.iter().any(|(answered, asked)| is_same_model(model, answered) && *asked > image.at)
        })
    }

    pub fn rejections(&self) -> impl Iterator<Item = &Rejections> {
        self.rejections.values()
    }
}

/// Whether two names mean one model. A request may name an alias of the dated model that answers, and a transcript's
/// errors name no model.
pub fn is_same_model(asked: &str, answered: &str) -> bool {
    let asked = asked.trim_end_matches("-latest");
    answered.starts_with(asked) || asked.ends_with(answered)
}

//! The records about images, and the limits that apply to them.

use serde::{Deserialize, Serialize};

use super::call::Images;
use super::tool::ToolRef;
use crate::domain::id::{EntryId, Fingerprint, Name};

/// The limits on a session's images. Sizes are of base64, as the model APIs count them.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ImageLimits {
    /// The limit for any binary block, even a valid one.
    pub max_inline_bytes: Option<u64>,
    pub max_image_bytes: Option<u64>,
    pub max_image_side: Option<u64>,
    pub max_images: Option<u64>,
    pub max_total_image_bytes: Option<u64>,
    /// Past this many images, none may have a side over `many_images_side`.
    pub many_images: Option<u64>,
    pub many_images_side: u64,
    /// What follows an image that is over `max_images`, `max_total_image_bytes` or `many_images`.
    pub on_totals: OnTotals,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum OnTotals {
    Off,
    /// The image goes through, with a warning.
    Alert,
    /// The image is replaced by text.
    Refuse,
}

impl Default for ImageLimits {
    fn default() -> ImageLimits {
        ImageLimits {
            max_inline_bytes: None,
            max_image_bytes: Some(10 << 20),
            max_image_side: Some(8_000),
            max_images: Some(100),
            // A request may hold 32 MB, text included.
            max_total_image_bytes: Some(30_000_000),
            many_images: Some(20),
            many_images_side: 2_000,
            on_totals: OnTotals::Refuse,
        }
    }
}

/// A journal record about images.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ImageEvent {
    /// An image asks for room. The journal's order decides, so that two taps cannot both take the last place.
    Offered(Offer),
    Rejected(BadImage),
    /// The meter saw that the agent's request holds this many images, which are taken to be the latest.
    Carried(u64),
    SavedToFile(ToolRef),
    /// The result of a call that ran as a task, under the call that began it. Found only in older journals.
    TaskEnded(TaskResult),
}

/// A valid image on its way into the conversation.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Offer {
    pub base64_bytes: u64,
    pub longest_side: u64,
    /// Set for a task's image, which may be delivered many times and counts once.
    pub key: Option<Fingerprint>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    Empty,
    Base64,
    Format,
    WrongType,
    Bytes,
    Dimensions,
    Corrupt,
    Budget,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BadImage {
    pub tool: ToolRef,
    pub entry: EntryId,
    /// The iteration of the tool call that returned the image. Absent for any other request.
    pub call_number: Option<u64>,
    pub media_type: Name,
    pub bytes: u64,
    pub cause: Cause,
    pub why: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TaskResult {
    pub tool: ToolRef,
    pub entry: EntryId,
    pub call_number: u64,
    pub size: u64,
    pub is_error: bool,
    pub images: Option<Images>,
}

//! Replaces images that would make a model API reject the conversation. The original of each is saved.

use super::context::TapContext;
use super::flight::Origin;
use super::retry::IMAGE_REMOVED;
use super::via::Sender;
use crate::domain::event::images::{BadImage, Cause, ImageEvent, ImageLimits, Offer};
use crate::domain::event::tenancy::Problem;
use crate::domain::event::{Event, Images, NoteKind, Role};
use crate::domain::guard;
use crate::domain::id::{self, Fingerprint};
use crate::domain::state::images::Risk;
use crate::domain::text;
use crate::domain::verdict::Verdict;
use crate::wire::image::{Flaw, Inspector, Payload};
use crate::wire::json::{Edit, Json};
use crate::wire::media::{self, Block};

const SAVE_INSTEAD: &str = "Have the tool save images and other binary data to disk and return the path instead.";

#[derive(Default)]
pub struct Screened {
    pub edits: Vec<Edit>,
    pub images: Option<Images>,
}

enum Objection {
    Invalid(Flaw),
    /// The block is valid, but over this limit.
    Large(u64),
}

/// The checks of one message.
struct Screen<'a> {
    tap: &'a TapContext,
    origin: &'a Origin,
    limits: ImageLimits,
    inspector: Inspector,
    /// Whether the message belongs to sampling, whose images do not count toward the agent's conversation.
    is_sampling: bool,
    reported: Vec<Cause>,
}

/// Checks the images and binary blocks of `body`, which lies within `bytes`. `origin` is called only if it has any.
pub fn screen_media(
    tap: &TapContext,
    sender: Sender,
    origin: impl FnOnce() -> Origin,
    body: Json<'_>,
    bytes: &[u8],
) -> Screened {
    let blocks = media::blocks(body);
    if blocks.is_empty() {
        return Screened::default();
    }
    let origin = &origin();
    let limits = origin.recorder.read(|session| session.policy().images);
    let is_sampling = sender == Sender::Client || origin.call.role == Role::FromServer;
    let mut screen =
        Screen { tap, origin, limits, inspector: Inspector::new(limits), is_sampling, reported: Vec::new() };
    let (mut edits, mut replaced) = (Vec::new(), 0);
    for (index, block) in blocks.iter().enumerate() {
        // A panic on one block must not undo the replacement of another.
        let Some(edit) = tap.contained(|| screen.check_block(block, index, bytes)).flatten() else {
            continue;
        };
        replaced += u64::from(block.is_image && edit.0 == block.json.span_in(bytes));
        edits.push(edit);
    }
    let images = || blocks.iter().filter(|block| block.is_image);
    let images = images().max_by_key(|image| image.base64_bytes()).map(|largest| Images {
        count: images().count() as u64,
        replaced,
        media_type: id::name(&largest.media_type),
        bytes: largest.base64_bytes() * 3 / 4,
    });
    Screened { edits, images }
}

impl Screen<'_> {
    fn check_block(&mut self, block: &Block<'_>, index: usize, bytes: &[u8]) -> Option<Edit> {
        let replacement = |text: &str| Some((block.json.span_in(bytes), block.replaced_by(text)));
        if block.is_image && self.origin.recorder.recovery.as_ref().is_some_and(|retry| retry.without.drops_images()) {
            return replacement(IMAGE_REMOVED);
        }
        if !block.is_image && self.limits.max_inline_bytes.is_none_or(|limit| block.base64_bytes() <= limit) {
            return None;
        }
        let payload = Payload::read(block.data);
        let Err(objection) = self.judge(block, &payload, index) else {
            return payload.respelled().filter(|_| block.is_image).map(|data| (block.data.span_in(bytes), data));
        };
        let text = self.explain(block, &payload, &objection);
        self.tap.note_for(Some(self.origin), NoteKind::Replaced, payload.bytes.len(), &text);
        if let Objection::Invalid(flaw) = objection {
            self.report(block, &payload, flaw);
        }
        replacement(&text)
    }

    fn judge(&mut self, block: &Block<'_>, payload: &Payload, index: usize) -> Result<(), Objection> {
        let checked = block.is_image.then(|| self.inspector.check(payload, &block.media_type));
        let side = checked.transpose().map_err(Objection::Invalid)?;
        let base64_bytes = payload.base64_bytes();
        if let Some(limit) = self.limits.max_inline_bytes.filter(|limit| base64_bytes > *limit) {
            return Err(Objection::Large(limit));
        }
        let Some(longest_side) = side.filter(|_| !self.is_sampling && !block.is_sampled) else { return Ok(()) };
        let key =
            self.origin.task.map(|task| task.key.and(Fingerprint(index as u64)).and(Fingerprint::of(&payload.bytes)));
        let (offer, recorder) = (Offer { base64_bytes, longest_side, key }, &self.origin.recorder);
        // A compaction that makes room may be in the transcript, and not yet in the journal.
        if recorder.read(|session| guard::refuse_image(&session.images.load, &offer, &self.limits)).is_some() {
            self.tap.router.import_now(recorder);
        }
        match record(self.origin, ImageEvent::Offered(offer)) {
            Verdict::Refused(refusal) => Err(Objection::Invalid(Flaw { cause: Cause::Budget, why: refusal.sentence })),
            _ => Ok(()),
        }
    }

    /// Saves the original, and returns the words that take its place.
    fn explain(&self, block: &Block<'_>, payload: &Payload, objection: &Objection) -> String {
        let (why, caution) = match objection {
            Objection::Invalid(flaw) => {
                (flaw.why.clone(), " Do not load it as an image as it is: the model API may then reject every request.")
            }
            Objection::Large(limit) => {
                let (size, limit) = (text::bytes(payload.base64_bytes()), text::bytes(*limit));
                (format!("it is {size} of base64, and this session's limit is {limit}"), "")
            }
        };
        let Origin { recorder, call, asked, .. } = self.origin;
        let save = || recorder.save_original(call.tenant.as_ref(), &payload.bytes, payload.extension());
        let names_retired = self.origin.owner().is_none() && matches!(asked.problem, Some(Problem::RetiredMention(_)));
        let saved = match (!payload.bytes.is_empty() && !names_retired).then(save) {
            Some(Ok(path)) => {
                format!(" The original is saved at {} on the machine that runs mcpops.{caution}", path.display())
            }
            Some(Err(error)) => format!(" The original could not be saved: {}.", error.kind()),
            None => String::new(),
        };
        let what = if block.is_image { "an image" } else { "binary data" };
        let media_type = if block.media_type.is_empty() { "no type".into() } else { id::name(&block.media_type) };
        format!("[mcpops removed {what} ({media_type}) here, because {why}.{saved} {SAVE_INSTEAD}]")
    }

    fn report(&mut self, block: &Block<'_>, payload: &Payload, Flaw { cause, why }: Flaw) {
        if self.reported.contains(&cause) {
            return;
        }
        self.reported.push(cause);
        let bad = BadImage {
            tool: self.origin.call.tool(),
            entry: self.origin.call.id,
            call_number: self.origin.call_number(),
            media_type: id::name(&block.media_type),
            bytes: payload.bytes.len() as u64,
            cause,
            why,
        };
        record(self.origin, ImageEvent::Rejected(bad));
    }
}

/// Records that a tool delivers its images as files, the first time that it does.
pub fn learn_risk(origin: &Origin, result: Json<'_>) {
    if !origin.call.role.is_tool() || !media::names_image_file(result) {
        return;
    }
    let tool = origin.call.tool();
    if origin.recorder.read(|session| session.images.tools.get(&tool).is_some_and(|used| used.risk == Risk::None)) {
        record(origin, ImageEvent::SavedToFile(tool));
    }
}

fn record(origin: &Origin, event: ImageEvent) -> Verdict {
    origin.recorder.record(Event::Image(Box::new(event)))
}

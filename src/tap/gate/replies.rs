//! Replies and notifications: each is paired with its request, recorded, and screened.

use super::pending::InFlight;
use super::{Gate, Onward, Sender};
use crate::domain::event::{Event, Images, NoteKind, Outcome, Reply};
use crate::domain::id;
use crate::domain::traffic::Side;
use crate::store::Recorder;
use crate::wire::classify::classify;
use crate::wire::json::{self, Edit, Json};
use crate::wire::jsonrpc::Response;
use crate::wire::mcp::{self, Answer};
use crate::wire::{excerpt, mask, media};

impl Sender {
    pub fn peer(self) -> Sender {
        match self {
            Sender::Client => Sender::Server,
            Sender::Server => Sender::Client,
        }
    }
}

impl Gate {
    pub(super) fn settle(&self, sender: Sender, response: &Response<'_>, bytes: &[u8]) -> Onward {
        let flight = self.state().pending.take(sender.peer(), response.id);
        let (Ok(body) | Err(body)) = response.body;
        // Even a reply that nobody awaits any longer may reach the model.
        let recorder = flight.as_ref().map_or_else(|| self.seats.own(), |flight| flight.recorder.clone());
        let (mut edits, images) = self.screen_images(sender, &recorder, body, bytes);
        match flight {
            Some(flight) => {
                if flight.call.name == "tools/list" && edits.is_empty() {
                    edits.extend(self.learn_tools(&recorder, body, bytes));
                }
                self.record_reply(&flight, response, bytes, images);
            }
            None if response.body.is_err() => self.note(NoteKind::Irregular, bytes.len(), &excerpt::shorten(body)),
            None => {}
        }
        edited(bytes, edits)
    }

    fn record_reply(&self, flight: &InFlight, response: &Response<'_>, bytes: &[u8], images: Option<Images>) {
        let (micros, call) = (flight.micros(), &flight.call);
        let (Ok(body) | Err(body)) = response.body;
        let (outcome, result) = match Answer::of(response.body) {
            Answer::Failed(words) => (Outcome::Error(classify(None, &words)), mask::error_fingerprint(&words)),
            Answer::Complete => (Outcome::Ok, mask::canonical(body)),
            Answer::InputRequired => {
                self.state().pending.expect_input(flight);
                (Outcome::Ok, mask::canonical(body))
            }
        };
        let lone_surrogate = json::has_lone_surrogate(body.bytes());
        flight.excerpt(Side::Response, &excerpt::shorten(body));
        flight.recorder.record(Event::Reply(Reply {
            id: call.id,
            outcome,
            micros,
            size: bytes.len() as u64,
            result,
            images,
            lone_surrogate,
        }));
    }

    pub(super) fn notify(&self, sender: Sender, method: &str, params: Json<'_>, bytes: &[u8]) -> Onward {
        let cancelled = params.get("requestId").filter(|_| method == "notifications/cancelled");
        // The server never saw a request that is still waiting, so it need not hear of its end.
        if let Some(flight) = cancelled.filter(|_| sender == Sender::Client).and_then(|id| self.waiting.evict(id)) {
            flight.end(Outcome::Cancelled, &excerpt::shorten(params));
            return Onward::Nothing;
        }
        match cancelled.and_then(|id| self.state().pending.take(sender, id)) {
            Some(flight) => flight.end(Outcome::Cancelled, &excerpt::shorten(params)),
            None if matches!(method, "notifications/progress" | "notifications/initialized") => {}
            None => self.note(
                NoteKind::Notification,
                bytes.len(),
                &format!("{} {}", id::name(method), excerpt::shorten(params)),
            ),
        }
        edited(bytes, self.screen_images(sender, &self.seats.own(), params, bytes).0)
    }

    fn learn_tools(&self, recorder: &Recorder, result: Json<'_>, bytes: &[u8]) -> Option<Edit> {
        let mut state = self.state();
        for tool in mcp::listed_tools(result) {
            match tool.read_only {
                true => state.read_only_tools.insert(id::name(&tool.name)),
                false => state.read_only_tools.remove(&id::name(&tool.name)),
            };
        }
        drop(state);
        let recovery = recorder.recovery.as_ref()?;
        mcp::hide_tools(bytes, result, |tool| self.retry.refuse(recovery, &self.server, &id::name(tool)).is_some())
    }

    fn screen_images(
        &self,
        sender: Sender,
        recorder: &Recorder,
        body: Json<'_>,
        bytes: &[u8],
    ) -> (Vec<Edit>, Option<Images>) {
        let mut images = if sender == Sender::Server { media::blocks(body) } else { Vec::new() };
        images.retain(|block| block.is_image);
        let Some(largest) = images.iter().max_by_key(|image| image.base64_bytes()) else { return (Vec::new(), None) };
        let stripped = images.iter().filter(|_| recorder.recovery.is_some());
        let edits: Vec<Edit> =
            stripped.map(|image| (image.json.span_in(bytes), image.replaced_by(super::retry::IMAGE_REMOVED))).collect();
        let seen = Images {
            count: images.len() as u64,
            replaced: edits.len() as u64,
            media_type: id::name(&largest.media_type),
            bytes: largest.base64_bytes() * 3 / 4,
        };
        (edits, Some(seen))
    }
}

fn edited(bytes: &[u8], edits: Vec<Edit>) -> Onward {
    if edits.is_empty() { Onward::Unchanged } else { Onward::Changed(json::splice(bytes, edits)) }
}

//! Measures a large tool result and, under a profile's cap, passes on its start and saves the whole in a file.

use std::collections::HashMap;
use std::io::Read;

use parking_lot::Mutex;

use super::context::TapContext;
use super::flight::Origin;
use super::tenant::Keep;
use crate::domain::event::TextSize;
use crate::domain::event::tenancy::Problem;
use crate::domain::id::{self, Name, TenantId};
use crate::domain::text::bytes;
use crate::store::content;
use crate::wire::json::{self, Index, Json};
use crate::wire::jsonrpc::Message;
use crate::wire::mcp;
use crate::wire::tenancy::Signature;
use crate::wire::tool_result::{self, Output, ToolResult};

/// Bounds memory when a server keeps inventing tools.
const MAX_TOOLS: usize = 10_000;

#[derive(Default)]
pub struct LargeResults {
    /// What each listed tool's schema demands.
    outputs: Mutex<HashMap<Name, Output>>,
}

#[derive(Default)]
pub struct Measured {
    /// Absent for a message that is too small to matter.
    pub text: Option<TextSize>,
    /// The message that goes on in place of one that is over the cap.
    pub cut: Option<Vec<u8>>,
}

/// A message that may hold a tool's result, after its images were screened.
pub struct Delivery<'a> {
    pub origin: &'a Origin,
    pub message: &'a [u8],
    /// The index of the message as it came, which spares a second scan if no image was replaced.
    pub index: &'a Index,
    pub keep: &'a Keep,
    /// Whether it came with images or lost a binary block, so that its size says little about its text.
    pub has_media: bool,
    /// A stash reads this reply to learn whether its write happened, so it must never be flagged as an error.
    pub is_stashed: bool,
}

impl LargeResults {
    pub fn learn_tools(&self, listing: Json<'_>) {
        let outputs = &mut *self.outputs.lock();
        if outputs.len() >= MAX_TOOLS {
            outputs.clear();
        }
        outputs.extend(mcp::listed_tools(listing).map(|tool| (id::name(&tool.name), Output::of(tool.json))));
    }

    pub fn output_of(&self, origin: &Origin) -> Output {
        self.outputs.lock().get(&origin.call.name).copied().unwrap_or_default()
    }

    /// A panic here leaves the message uncut, and does not undo the replacement of its images.
    pub fn measure(&self, tap: &TapContext, delivery: &Delivery<'_>) -> Measured {
        let Delivery { origin, message, has_media, .. } = delivery;
        let limits = origin.recorder.result_limits;
        let is_over = |limit: Option<u64>| limit.is_some_and(|limit| message.len() as u64 > limit);
        if !origin.call.role.is_tool() || !(*has_media || is_over(limits.large_bytes) || is_over(limits.max_bytes)) {
            return Measured::default();
        }
        tap.contained(|| self.cut(tap, delivery)).flatten().unwrap_or_default()
    }

    fn cut(&self, tap: &TapContext, delivery: &Delivery<'_>) -> Option<Measured> {
        let Delivery { origin, message, index, keep, is_stashed, .. } = *delivery;
        let body = result_in(origin, Json::indexed(message, index))?;
        let (Ok(part) | Err(part)) = body;
        let result = body.ok().map(ToolResult::read);
        let size = result.as_ref().map_or(part.bytes().len(), ToolResult::text_bytes) as u64;
        let uncut = Measured { text: Some(TextSize { bytes: size, kept: None }), cut: None };
        let Some(cap) = origin.recorder.result_limits.max_bytes.filter(|cap| size > *cap) else { return Some(uncut) };

        let (whole, extension) = result.as_ref().map_or((part.bytes().into(), "json"), ToolResult::whole);
        // A reply may be the only one to name its tenant, whose purge must find the file.
        let signed = || Signature::of(part, &tap.settings().tenant_results).resolved.first()?.parse().ok();
        let tenant = origin.owner().cloned().or_else(signed);
        let saved = (*keep != Keep::Nowhere).then(|| save(origin, tenant, &whole[..], extension)).flatten();
        let note = note(size, cap, saved);
        let cut = match result.map(|result| result.cut(cap as usize, &note, self.output_of(origin))) {
            Some(cut) if cut.is_flagged && is_stashed => return Some(uncut),
            Some(cut) => cut.json,
            None => tool_result::cut_error(part, cap as usize, &note),
        };
        Some(Measured {
            text: Some(TextSize { bytes: size, kept: Some(cap) }),
            cut: Some(json::splice(message, [(part.span_in(message), cut)])),
        })
    }
}

/// The tool's result or error: the body of a reply, or the part of a task's status that holds it.
fn result_in<'a>(origin: &Origin, message: Json<'a>) -> Option<Result<Json<'a>, Json<'a>>> {
    let body = match Message::parse(message)? {
        Message::Response(response) => response.body,
        Message::Notification { params, .. } => Ok(params),
        Message::Request(_) => return None,
    };
    let Some(status) = body.ok().filter(|_| origin.task.is_some()) else { return Some(body) };
    let [result, error] = status.pick(["result", "error"]).map(|part| part.filter(|part| part.is_object()));
    Some(result.map(Ok).or(error.map(Err)).unwrap_or(body))
}

/// Saves a whole result in its tenant's folder, and returns the sentence that tells the agent where, or why not.
/// Returns `None` for a call that mentions a retired tenant, whose data is never stored.
pub fn save(origin: &Origin, tenant: Option<TenantId>, whole: impl Read, extension: &str) -> Option<String> {
    let tenant = tenant.or_else(|| origin.recorder.read(|session| session.opening.tenant.clone()));
    if tenant.is_none() && matches!(origin.asked.problem, Some(Problem::RetiredMention(_))) {
        return None;
    }
    Some(match content::save_result(&origin.recorder.dir, tenant.as_ref(), origin.call.id, whole, extension) {
        Ok(path) => format!("The whole is saved at {} on the machine that runs mcpops.", path.display()),
        Err(error) => format!("The whole could not be saved: {}.", error.kind()),
    })
}

/// The words that end a cut result.
pub fn note(size: u64, cap: u64, saved: Option<String>) -> String {
    let (size, cap, saved) = (bytes(size), bytes(cap), saved.unwrap_or("The whole was not saved.".to_owned()));
    format!("[mcpops cut this result here: it has {size}, and this session's limit is {cap}. {saved} Ask for less.]")
}

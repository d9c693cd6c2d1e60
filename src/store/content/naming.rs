//! Whether an excerpt names a tenant. A purge erases such excerpts, and a writer stores no new ones.

use memchr::memmem;

use crate::domain::id::TenantId;
use crate::wire::json::Json;
use crate::wire::tenancy::{self, Signature};

/// How deep arguments are searched. Only a very short excerpt is nested this deep.
const MAX_DEPTH: usize = 16;

/// Whether the name stands whole in the text. A number or a short id never counts, since it turns up by chance.
pub fn in_text(text: &[u8], name: &TenantId) -> bool {
    tenancy::is_distinctive(name.as_str()) && may_hold(text, name.as_str()) && tenancy::names(text, name.as_str())
}

/// A quick test that spares decoding every excerpt for every retired tenant. Only a numeric escape can hide a plain id.
fn may_hold(text: &[u8], id: &str) -> bool {
    let is_plain = id.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte));
    !is_plain || [id, "%", r"\u00", r"\U", r"\x"].iter().any(|part| memmem::find(text, part.as_bytes()).is_some())
}

/// Whether a request names the tenant, in its text or as the value of a tenant argument at any depth.
pub fn in_request(text: &str, name: &TenantId) -> bool {
    let arguments = Json::unchecked(text.as_bytes());
    in_text(text.as_bytes(), name) || text.contains(name.as_str()) && in_argument(arguments, name, MAX_DEPTH)
}

/// Whether a reply names the tenant, in its text or in its signature.
pub fn in_reply(text: &str, name: &TenantId) -> bool {
    let is_signed =
        || Signature::of(Json::unchecked(text.as_bytes()), &[]).resolved.iter().any(|id| id == name.as_str());
    in_text(text.as_bytes(), name) || text.contains(name.as_str()) && is_signed()
}

/// Whether the name is the value of a tenant argument, at most `depth` levels below the top.
fn in_argument(json: Json<'_>, name: &TenantId, depth: usize) -> bool {
    let mut below = json.elements().chain(json.members().map(|(_, value)| value));
    tenancy::named_in(json).iter().any(|id| id == name.as_str())
        || depth > 0 && below.any(|value| in_argument(value, name, depth - 1))
}

//! What the guards learn from a call's answer, whether a tap, a hook or a transcript saw it.

use super::classify::classify_call;
use super::json::Json;
use super::mask;
use crate::domain::event::effect::Effect;
use crate::domain::event::{Call, Outcome, Reply};

const MAX_ARGUMENT_BYTES: usize = 32 * 1024;

/// The start of a call's arguments, to keep in memory until it is answered, since an error may quote them.
pub fn quotable(arguments: Json<'_>) -> &[u8] {
    &arguments.bytes()[..arguments.bytes().len().min(MAX_ARGUMENT_BYTES)]
}

/// The record of a success, without its time and size.
pub fn of_result(call: &Call, result: Json<'_>) -> Reply {
    // A call with arguments is a look-up unless it may create something. One with none looks nothing up.
    let is_lookup = call.signature.words != 0 && Effect::of(call) <= Effect::Unknown;
    let result = if is_lookup { mask::lookup_result(result) } else { mask::result(result) };
    Reply { result, ..Reply::without_result(call.id, Outcome::Ok, 0) }
}

/// The record of a failure, without its time and size. `status` is that of the HTTP reply that carried it, if any.
pub fn of_error(call: &Call, arguments: &[u8], status: Option<u16>, error: &str) -> Reply {
    let (class, cause) = classify_call(call, arguments, status, error);
    let result = mask::call_error_fingerprint(error, arguments);
    Reply { result, cause, ..Reply::without_result(call.id, Outcome::Error(class), 0) }
}

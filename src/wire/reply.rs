//! What the guards learn from a call's answer, whether a tap, a hook or a transcript saw it.

use super::classify::classify_call;
use super::json::Json;
use super::{error_detail, mask, new_ids};
use crate::domain::event::{Call, Outcome, Reply};

const MAX_ARGUMENT_BYTES: usize = 32 * 1024;

/// The start of a call's arguments, to keep in memory until it is answered, since an error may quote them.
pub fn quotable(arguments: Json<'_>) -> &[u8] {
    &arguments.bytes()[..arguments.bytes().len().min(MAX_ARGUMENT_BYTES)]
}

/// The record of a success, without its time and size.
pub fn of_result(call: &Call, result: Json<'_>) -> Reply {
    let result = mask::result(result, new_ids::sort_of(call, result));
    Reply { result, ..Reply::without_result(call.id, Outcome::Ok, 0) }
}

/// The record of a failure, without its time and size. `status` is that of the HTTP reply that carried it, if any.
pub fn of_error(call: &Call, arguments: &[u8], status: Option<u16>, error: &str) -> Reply {
    let (class, cause) = classify_call(call, arguments, status, error);
    let result = mask::call_error_fingerprint(error, arguments);
    let mut error = error_detail::of(status, cause, error);
    // A command that sleeps first counts as temporary whatever its error.
    error.is_outage &= !call.signature.is_idle;
    Reply { result, cause, error, ..Reply::without_result(call.id, Outcome::Error(class), 0) }
}

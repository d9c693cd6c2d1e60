//! What must hold of each parser, whatever its input. `fuzz/run` fuzzes each of `CHECKS`.

// A panic is how a check fails.
#![allow(clippy::unwrap_used)]

mod files;
mod messages;
mod state;
mod streams;
#[cfg(test)]
mod tests;
mod texts;

use self::files::*;
use self::messages::*;
use self::state::*;
use self::streams::*;
use self::texts::*;

use serde_json::Value;

macro_rules! by_name {
    ($($check:ident)*) => { &[$((stringify!($check), $check)),*] };
}

pub type Check = fn(&[u8]);

/// Every check, with its name.
pub const CHECKS: &[(&str, Check)] = by_name!(
    cache_index command_line compression config dates document encodings errors excerpts filter fleet framing
    host_config image incident_file incident_record journal json jsonrpc key_bindings masks media outside_text
    price_file process_stat purge_pattern rate_headers redaction schema sse sse_relay theme transcript usage verdict
    webhook
);

fn strict(bytes: &[u8]) -> Option<Value> {
    serde_json::from_slice(bytes).ok()
}

/// For a check that needs two inputs: the first line, and the rest.
fn two_parts(bytes: &[u8]) -> (&[u8], &[u8]) {
    memchr::memchr(b'\n', bytes).map_or((bytes, b""), |end| (&bytes[..end], &bytes[end + 1..]))
}

/// Whole, byte by byte, and in pieces of a size that varies with the input.
fn chunkings(bytes: &[u8]) -> [std::slice::Chunks<'_, u8>; 3] {
    [usize::MAX, 1, 2 + bytes.len() % 61].map(|size| bytes.chunks(size))
}

#[track_caller]
fn assert_all_equal<T: PartialEq + std::fmt::Debug>([first, others @ ..]: [T; 3]) {
    for other in others {
        assert_eq!(other, first);
    }
}

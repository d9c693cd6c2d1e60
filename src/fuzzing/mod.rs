//! What must hold of each parser, whatever its input. Each public function is one target in `fuzz/`.

// A panic is how a check fails.
#![allow(clippy::unwrap_used)]

mod files;
mod messages;
mod state;
mod streams;
#[cfg(test)]
mod tests;
mod texts;

pub use self::files::*;
pub use self::messages::*;
pub use self::state::*;
pub use self::streams::*;
pub use self::texts::*;

use serde_json::Value;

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
    others.iter().for_each(|other| assert_eq!(*other, first));
}

//! Reads a file that someone else wrote, and that may be of any size or have no end.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use crate::domain::text;

pub const KIB: u64 = 1 << 10;
pub const MIB: u64 = 1 << 20;

pub fn read(path: &Path, limit: u64) -> io::Result<Vec<u8>> {
    let (file, mut bytes) = (File::open(path)?, Vec::new());
    let stated = file.metadata()?.len();
    if stated <= limit {
        bytes.try_reserve_exact(stated as usize)?;
        file.take(limit + 1).read_to_end(&mut bytes)?;
    }
    match stated.max(bytes.len() as u64) <= limit {
        true => Ok(bytes),
        false => Err(too_large(limit)),
    }
}

/// Reads a small file: a config, a key, a certificate or a host's session file.
pub fn read_settings(path: &Path) -> io::Result<Vec<u8>> {
    read(path, 4 * MIB)
}

fn too_large(limit: u64) -> io::Error {
    let limit = match limit {
        _ if limit.is_multiple_of(MIB) => format!("{} MiB", limit / MIB),
        _ if limit.is_multiple_of(KIB) => format!("{} KiB", limit / KIB),
        _ => text::bytes(limit),
    };
    io::Error::new(io::ErrorKind::FileTooLarge, format!("it is over the limit of {limit}"))
}

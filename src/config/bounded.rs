//! Reads a file that someone else wrote, and that may be of any size or have no end.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

const SETTINGS_MIB: u64 = 4;

pub fn read(path: &Path, max_mib: u64) -> io::Result<Vec<u8>> {
    let (file, limit, mut bytes) = (File::open(path)?, max_mib << 20, Vec::new());
    let stated = file.metadata()?.len();
    if stated <= limit {
        bytes.try_reserve_exact(stated as usize)?;
        file.take(limit + 1).read_to_end(&mut bytes)?;
    }
    match stated.max(bytes.len() as u64) <= limit {
        true => Ok(bytes),
        false => Err(io::Error::new(io::ErrorKind::FileTooLarge, format!("it is over the limit of {max_mib} MiB"))),
    }
}

/// For a config, a key, a certificate or a host's note.
pub fn read_settings(path: &Path) -> io::Result<Vec<u8>> {
    read(path, SETTINGS_MIB)
}

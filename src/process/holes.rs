//! Frees the disk space at the start of a file, while every later byte keeps its offset.

use std::fs::File;
use std::io;

/// Frees the first `length` bytes, which then read as zeros. `length` must be a multiple of the block size.
#[cfg(target_os = "linux")]
pub fn punch_hole(file: &File, length: u64) -> io::Result<()> {
    use rustix::fs::{FallocateFlags, fallocate};
    Ok(fallocate(file, FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE, 0, length)?)
}

#[cfg(target_os = "macos")]
#[expect(unsafe_code)]
pub fn punch_hole(file: &File, length: u64) -> io::Result<()> {
    use std::os::fd::AsRawFd;
    let hole = libc::fpunchhole_t { fp_flags: 0, reserved: 0, fp_offset: 0, fp_length: length.cast_signed() };
    // SAFETY: the descriptor is open, and this command reads one `fpunchhole_t` from its argument.
    match unsafe { libc::fcntl(file.as_raw_fd(), libc::F_PUNCHHOLE, &raw const hole) } {
        -1 => Err(io::Error::last_os_error()),
        _ => Ok(()),
    }
}

#[cfg(not(any(target_os = "linux", target_os = "macos")))]
pub fn punch_hole(_: &File, _: u64) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

//! Shares a few bytes with the same user's other processes, in a memory file that ends with this process.

use std::fs::File;

#[cfg(target_os = "linux")]
const NAME: &str = "mcpops-placard";

/// Publishes the bytes for as long as the returned file is open.
#[cfg(target_os = "linux")]
pub fn hold_up(bytes: &[u8]) -> Option<File> {
    let mut file = File::from(rustix::fs::memfd_create(NAME, rustix::fs::MemfdFlags::CLOEXEC).ok()?);
    std::io::Write::write_all(&mut file, bytes).ok().map(|()| file)
}

#[cfg(target_os = "linux")]
pub fn read(pid: u32) -> Option<Vec<u8>> {
    let wanted = format!("/memfd:{NAME} (deleted)");
    let mut open = std::fs::read_dir(format!("/proc/{pid}/fd")).ok()?.flatten().map(|entry| entry.path());
    std::fs::read(open.find(|link| link.read_link().is_ok_and(|target| target == *wanted))?).ok()
}

#[cfg(not(target_os = "linux"))]
pub fn hold_up(_: &[u8]) -> Option<File> {
    None
}

#[cfg(not(target_os = "linux"))]
pub fn read(_: u32) -> Option<Vec<u8>> {
    None
}

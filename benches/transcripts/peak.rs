//! The peak memory of a child process.

use anyhow::{Result, ensure};

/// In bytes. Only `wait4` gives the peak of one child.
#[allow(unsafe_code)]
pub fn wait_for_peak(pid: u32) -> Result<u64> {
    let mut status = 0;
    // SAFETY: `rusage` is plain integers, and both pointers outlive the call.
    let (waited, usage) = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        (libc::wait4(pid.cast_signed(), &mut status, 0, &mut usage), usage)
    };
    ensure!(waited > 0 && status == 0, "the program failed");
    Ok(usage.ru_maxrss.unsigned_abs() * if cfg!(target_os = "macos") { 1 } else { 1024 })
}

//! Tells a network filesystem from a local one, and a mount point from an ordinary file.

use std::path::Path;

/// Whether something is mounted at exactly this path, which must be free of links. Always false outside Linux.
pub fn is_mount_point(path: &Path) -> bool {
    // proc_pid_mountinfo(5): the fifth field, with these four bytes in octal.
    let escape = |&byte: &u8| match byte {
        b' ' | b'\t' | b'\n' | b'\\' => format!("\\{byte:03o}").into_bytes(),
        _ => vec![byte],
    };
    let wanted: Vec<u8> = path.as_os_str().as_encoded_bytes().iter().flat_map(escape).collect();
    let mounts = std::fs::read("/proc/self/mountinfo").unwrap_or_default();
    mounts.split(|byte| *byte == b'\n').any(|mount| mount.split(|byte| *byte == b' ').nth(4) == Some(&wanted[..]))
}

/// The kind of network filesystem that holds `path`, if one does.
#[cfg(target_os = "linux")]
pub fn network_filesystem(path: &Path) -> Option<&'static str> {
    // The numbers are those of statfs(2). The field's width differs between architectures.
    match rustix::fs::statfs(path).ok()?.f_type as u32 {
        0x6969 => Some("NFS"),
        0x517b | 0xff53_4d42 | 0xfe53_4d42 => Some("SMB"),
        0x0102_1997 => Some("9P"),
        0x00c3_6400 => Some("Ceph"),
        0x5346_414f | 0x6b41_4653 => Some("AFS"),
        _ => None,
    }
}

#[cfg(not(target_os = "linux"))]
pub fn network_filesystem(path: &Path) -> Option<&'static str> {
    let name = rustix::fs::statfs(path).ok()?.f_fstypename.map(|byte| byte as u8);
    ["nfs", "smbfs", "afpfs", "webdav"].into_iter().find(|kind| name.starts_with(kind.as_bytes()))
}

//! Replaces another program's file, and only if nobody else wrote first. It is replaced whole or not at all, unless it
//! is a mount point.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt, fchown};
use std::path::Path;

use anyhow::{Context as _, ensure};
use rustix::fs::{Access, XattrFlags};

use crate::process;

/// The most that Linux allows for the names of a file's extended attributes, and for each value.
const MAX_ATTRIBUTE_BYTES: usize = 1 << 16;

/// The words in plans and findings for a file that gets [`Method::InPlace`].
pub const IN_PLACE: &str = "it is mounted by itself, so it will be written in place";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    Rename,
    /// For a mount point, such as a single file given to a container. Nothing can be renamed over one.
    InPlace,
}

/// How [`replace`] would write the file. Fails for a mount that cannot be written.
pub fn method(path: &Path) -> anyhow::Result<Method> {
    if !process::is_mount_point(path) {
        return Ok(Method::Rename);
    }
    ensure!(
        rustix::fs::access(path, Access::WRITE_OK).is_ok(),
        "it is mounted by itself, and read-only here; mount it writable, or run this where it is mounted from"
    );
    Ok(Method::InPlace)
}

/// Replaces the file if it still holds `as_read`. `path` must be free of links. The file keeps its owner, mode and
/// attributes.
pub fn replace(path: &Path, as_read: &[u8], bytes: &[u8]) -> anyhow::Result<()> {
    // The lock keeps two runs from sharing the staged file. Some network filesystems have no locks, so a failure is
    // ignored.
    let folder = File::open(path.parent().unwrap_or(path))?;
    _ = folder.lock();
    if method(path)? == Method::InPlace {
        return write_in_place(path, as_read, bytes);
    }
    // The name is fixed, so that the next run clears away what a killed one left.
    let staged = path.with_added_extension("mcpops-new");
    _ = fs::remove_file(&staged);
    let result = stage(path, &staged, bytes).context("cannot write beside it").and_then(|()| {
        check_unchanged(&File::open(path)?, as_read)?;
        Ok(fs::rename(&staged, path)?)
    });
    match result {
        Ok(()) => _ = folder.sync_all(),
        Err(_) => _ = fs::remove_file(&staged),
    }
    result
}

fn check_unchanged(file: &File, as_read: &[u8]) -> anyhow::Result<()> {
    let mut now = Vec::with_capacity(as_read.len() + 1);
    file.take(as_read.len() as u64 + 1).read_to_end(&mut now)?;
    ensure!(now == as_read, "another program has just changed it; try again");
    Ok(())
}

/// Overwrites a mounted file. A crash can leave it half written, so a private copy of the new bytes exists during the
/// write. The old bytes are not copied, since they may hold what a purge is erasing.
fn write_in_place(path: &Path, as_read: &[u8], bytes: &[u8]) -> anyhow::Result<()> {
    let prefix = path.with_added_extension("mcpops-new-");
    let mut builder = tempfile::Builder::new();
    builder.prefix(prefix.file_name().unwrap_or_default());
    let copy_in = |folder: &Path| -> io::Result<_> {
        let mut copy = builder.tempfile_in(folder)?;
        copy.write_all(bytes)?;
        copy.as_file().sync_all().map(|()| copy)
    };
    // The folder around a mounted file is often read-only.
    let copy = copy_in(path.parent().unwrap_or(path)).or_else(|_| copy_in(&std::env::temp_dir()));
    let copy = copy.context("cannot keep a copy beside it or in the temporary folder; set TMPDIR to a writable one")?;

    let file = File::options().read(true).write(true).open(path)?;
    // The folder's lock is not enough, since another run may reach the file through another folder.
    super::files::lock_briefly(&file);
    check_unchanged(&file, as_read)?;
    let overwrite = |bytes: &[u8]| {
        file.write_all_at(bytes, 0)?;
        file.set_len(bytes.len() as u64)?;
        file.sync_all()
    };
    let Err(error) = overwrite(bytes) else { return Ok(()) };
    if overwrite(as_read).is_ok() {
        return Err(error).context("cannot write it in place");
    }
    let (_, kept) = copy.keep()?;
    Err(error).with_context(|| format!("it is half written; copy {} over it", kept.display()))
}

fn stage(original: &Path, staged: &Path, bytes: &[u8]) -> io::Result<()> {
    let original = File::open(original)?;
    let mut staged = File::options().write(true).create_new(true).mode(0o600).open(staged)?;
    staged.write_all(bytes)?;
    let (wanted, given) = (original.metadata()?, staged.metadata()?);
    if (wanted.uid(), wanted.gid()) != (given.uid(), given.gid()) {
        fchown(&staged, Some(wanted.uid()), Some(wanted.gid()))?;
    }
    copy_attributes(&original, &staged);
    staged.set_permissions(wanted.permissions())?;
    staged.sync_all()
}

/// Copies the extended attributes, which hold access lists and security labels. Not every filesystem has them.
fn copy_attributes(from: &File, to: &File) {
    let (mut names, mut value) = (vec![0_u8; MAX_ATTRIBUTE_BYTES], vec![0_u8; MAX_ATTRIBUTE_BYTES]);
    let length = rustix::fs::flistxattr(from, &mut names[..]).unwrap_or(0);
    for name in names[..length].split(|byte| *byte == 0).filter(|name| !name.is_empty()) {
        if let Ok(length) = rustix::fs::fgetxattr(from, name, &mut value[..]) {
            _ = rustix::fs::fsetxattr(to, name, &value[..length], XattrFlags::empty());
        }
    }
}

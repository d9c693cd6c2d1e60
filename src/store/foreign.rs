//! Replaces another program's file: whole or not at all, and only if nobody else wrote first.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, fchown};
use std::path::Path;

use anyhow::{Context as _, ensure};
use rustix::fs::XattrFlags;

/// The most that Linux allows for the names of a file's extended attributes, and for each value.
const MAX_ATTRIBUTE_BYTES: usize = 1 << 16;

/// `path` must be free of links. The file keeps its owner, its mode and its attributes.
pub fn replace(path: &Path, as_read: &[u8], bytes: &[u8]) -> anyhow::Result<()> {
    // Two runs would share the staged file. Some network filesystems have no locks, and we go on there.
    let folder = File::open(path.parent().unwrap_or(path))?;
    _ = folder.lock();
    // The name is fixed, so that the next run clears away what a killed one left.
    let staged = path.with_added_extension("mcpops-new");
    _ = fs::remove_file(&staged);
    let result = stage(path, &staged, bytes).context("cannot write beside it").and_then(|()| {
        let mut now = Vec::with_capacity(as_read.len() + 1);
        File::open(path)?.take(as_read.len() as u64 + 1).read_to_end(&mut now)?;
        ensure!(now == as_read, "another program has just changed it; try again");
        Ok(fs::rename(&staged, path)?)
    });
    match result {
        Ok(()) => _ = folder.sync_all(),
        Err(_) => _ = fs::remove_file(&staged),
    }
    result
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

/// These hold access lists and security labels. Not every filesystem has them.
fn copy_attributes(from: &File, to: &File) {
    let (mut names, mut value) = (vec![0_u8; MAX_ATTRIBUTE_BYTES], vec![0_u8; MAX_ATTRIBUTE_BYTES]);
    let length = rustix::fs::flistxattr(from, &mut names[..]).unwrap_or(0);
    for name in names[..length].split(|byte| *byte == 0).filter(|name| !name.is_empty()) {
        if let Ok(length) = rustix::fs::fgetxattr(from, name, &mut value[..]) {
            _ = rustix::fs::fsetxattr(to, name, &value[..length], XattrFlags::empty());
        }
    }
}

//! Whether the state directory is fit to hold journals.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use rustix::fs::Access;

use super::{Finding, Setup};
use crate::domain::text::bytes;
use crate::domain::view::order::Order;
use crate::process;
use crate::store::retention;

const LEAST_FREE_BYTES: u64 = 100_000_000;
const LEAST_FREE_FILES: u64 = 1_000;
const MOVE_IT: &str =
    "choose a folder on a local disk with --state-dir or MCPOPS_STATE_DIR, and run `mcpops install` again";

pub fn directory(setup: &Setup) -> Vec<Finding> {
    let state = &setup.context.state;
    let path = state.path();
    // The state directory is created on first use, so check the nearest folder that exists.
    let existing = path.ancestors().find(|folder| folder.exists()).unwrap_or(path);
    let below = [state.sessions(), state.live(), setup.context.incidents_dir()];
    let folders = below.iter().map(|folder| folder.as_path()).filter(|folder| folder.exists());
    let unwritable = [existing].into_iter().chain(folders).find_map(unwritable);
    let faults: Vec<Finding> =
        [unwritable, exposed(path), remote(existing), nearly_full(existing)].into_iter().flatten().collect();
    if !faults.is_empty() {
        return faults;
    }
    vec![Finding::ok(
        path.display(),
        if existing == path { "writable and private, with room" } else { "will be created on first use" },
    )]
}

fn quoted(path: &Path) -> String {
    shell_words::quote(&path.to_string_lossy()).into_owned()
}

fn unwritable(folder: &Path) -> Option<Finding> {
    if !folder.is_dir() {
        return Some(Finding::fail(folder.display(), "not a directory, so nothing is recorded", MOVE_IT));
    }
    let error = rustix::fs::access(folder, Access::WRITE_OK | Access::EXEC_OK).err()?;
    let message = format!("not writable, so nothing is recorded and each tap counts alone: {error}");
    Some(Finding::fail(folder.display(), message, format_args!("make it yours and writable, or {MOVE_IT}")))
}

fn exposed(folder: &Path) -> Option<Finding> {
    let mode = folder.metadata().ok().filter(|metadata| metadata.is_dir())?.mode() & 0o777;
    let message = format!("not private: its mode is {mode:o}, and it holds tool arguments and results");
    (mode & 0o077 != 0).then(|| Finding::fail(folder.display(), message, format_args!("chmod 700 {}", quoted(folder))))
}

fn remote(folder: &Path) -> Option<Finding> {
    let kind = process::network_filesystem(folder)?;
    let message =
        format!("on a network filesystem ({kind}), where appends can overwrite each other and limits miscount");
    Some(Finding::fail(folder.display(), message, MOVE_IT))
}

fn nearly_full(folder: &Path) -> Option<Finding> {
    let disk = rustix::fs::statvfs(folder).ok()?;
    let free = disk.f_bavail.saturating_mul(disk.f_frsize);
    // A filesystem with no fixed number of blocks or files reports a total of zero.
    let left = if disk.f_blocks > 0 && free < LEAST_FREE_BYTES {
        bytes(free)
    } else if disk.f_files > 0 && disk.f_favail < LEAST_FREE_FILES {
        format!("room for {} files", disk.f_favail)
    } else {
        return None;
    };
    Some(Finding::fail(
        folder.display(),
        format_args!("its disk is nearly full: {left} left"),
        format_args!("free some space, or {MOVE_IT}"),
    ))
}

pub fn size(setup: &Setup) -> Vec<Finding> {
    // With a broken config the bound is unknown.
    let excess = setup.config_error.is_none().then(|| retention::preview(&setup.context).excess()).flatten();
    let fix = "end or restart what keeps that session, or raise max_size_mib in the config's [retention]";
    Vec::from_iter(excess.map(|excess| Finding::warn("retention", excess, fix)))
}

pub fn orphans(setup: &Setup) -> Vec<Finding> {
    let found = crate::store::descendants::orphans_in_words(&setup.context.state);
    found
        .map(|words| Finding::warn("orphans", words, "see and end them with `mcpops kill --orphans`"))
        .into_iter()
        .collect()
}

pub fn jobs(setup: &Setup) -> Vec<Finding> {
    let fix = "delete that file, and resolve the job's open incidents by hand";
    let damage = crate::store::jobs::damage(&setup.context.state, None).into_iter();
    damage.map(|(name, words)| Finding::warn(format!("job {name}"), words, fix)).collect()
}

pub fn orders(setup: &Setup) -> Vec<Finding> {
    let in_force = |order: &Order| {
        let (state, since) = (order.stop.state(), order.time.rfc3339());
        let message = format!("its sessions are {state}, by a standing order of {} since {since}", order.by);
        Finding::warn(&order.selector, message, format!("`{}` lifts it", order.selector.release_command()))
    };
    match crate::store::orders::all(&setup.context.state) {
        Ok(orders) => orders.iter().map(in_force).collect(),
        Err(error) => vec![Finding::fail("standing orders", error, "make them readable, as none is obeyed until then")],
    }
}

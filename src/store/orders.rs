//! The standing orders, one file for each.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use percent_encoding::percent_decode_str;

use super::tenant_name::{bounded, encoded, tenant_of_folder};
use super::{StateDir, clock, files};
use crate::domain::view::order::{Order, Selector, Stop};

const SERVER_PREFIX: &str = "server-";

fn folder(state: &StateDir) -> PathBuf {
    state.path().join("orders")
}

fn path(state: &StateDir, Selector { tenant, server }: &Selector) -> PathBuf {
    let tenant = tenant.iter().map(|tenant| encoded("tenant-", tenant.as_str()));
    let server = server.iter().map(|server| encoded(SERVER_PREFIX, server));
    folder(state).join(bounded(tenant.chain(server).collect::<Vec<_>>().join("+")))
}

/// The orders in force, oldest first. Where none was ever given, this costs one system call.
pub fn all(state: &StateDir) -> io::Result<Vec<Order>> {
    let (folder, mut orders) = (folder(state), Vec::new());
    for name in files::finished_names(&folder)? {
        let path = folder.join(&name);
        match fs::read(&path) {
            Ok(bytes) => orders.extend(serde_json::from_slice(&bytes).ok().or_else(|| damaged(&path, &name))),
            // It was lifted just now.
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            Err(error) => return Err(io::Error::new(error.kind(), format!("cannot read {}: {error}", path.display()))),
        }
    }
    orders.sort_by_key(|order| order.time);
    Ok(orders)
}

/// Stores the order, in place of any with the same selector. On return it is on the disk.
pub fn place(state: &StateDir, order: &Order) -> io::Result<()> {
    let path = path(state, &order.selector);
    files::replace(&path, &serde_json::to_vec_pretty(order)?)?;
    File::open(path)?.sync_all()?;
    File::open(folder(state))?.sync_all()
}

pub fn lift(state: &StateDir, order: &Order) -> io::Result<()> {
    fs::remove_file(path(state, &order.selector))?;
    File::open(folder(state))?.sync_all()
}

/// The order for an unreadable file, taken from the file's name, so that damage lifts nothing. It is a hold, since
/// that can be undone.
fn damaged(path: &Path, name: &str) -> Option<Order> {
    let mut selector = Selector::default();
    for part in name.split('+') {
        match part.strip_prefix(SERVER_PREFIX) {
            Some(server) => selector.server = Some(percent_decode_str(server).decode_utf8_lossy().into()),
            None => selector.tenant = Some(tenant_of_folder(part)?),
        }
    }
    let time = clock::time_of(path.metadata().and_then(|file| file.modified()).ok()?);
    Some(Order {
        stop: Stop::Hold,
        selector,
        aliases: Vec::new(),
        by: "unknown".into(),
        time,
        machine: None,
        is_only_stored: false,
    })
}

//! The name of a tenant's file or folder.

use std::fmt::Write;

use percent_encoding::percent_decode_str;

use crate::domain::id::{Fingerprint, TenantId};

/// The tenant's id, percent-encoded. Capitals are encoded too, so that two tenants never share a folder where file
/// names ignore case.
pub(super) fn folder_name(tenant: &TenantId) -> String {
    bounded(encoded("tenant-", tenant.as_str()))
}

/// The prefix, and then the text encoded as a tenant's id is.
pub(super) fn encoded(prefix: &str, text: &str) -> String {
    let mut name = prefix.to_owned();
    for byte in text.bytes() {
        match byte {
            b'a'..=b'z' | b'0'..=b'9' | b'_' | b'-' | b'.' => name.push(char::from(byte)),
            _ => _ = write!(name, "%{byte:02x}"),
        }
    }
    name
}

/// The name, or its hash if it is too long for a file.
pub(super) fn bounded(name: String) -> String {
    if name.len() > 255 { format!("hashed-{:016x}", Fingerprint::of(name).0) } else { name }
}

pub(super) fn tenant_of_folder(name: &str) -> Option<TenantId> {
    percent_decode_str(name.strip_prefix("tenant-")?).decode_utf8().ok()?.parse().ok()
}

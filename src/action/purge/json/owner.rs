//! Decides which tenant owns a member of a JSON cache.

use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use super::super::Subject;
use super::super::ids::{SEPARATORS, is_extensions, is_opaque};
use super::super::pattern::{Claim, Matcher};
use crate::config::Cache;
use crate::domain::id::TenantId;
use crate::wire::document::id_text;
use crate::wire::json::Json;
use crate::wire::tenancy::{is_distinctive, names};

/// Fields besides `tenant` that may name a record's owner. Only `client` makes a match certain, since `customer_id: 12`
/// may as well be a tenant's customer.
const OWNER_FIELDS: [&str; 9] =
    ["client", "account", "company", "customer", "org", "organisation", "organization", "owner", "workspace"];

/// A value, and its key unless it is an element or a line.
#[derive(Clone, Copy)]
pub struct Member<'a> {
    pub key: Option<&'a str>,
    pub value: Json<'a>,
}

pub struct Owners<'a> {
    subject: &'a Subject,
    index_folder: &'a Path,
    /// The root of each `files` cache, and the subject's matcher for it.
    file_caches: Vec<(&'a Path, Matcher)>,
}

impl<'a> Owners<'a> {
    pub fn new(subject: &'a Subject, index: &'a Path, caches: &'a [Cache]) -> anyhow::Result<Owners<'a>> {
        let mut file_caches = Vec::new();
        for cache in caches {
            if let Cache::Files(cache) = cache {
                file_caches.push((cache.root.as_path(), Matcher::for_paths(&cache.paths, subject)?.0));
            }
        }
        Ok(Owners { subject, index_folder: index.parent().unwrap_or(index), file_caches })
    }

    /// Whether the member is certainly the subject's. `files_folder` gives the one folder that all of its container's
    /// members point into, if there is one.
    pub fn is_ours(&self, member: Member<'_>, files_folder: impl Fn() -> Option<PathBuf>) -> bool {
        let ids = &self.subject.names;
        let is_opaque_key = member.key.is_some_and(is_opaque);
        let is_target = |text: &str| {
            let path = Path::new(text);
            let is_named = |id: &TenantId| {
                path.file_name().is_some_and(|name| is_file_of(&name.to_string_lossy(), id.as_str()))
                    && (is_distinctive(id.as_str()) || is_opaque_key)
            };
            let is_in_files_folder = || {
                self.index_folder.join(path).parent() == Some(self.index_folder)
                    || is_opaque_key && files_folder().is_some_and(|folder| path.parent() == Some(&folder))
            };
            let is_lookup =
                |id: &TenantId| id.as_str() == text && is_opaque_key && is_distinctive(text) && !is_opaque(text);
            self.is_in_file_cache(path) || ids.iter().any(is_named) && is_in_files_folder() || ids.iter().any(is_lookup)
        };
        let is_claimed = is_labelled(member, ids)
            || member.key.is_some_and(|key| self.is_in_file_cache(Path::new(key)))
            || member.value.text().is_some_and(|text| is_target(&text));
        is_claimed && !self.names_another_owner(member)
    }

    /// Whether a field contradicts the member's key. A key such as `12` may be a record's number, so then any owner's
    /// field counts.
    fn names_another_owner(&self, Member { key, value }: Member<'_>) -> bool {
        let ids = &self.subject.names;
        let is_weak_key = key.is_some_and(|key| !is_distinctive(key) && ids.iter().any(|id| id.as_str() == key));
        value.members().any(|(name, field)| {
            let name = field_name(&name.text().unwrap_or_default());
            (name == "tenant" || is_weak_key && OWNER_FIELDS.contains(&name.as_str()))
                && id_text(field).is_some()
                && !is_one_of(field, ids)
        })
    }

    /// The known other tenant whose key or field the member has.
    pub fn other_owner(&self, member: Member<'_>) -> Option<&'a TenantId> {
        self.subject.others.iter().find(|other| is_labelled(member, std::slice::from_ref(other)))
    }

    /// Whether a `files` cache is certain that the path is the subject's. It may be relative to the cache or the index.
    fn is_in_file_cache(&self, path: &Path) -> bool {
        let beside_index = self.index_folder.join(path);
        // Without the root in it or an extension, `12/03/2026` is as likely a date as a path.
        let is_file = path.extension().is_some_and(|end| is_extensions(&format!(".{}", end.display())));
        self.file_caches.iter().any(|(root, matcher)| {
            let is_path = is_file || path.is_absolute() || !self.index_folder.starts_with(root);
            let readings = [
                beside_index.strip_prefix(root).ok().filter(|_| is_path),
                Some(path).filter(|it| is_file && it.is_relative()),
            ];
            readings.into_iter().flatten().any(|below| {
                let names: Vec<&[u8]> = below.iter().map(OsStrExt::as_bytes).filter(|name| name != b".").collect();
                !below.components().any(|part| part == Component::ParentDir)
                    && matches!(matcher.claim_on_path(&names, is_file), Claim::Certain(_))
            })
        })
    }

    /// Whether the subject may be named anywhere in these bytes of JSON.
    pub fn may_mention(&self, bytes: &[u8]) -> bool {
        // No spelling of an ASCII id is shorter than the id, which spares a search of each tiny element.
        let fits = |id: &&str| bytes.len() >= id.len() || !id.is_ascii();
        self.subject.names.iter().map(TenantId::as_str).filter(fits).any(|id| names(bytes, id))
    }

    /// Whether a key or string names the subject. A number or a short id turns up in any text, so it counts only as a
    /// whole field of a key or path.
    pub fn is_mentioned_in(&self, text: &str) -> bool {
        self.subject.names.iter().map(TenantId::as_str).any(|id| match is_distinctive(id) {
            true => names(text.as_bytes(), id),
            false => text.split(SEPARATORS).any(|field| field == id || is_file_of(field, id)),
        })
    }

    /// Whether a field's whole value is the subject's id: as a string, or as a number under a name such as `org_id`.
    pub fn is_id_field(&self, key: &str, value: Json<'_>) -> bool {
        let field = field_name(key);
        let takes_id =
            key.to_lowercase().ends_with("id") || field == "tenant" || OWNER_FIELDS.contains(&field.as_str());
        (value.escaped().is_some() || takes_id) && is_one_of(value, &self.subject.names)
    }
}

/// Whether the member's key or fields say that it is one of these tenants'.
fn is_labelled(Member { key, value }: Member<'_>, ids: &[TenantId]) -> bool {
    let starts_with_owner = |label: &str| ids.iter().any(|id| starts_with_id(label, id.as_str()));
    let is_labelled_by = |label: Option<Json<'_>>| label.and_then(id_text).is_some_and(|it| starts_with_owner(&it));
    if key.map_or_else(|| is_labelled_by(Some(value)), starts_with_owner) {
        return true;
    }
    let fields = value.members().filter_map(|(key, value)| Some((field_name(&key.text()?), value)));
    let (tenants, owners): (Vec<_>, Vec<_>) = fields
        .filter(|(name, value)| !value.is_null() && (name == "tenant" || OWNER_FIELDS.contains(&name.as_str())))
        .partition(|(name, _)| name == "tenant");
    let are_ours = |fields: &[(String, Json<'_>)]| fields.iter().all(|(_, value)| is_one_of(*value, ids));
    if !tenants.is_empty() {
        return are_ours(&tenants);
    }
    // A key that a person chose may be the real owner's id.
    if key.is_some_and(|key| !is_opaque(key)) || !are_ours(&owners) {
        return false;
    }
    // The reference memory server's records.
    let [kind, name, from] = value.pick(["type", "name", "from"]);
    owners.iter().any(|(name, _)| name == "client")
        || kind.is_some_and(|kind| kind.is_text("entity")) && is_labelled_by(name)
        || kind.is_some_and(|kind| kind.is_text("relation")) && is_labelled_by(from)
}

fn is_one_of(value: Json<'_>, ids: &[TenantId]) -> bool {
    id_text(value).is_some_and(|text| ids.iter().any(|id| id.as_str() == text))
}

/// `tenant` for `tenant`, `tenant_id` and `tenantId`.
fn field_name(key: &str) -> String {
    let name = key.to_lowercase().replace(['_', '-'], "");
    name.strip_suffix("id").map_or_else(|| name.clone(), str::to_owned)
}

/// Whether the label is the id, its file, or a composite key such as `acme:style`. `12:30` is not a key of the tenant
/// `12`.
fn starts_with_id(label: &str, id: &str) -> bool {
    label.strip_prefix(id).is_some_and(|rest| {
        rest.is_empty() || is_extensions(rest) || is_distinctive(id) && rest.starts_with(SEPARATORS)
    })
}

fn is_file_of(name: &str, id: &str) -> bool {
    name.strip_prefix(id).is_some_and(is_extensions)
}

/// The folder of the files that an index points at, if all lie in one and there are several.
pub fn common_folder(container: Json<'_>) -> Option<PathBuf> {
    let mut paths = container.members().map(|(_, value)| value.text());
    let first = paths.next()??;
    let (folder, mut has_several) = (Path::new(&*first).parent()?, false);
    for path in paths {
        let path = path?;
        if Path::new(&*path).parent() != Some(folder) {
            return None;
        }
        has_several |= path != first;
    }
    (has_several && !first.contains("://")).then(|| folder.to_owned())
}

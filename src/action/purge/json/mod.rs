//! The `json` cache: the members of one object or array, or the lines of JSON Lines. Every byte of the others stays
//! as it is.

mod owner;
#[cfg(test)]
mod tests;
mod walk;

use std::io::ErrorKind;

use anyhow::Context as _;

use self::owner::Owners;
use self::walk::Edit;
use super::{Holdings, Place, Subject};
use crate::config::{Cache, JsonCache, bounded};
use crate::store::foreign::{self, Method};

/// The largest file that is purged. It is edited in memory, where it takes about three times its size.
const MAX_BYTES: u64 = 256 * bounded::MIB;

/// A JSON cache, and all the config's caches. The others say where the tenant's files are, and which other parts of
/// this file are purged.
pub struct Index<'a>(pub &'a JsonCache, pub &'a [Cache]);

impl Index<'_> {
    /// The file's text, or `None` if the cache has not written it yet. A missing folder is an error, since the cache is
    /// then down.
    fn read(&self) -> anyhow::Result<Option<String>> {
        let file = &self.0.file;
        match bounded::read(file, MAX_BYTES) {
            Err(error) if error.kind() == ErrorKind::NotFound && file.parent().is_some_and(|up| up.is_dir()) => {
                Ok(None)
            }
            bytes => {
                let bytes = bytes.with_context(|| format!("cannot read {}", file.display()))?;
                String::from_utf8(bytes).map(Some).context("it is not UTF-8")
            }
        }
    }

    fn edit(&self, text: &str, subject: &Subject, is_erasing: bool) -> anyhow::Result<Edit> {
        let Index(cache, all) = *self;
        let others = all.iter().filter_map(|other| match other {
            Cache::Json(other) if other.file == cache.file && other.container != cache.container => {
                Some(other.container.as_slice())
            }
            _ => None,
        });
        let task = walk::Task {
            place: self.name(),
            subject,
            owners: Owners::new(subject, &cache.file, all)?,
            container: &cache.container,
            other_containers: others.collect(),
            has_lines_name: cache.file.extension().is_some_and(|end| end == "jsonl" || end == "ndjson"),
            is_erasing,
        };
        task.run(text)
    }
}

impl Place for Index<'_> {
    fn name(&self) -> String {
        format!("{} ({})", self.0.name, self.0.file.display())
    }

    fn unit(&self) -> Option<&'static str> {
        Some("member")
    }

    fn scan(&self, subject: &Subject) -> anyhow::Result<Holdings> {
        match self.read()? {
            Some(text) => {
                let mut holdings = self.edit(&text, subject, false)?.holdings;
                if holdings.entries > 0 {
                    match foreign::method(&self.0.file.canonicalize()?) {
                        Ok(Method::Rename) => {}
                        Ok(Method::InPlace) => {
                            holdings.notes.push(format!("{}: {}.", self.0.file.display(), foreign::IN_PLACE))
                        }
                        Err(error) => holdings.warnings.push(format!("{error}.")),
                    }
                }
                Ok(holdings)
            }
            None => Ok(Holdings { warnings: vec!["there is no such file.".to_owned()], ..Holdings::default() }),
        }
    }

    fn erase(&self, subject: &Subject, erased: &mut dyn FnMut(u64)) -> anyhow::Result<()> {
        let Some(text) = self.read()? else { return Ok(()) };
        let edit = self.edit(&text, subject, true)?;
        if edit.removed > 0 {
            foreign::replace(&self.0.file.canonicalize()?, text.as_bytes(), edit.text.as_bytes())?;
            erased(edit.removed);
        }
        Ok(())
    }
}

#[cfg(any(test, fuzzing))]
pub fn index_without(text: &str, tenant: &str) -> Option<String> {
    let subject = Subject { names: vec![tenant.parse().ok()?], ..Subject::default() };
    let cache = JsonCache { name: String::new(), file: "/index.json".into(), container: Vec::new() };
    Some(Index(&cache, &[]).edit(text, &subject, true).ok()?.text)
}

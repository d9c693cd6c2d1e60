//! Purge: check that a tenant is out of use, erase it from every cache and from our own content, then look again.

mod checks;
mod command;
mod files;
mod http;
pub mod json;
mod mcp;
mod own_content;
pub mod pattern;
mod redis;
pub mod reinstate;
mod run;
mod sqlite;
mod subject;

use anyhow::ensure;

pub use self::run::{REMAINS, run};
use self::subject::Subject;
use crate::config::Cache;
use crate::domain::id::{Fingerprint, TenantId};
use crate::domain::plan::{Consent, Line, Plan, PurgeScope, Request};
use crate::domain::text::{bytes, count};
use crate::store::Context;

const MAX_SAMPLES: usize = 5;

/// What one place holds of the subject.
#[derive(Debug, Default)]
struct Holdings {
    entries: u64,
    bytes: u64,
    /// Not every entry was measured.
    is_size_partial: bool,
    samples: Vec<String>,
    /// An entry that is also another tenant's. It is never erased.
    contested: Option<String>,
    /// What may be further aliases.
    revealed: Vec<TenantId>,
    warnings: Vec<String>,
}

impl Holdings {
    fn add(&mut self, name: impl FnOnce() -> String, size: u64) {
        self.entries += 1;
        self.bytes += size;
        if self.samples.len() < MAX_SAMPLES {
            self.samples.push(name());
        }
    }

    fn in_words(&self, unit: &str) -> String {
        let lead = if self.is_size_partial { "at least " } else { "" };
        format!("{} ({lead}{})", count(self.entries, unit), bytes(self.bytes))
    }
}

/// Somewhere that a tenant's data lies.
trait Place {
    /// It goes into plans and receipts, so it holds no URL.
    fn name(&self) -> String;
    /// What its entries are called. `None` for a place that is only asked to purge itself.
    fn unit(&self) -> Option<&'static str>;
    /// Changes nothing.
    fn scan(&self, _subject: &Subject) -> anyhow::Result<Holdings> {
        Ok(Holdings::default())
    }
    /// Tells `erased` of entries as they go.
    fn erase(&self, subject: &Subject, erased: &mut dyn FnMut(u64)) -> anyhow::Result<()>;
    /// Fails if anything is left. Returns remarks for the receipt, or `None` when it has no way to look.
    fn verify(&self, subject: &Subject) -> anyhow::Result<Option<Vec<String>>> {
        let left = self.scan(subject)?;
        let amount = left.in_words(self.unit().unwrap_or("item"));
        ensure!(left.entries == 0, "{amount} still there afterwards, such as {}", left.samples.join(", "));
        Ok(Some(left.warnings))
    }
}

/// Memory comes first, since a server may flush it to disk.
fn places<'a>(context: &'a Context, scope: &PurgeScope) -> Vec<Box<dyn Place + 'a>> {
    let place = |cache: &'a Cache| -> (u8, Box<dyn Place + 'a>) {
        match cache {
            Cache::Mcp(cache) => (0, Box::new(mcp::Mcp(cache, context))),
            Cache::Http(cache) => (0, Box::new(http::Http(cache))),
            Cache::Command(cache) => (0, Box::new(command::Command(cache))),
            Cache::Redis(cache) => (1, Box::new(redis::Redis(cache))),
            Cache::Files(cache) => (2, Box::new(files::Files(cache))),
            Cache::Json(cache) => (2, Box::new(json::Index(cache))),
            Cache::Sqlite(cache) => (2, Box::new(sqlite::Sqlite(cache))),
        }
    };
    let mut ranked: Vec<_> = context.config.caches.iter().map(place).collect();
    ranked.sort_by_key(|(rank, _)| *rank);
    if !scope.is_flush {
        ranked.push((3, Box::new(own_content::OwnContent(&context.state))));
    }
    ranked.into_iter().map(|(_, place)| place).collect()
}

fn fingerprint(context: &Context, subject: &Subject) -> Fingerprint {
    Fingerprint::of(format!("{:?}{:?}", subject.names, context.config.caches))
}

/// The checks again, just before the run. No scan is needed, since each place spares contested entries as it erases.
pub fn recheck(context: &Context, tenant: &TenantId, scope: &PurgeScope) -> anyhow::Result<Fingerprint> {
    let subject = Subject::of(context, tenant, &scope.aliases)?;
    let failures = checks::run(context, &subject, scope)?.failures;
    ensure!(failures.is_empty(), "nothing was done: {}", failures.join("; "));
    Ok(fingerprint(context, &subject))
}

pub fn plan(context: &Context, tenant: &TenantId, scope: &PurgeScope) -> anyhow::Result<Plan> {
    let subject = Subject::of(context, tenant, &scope.aliases)?;
    let checks::Checks { mut lines, mut failures, kill } = checks::run(context, &subject, scope)?;
    if subject.names.len() > 1 {
        lines.push(Line::Text(format!("Covers all its names: {}.", subject.listed())));
    }
    let mut scope = PurgeScope { offered: Vec::new(), entries: 0, ..scope.clone() };
    let places = places(context, &scope);
    for place in &places {
        let name = place.name();
        let Some(unit) = place.unit() else {
            lines.push(Line::Text(format!("{name}: will be asked to purge each name; its entries cannot be listed.")));
            continue;
        };
        match place.scan(&subject) {
            Ok(holdings) => {
                lines.push(Line::Text(format!("{name}: {}", holdings.in_words(unit))));
                failures.extend(holdings.contested.map(|entry| {
                    format!("{name}: {entry} also matches another tenant; correct it, or narrow the cache's patterns")
                }));
                scope.entries += holdings.entries;
                scope.offered.extend(holdings.revealed);
                let listed = holdings.samples.len() as u64;
                let rest = if listed == 0 { 0 } else { holdings.entries - listed };
                lines.extend(
                    holdings.samples.into_iter().chain((rest > 0).then(|| format!("and {rest} more"))).map(Line::Item),
                );
                lines.extend(holdings.warnings.into_iter().map(Line::Warning));
            }
            Err(error) => lines.push(Line::Warning(format!("{name} cannot be read, so its step will fail: {error:#}"))),
        }
    }
    if scope.entries == 0 && places.iter().all(|place| place.unit().is_some()) {
        lines.push(Line::Warning(format!("nothing of {tenant} was found; check the name, including its case.")));
    }
    if context.config.caches.is_empty() {
        lines.push(Line::Warning("the config lists no [[caches]], so no other system is purged.".to_owned()));
    }
    scope.offered.sort();
    scope.offered.dedup();
    let offers = scope.offered.iter().map(|alias| {
        Line::Warning(format!("an index links {alias} to {tenant}. It is no alias unless you adopt it (--alias)."))
    });
    let failed = failures.iter().map(|failure| Line::Warning(format!("check failed: {failure}.")));
    let lines = failed.chain(offers).chain(lines).collect();
    let verb = if scope.is_flush { "Flush the caches of" } else { "Purge" };
    let (title, consent) = match failures.is_empty() {
        true => (format!("{verb} {tenant}? This cannot be undone."), Consent::Typed(tenant.to_string())),
        false => (format!("{tenant} cannot be purged yet"), Consent::Blocked { remedy: kill.map(Box::new) }),
    };
    let request = Request::Purge { tenant: tenant.clone(), scope };
    Ok(Plan { request, target: fingerprint(context, &subject), title, lines, consent })
}

//! Purge: erase one tenant from every cache and from our own content, then look again.

mod files;
mod own_content;
mod pattern;

use std::collections::BTreeSet;

use anyhow::ensure;

use crate::config::Cache;
use crate::domain::id::{Fingerprint, TenantId};
use crate::domain::plan::{Consent, Line, Outcome, Plan, Progress, Request};
use crate::domain::text::{bytes, count};
use crate::store::Context;

const MAX_SAMPLES: usize = 5;
/// A progress report for every entry would cost more than erasing it.
const PROGRESS_EVERY: u64 = 200;

/// Whom a purge is for, and whom it must not touch.
struct Subject {
    /// The tenant's id, then its aliases.
    names: Vec<TenantId>,
    others: Vec<TenantId>,
}

/// What one place holds of the subject.
#[derive(Debug, Default)]
struct Holdings {
    entries: u64,
    bytes: u64,
    samples: Vec<String>,
    /// An entry that is also another tenant's.
    contested: Option<String>,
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

    fn in_words(&self) -> String {
        format!("{} ({})", count(self.entries, "file"), bytes(self.bytes))
    }
}

/// Somewhere that a tenant's data lies.
trait Place {
    fn name(&self) -> String;
    fn scan(&self, subject: &Subject) -> anyhow::Result<Holdings>;
    /// Calls `erased` after each entry.
    fn erase(&self, subject: &Subject, erased: &mut dyn FnMut()) -> anyhow::Result<()>;
}

fn places(context: &Context) -> Vec<Box<dyn Place + '_>> {
    let caches = context.config.caches.iter().map(|cache| match cache {
        Cache::Files(cache) => Box::new(files::Files(cache)) as Box<dyn Place>,
    });
    caches.chain([Box::new(own_content::OwnContent(&context.state)) as Box<dyn Place>]).collect()
}

impl Subject {
    fn of(context: &Context, tenant: &TenantId) -> Subject {
        let names = context.config.tenants.names_of(tenant);
        let known: BTreeSet<TenantId> = context.known_tenants();
        let others = known
            .iter()
            .flat_map(|known| context.config.tenants.names_of(known))
            .filter(|name| !names.contains(name))
            .collect();
        Subject { names, others }
    }
}

pub fn plan(context: &Context, tenant: &TenantId) -> anyhow::Result<Plan> {
    let subject = Subject::of(context, tenant);
    let mut lines = Vec::new();
    if subject.names.len() > 1 {
        let names: Vec<&str> = subject.names.iter().map(TenantId::as_str).collect();
        lines.push(Line::Text(format!("Covers all its names: {}.", names.join(", "))));
    }
    let mut found = 0;
    for place in places(context) {
        let name = place.name();
        match place.scan(&subject) {
            Ok(holdings) => {
                let contested = holdings.contested.as_deref().unwrap_or_default();
                ensure!(
                    contested.is_empty(),
                    "{name}: {contested} also matches another tenant, so nothing is purged; narrow the cache's patterns"
                );
                lines.push(Line::Text(format!("{name}: {}", holdings.in_words())));
                found += holdings.entries;
                let rest = holdings.entries - holdings.samples.len() as u64;
                lines.extend(
                    holdings.samples.into_iter().chain((rest > 0).then(|| format!("and {rest} more"))).map(Line::Item),
                );
                lines.extend(holdings.warnings.into_iter().map(Line::Warning));
            }
            Err(error) => lines.push(Line::Warning(format!("{name} cannot be read, so its step will fail: {error:#}"))),
        }
    }
    if found == 0 {
        lines.push(Line::Warning(format!("nothing of {tenant} was found; check the name, including its case.")));
    }
    if context.config.caches.is_empty() {
        lines.push(Line::Warning("the config lists no [[caches]], so only what mcpops stored is erased.".to_owned()));
    }
    Ok(Plan {
        request: Request::Purge { tenant: tenant.clone() },
        target: Fingerprint::of(format!("{:?}{:?}", subject.names, context.config.caches)),
        title: format!("Purge {tenant}? This cannot be undone."),
        lines,
        consent: Consent::Typed(tenant.to_string()),
    })
}

/// A place that fails does not stop the others, and a second run finishes the job.
pub fn run(context: &Context, tenant: &TenantId, progress: &mut dyn FnMut(Progress)) -> anyhow::Result<Outcome> {
    let subject = Subject::of(context, tenant);
    let (mut lines, mut erased, mut failed) = (Vec::new(), 0, 0);
    for place in places(context) {
        let name = place.name();
        match purge_place(place.as_ref(), &subject, &mut erased, progress) {
            Ok(held) => {
                lines.push(Line::Text(format!("{name}: erased {}; a second scan found nothing.", held.in_words())));
                lines.extend(held.warnings.into_iter().map(Line::Warning));
            }
            Err(error) => {
                failed += 1;
                lines.push(Line::Warning(format!("{name} failed: {error:#}")));
            }
        }
    }
    let erased = count(erased, "file");
    let summary = match failed {
        0 => format!("Purged {tenant}: {erased} erased, verified."),
        _ => format!(
            "The purge of {tenant} is incomplete: {erased} erased, and {} failed. Fix the cause and run it again.",
            count(failed, "step")
        ),
    };
    Ok(Outcome { verified: failed == 0, summary, lines, started: None })
}

fn purge_place(
    place: &dyn Place,
    subject: &Subject,
    erased: &mut u64,
    progress: &mut dyn FnMut(Progress),
) -> anyhow::Result<Holdings> {
    let (held, before) = (place.scan(subject)?, *erased);
    let mut report = |done| progress(Progress { step: place.name(), done, total: held.entries.max(done) });
    report(0);
    place.erase(subject, &mut || {
        *erased += 1;
        if (*erased - before).is_multiple_of(PROGRESS_EVERY) {
            report(*erased - before);
        }
    })?;
    let left = place.scan(subject)?;
    ensure!(left.entries == 0, "{} still there afterwards, such as {}", left.in_words(), left.samples.join(", "));
    Ok(held)
}

//! A purge's plan: the checks, and what each place holds.

use anyhow::ensure;

use super::places::{fingerprint, lineage, places};
use super::{Holdings, Subject, checks};
use crate::domain::id::{Fingerprint, TenantId};
use crate::domain::text::{count, nearest};
use crate::domain::view::plan::{Consent, Line, Plan, PurgeScope, Request, Uncertain};
use crate::store::{Context, tenants};

pub fn plan(context: &Context, tenant: &TenantId, scope: &PurgeScope, subject: &Subject) -> anyhow::Result<Plan> {
    let checks::Checks { mut lines, failures, kill } = checks::run(context, subject, scope)?;
    if subject.names.len() > 1 {
        lines.push(Line::Text(format!("Covers all its names: {}.", subject.listed())));
    }
    let mut scope = scope.without_findings();
    let mut is_all_empty = true;
    let lineage = lineage(context, &scope, subject);
    for place in places(context, &scope, &lineage) {
        let name = place.name();
        let Some(unit) = place.unit() else {
            lines.push(Line::Text(format!("{name}: will be asked to purge each name; its entries cannot be listed.")));
            is_all_empty = false;
            continue;
        };
        match place.scan(subject) {
            Ok(mut holdings) => {
                for entry in &mut holdings.uncertain {
                    entry.cache.clone_from(&name);
                    entry.is_included = scope.include_uncertain || subject.takes(entry.key);
                }
                lines.push(Line::Text(format!("{name}: {}", holdings.in_words(unit))));
                lines.extend(lines_of(&holdings));
                is_all_empty &= holdings.entries + holdings.doubtful() + holdings.erasable_transcripts == 0;
                is_all_empty &= holdings.remains.is_empty();
                scope.entries += holdings.entries;
                scope.erasable_transcripts += holdings.erasable_transcripts;
                scope.offered.extend(holdings.revealed);
                scope.uncertain.extend(holdings.uncertain);
            }
            Err(error) => {
                lines.push(Line::Warning(format!("{name} cannot be read, so its step will fail: {error:#}")));
                is_all_empty = false;
            }
        }
    }
    if is_all_empty {
        let known = tenants::known(&context.state);
        let others = known.iter().filter(|it| !subject.names.contains(it)).map(TenantId::as_str);
        let hint = match nearest(tenant.as_str(), others) {
            Some(name) => format!("did you mean `{name}`?"),
            None => "check the name, including its case.".to_owned(),
        };
        lines.push(Line::Warning(format!("nothing of {tenant} was found; {hint}")));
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
    Ok(Plan { request, target: fingerprint(context, subject), title, lines, consent })
}

/// Repeats the checks just before the run, and returns the fingerprint. It needs no scan, since each place spares
/// uncertain entries as it erases.
pub fn recheck(context: &Context, scope: &PurgeScope, subject: &Subject) -> anyhow::Result<Fingerprint> {
    let failures = checks::run(context, subject, scope)?.failures;
    ensure!(failures.is_empty(), "nothing was done: {}", failures.join("; "));
    Ok(fingerprint(context, subject))
}

/// The plan's lines under a place's heading.
fn lines_of(holdings: &Holdings) -> Vec<Line> {
    let mut lines = counted(&holdings.samples, holdings.entries);
    lines.extend(holdings.notes.iter().chain(&holdings.remains).cloned().map(Line::Item));
    let (included, kept): (Vec<&Uncertain>, Vec<&Uncertain>) = holdings.uncertain.iter().partition(|it| it.is_included);
    for (entries, fate) in [(included, "will be erased too"), (kept, "will stay, unless you pass --include-uncertain")]
    {
        if !entries.is_empty() {
            let amount = count(entries.len() as u64, "uncertain item");
            lines.push(Line::Warning(format!("{amount}, which may be another owner's, {fate}:")));
            lines.extend(entries.iter().map(|entry| Line::Item(entry.in_words())));
        }
    }
    if holdings.unlisted > 0 {
        lines.push(Line::Warning(format!(
            "{} more are uncertain, and stay since they are not listed; make the patterns exact, or purge again.",
            holdings.unlisted
        )));
    }
    if holdings.contested_entries > 0 {
        let amount = count(holdings.contested_entries, "uncertain item");
        lines.push(Line::Warning(format!("{amount} will stay until the cache tells the two tenants apart:")));
        lines.extend(counted(&holdings.contested, holdings.contested_entries));
    }
    lines.extend(holdings.warnings.iter().cloned().map(Line::Warning));
    lines
}

/// The samples, and how many of the total they leave out.
fn counted(samples: &[String], total: u64) -> Vec<Line> {
    let rest = total.saturating_sub(samples.len() as u64);
    let more = (rest > 0 && !samples.is_empty()).then(|| format!("and {rest} more"));
    samples.iter().cloned().chain(more).map(Line::Item).collect()
}

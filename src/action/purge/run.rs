//! A purge's steps, in order. One that fails does not stop the others, and a second run finishes the job.

use anyhow::{Context as _, ensure};

use super::places::{lineage, places};
use super::{Holdings, Place, Subject};
use crate::domain::event::Actor;
use crate::domain::id::TenantId;
use crate::domain::text::count;
use crate::domain::view::plan::{Line, Outcome, Progress, PurgeScope, items};
use crate::process;
use crate::store::receipts::{self, Receipt, Status, Step};
use crate::store::tenants::{self, Retirement};
use crate::store::{Context, clock};
use crate::wire::excerpt;

/// How many entries go between progress reports, since a report costs more than erasing one entry.
const PROGRESS_EVERY: u64 = 200;
/// How many kept entries the outcome lists for one place. The receipt has more.
const MAX_SHOWN: usize = 20;
pub const REMAINS: [&str; 5] = [
    "The records of mcpops (journals, incidents, the audit log, the retirement and receipts) still name the tenant's id.",
    "Other tenants' own requests and saved items stay, even where they quote this tenant.",
    "Servers' tool definitions stay, and so does stored content that has no tenant and that nothing ties to this one.",
    "Agent hosts' prompt histories and file backups, and transcripts that only mention the tenant, were not searched.",
    "Backups, snapshots, Redis persistence files, and any store that is not listed above were not reached.",
];

pub fn run(
    context: &Context,
    tenant: &TenantId,
    scope: &PurgeScope,
    subject: &Subject,
    by: &Actor,
    reason: Option<&str>,
    progress: &mut dyn FnMut(Progress),
) -> anyhow::Result<Outcome> {
    let (id, aliases) = subject.names.split_first().context("the tenant has no name")?;
    let record = Retirement { tenant: id.clone(), aliases: aliases.to_vec(), time: clock::now(), by: by.name().into() };
    if !scope.is_flush {
        tenants::retire(&context.state, &record).context("cannot record the retirement, so nothing was erased")?;
    }
    let mut done = 0;
    let (mut steps, mut remains) = (Vec::new(), Vec::new());
    let lineage = lineage(context, scope, subject);
    for place in places(context, scope, &lineage) {
        let mut report = |more| {
            let before = done;
            done += more;
            if more == 0 || before / PROGRESS_EVERY != done / PROGRESS_EVERY {
                progress(Progress { step: place.name(), done, total: scope.entries.max(done) });
            }
        };
        steps.push(take_step(place.as_ref(), subject, &mut report, &mut remains));
    }

    let having = |status| steps.iter().filter(|step| step.status == status).count() as u64;
    let (failed, unverified) = (having(Status::Failed), having(Status::NotVerified));
    let erased = count(done, "item");
    let verb = if scope.is_flush { "Flushed" } else { "Purged" };
    let kept: u64 = steps.iter().map(|step| step.uncertain).sum();
    let uncertain = count(kept, "uncertain item");
    let summary = match (failed, kept, unverified) {
        (0, 0, 0) if !remains.is_empty() => {
            format!("{verb} {tenant}: {erased} erased, verified. Some of its data stays, as listed.")
        }
        (0, 0, 0) => format!("{verb} {tenant}: {erased} erased, verified."),
        (0, 0, _) => format!("{verb} {tenant}: {erased} erased; {} not verified.", count(unverified, "cache")),
        (0, _, _) => format!(
            "The purge of {tenant} is incomplete: {erased} erased, and {uncertain} kept, which may be another owner's."
        ),
        _ => format!(
            "The purge of {tenant} is incomplete: {erased} erased, and {} failed. Fix the cause and run it again.",
            count(failed, "step")
        ),
    };
    let mut lines: Vec<Line> = steps.iter().flat_map(lines_of).collect();
    lines.extend(remains.iter().cloned().map(Line::Text));
    remains.extend(REMAINS.map(str::to_owned));
    remains.extend(scope.is_flush.then(|| "This was a flush: all that mcpops stored of the tenant stays.".to_owned()));
    let reason = reason.map(excerpt::of_text);
    let receipt = Receipt {
        tenant: record.tenant,
        aliases: record.aliases,
        retired: !scope.is_flush,
        by: record.by,
        machine: process::machine(),
        time: record.time,
        reason: reason.as_deref(),
        job_configs: if scope.is_flush { &[] } else { &context.config.tenants.job_configs },
        summary: &summary,
        steps,
        remains,
        conversations: lineage.conversations(),
        marks: &lineage.marks,
    };
    let written = receipts::write(&context.state, &receipt);
    lines.push(match &written {
        Ok(path) => Line::Text(format!("Receipt: {}, with JSON beside it.", path.display())),
        Err(error) => Line::Warning(format!("cannot write the receipt: {error}")),
    });
    Ok(Outcome::new(failed == 0 && kept == 0 && written.is_ok(), summary, lines))
}

/// Erases and verifies one place. Adds to `remains` what the place leaves on purpose.
fn take_step(place: &dyn Place, subject: &Subject, report: &mut dyn FnMut(u64), remains: &mut Vec<String>) -> Step {
    let mut erased = 0;
    report(0);
    let result = place.erase(subject, &mut |more| {
        erased += more;
        report(more);
    });
    let (status, left) = match result.and_then(|()| look_again(place, subject)) {
        Ok(Some(left)) if left.doubtful() > 0 => (Status::Uncertain, left),
        Ok(Some(left)) if left.is_partly_unchecked => (Status::NotVerified, left),
        Ok(Some(left)) => (Status::Verified, left),
        Ok(None) => (Status::NotVerified, Holdings::default()),
        Err(error) => (Status::Failed, Holdings { warnings: vec![format!("{error:#}")], ..Holdings::default() }),
    };
    let uncertain = left.doubtful();
    let listed = left.uncertain.iter().map(|it| format!("{}: {}", it.entry, it.reason));
    let mut kept: Vec<String> = left.contested.into_iter().chain(listed).collect();
    let rest = uncertain - kept.len() as u64;
    kept.extend((rest > 0).then(|| format!("{rest} more")));
    let has_remains = !left.remains.is_empty();
    remains.extend(left.remains);
    tracing::debug!(erased, uncertain, verified = status == Status::Verified, "purged a place");
    let (cache, unit) = (place.name(), place.unit());
    Step { cache, erased: unit.map(|_| erased), unit, status, remarks: left.warnings, uncertain, kept, has_remains }
}

/// Verifies a place, and fails if an entry that should have been erased is still there.
fn look_again(place: &dyn Place, subject: &Subject) -> anyhow::Result<Option<Holdings>> {
    let Some(left) = place.verify(subject)? else { return Ok(None) };
    let amount = left.in_words(place.unit().unwrap_or("item"));
    ensure!(left.entries == 0, "{amount} still there afterwards, such as {}", left.samples.join(", "));
    if let Some(included) = left.uncertain.iter().find(|entry| subject.takes(entry.key)) {
        anyhow::bail!("{} is still there afterwards", included.entry);
    }
    Ok(Some(left))
}

fn lines_of(step: &Step) -> Vec<Line> {
    let line = if step.status == Status::Verified { Line::Text } else { Line::Warning };
    let remarks = step.remarks.iter().cloned().map(Line::Item);
    std::iter::once(line(step.in_words())).chain(items(step.kept.iter().cloned(), MAX_SHOWN)).chain(remarks).collect()
}

//! A purge's steps, in order. One that fails does not stop the others, and a second run finishes the job.

use anyhow::Context as _;

use super::{Place, Subject, places};
use crate::domain::event::Actor;
use crate::domain::id::TenantId;
use crate::domain::plan::{Line, Outcome, Progress, PurgeScope};
use crate::domain::text::count;
use crate::process;
use crate::store::receipts::{self, Receipt, Status, Step};
use crate::store::tenants::{self, Retirement};
use crate::store::{Context, clock};
use crate::wire::excerpt;

/// A progress report for every entry would cost more than erasing it.
const PROGRESS_EVERY: u64 = 200;
pub const REMAINS: [&str; 4] = [
    "Journals, incidents, the audit log, the retirement record and receipts still name the tenant's id.",
    "Other tenants' requests and stashes stay, even where they quote this tenant.",
    "Agent hosts' transcripts are outside the reach of mcpops.",
    "So are backups, snapshots, Redis persistence files, and any cache that the config does not list.",
];

pub fn run(
    context: &Context,
    tenant: &TenantId,
    scope: &PurgeScope,
    by: &Actor,
    reason: Option<&str>,
    progress: &mut dyn FnMut(Progress),
) -> anyhow::Result<Outcome> {
    let subject = Subject::of(context, tenant, &scope.aliases)?;
    let (id, aliases) = subject.names.split_first().context("the tenant has no name")?;
    let record = Retirement { tenant: id.clone(), aliases: aliases.to_vec(), time: clock::now(), by: by.name().into() };
    if !scope.is_flush {
        tenants::retire(&context.state, &record).context("cannot record the retirement, so nothing was erased")?;
    }
    let mut done = 0;
    let mut steps = Vec::new();
    for place in places(context, scope) {
        let mut report = |more| {
            let before = done;
            done += more;
            if more == 0 || before / PROGRESS_EVERY != done / PROGRESS_EVERY {
                progress(Progress { step: place.name(), done, total: scope.entries.max(done) });
            }
        };
        steps.push(take_step(place.as_ref(), &subject, &mut report));
    }

    let having = |status| steps.iter().filter(|step| step.status == status).count() as u64;
    let (failed, unverified) = (having(Status::Failed), having(Status::NotVerified));
    let erased = count(done, "item");
    let verb = if scope.is_flush { "Flushed" } else { "Purged" };
    let summary = match (failed, unverified) {
        (0, 0) => format!("{verb} {tenant}: {erased} erased, verified."),
        (0, _) => format!("{verb} {tenant}: {erased} erased; {} not verified.", count(unverified, "cache")),
        _ => format!(
            "The purge of {tenant} is incomplete: {erased} erased, and {} failed. Fix the cause and run it again.",
            count(failed, "step")
        ),
    };
    let mut lines: Vec<Line> = steps.iter().flat_map(lines_of).collect();
    let mut remains = REMAINS.to_vec();
    remains.extend(scope.is_flush.then_some("This was a flush: all that mcpops stored of the tenant stays."));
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
    };
    let written = receipts::write(&context.state, &receipt);
    lines.push(match &written {
        Ok(path) => Line::Text(format!("Receipt: {}, with JSON beside it.", path.display())),
        Err(error) => Line::Warning(format!("cannot write the receipt: {error}")),
    });
    Ok(Outcome::new(failed == 0 && written.is_ok(), summary, lines))
}

fn take_step(place: &dyn Place, subject: &Subject, report: &mut dyn FnMut(u64)) -> Step {
    let mut erased = 0;
    report(0);
    let result = place.erase(subject, &mut |more| {
        erased += more;
        report(more);
    });
    let (status, remarks) = match result.and_then(|()| place.verify(subject)) {
        Ok(Some(remarks)) => (Status::Verified, remarks),
        Ok(None) => (Status::NotVerified, Vec::new()),
        Err(error) => (Status::Failed, vec![format!("{error:#}")]),
    };
    Step { cache: place.name(), erased: place.unit().map(|_| erased), unit: place.unit(), status, remarks }
}

fn lines_of(step: &Step) -> Vec<Line> {
    let line = if step.status == Status::Verified { Line::Text } else { Line::Warning };
    std::iter::once(line(step.in_words())).chain(step.remarks.iter().cloned().map(Line::Item)).collect()
}

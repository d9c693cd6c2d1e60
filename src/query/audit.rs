//! The records of the audit log, oldest first.

use anyhow::Context as _;

use super::{AnyQuery, Listed, Query, rows};
use crate::domain::id::MachineId;
use crate::domain::text::count;
use crate::store::Context;
use crate::store::audit::{self, Entry};

pub struct AuditLog;

impl Query for AuditLog {
    type Answer = Vec<Entry>;

    fn run(&self, context: &Context) -> anyhow::Result<Listed<Self::Answer>> {
        let log = context.state.audit_log().display().to_string();
        let (all, unreadable) = audit::read(&context.state).with_context(|| format!("cannot read {log}"))?;
        let skipped = || format!("skipped {} of {log} that cannot be read", count(unreadable, "line"));
        let problems = Vec::from_iter((unreadable > 0).then(skipped));
        Ok(Listed { problems, is_incomplete: unreadable > 0, place: log, ..Listed::whole(all) })
    }

    fn wire_form(&self) -> AnyQuery {
        AnyQuery::Audit
    }

    fn merge(&self, parts: Vec<(MachineId, Self::Answer)>) -> Self::Answer {
        let mut all = rows(parts, |entry, machine| Entry { machine: machine.as_str().into(), ..entry });
        all.sort_by_key(|entry| entry.time);
        all
    }
}

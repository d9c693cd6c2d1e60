//! The fleet's usage, summed from each machine's. Only its latest part is fetched often.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use super::Shared;
use crate::domain::id::MachineId;
use crate::domain::time::Time;
use crate::domain::view::series::{self, Amounts, KEPT, WIDEST_SLOT};
use crate::domain::view::usage::Usage;
use crate::fleet::message::Question;
use crate::query::AnyQuery;
use crate::store::clock;

/// How long the older part is used while no machine's has changed.
const OLDER_KEPT_FOR: Duration = Duration::from_secs(600);
/// For each machine, how long the older part is used even so. A large fleet always has a machine that has changed.
const LEAST_KEPT_FOR: Duration = Duration::from_millis(500);

/// The usage before a cut, which lies between two slots at any age.
pub struct Older {
    usage: Usage,
    cut: Time,
    fetched_at: Time,
    /// The machines that it has, each with the sum of its part.
    machines: BTreeMap<MachineId, Amounts>,
}

impl Shared {
    /// The fleet's usage, and its older part for the next call.
    pub(super) async fn usage(self: &Arc<Self>, with_groups: bool, older: Option<Older>) -> (Usage, Older) {
        let now = self.now();
        let older = older.filter(|older| now.since(older.fetched_at) < OLDER_KEPT_FOR);
        let cut = older.as_ref().map_or(series::floor(now - Duration::from_secs(60), WIDEST_SLOT), |older| older.cut);
        let ask = |machine: MachineId, range: Range<Time>| {
            let (fleet, question) = (self.clone(), Question::Query(AnyQuery::Usage { range, with_groups }));
            async move { fleet.ask::<Usage>(&machine, question).await }
        };
        let answers = self.with_each(|machine| ask(machine, cut..Time(i64::MAX))).await;
        let asked = answers.len();
        let latest: Vec<(MachineId, Usage)> =
            answers.into_iter().filter_map(|(machine, answer)| Some((machine, answer.ok()?))).collect();
        // A machine that has gone silent stays in the older part.
        let is_usable = |older: &Older| {
            let is_same = |(machine, usage): &(MachineId, Usage)| older.machines.get(machine) == Some(&usage.earlier);
            let is_new = now.since(older.fetched_at) < LEAST_KEPT_FOR * asked as u32;
            is_new || !older.usage.is_partial && latest.iter().all(is_same)
        };
        let older = match older.filter(is_usable) {
            Some(older) => older,
            None => {
                let mut older = Older { usage: Usage::default(), cut, fetched_at: now, machines: BTreeMap::new() };
                let machines: Vec<MachineId> = latest.iter().map(|(machine, _)| machine.clone()).collect();
                for (machine, answer) in self.with_these(machines.into_iter(), |it| ask(it, Time(0)..cut)).await {
                    if let Ok(usage) = answer {
                        older.usage.merge(&machine, &usage);
                        older.machines.insert(machine, usage.sum_before(cut));
                    }
                }
                older
            }
        };
        let counted = latest.iter().filter(|(machine, _)| older.machines.contains_key(machine));
        let mut usage = Usage {
            has_groups: with_groups,
            missing_machines: (asked - counted.clone().count()) as u64,
            clock_change: clock::offset_change(now, KEPT),
            ..older.usage.clone()
        };
        counted.for_each(|(machine, latest)| usage.merge(machine, latest));
        (usage, older)
    }
}

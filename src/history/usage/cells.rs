//! One session's part of the usage, in a form that is small enough to keep for every session.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use crate::domain::id::Name;
use crate::domain::money::Usd;
use crate::domain::state::servers::ServerUse;
use crate::domain::state::session::Session;
use crate::domain::time::Time;
use crate::domain::view::series::{self, Amounts, KEPT};
use crate::domain::view::summary::Summary;
use crate::domain::view::usage::{Dimension, Group, Usage};

/// The names of models and servers, so that a cell holds only a number.
#[derive(Default)]
pub struct Names {
    numbers: HashMap<Name, u32>,
    all: Vec<Name>,
}

impl Names {
    fn number(&mut self, name: &Name) -> u32 {
        *self.numbers.entry(name.clone()).or_insert_with(|| {
            self.all.push(name.clone());
            self.all.len() as u32 - 1
        })
    }

    fn name(&self, number: u32) -> Name {
        self.all[number as usize].clone()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Measure {
    Cost { model: u32, is_estimate: bool },
    Calls,
    Errors,
    ServerCalls(u32),
    ServerErrors(u32),
}

/// How much of one measure fell into one slot.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Cell {
    slot: Time,
    measure: Measure,
    amount: u64,
}

/// A session's running totals, as far as its cells have them.
#[derive(Default)]
pub struct Totals {
    pub calls: u64,
    pub errors: u64,
    /// Each server's calls and errors.
    servers: BTreeMap<Name, (u64, u64)>,
}

/// A session's cells while they are being made.
pub struct Draft {
    amounts: BTreeMap<(Time, Measure), u64>,
    now: Time,
}

impl Draft {
    /// Starts from these cells. They move to the slots for their present age, and those that are too old are dropped.
    pub fn from(cells: &[Cell], now: Time) -> Draft {
        let mut draft = Draft { amounts: BTreeMap::new(), now };
        cells.iter().for_each(|cell| draft.add(cell.slot, cell.measure, cell.amount));
        draft
    }

    pub fn add(&mut self, at: Time, measure: Measure, amount: u64) {
        // A cost of zero is kept, since it tells a free model from an unknown cost.
        if self.now.since(at) < KEPT && (amount > 0 || matches!(measure, Measure::Cost { .. })) {
            let sum = self.amounts.entry((series::slot(at, self.now), measure)).or_default();
            *sum = sum.saturating_add(amount);
        }
    }

    /// Adds the errors and the servers' answers that `totals` lacks, at one moment.
    pub fn add_results<'a>(
        &mut self,
        at: Time,
        totals: &mut Totals,
        errors: u64,
        servers: impl Iterator<Item = (&'a Name, &'a ServerUse)>,
        names: &mut Names,
    ) {
        self.add(at, Measure::Errors, raise(&mut totals.errors, errors));
        for (server, used) in servers {
            let (calls, errors) = totals.servers.entry(server.clone()).or_default();
            if used.calls > *calls {
                let number = names.number(server);
                self.add(at, Measure::ServerCalls(number), raise(calls, used.calls));
                self.add(at, Measure::ServerErrors(number), raise(errors, used.errors));
            }
        }
    }

    /// Replaces the costs with the session's. A later record can correct the cost of any earlier turn.
    pub fn set_costs(&mut self, session: &Session, names: &mut Names) {
        self.amounts.retain(|(_, measure), _| !matches!(measure, Measure::Cost { .. }));
        for (at, turn) in session.spend.turns() {
            let is_estimate = turn.is_estimate() && turn.cost > Usd::ZERO;
            self.add(*at, Measure::Cost { model: names.number(&turn.model), is_estimate }, turn.cost.0);
        }
    }

    /// The cells, oldest first.
    pub fn finish(self) -> Box<[Cell]> {
        self.amounts.into_iter().map(|((slot, measure), amount)| Cell { slot, measure, amount }).collect()
    }
}

/// Raises a total to `to`, and returns by how much.
pub fn raise(total: &mut u64, to: u64) -> u64 {
    let growth = to.saturating_sub(*total);
    *total += growth;
    growth
}

/// Whether some of the cells belong in wider slots by now, or are too old to keep.
pub fn have_aged(cells: &[Cell], now: Time) -> bool {
    cells.iter().any(|cell| series::slot(cell.slot, now) != cell.slot || now.since(cell.slot) >= KEPT)
}

/// What decides where in the usage a session's cells count.
#[derive(PartialEq)]
pub struct Labels {
    groups: [Group; 3],
    has_cost: bool,
}

impl Labels {
    pub fn of(session: &Summary) -> Labels {
        let group = |dimension, name: Option<&str>| (dimension, Name::from(name.unwrap_or_default()));
        Labels {
            groups: [
                group(Dimension::Tenant, session.tenant.as_ref().map(|tenant| tenant.as_str())),
                group(Dimension::Job, session.is_named.then_some(session.job.as_str())),
                group(Dimension::Project, session.project.as_deref()),
            ],
            has_cost: session.cost.is_some(),
        }
    }

    pub fn add(&self, usage: &mut Usage, cells: &[Cell], names: &Names) {
        self.spread(cells, usage.has_groups, names, |group, slot, amounts| match group {
            Some(group) => usage.add_to(group.clone(), slot, amounts),
            None => Arc::make_mut(&mut usage.total).add(slot, amounts),
        });
    }

    pub fn subtract(&self, usage: &mut Usage, cells: &[Cell], names: &Names) {
        self.spread(cells, usage.has_groups, names, |group, slot, amounts| match group {
            Some(group) => usage.subtract_from(group, slot, amounts),
            None => Arc::make_mut(&mut usage.total).subtract(slot, amounts),
        });
    }

    /// Calls `post` for each series that each cell counts in. `None` stands for the total.
    fn spread(
        &self,
        cells: &[Cell],
        with_groups: bool,
        names: &Names,
        mut post: impl FnMut(Option<&Group>, Time, Amounts),
    ) {
        for Cell { slot, measure, amount } in cells.iter().copied() {
            let (count, none) = (u32::try_from(amount).unwrap_or(u32::MAX), Amounts::default());
            let (amounts, own_group) = match measure {
                Measure::Cost { model, is_estimate } => (
                    Amounts { spent: Usd(amount), charges: 1, estimates: is_estimate.into(), ..none },
                    Some((Dimension::Model, names.name(model))),
                ),
                Measure::Calls if self.has_cost => (Amounts { calls: count, ..none }, None),
                Measure::Calls => (
                    Amounts { calls: count, calls_without_cost: count, ..none },
                    Some((Dimension::Model, Name::default())),
                ),
                Measure::Errors => (Amounts { errors: count, ..none }, None),
                Measure::ServerCalls(server) => {
                    (Amounts { calls: count, ..none }, Some((Dimension::Server, names.name(server))))
                }
                Measure::ServerErrors(server) => {
                    (Amounts { errors: count, ..none }, Some((Dimension::Server, names.name(server))))
                }
            };
            // A server's calls and errors are among the session's already.
            let is_of_server = matches!(measure, Measure::ServerCalls(_) | Measure::ServerErrors(_));
            if !is_of_server {
                post(None, slot, amounts);
            }
            let groups = self.groups.iter().filter(|_| !is_of_server).chain(&own_group);
            groups.filter(|_| with_groups).for_each(|group| post(Some(group), slot, amounts));
        }
    }
}

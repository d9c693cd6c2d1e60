//! Which budgets belong to a row of the Spending view.

use crate::domain::budget::{Per, Scope};
use crate::domain::id::Name;
use crate::domain::view::budget::BudgetView;
use crate::domain::view::snapshot::Snapshot;
use crate::domain::view::usage::{Dimension, Group};

/// What a budget limits, as the usage has it.
#[derive(PartialEq)]
pub enum Subject {
    Total,
    Group(Group),
}

/// `None` if the usage has no such sum: for a fleet's budget on one machine, or one machine's tenant or job in a fleet.
pub fn subject(budget: &BudgetView, snapshot: &Snapshot) -> Option<Subject> {
    let is_same_scope = snapshot.machines.is_some() == (budget.scope == Scope::Fleet);
    let key = || budget.account.key.clone().filter(|_| is_same_scope);
    Some(match budget.account.per {
        Per::Machine if is_same_scope => Subject::Total,
        Per::Machine => Subject::Group((Dimension::Machine, budget.machine.as_ref()?.as_str().into())),
        Per::Tenant => Subject::Group((Dimension::Tenant, key()?)),
        Per::Job => Subject::Group((Dimension::Job, key()?)),
    })
}

/// The budgets of a row of the list, most used first.
pub fn of_row<'a>(
    snapshot: &'a Snapshot,
    dimension: Dimension,
    name: Option<&Name>,
) -> impl Iterator<Item = &'a BudgetView> + use<'a> {
    let own = name.map_or(Subject::Total, |name| Subject::Group((dimension, name.clone())));
    snapshot.budgets.iter().filter(move |budget| subject(budget, snapshot).as_ref() == Some(&own))
}

/// The most used budget of a row. For the total, that of any tenant or job will do.
pub fn most_used<'a>(snapshot: &'a Snapshot, dimension: Dimension, name: Option<&Name>) -> Option<&'a BudgetView> {
    match name {
        Some(_) => of_row(snapshot, dimension, name).next(),
        None => snapshot.budgets.iter().find(|budget| subject(budget, snapshot).is_some()),
    }
}

//! Each budget's accounts, after the ledger has been checked against the journals.

use super::{AnyQuery, Listed, Query};
use crate::domain::id::MachineId;
use crate::domain::text::count;
use crate::domain::view::budget::{self, BudgetView};
use crate::history::budgets;
use crate::history::sessions::Sessions;
use crate::store::Context;
use crate::store::budgets::repair::{self, Extent};
use crate::store::budgets::{Access, Tracker};

pub struct AllBudgets;

impl Query for AllBudgets {
    type Answer = Vec<BudgetView>;

    fn run(&self, context: &Context) -> anyhow::Result<Listed<Self::Answer>> {
        if context.config.budgets.is_empty() {
            return Ok(Listed::whole(Vec::new()));
        }
        let checked = repair::check(&context.state, Extent::All, Access::Write);
        let tracker = Tracker::new(context, Access::Write);
        let (rows, mut problems) = budgets::rows(&tracker, Sessions::with_history(context).ranked(), usize::MAX);
        let is_incomplete = checked.problem.is_some() || tracker.look(|balances| balances.ledger_problem().is_some());
        let rebuilt = (checked.lacked > 0 && checked.unwritten.is_empty())
            .then(|| format!("the ledger lacked {}; it is rebuilt from the journals", count(checked.lacked, "charge")));
        problems.extend(checked.problem.filter(|problem| !problems.contains(problem)));
        Ok(Listed { problems, warnings: Vec::from_iter(rebuilt), is_incomplete, ..Listed::whole(rows) })
    }

    fn wire_form(&self) -> AnyQuery {
        AnyQuery::Budgets
    }

    fn merge(&self, parts: Vec<(MachineId, Self::Answer)>) -> Self::Answer {
        budget::merge(parts)
    }
}

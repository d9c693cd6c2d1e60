//! The sessions that another profile would have stopped.

use super::{AnyQuery, Listed, Query};
use crate::domain::id::MachineId;
use crate::domain::view::plan::Progress;
use crate::history::backtest::{Backtest, Question};
use crate::store::Context;

pub struct BacktestOf<'a> {
    pub question: Question,
    /// Told how far the replay has got, when it runs on this machine.
    pub show: &'a dyn Fn(Progress),
}

impl Query for BacktestOf<'_> {
    type Answer = Backtest;

    fn run(&self, context: &Context) -> anyhow::Result<Listed<Self::Answer>> {
        let (backtest, sessions) = Backtest::of(context, &self.question, self.show)?;
        Ok(Listed::from_sessions(backtest, &sessions))
    }

    fn wire_form(&self) -> AnyQuery {
        AnyQuery::Backtest(self.question.clone())
    }

    fn merge(&self, parts: Vec<(MachineId, Self::Answer)>) -> Self::Answer {
        let mut all = Backtest::default();
        for (machine, part) in parts {
            all.merge(part, &machine);
        }
        all
    }
}

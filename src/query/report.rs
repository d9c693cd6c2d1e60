//! The cost, calls and errors of a period.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::{AnyQuery, Listed, Query};
use crate::domain::id::MachineId;
use crate::domain::time::Time;
use crate::history::report::{Dimension, Report};
use crate::store::Context;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ReportOf {
    pub period: Range<Time>,
    /// The dimensions that the answer can be grouped by.
    pub by: Vec<Dimension>,
}

impl ReportOf {
    pub fn usual(period: Range<Time>) -> ReportOf {
        ReportOf { period, by: Dimension::USUAL.into() }
    }
}

impl Query for ReportOf {
    type Answer = Report;

    fn run(&self, context: &Context) -> anyhow::Result<Listed<Self::Answer>> {
        let (report, unread) = Report::of(context, self.period.clone(), &self.by);
        let is_incomplete = !unread.of_journals.is_empty();
        Ok(Listed {
            problems: [unread.of_journals, unread.of_transcripts].concat(),
            is_incomplete,
            ..Listed::whole(report)
        })
    }

    fn wire_form(&self) -> AnyQuery {
        if self.by == Dimension::USUAL {
            AnyQuery::Report(self.period.clone())
        } else {
            AnyQuery::ReportBy(self.clone())
        }
    }

    fn merge(&self, parts: Vec<(MachineId, Self::Answer)>) -> Self::Answer {
        let mut all = Report::new(self.period.clone());
        for (machine, part) in parts {
            all.merge(&machine, part);
        }
        all
    }
}

//! The cost, calls and errors of a period.

use std::ops::Range;

use super::{AnyQuery, Listed, Query};
use crate::domain::id::MachineId;
use crate::domain::time::Time;
use crate::history::report::Report;
use crate::store::Context;

pub struct ReportOf(pub Range<Time>);

impl Query for ReportOf {
    type Answer = Report;

    fn run(&self, context: &Context) -> anyhow::Result<Listed<Self::Answer>> {
        let (report, sessions) = Report::of(context, self.0.clone())?;
        Ok(Listed::from_sessions(report, &sessions))
    }

    fn wire_form(&self) -> AnyQuery {
        AnyQuery::Report(self.0.clone())
    }

    fn merge(&self, parts: Vec<(MachineId, Self::Answer)>) -> Self::Answer {
        let mut all = Report::new(self.0.clone());
        for (_, part) in parts {
            all.merge(part);
        }
        all
    }
}

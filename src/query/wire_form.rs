//! The queries as they travel to a machine, and that machine's answers.

use std::ops::Range;

use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};

use super::story::{RunOf, StoryOf};
use super::{
    Lookup, Query, audit, backtest, evidence, incident, incidents, jobs, report, reviews, search, servers, sessions,
    silences, tenants, writes,
};
use crate::domain::id::{MachineId, SessionId};
use crate::domain::time::Time;
use crate::domain::view::snapshot::Snapshot;
use crate::domain::view::usage::Usage;
use crate::history::backtest::Question;
use crate::history::selection::ids_starting_with;
use crate::store::Context;

/// The serde names are part of the fleet's protocol.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AnyQuery {
    Audit,
    Backtest(Question),
    Budgets,
    Evidence(SessionId),
    Incident(String),
    Incidents,
    /// With the time from which runs count.
    Jobs(Option<Time>),
    Overview,
    /// A report by the usual dimensions.
    Report(Range<Time>),
    ReportBy(report::ReportOf),
    Reviews,
    Run(SessionId),
    Search(search::PageOf),
    /// The ids that start with this.
    SessionIds(SessionId),
    Sessions,
    Silences,
    Story(StoryOf),
    /// The `Usage` within the range, copied from the machine's snapshot.
    Usage {
        range: Range<Time>,
        with_groups: bool,
    },
    Tenants,
    Writes(String),
}

impl AnyQuery {
    /// Runs the query for the fleet. `machine` is this machine's name there, and `snapshot` its latest.
    pub fn answer(self, context: &Context, machine: &MachineId, snapshot: &Snapshot) -> anyhow::Result<Box<RawValue>> {
        Ok(match self {
            AnyQuery::Audit => to_raw_value(&audit::AuditLog.run(context)?),
            AnyQuery::Backtest(question) => {
                to_raw_value(&backtest::BacktestOf { question, show: &|_| {} }.run(context)?)
            }
            AnyQuery::Budgets => to_raw_value(&super::budgets::AllBudgets.run(context)?),
            AnyQuery::Evidence(session) => to_raw_value(&evidence::EvidenceOf(session).run(context)?),
            AnyQuery::Incident(id) => to_raw_value(&incident::IncidentOf(id).run(context)?),
            AnyQuery::Incidents => to_raw_value(&incidents::AllIncidents.run(context)?),
            AnyQuery::Jobs(since) => to_raw_value(&jobs::AllJobs { since }.run(context)?),
            AnyQuery::Overview => to_raw_value(&servers::Overview::of(snapshot)),
            AnyQuery::Report(period) => to_raw_value(&report::ReportOf::usual(period).run(context)?),
            AnyQuery::ReportBy(report) => to_raw_value(&report.run(context)?),
            AnyQuery::Reviews => to_raw_value(&reviews::PendingReviews.run(context)?),
            AnyQuery::Run(session) => to_raw_value(&RunOf(session).run_for_fleet(context)?),
            AnyQuery::Search(page) => to_raw_value(&page.run_as(context, Some(machine))?),
            AnyQuery::SessionIds(start) => to_raw_value(&ids_starting_with(context, &start)?),
            AnyQuery::Sessions => to_raw_value(&sessions::AllSessions.run(context)?),
            AnyQuery::Story(story) => to_raw_value(&story.run(context)?),
            AnyQuery::Usage { range, with_groups } => {
                let unread = Usage { is_partial: true, ..Usage::default() };
                to_raw_value(&snapshot.usage.as_ref().map_or(unread, |usage| usage.part(&range, with_groups)))
            }
            AnyQuery::Silences => to_raw_value(&silences::ActiveSilences.run(context)?),
            AnyQuery::Tenants => to_raw_value(&tenants::AllTenants.run(context)?),
            AnyQuery::Writes(subject) => to_raw_value(&writes::WritesOf(subject).run(context)?),
        }?)
    }
}

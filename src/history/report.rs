//! Cost, calls and errors of all sessions, summed by day, hour, tenant, job, session, model, server and tool.

use std::collections::BTreeMap;
use std::io;
use std::ops::Range;

use chrono::{DateTime, FixedOffset, Local, NaiveDate, SecondsFormat, TimeDelta, Timelike};
use serde::{Deserialize, Serialize};

use super::counting::{self, Counted, Problems};
use super::reader::Step;
use crate::domain::event::usage::Tokens;
use crate::domain::event::{Call, Event, Outcome, Role};
use crate::domain::id::{MachineId, Name, RunId, TenantId};
use crate::domain::money::Usd;
use crate::domain::state::context::Fullness;
use crate::domain::state::session::Session;
use crate::domain::time::Time;
use crate::domain::view::cost::Cost;
use crate::store::{Context, retention};

/// A quarter of an hour lies within one hour and one day in every time zone.
const QUARTER_MILLIS: i64 = 15 * 60 * 1000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum, strum::IntoStaticStr, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Dimension {
    Day,
    Tenant,
    Model,
    Server,
    Tool,
    Session,
    Job,
    Hour,
}

impl Dimension {
    /// Those of a report that names none. The others have too many values to be listed unasked.
    pub const USUAL: [Dimension; 5] =
        [Dimension::Day, Dimension::Tenant, Dimension::Model, Dimension::Server, Dimension::Tool];

    pub fn as_str(self) -> &'static str {
        self.into()
    }
}

/// What figures are summed under. A turn has no server or tool, and a call has no model.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Key {
    day: NaiveDate,
    tenant: Option<TenantId>,
    model: Option<Name>,
    tool: Option<(Name, Name)>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    session: Option<(Name, RunId)>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    job: Option<Name>,
    /// The start of its quarter of an hour. Whoever prints the report finds the hour, so a fleet's hours line up.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    quarter: Option<Time>,
}

/// A row's value of one dimension.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Label {
    Name(String),
    Session(Name, RunId),
    /// It sorts by instant, so the hour that summer time repeats is two rows, in order.
    Hour(DateTime<FixedOffset>),
}

impl Label {
    pub fn text(&self) -> String {
        match self {
            Label::Name(name) => name.clone(),
            Label::Session(id, _) => id.to_string(),
            Label::Hour(start) => start.to_rfc3339_opts(SecondsFormat::Secs, false),
        }
    }
}

impl Key {
    fn label(&self, dimension: Dimension) -> Option<Label> {
        let name = match dimension {
            Dimension::Day => Some(self.day.to_string()),
            Dimension::Tenant => self.tenant.as_ref().map(TenantId::to_string),
            Dimension::Model => self.model.as_ref().map(Name::to_string),
            Dimension::Server => self.tool.as_ref().map(|(server, _)| server.to_string()),
            Dimension::Tool => self.tool.as_ref().map(|(server, tool)| format!("{server}/{tool}")),
            Dimension::Job => self.job.as_ref().map(Name::to_string),
            Dimension::Session => return self.session.clone().map(|(id, run)| Label::Session(id, run)),
            Dimension::Hour => {
                let local = self.quarter?.utc().with_timezone(&Local).fixed_offset();
                return local.checked_sub_signed(TimeDelta::minutes(local.minute().into())).map(Label::Hour);
            }
        };
        name.map(Label::Name)
    }

    /// The key without what these dimensions do not need, so that a report has no more cells than it must.
    fn narrowed(self, by: &[Dimension]) -> Key {
        let has = |dimension| by.contains(&dimension);
        Key {
            day: if has(Dimension::Day) { self.day } else { NaiveDate::default() },
            tenant: self.tenant.filter(|_| has(Dimension::Tenant)),
            model: self.model.filter(|_| has(Dimension::Model)),
            tool: self.tool.filter(|_| has(Dimension::Server) || has(Dimension::Tool)),
            session: self.session.filter(|_| has(Dimension::Session)),
            job: self.job.filter(|_| has(Dimension::Job)),
            quarter: self.quarter.filter(|_| has(Dimension::Hour)),
        }
    }
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Figures {
    pub turns: u64,
    pub tokens: Tokens,
    /// `None` if there is no turn.
    pub cost: Option<Cost>,
    pub calls: u64,
    pub errors: u64,
    /// Calls of sessions that have no source of cost, so that the true cost is higher.
    pub calls_without_cost: u64,
    /// The request that filled the most of its model's context window.
    #[serde(default)]
    pub peak_context: Option<Fullness>,
    /// The estimated part of the cost that went on sending tools' results to the model.
    #[serde(default)]
    pub result_cost: Option<Usd>,
}

impl Figures {
    fn add(&mut self, other: &Figures) {
        self.turns += other.turns;
        self.tokens = self.tokens.zip(other.tokens, u64::saturating_add);
        self.cost = Cost::total(self.cost.into_iter().chain(other.cost));
        self.calls += other.calls;
        self.errors += other.errors;
        self.calls_without_cost += other.calls_without_cost;
        self.peak_context = self.peak_context.into_iter().chain(other.peak_context).reduce(Fullness::fuller);
        self.result_cost = self.result_cost.into_iter().chain(other.result_cost).reduce(|sum, cost| sum + cost);
    }
}

#[derive(Serialize, Deserialize)]
pub struct Report {
    period: Range<Time>,
    #[serde(with = "crate::domain::pairs")]
    cells: BTreeMap<Key, Figures>,
    /// Set when retention has removed sessions that may have been active in the period.
    #[serde(default)]
    pub removed_through: Option<Time>,
}

impl Report {
    pub fn new(period: Range<Time>) -> Report {
        Report { period, cells: BTreeMap::new(), removed_through: None }
    }

    /// The report of every session on this machine, which can be grouped by any of `by`.
    pub fn of(context: &Context, period: Range<Time>, by: &[Dimension]) -> (Report, Problems) {
        let mut report = Report::new(period);
        report.removed_through = retention::removed_through(&context.state).filter(|at| *at >= report.period.start);
        let problems = counting::each_session(context, |counted| report.add_session(&counted, by));
        (report, problems)
    }

    /// Adds a machine's report. A job is one row across machines, and a session is `MACHINE/ID`.
    pub fn merge(&mut self, machine: &MachineId, other: Report) {
        self.removed_through = self.removed_through.max(other.removed_through);
        for (mut key, figures) in other.cells {
            key.session = key.session.map(|(id, run)| (machine.name_of(id).into(), run));
            self.cells.entry(key).or_default().add(&figures);
        }
    }

    /// Adds what the session itself used. Its named jobs are sessions of their own.
    fn add_session(&mut self, counted: &Counted<'_>, by: &[Dimension]) -> io::Result<()> {
        let (mut tally, mut charges) = (Tally::default(), Charges::default());
        let mut see = |step: &Step<'_>| {
            tally.see(step);
            charges.see(step, &self.period);
        };
        let Some(session) = counted.replay(&mut see)? else { return Ok(()) };
        let (id, job) = (&counted.dir.id, counted.dir.job(&session));
        let run_id = session.run_id(id);
        tally.counted.extend(charges.into_figures(&session));
        let (turns, tenant) = (session.spend.turns(), &session.opening.tenant);
        let mut add = |at: Time, key: Key, figures: &Figures| {
            if self.period.contains(&at) {
                let key = Key {
                    day: at.utc().with_timezone(&Local).date_naive(),
                    session: Some((id.as_str().into(), run_id.clone())),
                    job: Some(job.as_str().into()),
                    quarter: Some(quarter_of(at)),
                    ..key
                };
                self.cells.entry(key.narrowed(by)).or_default().add(figures);
            }
        };
        for (at, key, figures) in tally.counted {
            let calls_without_cost = if turns.is_empty() { figures.calls } else { 0 };
            let tenant = key.tenant.or_else(|| tenant.clone());
            add(at, Key { tenant, ..key }, &Figures { calls_without_cost, ..figures });
        }
        for (at, turn) in turns {
            let cost = Some(Cost { amount: turn.cost, is_estimate: turn.is_estimate() });
            let key = Key { tenant: tenant.clone(), model: named(&turn.model), ..Key::default() };
            let peak_context = (turn.tokens.sent() > 0).then(|| Fullness::of(&turn.model, turn.tokens.sent()));
            add(*at, key, &Figures { turns: 1, tokens: turn.tokens, cost, peak_context, ..Figures::default() });
        }
        Ok(())
    }

    /// One row for each combination of values. A missing value gets a row too, so that every grouping has the same
    /// total.
    pub fn grouped(&self, by: &[Dimension]) -> BTreeMap<Vec<Option<Label>>, Figures> {
        let mut rows = BTreeMap::<_, Figures>::new();
        for (key, figures) in &self.cells {
            rows.entry(by.iter().map(|dimension| key.label(*dimension)).collect()).or_default().add(figures);
        }
        rows
    }
}

/// One session's calls and errors.
#[derive(Default)]
struct Tally {
    counted: Vec<(Time, Key, Figures)>,
    /// The model that answered last. A transcript's errors name no model, so they count against this one.
    model: Option<Name>,
}

impl Tally {
    fn see(&mut self, step: &Step<'_>) {
        let (session, at) = (step.session, step.record.at);
        let (one_call, one_error) =
            (Figures { calls: 1, ..Figures::default() }, Figures { errors: 1, ..Figures::default() });
        let key_of = |call: &Call| Key {
            tenant: call.tenant.clone(),
            tool: Some((call.server.clone(), call.name.clone())),
            ..Key::default()
        };
        if let Some(call) = step.started().filter(|call| call.role == Role::Tool && step.replaces.is_none()) {
            self.counted.push((at, key_of(call), one_call));
        }
        if let Some((call, reply)) = step.finished
            && !matches!(call.role, Role::Routine | Role::FromServer)
            && (matches!(reply.outcome, Outcome::Error(_))
                || reply.outcome == Outcome::Lost && session.killed.is_none())
        {
            self.counted.push((at, key_of(call), one_error));
        }
        match &step.record.event {
            Event::ModelError(error) if !session.sources.is_echo(error) => {
                let model = named(&error.model).or_else(|| self.model.clone());
                self.counted.push((at, Key { model, ..Key::default() }, one_error));
            }
            Event::Turn(turn) => self.model = named(&turn.model),
            _ => {}
        }
    }
}

/// What one session's turns paid for each tool's results. Tools go by their index in the session's `context`.
#[derive(Default)]
struct Charges {
    /// Each tool's cost up to the last turn.
    seen: Vec<Usd>,
    /// The cost within the period by quarter of an hour.
    by_quarter: BTreeMap<(Time, usize), (Time, Usd)>,
}

impl Charges {
    fn see(&mut self, step: &Step<'_>, period: &Range<Time>) {
        let (Event::Turn(_), at) = (&step.record.event, step.record.at) else { return };
        let tools = &step.session.context.tools;
        self.seen.resize(tools.len(), Usd::ZERO);
        for (index, (seen, (_, total))) in self.seen.iter_mut().zip(tools).enumerate() {
            let charge = total.cost - std::mem::replace(seen, total.cost);
            if charge > Usd::ZERO && period.contains(&at) {
                self.by_quarter.entry((quarter_of(at), index)).or_insert((at, Usd::ZERO)).1 += charge;
            }
        }
    }

    fn into_figures(self, session: &Session) -> impl Iterator<Item = (Time, Key, Figures)> {
        self.by_quarter.into_iter().filter_map(|((_, index), (at, cost))| {
            let (tool, _) = session.context.tools.get(index)?;
            let key = Key { tool: Some((tool.server.clone(), tool.tool.clone())), ..Key::default() };
            Some((at, key, Figures { result_cost: Some(cost), ..Figures::default() }))
        })
    }
}

fn quarter_of(at: Time) -> Time {
    Time(at.0.saturating_sub(at.0.rem_euclid(QUARTER_MILLIS)))
}

fn named(model: &Name) -> Option<Name> {
    (!model.is_empty()).then(|| model.clone())
}

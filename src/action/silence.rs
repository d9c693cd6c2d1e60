//! Sets and undoes silences. A silence stops pages only: guards act, and incidents are filed, as ever.

use std::io;

use anyhow::{Context as _, bail, ensure};

use super::Target;
use crate::domain::event::Actor;
use crate::domain::id::Fingerprint;
use crate::domain::text::{count, duration};
use crate::domain::view::incident::Incident;
use crate::domain::view::plan::{Consent, Line, Outcome, Plan, Request, items};
use crate::domain::view::silence::{self, Silence, Terms};
use crate::history::incidents::Incidents;
use crate::log::OrLog;
use crate::store::silences::{self, Silences};
use crate::store::{Context, clock, pages};
use crate::wire::redact::redact;

const MAX_LISTED: usize = 10;

/// Plans a silence. An empty `id` asks for a new one, which the plan then holds.
pub fn plan(context: &Context, id: &str, terms: &Terms) -> anyhow::Result<Plan> {
    silence::parse_filter(&terms.filter).and(silence::checked(terms.duration)).map_err(anyhow::Error::msg)?;
    Target::ensure_operator_is_outside_all(context)?;
    let id = if id.is_empty() { silences::new_id() } else { id.to_owned() };
    let (Terms { filter, duration: length }, now) = (terms, clock::now());
    let length = humantime::format_duration(*length);

    let mut all = Silences::read(&context.state).active;
    all.push(starting_now(&id, terms, "", None));
    let aliases = &context.config.tenants.aliases;
    let (alone, together) = (silences::silencer(&all[all.len() - 1..], aliases), silences::silencer(&all, aliases));
    let incidents = Incidents::open(context).all;
    let touched = incidents.iter().filter(|incident| alone.touches(incident, now));
    let (covered, partly): (Vec<_>, Vec<_>) = touched.partition(|it| together.covering(it, now).is_some());

    let mut lines = vec![Line::Text(format!(
        "For {length}, incidents that match `{filter}` are filed, and page nobody. One that is still open then pages. \
         Guards go on stopping sessions."
    ))];
    lines.push(Line::Text(match covered.len() {
        0 => "It silences no incident that is open now.".to_owned(),
        total => format!("It silences {} now:", count(total as u64, "open incident")),
    }));
    lines.extend(listed(&covered));
    if !partly.is_empty() {
        lines.push(Line::Warning("these also hit sessions that it does not match, so they are not silenced:".into()));
        lines.extend(listed(&partly));
    }
    Ok(Plan {
        target: Fingerprint::of(&id),
        title: format!("Silence {filter} for {length}?"),
        request: Request::Silence { id, terms: Some(terms.clone()) },
        lines,
        consent: Consent::Yes,
    })
}

pub fn run(context: &Context, id: &str, terms: &Terms, by: &Actor, reason: Option<&str>) -> anyhow::Result<Outcome> {
    let silence = starting_now(id, terms, &by.name(), reason);
    silences::add(&context.state, &silence).context("cannot store the silence, so nothing is silenced")?;
    let (filter, length) = (&terms.filter, humantime::format_duration(terms.duration));
    let summary = format!("Silenced {filter} for {length}; `mcpops silence --undo {id}` ends that sooner.");
    Ok(Outcome::new(silences::read(&context.state, id).is_ok(), summary, Vec::new()))
}

pub fn plan_undo(context: &Context, id: &str) -> anyhow::Result<Plan> {
    let now = clock::now();
    let lines = match silences::read(&context.state, id) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            bail!("there is no silence `{id}`; `mcpops silence --list` lists them")
        }
        Err(_) => vec![Line::Text("Removes its file, which cannot be read.".to_owned())],
        Ok(Silence { filter, by, until, .. }) => {
            ensure!(now < until, "silence {id} has expired already");
            let mut others = Silences::read(&context.state).active;
            others.retain(|other| other.id != id);
            let (others, incidents) =
                (silences::silencer(&others, &context.config.tenants.aliases), Incidents::open(context).all);
            let is_freed = |it: &&Incident| it.silenced_until.is_some() && others.covering(it, now).is_none();
            let freed: Vec<&Incident> = incidents.iter().filter(is_freed).collect();
            let left = duration(until.since(now));
            let mut lines = vec![Line::Text(format!("Ends the silence of `{filter}` by {by}, which has {left} left."))];
            let lead = "These are no longer silenced, and any page that was kept back is sent:";
            lines.extend((!freed.is_empty()).then(|| Line::Text(lead.to_owned())));
            [lines, listed(&freed)].concat()
        }
    };
    Ok(Plan {
        request: Request::Silence { id: id.to_owned(), terms: None },
        target: Fingerprint::of(id),
        title: format!("End silence {id}?"),
        lines,
        consent: Consent::Yes,
    })
}

pub fn undo(context: &Context, id: &str) -> anyhow::Result<Outcome> {
    silences::remove(&context.state, id).context("cannot remove the silence")?;
    if pages::Spooled::all(&context.state).next().is_some() {
        pages::start_sender(context).or_log("start a sender of pages");
    }
    Ok(Outcome::new(true, format!("Ended silence {id}."), Vec::new()))
}

fn starting_now(id: &str, terms: &Terms, by: &str, reason: Option<&str>) -> Silence {
    let (time, reason) = (clock::now(), reason.map(|reason| redact(reason).into()));
    let (filter, until) = (terms.filter.clone(), time + terms.duration);
    Silence { id: id.to_owned(), filter, by: by.into(), reason, time, until, machine: None }
}

fn listed(incidents: &[&Incident]) -> Vec<Line> {
    items(incidents.iter().map(|incident| format!("{}  {}", incident.id, incident.title)), MAX_LISTED)
}

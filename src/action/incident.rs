//! Acknowledging, annotating and resolving an incident of ours. Other systems' files are never changed.

use anyhow::{Context as _, bail, ensure};

use crate::domain::event::Actor;
use crate::domain::id::{Fingerprint, SessionId};
use crate::domain::text::duration;
use crate::domain::view::paging::Signal;
use crate::domain::view::plan::{Consent, Handling, Line, Outcome, Plan, Request};
use crate::log::OrLog;
use crate::store::incident_record::{REMEDIATION, ROOT_CAUSE, Record};
use crate::store::{Context, clock, incidents, learnings, resolution};
use crate::wire::excerpt;

pub fn plan(context: &Context, id: &str, how: &Handling) -> anyhow::Result<Plan> {
    // The id becomes a file name, so it must pass the same check as a session's id.
    let is_ours = id.parse::<SessionId>().is_ok() && incidents::path_of(context, id).exists();
    ensure!(
        is_ours,
        "mcpops filed no incident `{id}`; `mcpops incidents` lists them. It cannot change another system's incident"
    );
    let record = Record::read(context, id)?;
    let (verb, effect) = match (how, record.status()) {
        (Handling::Acknowledge | Handling::Resolve { .. }, Signal::Resolve) => {
            bail!("incident {id} is already resolved")
        }
        (Handling::Acknowledge, Signal::Acknowledge) => {
            bail!("incident {id} was acknowledged by {}", record.field("acknowledged_by").unwrap_or_default())
        }
        (Handling::Note(note), _) if note.trim().is_empty() => bail!("the note is empty"),
        (Handling::Acknowledge, _) => ("Acknowledge", "Stops its escalation, and clears its notice from the inbox."),
        (Handling::Note(_), _) => ("Annotate", "Adds the note to its timeline."),
        (Handling::Resolve { .. }, _) => {
            ("Resolve", "Closes it, and records the time that recovery took. The session is not touched.")
        }
    };
    Ok(Plan {
        request: Request::Incident { id: id.to_owned(), how: how.clone() },
        target: Fingerprint::default(),
        title: format!("{verb} {id}?"),
        lines: vec![Line::Text(record.field("title").unwrap_or_default()), Line::Text(effect.to_owned())],
        consent: Consent::Yes,
    })
}

pub fn run(context: &Context, id: &str, how: &Handling, by: &Actor, reason: Option<&str>) -> anyhow::Result<Outcome> {
    let (who, now) = (by.name(), clock::now());
    let with_reason =
        |what: &str| reason.map_or(what.to_owned(), |reason| format!("{what}: {}", excerpt::of_text(reason)));
    let change = |record: &mut Record| match how {
        Handling::Acknowledge => {
            record.set("status", "acknowledged");
            record.set("acknowledged_at", now.rfc3339());
            record.set("acknowledged_by", who.as_str());
            record.log(&who, &with_reason("acknowledged"));
            format!("Acknowledged {id}.")
        }
        Handling::Note(note) => {
            record.log(&who, &excerpt::of_text(note));
            format!("Added the note to {id}.")
        }
        Handling::Resolve { root_cause, remediation } => {
            let took = record.resolve(&who);
            for (section, text) in [(ROOT_CAUSE, root_cause), (REMEDIATION, remediation)] {
                let Some(text) = text.as_deref().filter(|text| !text.trim().is_empty()).map(excerpt::of_text) else {
                    continue;
                };
                record.add(section, &text);
                if let Some(server) = record
                    .field("server")
                    .filter(|_| !incidents::is_about_tenants(&record.field("category").unwrap_or_default()))
                {
                    let (tool, lesson) = (record.field("tool"), format!("{section}: {text}"));
                    learnings::add(context, &server, tool.as_deref(), &lesson).or_log("save the learning");
                }
            }
            record.log(&who, &with_reason("resolved"));
            format!("Resolved {id}, {} after it began.", duration(took))
        }
    };
    let summary = Record::update(context, id, change).with_context(|| format!("cannot change incident {id}"))?;
    let mut lines = Vec::new();
    if !matches!(how, Handling::Note(_))
        && let Err(error) = resolution::announce(context, id)
    {
        lines.push(Line::Warning(format!("the pager was not told: {error}")));
    }
    Ok(Outcome::new(true, summary, lines))
}

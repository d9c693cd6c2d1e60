//! Gives a standing order or a silence to every machine, or ends it. The connected machines are asked, and it is then
//! stored for the others.
//!
//! In a plan, the storing is the last part, and the only one that names no machine.

use anyhow::{bail, ensure};

use super::Fleet;
use super::acting::rename;
use crate::action::{Act, several};
use crate::domain::id::{Fingerprint, MachineId, Name};
use crate::domain::view::order::Stop;
use crate::domain::view::plan::{Consent, Line, Outcome, Plan, Progress, Request, Unreached};
use crate::fleet::message::fresh_id;
use crate::fleet::settings;
use crate::fleet::stored::{self, Action};
use crate::query::silences::ActiveSilences;
use crate::store::silences;
use crate::wire::excerpt;

/// Whether the request is a standing order, a silence or the end of one, for the whole fleet.
pub fn is_for_all(request: &Request) -> bool {
    matches!(request, Request::Order { name, .. } | Request::Silence { id: name, .. } if MachineId::split(name).is_none())
}

fn is_ending(request: &Request) -> bool {
    matches!(request, Request::Order { stop: None, .. } | Request::Silence { terms: None, .. })
}

impl Fleet {
    pub(super) fn plan_everywhere(&self, request: &Request) -> anyhow::Result<Plan> {
        let mut request = request.clone();
        if let Request::Silence { id, terms: Some(_) } = &mut request
            && id.is_empty()
        {
            *id = silences::new_id();
        }
        let in_force = self.stored_in_force(&request);
        if let (Request::Order { selector, stop: Some(Stop::Hold), .. }, Ok(Some(Request::Order { stop, .. }))) =
            (&request, &in_force)
        {
            let release = selector.release_command();
            ensure!(
                *stop != Some(Stop::Kill),
                "a standing order already kills the sessions of {selector}; `{release} --fleet` lifts it"
            );
        }
        let is_stored = matches!(in_force, Ok(Some(_)));
        let on = |machine: MachineId| {
            let mut part = request.clone();
            rename(&mut part, &machine.name_of(request.target())).map(|()| part)
        };
        let parts: Vec<Request> =
            self.machines_for(&request, is_stored)?.into_iter().map(on).collect::<Result<_, _>>()?;
        let plan = self.plan_with_unreached(&parts, || match in_force {
            Ok(_) => several::plan_with_last(self, &parts, storing(&request), is_stored || !is_ending(&request)),
            Err(error) if parts.is_empty() => Err(error),
            Err(error) => Ok(several::lacking(several::plan(self, &parts)?, vec![not_stored(&error)])),
        })?;
        Ok(Plan { lines: for_all_machines(&plan.lines), ..plan })
    }

    /// The stored order or silence that the request replaces or ends.
    fn stored_in_force(&self, request: &Request) -> anyhow::Result<Option<Request>> {
        let mut all = self.runtime.block_on(self.shared.last_stored())?;
        let last = stored::key(&self.shared.context.config, request).and_then(|key| all.remove(&key));
        Ok(last.map(|entry| entry.action.request).filter(|request| !is_ending(request)))
    }

    /// The machines to ask. The end of a silence goes only to those that have it.
    fn machines_for(&self, request: &Request, is_stored: bool) -> anyhow::Result<Vec<MachineId>> {
        let Request::Silence { id, terms: None } = request else {
            return Ok(self.shared.mirror.lock().machines(self.shared.now()).into_keys().collect());
        };
        let listed = self.ask(&ActiveSilences);
        let holders: Vec<_> = listed.all.into_iter().filter(|it| it.id == *id).filter_map(|it| it.machine).collect();
        if holders.is_empty() && !is_stored {
            bail!("there is no silence `{id}` in {}; `mcpops --fleet silence --list` lists them", listed.place);
        }
        Ok(holders)
    }

    /// Runs the machines' parts, and then stores the action. A machine that reads it afterwards finds its id in its own
    /// audit log, and so does not carry it out twice.
    pub(super) fn run_everywhere(
        &self,
        request: &Request,
        parts: &[Plan],
        unreached: &[Unreached],
        reason: Option<&str>,
    ) -> Outcome {
        let (id, fleet) = (fresh_id(), &self.shared);
        let mut outcome = match parts {
            [] => {
                let lines = unreached.iter().map(several::warning).collect();
                Outcome::new(unreached.is_empty(), format!("No machine has taken the {} yet.", request.verb()), lines)
            }
            _ => several::run(&UnderOneId { fleet: self, id: &id }, parts, unreached, reason),
        };
        outcome.lines = for_all_machines(&outcome.lines);
        let action =
            Action { id, request: request.clone(), reason: reason.map(|it| excerpt::of_text(it).into_owned()) };
        let store = async {
            let replicas = settings::section(&fleet.context.config)?.replicas();
            stored::add(&fleet.link, &fleet.person, replicas, &action).await
        };
        match self.runtime.block_on(store) {
            Ok(()) => outcome.summary += " It is stored for the machines that connect later.",
            Err(error) => {
                outcome.lines.push(several::warning(&not_stored(&error)));
                outcome.summary += " Machines that connect later will not get it.";
                outcome.verified = false;
            }
        }
        outcome
    }
}

/// The part of a plan that stores the request.
fn storing(request: &Request) -> Plan {
    let title = match request {
        Request::Silence { terms: Some(terms), .. } => {
            format!("Silence {} on the machines that connect later?", terms.filter)
        }
        _ => format!("Store the {} of {} for the machines that connect later?", request.verb(), request.target()),
    };
    let line = "It is stored in NATS. A machine that is offline or joins later carries it out when it connects, unless \
                its config has remote_actions = false.";
    let lines = vec![Line::Text(line.to_owned())];
    Plan { request: request.clone(), target: Fingerprint::default(), title, lines, consent: Consent::Yes }
}

fn not_stored(error: &anyhow::Error) -> Unreached {
    Unreached {
        machine: "machines that connect later".to_owned(),
        cause: format!("it cannot be stored for machines that connect later: {error:#}"),
    }
}

/// The fleet, with one id for every request that it runs.
struct UnderOneId<'a> {
    fleet: &'a Fleet,
    id: &'a Name,
}

impl Act for UnderOneId<'_> {
    fn plan(&self, request: &Request) -> anyhow::Result<Plan> {
        self.fleet.plan(request)
    }

    fn execute(
        &self,
        plan: &Plan,
        reason: Option<&str>,
        progress: &mut (dyn FnMut(Progress) + Send),
    ) -> anyhow::Result<Outcome> {
        self.fleet.run_on_machine(self.id.clone(), plan, reason, progress)
    }
}

/// The lines of a machine, with their commands changed to ones that end the order or the silence on every machine.
fn for_all_machines(lines: &[Line]) -> Vec<Line> {
    let changed = |text: &String| {
        let with_flag =
            |text: String, verb| text.replace(&format!("`mcpops {verb}"), &format!("`mcpops --fleet {verb}"));
        ["release --", "silence --undo"].into_iter().fold(text.clone(), with_flag)
    };
    let line = |line: &Line| match line {
        Line::Text(text) => Line::Text(changed(text)),
        Line::Item(text) => Line::Item(changed(text)),
        Line::Warning(text) => Line::Warning(changed(text)),
    };
    lines.iter().map(line).collect()
}

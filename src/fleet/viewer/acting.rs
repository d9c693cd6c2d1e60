//! Sends each action to the machine that it names.

use anyhow::{Context as _, anyhow, bail, ensure};

use super::asking::{Declined, ReplyLost};
use super::everywhere::is_for_all;
use super::{Fleet, purge, retire};
use crate::action::{Act, several};
use crate::config::ConfigError;
use crate::domain::id::{MachineId, Name, SessionId};
use crate::domain::view::plan::{Consent, Line, Outcome, Plan, Progress, Request, Unreached};
use crate::fleet::message::{Order, fresh_id};
use crate::fleet::subject::Channel;
use crate::log::OrLog;

impl Act for Fleet {
    fn plan(&self, request: &Request) -> anyhow::Result<Plan> {
        match request {
            Request::Several(requests) => several::plan(self, requests),
            Request::Planned { parts, .. } if let Some(last) = parts.last().filter(|it| is_for_all(&it.request)) => {
                self.plan_everywhere(&last.request)
            }
            Request::Planned { parts, unreached } => {
                Ok(several::lacking(several::plan_again(self, parts)?, unreached.clone()))
            }
            _ if is_for_all(request) => self.plan_everywhere(request),
            Request::FleetWide(request) => self.plan_fleet_wide(request),
            Request::Purge { tenant, scope } => self.runtime.block_on(purge::plan(&self.shared, tenant, scope)),
            Request::RetireMachine { machine, .. } => self.runtime.block_on(retire::plan(&self.shared, machine)),
            _ => {
                let (machine, local) = self.route(request)?;
                let (order, mut ignore) = (Order::Plan(local.clone()), |_| {});
                let answer = self.runtime.block_on(self.shared.request(Channel::Act, &machine, order, &mut ignore));
                let plan: Plan = answer.map_err(|error| match error.is::<Declined>() {
                    true => error,
                    false => Unreached { machine: machine.to_string(), cause: format!("{error:#}") }.into(),
                })?;
                // A machine must not be able to make the operator confirm a different action from the one asked for.
                let is_same = (plan.request.verb(), plan.request.target()) == (local.verb(), local.target());
                ensure!(is_same, "{machine} answered with the plan of another action");
                Ok(on(&machine, plan))
            }
        }
    }

    fn execute(
        &self,
        plan: &Plan,
        reason: Option<&str>,
        progress: &mut (dyn FnMut(Progress) + Send),
    ) -> anyhow::Result<Outcome> {
        ensure!(!self.shared.is_read_only, "this console is read-only, so it cannot {}", plan.request.verb());
        match &plan.request {
            Request::Planned { parts, unreached } => Ok(match parts.split_last() {
                Some((last, rest)) if is_for_all(&last.request) => {
                    self.run_everywhere(&last.request, rest, unreached, reason)
                }
                _ => several::run(self, parts, unreached, reason),
            }),
            Request::Purge { tenant, scope } => {
                ensure!(matches!(plan.consent, Consent::Typed(_)), "a check failed, so nothing was done");
                self.runtime.block_on(purge::run(&self.shared, tenant, scope, reason, progress))
            }
            Request::RetireMachine { machine, .. } => {
                self.runtime.block_on(retire::run(&self.shared, machine, plan, reason))
            }
            _ => self.run_on_machine(fresh_id(), plan, reason, progress),
        }
    }
}

impl Fleet {
    /// Has the plan's machine run it, as the request with this id.
    pub(super) fn run_on_machine(
        &self,
        id: Name,
        plan: &Plan,
        reason: Option<&str>,
        progress: &mut (dyn FnMut(Progress) + Send),
    ) -> anyhow::Result<Outcome> {
        let (machine, request) = self.route(&plan.request)?;
        let order = Order::Run { request, target: plan.target, reason: reason.map(str::to_owned) };
        match self.runtime.block_on(self.shared.request_as::<Outcome>(id, Channel::Act, &machine, order, progress)) {
            Ok(outcome) => Ok(Outcome {
                summary: format!("{machine}: {}", outcome.summary),
                started: outcome.started.map(|id| id.on(&machine)),
                ..outcome
            }),
            Err(error) if error.is::<ReplyLost>() => Ok(unknown(&plan.request, &error)),
            Err(error) => Err(error),
        }
    }

    /// The machine that a request is for, and the request in that machine's own names.
    fn route(&self, request: &Request) -> anyhow::Result<(MachineId, Request)> {
        if !request.can_travel() {
            bail!(ConfigError::new(
                "that action cannot be sent through the fleet; run it on the machine itself, without --fleet"
            ));
        }
        let (machine, name) = self.locate(request.target(), matches!(request, Request::Incident { .. }))?;
        let mut request = request.clone();
        rename(&mut request, &name)?;
        Ok((machine, request))
    }

    /// Splits `MACHINE/NAME`. An incident's id will do alone if one machine has it.
    pub fn locate(&self, name: &str, may_be_incident: bool) -> anyhow::Result<(MachineId, String)> {
        if let Some((machine, local)) = MachineId::split(name) {
            return Ok((machine, local.to_owned()));
        }
        let snapshot = self.whole_snapshot()?;
        let incidents = snapshot.incidents.iter().filter(|incident| may_be_incident && incident.id == name);
        let holders: Vec<MachineId> = incidents.filter_map(|incident| incident.machine.clone()).collect();
        if let [machine] = &holders[..] {
            return Ok((machine.clone(), name.to_owned()));
        }
        let sessions = snapshot.sessions.iter().filter(|it| it.id.local().as_str().starts_with(name));
        let names = holders.iter().map(|machine| machine.name_of(name)).chain(sessions.map(|it| it.id.to_string()));
        let names: Vec<String> = names.take(3).collect();
        let example = if names.is_empty() { format!("MACHINE/{name}") } else { names.join(" or ") };
        Err(anyhow!(ConfigError::new(format_args!("with --fleet, name the machine too, as in {example}"))))
    }
}

pub(super) fn rename(request: &mut Request, name: &str) -> anyhow::Result<()> {
    match request {
        Request::Incident { id, .. } | Request::Silence { id, .. } | Request::Order { name: id, .. } => {
            name.clone_into(id)
        }
        Request::Preflight { server: Some(server) } | Request::AcceptDrift { server } => *server = name.into(),
        Request::ExtendBudget { budget, .. } => name.clone_into(budget),
        request => *request.session_mut().context("it names nothing")? = SessionId::named(name)?,
    }
    Ok(())
}

/// Puts the machine's name into the target and title of its plan.
fn on(machine: &MachineId, mut plan: Plan) -> Plan {
    let name = machine.name_of(plan.request.target());
    rename(&mut plan.request, &name).or_log("add the machine to the plan's target");
    plan.title = format!("{} on {machine}?", plan.title.trim_end_matches('?'));
    plan
}

fn unknown(request: &Request, cause: &anyhow::Error) -> Outcome {
    let summary = format!("The {} of {}: outcome unknown, since {cause}.", request.verb(), request.target());
    let advice =
        "It may have run, and it is not sent again. The machine's audit log says which: `mcpops --fleet audit`.";
    Outcome::new(false, summary, vec![Line::Warning(advice.to_owned())])
}

//! An action on all the sessions that match something. Any machine that does not answer may be running one more.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::anyhow;

use super::Fleet;
use super::asking::Declined;
use crate::action::{Act, several};
use crate::domain::id::MachineId;
use crate::domain::view::machine::twin_warning;
use crate::domain::view::plan::{Plan, Request, Unreached};
use crate::domain::view::summary::Summary;
use crate::fleet::message::Question;

impl Fleet {
    /// The live sessions. The machines are asked, since a published summary may be cut short. For a slow machine the
    /// published ones are used.
    pub fn live_sessions(&self) -> anyhow::Result<Vec<Arc<Summary>>> {
        let mut machines = self.shared.mirror.lock().machines(self.shared.now());
        machines.retain(|_, machine| machine.silence.is_none());
        let ask = async |machine| self.shared.ask_briefly::<Vec<Summary>>(&machine, Question::Live).await;
        let (mut all, mut silent) = (Vec::new(), BTreeSet::new());
        for (machine, answer) in self.runtime.block_on(self.shared.with_these(machines.into_keys(), &ask)) {
            match answer {
                Ok(sessions) => all.extend(sessions.into_iter().map(|session| Arc::new(session.on(&machine)))),
                Err(_) => _ = silent.insert(machine),
            }
        }
        if !silent.is_empty() {
            let published = self.whole_snapshot()?.sessions.into_iter();
            all.extend(published.filter(|it| it.is_live && it.id.machine().is_some_and(|it| silent.contains(&it))));
        }
        Ok(all)
    }

    /// The machines that do not answer now, other than those in `except`.
    pub fn unreached(&self, except: &BTreeSet<MachineId>) -> Vec<Unreached> {
        let fleet = &self.shared;
        let ping = async |machine: MachineId| match except.contains(&machine) {
            true => Ok(()),
            false => fleet.ask_briefly::<()>(&machine, Question::Ping).await,
        };
        let answers = self.runtime.block_on(fleet.with_each(&ping));
        let silent = answers.into_iter().filter_map(|(machine, answer)| {
            let error = answer.err().filter(|error| !error.is::<Declined>())?;
            Some(Unreached { machine: machine.to_string(), cause: format!("{error:#}") })
        });
        let twins = fleet.mirror.lock().machines(fleet.now()).into_values().filter(|machine| machine.has_twin);
        let twins = twins.map(|it| Unreached { machine: format!("the second {}", it.id), cause: twin_warning(&it.id) });
        let mut unreached: Vec<Unreached> = silent.chain(twins).collect();
        // A member that could not be asked what it remembers is usually named already.
        if unreached.is_empty() {
            let unknown = |cause| Unreached { machine: "machines that are not known here".to_owned(), cause };
            unreached.extend(fleet.doubts().into_iter().take(1).map(unknown));
        }
        unreached
    }

    /// Plans the request, and lists the machines that do not answer. Those with no part in the plan are pinged.
    pub(super) fn plan_fleet_wide(&self, request: &Request) -> anyhow::Result<Plan> {
        let parts = match request {
            Request::Several(parts) => parts,
            one => std::slice::from_ref(one),
        };
        self.plan_with_unreached(parts, || self.plan(request))
    }

    /// Makes a plan of these parts, and adds the other machines that do not answer.
    pub(super) fn plan_with_unreached(
        &self,
        parts: &[Request],
        plan: impl FnOnce() -> anyhow::Result<Plan>,
    ) -> anyhow::Result<Plan> {
        let holders = parts.iter().filter_map(|part| Some(MachineId::split(part.target())?.0)).collect();
        let (plan, unreached) = std::thread::scope(|scope| {
            let others = scope.spawn(|| self.unreached(&holders));
            (plan(), others.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
        });
        match plan {
            Ok(plan) => Ok(several::lacking(plan, unreached)),
            Err(error) => Err(unreached.iter().fold(error, |error, machine| anyhow!("{error:#}; {machine}"))),
        }
    }
}

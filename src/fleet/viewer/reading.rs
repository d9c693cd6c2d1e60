//! Sends the queries of the read commands to the machines.

use std::collections::BTreeSet;

use anyhow::anyhow;
use serde_json::value::RawValue;

use super::Fleet;
use crate::domain::id::{MachineId, SessionId};
use crate::fleet::message::Question;
use crate::query::{AnyQuery, Listed, Lookup, Query, rows};

impl Fleet {
    /// Asks every machine, and merges the answers. A machine that does not answer is one of the problems.
    pub fn ask<Q: Query>(&self, query: &Q) -> Listed<Q::Answer> {
        let ask = async |machine| {
            let reply: Box<RawValue> = self.shared.ask(&machine, Question::Query(query.wire_form())).await?;
            Q::decode(reply.get().as_bytes()).map_err(|cause| anyhow!("the reply of {machine} was skipped, as {cause}"))
        };
        let (mut parts, mut problems, mut silent) = (Vec::new(), Vec::new(), BTreeSet::new());
        for (machine, answer) in self.runtime.block_on(self.shared.with_each(&ask)) {
            match answer {
                Ok(listed) => {
                    problems.extend(listed.problems.iter().map(|problem| format!("{machine}: {problem}")));
                    parts.push((machine, listed.all));
                }
                Err(error) => {
                    problems.push(format!("{error:#}"));
                    silent.insert(machine);
                }
            }
        }
        tracing::debug!(answered = parts.len(), silent = silent.len(), "asked the fleet");
        problems.extend(self.shared.doubts());
        let mut all = query.merge(parts);
        if !silent.is_empty() {
            Q::add_published(&mut all, &self.snapshot(), &silent);
        }
        Listed::from_fleet(all, problems)
    }

    /// The machine's sessions whose ids start with `start`. Empty if it does not answer soon, so that the command goes
    /// on with the id as typed, and reports the failure itself.
    pub fn ids_starting_with(&self, machine: &MachineId, start: &SessionId) -> Vec<SessionId> {
        let question = Question::Query(AnyQuery::SessionIds(start.clone()));
        let answer = self.runtime.block_on(self.shared.ask_briefly::<Vec<SessionId>>(machine, question));
        answer.unwrap_or_default().iter().map(|id| id.on(machine)).collect()
    }

    /// The sessions that have this run id, on the machines that answer soon.
    pub fn sessions_with_run_id(&self, run: &SessionId) -> Vec<SessionId> {
        let ask = async |machine: MachineId| {
            let question = Question::Query(AnyQuery::SessionIds(run.clone()));
            self.shared.ask_briefly::<Vec<SessionId>>(&machine, question).await
        };
        let answers = self.runtime.block_on(self.shared.with_each(&ask));
        rows(answers.into_iter().filter_map(|(machine, ids)| Some((machine, ids.ok()?))).collect(), |id, at| id.on(at))
    }

    /// Asks the machine that holds the lookup's subject.
    pub fn look_up<L: Lookup>(&self, lookup: &L) -> anyhow::Result<L::Answer> {
        let (machine, local_name) = self.locate(lookup.subject(), L::MAY_NAME_INCIDENT)?;
        let question = Question::Query(lookup.wire_form(&local_name));
        Ok(L::on(self.runtime.block_on(self.shared.ask(&machine, question))?, &machine))
    }
}

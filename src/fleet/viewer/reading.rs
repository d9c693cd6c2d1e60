//! What the reading commands ask of the machines.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use serde::de::DeserializeOwned;

use super::Fleet;
use crate::domain::id::{MachineId, Name, SessionId};
use crate::domain::time::Time;
use crate::domain::view::incident::Incident;
use crate::domain::view::servers::ServerView;
use crate::domain::view::summary::Summary;
use crate::domain::view::traffic::Entry;
use crate::domain::view::writes::Radius;
use crate::fleet::message::{Details, Listed, Overview, Question};
use crate::history::evidence::Evidence;
use crate::history::report::Report;
use crate::history::reviews::Pending;
use crate::store::audit;

/// From every machine that answered.
pub struct Gathered<T> {
    pub all: T,
    /// What the others said, and what any could not read.
    pub problems: Vec<String>,
    silent: BTreeSet<MachineId>,
}

impl Fleet {
    fn gather<Answer: DeserializeOwned, T>(
        &self,
        question: &Question,
        all: T,
        mut add: impl FnMut(&mut T, &MachineId, Answer) -> Vec<String>,
    ) -> Gathered<T> {
        let ask = async |machine| self.shared.ask(&machine, question.clone()).await;
        let mut gathered = Gathered { all, problems: Vec::new(), silent: BTreeSet::new() };
        for (machine, answer) in self.runtime.block_on(self.shared.with_each(&ask)) {
            match answer {
                Ok(answer) => {
                    let problems = add(&mut gathered.all, &machine, answer);
                    gathered.problems.extend(problems.iter().map(|problem| format!("{machine}: {problem}")));
                }
                Err(error) => {
                    gathered.problems.push(format!("{error:#}"));
                    gathered.silent.insert(machine);
                }
            }
        }
        gathered.problems.extend(self.shared.doubts());
        gathered
    }

    fn list<T: DeserializeOwned, Row>(
        &self,
        question: &Question,
        row: impl Fn(&MachineId, T) -> Row,
    ) -> Gathered<Vec<Row>> {
        self.gather(question, Vec::new(), |rows, machine, Listed::<Vec<T>> { all, problems }| {
            rows.extend(all.into_iter().map(|item| row(machine, item)));
            problems
        })
    }

    /// Worst first. A machine that does not answer gives what it last published.
    pub fn all_sessions(&self) -> Gathered<Vec<Arc<Summary>>> {
        let mut gathered = self.list(&Question::Sessions, |machine, session: Summary| Arc::new(session.on(machine)));
        let is_silent = |session: &Arc<Summary>| session.id.machine().is_some_and(|it| gathered.silent.contains(&it));
        let published: Vec<_> = self.snapshot().sessions.into_iter().filter(is_silent).collect();
        gathered.all.extend(published);
        gathered.all.sort_by_cached_key(|session| session.rank());
        gathered
    }

    /// A machine that does not answer gives what it last published, which has no bodies.
    pub fn incidents(&self) -> Gathered<Vec<Incident>> {
        let mut gathered =
            self.list(&Question::Incidents, |machine, it| Incident { machine: Some(machine.clone()), ..it });
        let is_silent = |incident: &&Incident| incident.machine.as_ref().is_some_and(|it| gathered.silent.contains(it));
        let published: Vec<_> = self.snapshot().incidents.iter().filter(is_silent).cloned().collect();
        gathered.all.extend(published);
        gathered.all.sort_by_key(Incident::rank);
        gathered
    }

    /// Oldest first.
    pub fn audit(&self) -> Gathered<Vec<audit::Entry>> {
        let mut gathered =
            self.list(&Question::Audit, |machine, it| audit::Entry { machine: machine.as_str().into(), ..it });
        gathered.all.sort_by_key(|entry| entry.time);
        gathered
    }

    pub fn reviews(&self) -> Gathered<Vec<Pending>> {
        self.list(&Question::Reviews, |machine, it: Pending| Pending { session: it.session.on(machine), ..it })
    }

    pub fn servers(&self) -> Gathered<Vec<ServerView>> {
        self.gather(&Question::Overview, Vec::new(), |all, machine, overview: Overview| {
            all.extend(overview.servers.into_iter().map(|server| server.on(machine)));
            Vec::new()
        })
    }

    pub fn report(&self, period: Range<Time>) -> Gathered<Report> {
        self.gather(&Question::Report(period.clone()), Report::new(period), |report, _, Listed { all, problems }| {
            report.merge(all);
            problems
        })
    }

    /// `subject` names a session or an incident.
    pub fn writes(&self, subject: &str) -> anyhow::Result<Radius> {
        let (machine, subject) = self.locate(subject, true)?;
        let radius: Radius = self.runtime.block_on(self.shared.ask(&machine, Question::Writes(subject)))?;
        Ok(Radius { session: radius.session.on(&machine), ..radius })
    }

    pub fn evidence(&self, session: &SessionId) -> anyhow::Result<Evidence> {
        let (machine, _) = self.locate(session.as_str(), false)?;
        self.runtime.block_on(self.shared.ask(&machine, Question::Evidence(session.local())))
    }

    /// Its latest traffic, unless that is what `seen` stands for. Updates `seen`.
    pub fn traffic(&self, session: &SessionId, seen: &mut Option<Name>) -> anyhow::Result<Option<Arc<Vec<Entry>>>> {
        let (machine, _) = self.locate(session.as_str(), false)?;
        let question = Question::Details { session: session.local(), with_detail: false, seen: seen.clone() };
        let Details { stamp, traffic, .. } = self.runtime.block_on(self.shared.ask(&machine, question))?;
        *seen = Some(stamp);
        Ok(traffic)
    }
}

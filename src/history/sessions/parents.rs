//! Joins runs and their named jobs, whose journals are apart: a run gets its jobs' totals, and a job its run's id.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use super::Sessions;
use crate::domain::id::{RunId, SessionId};
use crate::domain::time::Time;
use crate::domain::view::job_totals::JobTotals;
use crate::domain::view::summary::Summary;
use crate::store::clock;

/// How far a file's time may lag behind the clock.
const FILE_TIME_SLACK: Duration = Duration::from_secs(2);

impl Sessions {
    /// Reads the ended jobs of the runs that are read, and the runs of the jobs, for a reader that skips the history.
    ///
    /// Both may have been renamed, so they are looked for among the journals that were written since.
    pub fn read_runs_and_jobs(&mut self, now: Time) {
        let starts_of_runs = self.summaries.values().filter(|it| it.jobs.is_some()).map(|run| run.started_at);
        let mut since = starts_of_runs.min();
        let jobs = self.summaries.values().filter_map(|job| Some((job.parent.clone()?, job.clone())));
        for (parent, job) in jobs.collect::<Vec<_>>() {
            if !self.summaries.contains_key(&parent) {
                self.refresh(&parent, now);
            }
            if self.get(&parent).map(|run| &run.run_id) != job.parent_run_id.as_ref() {
                since = since.into_iter().chain([job.started_at]).min();
            }
        }
        for id in since.map(|_| self.listed("sessions", self.state.session_ids())).unwrap_or_default() {
            let written = || self.state.session(&id).journal().metadata().and_then(|journal| journal.modified());
            if !self.summaries.contains_key(&id)
                && written().ok().map(|at| clock::time_of(at) + FILE_TIME_SLACK) >= since
            {
                self.refresh(&id, now);
            }
        }
        self.join_runs_and_jobs();
    }

    pub(super) fn join_runs_and_jobs(&mut self) {
        if self.summaries.values().any(|summary| summary.jobs.is_some()) && self.removed_jobs.refresh(&self.state) {
            self.forget_removed_jobs();
        }
        let mut runs: BTreeMap<RunId, (SessionId, JobTotals)> = BTreeMap::new();
        for run in self.summaries.values().filter(|summary| summary.jobs.is_some()) {
            runs.insert(run.run_id.clone(), (run.id.clone(), self.removed_jobs.totals(&self.state, &run.run_id)));
        }
        for job in self.summaries.values_mut() {
            let Some((run, totals)) = job.parent_run_id.as_ref().and_then(|run| runs.get_mut(run)) else { continue };
            totals.add(job);
            if job.parent.as_ref() != Some(run) {
                Arc::make_mut(job).parent = Some(run.clone());
                self.ranked = None;
            }
        }
        for (id, totals) in runs.into_values() {
            if let Some(run) = self.summaries.get_mut(&id).filter(|run| run.jobs.as_deref() != Some(&totals)) {
                Arc::make_mut(run).jobs = Some(totals.into());
                self.ranked = None;
            }
        }
    }

    /// Drops the summaries of the jobs that retention has added to their runs' totals, which would otherwise count twice.
    fn forget_removed_jobs(&mut self) {
        let is_gone = |job: &&Arc<Summary>| job.parent_run_id.is_some() && !self.state.session(&job.id).exists();
        for id in self.summaries.values().filter(is_gone).map(|job| job.id.clone()).collect::<Vec<_>>() {
            self.refresh(&id, clock::now());
        }
    }

    /// Gives a new summary what was joined to the one that it replaces, so that an unchanged session compares equal.
    pub(super) fn keep_joined(&self, summary: &mut Summary) {
        let Some(known) = self.get(&summary.id).filter(|known| known.run_id == summary.run_id) else { return };
        if known.jobs.is_some() {
            summary.jobs.clone_from(&known.jobs);
        }
        if known.parent.is_some() {
            summary.parent.clone_from(&known.parent);
        }
    }
}

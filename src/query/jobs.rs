//! The jobs, worst first.

use super::{AnyQuery, Listed, Query, rows};
use crate::domain::id::MachineId;
use crate::domain::time::Time;
use crate::domain::view::jobs::JobView;
use crate::history::jobs;
use crate::history::sessions::Sessions;
use crate::store::{Context, clock};

pub struct AllJobs {
    /// Leaves out the runs that ended before this time.
    pub since: Option<Time>,
}

impl Query for AllJobs {
    type Answer = Vec<JobView>;

    fn run(&self, context: &Context) -> anyhow::Result<Listed<Self::Answer>> {
        let mut sessions = Sessions::with_history(context);
        let mut all = jobs::views(context, sessions.ranked(), clock::now());
        if let Some(since) = self.since {
            all.iter_mut().for_each(|job| job.runs.retain(|run| run.started_at + run.duration >= since));
            all.retain(|job| !job.runs.is_empty() || job.is_overdue || job.is_in_restart_loop);
        }
        Ok(Listed { place: context.state.path().display().to_string(), ..Listed::from_sessions(all, &sessions) })
    }

    fn wire_form(&self) -> AnyQuery {
        AnyQuery::Jobs(self.since)
    }

    fn merge(&self, parts: Vec<(MachineId, Self::Answer)>) -> Self::Answer {
        let mut all = rows(parts, JobView::on);
        all.sort_by_cached_key(JobView::rank);
        all
    }
}

//! Compares two runs, which may be on different machines.

use std::time::{Duration, Instant};

use anyhow::Context as _;

use super::Backend;
use crate::domain::id::SessionId;
use crate::domain::view::comparison::run::{self, last_success};
use crate::domain::view::comparison::whole::Comparison;
use crate::query::story::RunOf;

/// The time for an exact alignment, which for long runs that have little in common would take minutes.
const ALIGNMENT_TIME: Duration = Duration::from_secs(2);

impl Backend {
    /// Compares a run with `baseline`, or else with its job's last success. The baseline is the first of the two.
    pub fn compare(&self, baseline: Option<&SessionId>, run: &SessionId) -> anyhow::Result<Comparison> {
        let run = self.look_up(&RunOf(run.clone()))?;
        let mut namesakes = Vec::new();
        let baseline = match baseline {
            Some(baseline) => baseline.clone(),
            None => {
                let (all, session) = (self.sessions(true)?.all, &run.session);
                let found = last_success(session, all.iter().map(AsRef::as_ref)).map(|success| success.id.clone());
                namesakes = run::namesakes(session, all.iter().map(AsRef::as_ref));
                found.with_context(|| format!("{} has no other successful run to compare with", session.job))?
            }
        };
        let runs = [self.look_up(&RunOf(baseline))?, run];
        let deadline = Instant::now() + ALIGNMENT_TIME;
        let comparison = Comparison::new(runs, Some(deadline));
        Ok(Comparison { is_rough: Instant::now() >= deadline, namesakes, ..comparison })
    }
}

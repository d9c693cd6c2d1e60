//! The interface through which commands and the console act.

use crate::domain::view::plan::{Outcome, Plan, Progress, Request};

/// Whatever can plan an action and then run that plan: this machine, or a fleet.
pub trait Act: Send + Sync {
    /// Changes nothing.
    fn plan(&self, request: &Request) -> anyhow::Result<Plan>;

    fn execute(
        &self,
        plan: &Plan,
        reason: Option<&str>,
        progress: &mut (dyn FnMut(Progress) + Send),
    ) -> anyhow::Result<Outcome>;
}

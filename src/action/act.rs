//! The interface through which commands and the console act.

use crate::domain::view::plan::{Outcome, Plan, Progress, Request};

/// Plans an action and then runs that plan, on this machine or in a fleet.
pub trait Act: Send + Sync {
    /// Describes what the request would do, and changes nothing.
    fn plan(&self, request: &Request) -> anyhow::Result<Plan>;

    fn execute(
        &self,
        plan: &Plan,
        reason: Option<&str>,
        progress: &mut (dyn FnMut(Progress) + Send),
    ) -> anyhow::Result<Outcome>;
}

//! Plans and runs actions, and finds the sessions that an action on many is for.

use std::sync::Arc;

use anyhow::{bail, ensure};

use super::Backend;
use crate::action::{Act, Operator};
use crate::domain::view::order::Order;
use crate::domain::view::plan::{Outcome, Plan, Progress, Request};
use crate::domain::view::summary::Summary;
use crate::history::selection::live_outlines;
use crate::store::orders;

impl Act for Backend {
    fn plan(&self, request: &Request) -> anyhow::Result<Plan> {
        match self {
            Backend::Local { context, is_read_only } => Operator::new(context.clone(), *is_read_only).plan(request),
            Backend::Fleet(fleet) => fleet.plan(request),
        }
    }

    fn execute(
        &self,
        plan: &Plan,
        reason: Option<&str>,
        progress: &mut (dyn FnMut(Progress) + Send),
    ) -> anyhow::Result<Outcome> {
        match self {
            Backend::Local { context, is_read_only } => {
                Operator::new(context.clone(), *is_read_only).execute(plan, reason, progress)
            }
            Backend::Fleet(fleet) => fleet.execute(plan, reason, progress),
        }
    }
}

impl Backend {
    /// The standing orders of this machine, or of the fleet.
    pub fn orders(&self) -> anyhow::Result<Vec<Order>> {
        Ok(match self {
            Backend::Local { context, .. } => orders::all(&context.state)?,
            Backend::Fleet(fleet) => fleet.orders(),
        })
    }

    /// The live sessions. Their counts and costs may be missing.
    pub fn live_sessions(&self) -> anyhow::Result<Vec<Arc<Summary>>> {
        match self {
            Backend::Local { context, .. } => Ok(live_outlines(&context.state)),
            Backend::Fleet(fleet) => fleet.live_sessions(),
        }
    }

    /// One request that holds those for the selected live sessions. It is an error if there are none.
    pub fn request_for_all(&self, requests: Vec<Request>) -> anyhow::Result<Request> {
        if let (Backend::Fleet(fleet), []) = (self, &requests[..]) {
            let causes: Vec<String> = fleet.unreached(&Default::default()).into_iter().map(|it| it.cause).collect();
            if !causes.is_empty() {
                bail!("no live session matches in the part of the fleet that answered; {}", causes.join("; "));
            }
        }
        ensure!(!requests.is_empty(), "no live session matches; `mcpops sessions` lists them");
        Ok(match self {
            Backend::Local { .. } => Request::Several(requests),
            Backend::Fleet(_) => Request::FleetWide(Request::Several(requests).into()),
        })
    }
}

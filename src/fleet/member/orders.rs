//! An action that another machine asks for. It takes the same path as one asked for here, and runs at most once.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use anyhow::{bail, ensure};
use tokio::sync::watch;

use super::{Member, takes_actions};
use crate::action::{Act, Asker, Operator};
use crate::domain::id::Name;
use crate::domain::view::machine::refuses_actions;
use crate::domain::view::plan::{Plan, Progress, Request};
use crate::fleet::message::{BROKEN_CONFIG, Order, Reply};

/// How long a request's id is remembered, which is far beyond any deadline that is accepted.
const MEMORY: Duration = Duration::from_secs(3_600);

/// The requests that were started. They are kept only in memory, since each is addressed to one run of `watch`.
#[derive(Default)]
pub struct Ledger(HashMap<Name, (Instant, watch::Receiver<Reply>)>);

impl Ledger {
    /// Starts a request only once. A second copy of it gets the replies of the first.
    pub fn once(&mut self, id: &Name, start: impl FnOnce() -> watch::Receiver<Reply>) -> watch::Receiver<Reply> {
        self.0.retain(|_, (started, _)| started.elapsed() < MEMORY);
        self.0.entry(id.clone()).or_insert_with(|| (Instant::now(), start())).1.clone()
    }
}

pub fn carry_out(member: &Member, asker: Asker, order: Order, progress: &mut (dyn FnMut(Progress) + Send)) -> Reply {
    match order {
        Order::Plan(request) => Reply::of(plan(member, asker, &request).map(|(_, plan)| plan)),
        // The plan is made again here, and runs only if its target is the one that the sender confirmed.
        Order::Run { request, target, reason } => Reply::of(
            plan(member, asker, &request)
                .and_then(|(operator, plan)| operator.execute(&Plan { target, ..plan }, reason.as_deref(), progress)),
        ),
    }
}

pub fn plan(member: &Member, asker: Asker, request: &Request) -> anyhow::Result<(Operator, Plan)> {
    let (context, broken) = member.current();
    // The broken config may be the one that turns remote actions off.
    if let Some(error) = broken.filter(|_| !request.is_urgent()) {
        bail!("{BROKEN_CONFIG}: {error}");
    }
    ensure!(takes_actions(&context), refuses_actions(&member.machine));
    ensure!(request.can_travel(), "that action can be taken only on the machine itself");
    let operator = Operator::on_behalf_of(asker, context);
    let plan = operator.plan(request)?;
    Ok((operator, plan))
}

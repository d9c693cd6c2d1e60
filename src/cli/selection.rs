//! Which sessions an action is for: one by its id, or all those of a tenant or a server, perhaps also the later ones.

use anyhow::bail;

use super::{Globals, act};
use crate::action::{is_named_by, several};
use crate::backend::Backend;
use crate::domain::event::Actor;
use crate::domain::id::{self, SessionId, TenantId};
use crate::domain::view::order::{Selector, Stop};
use crate::domain::view::parents::without_covered_jobs;
use crate::domain::view::plan::{Plan, Request, Unreached};
use crate::domain::view::summary::{State, Summary};

#[derive(Debug, clap::Args)]
#[group(required = true, multiple = true)]
#[command(group = clap::ArgGroup::new("selector").args(["tenant", "server"]).multiple(true))]
pub struct Selection {
    /// The session's id or the start of it, as `mcpops sessions` lists it
    #[arg(conflicts_with_all = ["tenant", "server", "future"], value_parser = SessionId::named)]
    session: Option<SessionId>,
    /// Act on all live sessions of this tenant
    #[arg(long, value_name = "ID")]
    tenant: Option<TenantId>,
    /// Act on all live sessions that use this MCP server
    #[arg(long, value_name = "NAME", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    server: Option<String>,
    /// With --tenant or --server: a hold or kill also covers sessions that start later, until `mcpops release` ends it
    #[arg(long, requires = "selector")]
    future: bool,
}

impl Selection {
    /// Plans to stop the selected sessions, or with no `stop` to release them.
    pub fn plan(
        self,
        backend: &Backend,
        globals: &Globals,
        stop: Option<Stop>,
        for_one: impl Fn(SessionId) -> Request,
    ) -> anyhow::Result<Plan> {
        let plan = |request| act::plan(backend, request, globals);
        if let Some(session) = self.session {
            return plan(for_one(session));
        }
        let selector = Selector { tenant: self.tenant, server: self.server.as_deref().map(id::name) };
        let context = backend.context();
        // The sessions could not go on while their order stands, so a release lifts it even without the flag.
        if self.future || stop.is_none() && backend.orders()?.iter().any(|it| is_named_by(context, it, &selector)) {
            return plan(Request::Order { name: selector.to_string(), selector, stop, keeps_holds: false });
        }
        let names = selector.tenant.as_ref().map(|tenant| context.config.tenants.names_of(tenant));
        let live = backend.live_sessions()?;
        let uses_server = |session: &&Summary| selector.server.as_ref().is_none_or(|it| session.servers.contains(it));
        let (selected, others): (Vec<_>, Vec<_>) = live.iter().map(AsRef::as_ref).filter(uses_server).partition(|it| {
            names.as_ref().is_none_or(|names| it.tenant.as_ref().is_some_and(|tenant| names.contains(tenant)))
        });
        tracing::debug!(live = live.len(), selected = selected.len(), "selected sessions");
        let names = names.unwrap_or_default();
        let missed: Vec<Unreached> = others.into_iter().filter_map(|it| missed(it, &names, stop?)).collect();
        if selected.is_empty() && !missed.is_empty() {
            bail!("no live session matches; {}", Vec::from_iter(missed.into_iter().map(|it| it.cause)).join("; "));
        }
        let selected = match stop {
            Some(_) => without_covered_jobs(selected, |session| session),
            None => to_release(selected),
        };
        let requests = selected.into_iter().map(|session| for_one(session.id.clone())).collect();
        Ok(several::lacking(plan(backend.request_for_all(requests)?)?, missed))
    }
}

/// Names a session that has no tenant, and still works for the one with these names through a tap. It is not stopped,
/// since it may work for others too.
fn missed(session: &Summary, names: &[TenantId], stop: Stop) -> Option<Unreached> {
    let is_stopped = session.state == State::Killed || session.state == State::Held && stop == Stop::Hold;
    let tenant = session.tap_tenants.iter().find(|tenant| names.contains(tenant)).filter(|_| !is_stopped)?;
    let (id, verb) = (&session.id, stop.verb());
    let cause = format!(
        "{id} has no tenant, but one of its taps works for {tenant}; {verb} it by its id, or add --future to refuse only \
         that tap's calls"
    );
    Some(Unreached { machine: id.to_string(), cause })
}

/// The sessions that a release of many is for. It does not revive a shared session that a guard killed, nor any while
/// others are held, since it then answers the hold.
fn to_release(mut sessions: Vec<&Summary>) -> Vec<&Summary> {
    let has_held = sessions.iter().any(|session| session.state == State::Held);
    sessions.retain(|session| {
        let is_shared_and_killed = session.can_lift_kill && !session.outlasts_host;
        !is_shared_and_killed || !has_held && session.killed_by.as_ref().is_some_and(Actor::is_person)
    });
    if sessions.iter().any(|session| session.state == State::Held && session.jobs.is_some()) {
        return without_covered_jobs(sessions, |session| session);
    }
    sessions
}

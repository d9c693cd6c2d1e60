//! Which sessions an action is for: one by its id, or all those of a tenant or a server, perhaps also the later ones.

use crate::action::is_named_by;
use crate::backend::Backend;
use crate::domain::event::Actor;
use crate::domain::id::{self, SessionId, TenantId};
use crate::domain::view::order::{Selector, Stop};
use crate::domain::view::parents::without_covered_jobs;
use crate::domain::view::plan::Request;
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
    /// The request that stops the selected sessions, or with no `stop` releases them.
    pub fn request(
        self,
        backend: &Backend,
        stop: Option<Stop>,
        for_one: impl Fn(SessionId) -> Request,
    ) -> anyhow::Result<Request> {
        if let Some(session) = self.session {
            return Ok(for_one(session));
        }
        let selector = Selector { tenant: self.tenant, server: self.server.as_deref().map(id::name) };
        let context = backend.context();
        // The sessions could not go on while their order stands, so a release lifts it even without the flag.
        if self.future || stop.is_none() && backend.orders()?.iter().any(|it| is_named_by(context, it, &selector)) {
            return Ok(Request::Order { name: selector.to_string(), selector, stop, keeps_holds: false });
        }
        let names = selector.tenant.as_ref().map(|tenant| context.config.tenants.names_of(tenant));
        backend.request_for_live(|mut sessions| {
            sessions.retain(|session| {
                names.as_ref().is_none_or(|names| session.tenant.as_ref().is_some_and(|it| names.contains(it)))
                    && selector.server.as_ref().is_none_or(|server| session.servers.contains(server))
            });
            let sessions = match stop {
                Some(_) => without_covered_jobs(sessions, |session| session),
                None => to_release(sessions),
            };
            sessions.into_iter().map(|session| for_one(session.id.clone())).collect()
        })
    }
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

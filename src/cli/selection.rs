//! Which sessions an action is for: one by its id, or all those of a tenant or a server.

use anyhow::{bail, ensure};

use super::act::Scope;
use crate::domain::id::{SessionId, TenantId};
use crate::domain::view::plan::Request;
use crate::domain::view::summary::Summary;
use crate::history::selection::live_outlines;

#[derive(Debug, clap::Args)]
#[group(required = true, multiple = true)]
pub struct Selection {
    /// Its id, as `mcpops sessions` shows it
    #[arg(conflicts_with_all = ["tenant", "server"], value_parser = SessionId::named)]
    session: Option<SessionId>,
    /// All live sessions of this tenant
    #[arg(long, value_name = "ID")]
    tenant: Option<TenantId>,
    /// All live sessions that use this server
    #[arg(long, value_name = "NAME")]
    server: Option<String>,
}

impl Selection {
    pub fn request(self, scope: &Scope, for_one: impl Fn(SessionId) -> Request) -> anyhow::Result<Request> {
        if let Some(session) = self.session {
            return Ok(for_one(session));
        }
        let (context, sessions) = match scope {
            Scope::Local(context) => (context, live_outlines(&context.state)),
            Scope::Fleet(fleet) => (fleet.context(), fleet.live_sessions()?),
        };
        let names = self.tenant.as_ref().map(|tenant| context.config.tenants.names_of(tenant));
        let is_chosen = |session: &Summary| {
            session.is_live
                && names
                    .as_ref()
                    .is_none_or(|names| session.tenant.as_ref().is_some_and(|tenant| names.contains(tenant)))
                && self.server.as_ref().is_none_or(|server| session.servers.iter().any(|used| used == server))
        };
        let chosen = sessions.iter().filter(|session| is_chosen(session));
        let requests: Vec<Request> = chosen.map(|session| for_one(session.id.clone())).collect();
        if let (Scope::Fleet(fleet), []) = (scope, &requests[..]) {
            let causes: Vec<String> = fleet.unreached(&Default::default()).into_iter().map(|it| it.cause).collect();
            if !causes.is_empty() {
                bail!("no live session matches in the part of the fleet that answered; {}", causes.join("; "));
            }
        }
        ensure!(!requests.is_empty(), "no live session matches; `mcpops sessions` lists them");
        Ok(match scope {
            Scope::Local(_) => Request::Several(requests),
            Scope::Fleet(_) => Request::FleetWide(Request::Several(requests).into()),
        })
    }
}

//! Which sessions an action is for: one by its id, or all those of a tenant or a server.

use crate::backend::Backend;
use crate::domain::id::{SessionId, TenantId};
use crate::domain::view::plan::Request;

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
    pub fn request(self, backend: &Backend, for_one: impl Fn(SessionId) -> Request) -> anyhow::Result<Request> {
        if let Some(session) = self.session {
            return Ok(for_one(session));
        }
        let names = self.tenant.as_ref().map(|tenant| backend.context().config.tenants.names_of(tenant));
        backend.request_for_live(|session| {
            let has_tenant =
                names.as_ref().is_none_or(|names| session.tenant.as_ref().is_some_and(|it| names.contains(it)));
            let has_server =
                self.server.as_ref().is_none_or(|server| session.servers.iter().any(|used| used == server));
            (has_tenant && has_server).then(|| for_one(session.id.clone()))
        })
    }
}

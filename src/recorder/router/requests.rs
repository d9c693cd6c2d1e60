//! Chooses the session of one request, by the job and the tenant that it names, its host, or its MCP session.

use std::sync::Arc;
use std::time::Duration;

use super::SessionRouter;
use super::jobs::Source;
use super::joining::separate_id;
use crate::domain::event::{Event, Identity};
use crate::domain::id::{Fingerprint, SessionId, TenantId};
use crate::host;
use crate::recorder::Recorder;
use crate::wire::json::Json;
use crate::wire::naming::Names;

impl SessionRouter {
    /// The session of an MCP request. A host's own id in `meta` wins over the MCP session.
    pub fn for_request(&self, names: &Names, meta: Json<'_>, mcp_session: Option<Fingerprint>) -> Arc<Recorder> {
        let link = names.job.is_none().then(|| host::link_from_meta(meta)).flatten();
        if let Some(job) = self.for_names(names, mcp_session.filter(|_| link.is_none())) {
            return job;
        }
        let own = match link.or_else(|| self.current_conversation()) {
            Some(link) => self.follow(link),
            None => self.own(),
        };
        if self.state.lock().link.is_some()
            && (own.has_budgets() || own.read(|session| session.policy().max_cost.is_some()))
        {
            self.import_transcript(&own, Duration::ZERO);
        }
        own
    }

    /// The session that a request's names or its MCP session choose, if they choose one.
    pub fn for_names(&self, names: &Names, mcp_session: Option<Fingerprint>) -> Option<Arc<Recorder>> {
        let tenant = names.tenant.as_ref();
        let named = names.job.as_deref().map(|job| (SessionId::for_name(job), Source::Request));
        match named.or_else(|| Some((self.client_id(mcp_session?)?, Source::McpSession))) {
            Some((job, source)) => Some(self.own_or_job(&job, source, tenant)),
            None => self.for_other_tenant(tenant?),
        }
    }

    /// The session of a job that this tap has served before.
    pub fn for_job(&self, id: &SessionId) -> Arc<Recorder> {
        let tenant = self.context.state.session(id).outline().ok().and_then(|session| session.opening.tenant);
        self.own_or_job(id, Source::Request, tenant.as_ref())
    }

    /// Ends the session of a proxy's client that has closed its MCP session.
    pub fn end_client(&self, mcp_session: Fingerprint) {
        for job in self.client_id(mcp_session).iter().flat_map(|id| self.jobs_named(id)) {
            job.end_job(None);
        }
    }

    /// The id for a proxy's client that names no job. A session that an operator or a run named keeps all its clients,
    /// so that none gets new limits by reconnecting.
    fn client_id(&self, mcp_session: Fingerprint) -> Option<SessionId> {
        let is_split = self.is_proxy && self.opening.identity == Identity::Ancestor;
        let suffix = || format!("-{:012x}", mcp_session.0 >> 16);
        is_split.then(|| SessionId::derived(self.state.lock().own_id.as_str(), &suffix()))
    }

    /// The job `OWN+TENANT`, for a request that names no job, and another tenant than that of the tap's own session.
    fn for_other_tenant(&self, tenant: &TenantId) -> Option<Arc<Recorder>> {
        let (tenants, own) = (&self.context.config.tenants, self.own());
        if own
            .tenant
            .as_ref()
            .is_some_and(|ours| tenants.canonical(ours.as_str()) == tenants.canonical(tenant.as_str()))
        {
            return None;
        }
        self.share();
        Some(self.job(&separate_id(&self.context, &own.dir.id, Some(tenant)), Source::Request, Some(tenant)))
    }

    /// The tap's own session if `id` names it, or else that job's.
    pub(super) fn own_or_job(&self, id: &SessionId, source: Source, tenant: Option<&TenantId>) -> Arc<Recorder> {
        let is_own = {
            let state = self.state.lock();
            state.own_id == *id || state.own.dir.id == *id
        };
        if is_own {
            return tenant.and_then(|tenant| self.for_other_tenant(tenant)).unwrap_or_else(|| self.own());
        }
        self.share();
        self.job(id, source, tenant)
    }

    /// Marks the tap as one that serves several sessions. No kill stops such a tap's server, except that of its run.
    fn share(&self) {
        let mut state = self.state.lock();
        if !std::mem::replace(&mut state.is_shared, true) && self.opening.identity != Identity::Run {
            state.own.record(Event::TapShared(state.own.writer()));
            if let Some(server) = state.server_process.take() {
                state.own.record(Event::ServerStopped(server));
            }
        }
    }
}

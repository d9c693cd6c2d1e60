//! What purges have erased, so that no reader shows it again from a host's transcript.
//!
//! A retirement ends when its tenant is reinstated. A receipt stays, and still covers what came before its purge.

use std::io;
use std::sync::Arc;

use anyhow::Context as _;
use serde::Deserialize;

use super::content::naming;
use super::tenants::Retired;
use super::{Context, files, receipts};
use crate::config::Config;
use crate::domain::id::{SessionId, TenantId};
use crate::domain::time::{Time, rfc3339};
use crate::domain::view::traffic::{Entry, Item};
use crate::wire::json::Json;
use crate::wire::tenancy;

/// The part of a receipt that says what was erased.
#[derive(Deserialize)]
struct Purge {
    tenant: TenantId,
    aliases: Vec<TenantId>,
    /// False for a flush, which leaves the stored content.
    retired: bool,
    #[serde(with = "rfc3339")]
    time: Time,
    #[serde(default)]
    conversations: Vec<SessionId>,
}

pub struct Purges {
    all: Vec<Purge>,
    config: Arc<Config>,
}

impl Purges {
    /// Fails if a receipt cannot be read, since its tenant's data could then be shown.
    pub fn read(context: &Context) -> anyhow::Result<Purges> {
        let mut all = Vec::new();
        for path in receipts::of_this_machine(&context.state)? {
            let purge: io::Result<Purge> = files::read_json(&path);
            let advice = "restore or remove it, since it says what must not be shown";
            all.push(purge.with_context(|| format!("cannot read the receipt {}; {advice}", path.display()))?);
        }
        all.retain(|purge| purge.retired);
        for retirement in Retired::read(&context.state) {
            let own = all.iter().filter(|purge| purge.tenant == retirement.tenant);
            let conversations = own.flat_map(|purge| purge.conversations.clone()).collect();
            let (tenant, aliases) = (retirement.tenant, retirement.aliases);
            all.push(Purge { tenant, aliases, retired: true, time: Time(i64::MAX), conversations });
        }
        Ok(Purges { all, config: context.config.clone() })
    }

    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    fn covering(&self, at: Time) -> impl Iterator<Item = &Purge> {
        self.all.iter().filter(move |purge| at <= purge.time)
    }

    /// The names of the tenants whose data of this time is erased.
    pub fn names(&self, at: Time) -> impl Iterator<Item = &TenantId> {
        self.covering(at).flat_map(|purge| std::iter::once(&purge.tenant).chain(&purge.aliases))
    }

    pub fn covers_tenant(&self, tenant: &TenantId, at: Time) -> bool {
        self.names(at).any(|name| name == tenant)
    }

    /// Whether a purged tenant had a part in the conversation. It stays known after retention removes the journals.
    pub fn covers_conversation(&self, conversation: &SessionId, at: Time) -> bool {
        self.covering(at).any(|purge| purge.conversations.contains(conversation))
    }

    /// Removes the excerpts that a purge erases from an entry. `tenant` is its session's. Returns whether it was a
    /// purged tenant's as a whole.
    pub fn erase_from(&self, entry: &mut Entry, tenant: Option<&TenantId>) -> bool {
        let (call, at) = (if let Item::Call(call, _) = &entry.item { Some(call) } else { None }, entry.at);
        let tenant = call.and_then(|call| call.tenant.as_ref()).or(tenant);
        let paths = call.and_then(|call| self.config.servers.get(&call.server)).map(|it| &it.tenant_arguments[..]);
        let request = entry.request.as_deref().unwrap_or_default();
        let is_for = |name: &TenantId| {
            let arguments = Json::unchecked(request.as_bytes());
            let named = [tenancy::named_in(arguments), tenancy::at_paths(arguments, paths.unwrap_or_default())];
            named.iter().flatten().any(|id| id == name.as_str())
                || tenant.map_or_else(|| naming::in_request(request, name), |tenant| tenant == name)
        };
        let is_whole = self.names(at).any(is_for);
        entry.request.take_if(|_| is_whole);
        entry.response.take_if(|reply| is_whole || self.names(at).any(|name| naming::in_reply(reply, name)));
        is_whole
    }
}

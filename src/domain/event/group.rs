//! Which incident a detection belongs to, and the facts about errors that decide it.

use serde::{Deserialize, Serialize};

pub use super::account::{Account, ErrorDetail};
use super::call::{Call, Role, is_default};
use super::usage::ErrorClass;
use crate::domain::id::{EntryId, Fingerprint, Name, TenantId};
use crate::domain::time::Time;

/// The error behind a detection. Its text is the excerpt of `entry`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct ErrorFacts {
    pub entry: EntryId,
    pub at: Time,
    pub class: ErrorClass,
    pub code: Option<i32>,
    pub status: Option<u16>,
}

impl ErrorFacts {
    /// The status and the code, as in `HTTP 401, -32001`.
    pub fn code_in_words(&self) -> Option<Name> {
        let status = self.status.map(|status| format!("HTTP {status}"));
        let parts: Vec<String> = status.into_iter().chain(self.code.map(|code| code.to_string())).collect();
        (!parts.is_empty()).then(|| parts.join(", ").into())
    }
}

/// A fault of a server or a provider, which any number of sessions may meet.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SharedFault {
    Key,
    Billing,
    RateLimit,
    Outage,
    Drift,
    BlockedVersion,
}

impl SharedFault {
    fn id_prefix(self) -> &'static str {
        match self {
            SharedFault::Key | SharedFault::Billing => "auth",
            SharedFault::RateLimit => "rate-limit",
            SharedFault::Outage => "outage",
            SharedFault::Drift => "schema-drift",
            SharedFault::BlockedVersion => "blocked-version",
        }
    }

    pub fn headline(self) -> &'static str {
        match self {
            SharedFault::Key => "rejects its credentials",
            SharedFault::Billing => "refuses for billing reasons",
            SharedFault::RateLimit => "is rate limited",
            SharedFault::Outage => "is down",
            SharedFault::Drift => "has changed its contract",
            SharedFault::BlockedVersion => "runs a blocked version",
        }
    }
}

/// Where a request went, and on whose behalf.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Target {
    /// `None` for a model provider.
    pub server: Option<Name>,
    /// The tool, method or model. Empty for a handshake, and for a model that is not known.
    pub name: Name,
    pub account: Account,
    pub tenant: Option<TenantId>,
}

impl Target {
    /// `tenant` is that of the call's session.
    pub fn of_call(call: &Call, account: Account, tenant: Option<&TenantId>) -> Target {
        Target {
            server: Some(call.server.clone()),
            name: if call.role == Role::Routine { Name::default() } else { call.name.clone() },
            account,
            tenant: call.tenant.as_ref().or(tenant).cloned(),
        }
    }
}

/// The incident that a detection belongs to.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Group {
    /// The id of the fault's first incident. Each time that the fault returns, it gets the next number after this id.
    pub id: Name,
    /// Set for the fault of a server or a provider, with the request that met it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub shared: Option<(SharedFault, Target)>,
    /// The detection only follows from the group's fault.
    #[serde(default, skip_serializing_if = "is_default")]
    pub follows: bool,
}

impl Group {
    /// The group of a fault that a failed request shows. An outage is the same for every key.
    pub fn of_error(fault: SharedFault, target: Target) -> Group {
        let Account { address, credential } = target.account;
        let credential = if fault == SharedFault::Outage { Fingerprint::default() } else { credential };
        let subject = Fingerprint::of(format!("{} {}", fault.headline(), target.server.as_deref().unwrap_or_default()));
        Group::shared(fault, subject.and(address).and(credential), target)
    }

    /// `identity` tells the fault from others of its kind.
    pub fn shared(fault: SharedFault, identity: Fingerprint, target: Target) -> Group {
        let id = format!("{}-{:010x}", fault.id_prefix(), identity.0 >> 24).into();
        Group { id, shared: Some((fault, target)), follows: false }
    }
}

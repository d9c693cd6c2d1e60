//! Standing orders: a hold or a kill that also covers the sessions of a tenant or a server that start later.
//!
//! These shapes are stored, and travel between the machines of a fleet. A new field needs a default.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::domain::event::Actor;
use crate::domain::id::{MachineId, Name, TenantId};
use crate::domain::time::{Time, rfc3339};

/// The stronger one comes last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stop {
    Hold,
    Kill,
}

impl Stop {
    pub fn verb(self) -> &'static str {
        match self {
            Stop::Hold => "hold",
            Stop::Kill => "kill",
        }
    }

    /// The state of a session that it has stopped.
    pub fn state(self) -> &'static str {
        match self {
            Stop::Hold => "held",
            Stop::Kill => "killed",
        }
    }
}

/// The sessions of a tenant, those that use a server, or with both, those of the tenant that use the server.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Selector {
    pub tenant: Option<TenantId>,
    pub server: Option<Name>,
}

impl Selector {
    /// The command that lifts an order with this selector.
    pub fn release_command(&self) -> String {
        let tenant = self.tenant.iter().flat_map(|tenant| ["--tenant", tenant.as_str()]);
        let server = self.server.iter().flat_map(|server| ["--server", server.as_str()]);
        shell_words::join(["mcpops", "release"].into_iter().chain(tenant).chain(server).chain(["--future"]))
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let tenant = self.tenant.iter().map(|tenant| format!("tenant {tenant}"));
        let server = self.server.iter().map(|server| format!("server {server}"));
        f.pad(&tenant.chain(server).collect::<Vec<_>>().join(" on "))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Order {
    pub stop: Stop,
    pub selector: Selector,
    /// The tenant's aliases when the order was given. A tap that started earlier may not know them all.
    #[serde(default)]
    pub aliases: Vec<TenantId>,
    pub by: Name,
    #[serde(with = "rfc3339")]
    pub time: Time,
    /// Set in a fleet.
    #[serde(skip)]
    pub machine: Option<MachineId>,
    /// The fleet has stored it, and no machine has it now.
    #[serde(skip)]
    pub is_only_stored: bool,
}

impl Order {
    /// Whether it is for the tenant that has these names.
    pub fn is_for_tenant(&self, names: &[TenantId]) -> bool {
        self.selector.tenant.iter().chain(&self.aliases).any(|name| names.contains(name))
    }

    /// Whether it covers a session, given the names of that session's tenant.
    pub fn covers(&self, tenant_names: &[TenantId], uses_server: impl Fn(&str) -> bool) -> bool {
        (self.selector.tenant.is_none() || self.is_for_tenant(tenant_names))
            && self.selector.server.as_deref().is_none_or(uses_server)
    }

    /// Whether it names this server, which in a fleet is `MACHINE/NAME`.
    pub fn is_for_server(&self, name: &str) -> bool {
        let named = |server: &Name| self.machine.as_ref().map_or_else(|| server.to_string(), |it| it.name_of(server));
        self.selector.server.as_ref().is_some_and(|server| named(server) == name)
    }

    /// Who the journal of a session that it stops names.
    pub fn actor(&self) -> Actor {
        Actor::Order { of: self.selector.to_string().into(), by: self.by.clone() }
    }

    /// Whether a stop came from this order, or from an earlier one with the same selector.
    pub fn is_source_of(&self, stop: &Actor) -> bool {
        matches!(stop, Actor::Order { of, .. } if *of == self.selector.to_string())
    }

    /// What it does, and how to lift it.
    pub fn in_words(&self) -> String {
        let Order { stop, selector, by, .. } = self;
        let (place, flag) = match &self.machine {
            Some(machine) => (format!(" on {machine}"), " --fleet"),
            None if self.is_only_stored => (" on machines that connect later".to_owned(), " --fleet"),
            None => (String::new(), ""),
        };
        let (state, release) = (stop.state(), selector.release_command());
        format!("every session of {selector} is {state}{place}, by a standing order of {by}, until `{release}{flag}`")
    }
}

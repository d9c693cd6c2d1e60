//! Where incidents are kept, and who is paged.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::{ConfigPath, Secret};
use crate::domain::event::detection::Severity;
use crate::domain::view::paging::Updates;

/// The config's `[incidents]`. Each path defaults to a folder in the state directory.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct IncidentFolders {
    pub dir: Option<ConfigPath>,
    pub inbox: Option<ConfigPath>,
    pub learnings: Option<ConfigPath>,
}

#[derive(Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Paging {
    pub min_severity: Severity,
    pub escalate_after_seconds: u64,
    /// Where pages go, in the order of escalation.
    pub routes: Vec<Route>,
}

impl Default for Paging {
    fn default() -> Paging {
        Paging { min_severity: Severity::Critical, escalate_after_seconds: 600, routes: Vec::new() }
    }
}

#[derive(Debug, Deserialize, strum::IntoStaticStr)]
#[serde(tag = "kind", rename_all = "lowercase", deny_unknown_fields)]
#[strum(serialize_all = "lowercase")]
pub enum Route {
    Slack {
        url: Secret,
    },
    PagerDuty {
        routing_key: Secret,
        url: Option<Secret>,
    },
    Webhook {
        url: Secret,
        #[serde(default)]
        headers: BTreeMap<String, Secret>,
        #[serde(default)]
        send_resolved: bool,
    },
    Command {
        command: Vec<String>,
        #[serde(default)]
        send_resolved: bool,
    },
}

impl Route {
    pub fn kind(&self) -> &'static str {
        self.into()
    }

    pub fn updates(&self) -> Updates {
        match self {
            Route::PagerDuty { .. } => Updates::All,
            Route::Webhook { send_resolved: false, .. } | Route::Command { send_resolved: false, .. } => Updates::None,
            Route::Slack { .. } | Route::Webhook { .. } | Route::Command { .. } => Updates::Resolution,
        }
    }

    pub fn secrets(&self) -> Vec<&Secret> {
        match self {
            Route::Slack { url } => vec![url],
            Route::PagerDuty { routing_key, url } => std::iter::once(routing_key).chain(url).collect(),
            Route::Webhook { url, headers, .. } => std::iter::once(url).chain(headers.values()).collect(),
            Route::Command { .. } => Vec::new(),
        }
    }
}

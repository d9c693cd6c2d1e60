//! Where `watch` sends traces.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Deserialize;

use super::Secret;

/// The config's `[otlp]`. Without that section nothing is sent, whatever the `OTEL_*` variables say, since they may be
/// meant for an agent.
#[derive(Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Otlp {
    pub endpoint: Option<Secret>,
    pub headers: BTreeMap<String, Secret>,
    pub service_name: Option<String>,
    backfill_hours: u32,
}

impl Default for Otlp {
    fn default() -> Otlp {
        Otlp { endpoint: None, headers: BTreeMap::new(), service_name: None, backfill_hours: 24 }
    }
}

impl Otlp {
    /// How long before the first start a session may have ended, and still be exported.
    pub fn backfill(&self) -> Duration {
        Duration::from_hours(self.backfill_hours.into())
    }
}

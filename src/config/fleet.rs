//! How this machine, or this person, reaches the fleet's NATS.

use std::num::{NonZeroU8, NonZeroU16, NonZeroU32};
use std::time::Duration;

use serde::Deserialize;

use super::{ConfigPath, Secret};
use crate::domain::id::MachineId;

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Fleet {
    /// One address, or several of one cluster with commas between them.
    pub url: Secret,
    pub machine: Option<MachineId>,
    /// The NATS login. For a person it is also the name that machines audit.
    pub user: Option<String>,
    pub password: Option<Secret>,
    /// A `.creds` file, or one that holds an NKey seed.
    pub credentials_file: Option<ConfigPath>,
    pub ca_file: Option<ConfigPath>,
    pub cert_file: Option<ConfigPath>,
    pub key_file: Option<ConfigPath>,
    #[serde(default)]
    pub allow_insecure: bool,
    #[serde(default = "yes")]
    pub remote_actions: bool,
    /// The machine's disk ends with its `watch`, which therefore leaves the fleet when it is stopped.
    #[serde(default)]
    pub ephemeral: bool,
    heartbeat_seconds: Option<NonZeroU16>,
    /// This and `replicas` take effect only on the machine that creates the bucket.
    expiry_seconds: Option<NonZeroU32>,
    replicas: Option<NonZeroU8>,
}

fn yes() -> bool {
    true
}

impl Fleet {
    pub fn heartbeat(&self) -> Duration {
        Duration::from_secs(self.heartbeat_seconds.map_or(5, NonZeroU16::get).into())
    }

    pub fn expiry(&self) -> Duration {
        Duration::from_secs(self.expiry_seconds.map_or(3_600, NonZeroU32::get).into())
    }

    pub fn replicas(&self) -> usize {
        self.replicas.map_or(1, NonZeroU8::get).into()
    }
}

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
    #[serde(default = "five_seconds")]
    heartbeat_seconds: NonZeroU16,
    /// This and `replicas` take effect only on the machine that creates the bucket.
    #[serde(default = "an_hour")]
    expiry_seconds: NonZeroU32,
    #[serde(default = "one_copy")]
    replicas: NonZeroU8,
}

fn yes() -> bool {
    true
}

fn five_seconds() -> NonZeroU16 {
    const { NonZeroU16::new(5).unwrap() }
}

fn an_hour() -> NonZeroU32 {
    const { NonZeroU32::new(3_600).unwrap() }
}

fn one_copy() -> NonZeroU8 {
    NonZeroU8::MIN
}

impl Fleet {
    pub fn heartbeat(&self) -> Duration {
        Duration::from_secs(self.heartbeat_seconds.get().into())
    }

    pub fn expiry(&self) -> Duration {
        Duration::from_secs(self.expiry_seconds.get().into())
    }

    pub fn replicas(&self) -> usize {
        self.replicas.get().into()
    }
}

//! What a check looks at, and what it reports.

use std::cell::OnceCell;
use std::fmt::Display;

use serde::Serialize;

use crate::config::ConfigError;
use crate::host::config::{ConfigFile, Place};
use crate::store::Context;

/// The input of every check.
pub struct Setup {
    /// Holds the default config when the real one is broken.
    pub context: Context,
    pub config_error: Option<ConfigError>,
    pub host_configs: Vec<(Place, anyhow::Result<ConfigFile>)>,
    pub hooks: Vec<super::hooks::Report>,
    /// The ports of running proxies. They are read on first use, since that loads every live journal.
    pub proxy_ports: OnceCell<Vec<u16>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display)]
#[strum(serialize_all = "snake_case")]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Ok,
    /// It works, but sees or guards less than it could.
    Warn,
    #[strum(serialize = "FAIL")]
    Fail,
}

#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    pub check: &'static str,
    pub status: Status,
    pub subject: String,
    pub message: String,
    pub fix: Option<String>,
}

impl Finding {
    pub fn ok(subject: impl Display, message: impl Display) -> Finding {
        Finding { check: "", status: Status::Ok, subject: subject.to_string(), message: message.to_string(), fix: None }
    }

    pub fn warn(subject: impl Display, message: impl Display, fix: impl Display) -> Finding {
        Finding { status: Status::Warn, fix: Some(fix.to_string()), ..Finding::ok(subject, message) }
    }

    pub fn fail(subject: impl Display, message: impl Display, fix: impl Display) -> Finding {
        Finding { status: Status::Fail, ..Finding::warn(subject, message, fix) }
    }
}

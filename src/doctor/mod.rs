//! Checks this machine's set-up, and changes nothing. A check is one function and one line in `CHECKS`.

mod coverage;
mod needs;
mod paging;
mod servers;
mod settings;
mod state;

use std::cell::OnceCell;
use std::fmt::Display;

use serde::Serialize;

use crate::action::install;
use crate::config::ConfigError;
use crate::host::config::{ConfigFile, Place};
use crate::store::{Context, Locations};

type Check = fn(&Setup) -> Vec<Finding>;

const CHECKS: &[(&str, Check)] = &[
    ("config", settings::config),
    ("state", state::directory),
    ("state", state::size),
    ("processes", state::orphans),
    ("prices", settings::prices),
    ("servers", servers::wrapping),
    ("judges", needs::of_judges),
    ("paging", paging::routes),
    ("paging", needs::of_routes),
    ("watch", paging::watcher),
    ("coverage", coverage::supervised),
    ("coverage", coverage::hosts),
    ("coverage", coverage::live_sessions),
];

/// What the checks look at.
struct Setup {
    /// Has the defaults where the config is broken.
    context: Context,
    config_error: Option<ConfigError>,
    host_configs: Vec<(Place, anyhow::Result<ConfigFile>)>,
    /// Read when first needed, since it takes every live journal.
    proxy_ports: OnceCell<Vec<u16>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Ok,
    /// It works, but sees or guards less than it could.
    Warn,
    Fail,
}

impl Status {
    pub fn as_str(self) -> &'static str {
        match self {
            Status::Ok => "ok",
            Status::Warn => "warn",
            Status::Fail => "FAIL",
        }
    }
}

#[derive(Debug, Serialize)]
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

    fn warn(subject: impl Display, message: impl Display, fix: impl Display) -> Finding {
        Finding { status: Status::Warn, fix: Some(fix.to_string()), ..Finding::ok(subject, message) }
    }

    pub fn fail(subject: impl Display, message: impl Display, fix: impl Display) -> Finding {
        Finding { status: Status::Fail, ..Finding::warn(subject, message, fix) }
    }
}

pub fn examine(locations: &Locations) -> Result<Vec<Finding>, ConfigError> {
    let (context, config_error) = match Context::load(locations) {
        Ok(context) => (context, None),
        Err(error) => (Context::with_defaults(locations.state()?), Some(error)),
    };
    let setup =
        Setup { host_configs: install::configs(&context.state), context, config_error, proxy_ports: OnceCell::new() };
    let run =
        |&(check, run): &(&'static str, Check)| run(&setup).into_iter().map(move |found| Finding { check, ..found });
    Ok(CHECKS.iter().flat_map(run).collect())
}

//! Checks this machine's set-up, and changes nothing. A check is one function and one line in `CHECKS`.

mod backtest;
mod budgets;
mod coverage;
mod finding;
mod hooks;
mod needs;
mod paging;
mod servers;
mod settings;
mod silences;
mod state;
mod traces;

use std::cell::OnceCell;

use self::finding::Setup;
pub use self::finding::{Finding, Status};
pub use self::paging::test_pages;
use crate::action::install;
use crate::config::ConfigError;
use crate::store::{Context, Locations};

type Check = fn(&Setup) -> Vec<Finding>;

const CHECKS: &[(&str, Check)] = &[
    ("config", settings::config),
    ("state", state::directory),
    ("state", state::size),
    ("processes", state::orphans),
    ("jobs", state::jobs),
    ("orders", state::orders),
    ("prices", settings::prices),
    ("servers", servers::wrapping),
    ("hooks", hooks::findings),
    ("judges", needs::of_judges),
    ("paging", paging::routes),
    ("paging", needs::of_routes),
    ("paging", silences::in_force),
    ("watch", paging::watcher),
    ("traces", traces::receiver),
    ("coverage", coverage::supervised),
    ("coverage", coverage::hosts),
    ("coverage", coverage::live_sessions),
    ("guards", backtest::defaults),
    ("budgets", budgets::findings),
    ("console", settings::console),
    ("fleet", settings::fleet),
];

pub fn examine(locations: &Locations) -> Result<Vec<Finding>, ConfigError> {
    let (context, config_error) = match Context::load(locations) {
        Ok(context) => (context, None),
        Err(error) => (Context::with_defaults(locations.state()?), Some(error)),
    };
    let setup = Setup {
        host_configs: install::configs(&context.state),
        hooks: hooks::examine(&context),
        context,
        config_error,
        proxy_ports: OnceCell::new(),
    };
    let run =
        |&(check, run): &(&'static str, Check)| run(&setup).into_iter().map(move |found| Finding { check, ..found });
    Ok(CHECKS.iter().flat_map(run).collect())
}

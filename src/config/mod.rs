//! The config file, checked once and then trusted. mcpops also runs without one.

pub mod bounded;
mod budgets;
mod caches;
mod console;
mod error;
mod fleet;
mod jobs;
mod limit;
mod otlp;
mod paging;
mod path;
pub mod prices;
mod profile;
mod retention;
mod secret;
mod servers;
mod writes;

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::Path;

use serde::Deserialize;

pub use self::budgets::Budget;
pub use self::caches::{
    Cache, CommandCache, FilesCache, HttpCache, JsonCache, McpCache, PathPattern, RedisCache, SqliteCache,
    TENANT_PLACEHOLDER, Templated,
};
pub use self::console::Rebinding;
pub use self::error::ConfigError;
pub use self::fleet::Fleet;
pub use self::otlp::Otlp;
pub use self::paging::Route;
pub use self::path::ConfigPath;
pub use self::secret::Secret;
pub use self::servers::{Server, ToolPatterns};
pub use self::writes::{Judge, JudgeApi, JudgeModel, Stash};

use crate::domain::id::{Name, SessionId};
use crate::wire::encoding;

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// Folders of other systems' incident files, which are read beside those that mcpops writes.
    pub incident_dirs: Vec<ConfigPath>,
    pub incidents: paging::IncidentFolders,
    pub paging: paging::Paging,
    profiles: BTreeMap<Name, profile::Profile>,
    pub jobs: BTreeMap<SessionId, jobs::JobSettings>,
    pub budgets: Vec<Budget>,
    pub servers: BTreeMap<Name, Server>,
    pub tenants: caches::Tenants,
    pub caches: Vec<Cache>,
    pub recovery: servers::Recovery,
    pub prices: prices::PriceSettings,
    pub console: console::Console,
    pub fleet: Option<Fleet>,
    pub metrics: Metrics,
    pub otlp: Option<Otlp>,
    pub retention: retention::Retention,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Metrics {
    /// The address at which `watch` serves metrics.
    pub listen: Option<SocketAddr>,
}

impl Config {
    /// Parses the text of the file at `path`. Errors name it, and relative paths start in its folder.
    pub fn parse(text: &str, path: &Path) -> Result<Config, ConfigError> {
        let parsed = ConfigPath::resolving(path, || toml::from_str(text));
        let mut config: Config = parsed.map_err(|error| ConfigError::from_toml(&error, text, path))?;
        if let Some((offset, cause)) = budgets::find_mistake(&config.budgets) {
            let line = text.bytes().take(offset).filter(|byte| *byte == b'\n').count() + 1;
            return Err(ConfigError::new(format_args!("{}:{line}: {cause}", path.display())));
        }
        config.console.locate(text, path);
        Ok(config)
    }

    /// Reads a config file's text. `None` when there is no such file.
    pub fn read_text(path: &Path) -> Result<Option<String>, ConfigError> {
        match bounded::read_settings(path) {
            Ok(bytes) => Ok(Some(encoding::decode(&bytes))),
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(None),
            Err(error) => Err(ConfigError::in_file(path, format_args!("cannot read it: {error}"))),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn error_of(text: &str) -> String {
        Config::parse(text, Path::new("/etc/mcpops.toml")).unwrap_err().to_string()
    }

    #[test]
    fn a_mistake_names_the_file_the_line_and_the_fix() {
        let cache = "[[caches]]\nname = 'c'\nkind = 'files'\nroot = '/c'\n";
        let cases = [
            (
                "[profiles.unattended]\n\nmax_iteration = 3",
                ":3: unknown key `max_iteration`; did you mean `max_iterations`?",
            ),
            ("[paging]\nincident_dirs = []", ":2: `incident_dirs` belongs at the top"),
            ("[profile.unattended]", ":1: unknown key `profile`; did you mean `profiles`?"),
            ("[profiles.x]\nmax_cost_usd = 'none'", ":2: `max_cost_usd`: expected an amount of dollars"),
            ("[profiles.x]\nmax_iterations = -1", ":2: `max_iterations`: expected a whole number"),
            ("[profiles.x]\non_stuck = 'kil'", ":2: `on_stuck`: unknown value `kil`; did you mean `kill`?"),
            (
                "[paging]\nmin_severity = 'WARNING'",
                ":2: `min_severity`: unknown value `WARNING`; did you mean `warning`?",
            ),
            ("[profiles.x]\non_stuck = 'zzz'", ":2: `on_stuck`: unknown value `zzz`; use one of "),
            ("[profiles.x]\nmax_iterations\u{a0}= 3", ":2: this line has a no-break space (U+00A0)"),
            ("[profiles.x]\nmax_iterations = 3\u{200b} # ok", ":2: this line has an invisible character (U+200B)"),
            ("[profiles.x]\non_stuck = “kill”", ":2: this line has a curly quote (U+201C)"),
            ("[profiles.x]\non_stuck = 'kill\u{a0}'", ":2: this line has a no-break space"),
            ("[profiles.x]\nmax_iterations = '\u{a0}' # it’s text", ":2: `max_iterations`: "),
            ("[profiles.x]\nstorm_errors = 0", ":2: `storm_errors`: expected a whole number above 0"),
            ("[profiles.x]\nloop_rounds = 'a, expected b'", ":2: `loop_rounds`: expected a whole number, 0 or more"),
            ("[profiles.x]\non_loop = true", ":2: `on_loop`: expected text in quotes"),
            ("[profiles]\nmax_iterations = 3", ":2: `max_iterations`: expected a section"),
            ("[servers.a]\ncommand = 'node a'", ":2: `command`: expected a list in square brackets"),
            ("[fleet]\nurl = 'a'\nreplicas = 300", ":3: `replicas`: expected a whole number from 1 to 255"),
            ("[metrics]\nlisten = 'a'", ":2: `listen`: expected an IP address and a port"),
            ("[budgets]\nname = 'a'", ":1: this section can be repeated"),
            (&format!("{cache}path = []"), ":5: unknown key `path`; did you mean `paths`?"),
            (&format!("{cache}paths = ['*.json']"), ":5: `paths`: \"*.json\" has no {tenant}"),
            (&format!("{cache}paths = ['../{{tenant}}']"), ":5: `paths`: \"../{tenant}\" leaves the root"),
        ];
        for (text, expected) in cases {
            let error = error_of(text);
            assert!(error.starts_with(&format!("/etc/mcpops.toml{expected}")), "{error}");
        }
    }
}

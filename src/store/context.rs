//! What every command starts from: the state directory and the config.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::{StateDir, content, incidents, last_good, tenants};
use crate::config::{Config, ConfigError};
use crate::domain::id::{Fingerprint, TenantId};
use crate::log::OrLog;
use crate::process;

/// The paths that flags and variables chose. Defaults come from `HOME` alone, since hosts strip `XDG_*`.
#[derive(Clone, Debug, Default)]
pub struct Locations {
    pub state_dir: Option<PathBuf>,
    pub config: Option<PathBuf>,
}

impl Locations {
    pub fn state(&self) -> Result<StateDir, ConfigError> {
        let path = self.state_dir.clone().or_else(|| below_home(".local/state/mcpops"));
        let path =
            path.ok_or_else(|| ConfigError::new("HOME is not set, so there is no state directory; pass --state-dir"))?;
        Ok(StateDir::new(absolute(path)))
    }

    pub fn config_path(&self) -> Option<PathBuf> {
        self.config.clone().or_else(|| below_home(".config/mcpops/config.toml")).map(absolute)
    }
}

fn below_home(path: &str) -> Option<PathBuf> {
    std::env::var_os("HOME").filter(|home| !home.is_empty()).map(|home| Path::new(&home).join(path))
}

fn absolute(path: PathBuf) -> PathBuf {
    std::path::absolute(&path).unwrap_or(path)
}

#[derive(Clone, Debug)]
pub struct Context {
    pub state: StateDir,
    pub config: Arc<Config>,
    /// The file that was read, and its text.
    source: Option<Arc<(PathBuf, String)>>,
    broken: Option<PathBuf>,
    /// Where to read the config again. Absent for a context that never looked for one.
    locations: Option<Arc<Locations>>,
}

impl Context {
    pub fn load(locations: &Locations) -> Result<Context, ConfigError> {
        Context { locations: Some(locations.clone().into()), ..Context::with_defaults(locations.state()?) }.reload()
    }

    /// This context with the config as it is now. An unchanged file is not parsed again.
    pub fn reload(&self) -> Result<Context, ConfigError> {
        let Some(locations) = &self.locations else { return Ok(self.clone()) };
        let Some(path) = locations.config_path() else { return Ok(self.clone()) };
        // A pipe, as in `--config <(...)`, can be read only once.
        let was_read = self.config_file().is_some();
        if was_read && path.metadata().is_ok_and(|file| !file.is_file() && !file.is_dir()) {
            return match self.broken {
                Some(_) => Err(ConfigError::in_file(&path, "it did not load, and cannot be read again")),
                None => Ok(self.clone()),
            };
        }
        let defaults = Context { locations: self.locations.clone(), ..Context::with_defaults(self.state.clone()) };
        match Config::read_text(&path)? {
            Some(text) if self.source.as_ref().is_some_and(|source| source.1 == text) => Ok(self.clone()),
            Some(text) => {
                let config = Arc::new(Config::parse(&text, &path)?);
                if let Some(name) = config.fleet.as_ref().and_then(|fleet| fleet.machine.as_ref()) {
                    process::name_machine(name);
                }
                Ok(Context { config, source: Some(Arc::new((path, text))), ..defaults })
            }
            None if locations.config.is_none() => Ok(defaults),
            None => Err(ConfigError::in_file(
                &path,
                "there is no such config file; create it, or drop --config and MCPOPS_CONFIG",
            )),
        }
    }

    /// Loads the config. If it is broken, files an incident and goes on with the last one that loaded.
    pub fn load_or_last_good(locations: &Locations) -> (Context, Option<ConfigError>) {
        let error = match Context::load(locations) {
            Ok(context) => return (context, None),
            Err(error) => error,
        };
        // Nothing can be created below this path, so everything is counted in memory.
        let mut context =
            Context::with_defaults(locations.state().unwrap_or_else(|_| StateDir::new("/dev/null".into())));
        let last_good = locations.config_path().and_then(|path| last_good::load(&context.state, &path));
        let fallback = if last_good.is_some() { "the last config that loaded" } else { "the defaults" };
        context.config = Arc::new(last_good.unwrap_or_default());
        context.broken = locations.config_path();
        context.locations = Some(locations.clone().into());
        incidents::file_config_error(&context, &error, fallback).or_log("file the incident of a broken config");
        (context, Some(error))
    }

    pub fn with_defaults(state: StateDir) -> Context {
        Context { state, config: Arc::default(), source: None, broken: None, locations: None }
    }

    /// Differs between two contexts whose config files had different text.
    pub fn config_fingerprint(&self) -> Fingerprint {
        Fingerprint::of(self.config_text())
    }

    /// The text of the config file. It is empty if there is none.
    pub fn config_text(&self) -> &str {
        self.source.as_ref().map_or("", |source| &source.1)
    }

    pub fn config_path(&self) -> Option<&Path> {
        self.source.as_ref().map(|source| source.0.as_path())
    }

    /// The file that was read, or that would have been had it loaded.
    pub fn config_file(&self) -> Option<&Path> {
        self.config_path().or(self.broken.as_deref())
    }

    /// Where the config is looked for, whether or not a file is there.
    pub fn config_location(&self) -> Option<PathBuf> {
        self.locations.as_ref()?.config_path()
    }

    pub fn incidents_dir(&self) -> PathBuf {
        self.config.incidents.dir.as_deref().map_or_else(|| self.state.path().join("incidents"), Path::to_owned)
    }

    pub fn inbox_dir(&self) -> PathBuf {
        self.config.incidents.inbox.as_deref().map_or_else(|| self.state.path().join("inbox"), Path::to_owned)
    }

    pub fn learnings_dir(&self) -> PathBuf {
        self.config.incidents.learnings.as_deref().map_or_else(|| self.state.path().join("learnings"), Path::to_owned)
    }

    /// The tenants that are configured, have stored content, or are remembered as known.
    pub fn known_tenants(&self) -> BTreeSet<TenantId> {
        let sessions = self.state.session_ids().unwrap_or_default();
        let stored = sessions.iter().flat_map(|id| content::tenants(&self.state.session(id)));
        stored.chain(self.config.tenants.aliases.keys().cloned()).chain(tenants::known(&self.state)).collect()
    }
}

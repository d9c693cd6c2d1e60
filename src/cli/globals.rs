//! The flags that every command takes, and the state directory, config and backend that they choose.

use std::path::PathBuf;
use std::sync::Once;

use super::output;
use crate::backend::{Backend, Following};
use crate::config::ConfigError;
use crate::store::{Context, Locations};

/// How much a command on this machine depends on the config. With `--fleet` it is always required.
pub enum ConfigUse {
    Required,
    /// If it is broken, the command says so and goes on with the last one that loaded.
    LastGood,
    Unused,
}

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Global options")]
pub struct Globals {
    /// The directory that holds sessions, incidents and the audit log [default: $MCPOPS_STATE_DIR, or
    /// ~/.local/state/mcpops]
    #[arg(long, global = true, value_name = "DIR")]
    state_dir: Option<PathBuf>,
    /// The config file [default: $MCPOPS_CONFIG, or ~/.config/mcpops/config.toml]
    #[arg(long, global = true, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Print JSON instead of text
    #[arg(long, global = true)]
    pub json: bool,
    /// Act without asking for confirmation
    #[arg(long, short, global = true)]
    pub yes: bool,
    /// Read and act on all machines of the fleet that the config names; write a session as MACHINE/ID
    #[arg(long, global = true)]
    pub fleet: bool,
}

impl Globals {
    pub fn locations(&self) -> Locations {
        let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        let locations = Locations {
            state_dir: self.state_dir.clone().or_else(|| variable("MCPOPS_STATE_DIR")),
            config: self.config.clone().or_else(|| variable("MCPOPS_CONFIG")),
        };
        static LOGGED: Once = Once::new();
        LOGGED.call_once(|| {
            tracing::debug!(
                state_dir = %locations.state().map(|state| state.path().to_owned()).unwrap_or_default().display(),
                config = %locations.config_path().unwrap_or_default().display(),
                "using these locations"
            );
        });
        locations
    }

    pub fn with_yes(&self, yes: bool) -> Globals {
        Globals { yes, ..self.clone() }
    }

    pub fn context(&self) -> Result<Context, ConfigError> {
        Context::load(&self.locations())
    }

    /// `following` says how much of the fleet's bucket the command needs.
    pub fn backend(&self, config: ConfigUse, following: Following) -> anyhow::Result<Backend> {
        if self.fleet {
            return Backend::fleet(&self.context()?, following, false);
        }
        let context = match config {
            ConfigUse::Required => self.context()?,
            ConfigUse::LastGood => self.context_or_last_good(),
            ConfigUse::Unused => Context::with_defaults(self.locations().state()?),
        };
        Ok(Backend::local(context, false))
    }

    /// Like `backend`, but on this machine a broken config is replaced by the defaults, and its error is returned.
    pub fn backend_or_defaults(&self, following: Following) -> anyhow::Result<(Backend, Option<ConfigError>)> {
        if self.fleet {
            return Ok((self.backend(ConfigUse::Required, following)?, None));
        }
        Ok(match self.context() {
            Ok(context) => (Backend::local(context, false), None),
            Err(broken) => (self.backend(ConfigUse::Unused, following)?, Some(broken)),
        })
    }

    /// Refuses `--fleet` for a local command, so that nobody thinks that it reached the fleet.
    pub fn refuse_fleet(&self, command: &str) -> Result<(), ConfigError> {
        match self.fleet {
            true => {
                Err(ConfigError::new(format_args!("{command} covers only the machine that it runs on; drop --fleet")))
            }
            false => Ok(()),
        }
    }

    /// The context. If the config is broken, this prints why and uses the last one that loaded.
    pub fn context_or_last_good(&self) -> Context {
        let (context, broken) = Context::load_or_last_good(&self.locations());
        if let Some(error) = broken {
            output::note(error);
        }
        context
    }
}

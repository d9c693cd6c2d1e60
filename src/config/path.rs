//! Paths in the config. Each is resolved as it is read, so no code can see or open an unresolved one.

use std::cell::RefCell;
use std::ops::Deref;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Deserializer, Serialize, de::Error};

thread_local! {
    /// The config file that this thread is parsing. Serde has no way to pass a value down to nested fields.
    static CONFIG_FILE: RefCell<Option<PathBuf>> = const { RefCell::new(None) };
}

/// A resolved path: `~` has become the home folder, and a relative path starts in the config file's folder.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(transparent)]
pub struct ConfigPath(PathBuf);

impl ConfigPath {
    /// Runs `parse`, and resolves each `ConfigPath` that it reads against `config_file`.
    pub fn resolving<T>(config_file: &Path, parse: impl FnOnce() -> T) -> T {
        let outer = CONFIG_FILE.replace(Some(config_file.to_owned()));
        let parsed = parse();
        CONFIG_FILE.set(outer);
        parsed
    }

    pub(super) fn resolve(path: &Path, config_file: &Path) -> ConfigPath {
        ConfigPath(match (path.strip_prefix("~"), std::env::var_os("HOME")) {
            (Ok(below_home), Some(home)) => Path::new(&home).join(below_home),
            _ => config_file.parent().unwrap_or(config_file).join(path),
        })
    }

    pub fn as_path(&self) -> &Path {
        &self.0
    }
}

impl<'de> Deserialize<'de> for ConfigPath {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<ConfigPath, D::Error> {
        let path = PathBuf::deserialize(deserializer)?;
        CONFIG_FILE.with_borrow(|config_file| match config_file {
            Some(config_file) => Ok(ConfigPath::resolve(&path, config_file)),
            None if path.is_absolute() => Ok(ConfigPath(path)),
            None => Err(D::Error::custom("a relative path can be read only from a config file")),
        })
    }
}

/// For a path from the command line, which the shell has expanded and which starts in the working directory.
impl From<&str> for ConfigPath {
    fn from(path: &str) -> ConfigPath {
        ConfigPath(path.into())
    }
}

impl Deref for ConfigPath {
    type Target = Path;

    fn deref(&self) -> &Path {
        &self.0
    }
}

impl AsRef<Path> for ConfigPath {
    fn as_ref(&self) -> &Path {
        &self.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::{Cache, Config, Route, Secret};

    #[test]
    fn relative_paths_start_beside_the_file_at_any_depth() {
        let text = "incident_dirs = ['inbox', '/srv/x']
            paging.routes = [{ kind = 'slack', url = { file = 'hook' } }]
            caches = [{ kind = 'http', name = 'c', url = { file = 'url' } }]";
        let config = Config::parse(text, Path::new("/etc/ops/mcpops.toml")).unwrap();
        assert_eq!(config.incident_dirs, ["/etc/ops/inbox", "/srv/x"].map(ConfigPath::from));
        let (Route::Slack { url }, Cache::Http(cache)) = (&config.paging.routes[0], &config.caches[0]) else {
            panic!("{config:?}")
        };
        for (secret, expected) in [(url, "/etc/ops/hook"), (&cache.url.0, "/etc/ops/url")] {
            assert!(matches!(secret, Secret::File { file, .. } if *file == expected.into()), "{expected}");
        }
    }

    #[test]
    fn a_relative_path_is_refused_without_a_config_file() {
        Config::parse("", Path::new("/etc/mcpops.toml")).unwrap();
        let error = toml::from_str::<Config>("incident_dirs = ['inbox']").unwrap_err();
        assert!(error.message().contains("relative path"), "{error}");
    }
}

//! The console's theme and keys. The console checks their meaning when it starts, so a mistake here stops no agent.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Deserialize;
use toml::Spanned;

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Console {
    /// A built-in theme's name, or a path.
    pub theme: Option<String>,
    keys: BTreeMap<String, Spanned<Keys>>,
    #[serde(skip)]
    pub rebindings: Vec<Rebinding>,
}

#[derive(Debug, Deserialize)]
#[serde(untagged, expecting = "expected a key in quotes, such as \"K\", or a list of them")]
enum Keys {
    One(String),
    Several(Vec<String>),
}

#[derive(Debug)]
pub struct Rebinding {
    pub action: String,
    pub keys: Vec<String>,
    /// The file and the line, for errors.
    pub place: String,
}

impl Console {
    /// Resolves the theme's path, and gives each rebinding its file and line.
    pub(super) fn locate(&mut self, text: &str, path: &Path) {
        if let Some(theme) = self.theme.as_mut().filter(|theme| theme.contains('/') || theme.ends_with(".toml")) {
            *theme = super::ConfigPath::resolve(Path::new(theme), path).to_string_lossy().into_owned();
        }
        for (action, keys) in std::mem::take(&mut self.keys) {
            let line = 1 + text.bytes().take(keys.span().start).filter(|byte| *byte == b'\n').count();
            let keys = match keys.into_inner() {
                Keys::One(key) => vec![key],
                Keys::Several(keys) => keys,
            };
            self.rebindings.push(Rebinding { action, keys, place: format!("{}:{line}", path.display()) });
        }
    }
}

//! A copy of the last config that loaded, for taps to fall back on. It holds no secret.

use std::path::{Path, PathBuf};

use toml::{Table, Value};

use super::{StateDir, files};
use crate::config::Config;
use crate::domain::id::Fingerprint;
use crate::log::OrLog;
use crate::wire::redact::redact_command;

/// The sections that are left out of the copy. Taps never use them, and they may hold credentials.
const UNSAVED_SECTIONS: [&str; 3] = ["caches", "fleet", "otlp"];
const UNSAVED_SERVER_KEYS: [&str; 4] = ["command", "url", "env", "headers"];

fn path(state: &StateDir, config_file: &Path) -> PathBuf {
    let name = Fingerprint::of(config_file.as_os_str().as_encoded_bytes()).0;
    state.last_good_configs().join(format!("{name:016x}.toml"))
}

pub fn load(state: &StateDir, config_file: &Path) -> Option<Config> {
    Config::parse(&Config::read_text(&path(state, config_file)).ok()??, config_file).ok()
}

pub fn save(state: &StateDir, config_file: &Path, text: &str) {
    // A copy from an earlier version may hold secrets. It lacks these words in its stamp, so it is replaced.
    let (copy, stamp) = (path(state, config_file), format!("# {:016x}, less its secrets\n", Fingerprint::of(text).0));
    if std::fs::read(&copy).is_ok_and(|saved| saved.starts_with(stamp.as_bytes())) {
        return;
    }
    if let Ok(mut config) = text.parse::<Table>() {
        drop_secrets(&mut config);
        files::replace(&copy, format!("{stamp}{config}").as_bytes()).or_log("save the last good config");
    }
}

/// Removes secrets. A paging route or a judge cannot work without its secret, so all of it is removed.
fn drop_secrets(config: &mut Table) {
    config.retain(|section, _| !UNSAVED_SECTIONS.contains(&section));
    let servers = config.get_mut("servers").and_then(Value::as_table_mut).into_iter().flat_map(Table::iter_mut);
    for server in servers.filter_map(|(_, server)| server.as_table_mut()) {
        server.retain(|key, _| !UNSAVED_SERVER_KEYS.contains(&key));
        keep_entries(server.get_mut("judges"), |judge| {
            let of_model = |key| judge.get("model")?.get(key);
            !of_model("key").is_some_and(is_written_out)
                && ![judge.get("command"), of_model("url")].into_iter().flatten().any(shows_secret)
        });
    }
    keep_entries(config.get_mut("paging").and_then(|paging| paging.get_mut("routes")), |route| {
        !["url", "routing_key", "headers"].iter().any(|key| route.get(key).is_some_and(is_written_out))
            && !route.get("command").is_some_and(shows_secret)
    });
}

fn keep_entries(list: Option<&mut Value>, is_kept: impl Fn(&Value) -> bool) {
    if let Some(list) = list.and_then(Value::as_array_mut) {
        list.retain(is_kept);
    }
}

/// Whether a secret, or a table of them, is written out instead of named.
fn is_written_out(secret: &Value) -> bool {
    let is_named = secret.get("env").or(secret.get("file")).is_some();
    !is_named && secret.as_table().is_none_or(|secrets| secrets.values().any(is_written_out))
}

/// Whether a string, or a command's list of words, holds something that would be redacted.
fn shows_secret(value: &Value) -> bool {
    let words = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
    let words: Vec<String> = words.iter().filter_map(Value::as_str).map(str::to_owned).collect();
    redact_command(&words) != words
}

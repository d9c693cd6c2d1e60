//! A copy of the last config that loaded, for taps to fall back on. It holds no secret.

use std::path::{Path, PathBuf};

use toml::{Table, Value};

use super::{StateDir, files};
use crate::config::Config;
use crate::domain::id::Fingerprint;
use crate::log::OrLog;
use crate::wire::redact::{MASK, redact_command};

/// The sections that are left out of the copy. Taps never use them, and they may hold credentials.
const UNSAVED_SECTIONS: [&str; 3] = ["caches", "fleet", "otlp"];
const UNSAVED_SERVER_KEYS: [&str; 4] = ["command", "url", "env", "headers"];

fn path(state: &StateDir, config_file: &Path) -> PathBuf {
    let name = Fingerprint::of(config_file.as_os_str().as_encoded_bytes()).0;
    state.last_good_configs().join(format!("{name:016x}.toml"))
}

pub fn load(state: &StateDir, config_file: &Path) -> Option<Config> {
    let mut config = Config::parse(&Config::read_text(&path(state, config_file)).ok()??, config_file).ok()?;
    // The copy lacks the routes that hold a secret, and a broken config is a reason to page.
    if let Some(current) = paging_alone(config_file).filter(|it| it.paging.routes.len() > config.paging.routes.len()) {
        config.paging = current.paging;
    }
    Some(config)
}

/// The `[paging]` section of a broken config, if the file is still TOML and its mistake is in another section.
fn paging_alone(config_file: &Path) -> Option<Config> {
    // A pipe can be read only once.
    let text = config_file.is_file().then(|| Config::read_text(config_file))?.ok()??;
    let mut sections: Table = text.parse().ok()?;
    sections.retain(|section, _| section == "paging");
    Config::parse(&sections.to_string(), config_file).ok()
}

/// Returns the config that it replaces, if the text is new.
pub fn save(state: &StateDir, config_file: &Path, text: &str) -> Option<Config> {
    // A copy from an earlier version may hold secrets or lack a judge. Its stamp has other words, so it is replaced.
    let (copy, stamp) = (path(state, config_file), format!("# {:016x}, secrets masked\n", Fingerprint::of(text).0));
    if std::fs::read(&copy).is_ok_and(|saved| saved.starts_with(stamp.as_bytes())) {
        return None;
    }
    let replaced = load(state, config_file);
    if let Ok(mut config) = text.parse::<Table>() {
        drop_secrets(&mut config);
        files::replace(&copy, format!("{stamp}{config}").as_bytes()).or_log("save the last good config");
    }
    replaced
}

/// Removes secrets. A paging route cannot work without its secret, so all of it is removed.
fn drop_secrets(config: &mut Table) {
    config.retain(|section, _| !UNSAVED_SECTIONS.contains(&section));
    let servers = config.get_mut("servers").and_then(Value::as_table_mut).into_iter().flat_map(Table::iter_mut);
    for server in servers.filter_map(|(_, server)| server.as_table_mut()) {
        server.retain(|key, _| !UNSAVED_SERVER_KEYS.contains(&key));
        let judges = server.get_mut("judges").and_then(Value::as_array_mut).into_iter().flatten();
        judges.filter_map(Value::as_table_mut).for_each(mask_judge);
    }
    let routes = config.get_mut("paging").and_then(|paging| paging.get_mut("routes")?.as_array_mut());
    if let Some(routes) = routes {
        routes.retain(|route| {
            !["url", "routing_key", "headers"].iter().any(|key| route.get(key).is_some_and(is_written_out))
                && !route.get("command").is_some_and(shows_secret)
        });
    }
}

/// Masks the command or the model of a judge that holds a secret. The judge stays, so that its writes are held instead
/// of passing unjudged.
fn mask_judge(judge: &mut Table) {
    let of_model = |key: &str| judge.get("model")?.get(key);
    let holds_secret = of_model("key").is_some_and(is_written_out)
        || [judge.get("command"), of_model("url")].into_iter().flatten().any(shows_secret);
    if holds_secret {
        judge.remove("model");
        judge.insert("command".to_owned(), vec![MASK].into());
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

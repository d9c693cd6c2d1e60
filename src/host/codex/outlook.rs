//! Whether Codex will write a transcript and stay in our reach, and where it sends its model requests.
//!
//! Codex takes no address from the environment. It is pointed at the meter only where its own address is known for
//! sure, since its requests and its key must never go anywhere else.

use std::path::Path;

use toml::{Table, Value};

use super::HOME_VARIABLE;
use super::restart::{SETTINGS, VALUED, layers, lookup};
use crate::config::bounded::read_settings;
use crate::host::folders::project_folders;
use crate::host::invocation::Invocation;
use crate::host::outlook::{Outlook, Redirect, Route};
use crate::host::restart::line::{Grammar, Line, is_among};
use crate::wire::json::Json;

const SUBCOMMANDS: &str = "exec e review resume fork";
const ADDRESS_KEYS: [&str; 5] = ["model_provider", "model_providers", "openai_base_url", "profile", "profiles"];
const SYSTEM_FILES: [&str; 3] =
    ["/etc/codex/config.toml", "/etc/codex/managed_config.toml", "/etc/codex/requirements.toml"];
const API_URL: &str = "https://api.openai.com/v1";

pub fn of(invocation: &Invocation) -> Outlook {
    let line = Line::parse(&[], &invocation.arguments, &Grammar { valued: VALUED, variadic: "" });
    let is_asking = line.has("-h --help -V --version");
    let runs = |names: &str| !is_asking && line.operands.first().is_some_and(|word| is_among(word, names));
    let is_elsewhere = runs("cloud cloud-tasks") || !is_asking && line.has("--cloud");
    let cause = [("--ephemeral", "it has --ephemeral"), ("--remote", "it works on another server")];
    Outlook {
        hands_over: is_elsewhere.then(|| "Codex Cloud does the work on another machine".to_owned()),
        lacks_transcript: cause
            .iter()
            .find(|(flag, _)| !is_asking && line.has(flag))
            .map(|(_, cause)| (*cause).to_owned()),
        is_one_task: runs("exec e review"),
        route: match runs("exec e review") && !line.has("--remote") {
            true => redirect(invocation, &line).map_or_else(Route::Closed, Route::Redirect),
            false => Route::Closed("a server of its own makes its requests"),
        },
    }
}

fn redirect(invocation: &Invocation, line: &Line) -> Result<Redirect, &'static str> {
    let slot = slot(invocation, line).filter(|_| invocation.is_certain);
    let slot = slot.ok_or("a script or a launcher starts it in a way that cannot be followed")?;
    let home = invocation.home(HOME_VARIABLE, ".codex").ok_or("its folder is not known")?;
    let layers = layers(line, Some(&home), Path::new("."));
    let setting = |path: &[&str]| layers.iter().rev().find_map(|layer| lookup(layer, path));
    if has_unsure_settings(line, &home) || setting(&["profile"]).is_some() || line.has("--oss --local-provider") {
        return Err("settings other than the user's own may choose its provider");
    }
    let text = |path: &[&str]| setting(path).and_then(Value::as_str);
    let (key, upstream) = match text(&["model_provider"]).unwrap_or("openai") {
        "openai" => {
            let default = || uses_api_key(invocation, &home, text(&["cli_auth_credentials_store"])).then_some(API_URL);
            let upstream = text(&["openai_base_url"]).or_else(default);
            ("openai_base_url".to_owned(), upstream.ok_or("its address depends on how it is signed in")?)
        }
        id if id.contains('.') || setting(&["model_providers", id, "aws"]).is_some() => {
            return Err("its provider's requests cannot be relayed");
        }
        id => {
            let upstream = text(&["model_providers", id, "base_url"]).ok_or("its provider has no base_url")?;
            (format!("model_providers.{id}.base_url"), upstream)
        }
    };
    Ok(Redirect {
        variable: "OPENAI_BASE_URL",
        upstream: upstream.to_owned(),
        slot,
        options: Box::new(move |meter| vec!["-c".to_owned(), format!("{key}={}", Value::from(meter))]),
    })
}

/// Where one more setting can go. It must follow the others, to replace theirs, and no subcommand may come between
/// them, since Codex may drop the settings before a subcommand that has its own.
fn slot(invocation: &Invocation, line: &Line) -> Option<usize> {
    let arguments = &invocation.arguments;
    let settings: Vec<_> = line.flags.iter().filter(|flag| is_among(&flag.name, SETTINGS)).collect();
    let Some(last) = settings.last() else { return invocation.slot_within(0, arguments.len()) };
    let later = &line.operands[settings[0].position..last.position];
    if later.iter().any(|word| is_among(word, SUBCOMMANDS)) {
        return None;
    }
    let first = arguments.windows(last.words.len()).rposition(|words| words == last.words)? + last.words.len();
    let subcommand = arguments[first..].iter().position(|word| is_among(word, SUBCOMMANDS));
    invocation.slot_within(first, subcommand.map_or(arguments.len(), |place| first + place))
}

/// Whether a project's or an administrator's file has a say in the address. Versions differ in how these rank.
fn has_unsure_settings(line: &Line, home: &Path) -> bool {
    let here = Path::new(line.values("-C --cd").last().map_or(".", String::as_str)).canonicalize().unwrap_or_default();
    let own = home.join("config.toml").canonicalize().ok();
    let of_project = project_folders(&here).into_iter().map(|folder| folder.join(".codex/config.toml"));
    let files = of_project.chain(SYSTEM_FILES.map(Into::into)).chain([home.join("managed_config.toml")]);
    files.filter(|file| file.exists() && file.canonicalize().ok() != own).any(|file| {
        let table = read_settings(&file).ok().and_then(|text| toml::from_slice::<Table>(&text).ok());
        table.is_none_or(|table| ADDRESS_KEYS.iter().any(|key| table.contains_key(*key)))
    })
}

/// Whether Codex is signed in with an API key. Under a ChatGPT login it has another address, which the account can move.
fn uses_api_key(invocation: &Invocation, home: &Path, store: Option<&str>) -> bool {
    // Older versions take their address from this variable.
    if ["OPENAI_BASE_URL", "CODEX_ACCESS_TOKEN"].iter().any(|name| invocation.variable(name).is_some()) {
        return false;
    }
    let is_stored = || {
        let login = read_settings(&home.join("auth.json")).ok()?;
        let [mode, key, tokens] = Json::parse(&login)?.pick(["auth_mode", "OPENAI_API_KEY", "tokens"]);
        Some(mode.is_none_or(|mode| mode.is_text("apikey")) && !key?.is_null() && tokens.is_none_or(Json::is_null))
    };
    invocation.variable("CODEX_API_KEY").is_some()
        || store.is_none_or(|store| store == "file") && is_stored() == Some(true)
}

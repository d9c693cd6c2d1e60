//! Codex's flags for a restart.
//!
//! Codex's config is read first, because a `-c` override replaces the whole setting, and one for an unknown server
//! stops Codex from starting.

use std::collections::BTreeSet;
use std::path::Path;

use toml::{Table, Value};

use crate::config::bounded::read_settings;
use crate::domain::event::Without;
use crate::host::folders::project_folders;
use crate::host::restart::line::{Flag, Grammar, Line, is_among};
use crate::host::restart::{Input, Prepared, Restart};

pub const VALUED: &str = "-c --config --enable --disable --env --remote --remote-auth-token-env -i --image -m --model \
                      --local-provider -p --profile -s --sandbox -C --cd --add-dir -a --ask-for-approval --color \
                      --thread-source --cyber-access-program --output-schema -o --output-last-message --base \
                      --commit --title --listen";
pub const SETTINGS: &str = "-c --config --enable --disable";
const RESUMING: &str = "resume fork";

pub fn prepare(
    head: &[String],
    arguments: &[String],
    home: Option<&Path>,
    restart: &Restart<'_>,
) -> anyhow::Result<Prepared> {
    let may_resume = arguments.iter().any(|word| is_among(word, RESUMING));
    let grammar = Grammar { valued: VALUED, variadic: if may_resume { "" } else { "-i --image" } };
    let mut line = Line::parse(head, arguments, &grammar);
    let layers = layers(&line, home, restart.directory);
    let is_interactive = !line.operands.first().is_some_and(|word| is_among(word, "exec e"));
    if restart.drops_images() {
        line.take("-i --image");
    }
    if restart.without.is_some() {
        let place = usize::from(!is_interactive);
        if line.operands.get(place).is_some_and(|word| is_among(word, RESUMING)) {
            line.operands.remove(place);
            // With --last, a lone operand is the prompt.
            if line.operands.len() > place + usize::from(line.has("--last")) {
                line.operands.remove(place);
            }
            line.take("--last --all --include-non-interactive");
            restart.ensure_task(line.operands.get(place).is_some_and(|prompt| prompt != "-"), is_interactive)?;
        }
    }
    // Only a plain `exec` adds its stdin to a prompt.
    let is_nested = line.operands.get(1).is_some_and(|word| word == "review" || is_among(word, RESUMING));
    let takes_brief_on_stdin = !is_interactive && !is_nested && restart.input != Input::Unknown;
    settle_subcommands(&mut line);

    let mut set = |key: &str, value: Value| line.add("-c", [format!("{key}={}", one_line(&value))]);
    let setting = |path: &[&str]| layers.iter().rev().find_map(|layer| lookup(layer, path));
    let tables = layers.iter().filter_map(|layer| layer.get("mcp_servers")?.as_table());
    for server in tables.flat_map(Table::keys).collect::<BTreeSet<_>>() {
        let denied = restart.denied_tools().iter().filter(|denied| denied.server == server.as_str());
        let denied: Vec<Value> = denied.map(|denied| denied.tool.as_str().into()).collect();
        match restart.without {
            Some(Without::Mcp) => set(&format!("mcp_servers.{server}.enabled"), false.into()),
            Some(_) if !denied.is_empty() => {
                let own = setting(&["mcp_servers", server, "disabled_tools"]).and_then(Value::as_array);
                let all = [own.cloned().unwrap_or_default(), denied].concat();
                set(&format!("mcp_servers.{server}.disabled_tools"), all.into());
            }
            _ => {}
        }
    }
    if restart.drops_images() {
        set("features.view_image", false.into());
        set("features.image_generation", false.into());
    }
    if !takes_brief_on_stdin {
        let own = setting(&["developer_instructions"]).and_then(Value::as_str);
        set("developer_instructions", restart.with_path_of_brief(own).into());
    }
    Ok(Prepared { takes_brief_on_stdin, ..line.into() })
}

/// Moves the subcommands into the head, each after the options that stood before it. Settings stay behind and go last,
/// since Codex does not merge those of two levels.
fn settle_subcommands(line: &mut Line) {
    let is_subcommand = |word: &&String| is_among(word, "exec e review app-server") || is_among(word, RESUMING);
    let depth = line.operands.iter().take(2).take_while(is_subcommand).count();
    for (position, subcommand) in line.operands.drain(..depth).enumerate() {
        let stays = |flag: &mut Flag| flag.position == position && !is_among(&flag.name, SETTINGS);
        line.head.extend(line.flags.extract_if(.., stays).flat_map(|flag| flag.words));
        line.head.push(subcommand);
    }
}

/// Codex's settings, lowest priority first: the user's, a profile's, a trusted project's, and the command line's.
pub fn layers(line: &Line, home: Option<&Path>, directory: &Path) -> Vec<Table> {
    let read = |path: &Path| toml::from_slice::<Table>(&read_settings(path).ok()?).ok();
    let user = (!line.has("--ignore-user-config")).then(|| "config.toml".to_owned());
    let profile = line.values("-p --profile").last().map(|name| format!("{name}.config.toml"));
    let mut layers: Vec<Table> = user.into_iter().chain(profile).filter_map(|file| read(&home?.join(file))).collect();

    let directory = line.values("-C --cd").last().map_or(directory.to_owned(), |other| directory.join(other));
    let directory = directory.canonicalize().unwrap_or(directory);
    let project = project_folders(&directory);
    let trust = |folder: &&Path| lookup(layers.first()?, &["projects", folder.to_str()?, "trust_level"])?.as_str();
    if line.has("--trust") || project.iter().find_map(trust) == Some("trusted") {
        layers.extend(project.iter().rev().filter_map(|folder| read(&folder.join(".codex/config.toml"))));
    }

    layers.extend(overrides(line));
    layers
}

/// The command line's settings, in their order.
pub fn overrides(line: &Line) -> impl Iterator<Item = Table> {
    // A value that is not TOML is a string.
    let parse = |setting: &String| {
        let (key, value) = setting.split_once('=')?;
        setting.parse().or_else(|_| format!("{key}={}", Value::from(value)).parse()).ok()
    };
    line.values("-c --config").filter_map(parse)
}

pub fn lookup<'a>(table: &'a Table, path: &[&str]) -> Option<&'a Value> {
    let (first, rest) = path.split_first()?;
    rest.iter().try_fold(table.get(*first)?, |value, key| value.get(*key))
}

/// A TOML value on one line, so that a plan can show it. JSON's escapes are also TOML's.
fn one_line(value: &Value) -> String {
    serde_json::to_string(value).unwrap_or_default().replace('\x7f', "")
}

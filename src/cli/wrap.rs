//! `mcpops wrap`.

use std::ffi::OsString;
use std::path::Path;
use std::process::ExitCode;

use super::{Globals, output};
use crate::domain::id::{self, Fingerprint, Name, SessionId, TenantId};
use crate::process;
use crate::store::Locations;
use crate::tap::{identity::TapOptions, stdio};
use crate::wire::package::Package;
use crate::wire::redact::{MASK, redact_command};

const INTERPRETERS: [&str; 8] = ["node", "python", "python3", "deno", "bun", "run", "exec", "dlx"];

#[derive(Debug, clap::Args)]
#[command(override_usage = "mcpops wrap [OPTIONS] -- SERVER...")]
#[command(
    after_help = "Example:\n  mcpops wrap --name files -- \\\n    npx @modelcontextprotocol/server-filesystem /srv/docs"
)]
pub struct Args {
    /// The server's name, the same as in the host's config [default: a name made from the server's command]
    #[arg(long, value_name = "SERVER")]
    name: Option<String>,
    /// The session that the calls count toward [default: that of the enclosing `mcpops run`, or the host's
    /// conversation]
    #[arg(long, value_name = "ID")]
    session: Option<SessionId>,
    /// The tenant (customer) that the session works for
    #[arg(long, value_name = "ID")]
    tenant: Option<TenantId>,
    /// The limits and guard settings to use, if the session does not have any yet [default: interactive]
    #[arg(long)]
    profile: Option<String>,
    /// Set an environment variable, such as HOME, for mcpops but not for the server
    #[arg(long, value_name = "NAME=VALUE", value_parser = variable)]
    tap_env: Vec<(String, String)>,
    /// The server's command and its arguments
    #[arg(value_name = "SERVER", required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

pub fn run(args: Args, globals: &Globals) -> anyhow::Result<ExitCode> {
    let own_variables = process::replace_variables(&args.tap_env);
    let locations = if args.tap_env.is_empty() { globals.locations() } else { without_defaults(globals.locations()) };
    let program = program_of(&args.command, args.name.is_some());
    let name = args.name.map_or_else(|| name_from(&args.command), |name| id::name(&name));
    let tap_options = TapOptions { locations, session: args.session, tenant: args.tenant, profile: args.profile };
    Ok(output::exit_code(stdio::wrap(
        &tap_options,
        name,
        program,
        &args.command[0],
        &args.command[1..],
        &own_variables,
    )?))
}

fn variable(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').filter(|(name, _)| !name.is_empty()).ok_or("expected NAME=VALUE")?;
    Ok((name.to_owned(), value.to_owned()))
}

/// Beside `--tap-env`, `install` names even the default locations. They must go on acting as defaults: the config file
/// need not exist, and the tap joins an enclosing run in any state directory.
fn without_defaults(chosen: Locations) -> Locations {
    let defaults = Locations::default();
    Locations {
        state_dir: chosen.state_dir.filter(|path| !defaults.state().is_ok_and(|state| state.path() == path)),
        config: chosen.config.filter(|path| defaults.config_path().as_ref() != Some(path)),
    }
}

/// Identifies the program that a command runs, whatever its version. Without `--name`, its arguments count too.
fn program_of(command: &[OsString], is_named: bool) -> Fingerprint {
    let words: Vec<_> = command.iter().map(|word| word.to_string_lossy()).collect();
    let package = Package::of(&words).map(|package| package.name);
    let unversioned = |word: &str| package.clone().filter(|name| word.starts_with(name)).unwrap_or(word.to_owned());
    Fingerprint::of(match is_named {
        true => package.clone().unwrap_or_else(|| name_from(command).into()),
        false => words.iter().map(|word| unversioned(word)).collect::<Vec<_>>().join("\0"),
    })
}

/// The first word that names a program of its own, without its folder, version or extension.
fn name_from(command: &[OsString]) -> Name {
    let words = redact_command(&Vec::from_iter(command.iter().map(|word| word.to_string_lossy().into_owned())));
    let stems = words.iter().take_while(|word| *word != "-c").filter_map(|word| {
        let file = Path::new(word).file_name()?.to_str().filter(|_| !word.contains('=') && !word.contains(MASK))?;
        file.split(['@', '.']).next()
    });
    let stems: Vec<&str> = stems.filter(|stem| !stem.is_empty() && !stem.starts_with('-')).collect();
    let own = stems.iter().find(|stem| !process::is_launcher(stem) && !INTERPRETERS.contains(stem));
    id::name(own.or(stems.first()).unwrap_or(&"server"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_server_is_named_after_its_program() {
        let cases = [
            ("npx -y @modelcontextprotocol/server-everything@2026.8.31", "server-everything"),
            ("env TOKEN=a/b node /srv/style-guide.js", "style-guide"),
            ("sh -c secret", "sh"),
        ];
        for (command, name) in cases {
            assert_eq!(name_from(&command.split(' ').map(OsString::from).collect::<Vec<_>>()), name);
        }
    }
}

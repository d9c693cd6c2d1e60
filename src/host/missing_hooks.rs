//! Finds the hosts that a run starts with neither its hooks nor installed ones.

use std::ffi::OsString;

use super::config::hooks;
use super::hook_setup::Unhooked;
use super::invocation::Invocation;
use super::{named, of_program};
use crate::config::bounded::read_settings;

/// One warning for each such host. `command` is the agent's, with the hooks injected.
pub fn warnings(command: &[OsString]) -> Vec<String> {
    let invocations = Invocation::all(command, |word| Some(of_program(word)?.name()));
    let mut warnings: Vec<String> = invocations.iter().filter_map(warning).collect();
    warnings.sort();
    warnings.dedup();
    warnings
}

fn warning(invocation: &Invocation) -> Option<String> {
    let runs_no_turn = invocation.arguments.iter().any(|word| ["-h", "--help", "--version"].contains(&word.as_str()));
    let setup = named(invocation.host)?.hook_setup().filter(|_| !runs_no_turn)?;
    let file = setup.home()?.join(setup.file_name());
    let obstacle = |installed: &[hooks::Installed]| {
        let obstacle = setup.obstacles(&file, installed).into_iter().next()?;
        Some(format!("its hooks are {}; {}", obstacle.cause, obstacle.fix))
    };
    let cause = match setup.unhooked(&invocation.arguments) {
        None => obstacle(&[])?,
        Some(Unhooked::Disabled(cause)) => format!("{cause}; remove that option"),
        Some(Unhooked::NotInjected(cause)) => {
            let settings = read_settings(&file).unwrap_or_default();
            let text = String::from_utf8_lossy(&settings);
            match &hooks::installed(text.trim_start_matches('\u{feff}'), setup.name()).unwrap_or_default()[..] {
                [] => format!("{cause}; run `mcpops install` to add its hooks"),
                installed => obstacle(installed)?,
            }
        }
    };
    Some(format!("WARNING: the built-in tools of {} can be neither held nor refused, since {cause}", setup.title()))
}

//! Checks that the secrets, programs and files of routes and judges exist, before a page or a write needs them.

use std::path::Path;

use super::{Finding, Setup};
use crate::config::{Judge, Route, Secret, TENANT_PLACEHOLDER};
use crate::process;

pub fn of_routes(setup: &Setup) -> Vec<Finding> {
    let check = |(index, route): (usize, &Route)| {
        let subject = format!("route {} ({})", index + 1, route.kind());
        let command = if let Route::Command { command, .. } = route { &command[..] } else { &[] };
        let secrets = route.secrets().into_iter().filter_map(|needed| secret(&subject, needed));
        secrets.chain(program(&subject, command)).collect::<Vec<_>>()
    };
    setup.context.config.paging.routes.iter().enumerate().flat_map(check).collect()
}

pub fn of_judges(setup: &Setup) -> Vec<Finding> {
    let check = |server, judge: &Judge| {
        let subject = format!("a judge of {server}");
        let key = judge.model.as_ref().and_then(|model| secret(&subject, model.key.as_ref()?));
        let reference = judge.reference.as_deref().and_then(|path| reference(&subject, path));
        [key, program(&subject, &judge.command), reference].into_iter().flatten()
    };
    let servers = setup.context.config.servers.iter();
    servers.flat_map(|(name, server)| server.judges.iter().flat_map(move |judge| check(name, judge))).collect()
}

/// Reports a secret that cannot be read. A missing variable is only a warning, since it may be set where the agents
/// run.
fn secret(subject: &str, secret: &Secret) -> Option<Finding> {
    let cause = format!("{:#}", secret.reveal().err()?);
    Some(match secret {
        Secret::Variable { .. } => Finding::warn(subject, cause, "set it wherever taps, `run` and `watch` start"),
        _ => Finding::fail(subject, cause, "create the file, or correct its path in the config"),
    })
}

fn program(subject: &str, command: &[String]) -> Option<Finding> {
    let program = command.first().filter(|program| process::is_missing(program.as_ref()))?;
    Some(Finding::warn(
        subject,
        format_args!("there is no program `{program}` here"),
        "install it, or give its full path",
    ))
}

/// Reports a judge's missing reference file. If its path names the tenant, only the folder above that part is checked.
fn reference(subject: &str, path: &Path) -> Option<Finding> {
    let fixed = path.ancestors().find(|part| !part.to_string_lossy().contains(TENANT_PLACEHOLDER))?;
    let message = format!("its reference needs {}, which does not exist", fixed.display());
    (!fixed.exists()).then(|| Finding::fail(subject, message, "create it, or correct its path in the config"))
}

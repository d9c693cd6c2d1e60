//! Chooses how an agent's cost reaches its session: by its host's transcript, or through the meter.

use std::ffi::OsString;

use anyhow::bail;

use super::Job;
use crate::config::Config;
use crate::host::{self, Outlook, Redirect, Route};
use crate::meter::{Meter, Settings};

/// Whether the command's host is expected to write a transcript that gives both cost and errors.
pub fn has_full_transcript(command: &[OsString]) -> bool {
    host::of_command(command).is_some_and(|host| host.transcript_has_errors())
        && Outlook::of_command(command).iter().all(|(_, outlook)| outlook.lacks_transcript.is_none())
}

/// Fails for a command whose work would go on where no guard reaches it.
pub fn ensure_in_reach(command: &[OsString]) -> anyhow::Result<()> {
    if let Some(handover) = Outlook::of_command(command).into_iter().find_map(|(_, outlook)| outlook.hands_over) {
        bail!(
            "{handover}, where `run` can neither count its cost nor stop it, so nothing was started; give the agent \
             its task in the foreground, and to get your shell back, end the `mcpops run` line with &"
        );
    }
    Ok(())
}

/// The settings of the job's meter, if it has one.
pub fn load(config: &Config, job: &Job) -> anyhow::Result<Option<Settings>> {
    if !job.metered {
        return Ok(None);
    }
    let mut settings = Settings::load(config, &job.command)?;
    if let Some(redirect) = redirect(&job.command) {
        settings.relay_for_host(redirect.variable, &redirect.upstream)?;
    }
    Ok(Some(settings))
}

/// Adds the options that point the command's host at the meter, if it needs any.
pub fn point_at(meter: &Meter, command: &mut Vec<OsString>) {
    if let Some(Redirect { upstream, slot, options, .. }) = redirect(command)
        && let Some(address) = meter.address_for_host(&upstream)
    {
        command.splice(slot..slot, options(address).into_iter().map(OsString::from));
    }
}

/// How to point the command's host at the meter, if it takes no address from the meter's variables.
fn redirect(command: &[OsString]) -> Option<Redirect> {
    // Options that a script passes on would reach each of its hosts.
    match <[_; 1]>::try_from(Outlook::of_command(command)) {
        Ok([(_, Outlook { route: Route::Redirect(redirect), .. })]) => Some(redirect),
        _ => None,
    }
}

/// The warning for a job whose ceiling is known, before it starts, to get no cost from its host.
pub fn warning(job: &Job) -> Option<String> {
    let ceiling = job.policy.max_cost.or(job.policy.max_total_cost)?;
    Outlook::of_command(&job.command).into_iter().find_map(|(host, outlook)| {
        let reason = outlook.lacks_transcript?;
        let unmetered = match outlook.route {
            _ if !job.metered => "the meter is off".to_owned(),
            Route::Closed(cause) => format!("mcpops cannot point it at the meter ({cause})"),
            Route::Variables | Route::Redirect(_) => return None,
        };
        let cause = format!("{} writes no transcript ({reason}), and {unmetered}", host.title());
        Some(format!("WARNING: the cost ceiling of {ceiling} is not being enforced, since {cause}"))
    })
}

//! Gives an agent's host our hooks for one attempt, without touching a file of the user's.

use anyhow::Context as _;
use tempfile::TempDir;

use crate::host;
use crate::host::config::Tap;
use crate::host::hook_setup::{Agent, Injection};
use crate::recorder::Recorder;
use crate::store::HOOKS_PREFIX;

/// Returns the folder of the hooks' files, which is removed when it is dropped. After a failure, the agent runs
/// without hooks.
pub fn inject(agent: &mut Agent, recorder: &Recorder, say: &dyn Fn(String)) -> Option<TempDir> {
    let warn = |error: &anyhow::Error| {
        say(format!("WARNING: no hooks are injected, so built-in tools may be unguarded: {error:#}"))
    };
    let folder = try_inject(agent, recorder).inspect_err(warn).ok()?;
    host::missing_hooks::warnings(&agent.words).into_iter().for_each(say);
    Some(folder)
}

fn try_inject(agent: &mut Agent, recorder: &Recorder) -> anyhow::Result<TempDir> {
    let mut builder = tempfile::Builder::new();
    builder.prefix(HOOKS_PREFIX);
    // In the session's folder, retention removes what a killed supervisor leaves. A list of folders cannot hold a colon.
    let own = Some(recorder.dir.path()).filter(|path| !path.as_os_str().as_encoded_bytes().contains(&b':'));
    let folder = own.and_then(|own| builder.tempdir_in(own).ok()).map_or_else(|| builder.tempdir(), Ok);
    let folder = folder.context("cannot make a folder for them")?;
    let (tap, started) = (Tap::of(&recorder.context)?, host::find_in_command(&agent.words));
    for setup in host::with_hooks() {
        let program = started.filter(|(host, _)| host.name() == setup.name()).map(|(_, program)| program);
        setup.inject(agent, program, &Injection { command: &tap.hook_command(setup), folder: folder.path() })?;
    }
    Ok(folder)
}

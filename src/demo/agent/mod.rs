//! The scripted agent: a minimal host that asks the model, calls the tools that it names, and asks again.
//!
//! Like a real host it resends its history with every request, and knows nothing of mcpops but `MCPOPS_BRIEF` and
//! its hook.

mod conversation;
mod host;
mod toolbox;

use std::io::Write;
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, Result};

use self::conversation::{Conversation, Turn};
use self::host::Host;
use self::toolbox::Toolbox;
use super::runtime::{pause, run_until_removed};
use super::scenario::{Agent, Scenario};

pub fn run(path: &Path, has_hooks: bool) -> Result<ExitCode> {
    let scenario = Scenario::load(path)?;
    let brief = std::env::var_os("MCPOPS_BRIEF").map(std::fs::read_to_string).transpose();
    let brief = brief.context("cannot read the file named by MCPOPS_BRIEF")?;
    run_until_removed(path, async {
        let host = if has_hooks { Some(Host::start(&scenario.task, &scenario.builtin).await?) } else { None };
        let toolbox = Toolbox::open(path, &scenario.servers).await?;
        let conversation = Conversation::new(&scenario, brief, toolbox.tools());
        let outcome = async { work(&scenario.agent, conversation?, &toolbox, host.as_ref()).await }.await;
        toolbox.close().await;
        let answer = outcome?;
        host.map(|host| host.finish(&answer)).transpose()?;
        Ok(writeln!(std::io::stdout(), "{answer}")?)
    })?;
    Ok(scenario.agent.exit_status.into())
}

/// Runs the conversation, and returns the model's last message.
async fn work(
    agent: &Agent,
    mut conversation: Conversation,
    toolbox: &Toolbox,
    host: Option<&Host<'_>>,
) -> Result<String> {
    let mut failures = 0;
    loop {
        match conversation.ask().await {
            Ok(Turn::Closing(text)) => return Ok(text),
            Ok(Turn::Calls(calls)) => {
                failures = 0;
                let results = calls.iter().map(async |call| -> Result<_> {
                    if let Some(host) = host
                        && let Some(result) = host.call(call).await?
                    {
                        return Ok(result);
                    }
                    Ok(toolbox.call(&call.name, call.input.clone()).await)
                });
                let results = futures_util::future::try_join_all(results).await?;
                conversation.record(&calls, &results);
                if results.iter().any(|result| result.is_error == Some(true)) {
                    pause(agent.retry_ms).await;
                }
            }
            Err(error) => {
                failures += 1;
                if agent.attempts.are_spent(failures) {
                    return Err(error);
                }
                pause(agent.retry_ms).await;
            }
        }
    }
}

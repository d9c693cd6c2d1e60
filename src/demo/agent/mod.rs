//! The scripted agent: a minimal host that asks the model, calls the tools that it names, and asks again.
//!
//! Like a real host it resends its history with every request, and knows nothing of mcpops but `MCPOPS_BRIEF`.

mod conversation;
mod toolbox;

use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result};

use self::conversation::{Conversation, Turn};
use self::toolbox::Toolbox;
use super::runtime::{pause, run_until_removed};
use super::scenario::{Agent, Scenario};

pub fn run(path: &Path) -> Result<()> {
    let scenario = Scenario::load(path)?;
    let brief = std::env::var_os("MCPOPS_BRIEF").map(std::fs::read_to_string).transpose();
    let brief = brief.context("cannot read the file named by MCPOPS_BRIEF")?;
    run_until_removed(path, async {
        let toolbox = Toolbox::open(path, &scenario.servers).await?;
        let conversation = Conversation::new(&scenario, brief, toolbox.tools());
        let outcome = async { work(&scenario.agent, conversation?, &toolbox).await }.await;
        toolbox.close().await;
        Ok(writeln!(std::io::stdout(), "{}", outcome?)?)
    })
}

/// Runs the conversation, and returns the model's last message.
async fn work(agent: &Agent, mut conversation: Conversation, toolbox: &Toolbox) -> Result<String> {
    let mut failures = 0;
    loop {
        match conversation.ask().await {
            Ok(Turn::Closing(text)) => return Ok(text),
            Ok(Turn::Calls(calls)) => {
                failures = 0;
                let results = calls.iter().map(|call| toolbox.call(&call.name, call.input.clone()));
                let results = futures_util::future::join_all(results).await;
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

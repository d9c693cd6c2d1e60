//! The scripted agent as a host with hooks: it keeps a transcript, and asks `mcpops hook` about its built-in tools.

use std::collections::BTreeMap;
use std::process::Stdio;

use anyhow::{Context, Result, bail};
use rmcp::model::{CallToolResult, ContentBlock};
use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;

use super::conversation::ToolUse;
use crate::demo::runtime::pause;
use crate::demo::scenario::{Tool, fill};
use crate::demo::transcript::Transcript;
use crate::domain::id::Fingerprint;
use crate::store::clock;

pub struct Host<'a> {
    transcript: Transcript,
    tools: &'a BTreeMap<String, Tool>,
}

impl<'a> Host<'a> {
    pub async fn start(task: &str, tools: &'a BTreeMap<String, Tool>) -> Result<Host<'a>> {
        let home = std::env::home_dir().context("HOME is not set")?;
        let seed = Fingerprint::of(format!("{} {}", std::process::id(), clock::now().0));
        let host = Host { transcript: Transcript::new(&home, &std::env::current_dir()?, seed), tools };
        host.transcript.prompt(task, clock::now())?;
        host.hook("UserPromptSubmit", json!({"prompt": task})).await?;
        Ok(host)
    }

    pub fn finish(&self, answer: &str) -> Result<()> {
        Ok(self.transcript.answer(answer, clock::now())?)
    }

    /// Runs the call if it is to a built-in tool. It is an error if a hook ends the turn.
    pub async fn call(&self, call: &ToolUse) -> Result<Option<CallToolResult>> {
        let Some(tool) = self.tools.get(&call.name) else { return Ok(None) };
        let mut event = json!({"tool_name": call.name, "tool_input": call.input, "tool_use_id": call.id});
        let answer = self.hook("PreToolUse", event.clone()).await?;
        if let Some(reason) = answer["hookSpecificOutput"]["permissionDecisionReason"].as_str() {
            return Ok(Some(CallToolResult::error(vec![ContentBlock::text(reason)])));
        }
        pause(tool.delay_ms).await;
        let text = fill(&tool.text, &call.input);
        event["tool_response"] = json!({"stdout": text});
        self.hook("PostToolUse", event).await?;
        Ok(Some(CallToolResult::success(vec![ContentBlock::text(text)])))
    }

    async fn hook(&self, name: &str, mut event: Value) -> Result<Value> {
        let Transcript { id, path, work, .. } = &self.transcript;
        (event["hook_event_name"], event["session_id"]) = (json!(name), json!(id));
        (event["transcript_path"], event["cwd"]) = (json!(path), json!(work));
        let mut command = tokio::process::Command::new(std::env::current_exe()?);
        let mut hook = command.args(["hook", "claude"]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        hook.stdin.take().context("the hook has no stdin")?.write_all(event.to_string().as_bytes()).await?;
        // A hook that has nothing to say prints nothing.
        let answer: Value = serde_json::from_slice(&hook.wait_with_output().await?.stdout).unwrap_or_default();
        if answer["continue"] == false {
            bail!("{}", answer["stopReason"].as_str().unwrap_or("a hook ended the turn"));
        }
        Ok(answer)
    }
}

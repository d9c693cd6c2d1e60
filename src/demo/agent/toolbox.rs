//! The agent's MCP servers, each behind `mcpops wrap`.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result};
use futures_util::future::{join_all, try_join_all};
use rmcp::model::{CallToolRequestParams, CallToolResult, ContentBlock, JsonObject, ProtocolVersion, Tool};
use rmcp::service::{ClientLifecycleMode, ClientServiceExt, RoleClient, RunningService};
use rmcp::transport::TokioChildProcess;

use crate::demo::scenario::Server;

/// The only variables that the strictest real hosts pass on to a server.
const KEPT_VARIABLES: [&str; 3] = ["HOME", "PATH", "TERM"];

pub struct Toolbox {
    connections: Vec<Connection>,
}

struct Connection {
    client: RunningService<RoleClient, ()>,
    /// The tools, by the name that the model sees.
    tools: BTreeMap<String, Tool>,
}

impl Toolbox {
    pub async fn open(scenario: &Path, servers: &BTreeMap<String, Server>) -> Result<Toolbox> {
        let connections = servers.iter().map(async |(name, server)| {
            connect(scenario, name, server).await.with_context(|| format!("cannot start the server {name}"))
        });
        Ok(Toolbox { connections: try_join_all(connections).await? })
    }

    pub fn tools(&self) -> impl Iterator<Item = (&String, &Tool)> {
        self.connections.iter().flat_map(|connection| &connection.tools)
    }

    /// Calls a tool. Every failure becomes a result for the model to read.
    pub async fn call(&self, name: &str, arguments: JsonObject) -> CallToolResult {
        let failure = |text: String| CallToolResult::error(vec![ContentBlock::text(text)]);
        let owner = self.connections.iter().find_map(|owner| Some((&owner.client, owner.tools.get(name)?)));
        let Some((client, tool)) = owner else { return failure(format!("there is no tool {name}")) };
        let request = CallToolRequestParams::new(tool.name.clone()).with_arguments(arguments);
        client.call_tool(request).await.unwrap_or_else(|error| failure(error.to_string()))
    }

    pub async fn close(self) {
        join_all(self.connections.into_iter().map(|connection| connection.client.cancel())).await;
    }
}

async fn connect(scenario: &Path, name: &str, server: &Server) -> Result<Connection> {
    let mcpops = std::env::current_exe()?;
    let mut command = tokio::process::Command::new(&mcpops);
    command.args(["wrap", "--name", name, "--"]).args(&server.command);
    if server.command.is_empty() {
        command.arg(&mcpops).args(["demo", "server"]).arg(scenario).arg(name);
    }
    command.env_clear().envs(crate::demo::inherited(&KEPT_VARIABLES));
    let lifecycle = ClientLifecycleMode::Auto {
        preferred_versions: vec![ProtocolVersion::LATEST],
        legacy_version: Some(ProtocolVersion::LATEST_WITH_INITIALIZE),
    };
    let client = ().serve_with_lifecycle(TokioChildProcess::new(command)?, lifecycle).await?;
    let tools = client.list_all_tools().await?.into_iter().map(|tool| (format!("mcp__{name}__{}", tool.name), tool));
    Ok(Connection { tools: tools.collect(), client })
}

//! A blocking MCP client for a configured server, over stdio or HTTP, in either protocol era.

use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context as _, bail};
use rmcp::model::{CallToolRequestParams, JsonObject, ProtocolVersion};
use rmcp::service::{ClientCacheConfig, ClientLifecycleMode, ClientServiceExt, RoleClient, RunningService};
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use rmcp::transport::{StreamableHttpClientTransport, TokioChildProcess};
use tokio::runtime::Runtime;

use super::http;
use crate::config::{Config, Server};
use crate::wire::json::Json;
use crate::wire::mcp::Answer;

pub struct Client {
    /// Absent only while it is dropped.
    service: Option<RunningService<RoleClient, ()>>,
    runtime: Runtime,
    timeout: Duration,
}

impl Client {
    pub fn connect(config: &Config, name: &str) -> anyhow::Result<Client> {
        let server = reachable(config, name)?;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let timeout = Duration::from_secs(server.timeout_seconds.map_or(30, u64::from));
        let service =
            runtime.block_on(within(timeout, start(server))).with_context(|| format!("cannot reach server {name}"))?;
        // A cached list would hide drift, and an outage.
        runtime.block_on(service.set_response_cache_config(ClientCacheConfig::disabled()));
        Ok(Client { service: Some(service), runtime, timeout })
    }

    /// The result as JSON. A result flagged `isError` is an error, in the tool's own words.
    pub fn call(&self, tool: &str, arguments: JsonObject) -> anyhow::Result<String> {
        let service = self.service.as_ref().context("the connection is closed")?;
        let request = CallToolRequestParams::new(tool.to_owned()).with_arguments(arguments);
        let result = self.runtime.block_on(within(self.timeout, async { Ok(service.call_tool(request).await?) }))?;
        let result = serde_json::to_string(&result)?;
        match Answer::of(Ok(Json::unchecked(result.as_bytes()))) {
            Answer::Failed(words) => bail!(words),
            Answer::Complete | Answer::InputRequired => Ok(result),
        }
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        if let Some(service) = self.service.take() {
            _ = self.runtime.block_on(within(self.timeout, async { Ok(service.cancel().await?) }));
        }
    }
}

/// The server's config, if it says how to reach it.
pub fn reachable<'a>(config: &'a Config, name: &str) -> anyhow::Result<&'a Server> {
    let server = config.servers.get(name).filter(|server| !server.command.is_empty() || server.url.is_some());
    server.with_context(|| {
        format!("mcpops cannot reach server {name} by itself; give [servers.{name}] a command or a url")
    })
}

async fn start(server: &Server) -> anyhow::Result<RunningService<RoleClient, ()>> {
    let lifecycle = ClientLifecycleMode::Auto {
        preferred_versions: vec![ProtocolVersion::LATEST],
        legacy_version: Some(ProtocolVersion::LATEST_WITH_INITIALIZE),
    };
    if let Some((program, arguments)) = server.command.split_first() {
        let mut command = tokio::process::Command::new(program);
        command.args(arguments);
        for (name, value) in &server.env {
            command.env(name, value.reveal()?);
        }
        // Its stderr would land on the console's screen.
        let spawned = TokioChildProcess::builder(command).stderr(Stdio::null()).spawn();
        let (transport, _) = spawned.with_context(|| format!("cannot start `{program}`"))?;
        return Ok(().serve_with_lifecycle(transport, lifecycle).await?);
    }
    let url = http::url(server.url.as_deref().unwrap_or_default())?;
    let headers = http::headers(&server.headers)?.iter().map(|(name, value)| (name.clone(), value.clone())).collect();
    let settings = StreamableHttpClientTransportConfig::with_uri(url.as_str()).custom_headers(headers);
    let transport = StreamableHttpClientTransport::with_client(http::async_client(&url)?, settings);
    Ok(().serve_with_lifecycle(transport, lifecycle).await?)
}

async fn within<T>(timeout: Duration, work: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    tokio::time::timeout(timeout, work).await.unwrap_or_else(|_| bail!("no answer in {} s", timeout.as_secs()))
}

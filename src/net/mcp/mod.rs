//! A blocking MCP client for a configured server, over stdio or HTTP, in either protocol era.

mod observed;
mod tool_call;

use std::borrow::Cow;
use std::cell::Cell;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::mpsc;
use std::time::Duration;

use anyhow::{Context as _, anyhow, bail};
use rmcp::model::{CallToolRequestParams, JsonObject, PaginatedRequestParams, ProtocolVersion};
use rmcp::service::{
    ClientCacheConfig, ClientInitializeError, ClientLifecycleMode, ClientServiceExt, RoleClient, RunningService,
};
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use rmcp::transport::{StreamableHttpClientTransport, TokioChildProcess};
use tokio::runtime::Runtime;

pub use self::observed::Heard;
use self::observed::Observed;
use super::http;
use crate::config::{Config, Server};
use crate::domain::id::{self, Name};
use crate::process::{self, Signal};
use crate::wire::classify::classify;
use crate::wire::json::Json;
use crate::wire::mcp::{Answer, Cursors};
use crate::wire::redact::redact;
use crate::wire::schema::{self, Tools};

const MAX_PAGES: usize = 1_000;
const LAST_WORDS_BYTES: usize = 600;

type Service = RunningService<RoleClient, ()>;

pub struct Client {
    /// The connection, which is `None` only during `drop`.
    service: Option<Service>,
    runtime: Runtime,
    timeout: Duration,
    /// Whether the tools must be listed before a call. rmcp learns from the list which arguments go into `Mcp-Param-*`
    /// headers.
    needs_listing: Cell<bool>,
    _group: Option<Group>,
}

/// The processes of a server that we started. A launcher's children end with it.
struct Group(u32);

impl Drop for Group {
    fn drop(&mut self) {
        process::signal_group(self.0, Some(Signal::KILL));
    }
}

/// A failure that a tool reports: its message, and the whole result.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct ToolError(String, pub String);

impl Client {
    pub fn connect(config: &Config, name: &str) -> anyhow::Result<Client> {
        Client::observed(reachable(config, name)?, mpsc::channel().0)
            .with_context(|| format!("cannot reach server {name}"))
    }

    /// Connects, and sends the status and headers of each HTTP reply to `listener`.
    pub fn observed(server: &Server, listener: mpsc::Sender<Heard>) -> anyhow::Result<Client> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let timeout = timeout(server);
        let (service, group) = runtime.block_on(within(timeout, start(server, listener)))?;
        // A cached list would hide drift, and an outage.
        runtime.block_on(service.set_response_cache_config(ClientCacheConfig::disabled()));
        let is_modern =
            service.peer_info().is_some_and(|peer| peer.protocol_version >= ProtocolVersion::STANDARD_HEADERS);
        let needs_listing = Cell::new(is_modern && server.command.is_empty());
        Ok(Client { service: Some(service), runtime, timeout, needs_listing, _group: group })
    }

    fn service(&self) -> anyhow::Result<&Service> {
        self.service.as_ref().context("the connection is closed")
    }

    /// The version that the server reports, and the protocol that was agreed.
    pub fn versions(&self) -> (Option<Name>, Option<Name>) {
        let Some(peer) = self.service.as_ref().and_then(|service| service.peer_info()) else { return (None, None) };
        (peer.server_info.as_ref().map(|info| id::name(&info.version)), Some(id::name(peer.protocol_version.as_str())))
    }

    /// Lists the tools. It fails unless every page is read.
    pub fn tools(&self) -> anyhow::Result<Tools> {
        let service = self.service()?;
        let listed = match self.runtime.block_on(within(self.timeout, list_tools(service))) {
            Err(_) if service.peer_info().is_some_and(|peer| peer.capabilities.tools.is_none()) => {
                return Ok(Tools::new());
            }
            listed => listed?,
        };
        self.needs_listing.set(false);
        let result = serde_json::json!({"tools": listed}).to_string();
        let tools = schema::read_tools(Json::unchecked(result.as_bytes())).context("its tool list cannot be read")?;
        anyhow::ensure!(
            tools.len() <= schema::MAX_TOOLS,
            "it has more than {} tools, which is the limit",
            schema::MAX_TOOLS
        );
        Ok(tools)
    }

    /// Calls a tool, and returns its result as JSON. A result flagged `isError` is a [`ToolError`].
    pub fn call(&self, tool: &str, arguments: JsonObject) -> anyhow::Result<String> {
        let service = self.service()?;
        if self.needs_listing.get() {
            match self.tools() {
                Err(error) if classify(None, &format!("{error:#}")).is_transient() => return Err(error),
                // A credential that may not list tools may still call them.
                _ => self.needs_listing.set(false),
            }
        }
        let request = CallToolRequestParams::new(tool.to_owned()).with_arguments(arguments);
        let result = self.runtime.block_on(within(self.timeout, tool_call::run(service, request)))?;
        match Answer::of(Ok(Json::unchecked(result.as_bytes()))) {
            Answer::Failed(words) => bail!(ToolError(redact(&words).into_owned(), result)),
            Answer::Complete | Answer::InputRequired => Ok(result),
        }
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        if let Some(service) = self.service.take() {
            _ = self
                .runtime
                .block_on(within(self.timeout.min(Duration::from_secs(5)), async { Ok(service.cancel().await?) }));
        }
    }
}

async fn list_tools(service: &Service) -> anyhow::Result<Vec<rmcp::model::Tool>> {
    let (mut tools, mut cursors, mut cursor) = (Vec::new(), Cursors::default(), None);
    for _ in 0..MAX_PAGES {
        let page = service.list_tools(Some(PaginatedRequestParams::default().with_cursor(cursor))).await?;
        tools.extend(page.tools);
        cursor = page.next_cursor.filter(|cursor| cursors.leads_on(cursor));
        if cursor.is_none() {
            return Ok(tools);
        }
    }
    bail!("its tool list has more than {MAX_PAGES} pages, which is the limit")
}

/// How long the server has for each request.
pub fn timeout(server: &Server) -> Duration {
    Duration::from_secs(server.timeout_seconds.0.get())
}

/// The server's config, if it says how to reach it.
pub fn reachable<'a>(config: &'a Config, name: &str) -> anyhow::Result<&'a Server> {
    Some(config.server(name)).filter(|server| server.is_reachable()).with_context(|| {
        format!("mcpops cannot reach server {name} by itself; give [servers.{name}] a command or a url")
    })
}

async fn start(server: &Server, listener: mpsc::Sender<Heard>) -> anyhow::Result<(Service, Option<Group>)> {
    let either_era = ClientLifecycleMode::Auto {
        preferred_versions: vec![ProtocolVersion::LATEST],
        legacy_version: Some(ProtocolVersion::LATEST_WITH_INITIALIZE),
    };
    if !server.command.is_empty() {
        // Some older servers exit at a first request that they do not know.
        return match launch(server, either_era).await {
            Err(_) => launch(server, ClientLifecycleMode::Initialize).await,
            started => started,
        };
    }
    let url = http::url(server.url.as_deref().unwrap_or_default())?;
    let headers = http::headers(&server.headers)?.iter().map(|(name, value)| (name.clone(), value.clone())).collect();
    let settings = StreamableHttpClientTransportConfig::with_uri(url.as_str()).custom_headers(headers);
    let transport =
        StreamableHttpClientTransport::with_client(Observed::new(http::async_client(&url)?, listener), settings);
    Ok((().serve_with_lifecycle(transport, either_era).await.map_err(plain_error)?, None))
}

async fn launch(server: &Server, lifecycle: ClientLifecycleMode) -> anyhow::Result<(Service, Option<Group>)> {
    let (program, arguments) = server.command.split_first().context("its command is empty")?;
    let mut command = tokio::process::Command::new(program);
    process::die_with_parent(process::detach(command.args(arguments).as_std_mut()));
    for (name, value) in &server.env {
        command.env(name, value.reveal()?);
    }
    // The server's stderr goes to a file, or it would be written over the console's screen.
    let stderr = tempfile::tempfile().context("cannot create a temporary file")?;
    // The library's own process group would make `detach` fail. `Group` does that clean-up.
    let spawned = TokioChildProcess::builder(command).process_tree_cleanup(false).stderr(stderr.try_clone()?).spawn();
    let (transport, _) = spawned.with_context(|| format!("cannot start `{program}`"))?;
    let group = transport.id().map(Group);
    let service =
        ().serve_with_lifecycle(transport, lifecycle).await.map_err(|error| {
            match (&error, end_of_stderr(&stderr)) {
                (ClientInitializeError::ConnectionClosed(_) | ClientInitializeError::TransportError { .. }, words) => {
                    anyhow!(
                        "it exited before its handshake{}",
                        if words.is_empty() { words } else { format!(": {words}") }
                    )
                }
                _ => plain_error(error),
            }
        })?;
    Ok((service, group))
}

/// The end of a server's stderr. Secrets are masked before it is cut, since a cut could separate a secret from the key
/// that identifies it.
fn end_of_stderr(stderr: &File) -> String {
    let mut tail = vec![0; 64 * 1024];
    let start = stderr.metadata().map_or(0, |file| file.len().saturating_sub(tail.len() as u64));
    let length = stderr.read_at(&mut tail, start).unwrap_or(0);
    let masked = redact(&String::from_utf8_lossy(&tail[..length])).into_owned();
    masked[masked.ceil_char_boundary(masked.len().saturating_sub(LAST_WORDS_BYTES))..].trim().to_owned()
}

/// A connection error without the names of rmcp's types.
fn plain_error(error: ClientInitializeError) -> anyhow::Error {
    let ClientInitializeError::TransportError { error, .. } = error else { return error.into() };
    match error.error.downcast::<observed::Failure>().map(|failure| *failure) {
        Ok(observed::Failure::Client(error)) => anyhow!(anyhow::Error::from(error).root_cause().to_string()),
        Ok(other) => other.into(),
        Err(other) => anyhow::Error::from_boxed(other),
    }
}

/// Runs a request with a timeout. Secrets in its error are masked, since errors go into plans, results and incidents.
async fn within<T>(timeout: Duration, work: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    let result = tokio::time::timeout(timeout, work).await;
    result.unwrap_or_else(|_| bail!("no answer in {} s", timeout.as_secs())).map_err(|error| {
        match redact(&format!("{error:#}")) {
            Cow::Owned(masked) => anyhow!(masked),
            Cow::Borrowed(_) => error,
        }
    })
}

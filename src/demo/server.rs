//! The scripted MCP server: a scenario's tools, on stdio or over HTTP.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::io::Cursor;
use std::net::SocketAddr;
use std::path::{Component, Path};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation, JsonObject, ListToolsResult,
    PaginatedRequestParams, ServerCapabilities, ServerConfig,
};
use rmcp::service::RequestContext;
use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use serde_json::json;

use super::item_store::ItemStore;
use super::runtime::{listen, pause, run_until_removed};
use super::scenario::{Scenario, Tool, fill};

pub fn run(path: &Path, name: &str, address: Option<SocketAddr>) -> Result<()> {
    let script = Scenario::load(path)?.servers.remove(name);
    let mut script = script.with_context(|| format!("{} has no [servers.{name}]", path.display()))?;
    if script.tools.values().any(|tool| tool.first_input.is_some())
        && std::fs::File::create_new(path.with_extension(format!("{name}.started"))).is_ok()
    {
        for tool in script.tools.values_mut() {
            if let Some(first) = tool.first_input.take() {
                tool.input = first;
            }
        }
    }
    let tools = script.tools.into_iter().map(|(name, script)| (name, Counted { script, calls: 0.into() })).collect();
    let item_store = Mutex::new(ItemStore::at(path.with_extension(format!("{name}.items"))));
    let server = Scripted { item_store, name: name.to_owned(), version: script.version, tools };
    run_until_removed(path, async {
        if let Some(address) = address {
            return serve_http(Arc::new(server), address).await;
        }
        server.serve(rmcp::transport::stdio()).await?.waiting().await?;
        Ok(())
    })
}

/// Serves streamable HTTP, with or without protocol sessions.
async fn serve_http(server: Arc<Scripted>, address: SocketAddr) -> Result<()> {
    let sessions = Arc::new(LocalSessionManager::default());
    let mcp = StreamableHttpService::new(move || Ok(server.clone()), sessions, StreamableHttpServerConfig::default());
    let serve = |stream| {
        let mcp = mcp.clone();
        let service = service_fn(move |request| {
            let mcp = mcp.clone();
            async move { Ok::<_, Infallible>(mcp.handle(request).await) }
        });
        tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
    };
    listen(address, "/mcp", serve).await
}

struct Scripted {
    item_store: Mutex<ItemStore>,
    name: String,
    version: Option<String>,
    tools: BTreeMap<String, Counted>,
}

struct Counted {
    script: Tool,
    calls: AtomicU64,
}

impl ServerHandler for Scripted {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build()).with_server_info(Implementation::new(
            &self.name,
            self.version.as_deref().unwrap_or(env!("CARGO_PKG_VERSION")),
        ))
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let describe = |(name, Counted { script, .. }): (&String, &Counted)| {
            let mut input = script.input.clone();
            input.insert("type".to_owned(), "object".into());
            let mut tool = rmcp::model::Tool::new(name.clone(), script.description.clone(), input);
            tool.annotations = script.annotations.clone();
            tool
        };
        Ok(ListToolsResult::with_all_items(self.tools.iter().map(describe).collect()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let unknown = || ErrorData::invalid_params(format!("unknown tool {}", request.name), None);
        let tool = self.tools.get(&*request.name).ok_or_else(unknown)?;
        let mut values = request.arguments.unwrap_or_default();
        let number = tool.calls.fetch_add(1, Ordering::Relaxed) + 1;
        values.entry("n").or_insert(number.into());
        pause(tool.script.delay_ms).await;
        let result = match content(&tool.script, number, &values, &self.item_store) {
            Ok(content) => CallToolResult::success(content),
            Err(error) => CallToolResult::error(vec![ContentBlock::text(format!("{error:#}"))]),
        };
        if tool.script.hangs_at == Some(number) {
            std::future::pending::<()>().await;
        }
        Ok(result.into())
    }
}

fn content(tool: &Tool, number: u64, values: &JsonObject, item_store: &Mutex<ItemStore>) -> Result<Vec<ContentBlock>> {
    let is_limited = tool.rate_limit_every.is_some_and(|every| number.is_multiple_of(every));
    ensure!(!is_limited, "429 Too Many Requests: rate limit exceeded, retry after 20 ms");
    if let Some(error) = &tool.error {
        anyhow::bail!(fill(error, values));
    }
    let text = fill(&tool.text, values);
    if let Some(path) = &tool.writes {
        save(Path::new(&fill(path, values)), &text)?;
    }
    let text = answer(tool, text, values, &mut item_store.lock())?;
    let mut content = vec![ContentBlock::text(text)];
    if let Some(side) = tool.image {
        content.push(ContentBlock::image(BASE64_STANDARD.encode(noise_png(side)?), "image/png"));
    }
    Ok(content)
}

fn answer(tool: &Tool, mut text: String, values: &JsonObject, item_store: &mut ItemStore) -> Result<String> {
    if let Some(key) = &tool.puts {
        item_store.put(&fill(key, values), &text)?;
    }
    if let Some(key) = &tool.gets {
        text = item_store.get(&fill(key, values))?.unwrap_or(text);
    }
    Ok(match &tool.signs {
        Some(tenant) => {
            let (requested, resolved) =
                (json!({"client_id": values.get("client_id")}), json!({"client_id": fill(tenant, values)}));
            json!({"requested": requested, "resolved": resolved, "text": text}).to_string()
        }
        None if tool.gets.is_some() => json!({"text": text}).to_string(),
        None => text,
    })
}

fn save(path: &Path, text: &str) -> Result<()> {
    let stays_inside = path.components().all(|part| matches!(part, Component::Normal(_)));
    ensure!(stays_inside, "{} is outside the working directory", path.display());
    super::write_file(path, text)
}

/// A square PNG of noise. Noise does not compress, so `side` sets the file's size.
fn noise_png(side: u32) -> Result<Vec<u8>> {
    let pixel = |x: u32, y: u32| {
        let [red, green, blue, ..] = xxhash_rust::xxh3::xxh3_64_with_seed(&x.to_le_bytes(), y.into()).to_le_bytes();
        image::Rgb([red, green, blue])
    };
    let mut png = Cursor::new(Vec::new());
    image::RgbImage::from_fn(side, side, pixel).write_to(&mut png, image::ImageFormat::Png)?;
    Ok(png.into_inner())
}

//! The agent's side of Anthropic Messages: the history, and the requests that carry it.

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::Request;
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;
use rmcp::model::{CallToolResult, ContentBlock, JsonObject, Tool};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::demo::scenario::Scenario;

/// How many exchanges are kept. Older ones are dropped, so that an agent can run all day.
const MAX_EXCHANGES: usize = 50;

pub struct Conversation {
    client: Client<HttpConnector, Full<Bytes>>,
    url: String,
    /// A request without its messages.
    settings: Value,
    task: Value,
    /// Each exchange is the model's calls and their results.
    exchanges: Vec<[Value; 2]>,
}

pub enum Turn {
    Calls(Vec<ToolUse>),
    Closing(String),
}

#[derive(Deserialize, Serialize)]
#[serde(tag = "type", rename = "tool_use")]
pub struct ToolUse {
    pub id: String,
    pub name: String,
    pub input: JsonObject,
}

impl Conversation {
    pub fn new<'a>(
        scenario: &Scenario,
        brief: Option<String>,
        tools: impl Iterator<Item = (&'a String, &'a Tool)>,
    ) -> Result<Conversation> {
        let base =
            std::env::var("ANTHROPIC_BASE_URL").context("set ANTHROPIC_BASE_URL to a `mcpops demo model-api`")?;
        let tools = tools.map(
            |(name, tool)| json!({"name": name, "description": tool.description, "input_schema": tool.input_schema}),
        );
        let builtin = scenario.builtin.iter().map(
            |(name, tool)| json!({"name": name, "description": tool.description, "input_schema": {"type": "object"}}),
        );
        Ok(Conversation {
            client: Client::builder(TokioExecutor::new()).build_http(),
            url: format!("{}/v1/messages", base.trim_end_matches('/')),
            settings: json!({
                "model": scenario.agent.model,
                "max_tokens": 4096,
                "stream": scenario.agent.stream,
                "system": brief.unwrap_or_default(),
                "tools": Value::from_iter(tools.chain(builtin)),
            }),
            task: json!({"role": "user", "content": scenario.task}),
            exchanges: Vec::new(),
        })
    }

    pub async fn ask(&self) -> Result<Turn> {
        let mut body = self.settings.clone();
        body["messages"] = std::iter::once(&self.task).chain(self.exchanges.iter().flatten()).cloned().collect();
        let request = Request::post(&self.url)
            .header("content-type", "application/json")
            .header("anthropic-version", "2023-06-01")
            .header("x-api-key", "dummy")
            .body(Full::from(body.to_string()))?;
        let (head, reply) = self.client.request(request).await.context("cannot reach the model API")?.into_parts();
        let reply = reply.collect().await?.to_bytes();
        let reply = String::from_utf8_lossy(&reply);
        ensure!(head.status.is_success(), "the model API answered {}: {reply}", head.status.as_u16());
        let blocks = if body["stream"] == true { streamed_blocks(&reply)? } else { plain_blocks(&reply)? };
        let calls = blocks.iter().filter(|block| block["type"] == "tool_use").map(ToolUse::deserialize);
        let calls = calls.collect::<Result<Vec<_>, _>>()?;
        if calls.is_empty() {
            return Ok(Turn::Closing(blocks.iter().filter_map(|block| block["text"].as_str()).collect()));
        }
        Ok(Turn::Calls(calls))
    }

    pub fn record(&mut self, calls: &[ToolUse], results: &[CallToolResult]) {
        let results = calls.iter().zip(results).map(|(call, result)| {
            let content: Value = result.content.iter().filter_map(block).collect();
            let is_error = result.is_error == Some(true);
            json!({"type": "tool_result", "tool_use_id": call.id, "content": content, "is_error": is_error})
        });
        let results = Value::from_iter(results);
        if self.exchanges.len() == MAX_EXCHANGES {
            self.exchanges.remove(0);
        }
        self.exchanges
            .push([json!({"role": "assistant", "content": calls}), json!({"role": "user", "content": results})]);
    }
}

fn block(content: &ContentBlock) -> Option<Value> {
    match content {
        ContentBlock::Text(text) => Some(json!({"type": "text", "text": text.text})),
        ContentBlock::Image(image) => Some(
            json!({"type": "image", "source": {"type": "base64", "media_type": image.mime_type, "data": image.data}}),
        ),
        _ => None,
    }
}

fn plain_blocks(reply: &str) -> Result<Vec<Value>> {
    Ok(serde_json::from_value(serde_json::from_str::<Value>(reply)?["content"].take())?)
}

fn streamed_blocks(reply: &str) -> Result<Vec<Value>> {
    let mut blocks = Vec::new();
    let mut block = Value::Null;
    let mut streamed = String::new();
    for data in reply.lines().filter_map(|line| line.strip_prefix("data: ")) {
        let mut event: Value = serde_json::from_str(data)?;
        match event["type"].as_str() {
            Some("content_block_start") => (block, streamed) = (event["content_block"].take(), String::new()),
            Some("content_block_delta") => {
                streamed.extend(["text", "partial_json"].iter().filter_map(|field| event["delta"][field].as_str()));
            }
            Some("content_block_stop") => {
                match block["type"].as_str() {
                    Some("tool_use") => block["input"] = serde_json::from_str(&streamed)?,
                    _ => block["text"] = json!(streamed),
                }
                blocks.push(block.take());
            }
            Some("message_stop") => return Ok(blocks),
            _ => {}
        }
    }
    anyhow::bail!("the model API's stream was cut short")
}

//! A scripted model API on loopback, complete enough to drive real agent hosts. Each provider has one file.

mod anthropic;
mod gemini;
mod openai;
mod script;

use std::convert::Infallible;
use std::fs::File;
use std::io::Write;
use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::{Context, Result};
use bytes::Bytes;
use http_body_util::combinators::BoxBody;
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::{Frame, Incoming};
use hyper::header::CONTENT_TYPE;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response};
use hyper_util::rt::TokioIo;
use serde_json::{Value, json};

use self::script::{Prompt, Reply};
use super::runtime::{listen, pause, run_until_removed};
use super::scenario::{ModelError, Scenario, Usage};

const PROVIDERS: [Provider; 4] = [anthropic::PROVIDER, gemini::PROVIDER, openai::RESPONSES, openai::CHAT];

struct Provider {
    serves: fn(path: &str) -> bool,
    read: fn(request: &Value) -> Prompt,
    answer: fn(request: &Value, &Answer) -> Body,
    error: fn(&ModelError) -> Value,
}

struct Answer<'a> {
    id: &'a str,
    reply: Reply<'a>,
    usage: Usage,
}

enum Body {
    Json(Value),
    /// Server-sent events, each framed.
    Events(Vec<String>),
}

fn items(list: &Value) -> impl DoubleEndedIterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// The texts of a message's content, which is a string or a list of blocks.
fn texts(content: &Value) -> impl Iterator<Item = &str> {
    content.as_str().into_iter().chain(items(content).filter_map(|block| block["text"].as_str()))
}

/// Frames an event under the name of its `type`.
fn named_event(event: &Value) -> String {
    format!("event: {}\ndata: {event}\n\n", event["type"].as_str().unwrap_or_default())
}

/// Prints its base URL as one line, then serves.
pub fn run(paths: &[PathBuf], log: Option<&Path>) -> Result<()> {
    let open = |path: &Path| {
        File::options().create(true).append(true).open(path).with_context(|| format!("cannot open {}", path.display()))
    };
    let api = Arc::new(ModelApi {
        scenarios: paths.iter().map(|path| Scenario::load(path)).collect::<Result<_>>()?,
        log: log.map(open).transpose()?,
        responses: 0.into(),
    });
    let serve = |stream| {
        let api = Arc::clone(&api);
        let service = service_fn(move |request| Arc::clone(&api).handle(request));
        tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
    };
    run_until_removed(
        paths.first().context("name at least one scenario")?,
        listen((Ipv4Addr::LOCALHOST, 0).into(), "", serve),
    )
}

struct ModelApi {
    scenarios: Vec<Scenario>,
    log: Option<File>,
    responses: AtomicU64,
}

impl ModelApi {
    async fn handle(self: Arc<Self>, request: Request<Incoming>) -> Result<Response<BoxBody<Bytes, Infallible>>> {
        let (head, body) = request.into_parts();
        let body: Value = serde_json::from_slice(&body.collect().await?.to_bytes()).unwrap_or_default();
        let headers = head.headers.iter().map(|(name, value)| (name.as_str(), value.to_str().unwrap_or_default()));
        let mut record = json!({"path": head.uri.path(), "headers": Value::from_iter(headers)});
        let (status, reply) = self.respond(head.uri.path(), &body, &mut record).await;
        // The request is logged before the reply is sent, so that a test that has seen the reply finds the request.
        if let Some(mut log) = self.log.as_ref() {
            (record["status"], record["body"]) = (status.into(), body);
            log.write_all(format!("{record}\n").as_bytes())?;
        }
        let (content_type, body) = match reply {
            Body::Json(json) => ("application/json", Full::from(json.to_string()).boxed()),
            Body::Events(events) => {
                let frames = events.into_iter().map(|event| Ok(Frame::data(Bytes::from(event))));
                ("text/event-stream", StreamBody::new(futures_util::stream::iter(frames)).boxed())
            }
        };
        Ok(Response::builder().status(status).header(CONTENT_TYPE, content_type).body(body)?)
    }

    async fn respond(&self, path: &str, request: &Value, record: &mut Value) -> (u16, Body) {
        let not_found = |message: &str| (404, Body::Json(json!({"error": {"message": message}})));
        let Some(provider) = PROVIDERS.iter().find(|provider| (provider.serves)(path)) else {
            return not_found("the stand-in does not serve this path");
        };
        let prompt = (provider.read)(request);
        let is_meant = |scenario: &&Scenario| self.scenarios.len() == 1 || prompt.task.contains(&scenario.task);
        let Some(Scenario { model, .. }) = self.scenarios.iter().find(is_meant) else {
            return not_found("no scenario has this task");
        };
        pause(model.delay_ms).await;
        let id = format!("{:08x}{:08x}", std::process::id(), self.responses.fetch_add(1, Ordering::Relaxed));
        match script::reply(model, &prompt, &id) {
            Ok(reply) => {
                (record["id"], record["usage"]) = (json!(id), json!(model.usage));
                (200, (provider.answer)(request, &Answer { id: &id, reply, usage: model.usage }))
            }
            Err(error) => (error.status, Body::Json((provider.error)(error))),
        }
    }
}

//! An HTTP client for rmcp that reports each reply's status and headers, where rate limits show. rmcp's own hides them.
//!
//! It follows a redirect only within the server's origin, so that credentials go nowhere else.

use std::collections::HashMap;
use std::future::ready;
use std::sync::{Arc, mpsc};

use futures_util::stream::BoxStream;
use futures_util::{StreamExt, TryStreamExt};
use parking_lot::Mutex;
use reqwest::header::{ACCEPT, CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue, LOCATION};
use reqwest::{Response, Url};
use rmcp::ErrorData;
use rmcp::model::{ClientJsonRpcMessage, ClientRequest, JsonRpcMessage, ServerJsonRpcMessage};
use rmcp::transport::streamable_http_client::{
    SseError, StreamableHttpClient, StreamableHttpError, StreamableHttpPostResponse,
};
use sse_stream::{Sse, SseStream};

const SESSION: &str = "mcp-session-id";
const MAX_BODY_BYTES: usize = 16 << 20;
const MAX_REDIRECTS: usize = 5;
const MAX_ERROR_BYTES: usize = 2048;

type Headers = HashMap<HeaderName, HeaderValue>;
pub type Failure = StreamableHttpError<reqwest::Error>;

/// The status and headers of one reply.
pub struct Heard {
    pub status: u16,
    pub headers: HeaderMap,
}

#[derive(Clone)]
pub struct Observed {
    client: reqwest::Client,
    listener: mpsc::Sender<Heard>,
    /// The URL of the last POST, after redirects. A session's GET stream and its DELETE go there too.
    arrived_at: Arc<Mutex<Option<Arc<str>>>>,
}

impl Observed {
    pub fn new(client: reqwest::Client, listener: mpsc::Sender<Heard>) -> Observed {
        Observed { client, listener, arrived_at: Arc::default() }
    }

    /// Posts the message, and posts it again wherever the server redirects it.
    async fn post(&self, uri: &str, headers: HeaderMap, message: &ClientJsonRpcMessage) -> Result<Response, Failure> {
        let refuse = |cause: &'static str| Failure::UnexpectedServerResponse(cause.into());
        let mut url = Url::parse(uri).map_err(|_| refuse("its url is not valid"))?;
        for _ in 0..=MAX_REDIRECTS {
            let post = self.client.post(url.clone()).header(ACCEPT, "application/json, text/event-stream");
            // A URL can be a secret.
            let response =
                post.headers(headers.clone()).json(message).send().await.map_err(reqwest::Error::without_url)?;
            let location = response
                .headers()
                .get(LOCATION)
                .filter(|_| matches!(response.status().as_u16(), 301 | 302 | 307 | 308));
            let Some(target) = location.and_then(|location| url.join(location.to_str().ok()?).ok()) else {
                *self.arrived_at.lock() = Some(url.as_str().into());
                return Ok(response);
            };
            if target.origin() != url.origin() {
                return Err(refuse(
                    "it redirects to another origin; if you trust that one, put it in the server's url",
                ));
            }
            // The configured URL's user and password stay.
            url.set_path(target.path());
            url.set_query(target.query());
        }
        Err(refuse("it redirects too many times; check the server's url"))
    }

    fn redirected(&self, uri: Arc<str>) -> Arc<str> {
        self.arrived_at.lock().clone().unwrap_or(uri)
    }
}

impl StreamableHttpClient for Observed {
    type Error = reqwest::Error;

    async fn post_message(
        &self,
        uri: Arc<str>,
        message: ClientJsonRpcMessage,
        session: Option<Arc<str>>,
        _token: Option<String>,
        headers: Headers,
    ) -> Result<StreamableHttpPostResponse, Failure> {
        let mut headers: HeaderMap = headers.into_iter().collect();
        if let Some(Ok(session)) = session.as_deref().map(HeaderValue::from_str) {
            headers.insert(SESSION, session);
        }
        let response = self.post(&uri, headers, &message).await?;
        let (status, headers) = (response.status(), response.headers().clone());
        let JsonRpcMessage::Request(request) = &message else {
            // If the server refuses the handshake's last message, the handshake is incomplete.
            if status == 429 || status == 503 {
                _ = self.listener.send(Heard { status: status.as_u16(), headers });
                return Err(Failure::UnexpectedServerResponse(format!("HTTP {status}").into()));
            }
            return Ok(StreamableHttpPostResponse::Accepted);
        };
        let header = |name: &str| headers.get(name).and_then(|value| value.to_str().ok()).map(str::to_owned);
        let is_stream =
            header(CONTENT_TYPE.as_str()).is_some_and(|kind| kind.to_lowercase().starts_with("text/event-stream"));
        let new_session = header(SESSION);
        _ = self.listener.send(Heard { status: status.as_u16(), headers });

        let mut chunks = response.bytes_stream().map_err(reqwest::Error::without_url);
        if status.is_success() && is_stream {
            let mut size = 0;
            let bounded = chunks.try_take_while(move |chunk| {
                size += chunk.len();
                ready(Ok(size <= MAX_BODY_BYTES))
            });
            return Ok(StreamableHttpPostResponse::Sse(SseStream::from_bytes_stream(bounded).boxed(), new_session));
        }
        let mut body = Vec::new();
        while let Some(chunk) = chunks.try_next().await? {
            body.extend_from_slice(&chunk);
            if body.len() > MAX_BODY_BYTES {
                let cause = format!("its reply is over the limit of {} MiB", MAX_BODY_BYTES >> 20);
                return Err(Failure::UnexpectedServerResponse(cause.into()));
            }
        }
        let is_denial = matches!(status.as_u16(), 401 | 403 | 429);
        let is_probe = matches!(request.request, ClientRequest::DiscoverRequest(_));
        let text = String::from_utf8_lossy(&body[..body.len().min(MAX_ERROR_BYTES)]);
        match serde_json::from_slice::<ServerJsonRpcMessage>(&body) {
            Ok(reply) if status.is_success() => Ok(StreamableHttpPostResponse::Json(reply, new_session)),
            // A server of the older protocol era refuses the newer one's probe with a client error.
            reply if is_probe && status.is_client_error() && !is_denial => {
                let error = match reply {
                    Ok(JsonRpcMessage::Error(reply)) => reply.error,
                    _ => ErrorData::invalid_request(format!("HTTP {status}"), None),
                };
                Ok(StreamableHttpPostResponse::Json(ServerJsonRpcMessage::error(error, Some(request.id.clone())), None))
            }
            _ if status == 404 && session.is_some() => Err(Failure::SessionExpired),
            _ if status.is_success() => Err(Failure::UnexpectedServerResponse(format!("it is not MCP: {text}").into())),
            _ => Err(Failure::UnexpectedServerResponse(format!("HTTP {status} {text}").into())),
        }
    }

    async fn delete_session(
        &self,
        uri: Arc<str>,
        session: Arc<str>,
        token: Option<String>,
        headers: Headers,
    ) -> Result<(), Failure> {
        self.client.delete_session(self.redirected(uri), session, token, headers).await
    }

    async fn get_stream(
        &self,
        uri: Arc<str>,
        session: Option<Arc<str>>,
        last_event: Option<String>,
        token: Option<String>,
        headers: Headers,
    ) -> Result<BoxStream<'static, Result<Sse, SseError>>, Failure> {
        self.client.get_stream(self.redirected(uri), session, last_event, token, headers).await
    }
}

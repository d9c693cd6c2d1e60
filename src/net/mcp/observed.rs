//! rmcp's HTTP client hides a reply's status and headers, where rate limits show. This one passes them on.

use std::collections::HashMap;
use std::future::ready;
use std::sync::{Arc, mpsc};

use futures_util::stream::BoxStream;
use futures_util::{StreamExt, TryStreamExt};
use reqwest::header::{ACCEPT, CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};
use rmcp::ErrorData;
use rmcp::model::{ClientJsonRpcMessage, ClientRequest, JsonRpcMessage, ServerJsonRpcMessage};
use rmcp::transport::streamable_http_client::{
    SseError, StreamableHttpClient, StreamableHttpError, StreamableHttpPostResponse,
};
use sse_stream::{Sse, SseStream};

const SESSION: &str = "mcp-session-id";
const MAX_BODY_BYTES: usize = 16 << 20;
const MAX_ERROR_BYTES: usize = 2048;

type Headers = HashMap<HeaderName, HeaderValue>;
pub type Failure = StreamableHttpError<reqwest::Error>;

/// The reply to one request.
pub struct Heard {
    pub status: u16,
    pub headers: HeaderMap,
}

#[derive(Clone)]
pub struct Observed {
    pub client: reqwest::Client,
    pub listener: mpsc::Sender<Heard>,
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
        let mut post = self.client.post(&*uri).header(ACCEPT, "application/json, text/event-stream");
        if let Some(session) = &session {
            post = post.header(SESSION, &**session);
        }
        // A URL can be a secret.
        let response = post
            .headers(headers.into_iter().collect())
            .json(&message)
            .send()
            .await
            .map_err(reqwest::Error::without_url)?;
        let (status, headers) = (response.status(), response.headers().clone());
        let JsonRpcMessage::Request(request) = &message else { return Ok(StreamableHttpPostResponse::Accepted) };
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
            // This is how a server of the older era turns the newer one down.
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
        self.client.delete_session(uri, session, token, headers).await
    }

    async fn get_stream(
        &self,
        uri: Arc<str>,
        session: Option<Arc<str>>,
        last_event: Option<String>,
        token: Option<String>,
        headers: Headers,
    ) -> Result<BoxStream<'static, Result<Sse, SseError>>, Failure> {
        self.client.get_stream(uri, session, last_event, token, headers).await
    }
}

//! Relays the Responses API over a WebSocket. Each message of the client is admitted as a request would be.

use futures_util::stream::{SplitSink, SplitStream};
use futures_util::{SinkExt, StreamExt};
use hyper::header::{self, HeaderValue};
use hyper::http::request::Parts;
use hyper::upgrade::{OnUpgrade, Upgraded};
use hyper::{Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::mpsc;
use tokio_tungstenite::WebSocketStream;
use tungstenite::Message;
use tungstenite::protocol::{Role, WebSocketConfig};

use super::admission::admit;
use super::answer::Answer;
use super::exchange::{Account, inspected};
use super::open_responses::OpenResponses;
use super::own_error::ErrorShape;
use crate::net::forward::body::{Body, whole};
use crate::net::forward::{ConnectionPermit, Remote, relay_head};
use crate::wire::usage::{Outline, Responses};

const MAX_MESSAGE_BYTES: usize = 64 * 1024 * 1024;
const BUFFER_BYTES: usize = 8 * 1024;
/// How many of a held session's messages wait. Past that, the client's connection is not read.
const MAX_WAITING: usize = 16;

type Socket = WebSocketStream<TokioIo<Upgraded>>;
type Sink = tokio::sync::Mutex<SplitSink<Socket, Message>>;

pub fn is_asked_for(request: &Parts) -> bool {
    request.headers.contains_key(header::SEC_WEBSOCKET_KEY)
        || request.headers.get(header::UPGRADE).is_some_and(|to| to.as_bytes().eq_ignore_ascii_case(b"websocket"))
}

pub fn can_meter(path: &str) -> bool {
    path.trim_end_matches('/').ends_with("/responses")
}

/// Relays the handshake, and then the messages in a task of their own.
pub async fn open(remote: &Remote, mut head: Parts, account: Account) -> Response<Body> {
    let (client, permit) = (head.extensions.remove::<OnUpgrade>(), head.extensions.remove::<ConnectionPermit>());
    let Some(client) = client else {
        return ErrorShape::OpenAi.respond(StatusCode::BAD_REQUEST, "The WebSocket handshake is incomplete.");
    };
    // Compressed messages could not be read.
    head.headers.remove(header::SEC_WEBSOCKET_EXTENSIONS);
    head.headers.insert(header::CONNECTION, HeaderValue::from_static("Upgrade"));
    head.headers.insert(header::UPGRADE, HeaderValue::from_static("websocket"));
    let mut response = match remote.send(Request::from_parts(head, whole(""))).await {
        Ok(response) => response,
        Err(error) => return Answer::missing(remote, &error, None, ErrorShape::OpenAi),
    };
    if response.status().is_redirection() {
        let reason = "The provider redirects this WebSocket, which would bypass the meter; use HTTP.";
        return ErrorShape::OpenAi.respond(StatusCode::UPGRADE_REQUIRED, reason);
    }
    if response.status() != StatusCode::SWITCHING_PROTOCOLS {
        let (mut head, body) = response.into_parts();
        relay_head(&mut head);
        return Response::from_parts(head, http_body_util::BodyExt::boxed_unsync(body));
    }
    let provider = hyper::upgrade::on(&mut response);
    tokio::spawn(async move {
        if let Ok((client, provider)) = tokio::try_join!(client, provider) {
            relay(socket(client, Role::Server).await, socket(provider, Role::Client).await, account).await;
        }
        drop(permit);
    });
    response.map(|_| whole(""))
}

async fn socket(connection: Upgraded, role: Role) -> Socket {
    let config = WebSocketConfig::default()
        .read_buffer_size(BUFFER_BYTES)
        .max_message_size(Some(MAX_MESSAGE_BYTES))
        .max_frame_size(Some(MAX_MESSAGE_BYTES));
    WebSocketStream::from_raw_socket(TokioIo::new(connection), role, Some(config)).await
}

async fn relay(client: Socket, provider: Socket, account: Account) {
    let ((to_client, mut from_client), (to_provider, mut from_provider)) = (client.split(), provider.split());
    let (to_client, to_provider) = (Sink::new(to_client), Sink::new(to_provider));
    let responses = Mutex::new(OpenResponses::new(account.clone()));
    // The client is read apart from admitting its messages, so that it gets its pongs while its session is held.
    let (waiting, mut requests) = mpsc::channel(MAX_WAITING);
    let read_client = async {
        loop {
            match next(&mut from_client).await? {
                close @ Message::Close(_) => return Some(close),
                request => waiting.send(request).await.ok()?,
            }
        }
    };
    let send_requests = async {
        loop {
            let request: Message = requests.recv().await?;
            let outline = outline(&request);
            let field = |key: &str| outline.as_ref().map_or(Value::Null, |outline| outline.value[key].clone());
            let only_stops = field("type").as_str().is_some_and(|kind| kind.ends_with(".cancel"));
            if !only_stops && let Some(refusal) = admit(&account.recorder, field("type") == "response.create").await {
                to_client.lock().await.send(error_event(&refusal.sentence, field("stream_id"))).await.ok()?;
                continue;
            }
            inspected(|| outline.map(|request| responses.lock().note_request(&request)));
            to_provider.lock().await.send(request).await.ok()?;
        }
    };
    let send_events = async {
        loop {
            let event = next(&mut from_provider).await?;
            if event.is_close() {
                return Some(event);
            }
            inspected(|| responses.lock().read_event(outline(&event)));
            to_client.lock().await.send(event).await.ok()?;
        }
    };
    let close: Option<Message> = tokio::select! {
        biased;
        close = send_requests => close,
        close = send_events => close,
        close = read_client => close,
    };
    drop(responses);
    // A connection that was cut is passed on as cut.
    let Some(close) = close else { return };
    for mut sink in [to_client.into_inner(), to_provider.into_inner()] {
        // The side that closed is owed only the reply that the library has queued.
        _ = sink.send(close.clone()).await;
        _ = sink.flush().await;
    }
}

/// The next message to relay, or `None` once the connection is cut. The library answers pings.
async fn next(from: &mut SplitStream<Socket>) -> Option<Message> {
    loop {
        match from.next().await?.ok()? {
            Message::Ping(_) | Message::Pong(_) => {}
            message => return Some(message),
        }
    }
}

fn outline(message: &Message) -> Option<Outline> {
    inspected(|| Outline::of(&message.clone().into_data(), &Responses)).flatten()
}

fn error_event(sentence: &str, stream_id: Value) -> Message {
    let mut event = ErrorShape::OpenAi.body(StatusCode::BAD_REQUEST, sentence);
    (event["type"], event["status"]) = ("error".into(), StatusCode::BAD_REQUEST.as_u16().into());
    if !stream_id.is_null() {
        event["stream_id"] = stream_id;
    }
    Message::text(event.to_string())
}

//! Gets an upstream's response, and relays it while an [`Exchange`] reads it.

use bytes::Bytes;
use futures_util::stream;
use http_body_util::{BodyExt, StreamBody};
use hyper::body::{Body as _, Frame};
use hyper::header::{self, HeaderValue};
use hyper::http::request::Parts;
use hyper::{HeaderMap, Request, Response, StatusCode};

use super::abandoned;
use super::exchange::{Exchange, inspected};
use super::own_error::ErrorShape;
use crate::net::forward::body::{Body, Held, Rest, after_flush, whole};
use crate::net::forward::coding::Coding;
use crate::net::forward::redirect::Redirect;
use crate::net::forward::{Remote, relay_head};
use crate::wire::usage::chat::UsageFilter;

/// An error beyond this limit is still relayed, but not read.
const MAX_ERROR_BYTES: usize = 256 * 1024;

/// An upstream's response. The body of an error has been read, and that of a success has not.
pub struct Answer {
    pub head: hyper::http::response::Parts,
    body: Held,
    /// Whether it has usage that the client did not ask for.
    has_extra_usage: bool,
    /// A redirect that was not followed.
    pub redirect: Option<Redirect>,
}

impl Answer {
    /// Sends a request. `with_usage` is a body to try in place of the client's.
    pub async fn to(remote: &Remote, head: Parts, body: Held, with_usage: Option<Vec<u8>>) -> anyhow::Result<Answer> {
        if let Some(changed) = with_usage {
            let mut head = head.clone();
            head.headers.remove(header::CONTENT_ENCODING);
            head.headers.insert(header::CONTENT_LENGTH, changed.len().into());
            head.headers.insert(header::ACCEPT_ENCODING, HeaderValue::from_static("identity"));
            let answer = Answer::fetch(remote, head, Held { start: changed, rest: Rest::Nothing }).await?;
            // Some compatible servers reject the option, and the agent must not fail for what we added.
            let text = answer.text();
            if !["stream_options", "include_usage"].iter().any(|option| text.contains(option)) {
                return Ok(Answer { has_extra_usage: true, ..answer });
            }
        }
        Answer::fetch(remote, head, body).await
    }

    async fn fetch(remote: &Remote, head: Parts, body: Held) -> anyhow::Result<Answer> {
        let asked = head.uri.clone();
        let (response, redirect) = match body.rest {
            Rest::Nothing => remote.send_following(head, body.start.into()).await?,
            // A body that streams through cannot be sent again.
            Rest::Unread(_) | Rest::Cut(_) => {
                let response = remote.send(Request::from_parts(head, body.into_body())).await?;
                let redirect = remote.redirect(&asked, response.status(), response.headers());
                (response, redirect)
            }
        };
        let (head, body) = response.into_parts();
        let body = Held::read(body, if head.status.is_success() { 0 } else { MAX_ERROR_BYTES }).await;
        Ok(Answer { head, body, has_extra_usage: false, redirect })
    }

    fn text(&self) -> String {
        String::from_utf8_lossy(&Coding::of(&self.head.headers).decode(&self.body.start, MAX_ERROR_BYTES)).into_owned()
    }

    /// The client's response when the upstream gave none that can be relayed.
    pub fn missing(
        remote: &Remote,
        error: &anyhow::Error,
        exchange: Option<Exchange>,
        shape: ErrorShape,
    ) -> Response<Body> {
        let message = format!("mcpops got no answer from {}: {error:#}", remote.host());
        if let Some(exchange) = exchange {
            exchange.rejected(StatusCode::BAD_GATEWAY, &HeaderMap::new(), &message);
        }
        shape.respond(StatusCode::BAD_GATEWAY, &message)
    }

    /// Counts an answer whose client has gone. Dropping the response has the rest of its body read.
    pub fn count_unread(answer: anyhow::Result<Answer>, exchange: Exchange) {
        if let Ok(answer) = answer {
            drop(answer.relay(Some(exchange)));
        }
    }

    pub fn relay(mut self, exchange: Option<Exchange>) -> Response<Body> {
        relay_head(&mut self.head);
        let Some(mut exchange) = exchange else { return Response::from_parts(self.head, self.body.into_body()) };
        if !self.head.status.is_success() {
            exchange.rejected(self.head.status, &self.head.headers, &inspected(|| self.text()).unwrap_or_default());
            return Response::from_parts(self.head, self.body.into_body());
        }
        exchange.accepted(&self.head.headers);
        let is_filtered = self.has_extra_usage && Coding::of(&self.head.headers) == Coding::Identity;
        if is_filtered {
            self.head.headers.remove(header::CONTENT_LENGTH);
        }
        let filter = is_filtered.then(UsageFilter::default);
        let passing = Passing { body: self.body.into_body(), exchange: Some(exchange), filter, cut: None };
        let frames = stream::unfold(Box::new(passing), |mut passing| async { Some((passing.next().await?, passing)) });
        Response::from_parts(self.head, StreamBody::new(frames).boxed_unsync())
    }
}

/// A response on its way to the client.
struct Passing {
    body: Body,
    /// Dropping it records the response's cost.
    exchange: Option<Exchange>,
    filter: Option<UsageFilter>,
    /// The error that cut the response. It follows what the filter still held.
    cut: Option<hyper::Error>,
}

impl Drop for Passing {
    fn drop(&mut self) {
        if let Some(exchange) = self.exchange.take_if(|exchange| exchange.awaits_whole_response()) {
            abandoned::read_rest(std::mem::replace(&mut self.body, whole(Bytes::new())), exchange);
        }
    }
}

impl Passing {
    /// Passes each chunk on as it comes, once the exchange has read it.
    async fn next(&mut self) -> Option<Result<Frame<Bytes>, hyper::Error>> {
        if self.cut.is_none() {
            match self.body.frame().await {
                Some(Ok(frame)) => return Some(Ok(frame.map_data(|chunk| self.read(chunk)))),
                Some(Err(error)) => self.cut = Some(error),
                None => {}
            }
        }
        self.exchange = None;
        match self.filter.take() {
            Some(filter) => Some(Ok(Frame::data(filter.finish().into()))),
            None => Some(Err(after_flush(self.cut.take()?).await)),
        }
    }

    fn read(&mut self, chunk: Bytes) -> Bytes {
        if let Some(exchange) = &mut self.exchange {
            exchange.read(&chunk);
        }
        // With a known length the client needs no end marker, so this chunk is the last chance to record first.
        self.exchange.take_if(|_| self.body.is_end_stream());
        self.filter.as_mut().and_then(|filter| inspected(|| filter.feed(&chunk))).map_or(chunk, Bytes::from)
    }
}

//! Bodies that are read ahead of relaying them, or made here.

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, BodyStream, Full, StreamBody};
use hyper::body::{Frame, Incoming};

pub type Body = UnsyncBoxBody<Bytes, hyper::Error>;

/// Returns the error after a yield. A failing body closes its connection at once, so the earlier bytes must be sent
/// first.
pub async fn after_flush(error: hyper::Error) -> hyper::Error {
    tokio::task::yield_now().await;
    error
}

/// The start of a body, read ahead of relaying it.
pub struct Held {
    pub start: Vec<u8>,
    pub rest: Rest,
}

pub enum Rest {
    Nothing,
    Unread(Incoming),
    Cut(hyper::Error),
}

impl Held {
    pub async fn read(body: Incoming, max_bytes: usize) -> Held {
        Held { start: Vec::new(), rest: Rest::Unread(body) }.read_on(max_bytes).await
    }

    /// Reads until it holds `max_bytes` in all, or the body ends.
    pub async fn read_on(self, max_bytes: usize) -> Held {
        let Held { mut start, rest: Rest::Unread(mut body) } = self else { return self };
        while start.len() < max_bytes {
            match body.frame().await {
                Some(Ok(frame)) => start.extend_from_slice(&frame.into_data().unwrap_or_default()),
                Some(Err(error)) => return Held { start, rest: Rest::Cut(error) },
                None => return Held { start, rest: Rest::Nothing },
            }
        }
        Held { start, rest: Rest::Unread(body) }
    }

    /// Reads and drops the rest of the body. A client that is still sending would otherwise see a reset connection in
    /// place of our answer.
    pub async fn discard(self) {
        if let Rest::Unread(mut body) = self.rest {
            while let Some(Ok(_)) = body.frame().await {}
        }
    }

    pub fn into_body(self) -> Body {
        let rest = match self.rest {
            Rest::Nothing => return whole(self.start),
            Rest::Unread(body) if self.start.is_empty() => return body.boxed_unsync(),
            Rest::Unread(body) => BodyStream::new(body).left_stream(),
            Rest::Cut(error) => stream::once(after_flush(error)).map(Err).right_stream(),
        };
        StreamBody::new(stream::iter([Ok(Frame::data(self.start.into()))]).chain(rest)).boxed_unsync()
    }
}

pub fn whole(bytes: impl Into<Bytes>) -> Body {
    Full::new(bytes.into()).map_err(|never| match never {}).boxed_unsync()
}

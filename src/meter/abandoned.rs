//! Finishes reading a response whose client has hung up.
//!
//! A provider bills a response that is not streamed in full, whoever reads it, and its counts come last. A stream is
//! never read on, since closing it stops the spending.

use std::time::Duration;

use futures_util::future::BoxFuture;
use http_body_util::BodyExt;
use tokio::runtime::Handle;

use super::exchange::Exchange;
use crate::net::forward::body::Body;

/// How long to wait for a response's head, and then for its body. Past either limit its cost is a lower bound.
const MAX_WAIT: Duration = Duration::from_secs(120);
const MAX_BYTES: usize = 64 * 1024 * 1024;

/// A request that waits for its response's head. Dropping it, as a client's hanging up does, leaves that to a task.
pub struct Awaited<A: Send + 'static> {
    pub answer: BoxFuture<'static, A>,
    pub exchange: Option<Exchange>,
    /// Takes an answer that comes after the client has gone.
    pub when_late: fn(A, Exchange),
}

impl<A: Send + 'static> Awaited<A> {
    /// Waits for the answer, and gives the exchange back with it.
    pub async fn wait(mut self) -> (A, Option<Exchange>) {
        let answer = self.answer.as_mut().await;
        (answer, self.exchange.take())
    }
}

impl<A: Send + 'static> Drop for Awaited<A> {
    fn drop(&mut self) {
        // A future that has panicked must not be polled again.
        if let Some(exchange) = self.exchange.take_if(|it| it.awaits_whole_response() && !std::thread::panicking()) {
            let answer = std::mem::replace(&mut self.answer, Box::pin(std::future::pending::<A>()));
            let when_late = self.when_late;
            in_background(async move { when_late(answer.await, exchange) });
        }
    }
}

/// Reads the rest of a body for its counts. It stops if the body turns out to be a stream.
pub fn read_rest(mut body: Body, mut exchange: Exchange) {
    in_background(async move {
        let mut bytes = 0;
        while exchange.awaits_whole_response() && bytes < MAX_BYTES {
            let Some(Ok(frame)) = body.frame().await else { break };
            let chunk = frame.into_data().unwrap_or_default();
            bytes += chunk.len();
            exchange.read(&chunk);
        }
    });
}

/// A meter that is ending drops the work, and its exchange then records what it has.
fn in_background(work: impl Future<Output = ()> + Send + 'static) {
    if let Ok(runtime) = Handle::try_current() {
        runtime.spawn(async move { tokio::time::timeout(MAX_WAIT, work).await.is_ok() });
    }
}

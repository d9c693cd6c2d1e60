//! Serves `/metrics` for Prometheus.

mod configured;
mod families;
mod figures;
mod tally;

use std::convert::Infallible;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use http_body_util::Full;
use hyper::header::CONTENT_TYPE;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use prometheus_client::encoding::prometheus_text;
use tokio::net::TcpListener;
use tokio::sync::Semaphore;

pub use self::figures::Figures;
use crate::net::forward;

/// Limits the connections, so that idle ones cannot use up the file descriptors that the rest of `watch` needs.
const MAX_CONNECTIONS: usize = 32;
const TIMEOUT: Duration = Duration::from_secs(10);

pub async fn serve(listener: TcpListener, figures: Arc<Figures>) {
    let permits = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    while let Ok(permit) = permits.clone().acquire_owned().await {
        let (stream, figures) = (forward::accept(&listener).await, figures.clone());
        tokio::spawn(async move {
            let scraper = stream.peer_addr().ok().map(|address| address.ip());
            let service =
                service_fn(|request| std::future::ready(Ok::<_, Infallible>(respond(&request, scraper, &figures))));
            let mut server = http1::Builder::new();
            server.keep_alive(false).timer(TokioTimer::new());
            _ = tokio::time::timeout(TIMEOUT, server.serve_connection(TokioIo::new(stream), service)).await;
            drop(permit);
        });
    }
}

fn respond<B>(request: &Request<B>, scraper: Option<IpAddr>, figures: &Figures) -> Response<Full<bytes::Bytes>> {
    let mut text = String::new();
    let status = if request.uri().path() != "/metrics" {
        text += "The metrics are at /metrics.\n";
        StatusCode::NOT_FOUND
    } else if prometheus_text::encode(&mut text, &figures.registry(scraper)).is_ok() {
        StatusCode::OK
    } else {
        StatusCode::INTERNAL_SERVER_ERROR
    };
    let response = Response::builder().status(status).header(CONTENT_TYPE, prometheus_text::CONTENT_TYPE);
    response.body(text.into()).unwrap_or_default()
}

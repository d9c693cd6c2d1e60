//! The HTTP that the meter and the proxy have in common.

pub mod body;
mod client;
pub mod coding;
pub mod naming;
pub mod redirect;
mod remote;
mod small_reads;

use std::sync::Arc;
use std::time::Duration;

pub use self::remote::{Remote, is_loopback};
pub use self::small_reads::with_small_reads;
use hyper::HeaderMap;
use hyper::server::conn::http1;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::OwnedSemaphorePermit;

use crate::log::OrLog;

/// A connection's place within its listener's limit. A WebSocket takes it from its request's extensions, and keeps it.
pub type ConnectionPermit = Arc<OwnedSemaphorePermit>;

/// The header for a listener's token, which leaves `Authorization` to the upstream.
pub const TOKEN_HEADER: &str = "mcpops-token";
const HOP_HEADERS: [&str; 7] =
    ["connection", "keep-alive", "proxy-connection", "proxy-authorization", "te", "transfer-encoding", "upgrade"];

/// The buffer size for each direction of a connection, which also limits a head. A stalled connection keeps its buffers
/// full.
const BUFFER_BYTES: usize = 128 << 10;

/// How long to wait when a connection cannot be accepted, as for lack of file descriptors.
const ACCEPT_RETRY: Duration = Duration::from_millis(50);

pub async fn accept(listener: &TcpListener) -> TcpStream {
    loop {
        if let Ok((stream, _)) = listener.accept().await {
            stream.set_nodelay(true).or_log("set TCP_NODELAY");
            return stream;
        }
        tokio::time::sleep(ACCEPT_RETRY).await;
    }
}

/// A server that leaves headers as they came.
pub fn server() -> http1::Builder {
    let mut server = http1::Builder::new();
    server.preserve_header_case(true).auto_date_header(false).max_buf_size(BUFFER_BYTES);
    server
}

pub fn remove_hop_headers(headers: &mut HeaderMap) {
    // A message has few headers, and comparing their names costs less than looking each of these up.
    while let Some(name) = headers.keys().find(|name| HOP_HEADERS.contains(&name.as_str())).cloned() {
        headers.remove(name);
    }
}

/// Readies an upstream's response head for our own client.
pub fn relay_head(head: &mut hyper::http::response::Parts) {
    remove_hop_headers(&mut head.headers);
    // An upstream's HTTP/1.0 would make a cut stream look whole to the client.
    head.version = hyper::Version::HTTP_11;
}

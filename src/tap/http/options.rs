//! The proxy's command-line options.

use std::net::SocketAddr;
use std::time::Duration;

use hyper::header::HeaderName;

use crate::config::Secret;
use crate::domain::id::Name;

pub struct Options {
    pub server: Name,
    pub listen: SocketAddr,
    pub upstream: String,
    pub headers: Vec<(HeaderName, Secret)>,
    pub token: Option<Secret>,
    pub origins: Vec<String>,
    pub timeout: Option<Duration>,
    pub max_connections: usize,
    pub is_webhook: bool,
}

//! The command-line options of the proxy, and those that the meter shares.

use std::net::SocketAddr;
use std::time::Duration;

use hyper::header::HeaderName;

use crate::config::Secret;
use crate::domain::id::Name;

pub struct Listening {
    pub address: SocketAddr,
    pub token: Option<Secret>,
    pub origins: Vec<String>,
    pub max_connections: usize,
}

pub struct Options {
    pub server: Name,
    pub listening: Listening,
    pub upstream: String,
    pub headers: Vec<(HeaderName, Secret)>,
    pub timeout: Option<Duration>,
    pub is_webhook: bool,
}

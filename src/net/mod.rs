//! Clients for HTTP endpoints, MCP servers and commands, and the forwarding that the meter and the proxy share.

pub mod command;
pub mod forward;
pub mod http;
pub mod mcp;

/// Whether the host of a URL is this machine. No name is looked up.
pub fn is_loopback_host(host: &str) -> bool {
    let address = host.trim_matches(['[', ']']).parse::<std::net::IpAddr>();
    host.eq_ignore_ascii_case("localhost") || address.is_ok_and(|address| address.is_loopback())
}

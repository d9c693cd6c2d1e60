//! `mcpops proxy`.

use std::net::{Ipv4Addr, SocketAddr, ToSocketAddrs};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context as _, ensure};
use clap::value_parser;
use hyper::header::HeaderName;

use super::{Globals, output};
use crate::config::{ConfigError, Secret};
use crate::domain::id::{self, SessionId, TenantId};
use crate::tap::http::{self, Listening, Options, webhook};
use crate::tap::identity::TapOptions;

#[derive(Debug, clap::Args)]
#[command(
    after_help = "Example:\n  mcpops proxy --name crm --listen 127.0.0.1:8931 \\\n    --upstream https://crm.example.com/mcp \\\n    \
                        --header 'Authorization: Bearer env:CRM_TOKEN'"
)]
pub struct Args {
    /// The server's name, the same as in the host's config
    #[arg(long, value_name = "SERVER")]
    name: String,
    /// The address to listen on, such as 127.0.0.1:8931; port 0 picks a free port. Required, except with --accept
    #[arg(long, value_name = "ADDR", value_parser = address, required_unless_present = "accept")]
    listen: Option<SocketAddr>,
    /// The URL of the server to relay to. Required, except with --accept
    #[arg(long, value_name = "URL", required_unless_present = "accept")]
    upstream: Option<String>,
    /// The session for requests that do not name one [default: that of the enclosing `mcpops run`, or one for each MCP
    /// session]
    #[arg(long, value_name = "ID")]
    session: Option<SessionId>,
    /// The tenant for requests that do not name one
    #[arg(long, value_name = "ID")]
    tenant: Option<TenantId>,
    /// The limits and guard settings for each session that the proxy opens [default: interactive]
    #[arg(long)]
    profile: Option<String>,
    /// Add a header to requests to the server, as 'NAME: env:VARIABLE' or 'NAME: file:PATH'. A prefix such as Bearer
    /// may come before the source
    #[arg(long = "header", value_name = "HEADER")]
    headers: Vec<String>,
    /// Make clients send a token. Give its source as env:VARIABLE or file:PATH. Required to listen on any address but
    /// loopback
    #[arg(long, value_name = "SOURCE", conflicts_with = "webhook")]
    token: Option<String>,
    /// Accept requests from web pages of this origin, as well as from pages on loopback
    #[arg(long = "allow-origin", value_name = "ORIGIN")]
    origins: Vec<String>,
    /// How long the server may take to begin a stream or finish a reply [default: 30 for handshakes and lists, else 600]
    #[arg(long, value_name = "SECONDS", value_parser = value_parser!(u32).range(1..))]
    timeout: Option<u32>,
    /// The most connections to serve at once
    #[arg(long, value_name = "N", default_value_t = 4096, value_parser = value_parser!(u32).range(1..=1_000_000))]
    max_connections: u32,
    /// Relay webhooks instead of MCP, and file an incident when a usual header or field disappears
    #[arg(long)]
    webhook: bool,
    /// Forget which headers and fields this webhook had, so that the new ones count as usual, and exit
    #[arg(long)]
    accept: bool,
}

pub fn run(args: Args, globals: &Globals) -> anyhow::Result<ExitCode> {
    let server = id::name(&args.name);
    let (Some(listen), Some(upstream), false) = (args.listen, args.upstream, args.accept) else {
        let is_known = webhook::accept(&globals.context_or_last_good().state, &server)?;
        ensure!(is_known, "no webhook named {server} has a baseline, so there is nothing to accept");
        output::line(format_args!("Accepted: the next deliveries of {server} make its new baseline."))?;
        return Ok(ExitCode::SUCCESS);
    };
    let options = Options {
        server,
        listening: Listening {
            address: listen,
            token: token(args.token)?,
            origins: args.origins,
            max_connections: args.max_connections as usize,
        },
        upstream,
        headers: args.headers.iter().map(|text| header(text)).collect::<Result<_, _>>()?,
        timeout: args.timeout.map(|seconds| Duration::from_secs(seconds.into())),
        is_webhook: args.webhook,
    };
    let tap_options = TapOptions {
        locations: globals.locations(),
        session: args.session,
        tenant: args.tenant,
        profile: args.profile,
    };
    http::proxy(&tap_options, &options)?;
    Ok(ExitCode::SUCCESS)
}

/// Parses `--listen`. A port alone means loopback.
pub fn address(text: &str) -> anyhow::Result<SocketAddr> {
    if let Ok(port) = text.trim_start_matches(':').parse() {
        return Ok((Ipv4Addr::LOCALHOST, port).into());
    }
    let addresses = text.to_socket_addrs().ok().and_then(|all| all.min_by_key(SocketAddr::is_ipv6));
    addresses.context("expected an address and a port, such as 127.0.0.1:8931")
}

/// Parses `--token`. Clap does not, since it would print a key that was pasted by mistake.
pub fn token(source: Option<String>) -> Result<Option<Secret>, ConfigError> {
    source.map(|source| secret(&source).ok_or(ConfigError::new("--token takes env:VARIABLE or file:PATH"))).transpose()
}

fn header(text: &str) -> Result<(HeaderName, Secret), ConfigError> {
    let parsed = text.split_once(':').and_then(|(name, value)| Some((name.trim().parse().ok()?, secret(value)?)));
    parsed.ok_or_else(|| {
        ConfigError::new(
            "--header takes 'NAME: env:VARIABLE' or 'NAME: file:PATH', as in 'Authorization: Bearer env:TOKEN', since \
             every user can read a command line; a fixed value belongs in the server's headers in the config",
        )
    })
}

/// Reads `[PREFIX ]env:VARIABLE` or `[PREFIX ]file:PATH`.
fn secret(text: &str) -> Option<Secret> {
    let (start, source) = text.trim().split_once(':').filter(|(_, source)| !source.is_empty())?;
    let (prefix, kind) = start.split_at(start.rfind(' ').map_or(0, |space| space + 1));
    match kind {
        "env" => Some(Secret::Variable { env: source.to_owned(), prefix: prefix.to_owned() }),
        "file" => Some(Secret::File { file: source.into(), prefix: prefix.to_owned() }),
        _ => None,
    }
}

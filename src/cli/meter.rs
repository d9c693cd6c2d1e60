//! `mcpops meter`.

use std::net::SocketAddr;
use std::process::ExitCode;

use clap::value_parser;

use super::Globals;
use super::contain::dollars;
use super::proxy::{address, token};
use crate::domain::id::{SessionId, TenantId};
use crate::domain::money::Usd;
use crate::tap::http::{self, Listening};
use crate::tap::identity::TapOptions;

#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  mcpops meter --listen 127.0.0.1:8940 --profile unattended \\\n    \
                  --upstream https://api.openai.com/v1")]
pub struct Args {
    /// The address to listen on, such as 127.0.0.1:8940; port 0 picks a free port
    #[arg(long, value_name = "ADDR", value_parser = address)]
    listen: SocketAddr,
    /// The base URL of the model API or gateway to relay to
    #[arg(long, value_name = "URL")]
    upstream: String,
    /// The session for requests that have no Mcpops-Session header [default: that of the enclosing `mcpops run`, or
    /// meter-PID]
    #[arg(long, value_name = "ID")]
    session: Option<SessionId>,
    /// The tenant for requests that have no Mcpops-Tenant header
    #[arg(long, value_name = "ID")]
    tenant: Option<TenantId>,
    /// The limits and guard settings for each session that the meter opens [default: interactive]
    #[arg(long)]
    profile: Option<String>,
    /// Refuse a session's requests once it has spent this many dollars [default: from the profile]
    #[arg(long, value_name = "USD", allow_negative_numbers = true, value_parser = dollars)]
    max_cost: Option<Usd>,
    /// Make clients send a token in the Mcpops-Token header. Give its source as env:VARIABLE or file:PATH. Required to
    /// listen on any address but loopback
    #[arg(long, value_name = "SOURCE")]
    token: Option<String>,
    /// Accept requests from web pages of this origin, as well as from pages on loopback
    #[arg(long = "allow-origin", value_name = "ORIGIN")]
    origins: Vec<String>,
    /// The most connections to serve at once
    #[arg(long, value_name = "N", default_value_t = 4096, value_parser = value_parser!(u32).range(1..=1_000_000))]
    max_connections: u32,
}

pub fn run(args: Args, globals: &Globals) -> anyhow::Result<ExitCode> {
    let listening = Listening {
        address: args.listen,
        token: token(args.token)?,
        origins: args.origins,
        max_connections: args.max_connections as usize,
    };
    let tap_options = TapOptions {
        locations: globals.locations(),
        session: args.session,
        tenant: args.tenant,
        profile: args.profile,
    };
    http::meter(&tap_options, &listening, &args.upstream, args.max_cost)?;
    Ok(ExitCode::SUCCESS)
}

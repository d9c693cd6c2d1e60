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
    /// Where to listen, such as 127.0.0.1:8940; port 0 takes a free one
    #[arg(long, value_name = "ADDR", value_parser = address)]
    listen: SocketAddr,
    /// The base URL of the provider or gateway
    #[arg(long, value_name = "URL")]
    upstream: String,
    /// The session of requests that name none [default: the enclosing run's, or the meter's own]
    #[arg(long, value_name = "ID")]
    session: Option<SessionId>,
    /// The tenant of requests that name none
    #[arg(long, value_name = "ID")]
    tenant: Option<TenantId>,
    /// The limits of the sessions that it opens [default: interactive]
    #[arg(long)]
    profile: Option<String>,
    /// Refuse a job once it has spent this much; other limits come from --profile
    #[arg(long, value_name = "USD", allow_negative_numbers = true, value_parser = dollars)]
    max_cost: Option<Usd>,
    /// Require this token in the Mcpops-Token header, as env:VARIABLE or file:PATH; needed to listen beyond loopback
    #[arg(long, value_name = "SOURCE")]
    token: Option<String>,
    /// Admit web pages from this origin, beside those on loopback
    #[arg(long = "allow-origin", value_name = "ORIGIN")]
    origins: Vec<String>,
    /// How many connections to serve at once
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

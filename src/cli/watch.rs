//! `mcpops watch`, and the detached sender of pages.

use std::net::SocketAddr;
use std::process::ExitCode;

use super::proxy::address;
use super::{Globals, output};
use crate::export::{paging, watch};
use crate::store::Context;
use crate::store::config_change;

#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  mcpops watch --metrics 127.0.0.1:9464")]
pub struct Args {
    /// Serve Prometheus metrics at this address [default: the config's `metrics.listen`]
    #[arg(long, value_name = "ADDR", value_parser = address)]
    metrics: Option<SocketAddr>,
}

pub fn run(args: &Args, globals: &Globals) -> anyhow::Result<ExitCode> {
    let context = globals.context()?;
    config_change::adopt(&context);
    watch::run(&context, args.metrics.or(context.config.metrics.listen), output::note)?;
    Ok(ExitCode::SUCCESS)
}

pub fn send_pages(globals: &Globals) -> ExitCode {
    paging::send_spooled(&Context::load_or_last_good(&globals.locations()).0);
    ExitCode::SUCCESS
}

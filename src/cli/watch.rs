//! `mcpops watch`, and the detached sender of pages.

use std::process::ExitCode;

use super::{Globals, output};
use crate::export::{paging, watch};
use crate::store::Context;

pub fn run(globals: &Globals) -> anyhow::Result<ExitCode> {
    let context = globals.context()?;
    context.save_as_last_good();
    watch::run(&context, output::note)?;
    Ok(ExitCode::SUCCESS)
}

pub fn send_pages(globals: &Globals) -> ExitCode {
    paging::send_spooled(&Context::load_or_last_good(&globals.locations()).0);
    ExitCode::SUCCESS
}

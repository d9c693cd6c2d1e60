//! `mcpops classify`: the class of an error body.

use std::io::{self, IsTerminal, Read};
use std::process::ExitCode;

use super::{Globals, output};
use crate::wire::classify::{classify, error_words};
use crate::wire::encoding;

/// The bound on stdin, which may be endless. It is more than the classifier reads, even in UTF-16.
const MAX_INPUT_BYTES: u64 = 16 * 1024 * 1024;

#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  mcpops classify --status 400 < body.json")]
pub struct Args {
    /// The HTTP status that came with the body
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(100..=599))]
    status: Option<u16>,
}

pub fn run(args: Args, globals: &Globals) -> anyhow::Result<ExitCode> {
    if io::stdin().is_terminal() {
        output::note("paste the error body, then press Ctrl-D");
    }
    let mut bytes = Vec::new();
    io::stdin().take(MAX_INPUT_BYTES).read_to_end(&mut bytes)?;
    let body = encoding::decode(&bytes);
    let class = classify(args.status, &body);
    if globals.json {
        output::json(&serde_json::json!({"class": class, "message": error_words(&body)}))?;
    } else {
        output::line(class.as_str())?;
    }
    Ok(ExitCode::SUCCESS)
}

//! `mcpops uninstall`.

use std::process::ExitCode;

use super::{Globals, install};
use crate::action::Operator;
use crate::domain::view::plan::Request;
use crate::store::Context;

pub fn run(args: &install::Args, globals: &Globals) -> anyhow::Result<ExitCode> {
    // The way out must not depend on our own config being sound.
    let operator = Operator::new(Context::with_defaults(globals.locations().state()?), false);
    install::edit_configs(&operator, &Request::Uninstall { tracked: args.tracked }, args, globals)
}

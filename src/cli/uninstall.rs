//! `mcpops uninstall`.

use std::process::ExitCode;

use super::{Globals, install};
use crate::action::Operator;
use crate::domain::view::plan::Request;
use crate::store::Context;

pub fn run(args: &install::Common, globals: &Globals) -> anyhow::Result<ExitCode> {
    // Uninstalling must work even when our own config is broken.
    let operator = Operator::new(Context::with_defaults(globals.locations().state()?), false);
    install::edit_configs(&operator, &Request::Uninstall { tracked: args.tracked }, args, globals)
}

//! What share of this machine's history the default profile of an unattended run would stop.

use super::{Finding, Setup};
use crate::history::backtest::{Backtest, Candidate, Outcome, Question};
use crate::store::Context;

const PROFILE: &str = "unattended";

pub fn defaults(setup: &Setup) -> Vec<Finding> {
    let subject = format!("profile {PROFILE}");
    let backtest = match replay(&setup.context) {
        Ok(backtest) if backtest.sessions() == 0 => return Vec::new(),
        Ok(backtest) => backtest,
        Err(error) => return vec![Finding::warn(subject, format_args!("{error:#}"), "run `mcpops backtest`")],
    };
    let next = match (backtest.stopped.len(), backtest.tally(Outcome::Succeeded).stopped) {
        (0, _) => "",
        (_, 0) => "; `mcpops backtest` lists them",
        _ => "; `mcpops backtest` lists them, and with --suggest prints a profile that spares the successes",
    };
    vec![Finding::ok(subject, format_args!("{}{next}", backtest.share_in_words()))]
}

fn replay(context: &Context) -> anyhow::Result<Backtest> {
    let profile = Candidate::named(context, PROFILE)?;
    let question = Question { profile, since: None, filter: String::new(), suggests: false };
    Ok(Backtest::of(context, &question, &|_| {})?.0)
}

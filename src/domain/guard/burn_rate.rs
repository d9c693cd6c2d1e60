//! Spending that is too fast. It shows a runaway long before a generous ceiling would.

use super::{raising, spending};
use crate::domain::event::detection::{Detection, Kind};
use crate::domain::money::Usd;
use crate::domain::state::session::Session;
use crate::domain::state::spend::BURN_WINDOW;
use crate::domain::time::Time;

pub fn check(session: &Session, now: Time) -> Vec<Detection> {
    let policy = session.policy();
    let Some(limit) = policy.burn_rate else { return Vec::new() };
    // Reading from the end keeps the work from growing with the session.
    let recent = session.spend.turns().iter().rev().take_while(|(at, _)| now.since(*at) <= BURN_WINDOW);
    let spent: Usd = recent.map(|(_, turn)| turn.cost).sum();
    if spent <= limit {
        return Vec::new();
    }
    let message = format!("spent {spent} in a minute; the limit is {limit}");
    let advice = format!("If that pace is right, {}.", raising::ways(session, "--burn-rate", "burn_rate"));
    let fault = Detection::critical(Kind::BurnRate, policy.on_burn_rate, message, advice);
    vec![spending::within_reach(session, Detection { key: limit.0.to_string().into(), ..fault })]
}

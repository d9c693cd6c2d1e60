//! A tool result that floods the context, and is paid for again in every later turn. This guard only warns.

use std::time::Duration;

use crate::domain::event::detection::{Detection, Kind, Severity};
use crate::domain::event::policy::Response;
use crate::domain::money::Usd;
use crate::domain::state::context::BYTES_PER_TOKEN;
use crate::domain::state::large_results::LargeResult;
use crate::domain::state::session::Session;
use crate::domain::text::bytes;
use crate::domain::time::Time;

/// How long the warning stays active.
const SHOWN_FOR: Duration = Duration::from_secs(300);

/// The price of a million input tokens of a mid-range model, for a session whose own price is unknown.
const USUAL_PRICE: Usd = Usd(3_000_000_000);

pub fn check(session: &Session, now: Time) -> Vec<Detection> {
    let recent = session.large_results.0.iter().filter(|result| now.since(result.at) < SHOWN_FOR);
    recent.map(|result| describe(result, session)).collect()
}

fn describe(result: &LargeResult, session: &Session) -> Detection {
    let (LargeResult { tool, call_number, .. }, policy) = (result, session.policy());
    let (tokens, price) = (result.bytes / BYTES_PER_TOKEN, session.context.input_price.unwrap_or(USUAL_PRICE));
    let cost = Usd((tokens / 1_000).max(1).saturating_mul(price.0 / 1_000));
    let size = format!(
        "{tool} returned {} in call {call_number}: about {}k tokens, or {cost} in each later turn that misses the \
         cache, at {price} a million",
        bytes(result.bytes),
        (tokens / 1_000).max(1),
    );
    let exceeded = policy.results.large_bytes.filter(|limit| result.bytes > *limit);
    let (message, key) = match result.kept {
        Some(kept) => (format!("{size}; the agent got the first {}", bytes(kept)), "raise max_result_bytes"),
        None => (format!("{size}; the limit is {}", bytes(exceeded.unwrap_or(0))), "cap it with max_result_bytes"),
    };
    let advice = format!("Have the tool page or filter its result, or {key} in [profiles.{}].", policy.profile);
    // A result that is only over the cap is the cap doing its job.
    let severity = if exceeded.is_some() { Severity::Warning } else { Severity::Info };
    Detection {
        key: format!("{tool} {}", severity.as_str()).into(),
        severity,
        server: Some(tool.server.clone()),
        tool: Some(tool.tool.clone()),
        evidence: Some(result.entry),
        ..Detection::critical(Kind::LargeResult, Response::Alert, message, advice)
    }
}

//! Sends a model judge's request, and repeats it while the API is rate-limited or failing.

use std::time::{Duration, Instant};

use anyhow::{Context as _, bail, ensure};
use reqwest::blocking::RequestBuilder;
use serde_json::Value;

use crate::domain::event::usage::ErrorClass;
use crate::domain::text::{count, duration};
use crate::net::http::{self, Answer};
use crate::store::clock;
use crate::tap::gate::flight::Origin;
use crate::wire::backoff;
use crate::wire::classify::{classify, error_words};
use crate::wire::rate_headers::RateHeaders;

const MAX_ATTEMPTS: u32 = 5;
/// The first wait when the API names none. It doubles with each attempt.
const FIRST_WAIT: Duration = Duration::from_millis(250);
/// The most that one write waits between attempts, in all. Past it, the agent's client has usually given up.
const MAX_WAIT: Duration = Duration::from_secs(60);
const CHECK_EVERY: Duration = Duration::from_millis(100);

/// The body of the first successful answer.
pub fn send(request: &RequestBuilder, origin: &Origin) -> anyhow::Result<Value> {
    let (mut attempts, mut waited) = (0, Duration::ZERO);
    loop {
        let answer = http::send(request.try_clone().context("its key or its url cannot be sent")?)?;
        if answer.status == 200 {
            return serde_json::from_str(&answer.body).context("its answer is not JSON");
        }
        attempts += 1;
        let failure = format!("it answered {} {}", answer.status, error_words(&answer.body));
        ensure!(is_passing(&answer), failure);
        ensure!(attempts < MAX_ATTEMPTS, "after {}, {failure}", count(attempts.into(), "attempt"));
        let wait = asked_wait(&answer).unwrap_or(FIRST_WAIT * 2_u32.pow(attempts - 1));
        waited = waited.saturating_add(wait);
        ensure!(waited <= MAX_WAIT, "it asks for a wait of {}: {failure}", duration(wait));
        let end = Instant::now() + wait;
        while let Some(left) = end.checked_duration_since(Instant::now()) {
            std::thread::sleep(left.min(CHECK_EVERY));
            if origin.is_for_retired() || origin.recorder.read(|session| session.killed.is_some()) {
                bail!(failure);
            }
        }
    }
}

/// Whether waiting may cure the error. A spent quota comes as a 429 too.
fn is_passing(answer: &Answer) -> bool {
    matches!(answer.status, 408 | 429 | 500..)
        && answer.headers.get("x-should-retry").is_none_or(|advice| advice != "false")
        && classify(Some(answer.status), &answer.body) != ErrorClass::Billing
}

fn asked_wait(answer: &Answer) -> Option<Duration> {
    let headers = answer.headers.iter().filter_map(|(name, value)| Some((name.as_str(), value.to_str().ok()?)));
    RateHeaders::read(headers, clock::now()).retry_after.or_else(|| backoff::retry_after(&answer.body))
}

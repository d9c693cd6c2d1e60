//! Sends one page on one route, and says whether trying again could help.

use std::time::{Duration, Instant};

use reqwest::header::{HeaderMap, RETRY_AFTER};
use serde_json::{Value, json};

use super::message::Message;
use crate::config::{Route, Secret};
use crate::domain::text::{prefix, printable};
use crate::domain::view::paging::{Delivery, Signal};
use crate::net::{command, http};
use crate::wire::redact::redact;

const TIMEOUT: Duration = Duration::from_secs(10);
const PAGERDUTY: &str = "https://events.pagerduty.com/v2/enqueue";
/// The pause that PagerDuty suggests after a 429, which comes with no `Retry-After`.
const PAGERDUTY_PAUSE_MS: u64 = 30_000;
const MAX_SUMMARY_BYTES: usize = 1024;
const MAX_CAUSE_BYTES: usize = 200;

pub fn deliver(route: &Route, message: &Message) -> Delivery {
    let Message { notice, signal, is_escalation, summary, text, facts } = message;
    let status = if *signal == Signal::Resolve { "resolved" } else { "firing" };
    let event = json!({"text": text, "status": status, "escalated": is_escalation, "incident": facts});
    let start = Instant::now();
    let sent = match route {
        Route::Slack { url } => {
            post(url, HeaderMap::new(), &json!({"text": escaped_for_slack(text), "mrkdwn": false}), None)
        }
        Route::Webhook { url, headers, .. } => {
            http::headers(headers).and_then(|headers| post(url, headers, &event, None))
        }
        Route::PagerDuty { routing_key, url } => routing_key.reveal().and_then(|key| {
            let alert = format!("{}/{}", notice.machine, notice.id);
            let mut event = json!({"routing_key": key, "event_action": signal, "dedup_key": prefix(&alert, 255)});
            if *signal == Signal::Trigger {
                event["payload"] = json!({
                    "summary": prefix(summary, MAX_SUMMARY_BYTES),
                    "source": notice.machine,
                    "severity": notice.severity,
                    "timestamp": notice.time.rfc3339(),
                    "class": notice.category,
                    "custom_details": facts,
                });
            }
            let usual = Secret::Text(PAGERDUTY.to_owned());
            post(url.as_ref().unwrap_or(&usual), HeaderMap::new(), &event, Some(PAGERDUTY_PAUSE_MS))
        }),
        Route::Command { command, .. } => {
            command::run(command, format!("{event}\n").as_bytes(), TIMEOUT).map(|output| match output.status {
                0 => Delivery::Sent,
                status => failed(&format!("status {status} {}", output.stderr), false),
            })
        }
    };
    sent.unwrap_or_else(|error| {
        let is_unanswered = match error.downcast_ref::<reqwest::Error>() {
            Some(error) => !error.is_connect() && !error.is_builder(),
            None => start.elapsed() >= TIMEOUT,
        };
        failed(&format!("{error:#}"), is_unanswered)
    })
}

fn failed(text: &str, is_unanswered: bool) -> Delivery {
    Delivery::Failed { cause: cause(text), retry_after_ms: None, is_unanswered }
}

fn post(url: &Secret, headers: HeaderMap, body: &Value, pause_when_throttled: Option<u64>) -> anyhow::Result<Delivery> {
    let url = http::url(&url.reveal()?)?;
    let answer = http::send(http::client(&url, TIMEOUT)?.post(url.clone()).headers(headers).json(body))?;
    let asked = answer.headers.get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.trim().parse::<u64>().ok());
    // A body is quoted only where it is a bare code, since an error page may echo the secret URL.
    let code = Some(answer.body.trim())
        .filter(|body| body.len() <= 40 && body.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'_'));
    let cause = cause(&format!("HTTP {} {}", answer.status, code.unwrap_or_default()));
    Ok(match answer.status {
        200..300 => Delivery::Sent,
        408 | 429 | 500.. => {
            let pause = pause_when_throttled.filter(|_| answer.status == 429);
            Delivery::Failed {
                cause,
                retry_after_ms: asked.map(|seconds| seconds.saturating_mul(1000)).or(pause),
                is_unanswered: false,
            }
        }
        _ => Delivery::Rejected(cause),
    })
}

fn cause(text: &str) -> String {
    printable(prefix(redact(text).trim(), MAX_CAUSE_BYTES)).into_owned()
}

fn escaped_for_slack(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

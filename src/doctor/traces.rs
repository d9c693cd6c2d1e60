//! Whether the receiver of traces would take them.

use super::{Finding, Setup};
use crate::export::traces::{self, Answer, Receiver};
use crate::wire::otlp;

/// Sends the receiver a request with no spans, which stores nothing.
pub fn receiver(setup: &Setup) -> Vec<Finding> {
    let Some(config) = &setup.context.config.otlp else { return Vec::new() };
    if traces::is_disabled() {
        return vec![Finding::warn(
            "[otlp]",
            "OTEL_SDK_DISABLED is true, so no traces are sent",
            "unset it for `watch`",
        )];
    }
    let receiver = match Receiver::new(config) {
        Ok(receiver) => receiver,
        Err(error) => return vec![Finding::fail("[otlp]", format_args!("{error:#}"), "correct `endpoint`")],
    };
    let address = receiver.address();
    vec![match receiver.post(otlp::export_request(&traces::resource(config), &[])) {
        Ok(Answer::Accepted { .. }) => Finding::ok(address, "it takes traces"),
        Ok(Answer::Rejected(cause)) => Finding::fail(
            address,
            format_args!("it rejects traces, which are then lost: {cause}"),
            "check `headers`, and that `endpoint` takes OTLP over HTTP, which is usually on port 4318",
        ),
        Ok(Answer::Failed { cause, .. }) => Finding::warn(
            address,
            format_args!("it is unavailable, so traces are sent later: {cause}"),
            "start the receiver, or correct `endpoint`; it must take OTLP over HTTP, usually on port 4318",
        ),
        Err(error) => {
            Finding::warn(address, format_args!("{error:#}, so traces wait"), "provide it where `watch` starts")
        }
    }]
}

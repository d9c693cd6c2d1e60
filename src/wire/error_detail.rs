//! What an error says beyond its class: its status, whether it shows an outage, and its words for a person.

use std::sync::LazyLock;

use regex::Regex;

use super::classify::{error_words, quoted_status};
use super::json::Json;
use super::mcp::Answer;
use crate::domain::event::Cause;
use crate::domain::event::group::ErrorDetail;

/// Temporary errors that are about one piece of work, and not about the server.
static OF_ONE_JOB: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i-u)not (yet )?ready|still (running|processing|starting|pending)|deadlock").expect("a valid pattern")
});

/// `status` is that of the HTTP reply that carried the error, if any.
pub fn of(status: Option<u16>, cause: Cause, error: &str) -> ErrorDetail {
    // Many servers give 500 to a call that they cannot handle, so a quoted one shows no outage.
    let is_down = matches!(status, Some(500..)) || cause == Cause::Temporary && !OF_ONE_JOB.is_match(error);
    let status = status.or_else(|| quoted_status(error));
    ErrorDetail { status, is_outage: is_down || matches!(status, Some(502..=504)), ..ErrorDetail::default() }
}

/// The message in the excerpt of a failed call or model request.
pub fn words(excerpt: &str) -> String {
    match Json::parse(excerpt.as_bytes()).map(|result| Answer::of(Ok(result))) {
        Some(Answer::Failed(words)) => words,
        _ if excerpt.starts_with('{') => error_words(excerpt),
        _ => excerpt.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_words_come_from_a_result_an_error_or_plain_text() {
        let excerpts = [
            r#"{"content":[{"type":"text","text":"no key"}],"isError":true}"#,
            r#"{"code":-1,"message":"no key"}"#,
            "no key",
        ];
        assert_eq!(excerpts.map(words), ["no key"; 3]);
    }

    #[test]
    fn an_outage_is_the_servers_and_not_one_calls() {
        let is_outage = |status, cause, error| of(status, cause, error).is_outage;
        assert!(is_outage(Some(500), Cause::Other, "") && is_outage(None, Cause::Temporary, "connection refused"));
        assert!(!is_outage(None, Cause::Temporary, "export not ready") && !is_outage(None, Cause::Other, "HTTP 500"));
    }
}

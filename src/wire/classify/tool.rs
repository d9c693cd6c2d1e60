//! The class and cause of a call's error. The rules are data, in `data/call_errors.toml`.
//!
//! A model API only ever speaks of its caller's account. A tool also reports on customers, quotes its arguments and
//! relays a program's output, in the same words.

use std::sync::LazyLock;

use serde::Deserialize;

use super::body::ErrorBody;
use super::code::without_code;
use super::quotes::without_quotes;
use super::{Patterns, class_of};
use crate::domain::event::effect::Effect;
use crate::domain::event::usage::ErrorClass;
use crate::domain::event::{Call, Cause};

static RULES: LazyLock<Rules> =
    LazyLock::new(|| toml::from_str(include_str!("../../../data/call_errors.toml")).expect("the rules are tested"));

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Rules {
    our_access: Patterns,
    our_bill: Patterns,
    their_account: Patterns,
    their_money: Patterns,
    temporary: Patterns,
    missing: Patterns,
}

/// `status` is that of the HTTP reply that carried the error, if any.
pub fn classify_call(call: &Call, arguments: &[u8], status: Option<u16>, error: &str) -> (ErrorClass, Cause) {
    let body = ErrorBody::read(error);
    let words = body.all_words();
    let cause = match body.status.or(status) {
        Some(408 | 502 | 504) => Cause::Temporary,
        // A command that sleeps first is waiting for its error to pass.
        _ if call.signature.is_idle || RULES.temporary.found_in(&words) => Cause::Temporary,
        Some(404 | 410) => Cause::Missing,
        _ if RULES.missing.found_in(&words) => Cause::Missing,
        _ => Cause::Other,
    };
    // The output of a failed test may hold any words, and a host's own tool has no account that could be refused.
    let is_output = call.builtin || call.effect() == Effect::Command && error.trim().contains('\n');
    if is_output || class_of(status, &body, &words) == ErrorClass::Other {
        return (ErrorClass::Other, cause);
    }
    // The body of a failed HTTP reply is the server's own, whatever its form.
    let is_refused = matches!(status, Some(400..));
    let prose = if is_refused { error.to_owned() } else { without_code(error) };
    let body = ErrorBody::read(&without_quotes(&prose, arguments));
    let words = body.all_words();
    let class = class_of(status, &body, &words);
    let is_ours = is_refused || is_about_caller(class, &body, &words);
    (if is_ours { class } else { ErrorClass::Other }, cause)
}

/// Whether the error is about the caller's own access, and not about the business that the tool does.
fn is_about_caller(class: ErrorClass, body: &ErrorBody, words: &str) -> bool {
    let words = format!("{words} ; {}", body.codes.join(" ; "));
    let says = |patterns: &Patterns| patterns.found_in(&words);
    match class {
        ErrorClass::Billing => {
            (body.status == Some(402) || says(&RULES.our_bill))
                && !says(&RULES.their_account)
                && !says(&RULES.their_money)
        }
        ErrorClass::Auth | ErrorClass::RateLimit => {
            matches!(body.status, Some(401 | 429)) || says(&RULES.our_access) || !says(&RULES.their_account)
        }
        _ => true,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_cases_get_their_classes_and_causes() {
        let cases = include_str!("call_cases.txt").lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
        let is_wrong = |case: &&str| {
            let [wanted, name, rest] = case.splitn(3, ' ').collect::<Vec<_>>()[..] else { return true };
            let Some((arguments, error)) = rest.split_once(" -> ") else { return true };
            let call = Call { name: name.into(), ..Call::default() };
            let (class, cause) = classify_call(&call, arguments.as_bytes(), None, &error.replace('⏎', "\n"));
            wanted != class.as_str() && wanted != format!("{}/{cause:?}", class.as_str())
        };
        assert_eq!(cases.filter(is_wrong).collect::<Vec<_>>(), [""; 0]);
    }

    #[test]
    fn an_http_status_is_believed_whatever_the_words() {
        let class = |status| classify_call(&Call::default(), b"{}", Some(status), "The customer has no funds").0;
        assert_eq!(
            [200, 401, 402, 429].map(|status| class(status).as_str()),
            ["other", "auth", "billing", "rate_limit"]
        );
    }
}

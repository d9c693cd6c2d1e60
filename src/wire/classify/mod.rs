//! The class of an error, from its status and body. The rules are data, in `data/error_classes.toml`.

mod body;
mod code;
mod quotes;
mod tool;

use std::sync::{LazyLock, OnceLock};

use regex::bytes::{Regex, RegexBuilder};
use serde::Deserialize;

use self::body::ErrorBody;
pub use self::quotes::without_quotes;
pub use self::tool::classify_call;
use crate::domain::event::usage::ErrorClass;

/// The rules, parsed at the first error so that they cost a healthy tap nothing.
static RULES: LazyLock<Rules> =
    LazyLock::new(|| toml::from_str(include_str!("../../../data/error_classes.toml")).expect("the rules are tested"));

#[derive(Deserialize)]
struct Rules {
    never_corruption: Vec<u16>,
    rule: Vec<Rule>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Rule {
    class: ErrorClass,
    codes: Vec<String>,
    statuses: Vec<u16>,
    words: Patterns,
    unless: Patterns,
}

/// A rule's regular expressions, compiled when an error is first tested against that rule.
#[derive(Default, Deserialize)]
#[serde(transparent)]
struct Patterns {
    sources: Vec<String>,
    #[serde(skip)]
    compiled: OnceLock<Regex>,
}

impl Patterns {
    fn found_in(&self, words: &str) -> bool {
        let compile =
            || RegexBuilder::new(&self.sources.join("|")).unicode(false).build().expect("the rules are tested");
        !self.sources.is_empty() && self.compiled.get_or_init(compile).is_match(words.as_bytes())
    }
}

pub fn classify(status: Option<u16>, body: &str) -> ErrorClass {
    let body = ErrorBody::read(body);
    class_of(status, &body, &body.all_words())
}

fn class_of(status: Option<u16>, body: &ErrorBody, words: &str) -> ErrorClass {
    // A gateway may answer with a status of its own, and quote the provider's.
    let has_status = |listed: &[u16]| [status, body.status].iter().flatten().any(|status| listed.contains(status));
    let matches = |rule: &&Rule| {
        let applies = body.codes.iter().any(|code| rule.codes.contains(code))
            || has_status(&rule.statuses)
            || rule.words.found_in(words);
        applies && !rule.unless.found_in(words)
    };
    let is_possible = |rule: &&Rule| !(rule.class.is_corruption() && has_status(&RULES.never_corruption));
    RULES.rule.iter().filter(is_possible).find(matches).map_or(ErrorClass::Other, |rule| rule.class)
}

/// The HTTP status that an error quotes, if any.
pub fn quoted_status(body: &str) -> Option<u16> {
    ErrorBody::read(body).status
}

/// The innermost message meant for people, or the body itself when it has none.
pub fn error_words(body: &str) -> String {
    ErrorBody::read(body).innermost().to_owned()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn every_pattern_compiles_and_needs_words_to_match() {
        for rule in &RULES.rule {
            assert!(!rule.words.found_in("") && !rule.unless.found_in(""));
        }
    }

    #[test]
    fn the_cases_get_their_classes() {
        let cases = include_str!("cases.txt").lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
        let is_wrong = |case: &&str| {
            let [class, status, body] = case.splitn(3, ' ').collect::<Vec<_>>()[..] else { return true };
            classify(status.parse().ok(), body).as_str() != class
        };
        assert_eq!(cases.filter(is_wrong).collect::<Vec<_>>(), [""; 0]);
    }

    #[test]
    fn no_code_is_corruption_under_a_status_that_rules_it_out() {
        for code in RULES.rule.iter().filter(|rule| rule.class.is_corruption()).flat_map(|rule| &rule.codes) {
            let body = format!(r#"{{"error":{{"code":"{code}"}}}}"#);
            assert!(classify(Some(400), &body).is_corruption(), "{code}");
            let classes = [401, 402, 407, 429, 529].map(|status| classify(Some(status), &body).as_str());
            assert_eq!(classes, ["auth", "billing", "auth", "rate_limit", "overloaded"], "{code}");
        }
    }

    #[test]
    fn the_words_are_the_innermost_message() {
        let cases = [
            (
                r#"{"error":{"message":"Provider returned error","metadata":{"raw":"{\"message\":\"Bad PNG\"}"}}}"#,
                "Bad PNG",
            ),
            (r#"API Error: 400 [{"error":{"message":"{\"error\":{\"message\":\"Too long\"}}"}}]"#, "Too long"),
            (r#"{"error":"invalid_token","error_description":"It expired"}"#, "It expired"),
            ("  Calling draw failed: {}\n", "Calling draw failed: {}"),
            (r#"{"code":7}"#, r#"{"code":7}"#),
        ];
        for (body, words) in cases {
            assert_eq!(error_words(body), words);
        }
    }

    proptest! {
        #[test]
        fn a_throttled_request_is_never_corruption(noise in r#"[{}\[\]":,a-cé\\ ]{0,40}"#) {
            let body = format!("{noise} Could not process image");
            prop_assert!(!classify(Some(429), &body).is_corruption());
        }
    }
}

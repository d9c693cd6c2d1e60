//! The fingerprint of a call's arguments without what differs between any two runs: ids, dates and times.
//!
//! It masks far more than `volatile` does. That one looks for progress within a run, where a new id is news.

use std::sync::LazyLock;

use regex::{Captures, Regex};

use super::json::{Json, lossy};
use super::volatile::is_id;
use crate::domain::event::policy::IGNORED_ARGUMENTS;
use crate::domain::id::Fingerprint;

const MAX_DEPTH: usize = 12;

/// Dates and times as ISO 8601 and file names write them, times since 1970, UUIDs, and temporary names; and then any
/// word that is long enough to be a generated id.
static VARYING: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(?x-u)
        \d{4}[-/]\d\d[-/]\d\d (?:[T\ _]\d\d[:-]\d\d (?:[:-]\d\d (?:\.\d+)?)? (?:Z|[+-]\d\d:?\d\d)?)?
        | [0-9a-fA-F]{8} (?:-[0-9a-fA-F]{4}){3} -[0-9a-fA-F]{12}
        | \b\d\d:\d\d:\d\d (?:\.\d+)?
        | \btmp\.?[A-Za-z0-9_]{6,}
        | (?<word> [A-Za-z0-9]{6,}) (?:[-_]\d{6}\b|\.\d+\b)?";
    Regex::new(pattern).expect("the pattern is valid")
});
/// A date with or without its time, or a time since 1970, written as one word.
static STAMP: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?-u)^(?:20\d\d[01]\d[0-3]\d(?:T?\d{4,6}Z?)?|[12]\d{9}(?:\d{3}){0,3})$").expect("the pattern is valid")
});
/// The keys whose values are made up for one run or one request, whatever they look like.
static RUN_KEY: LazyLock<Regex> = LazyLock::new(|| {
    let ids = "(?:run|job|task|batch|session|request|req|trace|span|correlation|invocation)[-_]?id";
    Regex::new(&format!(
        "(?i-u)^(?:{ids}|nonce|idempotency[-_]?key|timestamp|cursor|(?:next|page)[-_]?(?:token|cursor))$"
    ))
    .expect("the pattern is valid")
});

/// The shape of an excerpt of arguments, which may have been cut, or of any other text.
pub fn of(text: &str) -> Fingerprint {
    Json::parse(text.as_bytes()).map_or_else(|| of_text(text), |json| of_value(json, MAX_DEPTH))
}

fn of_value(json: Json<'_>, depth: usize) -> Fingerprint {
    match depth.checked_sub(1) {
        Some(depth) if json.is_object() => {
            // A model describes the same command in new words each time.
            let is_command = json.get("command").or(json.get("cmd")).is_some();
            let member = |(key, value): (Json<'_>, Json<'_>)| {
                let key = key.text()?;
                let is_ignored =
                    key == "_meta" || IGNORED_ARGUMENTS.contains(&&*key) || is_command && key == "description";
                let is_masked = RUN_KEY.is_match(&key) || is_serial(&key, value);
                let value = if is_masked { Fingerprint::default() } else { of_value(value, depth) };
                (!is_ignored).then(|| Fingerprint::of(&*key).and(value).0)
            };
            Fingerprint(json.members().filter_map(member).fold(1, u64::wrapping_add))
        }
        Some(depth) if json.is_array() => json.elements().fold(Fingerprint(2), |all, it| all.and(of_value(it, depth))),
        _ => of_text(&json.text().unwrap_or_else(|| lossy(json.bytes()))),
    }
}

/// Whether the member is an id with a serial number in it. A tenant's is not, since another tenant is a real difference.
fn is_serial(key: &str, value: Json<'_>) -> bool {
    const LEAST_DIGITS: usize = 4;
    let names_id = key == "id" || key.ends_with("_id") || key.ends_with("Id");
    let names_tenant = ["tenant", "client", "customer", "org", "account"].iter().any(|start| key.starts_with(start));
    let digits = || value.bytes().iter().filter(|byte| byte.is_ascii_digit()).count();
    names_id && !names_tenant && !value.is_object() && !value.is_array() && digits() >= LEAST_DIGITS
}

/// Whether a word looks like a hash or a random id.
fn is_generated(word: &str) -> bool {
    let digits = word.bytes().filter(u8::is_ascii_digit).count();
    let is_hex = word.bytes().all(|byte| byte.is_ascii_hexdigit());
    let runs = word.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit()).count();
    is_id(word.as_bytes()) || (1..word.len()).contains(&digits) && (is_hex || word.len() >= 8 && runs >= 4)
}

fn of_text(text: &str) -> Fingerprint {
    let masked = VARYING.replace_all(text, |found: &Captures<'_>| match found.name("word").map(|word| word.as_str()) {
        Some(word) if !STAMP.is_match(word) && !is_generated(word) => found[0].to_owned(),
        _ => "*".to_owned(),
    });
    Fingerprint::of(&*masked)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_and_times_do_not_count() {
        let alike = [
            (r#"{"since":"2026-12-29T03:00:00Z","n":1}"#, r#"{"n":1, "since":"2026-12-30T03:00:07.25+01:00"}"#),
            (r#"{"path":"/out/report-2026-12-29.csv"}"#, r#"{"path":"/out/report-2026-12-30.csv"}"#),
            (r#"{"path":"dump_20261229_030001.sql"}"#, r#"{"path":"dump_20261230_030104.sql"}"#),
            (r#"{"after":1798171875869}"#, r#"{"after":1798258275001}"#),
            (r#"{"after":1798171875.25}"#, r#"{"after":1798258275.5}"#),
            (r#"["5e0c1a2b-0000-4000-8000-00000000aaaa"]"#, r#"["deadbeef-1111-4111-8111-bbbbbbbbbbbb"]"#),
            (r#"{"command":"git show 9fceb02d0a","description":"Look"}"#, r#"{"command":"git show 1a410efbd1"}"#),
            (r#"{"command":"ls /tmp/tmp.Xk3aQz"}"#, r#"{"command":"ls /tmp/tmp.bbRwop"}"#),
            (r#"{"run_id":"r-7","order_id":48211}"#, r#"{"run_id":"r-8","order_id":48930}"#),
            (r#"{"text":"at 03:00:01 the job"#, r#"{"text":"at 03:00:09 the job"#),
        ];
        for (a, b) in alike {
            assert_eq!(of(a), of(b), "{a} and {b}");
        }
    }

    #[test]
    fn anything_else_does() {
        let unlike = [
            (r#"{"page":1}"#, r#"{"page":2}"#),
            (r#"{"sku":"A-100"}"#, r#"{"sku":"A-200"}"#),
            (r#"{"tenant_id":"t-1001"}"#, r#"{"tenant_id":"t-1002"}"#),
            (r#"{"amount":25000000}"#, r#"{"amount":35000000}"#),
            (r#"{"env":"production"}"#, r#"{"env":"development"}"#),
            (r#"{"path":"a-2026-12-29.csv"}"#, r#"{"path":"b-2026-12-30.csv"}"#),
            (r#"{"cursor":"abc"}"#, "{}"),
        ];
        for (a, b) in unlike {
            assert_ne!(of(a), of(b), "{a} and {b}");
        }
    }
}

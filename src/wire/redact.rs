//! Masks secrets in text before it is stored: values under secret-like keys, and well-known token shapes.
//!
//! One pass serves JSON, JSON inside a JSON string, URLs, headers, logs and command lines, and leaves valid JSON
//! valid. It uses no regular expressions, since compiling them would double the start-up time of a tap.

use std::borrow::Cow;
use std::ops::Range;

pub const MASK: &str = "[redacted]";

/// A key is secret-like when it ends in one of these, ignoring case and separators.
const SECRET_KEY_ENDINGS: &[&str] = &[
    "password",
    "passwords",
    "passwd",
    "passphrase",
    "pwd",
    "secret",
    "secrets",
    "token",
    "apikey",
    "apikeys",
    "accesskey",
    "secretkey",
    "privatekey",
    "signingkey",
    "encryptionkey",
    "licensekey",
    "subscriptionkey",
    "accountkey",
    "routingkey",
    "masterkey",
    "authkey",
    "authorization",
    "auth",
    "bearer",
    "credential",
    "credentials",
    "cookie",
    "cookies",
    "signature",
    "connectionstring",
    "dsn",
    "jwt",
];

/// These page through results or tag progress, and an operator needs to see them.
const HARMLESS_KEY_ENDINGS: &[&str] = &["pagetoken", "nexttoken", "progresstoken", "continuationtoken"];

/// Secret only as a query parameter, a variable or a flag; in JSON they are everyday names.
const SECRET_PARAMETERS: &[&str] = &["key", "sig", "pass"];

/// How a token starts, and its shortest length.
const TOKEN_SHAPES: &[(&str, usize)] = &[
    ("sk-", 20),
    ("sk_live_", 16),
    ("sk_test_", 16),
    ("rk_live_", 16),
    ("whsec_", 16),
    ("ghp_", 20),
    ("gho_", 20),
    ("ghu_", 20),
    ("ghs_", 20),
    ("ghr_", 20),
    ("github_pat_", 24),
    ("glpat-", 20),
    ("xoxb-", 15),
    ("xoxp-", 15),
    ("xoxa-", 15),
    ("xoxs-", 15),
    ("xapp-", 15),
    ("AKIA", 20),
    ("ASIA", 20),
    ("AIza", 30),
    ("ya29.", 20),
    ("npm_", 36),
    ("pypi-", 40),
    ("hf_", 30),
    ("figd_", 20),
    ("ntn_", 30),
    ("lin_api_", 20),
    ("SG.", 40),
];

pub fn redact(text: &str) -> Cow<'_, str> {
    let bytes = text.as_bytes();
    let (mut masked, mut kept_from, mut at) = (String::new(), 0, 0);
    while at.max(kept_from) < bytes.len() {
        if !is_word_byte(bytes[at]) {
            // Or the `n` of an escaped newline would hide the start of the next word.
            at +=
                if bytes[at] == b'\\' && matches!(bytes.get(at + 1), Some(b'n' | b'r' | b't' | b'\\')) { 2 } else { 1 };
            continue;
        }
        let word = at..run_end(bytes, at, is_word_byte);
        at = word.end;
        if may_lead_to_secret(bytes, &word)
            && let Some(Secret { span, quote }) = secret_at(text, word)
        {
            if span.start >= kept_from {
                masked.extend([&text[kept_from..span.start], quote, MASK, quote]);
            }
            // The search goes on inside it: a value that was never closed may have swallowed the next secret's key.
            kept_from = kept_from.max(span.end);
        }
    }
    if kept_from == 0 { Cow::Borrowed(text) } else { Cow::Owned(masked + &text[kept_from..]) }
}

/// A command line, where a secret may be the word after its flag.
pub fn redact_command(words: &[String]) -> Vec<String> {
    let follows_secret_flag = |index: usize| {
        index.checked_sub(1).is_some_and(|before| is_secret_flag(&words[before])) && !words[index].starts_with("--")
    };
    let mask = |(index, word): (usize, &String)| {
        if follows_secret_flag(index) { MASK.to_owned() } else { redact(word).into_owned() }
    };
    words.iter().enumerate().map(mask).collect()
}

struct Secret<'a> {
    span: Range<usize>,
    /// Goes round the mask where it replaces a JSON value that was no string.
    quote: &'a str,
}

/// Lets plain words pass at a glance. Any other is long, a flag, "bearer", or has a separator or a quote after it.
fn may_lead_to_secret(bytes: &[u8], word: &Range<usize>) -> bool {
    let is_plain = match bytes[word.end..] {
        [b' ', next, ..] => !matches!(next, b' ' | b':' | b'='),
        [b',', ..] | [b'"', b',' | b'}' | b']', ..] => true,
        _ => false,
    };
    !is_plain || word.len() >= 15 || bytes[word.start] == b'-' || bytes[word.clone()].eq_ignore_ascii_case(b"bearer")
}

fn secret_at(text: &str, word: Range<usize>) -> Option<Secret<'_>> {
    let (name, after) = (&text[word.clone()], &text[word.end..]);
    let bytes = text.as_bytes();
    let span = if is_token(name) {
        word
    } else if name == "-----BEGIN" && crate::domain::text::prefix(after, 40).contains("PRIVATE KEY") {
        let end = after.find("-----END").or_else(|| after.find("\\\"")).or_else(|| after.find('"'));
        word.start..word.end + end.unwrap_or(after.len())
    } else if name.eq_ignore_ascii_case("bearer") && after.starts_with(' ') {
        let token = word.end + 1..run_end(bytes, word.end + 1, |byte| is_word_byte(byte) || b"+/=~".contains(&byte));
        // A plain word after it is prose, as in "bearer tokens".
        Some(token).filter(|token| {
            token.len() >= 16 || !bytes[token.clone()].iter().all(|byte| byte.is_ascii_alphabetic() || *byte == b'.')
        })?
    } else if after.starts_with("://") {
        let start = word.end + 3;
        let authority =
            &text[start..run_end(bytes, start, |byte| !b"/?#\"\\".contains(&byte) && !byte.is_ascii_whitespace())];
        let user = &authority[..authority.rfind('@')?];
        start + user.find(':').map_or(0, |colon| colon + 1)..start + user.len()
    } else if name == "hooks.slack.com" && after.starts_with('/') {
        word.end + 1..run_end(bytes, word.end, |byte| is_word_byte(byte) || byte == b'/')
    } else {
        return value_of_secret_key(text, word);
    };
    (!span.is_empty()).then_some(Secret { span, quote: "" })
}

fn is_token(word: &str) -> bool {
    let is_jwt = || word.starts_with("eyJ") && word.len() >= 30 && word.contains('.');
    word.len() >= 15
        && (TOKEN_SHAPES.iter().any(|(start, shortest)| word.starts_with(start) && word.len() >= *shortest) || is_jwt())
}

fn value_of_secret_key(text: &str, key: Range<usize>) -> Option<Secret<'_>> {
    let bytes = text.as_bytes();
    let name = &text[key.clone()];
    let key_quote = quote_at(text, key.end);
    let separator = run_end(bytes, key.end + key_quote.len(), |byte| byte == b' ');
    let start = match bytes.get(separator)? {
        b':' if is_secret_key(name) || name == "value" && follows_secret_name(text, key.start, key_quote) => {
            separator + 1
        }
        b',' if !key_quote.is_empty() && is_secret_flag(name) && !is_flag_at(text, separator + 1) => separator + 1,
        b'=' if is_secret_key(name) || is_secret_parameter(name) => separator + 1,
        _ if name.starts_with("--") && key_quote.is_empty() && is_secret_key(name) => separator,
        _ => return None,
    };
    let start = run_end(bytes, start, |byte| byte == b' ');
    let quote = quote_at(text, start);
    let (span, quote) = if !quote.is_empty() {
        // After a bare key, this quote may close the string that the key stands in.
        let closes = key_quote.is_empty() && matches!(bytes.get(start + quote.len()), Some(b',' | b'}' | b']' | b':'));
        (Some(start + quote.len()..closing_quote(bytes, start + quote.len(), quote)).filter(|_| !closes)?, "")
    } else if !key_quote.is_empty() {
        (start..bare_json_end(text, start)?, key_quote)
    } else {
        let is_header = ["authorization", "cookie"].iter().any(|header| ends_with_letters(name, header));
        let ends_value = |byte: u8| b"\"'\\\r\n".contains(&byte) || !is_header && b" \t&,;".contains(&byte);
        (start..run_end(bytes, start, |byte| !ends_value(byte)), "")
    };
    (!span.is_empty()).then_some(Secret { span, quote })
}

/// As the `value` does in `{"name": "API_KEY", "value": "x"}`, the usual form of a list of variables or headers.
fn follows_secret_name(text: &str, key: usize, quote: &str) -> bool {
    let before = text[..key].strip_suffix(quote).and_then(|rest| rest.trim_end().strip_suffix(','));
    let name = before
        .and_then(|rest| rest.strip_suffix(quote)?.rsplit(|c: char| !c.is_ascii() || !is_word_byte(c as u8)).next());
    !quote.is_empty() && name.is_some_and(is_secret_key)
}

/// Whether the next element of a JSON list is a flag too.
fn is_flag_at(text: &str, at: usize) -> bool {
    text[at..].trim_start_matches([' ', '\\', '"', '\'']).starts_with("--")
}

/// A quote with the backslashes that escape it, or nothing.
fn quote_at(text: &str, at: usize) -> &str {
    let quote = run_end(text.as_bytes(), at, |byte| byte == b'\\');
    if matches!(text.as_bytes().get(quote), Some(b'"' | b'\'')) { &text[at..=quote] } else { "" }
}

/// Where a value opened by `quote` ends. Each level of nesting doubles the backslashes of an inner quote.
fn closing_quote(bytes: &[u8], start: usize, quote: &str) -> usize {
    let (level, mark) = (quote.len(), quote.as_bytes()[quote.len() - 1]);
    for at in memchr::memchr2_iter(mark, b'"', &bytes[start..]).map(|found| start + found) {
        let backslashes = bytes[start..at].iter().rev().take_while(|byte| **byte == b'\\').count();
        if backslashes % (2 * level) < level {
            return at - backslashes % (2 * level);
        }
    }
    bytes.len()
}

/// The end of an object, an array or a number. `None` for `true`, `false` and `null`, which hide nothing.
fn bare_json_end(text: &str, start: usize) -> Option<usize> {
    let bytes = text.as_bytes();
    if !matches!(bytes.get(start)?, b'{' | b'[') {
        return bytes[start].is_ascii_digit().then(|| run_end(bytes, start, is_word_byte));
    }
    let (mut depth, mut at) = (0_usize, start);
    while at < bytes.len() {
        match (bytes[at], quote_at(text, at)) {
            (b'{' | b'[', _) => depth += 1,
            (b'}' | b']', _) if depth == 1 => return Some(at + 1),
            (b'}' | b']', _) => depth -= 1,
            (_, "") => {}
            (_, quote) => at = closing_quote(bytes, at + quote.len(), quote) + quote.len() - 1,
        }
        at += 1;
    }
    Some(bytes.len())
}

pub fn is_secret_key(key: &str) -> bool {
    let last = key.bytes().rfind(u8::is_ascii_alphabetic).map(|letter| letter.to_ascii_lowercase());
    let is_ending = |ending: &&str| ending.bytes().next_back() == last && ends_with_letters(key, ending);
    let ends_in = |endings: &[&str]| endings.iter().any(is_ending);
    ends_in(SECRET_KEY_ENDINGS) && !ends_in(HARMLESS_KEY_ENDINGS) || key.ends_with("_KEY")
}

fn is_secret_flag(word: &str) -> bool {
    word.strip_prefix("--")
        .is_some_and(|flag| !flag.contains('=') && (is_secret_key(flag) || is_secret_parameter(flag)))
}

fn is_secret_parameter(name: &str) -> bool {
    let last_part = name.rsplit(['_', '-', '.']).next().unwrap_or(name);
    SECRET_PARAMETERS.iter().any(|secret| last_part.eq_ignore_ascii_case(secret))
}

fn ends_with_letters(key: &str, ending: &str) -> bool {
    let mut letters = key.bytes().rev().filter(u8::is_ascii_alphabetic);
    ending.bytes().rev().all(|wanted| letters.next().is_some_and(|letter| letter.to_ascii_lowercase() == wanted))
}

fn is_word_byte(byte: u8) -> bool {
    const IS_WORD_BYTE: [bool; 256] = {
        let (mut table, mut byte) = ([false; 256], 0_u8);
        while byte.is_ascii() {
            table[byte as usize] = byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-' | b'.');
            byte += 1;
        }
        table
    };
    IS_WORD_BYTE[usize::from(byte)]
}

fn run_end(bytes: &[u8], start: usize, belongs: impl Fn(u8) -> bool) -> usize {
    start + bytes.get(start..).unwrap_or_default().iter().take_while(|byte| belongs(**byte)).count()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn secrets_are_masked_wherever_they_stand() {
        let cases = [
            (r#"{"api_key":"a\"b","n":1}"#, r#"{"api_key":"[redacted]","n":1}"#),
            (r#"{"auth": {"user":"x}"},"n":1}"#, r#"{"auth": "[redacted]","n":1}"#),
            (r#"{"text":"{\"Password\":\"p w\"}"}"#, r#"{"text":"{\"Password\":\"[redacted]\"}"}"#),
            ("https://h.test/x?key=abc&page=2", "https://h.test/x?key=[redacted]&page=2"),
            ("postgres://app:pw@db.test/x", "postgres://app:[redacted]@db.test/x"),
            ("Authorization: Basic dXNlcg==\nHost: h", "Authorization: [redacted]\nHost: h"),
            ("sent Bearer abc.123 twice", "sent Bearer [redacted] twice"),
            ("STRIPE_KEY=abc run --token xyz now", "STRIPE_KEY=[redacted] run --token [redacted] now"),
            (r#"["--token", "x","--auth","--dry"]"#, r#"["--token", "[redacted]","--auth","--dry"]"#),
            (r#"{"name":"API_KEY", "value":"x"}"#, r#"{"name":"API_KEY", "value":"[redacted]"}"#),
            ("{'secret': 'x'}", "{'secret': '[redacted]'}"),
            (r"a\n-----BEGIN RSA PRIVATE KEY-----\nMII\n-----END", r"a\n[redacted]-----END"),
            ("eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.c2ln", "[redacted]"),
            ("https://hooks.slack.com/services/T0/B0/x1", "https://hooks.slack.com/[redacted]"),
            (r#"{"token":"cut off"#, r#"{"token":"[redacted]"#),
        ];
        for (raw, masked) in cases {
            assert_eq!(redact(raw), masked);
        }
    }

    #[test]
    fn every_token_shape_is_masked() {
        for (start, shortest) in TOKEN_SHAPES {
            let token = format!("{start}{}", "x".repeat(shortest - start.len()));
            assert_eq!(redact(&format!(r"use\n{token}, ok")), r"use\n[redacted], ok");
        }
    }

    #[test]
    fn everyday_text_is_left_alone() {
        let cases = [
            r#"{"max_tokens":5,"key":"home","nextPageToken":"p2","auth":null}"#,
            r#"{"name":"colour","value":"red"}"#,
            "the bearer token expired",
            "task-management-for-everyone",
            "https://h.test/a@b",
        ];
        for text in cases {
            assert_eq!(redact(text), text);
        }
    }

    #[test]
    fn a_flag_hides_the_word_after_it() {
        let words = ["agent", "--api-key", "abc", "--password=x", "task"].map(String::from);
        assert_eq!(redact_command(&words), ["agent", "--api-key", MASK, "--password=[redacted]", "task"]);
    }

    proptest! {
        #[test]
        fn nested_secrets_go_and_json_stays_valid(noise in r#"[a "\\{}\[\]:,é\n]{0,12}"#, depth in 0..3) {
            let mut value = json!({"before": noise, "client_secret": format!("{noise}HIDDEN{noise}"), "credentials": [noise, "HIDDEN"], "after": "SHOWN"});
            for _ in 0..depth {
                value = json!({"text": value.to_string()});
            }
            let raw = value.to_string();
            let masked = redact(&raw);
            prop_assert!(!masked.contains("HIDDEN") && masked.contains("SHOWN"), "{masked}");
            prop_assert!(serde_json::from_str::<Value>(&masked).is_ok(), "{masked}");
        }

        #[test]
        fn odd_text_never_panics_and_keeps_its_start(text in r#"(token|bearer|://|[=:"'\\ @{\[é1x]){0,12}"#) {
            let masked = redact(&text);
            prop_assert!(text.starts_with(masked.split(['[', '"', '\'', '\\']).next().unwrap()));
        }
    }
}

//! Finds secrets that need no label: well-known tokens, private keys, and passwords in addresses.

use std::ops::Range;

use super::value::{self, is_word_byte, run_end, run_start};

pub const TRIGGERS: &[&str] = &[
    "://",
    ":\\/",
    ":\\\\",
    "@tcp",
    "@unix",
    "thin:",
    "eyJ",
    "-BEGIN",
    "hooks.slack.com",
    "discord.com/api",
    "telegram.org/bot",
];

/// Hosts, each with the start of the paths whose rest is a secret.
const SECRET_PATHS: [(&str, &str); 3] =
    [("hooks.slack.com", "/"), ("discord.com", "/api/webhooks/"), ("api.telegram.org", "/bot")];

pub const SHORTEST_TOKEN: usize = 15;

/// How a token starts, and its shortest length.
#[rustfmt::skip]
pub const TOKENS: &[(&str, usize)] = &[
    // Model providers
    ("sk-", 20), ("hf_", 30), ("gsk_", 40), ("xai-", 60), ("pplx-", 40), ("r8_", 40), ("nvapi-", 40), ("tvly-", 30),
    // Code hosts and package registries
    ("ghp_", 20), ("gho_", 20), ("ghu_", 20), ("ghs_", 20), ("ghr_", 20), ("github_pat_", 24), ("glpat-", 20),
    ("glrt-", 20), ("gldt-", 20), ("glptt-", 20), ("npm_", 36), ("pypi-", 40), ("rubygems_", 50), ("dckr_pat_", 30),
    // Clouds and their tools
    ("AKIA", 20), ("ASIA", 20), ("AIza", 30), ("ya29.", 20), ("GOCSPX-", 30), ("dop_v1_", 60), ("doo_v1_", 60),
    ("hvs.", 28), ("hvb.", 28), ("tskey-", 30), ("sbp_", 40), ("sb_secret_", 30), ("pscale_", 40), ("dp.st.", 40),
    ("glsa_", 40), ("glc_", 36), ("sntrys_", 40), ("sntryu_", 40), ("NRAK-", 30), ("AGE-SECRET-KEY-1", 70),
    // Payments and shops
    ("sk_live_", 16), ("sk_test_", 16), ("rk_live_", 16), ("rk_test_", 16), ("whsec_", 16), ("shpat_", 36),
    ("shpss_", 36), ("sq0atp-", 28), ("sq0csp-", 40),
    // Messages and documents
    ("xoxb-", 15), ("xoxp-", 15), ("xoxa-", 15), ("xoxs-", 15), ("xoxc-", 15), ("xoxe-", 15), ("xapp-", 15), ("SG.", 40),
    ("xkeysib-", 60), ("figd_", 20), ("ntn_", 30), ("lin_api_", 20), ("ATATT3", 60), ("PMAK-", 50),
];

/// The secret that a word is, starts or ends.
pub fn secret_at(text: &str, word: Range<usize>) -> Option<Range<usize>> {
    let (name, after) = (&text[word.clone()], &text[word.end..]);
    let span = if is_token(name) {
        word
    } else if name.ends_with("-----BEGIN") && value::after(text, word.end).lines().next()?.contains("PRIVATE KEY") {
        word.start..word.end + after.find("-----END").unwrap_or(after.len())
    } else if name.eq_ignore_ascii_case("bearer") && after.starts_with(' ') {
        let token = word.end + 1..run_end(text, word.end + 1, |byte| is_word_byte(byte) || b"+/=~".contains(&byte));
        // A plain word after it is prose, as in "bearer tokens".
        let is_plain = text[token.clone()].bytes().all(|byte| byte.is_ascii_alphabetic() || byte == b'.');
        (token.len() >= 16 || !is_plain).then_some(token)?
    } else if after.starts_with("://") {
        password_in_url(text, word.end + 3)?
    } else if after.starts_with("@tcp(") || after.starts_with("@unix(") {
        // Go's `user:password@tcp(host)`.
        let login = run_start(text, word.end, |byte| !b" \t\r\n\"'=(".contains(&byte));
        login + text[login..word.end].find(':')? + 1..word.end
    } else if name == "thin" && after.starts_with(':') {
        // Oracle's `jdbc:oracle:thin:user/password@host`.
        let (login, _) = value::after(text, word.end).split_once('@')?;
        word.end + login.find('/').filter(|_| !login.contains(' '))? + 1..word.end + login.len()
    } else {
        let (_, path) = SECRET_PATHS.iter().find(|(host, path)| name == *host && after.starts_with(path))?;
        word.end + path.len()..run_end(text, word.end, |byte| is_word_byte(byte) || b"/:".contains(&byte))
    };
    (!span.is_empty()).then_some(span)
}

fn is_token(word: &str) -> bool {
    let is_jwt = || word.starts_with("eyJ") && word.len() >= 30 && word.contains('.');
    word.len() >= SHORTEST_TOKEN
        && (TOKENS.iter().any(|(start, shortest)| word.len() >= *shortest && word.starts_with(start)) || is_jwt())
}

/// Whether the authority that these bytes start with has a colon or an `@`, or an escape that may stand for one.
pub fn may_have_login(authority: &[u8]) -> bool {
    authority
        .iter()
        .find(|byte| matches!(byte, b':' | b'@' | b'\\' | b'/' | b' '))
        .is_some_and(|it| !b"/ ".contains(it))
}

/// The password in the authority at `start`, or a user's name that stands alone, which is often a token.
fn password_in_url(text: &str, start: usize) -> Option<Range<usize>> {
    let is_in_url = |byte: u8| !b"\"\\".contains(&byte) && !byte.is_ascii_whitespace();
    let authority = &text[start..run_end(text, start, |byte| is_in_url(byte) && !b"/?#".contains(&byte))];
    if let Some((login, _)) = authority.rsplit_once('@') {
        return Some(start + login.find(':').map_or(0, |colon| colon + 1)..start + login.len());
    }
    // What follows the colon is no port. It is a password that has a slash in it, or that was cut off.
    let (user, rest) = authority.split_once(':').filter(|(user, _)| !user.starts_with('['))?;
    let port = &rest[..run_end(rest, 0, |byte| byte.is_ascii_alphanumeric())];
    if port.bytes().all(|byte| byte.is_ascii_digit()) || port.eq_ignore_ascii_case("port") {
        return None;
    }
    let start = start + user.len() + 1;
    let nearby = value::after(text, start);
    let url = &nearby[..run_end(nearby, 0, is_in_url)];
    let is_cut = start + rest.len() == text.len() || rest.ends_with('…') || rest.ends_with("...");
    Some(start..start + url.rfind('@').or(is_cut.then_some(rest.len()))?)
}

//! Text from servers, providers and people.

use serde_json::json;

use super::{strict, two_parts};
use crate::domain::event::{Link, Without};
use crate::domain::id::{SessionId, TenantId};
use crate::domain::state::session::Session;
use crate::domain::text::printable;
use crate::domain::time::Time;
use crate::domain::view::filter::Filter;
use crate::domain::view::summary::{Outside, Summary};
use crate::host::{Input, Restart};
use crate::wire::classify::{classify, error_words};
use crate::wire::json::Json;
use crate::wire::package::Package;
use crate::wire::rate_headers::RateHeaders;
use crate::wire::{backoff, encoding, excerpt, redact, verdict};

const SECRET: &str = "Zq7Zq7Zq7Zq7Zq7Zq7Zq7Zq7";

/// The text, with secrets under a key, of a known shape, in a record and among a command's arguments.
fn planted(text: &str) -> String {
    let text = text.replace("Zq7", "");
    let secret = format!("{text}{SECRET}");
    let planted = json!({
        "before": text,
        "api_key": secret,
        "note": format!("{text}\n sk-{SECRET}"),
        "pair": {"value": secret, "about": text, "name": "DB_PASSWORD"},
        "argv": ["mysql", format!("-p{SECRET}{text}")],
    });
    planted.to_string()
}

/// No text around a secret keeps it from being masked, in JSON or in JSON inside a string.
pub fn redaction(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    redact::redact(&text);
    let plain = planted(&text);
    for raw in [json!({"text": plain}).to_string(), plain] {
        let masked = redact::redact(&raw);
        assert!(!masked.contains(SECRET), "{masked}");
    }
}

/// An excerpt is short, is JSON if its payload was, and gives no secret away by where it is cut.
pub fn excerpts(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    assert!(excerpt::of_text(&text).len() <= excerpt::MAX_BYTES + '…'.len_utf8());
    excerpt::shorten(Json::unchecked(bytes));
    if let Some(value) = strict(bytes) {
        let long = json!({"first": value, "text": text.repeat(1 + 2_000 / text.len()), "last": value}).to_string();
        let short = excerpt::shorten(Json::unchecked(long.as_bytes()));
        assert!(serde_json::from_str::<serde::de::IgnoredAny>(&short).is_ok(), "{short}");
    }
    let raw = planted(&text);
    let short = excerpt::shorten(Json::unchecked(raw.as_bytes()));
    assert!(!excerpt::of_text(&short).contains(SECRET), "{short}");
}

/// Whatever its body, a throttled request is never classed as corruption, which would get a healthy session killed.
pub fn errors(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    assert!(!classify(Some(429), &text).is_corruption());
    assert!(error_words(&text).len() <= text.len());
    backoff::retry_after(&text);
}

/// An answer without the word "pass" is never read as a pass.
pub fn verdict(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    let has_passed = verdict::read(&text).0 == crate::domain::event::reviews::Ruling::Pass;
    assert!(!has_passed || text.to_lowercase().contains("pass") || text.contains("\\u"));
}

/// Lines of `name: value`. The case of a name makes no difference.
pub fn rate_headers(bytes: &[u8]) {
    let (text, now) = (String::from_utf8_lossy(bytes), Time(1_800_000_000_000));
    let headers = || text.lines().filter_map(|line| line.split_once(':'));
    let shouted: Vec<_> = headers().map(|(name, value)| (name.to_ascii_uppercase(), value)).collect();
    let read = RateHeaders::read(headers(), now);
    assert_eq!(RateHeaders::read(shouted.iter().map(|(name, value)| (name.as_str(), *value)), now), read);
    read.headroom.inspect(|headroom| _ = (headroom.is_low(), headroom.expires_at(), headroom.to_string()));
}

/// Text reads the same in every encoding that has a byte-order mark.
pub fn encodings(bytes: &[u8]) {
    let text = encoding::decode(bytes);
    assert!(!text.contains('\r'));
    let marked = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let utf16 = |order: fn(u16) -> [u8; 2]| marked.encode_utf16().flat_map(order).collect::<Vec<u8>>();
    for file in [utf16(u16::to_le_bytes), utf16(u16::to_be_bytes), marked.clone().into_bytes()] {
        assert_eq!(encoding::decode(&file), text);
    }
}

/// What was understood of a half-typed filter is a filter, and chooses the same rows.
pub fn filter(bytes: &[u8]) {
    let row = Summary::new("nightly".parse().unwrap(), &Session::default(), &Outside::default());
    let (start, _) = Filter::parse_start::<Summary>(&String::from_utf8_lossy(bytes));
    let again = Filter::parse::<Summary>(start.text()).unwrap();
    assert_eq!(again.passes(&row, Time(0)), start.passes(&row, Time(0)));
}

/// Outside text cannot drive a terminal, or lead an id out of its folder.
pub fn outside_text(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    let clean = printable(&text);
    assert!(!clean.contains(char::is_control) && printable(&clean) == clean);
    SessionId::derived(&text, "-1").as_str().parse::<SessionId>().unwrap();
    if text.parse::<TenantId>().is_ok() || text.parse::<SessionId>().is_ok() {
        assert_eq!(std::path::Path::new(&*text).file_name().unwrap(), &*text);
    }
    let lines = crate::console::outline(&text);
    assert!(lines.iter().enumerate().all(|(start, line)| line.end.is_none_or(|end| start <= end && end < lines.len())));
}

/// Words, one to a line. A package is named by one of them, and a restart always carries its brief.
pub fn command_line(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    let words: Vec<String> = text.lines().map(str::to_owned).collect();
    assert_eq!(redact::redact_command(&words).len(), words.len());
    assert!(Package::of(&words).is_none_or(|package| text.contains(&package.name)));

    let command: Vec<std::ffi::OsString> = words.into_iter().map(Into::into).collect();
    // A restart reads the files that its command names, and must find none.
    if crate::host::of_command(&command).is_none() || text.contains('/') || text.contains("..") {
        return;
    }
    let nowhere = std::path::Path::new("/dev/null");
    let link = Link { host: "codex".into(), conversation: "c".parse().unwrap(), home: nowhere.into(), since: Time(0) };
    let restart = Restart {
        brief: SECRET,
        brief_file: "brief.txt".as_ref(),
        without: Some(&Without::Mcp),
        image_tools: &[],
        input: Input::Task,
        directory: nowhere,
        link: Some(&link),
    };
    if let Ok(prepared) = restart.prepare(&command) {
        let has = |part| prepared.command.iter().any(|word| word.to_string_lossy().contains(part));
        assert!(prepared.takes_brief_on_stdin || has("brief.txt"));
        assert!(!has(SECRET) || text.contains(SECRET));
    }
}

/// A cache's pattern, then a name. A name that lacks the tenant's id is never the tenant's.
pub fn purge_pattern(bytes: &[u8]) {
    let (pattern, name) = two_parts(bytes);
    let pattern = String::from_utf8_lossy(pattern);
    if pattern.contains(crate::config::TENANT_PLACEHOLDER) && crate::action::claims_key(&pattern, "acme", name) {
        assert!(memchr::memmem::find(name, b"acme").is_some());
    }
}

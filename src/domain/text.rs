//! Formats text for people: outside text made safe for a terminal, and figures in short units.

use std::borrow::Cow;
use std::sync::LazyLock;
use std::time::Duration;

use regex::{Captures, Regex};

/// The text as one line that cannot move the cursor, change colours or reorder the text around it.
pub fn printable(text: &str) -> Cow<'_, str> {
    if !text.chars().any(is_hazard) {
        return Cow::Borrowed(text);
    }
    let mut clean = String::with_capacity(text.len());
    let mut chars = text.chars();
    while let Some(c) = chars.next() {
        match c {
            '\x1b' => skip_escape_sequence(&mut chars),
            '\n' | '\r' | '\t' | '\u{2028}' | '\u{2029}' => clean.push(' '),
            c if is_hazard(c) => {}
            c => clean.push(c),
        }
    }
    Cow::Owned(clean)
}

fn is_hazard(c: char) -> bool {
    let reorders_or_breaks =
        matches!(c, '\u{061c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    c.is_control() || reorders_or_breaks
}

fn skip_escape_sequence(chars: &mut std::str::Chars<'_>) {
    let rest = chars.as_str();
    let end = match rest.chars().next() {
        Some('[') => rest[1..].find(|c| ('\x40'..='\x7e').contains(&c)).map(|at| at + 2),
        // A string sequence ends at BEL, or at the ESC that starts its terminator.
        Some(']' | 'P' | 'X' | '^' | '_') => rest.find(['\x07', '\x1b']),
        Some(c) if c.is_ascii_graphic() => Some(1),
        _ => None,
    };
    // An unfinished sequence loses only its ESC, so it cannot hide the text after it.
    *chars = rest[end.unwrap_or(0)..].chars();
}

/// At most `max_bytes` of the text, cut between characters.
pub fn prefix(text: &str, max_bytes: usize) -> &str {
    &text[..text.floor_char_boundary(max_bytes)]
}

/// As `prefix`, with a mark where it was cut.
pub fn shortened(text: &str, max_bytes: usize) -> String {
    format!("{}{}", prefix(text, max_bytes), if text.len() > max_bytes { "…" } else { "" })
}

/// JSON with its escaped letters written out, so that `Stra\u00dfe` reads `Straße`. Other escapes stay.
pub fn with_plain_letters(json: &str) -> Cow<'_, str> {
    static ESCAPES: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\\\\|(?:\\u[0-9a-fA-F]{4})+").expect("a valid pattern"));
    if !json.contains("\\u") {
        return Cow::Borrowed(json);
    }
    ESCAPES.replace_all(json, |found: &Captures| {
        let letters = serde_json::from_str::<String>(&format!("\"{}\"", &found[0])).ok();
        letters.filter(|it| it.chars().all(|c| !c.is_ascii())).unwrap_or_else(|| found[0].to_owned())
    })
}

pub fn count(amount: u64, noun: &str) -> String {
    let ending = match amount {
        1 => "",
        _ if noun.ends_with('s') => "es",
        _ => "s",
    };
    format!("{amount} {noun}{ending}")
}

/// A size in decimal units, in which the model APIs state their limits.
pub fn bytes(size: u64) -> String {
    match size {
        0..1_000 => format!("{size} B"),
        1_000..999_500 => format!("{:.0} KB", size as f64 / 1e3),
        999_500..999_950_000 => format!("{:.1} MB", size as f64 / 1e6),
        _ => format!("{:.1} GB", size as f64 / 1e9),
    }
}

pub fn duration(span: Duration) -> String {
    let seconds = span.as_secs();
    match span.as_micros() {
        micros @ 0..1_000 => format!("0.{} ms", (micros / 100).max(1)),
        1_000..1_000_000 => format!("{} ms", span.as_millis()),
        _ if seconds < 10 && span.subsec_millis() >= 100 => format!("{seconds}.{} s", span.subsec_millis() / 100),
        _ if seconds < 120 => format!("{seconds} s"),
        _ if seconds < 2 * 3600 => format!("{} min", seconds / 60),
        _ if seconds < 48 * 3600 => format!("{} h", seconds / 3600),
        _ => format!("{} d", seconds / 86_400),
    }
}

/// The candidate that a typo most likely meant, whatever the letter case. `None` if none is near.
pub fn nearest<'a>(typed: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    const MIN_SIMILARITY: f64 = 0.8;
    let typed = typed.to_lowercase();
    let scored = candidates.into_iter().map(|name| (strsim::jaro_winkler(&typed, &name.to_lowercase()), name));
    scored.filter(|(score, _)| *score > MIN_SIMILARITY).max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, name)| name)
}

/// What to say after an unknown name: the nearest of the valid ones, or else all of them if they are few.
pub fn suggestion<'a>(typed: &str, valid: impl IntoIterator<Item = &'a str>) -> String {
    const MAX_LISTED: usize = 16;
    let valid: Vec<&str> = valid.into_iter().collect();
    match nearest(typed, valid.iter().copied()) {
        Some(name) => format!("did you mean `{name}`?"),
        None if (1..=MAX_LISTED).contains(&valid.len()) => format!("use one of {}", valid.join(", ")),
        None => "no valid name is like it, so remove it or look it up in the manual".to_owned(),
    }
}

/// Names the first character of a TOML line that looks like plain text but is not: an invisible one or a curly quote.
/// Such characters do no harm in a string or a comment, so those are skipped.
pub fn lookalike_in_toml(line: &str) -> Option<String> {
    let mut quote = None;
    let is_bare = |c: &char| {
        match quote {
            Some(open) if open == *c => quote = None,
            None if matches!(c, '"' | '\'') => quote = Some(*c),
            _ => {}
        }
        quote.is_none()
    };
    line.chars().filter(is_bare).take_while(|c| *c != '#').find_map(lookalike)
}

/// Names a character that is invisible or looks like a plain quote, and says what to do about it.
pub fn lookalike(c: char) -> Option<String> {
    let (what, fix) = match c {
        '\u{a0}' | '\u{202f}' => ("a no-break space", "replace it with a plain space"),
        '\u{ad}' | '\u{200b}'..='\u{200f}' | '\u{2060}' | '\u{feff}' => ("an invisible character", "delete it"),
        '\u{2018}'..='\u{201e}' => ("a curly quote", "replace it with a straight one"),
        _ if c.is_whitespace() && !c.is_ascii() => ("an unusual space", "replace it with a plain space"),
        _ => return None,
    };
    Some(format!("this line has {what} (U+{:04X}); {fix}", u32::from(c)))
}

/// The words as in "a, b and c".
pub fn and_list(words: &[&str]) -> String {
    match words {
        [rest @ .., last] if !rest.is_empty() => format!("{} and {last}", rest.join(", ")),
        _ => words.concat(),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn escape_sequences_vanish_and_their_neighbours_stay() {
        let cases = [
            ("a\x1b[2J\x1b[1;31mb", "ab"),
            ("a\x1b]0;title\x07b", "ab"),
            ("a\x1b]52;c;eA==\x1b\\b", "ab"),
            ("a\x1b]unfinished", "a]unfinished"),
            ("a\r\nb\u{9b}c\u{202e}d", "a  bcd"),
            ("日本語 stays", "日本語 stays"),
        ];
        for (raw, clean) in cases {
            assert_eq!(printable(raw), clean);
        }
    }

    #[test]
    fn only_escaped_letters_are_written_out() {
        let raw = r#"{"q":"Stra\u00dfe \ud83d\ude00 \u0022 \\u00df \ud83d \n"}"#;
        assert_eq!(with_plain_letters(raw), r#"{"q":"Straße 😀 \u0022 \\u00df \ud83d \n"}"#);
    }

    #[test]
    fn figures_use_short_units() {
        assert_eq!([999, 88_000, 999_900].map(bytes), ["999 B", "88 KB", "1.0 MB"]);
        let spans = [412, 1_300, 19_000, 300_000].map(|ms| duration(Duration::from_millis(ms)));
        assert_eq!(spans, ["412 ms", "1.3 s", "19 s", "5 min"]);
    }

    proptest! {
        #[test]
        fn no_control_character_survives(raw in "[\\x00-\\x1f\\x1b\\[\\]a-c;0-9\\x7f-\\x9fé]{0,40}") {
            prop_assert!(!printable(&raw).chars().any(char::is_control));
        }
    }
}

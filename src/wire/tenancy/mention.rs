//! Finds a tenant's id in free text.

use std::borrow::Cow;

use unicode_normalization::char::is_combining_mark;
use unicode_normalization::{UnicodeNormalization as _, is_nfc};
use unicode_segmentation::UnicodeSegmentation as _;

/// How often text may have been escaped, as in a URL in JSON in JSON.
const MAX_ESCAPE_DEPTH: usize = 4;
/// The most bytes that one character takes, however it is escaped.
const MAX_ESCAPED_CHAR_BYTES: usize = 48;

/// Whether the id stands whole in the text: `client_a` is not in `client_ab` or `old-client_a`.
pub fn mentions(text: &[u8], id: &str) -> bool {
    stands_whole(text, id, first_char)
}

/// Like `mentions`, but also through the escapes of JSON, YAML and TOML, percent-encoding and Unicode normalisation.
pub fn names(text: &[u8], id: &str) -> bool {
    let composed = composed(id.as_bytes()).map_or(Cow::Borrowed(id), Cow::Owned);
    let mut spellings = vec![Cow::Borrowed(id), Cow::Borrowed(&*composed)];
    // A query string has `+` for a space, and single-quoted YAML doubles an apostrophe.
    for (plain, written) in [(' ', "+"), ('\'', "''")] {
        spellings.extend(id.contains(plain).then(|| composed.replace(plain, written).into()));
    }
    spellings.dedup();
    let is_in = |text: &[u8]| spellings.iter().any(|id| stands_whole(text, id, first_unescaped_char));
    // Every depth is searched, since a backslash may be no escape, as in `C:\tenant_a`.
    readings(text).any(|text| is_in(&text) || self::composed(&text).is_some_and(|text| is_in(text.as_bytes())))
}

fn stands_whole(text: &[u8], id: &str, next_char: fn(&[u8]) -> Option<char>) -> bool {
    let (Some(first), Some(last)) = (id.chars().next(), id.chars().next_back()) else { return false };
    memchr::memmem::find_iter(text, id).any(|at| {
        let follows_escape = matches!(text[..at], [.., b'\\', b'n' | b't' | b'r']);
        (follows_escape || !last_char(&text[..at]).is_some_and(|before| extends(first, before)))
            && !next_char(&text[at + id.len()..]).is_some_and(|after| extends(last, after))
    })
}

/// Whether `neighbour` makes a longer id of one that starts or ends with `edge`.
fn extends(edge: char, neighbour: char) -> bool {
    // Chinese, Japanese and Thai put no space around a Latin word, so a change of script is a boundary.
    let is_unspaced = |c: char| !c.is_ascii() && format!("a{c}").split_word_bounds().count() > 1;
    // A variation selector counts as a mark, but belongs to the emoji before it.
    let is_accent = is_combining_mark(neighbour) && !matches!(neighbour, '\u{fe00}'..='\u{fe0f}');
    matches!(neighbour, '_' | '-')
        || is_accent
        || neighbour.is_alphanumeric() && is_unspaced(neighbour) == is_unspaced(edge)
}

fn first_char(text: &[u8]) -> Option<char> {
    String::from_utf8_lossy(&text[..text.len().min(4)]).chars().next()
}

fn last_char(text: &[u8]) -> Option<char> {
    String::from_utf8_lossy(&text[text.len().saturating_sub(4)..]).chars().next_back()
}

fn first_unescaped_char(text: &[u8]) -> Option<char> {
    first_char(&readings(&text[..text.len().min(MAX_ESCAPED_CHAR_BYTES)]).last()?)
}

/// The text in Unicode's composed form, if that differs.
fn composed(text: &[u8]) -> Option<String> {
    let text = (!text.is_ascii()).then(|| String::from_utf8_lossy(text))?;
    (!is_nfc(&text)).then(|| text.nfc().collect())
}

/// The text as it is, then with one more level of escapes undone each time.
fn readings(text: &[u8]) -> impl Iterator<Item = Cow<'_, [u8]>> {
    std::iter::successors(Some(Cow::Borrowed(text)), |text| unescaped(text).map(Cow::Owned)).take(MAX_ESCAPE_DEPTH + 1)
}

/// Undoes one level of escapes. `None` if there are none.
fn unescaped(text: &[u8]) -> Option<Vec<u8>> {
    let (mut plain, mut copied) = (Vec::new(), 0);
    for at in memchr::memchr2_iter(b'\\', b'%', text) {
        if at < copied {
            continue;
        }
        let rest = &text[at + 1..];
        let mut buffer = [0; 4];
        let decoded = match text[at] {
            b'%' => hex(rest, 2).map(|byte| {
                buffer[0] = byte as u8;
                (1, 2)
            }),
            _ => backslash_escape(rest).map(|(c, length)| (c.map_or(0, |c| c.encode_utf8(&mut buffer).len()), length)),
        };
        if let Some((size, length)) = decoded {
            plain.extend_from_slice(&text[copied..at]);
            plain.extend_from_slice(&buffer[..size]);
            copied = at + 1 + length;
        }
    }
    (copied > 0).then(|| {
        plain.extend_from_slice(&text[copied..]);
        plain
    })
}

/// What the text after a backslash stands for, and its length. An escaped line break stands for nothing.
fn backslash_escape(rest: &[u8]) -> Option<(Option<char>, usize)> {
    let code_point = |digits| Some((Some(char::from_u32(hex(&rest[1..], digits)?)?), 1 + digits));
    match *rest.first()? {
        b'x' => code_point(2),
        b'U' => code_point(8),
        b'u' => code_point(4).or_else(|| {
            let pair = [hex(&rest[1..], 4)?, hex(rest[5..].strip_prefix(b"\\u")?, 4)?];
            Some((Some(char::decode_utf16(pair.map(|unit| unit as u16)).next()?.ok()?), 11))
        }),
        b'\n' | b'\r' => Some((None, rest.len() - rest.trim_ascii_start().len())),
        same @ (b'\\' | b'"' | b'\'' | b'/' | b' ') => Some((Some(same.into()), 1)),
        // Control characters and YAML's special spaces, which no id holds.
        b'n' | b'r' | b't' | b'b' | b'f' | b'_' | b'N' | b'L' | b'P' => Some((Some('\n'), 1)),
        _ => None,
    }
}

fn hex(text: &[u8], digits: usize) -> Option<u32> {
    text.get(..digits)?.iter().try_fold(0, |sum, digit| Some(sum << 4 | char::from(*digit).to_digit(16)?))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn only_a_whole_id_is_a_mention() {
        let whole = ["acme", r"for\nacme.", "/c/acme.json", "“acme”", "to\u{a0}acme", "—acme…", "acmeの設定", "⚠️acme"];
        for text in whole {
            assert!(mentions(text.as_bytes(), "acme") && names(text.as_bytes(), "acme"), "{text}");
        }
        for text in ["acmes", "old-acme", "acme_eu", "acmeé", "éacme", "acme\u{301}", "acmeя", "acme٣"] {
            assert!(!mentions(text.as_bytes(), "acme") && !names(text.as_bytes(), "acme"), "{text}");
        }
        assert!(mentions(b"\x93acme\xff", "acme"));
        assert!(mentions("「東京」".as_bytes(), "東京") && !mentions("東京都".as_bytes(), "東京"));
    }

    #[test]
    fn an_id_is_named_however_it_is_written() {
        let cases = [
            ("müller", r#""m\u00FCller""#),
            ("müller", r#""{\"id\":\"m\\u00fcller\"}""#),
            ("müller", r#""m\xfcller""#),
            ("müller", r#""m\U000000fcller""#),
            ("müller", "mu\u{308}ller"),
            ("mu\u{308}ller", "müller"),
            ("müller", r"mu\u0308ller"),
            ("müller", "?next=%2Fm%25C3%25BCller%2F"),
            ("a😀", r"a\ud83d\ude00"),
            ("a😀", r"a\\ud83d\\ude00"),
            ("acme", r"\u201cacme\u201d"),
            ("acme", r"for\_acme"),
            ("acme", "\"ac\\\n   me\""),
            ("tenant_a", r"C:\tenant_a\jobs"),
            ("a & b", "?t=a+%26+b"),
            ("o'neil", "'o''neil'"),
        ];
        for (id, text) in cases {
            assert!(names(text.as_bytes(), id), "{text}");
        }
    }

    #[test]
    fn an_escape_that_continues_the_id_makes_it_another() {
        for text in [r"acme\u00e9", r"acme\\u0301", r"\u00e9acme", "acme%2Deu", "acme%C3%A9", "old%5Facme"] {
            assert!(!names(text.as_bytes(), "acme"), "{text}");
        }
    }

    proptest! {
        #[test]
        fn broken_escapes_hide_no_id(noise in r"([\\%uUx\n]|d83d|[0-9a-f]|é){0,12}") {
            let text = format!("{noise} . acme . {noise}");
            prop_assert!(names(text.as_bytes(), "acme"));
            prop_assert!(!names(text.as_bytes(), "globex"));
        }
    }
}

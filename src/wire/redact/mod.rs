//! Masks secrets in text before it is stored: values whose label says that they are secret, and well-known tokens.
//!
//! `label` says which names mark a secret. `assignment`, `record`, `command`, `table` and `sql` each find the value
//! that goes with such a name in one family of syntax. `shape` and `operand` find secrets that need no name. None knows
//! about JSON escapes: a quoted string is decoded and searched as a text of its own, so valid JSON stays valid.
//!
//! The search runs on every call. It takes linear time, and stops only at the words that `trigger` finds. It uses no
//! regular expressions, since compiling them would double the start-up time of a tap.

mod assignment;
mod command;
mod label;
mod operand;
mod record;
mod shape;
mod sql;
mod strings;
mod table;
#[cfg(test)]
mod tests;
mod trigger;
mod value;
mod words;

use std::borrow::Cow;
use std::ops::Range;

use self::label::Label;
pub use self::label::is_secret_key;
pub use self::record::{field_names_secret, is_value_key};
use self::strings::{Decoded, Pieces};
use self::value::{is_word_byte, run_end, run_start};

pub const MASK: &str = "[redacted]";
/// How many strings may lie one inside another. A deeper one that may hold a secret is masked whole.
const MAX_DEPTH: usize = 8;
/// How many times over a text may be read by readers that look far ahead. What they would read after that is masked.
const MAX_READINGS: usize = 8;

pub fn redact(text: &str) -> Cow<'_, str> {
    redact_start(text, text.len())
}

/// The first `length` bytes, masked. The rest is only searched, since what marks a secret may come after it.
pub fn redact_start(text: &str, length: usize) -> Cow<'_, str> {
    masked(&text[..text.floor_char_boundary(length)], &secrets_in(text, 0))
}

/// As [`redact_start`], for a text that continues `earlier`, where the label or the start of its secret may stand.
pub fn redact_after<'a>(earlier: &str, text: &'a str, length: usize) -> Cow<'a, str> {
    if earlier.is_empty() {
        return redact_start(text, length);
    }
    let mut secrets = secrets_in(&[earlier, text].concat(), 0);
    for Secret { span, .. } in &mut secrets {
        *span = span.start.saturating_sub(earlier.len())..span.end.saturating_sub(earlier.len());
    }
    masked(&text[..text.floor_char_boundary(length)], &merged(secrets))
}

/// Masks the secrets of a command line, where the program or an earlier word may say that a word is secret.
pub fn redact_command(words: &[String]) -> Vec<String> {
    let mut arguments = command::Arguments::default();
    let words = words.iter().map(|word| {
        let mut secrets = secrets_in(word, 0);
        secrets.extend(arguments.secret_in(word).map(|start| Secret::from(start..word.len())));
        masked(word, &merged(secrets)).into_owned()
    });
    words.collect()
}

struct Secret {
    span: Range<usize>,
    /// The quote to put around the mask, where it replaces a JSON value that was not a string.
    quote: Cow<'static, str>,
}

impl From<Range<usize>> for Secret {
    fn from(span: Range<usize>) -> Secret {
        Secret { span, quote: Cow::Borrowed("") }
    }
}

fn masked<'a>(text: &'a str, secrets: &[Secret]) -> Cow<'a, str> {
    let (mut masked, mut kept_from) = (String::new(), 0);
    for Secret { span, quote } in secrets.iter().take_while(|secret| secret.span.start < text.len()) {
        masked.extend([&text[kept_from..span.start], quote, MASK, quote]);
        kept_from = span.end.min(text.len());
    }
    if kept_from == 0 { Cow::Borrowed(text) } else { Cow::Owned(masked + &text[kept_from..]) }
}

/// Sorts the secrets, drops empty ones and joins those that overlap.
fn merged(mut secrets: Vec<Secret>) -> Vec<Secret> {
    secrets.retain(|secret| !secret.span.is_empty());
    secrets.sort_by_key(|secret| secret.span.start);
    secrets.dedup_by(|next, kept| {
        let overlaps = next.span.start <= kept.span.end;
        if overlaps {
            kept.span.end = kept.span.end.max(next.span.end);
        }
        overlaps
    });
    secrets
}

fn secrets_in(text: &str, depth: usize) -> Vec<Secret> {
    let Some(first) = trigger::find(text, 0) else { return Vec::new() };
    if depth > MAX_DEPTH {
        return vec![Secret::from(0..text.len())];
    }
    let mut search =
        Search { text, depth, secrets: Vec::new(), bytes_read: 0, may_have_records: false, may_have_table: false };
    let (mut pieces, mut decoded_to, mut next) = (Pieces::new(text), 0, Some(first));
    while let Some(at) = next {
        if search.bytes_read > MAX_READINGS * text.len() {
            search.secrets.push(Secret::from(text.floor_char_boundary(at)..text.len()));
            break;
        }
        let piece = pieces.at(at);
        // Escapes outside a string belong to one whose start was cut off, or to one in single quotes.
        if piece.span.end > decoded_to && (piece.is_string || strings::has_escapes(&text[piece.span.clone()])) {
            search.read_inside(piece.span.clone());
        }
        decoded_to = piece.span.end;
        let end = if piece.is_string { search.read_string(piece.span) } else { search.read_word(at) };
        next = trigger::find(text, end.max(at + 1));
    }
    if search.may_have_records {
        record::read(text, &mut search.secrets);
    }
    if search.may_have_table && text.contains('\n') {
        table::read(text, &mut search.secrets);
    }
    merged(search.secrets)
}

/// The search of one text. Each `read_` method that returns a position says where the search goes on.
struct Search<'a> {
    text: &'a str,
    depth: usize,
    secrets: Vec<Secret>,
    /// Counts toward `MAX_READINGS`.
    bytes_read: usize,
    /// Whether a secret's label was seen as the value of a field, as in `name: API_KEY`.
    may_have_records: bool,
    /// Whether a secret's label was seen where a column's heading may stand.
    may_have_table: bool,
}

impl Search<'_> {
    fn read_inside(&mut self, span: Range<usize>) {
        // Most strings are keys, and a short word by itself holds no secret.
        if span.len() < shape::SHORTEST_TOKEN && self.text[span.clone()].bytes().all(is_word_byte) {
            return;
        }
        let decoded = Decoded::new(self.text, span);
        self.secrets.extend(secrets_in(&decoded.text, self.depth + 1).into_iter().map(|it| decoded.in_source(it)));
    }

    /// Reads the content of a string as one word, which may be a key, a flag or a program.
    fn read_string(&mut self, content: Range<usize>) -> usize {
        self.secrets.extend(command::assignment_in_list(self.text, content.clone()));
        if content.len() > label::MAX_BYTES { content.end } else { self.read_name(content) }
    }

    fn read_word(&mut self, at: usize) -> usize {
        let word = run_start(self.text, at, is_word_byte)..run_end(self.text, at, is_word_byte);
        if let Some(span) = shape::secret_at(self.text, word.clone()) {
            return self.keep(span.into());
        }
        if word.is_empty() || word.len() > label::MAX_BYTES {
            return word.end;
        }
        self.secrets.extend(operand::piped_into(self.text, word.clone()));
        self.bytes_read += sql::read_insert(self.text, word.clone(), &mut self.secrets);
        match sql::password_after(self.text, word.clone()) {
            Some(secret) => self.keep(secret),
            None => self.read_name(label::with_previous_word(self.text, word)),
        }
    }

    fn read_name(&mut self, name: Range<usize>) -> usize {
        self.bytes_read += command::read(self.text, name.clone(), &mut self.secrets);
        let Some(label) = label::of(&self.text[name.clone()]) else { return name.end };
        self.may_have_table = self.may_have_table || table::may_be_heading(self.text, name.clone());
        if let Some(secret) = assignment::value_of(self.text, name.clone(), label) {
            return self.keep(secret);
        }
        if label != Label::Parameter && !self.may_have_records {
            self.may_have_records = record::may_be_field_value(self.text, name.start);
        }
        name.end
    }

    fn keep(&mut self, secret: Secret) -> usize {
        let end = secret.span.end;
        self.secrets.push(secret);
        end
    }
}

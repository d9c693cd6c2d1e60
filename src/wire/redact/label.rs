//! Which names say that their value is a secret. A name may be a key, a variable, a flag, a tag or a form's caption.

use std::ops::Range;

use super::value::run_start;

/// The length of the longest label.
pub const MAX_BYTES: usize = 160;

/// A label ends in one of these or of `SECRETS`, ignoring case, digits and separators.
pub const PASSWORDS: &[&str] =
    &["password", "passwd", "passphrase", "passcode", "pwd", "requirepass", "storepass", "keypass", "sshpass"];

#[rustfmt::skip]
pub const SECRETS: &[&str] = &[
    "passwords", "secret", "secrets", "token", "authorization", "auth", "bearer", "credential", "credentials", "creds",
    "cookie", "cookies", "signature", "connection string", "dsn", "jwt", "mnemonic", "seed phrase", "recovery code",
    "recovery codes", "api key", "api keys", "access key", "secret key", "private key", "signing key", "encryption key",
    "license key", "subscription key", "account key", "routing key", "master key", "auth key", "client key", "app key",
    "ssh key", "hmac key", "shared key", "admin key", "role key",
];

/// These count only as a whole part of a name, since they also end words such as `bypass` and `spin`.
pub const SHORT_SECRETS: &[&str] = &["pass", "pin", "otp", "totp", "psk", "cvv", "cvc"];

/// These count only as a whole part, and only in a query parameter, a variable or a flag.
pub const PARAMETERS: &[&str] = &["key", "sig"];

/// Names of tokens that page through results or tag progress. They are not masked, since an operator needs them.
const HARMLESS: &[&str] = &["pagetoken", "nexttoken", "progresstoken", "continuationtoken"];

/// After a secret's name, these still mean the secret itself: `password_confirmation`, `SECRET_KEY_BASE`.
#[rustfmt::skip]
const QUALIFIERS: &[&str] = &[
    "confirmation", "confirm", "again", "repeat", "retype", "verify", "new", "old", "current", "base", "value", "data",
    "string", "str", "text", "plain", "plaintext", "raw", "hash", "digest", "hex", "b", "pem", "json", "encoded",
    "encrypted", "input", "field", "textbox", "box", "header", "prod", "production", "staging", "dev", "live",
];

/// What follows one of these only says whose secret it is: `password_for_admin`.
const PREPOSITIONS: &[&str] = &["for", "of", "on", "in"];

/// A variable in capitals is secret with one of these anywhere in it, as `API_KEY_BILLING` is, unless a later part is
/// one of `PROPERTIES`.
const IN_VARIABLES: &[&str] = &["password", "passwd", "secret", "token", "api key", "private key"];

#[rustfmt::skip]
const PROPERTIES: &[&str] = &[
    "file", "path", "dir", "url", "uri", "endpoint", "host", "name", "id", "arn", "ref", "env", "var", "type", "mode",
    "method", "algorithm", "policy", "length", "len", "size", "count", "limit", "budget", "usage", "min", "max", "ttl",
    "timeout", "expiry", "expires", "expired", "expiration", "lifetime", "seconds", "minutes", "days", "enabled",
    "disabled", "required", "reset", "invalid", "missing", "error", "found", "prefix", "version", "manager", "store",
];

#[derive(Clone, Copy, PartialEq)]
pub enum Label {
    /// A password, which even a sentence may give away.
    Password,
    Secret,
    /// Also an everyday name, as `pass` is in a test report. Secret with a quoted value, and where `Parameter` is.
    Short,
    /// Secret only as a query parameter, a variable or a flag.
    Parameter,
}

pub fn of(name: &str) -> Option<Label> {
    if name.len() > MAX_BYTES {
        return None;
    }
    // Whether `rest` ends where the name's meaning does: nothing, qualifiers or a preposition come after it.
    let (mut is_end, mut is_last) = (true, true);
    let (is_variable, mut has_property) = (!name.bytes().any(|byte| byte.is_ascii_lowercase() || byte == b'.'), false);
    let mut rest = name.as_bytes();
    while let Some((before, part)) = split_last_part(rest) {
        let ends_in = |endings: &[&str]| ends_in(&rest[..before.len() + part.len()], endings);
        if is_end && ends_in(PASSWORDS) {
            return Some(Label::Password);
        } else if is_end && ends_in(SECRETS) || is_variable && !has_property && ends_in(IN_VARIABLES) {
            return (!ends_in(HARMLESS)).then_some(Label::Secret);
        } else if is_last && is_one_of(part, SHORT_SECRETS) {
            return Some(if is_variable && !before.is_empty() { Label::Secret } else { Label::Short });
        } else if is_last && is_one_of(part, PARAMETERS) {
            return Some(if part == b"KEY" && before.ends_with(b"_") { Label::Secret } else { Label::Parameter });
        } else if before.is_empty() {
            break;
        }
        // After a dot stands a file's extension, as in `secrets.json`, unless it is the `value` of a property.
        let is_extension = before.ends_with(b".") && part != b"value";
        is_end = !is_extension && (is_end && is_one_of(part, QUALIFIERS) || is_one_of(part, PREPOSITIONS));
        has_property = has_property || is_variable && is_one_of(part, PROPERTIES);
        (rest, is_last) = (before, false);
    }
    None
}

/// A word of a text, with the word before it if only the two together are a label, as `API key` is.
pub fn with_previous_word(text: &str, word: Range<usize>) -> Range<usize> {
    if !text[word.clone()].eq_ignore_ascii_case("key") || !text[..word.start].ends_with(' ') {
        return word;
    }
    let both = run_start(text, word.start - 1, |byte| byte.is_ascii_alphabetic())..word.end;
    if is_secret_key(&text[both.clone()]) { both } else { word }
}

/// Whether the name marks a secret wherever it stands.
pub fn is_secret_key(name: &str) -> bool {
    matches!(of(name), Some(Label::Password | Label::Secret))
}

/// Whether the name of a field, a column or a form's input says that the value beside it is a secret.
pub fn names_secret(name: &str) -> bool {
    of(name).is_some_and(|label| label != Label::Parameter)
}

/// Splits off the last run of letters, or the last word of `camelCase`. Returns what is before it, and the part.
fn split_last_part(name: &[u8]) -> Option<(&[u8], &[u8])> {
    let name = &name[..=name.iter().rposition(u8::is_ascii_alphabetic)?];
    let trailing = |belongs: fn(&u8) -> bool| name.len() - name.iter().rev().take_while(|byte| belongs(byte)).count();
    let start = match trailing(u8::is_ascii_lowercase) {
        start if start == name.len() => trailing(u8::is_ascii_uppercase),
        start if start > 0 && name[start - 1].is_ascii_uppercase() => start - 1,
        start => start,
    };
    Some(name.split_at(start))
}

pub fn is_one_of(word: impl AsRef<[u8]>, words: &[&str]) -> bool {
    words.iter().any(|known| word.as_ref().eq_ignore_ascii_case(known.as_bytes()))
}

/// Whether a name has one of the endings. Its last byte must be a letter.
fn ends_in(name: &[u8], endings: &[&str]) -> bool {
    let last = name.last().map(u8::to_ascii_lowercase);
    endings.iter().filter(|ending| ending.bytes().next_back() == last).any(|ending| {
        let mut letters = name.iter().rev().filter(|byte| byte.is_ascii_alphabetic());
        ending
            .bytes()
            .rev()
            .filter(|byte| *byte != b' ')
            .all(|wanted| letters.next().is_some_and(|letter| letter.to_ascii_lowercase() == wanted))
    })
}

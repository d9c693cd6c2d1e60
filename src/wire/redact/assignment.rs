//! Finds the value that comes straight after its label: in JSON, YAML, code, URLs, XML, forms and sentences.

use std::ops::Range;

use super::Secret;
use super::label::{Label, is_one_of};
use super::record::is_value_key;
use super::value::{self, Key, QUOTES, is_word_byte, next_word, run_end, run_start, skip_spaces};

/// The methods with which browser drivers type into an input.
const TYPING_METHODS: &[&str] = &[".fill", ".type", ".send_keys", ".sendKeys", ".pressSequentially", ".setValue"];
/// Commands that take a name and then its value.
const SETTERS: &[&str] = &["set", "setx", "setenv", "env"];

pub fn value_of(text: &str, name: Range<usize>, label: Label) -> Option<Secret> {
    if let Some(secret) = after_separator(text, name.clone(), label) {
        return Some(secret);
    }
    let span = match label {
        Label::Parameter => None,
        _ => in_element(text, name.clone())
            .or_else(|| in_form_part(text, name.clone()))
            .or_else(|| in_call(text, name.clone(), label))
            .or_else(|| after_space(text, name, label)),
    };
    span.map(Secret::from)
}

/// `name: x`, `"name": x`, `name=x`, `a[name] => x`, `**name:** x`, and a page snapshot's `"name" [ref=e1]: x`.
fn after_separator(text: &str, name: Range<usize>, label: Label) -> Option<Secret> {
    let is_quoted = text[name.end..].starts_with(QUOTES);
    let mut at = name.end + usize::from(is_quoted);
    let is_in_json = text[name.end..].starts_with('"');
    while is_in_json && text[at..].starts_with(" [") {
        at += value::after(text, at).find(']')? + 1;
    }
    at += ["]", "%5D", "**"].iter().find(|closer| text[at..].starts_with(**closer)).map_or(0, |closer| closer.len());
    at = if is_in_json { run_end(text, at, |byte| byte.is_ascii_whitespace()) } else { skip_spaces(text, at) };
    let rest = &text[at..];
    if rest.starts_with("%3D") {
        let end = run_end(text, at, |byte| is_word_byte(byte) || b"%+".contains(&byte));
        return Some(Secret::from(at + 3..end));
    }
    let separator = *["::", ":** ", ":=", ":", "===", "==", "=>", "="].iter().find(|it| rest.starts_with(**it))?;
    let mut after = at + separator.len();
    if separator == ":" && !is_quoted {
        after = after_type(text, after).unwrap_or(after);
    }
    let start = skip_spaces(text, after);
    let has_quotes = text[start..].starts_with(QUOTES);
    let is_secret = match (separator, label) {
        ("::", _) => false,
        ("==" | "===", _) => has_quotes && label != Label::Parameter,
        ("=", Label::Parameter) => !is_record_name(text, name.start, start),
        ("=", _) => true,
        (_, Label::Short) => has_quotes || start > after && follows_user(text, name.start),
        _ => label != Label::Parameter,
    };
    if !is_secret || !is_quoted && closes_prompt(text, name.start, start) {
        return None;
    }
    let ends_in = |header: &str| {
        name.len() >= header.len()
            && text.as_bytes()[name.end - header.len()..name.end].eq_ignore_ascii_case(header.as_bytes())
    };
    let key = Key {
        start: name.start - usize::from(is_quoted && text[..name.start].ends_with(QUOTES)),
        is_json: is_in_json && separator == ":" && !text[..at].ends_with(']'),
        takes_line: ends_in("authorization") || ends_in("cookie") || text[..at].ends_with(']') && separator == ":",
    };
    value::after_key(text, key, after)
}

/// Whether a `key=` only names another field's value, as in `<add key="Port" value="1"/>` and `Key=a,Value=b`.
fn is_record_name(text: &str, name: usize, start: usize) -> bool {
    let in_tag = || value::before(text, name).rsplit_once('<').is_some_and(|(_, tag)| !tag.contains('>'));
    let next_field = value::after(text, start).split_once(',').and_then(|(_, rest)| rest.split_once('='));
    text[name..].starts_with("key=\"") && in_tag() || next_field.is_some_and(|(key, _)| is_value_key(key))
}

/// Whether a user's name comes shortly before, as in `user: app` and then `pass: x`.
fn follows_user(text: &str, at: usize) -> bool {
    value::before(text, at).contains("user")
}

/// The position after the `=` of a declaration such as `password: str = "x"`.
fn after_type(text: &str, colon_end: usize) -> Option<usize> {
    let end = run_end(text, skip_spaces(text, colon_end), |byte| byte.is_ascii_alphabetic() || byte == b'&');
    (text[end..].starts_with(" = ") && text[end + 3..].starts_with(QUOTES)).then_some(end + 2)
}

/// Whether the quote at `start` closes a string that the label stands in, as in `input('Password: ')`.
fn closes_prompt(text: &str, name: usize, start: usize) -> bool {
    let [mark @ (b'"' | b'\''), b',' | b'}' | b']' | b')' | b' ' | b'\n', ..] = text.as_bytes()[start..] else {
        return false;
    };
    value::before(text, name).bytes().rev().take_while(|it| *it != b'\n').filter(|it| *it == mark).count() % 2 == 1
}

/// `<password>x</password>`, with any prefix, attributes and children, and a property list's
/// `<key>password</key><string>x</string>`.
fn in_element(text: &str, name: Range<usize>) -> Option<Range<usize>> {
    if let Some(rest) = text[name.end..].strip_prefix("</key>") {
        return value::element_text(text, text.len() - rest.trim_start().strip_prefix("<string>")?.len());
    }
    if !text[name.end..].starts_with(['>', ' ', '\n']) {
        return None;
    }
    let tag_start = run_start(text, name.start, |byte| is_word_byte(byte) || byte == b':');
    text[..tag_start].strip_suffix('<')?;
    let length = text[name.end..].find(['<', '>'])?;
    let start = name.end + length + 1;
    if !text[..start].ends_with('>') || text[..start].ends_with("/>") {
        return None;
    }
    // A placeholder, as in `login <password> <host>`, is never closed, and has a space or punctuation after it.
    let next_tag = text[start..].find('<').map(|found| &text[start + found..]);
    let closer = format!("</{}>", &text[tag_start..name.end]);
    let is_element = next_tag.is_some_and(|tag| tag.starts_with(&closer))
        || text[start..].starts_with(char::is_alphanumeric)
        || text[start..].trim_start_matches(['\r', '\n']).starts_with('<')
        || text[start..].starts_with(['\r', '\n']) && value::column(text, tag_start - 1).is_some();
    is_element.then(|| start..text[start..].find(&closer).map_or(text.len(), |length| start + length))
}

/// The body of a multipart form's part, from its `Content-Disposition: form-data; name="password"`.
fn in_form_part(text: &str, name: Range<usize>) -> Option<Range<usize>> {
    if !text[name.end..].starts_with(['"', ']', ';', '\r', '\n']) {
        return None;
    }
    let (header, name_start) = value::before(text, name.start).rsplit_once("; name=")?;
    if !header.ends_with("form-data") || name_start.contains('\n') {
        return None;
    }
    let headers = &text[name.end..text.floor_char_boundary(name.end + 3 * value::NEARBY_BYTES)];
    let blank_line = ["\n\r\n", "\n\n"].iter().filter_map(|it| Some(headers.find(it)? + it.len())).min()?;
    let start = name.end + blank_line;
    Some(start..start + text[start..].split("\n--").next()?.trim_end().len())
}

/// `fill('#password', 'x')`, `getByLabel('Password').fill('x')`, `setPassword('x')` and `[["Cookie", "x"]]`.
fn in_call(text: &str, name: Range<usize>, label: Label) -> Option<Range<usize>> {
    let closed = run_end(text, name.end, |byte| b"\"'`]}) ".contains(&byte));
    let method = closed..run_end(text, closed, is_word_byte);
    if text[method.clone()].starts_with(".value") && text[method.end..].starts_with(" = ") {
        return value::quoted(text, method.end + 3);
    }
    let takes_password = label == Label::Password && closed == name.end && !text[name.clone()].starts_with("get");
    if text[method.end..].starts_with('(') && (is_one_of(&text[method.clone()], TYPING_METHODS) || takes_password) {
        return value::quoted(text, method.end + 1);
    }
    // The first of two arguments, or of a pair in a list of pairs. Any other list may be one of field names.
    let mark = text[name.end..closed].chars().next_back().filter(|it| QUOTES.contains(it))?;
    let start = skip_spaces(text, closed + text[closed..].starts_with(',').then_some(1)?);
    let opening = value::before(text, name.start).rsplit_once(mark)?.0.trim_end();
    let is_pair = match opening.strip_suffix(['(', '['])? {
        call if opening.ends_with('(') && call.bytes().next_back().is_some_and(is_word_byte) => true,
        list => list.trim_end().ends_with('[') || list.trim_end().ends_with("],") || list.trim_end().ends_with("),"),
    };
    let content = value::quoted(text, is_pair.then_some(start)?)?;
    let is_last = text.get(content.end + 1..).is_none_or(|rest| !rest.starts_with(',') || rest.starts_with(", {"));
    is_last.then_some(content)
}

/// `PASSWORD 'x'`, `the password is x1y2z3`, `ENV API_KEY x` and `.netrc`. A plain word after a label is prose.
fn after_space(text: &str, name: Range<usize>, label: Label) -> Option<Range<usize>> {
    if !text[name.end..].starts_with([' ', '\t']) || text[name.clone()].starts_with('-') || label == Label::Short {
        return None;
    }
    let mut word = next_word(text, name.end);
    let has_verb = is_one_of(&text[word.clone()], &["is", "was", "to"]);
    if has_verb {
        word = next_word(text, word.end + usize::from(text[word.end..].starts_with(':')));
    }
    let label_text = &text[name.clone()];
    let is_plain = label_text.bytes().skip(1).all(|byte| byte.is_ascii_lowercase());
    // "Unexpected token '<'" and `secret "db" not found` give nothing away.
    if (label == Label::Password || !is_plain || has_verb)
        && let Some(content) = value::quoted(text, word.start)
    {
        return Some(content);
    }
    let before = value::before(text, name.start);
    let is_setting = !has_verb
        && (is_one_of(label_text, &["requirepass", "masterauth"])
            || !is_plain && before.split_whitespace().next_back().is_some_and(|it| is_one_of(it, SETTERS))
            || label_text == "password" && is_netrc(before));
    let nearby = value::after(text, word.start);
    let candidate = nearby[..value::word_end(nearby, 0)].trim_end_matches(['.', ')', ':']);
    let is_random = candidate.len() >= if label == Label::Password || has_verb { 6 } else { 16 }
        && candidate.contains(|it: char| it.is_ascii_digit())
        && candidate.contains(|it: char| it.is_ascii_alphabetic())
        && !word.is_empty()
        && !candidate.contains("://")
        && !candidate.contains('=') | candidate.ends_with('=');
    (is_setting || is_random).then(|| word.start..value::word_end(text, word.start))
}

/// Whether the text ends in `machine HOST login USER`.
fn is_netrc(before: &str) -> bool {
    let mut keywords = before.split_whitespace().rev().skip(1).step_by(2);
    keywords.next() == Some("login") && keywords.next() == Some("machine")
}

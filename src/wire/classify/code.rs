//! Removes the code and the quotations from an error, since those are not the server speaking about its caller.
//!
//! An agent may have written them in any earlier call, so they are found by their form. An error body stays, whether
//! it is JSON or a Python dict.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

/// How many levels of JSON inside a string are read.
const MAX_DEPTH: usize = 4;
/// How much of the text before a quotation is searched for words that introduce it.
const LEAD_BYTES: usize = 48;

fn pattern(source: &str) -> Regex {
    Regex::new(source).expect("a valid pattern")
}

/// The next part of a text that is not plain prose.
static PART: LazyLock<Regex> = LazyLock::new(|| {
    let parts = [
        r#"(?<body>\{[ \t\r\n]*\\*["'])"#,
        // A port looks like a line number.
        r"(?<address>://[^ \t\n'\x22]*|\.(?:com|org|net|io|ai|co|dev|app|cloud|local|internal):[0-9]+|\.[a-z]+:443)",
        r"(?s:```.*?(?:```|\z))",
        // A position, the rest of its line, and the indented lines below it.
        r#"(?:\.[A-Za-z][A-Za-z0-9]{0,5}(?::[0-9]+|\([0-9]+,[0-9]+\)|,? line [0-9]+)|"[^"\n]*", line [0-9]+|(?:line|Line|LINE) [0-9]+:).*(?:\n[ \t].*)*"#,
        // A line of source, which has a number beside it or a caret below it.
        r"(?m:^[ \t>]*[0-9]+ *[|│].*|^.*\n[ \t]*\^[\^~ ]*$)",
        r#"(?<quotation>"(?:[^"\\\n]|\\.)*"|`[^`\n]*`|“[^”\n]*”|‘[^’\n]*’|(?-u:\B)'(?:[^'\n]|'[a-z])*'(?-u:\B))"#,
    ];
    pattern(&parts.join("|"))
});

/// The words before a quotation that is the error's own message.
static BEFORE_MESSAGE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"(?i-u)(?:^(?:error:?)?|\b(?:message|msg|details?|reason) ?[:=]",
        r"|\b(?:api|http|server|upstream|provider|service) (?:error|said|returned|replied|responded(?: with)?):?) *$",
    ))
});

/// A status line or an error code in quotation marks, as in `Client error '429 Too Many Requests'`.
static QUOTED_CODE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r#"(?i-u)\b(?:error|status|code|invalid|missing)[:= ]+["'`](?:[45]\d\d [a-z ]+|\w+)["'`]$"#)
});

pub fn without_code(error: &str) -> String {
    prose_of(error, MAX_DEPTH)
}

fn prose_of(text: &str, depth: usize) -> String {
    let (mut prose, mut at) = (String::new(), 0);
    while let Some(found) = PART.captures_at(text, at) {
        let Some(part) = found.get(0) else { break };
        if found.name("body").is_some() {
            let mut values = serde_json::Deserializer::from_str(&text[part.start()..]).into_iter::<Value>();
            // A body that is cut short, or is not JSON, is kept with all that follows it.
            let (Some(Ok(mut body)), Some(depth)) = (values.next(), depth.checked_sub(1)) else { break };
            keep_prose(&mut body, depth);
            prose += &text[at..part.start()];
            prose += &body.to_string();
            at = part.start() + values.byte_offset();
            continue;
        }
        let is_own_message = || {
            let lead = (part.start().saturating_sub(LEAD_BYTES)..part.start()).find(|at| text.is_char_boundary(*at));
            let lead = lead.unwrap_or(part.start());
            BEFORE_MESSAGE.is_match(&text[lead..part.start()]) || QUOTED_CODE.is_match(&text[lead..part.end()])
        };
        let is_kept = found.name("address").is_some() || found.name("quotation").is_some() && is_own_message();
        prose += &text[at..part.start()];
        prose += if is_kept { part.as_str() } else { " _ " };
        at = part.end();
    }
    prose + &text[at..]
}

fn keep_prose(value: &mut Value, depth: usize) {
    match value {
        Value::String(text) => *text = prose_of(text, depth),
        Value::Array(items) => items.iter_mut().for_each(|item| keep_prose(item, depth)),
        Value::Object(fields) => fields.values_mut().for_each(|field| keep_prose(field, depth)),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn no_text_makes_it_panic(text in r#"[{}"'`“”:.\\\n^|é1a ]{0,80}"#) {
            without_code(&text);
        }

        #[test]
        fn plain_prose_is_unchanged(text in "[a-zé,. ]{0,80}") {
            prop_assert_eq!(without_code(&text), text);
        }
    }
}

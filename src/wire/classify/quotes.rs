//! Blanks the parts of an error that quote the call's own arguments, since those say nothing about the server.
//!
//! It compares words, so it finds a quotation in any letter case, however it is escaped, wrapped or cut.

use std::collections::HashSet;
use std::ops::Range;

/// This many words in a row, in both the error and the arguments, are a quotation.
const QUOTED_WORDS: usize = 3;
/// After one of these, a short argument is the server's own subject: "rate limit exceeded" quotes no search for "rate
/// limit".
const PREDICATES: [&[u8]; 7] = [b"exceeded", b"reached", b"hit", b"expired", b"revoked", b"required", b"failed"];

/// The error with each quoted letter and digit overwritten. Its punctuation stays, so JSON keeps its shape.
pub fn without_quotes(error: &str, arguments: &[u8]) -> String {
    let (text, arguments) = (error.as_bytes().to_ascii_lowercase(), arguments.to_ascii_lowercase());
    let (spans, asked) = (word_spans(&text), words(&arguments));
    let said: Vec<&[u8]> = spans.iter().map(|span| &text[span.clone()]).collect();
    let is_number = |word: &[u8]| word.iter().all(u8::is_ascii_digit);
    // A name with its number, such as `retryAfter: 30`, is a quotation too.
    let pairs = asked.windows(2).filter(|pair| is_number(pair[1]));
    let runs: HashSet<&[&[u8]]> = asked.windows(QUOTED_WORDS).chain(pairs).collect();
    let (mut keys, mut values) = (HashSet::new(), HashSet::new());
    let mut strings = arguments.split(|byte| *byte == b'"').peekable();
    while let Some(string) = strings.next() {
        let is_key = strings.peek().is_some_and(|next| next.starts_with(b":"));
        let string = words(string);
        if string.len() < QUOTED_WORDS && !string.iter().all(|word| is_number(word)) {
            if is_key { &mut keys } else { &mut values }.insert(string);
        }
    }
    let is_quoted = |run: &Range<usize>| {
        let (phrase, after) = (&said[run.clone()], &text[spans[run.end - 1].end..]);
        let is_json_key = after.starts_with(b"\":") || after.starts_with(b"\\\":");
        let is_subject = after.starts_with(b" ") && said.get(run.end).is_some_and(|next| PREDICATES.contains(next));
        let is_in_quote_marks = after.first().is_some_and(|byte| b"\"'`\\".contains(byte));
        runs.contains(phrase)
            || !is_json_key && (values.contains(phrase) && !is_subject || keys.contains(phrase) && is_in_quote_marks)
    };
    let mut blanked = error.as_bytes().to_vec();
    let candidates = (0..said.len()).flat_map(|start| (1..=QUOTED_WORDS).map(move |length| start..start + length));
    for run in candidates.filter(|run| run.end <= said.len()).filter(is_quoted) {
        for byte in spans[run].iter().flat_map(Clone::clone) {
            blanked[byte] = if text[byte].is_ascii_digit() { b'1' } else { b'x' };
        }
    }
    String::from_utf8_lossy(&blanked).into_owned()
}

fn words(text: &[u8]) -> Vec<&[u8]> {
    word_spans(text).into_iter().map(|span| &text[span]).collect()
}

/// Where the words are. An escape such as `\n` separates two.
fn word_spans(text: &[u8]) -> Vec<Range<usize>> {
    let (mut spans, mut at) = (Vec::new(), 0);
    while let Some(rest) = text.get(at..).filter(|rest| !rest.is_empty()) {
        let length = rest.iter().take_while(|byte| byte.is_ascii_alphanumeric() || !byte.is_ascii()).count();
        spans.extend((length > 0).then_some(at..at + length));
        at += if matches!(rest, [b'\\', b'n' | b'r' | b't', ..]) { 2 } else { length.max(1) };
    }
    spans
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use proptest::prelude::*;

    use super::*;
    use crate::wire::backoff::retry_after;

    #[test]
    fn only_the_servers_own_delay_is_read() {
        let cases = [
            (r#"bad input {\"retryAfter\":30}"#, r#"{"retryAfter":30}"#, None),
            ("no match for `retryAfter: 30`", r#"{"old":"retryAfter: 30"}"#, None),
            (
                "cannot post 'please try again in 9 minutes': retry after 2",
                r#"{"t":"please try again in 9 minutes"}"#,
                Some(2),
            ),
            ("retry after 30", r#"{"limit":30,"page":"30"}"#, Some(30)),
        ];
        for (error, arguments, seconds) in cases {
            let delay = retry_after(&without_quotes(error, arguments.as_bytes()));
            assert_eq!(delay, seconds.map(Duration::from_secs), "{error}");
        }
    }

    proptest! {
        #[test]
        fn blanking_keeps_the_length(error in r#"[":\\né1a ]{0,30}"#, arguments in r#"[":\\né1a ]{0,30}"#) {
            prop_assert_eq!(without_quotes(&error, arguments.as_bytes()).len(), error.len());
        }
    }
}

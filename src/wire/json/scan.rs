//! Finds where JSON values end. Most of the time spent on a large message is spent here.

/// The deepest level that is indexed. Deeper containers are scanned whenever they are asked for.
const MAX_DEPTH: usize = 32;
/// The size of the shortest value that is indexed. Shorter ones are scanned about as fast as they are looked up.
const LEAST_LONG_BYTES: usize = 64;
/// With `MAX_DEPTH`, this bounds an index whatever the size of its message.
const LONG_VALUES_PER_LEVEL: usize = 256;

/// The address and length of each long value of one message, in order. Each inspector walks the message for itself,
/// and with this none of them scans a long value again.
#[derive(Debug)]
pub struct Index(Vec<(usize, usize)>);

impl Index {
    pub(super) const NONE: &Index = &Index(Vec::new());

    pub fn of(bytes: &[u8]) -> Index {
        let least = LEAST_LONG_BYTES.max(bytes.len() / LONG_VALUES_PER_LEVEL);
        let (mut long, mut opened, mut depth, mut at) = (Vec::new(), [0; MAX_DEPTH], 0, 0);
        let mut note = |start: usize, end: usize| {
            if end - start >= least {
                long.push((bytes.as_ptr().addr() + start, end - start));
            }
        };
        while let Some(byte) = bytes.get(at) {
            match byte {
                b'"' => {
                    let Some(end) = string_end(bytes, at) else { break };
                    note(at, end);
                    at = end - 1;
                }
                b'{' | b'[' => {
                    if let Some(start) = opened.get_mut(depth) {
                        *start = at;
                    }
                    depth += 1;
                }
                b'}' | b']' if depth > 0 => {
                    depth -= 1;
                    if let Some(start) = opened.get(depth) {
                        note(*start, at + 1);
                    }
                }
                _ => {}
            }
            at += 1;
        }
        long.sort_unstable();
        Index(long)
    }

    /// The length of the value that these bytes start with.
    #[inline]
    pub(super) fn value_length(&self, bytes: &[u8]) -> Option<usize> {
        let known = || {
            let place = self.0.binary_search_by_key(&bytes.as_ptr().addr(), |(start, _)| *start).ok()?;
            Some(self.0[place].1).filter(|length| *length <= bytes.len())
        };
        match bytes.first()? {
            b'"' => known().or_else(|| string_end(bytes, 0)),
            b'{' | b'[' => known().or_else(|| container_end(bytes)),
            b'-' | b'0'..=b'9' | b't' | b'f' | b'n' | b'N' | b'I' => {
                let is_over = |byte: &u8| !byte.is_ascii_alphanumeric() && !matches!(byte, b'+' | b'-' | b'.');
                Some(bytes.iter().position(is_over).unwrap_or(bytes.len()))
            }
            _ => None,
        }
    }
}

/// The index after the quote that closes the one at `open`.
#[inline]
pub(super) fn string_end(bytes: &[u8], open: usize) -> Option<usize> {
    // Most strings are a few bytes long, and eight can be tested at once.
    const ONES: u64 = u64::from_ne_bytes([1; 8]);
    let rest = &bytes[open + 1..];
    for (index, word) in rest[..rest.len().min(32)].as_chunks::<8>().0.iter().enumerate() {
        let zero_at_quotes = u64::from_le_bytes(*word) ^ (ONES * u64::from(b'"'));
        let found = zero_at_quotes.wrapping_sub(ONES) & !zero_at_quotes & (ONES << 7);
        if found != 0 {
            let quote = open + 1 + index * 8 + found.trailing_zeros() as usize / 8;
            if bytes[quote - 1] != b'\\' {
                return Some(quote + 1);
            }
            break;
        }
    }
    long_string_end(bytes, open)
}

/// As `string_end`, for a long string. It is as fast on text with many escaped quotes, such as JSON inside a string.
fn long_string_end(bytes: &[u8], open: usize) -> Option<usize> {
    const BLOCK: usize = 64;
    let closes = |at: &usize| {
        bytes[*at] == b'"' && bytes[open..*at].iter().rev().take_while(|byte| **byte == b'\\').count() % 2 == 0
    };
    let mut from = open + 1;
    loop {
        let quote = from + memchr::memchr(b'"', &bytes[from..])?;
        if closes(&quote) {
            return Some(quote + 1);
        }
        from = quote + 1;
        while let Some(window) = bytes[from - 2..].first_chunk::<{ BLOCK + 2 }>() {
            // A quote after exactly one backslash is escaped. With no early exit, the compiler tests 16 bytes at once.
            let (mut has_quote, mut may_close) = (false, false);
            for at in 0..BLOCK {
                let is_quote = window[at + 2] == b'"';
                has_quote |= is_quote;
                may_close |= is_quote & ((window[at + 1] != b'\\') | (window[at] == b'\\'));
            }
            if may_close && let Some(quote) = (from..from + BLOCK).find(closes) {
                return Some(quote + 1);
            }
            from += BLOCK;
            if !has_quote {
                break;
            }
        }
    }
}

fn container_end(bytes: &[u8]) -> Option<usize> {
    let (mut depth, mut at) = (0_usize, 0);
    loop {
        match bytes.get(at)? {
            b'"' => at = string_end(bytes, at)? - 1,
            b'{' | b'[' => depth += 1,
            b'}' | b']' if depth == 1 => return Some(at + 1),
            b'}' | b']' => depth -= 1,
            _ => {}
        }
        at += 1;
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn string_end_byte_by_byte(bytes: &[u8]) -> Option<usize> {
        let mut at = 1;
        while *bytes.get(at)? != b'"' {
            at += if bytes[at] == b'\\' { 2 } else { 1 };
        }
        Some(at + 1)
    }

    proptest! {
        #[test]
        fn a_string_ends_at_its_first_unescaped_quote(text in r#""(a{1,70}|\\"|\\\\|\\\\\\"){0,40}("a{0,70}"?)?"#) {
            prop_assert_eq!(string_end(text.as_bytes(), 0), string_end_byte_by_byte(text.as_bytes()));
        }

        #[test]
        fn an_index_changes_no_answer_even_for_broken_input(text in r#"([{}\[\]"\\]|a{30}){0,60}"#) {
            let (bytes, index) = (text.as_bytes(), Index::of(text.as_bytes()));
            for start in 0..bytes.len() {
                prop_assert_eq!(index.value_length(&bytes[start..]), Index::NONE.value_length(&bytes[start..]));
            }
        }
    }
}

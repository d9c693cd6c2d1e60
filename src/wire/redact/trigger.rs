//! Finds the words that a reader knows, with one table lookup for each byte of other text.
//!
//! The table is built at compile time from the readers' own lists, so a word that is added there is found here.

use super::{command, label, operand, shape, sql};

const SLOT_BITS: u32 = 12;

#[derive(Clone, Copy)]
enum Kind {
    /// The end of a word, or a part of one in `camelCase`.
    Ending,
    Program,
    /// The start of a word, whatever follows it.
    Start,
}

#[derive(Clone, Copy)]
struct Trigger {
    word: &'static [u8],
    kind: Kind,
    /// The next trigger of the same slot.
    next: u8,
}

/// A hash table by the first three bytes. Triggers are numbered from 1, and 0 ends a slot's chain.
struct Table {
    first: [u8; 1 << SLOT_BITS],
    /// For each slot, the set of bytes that may come fourth.
    fourth: [u32; 1 << SLOT_BITS],
    triggers: [Trigger; 256],
    count: u8,
}

static TABLE: Table = {
    let triggers = [Trigger { word: b"", kind: Kind::Start, next: 0 }; 256];
    let mut table = Table { first: [0; 1 << SLOT_BITS], fourth: [0; 1 << SLOT_BITS], triggers, count: 0 };
    table.add_all(label::PASSWORDS, Kind::Ending);
    table.add_all(label::SECRETS, Kind::Ending);
    table.add_all(label::SHORT_SECRETS, Kind::Ending);
    table.add_all(label::PARAMETERS, Kind::Ending);
    table.add_all(sql::TRIGGERS, Kind::Ending);
    table.add_all(operand::TRIGGERS, Kind::Program);
    table.add_all(shape::TRIGGERS, Kind::Start);
    let mut index = 0;
    while index < shape::TOKENS.len() {
        table.add_all(&[shape::TOKENS[index].0], Kind::Start);
        index += 1;
    }
    index = 0;
    while index < command::RULES.len() {
        table.add_all(command::RULES[index].programs, Kind::Program);
        index += 1;
    }
    table
};

impl Table {
    const fn add_all(&mut self, words: &[&'static str], kind: Kind) {
        let mut index = 0;
        while index < words.len() {
            let word = words[index].as_bytes();
            let mut space = 0;
            while space < word.len() && word[space] != b' ' {
                space += 1;
            }
            match *word {
                // "key" is a trigger by itself.
                [.., b' ', b'k', b'e', b'y'] => {}
                [.., b' ', b'k', b'e', b'y', b's'] => self.add(b"keys", b"keys", kind),
                // Any separator may stand for the space in a label of two words, or none.
                _ if space < word.len() => self.add(word, word.split_at(space).0, Kind::Start),
                // What may follow a program's name: a space, a quote, or the backslash that escapes one.
                [a, b] => {
                    self.add(&[a, b, b' '], word, kind);
                    self.add(&[a, b, b'"'], word, kind);
                    self.add(&[a, b, b'\\'], word, kind);
                }
                _ => self.add(word, word, kind),
            }
            index += 1;
        }
    }

    const fn add(&mut self, start: &[u8], word: &'static [u8], kind: Kind) {
        let slot = slot([start[0], start[1], start[2], 0]);
        self.count += 1;
        self.triggers[self.count as usize] = Trigger { word, kind, next: self.first[slot] };
        self.first[slot] = self.count;
        self.fourth[slot] |= if word.len() > 3 { 1 << (word[3] % 32) } else { u32::MAX };
    }
}

/// The hash of the first three bytes, whatever their case.
const fn slot(bytes: [u8; 4]) -> usize {
    (((u32::from_le_bytes(bytes) | 0x20_2020) << 8).wrapping_mul(0x9E37_79B1) >> (32 - SLOT_BITS)) as usize
}

/// Where the next known word starts, at or after `from`.
pub fn find(text: &str, mut from: usize) -> Option<usize> {
    let bytes = text.as_bytes();
    let may_start = |four: &[u8; 4]| TABLE.fourth[slot(*four)] >> (four[3] % 32) & 1 == 1;
    while let Some(found) = bytes.get(from..)?.array_windows().position(may_start) {
        if starts_at(text, from + found) {
            return Some(from + found);
        }
        from += found + 1;
    }
    bytes.len().checked_sub(3).filter(|last| *last >= from && starts_at(text, *last))
}

/// Whether a known word starts at `at`, where at least three bytes must be left.
fn starts_at(text: &str, at: usize) -> bool {
    let (before, rest) = text.as_bytes().split_at(at);
    let mut number = TABLE.first[slot([rest[0], rest[1], rest[2], 0])];
    while number != 0 {
        let Trigger { word, kind, next } = TABLE.triggers[usize::from(number)];
        number = next;
        let Some((_, after)) = rest.split_at_checked(word.len()).filter(|(it, _)| it.eq_ignore_ascii_case(word)) else {
            continue;
        };
        let is_match = match (kind, word) {
            // These two are in most JSON, and seldom lead to a secret.
            (_, b"://") => shape::may_have_login(after),
            (_, b"key") if before.ends_with(b"\"") && after.starts_with(b"\":") => false,
            (Kind::Ending, _) => !after.first().is_some_and(u8::is_ascii_lowercase),
            (Kind::Program, _) => after.first().is_some_and(|byte| b" \t\r\n\\\"',.".contains(byte)),
            (Kind::Start, _) => true,
        };
        if is_match {
            return true;
        }
    }
    false
}

//! Server-sent events, read in pieces: an event of any size passes through without being held.

pub mod splitter;

#[derive(Debug, PartialEq)]
pub enum Piece<'a> {
    /// Part of an event's data. Its lines are joined by newlines.
    Data(&'a [u8]),
    /// The blank line that ends an event, with the number of the chunk's bytes read so far.
    End(usize),
}

#[derive(Clone, Copy, Default)]
enum Place {
    #[default]
    LineStart,
    /// How many bytes of `data:` have matched.
    Field(usize),
    ValueStart,
    Value,
    OtherLine,
}

#[derive(Default)]
pub struct Parser {
    place: Place,
    after_carriage_return: bool,
    has_data: bool,
}

const DATA: &[u8] = b"data:";

impl Parser {
    pub fn feed<'a>(&mut self, chunk: &'a [u8], mut emit: impl FnMut(Piece<'a>)) {
        let mut at = 0;
        while let Some(&byte) = chunk.get(at) {
            if std::mem::take(&mut self.after_carriage_return) && byte == b'\n' {
                at += 1;
            } else if matches!(byte, b'\r' | b'\n') {
                let is_pair = chunk[at..].starts_with(b"\r\n");
                self.after_carriage_return = byte == b'\r' && !is_pair;
                at += 1 + usize::from(is_pair);
                if matches!(std::mem::take(&mut self.place), Place::LineStart) {
                    self.has_data = false;
                    emit(Piece::End(at));
                }
            } else {
                at += self.read_line(&chunk[at..], &mut emit);
            }
        }
    }

    /// Returns how many bytes it took, never past the end of the line.
    fn read_line<'a>(&mut self, rest: &'a [u8], emit: &mut impl FnMut(Piece<'a>)) -> usize {
        let line = || &rest[..memchr::memchr2(b'\r', b'\n', rest).unwrap_or(rest.len())];
        let (place, taken) = match self.place {
            Place::LineStart => (Place::Field(0), 0),
            Place::Field(matched) if rest[0] != DATA[matched] => (Place::OtherLine, 1),
            Place::Field(matched) if matched + 1 < DATA.len() => (Place::Field(matched + 1), 1),
            Place::Field(_) => {
                if std::mem::replace(&mut self.has_data, true) {
                    emit(Piece::Data(b"\n"));
                }
                (Place::ValueStart, 1)
            }
            Place::ValueStart => (Place::Value, usize::from(rest[0] == b' ')),
            Place::Value => {
                let data = line();
                emit(Piece::Data(data));
                (Place::Value, data.len())
            }
            Place::OtherLine => (Place::OtherLine, line().len()),
        };
        self.place = place;
        taken
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn events_read_alike_under_any_line_ending_and_chunking() {
        for ending in ["\n", "\r\n", "\r"] {
            let stream = ": {hello\nevent: a\ndata: one\ndata:  two\n\ndatum: no\ndata:3\n\n".replace('\n', ending);
            for size in 1..=stream.len() {
                let (mut parser, mut seen) = (Parser::default(), Vec::new());
                for chunk in stream.as_bytes().chunks(size) {
                    parser.feed(chunk, |piece| match piece {
                        Piece::Data(data) => seen.extend(data),
                        Piece::End(_) => seen.push(b'|'),
                    });
                }
                assert_eq!(String::from_utf8_lossy(&seen), "one\n two|3|");
            }
        }
    }
}

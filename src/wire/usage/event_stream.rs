//! Amazon's binary event stream. A frame is its length, its headers' length, a CRC32, the headers, the payload, and a
//! CRC32 of all before it.

use flate2::Crc;

const PRELUDE_BYTES: usize = 12;
const CHECKSUM_BYTES: usize = 4;
/// The format's own limit on a payload and its headers.
const MAX_FRAME_BYTES: usize = (24 << 20) + (128 << 10) + PRELUDE_BYTES + CHECKSUM_BYTES;
const STRING: u8 = 7;

pub struct Frame<'a> {
    headers: &'a [u8],
    pub payload: &'a [u8],
}

impl<'a> Frame<'a> {
    /// The value of a header that holds a string.
    pub fn header(&self, wanted: &str) -> Option<&'a str> {
        let mut rest = self.headers;
        loop {
            let name_bytes = *rest.split_off_first()?;
            let name = rest.split_off(..usize::from(name_bytes))?;
            let kind = *rest.split_off_first()?;
            let value_bytes = match kind {
                0 | 1 => 0,
                2 => 1,
                3 => 2,
                4 => 4,
                5 | 8 => 8,
                9 => 16,
                6 | STRING => usize::from(u16::from_be_bytes(rest.split_off(..2)?.try_into().ok()?)),
                _ => return None,
            };
            let value = rest.split_off(..value_bytes)?;
            if kind == STRING && name == wanted.as_bytes() {
                return str::from_utf8(value).ok();
            }
        }
    }
}

#[derive(Default)]
pub struct Decoder {
    /// The start of a frame whose end has not come.
    held: Vec<u8>,
    /// A frame was damaged. The format has no way to find the next one.
    pub is_broken: bool,
}

impl Decoder {
    pub fn feed(&mut self, chunk: &[u8], mut emit: impl FnMut(Frame<'_>)) {
        if self.is_broken {
            return;
        }
        self.held.extend_from_slice(chunk);
        let mut start = 0;
        while let Some(prelude) = self.held.get(start..start + PRELUDE_BYTES) {
            let (length, header_bytes) = (number(&prelude[..4]) as usize, number(&prelude[4..8]) as usize);
            let room = length.checked_sub(PRELUDE_BYTES + CHECKSUM_BYTES);
            self.is_broken = !ends_in_checksum(prelude) || length > MAX_FRAME_BYTES || room < Some(header_bytes);
            let Some(frame) = self.held[start..].get(..length).filter(|_| !self.is_broken) else { break };
            self.is_broken = !ends_in_checksum(frame);
            if self.is_broken {
                break;
            }
            let (headers, payload) = frame[PRELUDE_BYTES..length - CHECKSUM_BYTES].split_at(header_bytes);
            emit(Frame { headers, payload });
            start += length;
        }
        if start > 0 {
            self.held = self.held.split_off(start);
        }
    }
}

fn number(bytes: &[u8]) -> u32 {
    bytes.try_into().map_or(0, u32::from_be_bytes)
}

fn ends_in_checksum(bytes: &[u8]) -> bool {
    let (covered, checksum) = bytes.split_at(bytes.len() - CHECKSUM_BYTES);
    let mut crc = Crc::new();
    crc.update(covered);
    crc.sum() == number(checksum)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn frame(headers: &[u8], payload: &[u8]) -> Vec<u8> {
        let checked = |bytes: Vec<u8>| {
            let mut crc = Crc::new();
            crc.update(&bytes);
            [bytes, crc.sum().to_be_bytes().to_vec()].concat()
        };
        let lengths = [16 + headers.len() + payload.len(), headers.len()].map(|length| (length as u32).to_be_bytes());
        checked([&checked(lengths.concat()), headers, payload].concat())
    }

    /// Each frame's header `k` and its payload, and whether the stream broke.
    fn decode(stream: &[u8], chunk_bytes: usize) -> (Vec<String>, bool) {
        let (mut decoder, mut frames) = (Decoder::default(), Vec::new());
        for chunk in stream.chunks(chunk_bytes) {
            decoder.feed(chunk, |frame| {
                frames.push(format!("{} {}", frame.header("k").unwrap_or("-"), frame.payload.escape_ascii()));
            });
        }
        (frames, decoder.is_broken)
    }

    #[test]
    fn frames_read_the_same_in_any_chunks_and_damage_ends_the_stream() {
        let first = frame(b"\x01n\x04\0\0\0\x07\x01k\x07\0\x01v", b"one");
        let stream = [first.clone(), frame(b"\x09k", b"two")].concat();
        for size in 1..=stream.len() {
            assert_eq!(decode(&stream, size), (vec!["v one".to_owned(), "- two".to_owned()], false));
        }
        for place in first.len()..stream.len() {
            let mut damaged = [&stream[..], &first].concat();
            damaged[place] ^= 0x40;
            assert_eq!(decode(&damaged, 7), (vec!["v one".to_owned()], true), "byte {place}");
        }
    }
}

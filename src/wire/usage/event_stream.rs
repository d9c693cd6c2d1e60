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

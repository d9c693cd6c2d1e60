//! Decoded copies of compressed bodies. The original bytes are what is relayed.

use std::borrow::Cow;
use std::io::{self, Read, Write};

use flate2::{read, write};
use hyper::HeaderMap;
use hyper::header::{ACCEPT_ENCODING, CONTENT_ENCODING, HeaderValue};

/// Deflate expands about a thousandfold at most, so a slice of this size decodes to a megabyte or less.
const SLICE_BYTES: usize = 1024;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Coding {
    Identity,
    Gzip,
    Deflate,
    Zstd,
    Unknown,
}

impl Coding {
    pub fn of(headers: &HeaderMap) -> Coding {
        let value = headers.get(CONTENT_ENCODING);
        value.map_or(Coding::Identity, |value| value.to_str().map_or(Coding::Unknown, Coding::named))
    }

    fn named(name: &str) -> Coding {
        match name.trim().to_ascii_lowercase().as_str() {
            "" | "identity" => Coding::Identity,
            "gzip" | "x-gzip" => Coding::Gzip,
            "deflate" => Coding::Deflate,
            "zstd" => Coding::Zstd,
            _ => Coding::Unknown,
        }
    }

    /// Decodes as much of the body as it can, up to `max_bytes`.
    pub fn decode(self, body: &[u8], max_bytes: usize) -> Cow<'_, [u8]> {
        let decoder: Box<dyn Read> = match self {
            Coding::Identity => return Cow::Borrowed(body),
            Coding::Gzip => Box::new(read::MultiGzDecoder::new(body)),
            Coding::Deflate => Box::new(read::ZlibDecoder::new(body)),
            Coding::Zstd => match ruzstd::decoding::StreamingDecoder::new(body) {
                Ok(decoder) => Box::new(decoder),
                Err(_) => Box::new(io::empty()),
            },
            Coding::Unknown => Box::new(io::empty()),
        };
        let mut decoded = Vec::new();
        let _ = decoder.take(max_bytes as u64).read_to_end(&mut decoded);
        Cow::Owned(decoded)
    }
}

/// Takes out of `Accept-Encoding` the codings in which a stream could not be read as it passes.
pub fn accept_only_readable(headers: &mut HeaderMap) {
    let offers = headers.get_all(ACCEPT_ENCODING).iter().filter_map(|value| value.to_str().ok());
    let (readable, others): (Vec<&str>, Vec<&str>) = offers.flat_map(|list| list.split(',')).partition(|offer| {
        let name = offer.split(';').next().unwrap_or(offer);
        !matches!(Coding::named(name), Coding::Zstd | Coding::Unknown)
    });
    if !others.is_empty() {
        let narrowed = HeaderValue::from_str(readable.join(",").trim()).ok().filter(|value| !value.is_empty());
        headers.insert(ACCEPT_ENCODING, narrowed.unwrap_or(HeaderValue::from_static("identity")));
    }
}

pub enum StreamDecoder {
    Identity,
    Gzip(write::MultiGzDecoder<Vec<u8>>),
    Deflate(write::ZlibDecoder<Vec<u8>>),
    Unreadable,
}

impl StreamDecoder {
    pub fn new(coding: Coding) -> StreamDecoder {
        match coding {
            Coding::Identity => StreamDecoder::Identity,
            Coding::Gzip => StreamDecoder::Gzip(write::MultiGzDecoder::new(Vec::new())),
            Coding::Deflate => StreamDecoder::Deflate(write::ZlibDecoder::new(Vec::new())),
            Coding::Zstd | Coding::Unknown => StreamDecoder::Unreadable,
        }
    }

    pub fn feed(&mut self, chunk: &[u8], mut emit: impl FnMut(&[u8])) {
        for slice in chunk.chunks(SLICE_BYTES) {
            let push = |decoder: &mut dyn Write| decoder.write_all(slice).and_then(|()| decoder.flush());
            let (outcome, decoded) = match self {
                StreamDecoder::Identity => return emit(chunk),
                StreamDecoder::Gzip(decoder) => (push(decoder), std::mem::take(decoder.get_mut())),
                StreamDecoder::Deflate(decoder) => (push(decoder), std::mem::take(decoder.get_mut())),
                StreamDecoder::Unreadable => return,
            };
            emit(&decoded);
            if outcome.is_err() {
                *self = StreamDecoder::Unreadable;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use flate2::Compression;

    use super::*;

    #[test]
    fn a_stream_is_readable_as_far_as_it_was_flushed() {
        let text = "data: {}\n\n".repeat(50_000);
        let mut gzip = write::GzEncoder::new(Vec::new(), Compression::fast());
        let mut deflate = write::ZlibEncoder::new(Vec::new(), Compression::fast());
        for encoder in [&mut gzip as &mut dyn Write, &mut deflate] {
            encoder.write_all(text.as_bytes()).and_then(|()| encoder.flush()).unwrap();
        }
        for (coding, bytes) in [(Coding::Gzip, gzip.get_ref()), (Coding::Deflate, deflate.get_ref())] {
            for size in [1, 5000] {
                let (mut decoder, mut decoded) = (StreamDecoder::new(coding), Vec::new());
                bytes.chunks(size).for_each(|chunk| decoder.feed(chunk, |part| decoded.extend_from_slice(part)));
                assert!(decoded == text.as_bytes(), "{coding:?} in chunks of {size}");
            }
            assert_eq!(coding.decode(bytes, 10).as_ref(), b"data: {}\n\n");
        }
    }
}

//! Parsers that are fed in pieces. No result may depend on where the pieces end.

use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;

use super::{assert_all_equal, chunkings, strict};
use crate::net::forward::coding::{Coding, StreamDecoder};
use crate::wire::framing::{Frame, Framer, TAIL_BYTES};
use crate::wire::sse::splitter::{self, Kind, Part, Splitter};
use crate::wire::sse::{Parser, Piece};
use crate::wire::usage::request::Asked;
use crate::wire::usage::{APIS, Chat, Reader, chat};

/// The frames are the stream's lines, and only one that is over the limit comes in parts.
pub fn framing(bytes: &[u8]) {
    const LIMIT: usize = 16;
    for chunks in chunkings(bytes) {
        let (mut framer, mut lines) = (Framer::new(LIMIT), Vec::<Vec<u8>>::new());
        let mut visit = |frame: Frame<'_>| match frame {
            Frame::Line(line) => lines.push(line.to_vec()),
            Frame::Head(head) => {
                assert!(head.len() > LIMIT);
                lines.push(head.to_vec());
            }
            Frame::Middle(part) => lines.last_mut().unwrap().extend(part),
            Frame::End { rest, tail } => {
                let line = lines.last_mut().unwrap();
                line.extend(rest);
                assert!(line.ends_with(tail) && tail.len() == line.len().min(TAIL_BYTES));
            }
        };
        for chunk in chunks {
            framer.push(chunk, &mut visit);
        }
        framer.finish(&mut visit);
        assert!(lines.iter().eq(bytes.split_inclusive(|byte| *byte == b'\n')));
    }
}

/// The events are those that a reader of whole lines finds.
pub fn sse(bytes: &[u8]) {
    let as_text = |bytes: &[u8]| bytes.iter().copied().map(char::from).collect::<String>();
    let text = as_text(bytes).replace("\r\n", "\n").replace('\r', "\n");
    let (mut expected, mut data) = (Vec::new(), Vec::new());
    for line in text.split_inclusive('\n').filter_map(|line| line.strip_suffix('\n')) {
        data.extend(line.strip_prefix("data:").map(|value| value.strip_prefix(' ').unwrap_or(value)));
        expected.extend(line.is_empty().then(|| std::mem::take(&mut data).join("\n")));
    }
    for chunks in chunkings(bytes) {
        let (mut parser, mut events, mut event) = (Parser::default(), Vec::new(), String::new());
        for chunk in chunks {
            parser.feed(chunk, |piece| match piece {
                Piece::Data(part) => event += &as_text(part),
                Piece::End(_) => events.push(std::mem::take(&mut event)),
            });
        }
        assert_eq!(events, expected);
    }
}

/// What the proxy relays is the stream, its gate sees the same data under any chunking, and new data reads back.
pub fn sse_relay(bytes: &[u8]) {
    let stream = [bytes, b"\n\n\n"].concat();
    assert_all_equal(chunkings(&stream).map(|chunks| {
        let mut splitter = Splitter::new(24);
        let parts: Vec<Part> = chunks.flat_map(|chunk| splitter.feed(chunk)).collect();
        assert!(parts.iter().flat_map(|part| &part.raw).eq(&stream));
        let events = parts.split_inclusive(|part| part.kind != Kind::Spilled { is_last: false });
        let data = events.map(|event| event.iter().flat_map(|part| part.data.clone()).collect::<Vec<u8>>());
        data.filter(|data| !data.is_empty()).collect::<Vec<_>>()
    }));
    let changed = [b":\n", &*splitter::with_data(bytes, b"{\r\n}")].concat();
    assert!(matches!(&Splitter::new(usize::MAX).feed(&changed)[..], [event] if event.data == b"{\n}"));
}

/// The bill is the same under any chunking, and asking for usage or hiding it changes nothing else.
pub fn usage(bytes: &[u8]) {
    for &api in APIS {
        assert_all_equal(chunkings(bytes).map(|chunks| {
            let mut reader = Reader::new(api);
            for chunk in chunks {
                reader.feed(chunk);
            }
            (reader.billable(100), reader.reading.model, reader.reading.error)
        }));
    }
    if !bytes.contains(&b'\\') && memchr::memmem::find(bytes, b"usage").is_none() {
        for chunks in chunkings(bytes) {
            let mut filter = chat::UsageFilter::default();
            let passed: Vec<u8> = chunks.flat_map(|chunk| filter.feed(chunk)).collect();
            assert_eq!([passed, filter.finish()].concat(), bytes);
        }
    }
    Asked::read(&Chat, "/v1/chat/completions", bytes);
    if let (Some(mut request), Some(changed)) = (strict(bytes), chat::asking_for_usage(bytes)) {
        request["stream_options"]["include_usage"] = true.into();
        assert_eq!(strict(&changed).unwrap(), request);
    }
}

/// A compressed body decodes to what it was made from, and a broken one to no more than the limit.
pub fn compression(bytes: &[u8]) {
    for coding in [Coding::Gzip, Coding::Deflate, Coding::Zstd] {
        assert!(coding.decode(bytes, 1_000).len() <= 1_000);
        StreamDecoder::new(coding).feed(bytes, |_| {});
    }
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    let (mut decoder, mut decoded) = (StreamDecoder::new(Coding::Gzip), Vec::new());
    for chunk in encoder.finish().unwrap().chunks(2 + bytes.len() % 61) {
        decoder.feed(chunk, |part| decoded.extend_from_slice(part));
    }
    assert_eq!(decoded, bytes);
}

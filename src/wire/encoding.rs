//! Decodes the text files that people save.

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};

/// Decodes UTF-8, UTF-16 or Windows-1252, with or without a byte-order mark, and makes every line end in `\n`.
pub fn decode(bytes: &[u8]) -> String {
    let (text, _, _) = guess(bytes).decode(bytes);
    text.replace("\r\n", "\n").replace('\r', "\n")
}

/// The encoding of a file with no byte-order mark. A statistical detector misreads short files, such as `£5` as `Ł5`.
fn guess(bytes: &[u8]) -> &'static Encoding {
    match bytes {
        [first, 0, ..] if *first != 0 => UTF_16LE,
        [0, second, ..] if *second != 0 => UTF_16BE,
        // A character cut off at the very end is a file still being written.
        _ if str::from_utf8(bytes).is_err_and(|error| error.error_len().is_some()) => WINDOWS_1252,
        _ => UTF_8,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_usual_encoding_reads_the_same() {
        let utf16 = |text: &str| text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<u8>>();
        let files = [
            "café\nok".as_bytes().to_vec(),
            "\u{feff}café\r\nok".as_bytes().to_vec(),
            b"caf\xe9\rok".to_vec(),
            utf16("\u{feff}café\r\nok"),
            utf16("café\nok"),
        ];
        for file in files {
            assert_eq!(decode(&file), "café\nok");
        }
    }
}

//! Decodes the text files that people save.

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};

/// Decodes UTF-8, Windows-1252, or UTF-16 with a byte-order mark, and makes every line end in `\n`.
pub fn decode(bytes: &[u8]) -> String {
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    // The file may still be being written, so a character that is cut off at its end is no error.
    detector.feed(bytes, false);
    // The country says which legacy encoding to expect. Without one, a short file's `£5` is read as `Ł5`.
    let (text, _, _) = detector.guess(Some(b"uk"), Utf8Detection::Allow).decode(bytes);
    text.replace("\r\n", "\n").replace('\r', "\n")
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
        ];
        for file in files {
            assert_eq!(decode(&file), "café\nok");
        }
    }

    #[test]
    fn a_short_western_file_is_not_taken_for_another_script() {
        for text in ["£5", "naïve", "5 µs", "¥100", "±1", "« x »"] {
            let file: Vec<u8> = text.chars().chain(['\n']).map(|c| u8::try_from(c).unwrap()).collect();
            assert_eq!(decode(&file).trim_end(), text);
        }
    }
}

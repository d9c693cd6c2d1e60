//! Whether a model API would accept an image. Only a proven flaw fails one: an image that is too costly to decode
//! passes.

use std::io::Cursor;
use std::panic::{AssertUnwindSafe, catch_unwind};

use base64::Engine;
use base64::alphabet::STANDARD;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use image::{DynamicImage, ImageDecoder, ImageError, ImageFormat, ImageReader, Limits};
use memchr::memmem;

use super::json::Json;
use crate::domain::event::images::{Cause, ImageLimits};
use crate::domain::{id, text};

/// Limits on the bytes of decoded pixels, since a file of a few kilobytes can unpack to far more.
const MAX_BYTES_PER_IMAGE: u64 = 128 << 20;
const MAX_BYTES_PER_MESSAGE: u64 = 512 << 20;
const ACCEPTED: [ImageFormat; 4] = [ImageFormat::Png, ImageFormat::Jpeg, ImageFormat::Gif, ImageFormat::WebP];
const LENIENT: GeneralPurpose = GeneralPurpose::new(
    &STANDARD,
    GeneralPurposeConfig::new()
        .with_decode_allow_trailing_bits(true)
        .with_decode_padding_mode(DecodePaddingMode::Indifferent),
);

pub struct Flaw {
    pub cause: Cause,
    /// The reason, worded to follow "because".
    pub why: String,
}

fn flaw<T>(cause: Cause, why: impl Into<String>) -> Result<T, Flaw> {
    Err(Flaw { cause, why: why.into() })
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Spelling {
    Strict,
    /// Base64 that has line breaks or lacks its padding.
    Loose,
    DataUrl,
    NotBase64,
}

/// A block's data: decoded, or as it was written if it is not base64.
pub struct Payload {
    pub bytes: Vec<u8>,
    spelling: Spelling,
}

impl Payload {
    pub fn read(data: Json<'_>) -> Payload {
        let Some(text) = data.text() else {
            let bytes = if data.is_null() { Vec::new() } else { data.bytes().to_vec() };
            return Payload { bytes, spelling: Spelling::NotBase64 };
        };
        let in_url = text.strip_prefix("data:").and_then(|url| url.split_once(";base64,")).map(|(_, base64)| base64);
        let base64 = in_url.unwrap_or(&text);
        let decoded =
            LENIENT.decode(base64).or_else(|_| LENIENT.decode(base64.split_ascii_whitespace().collect::<String>()));
        let Ok(bytes) = decoded else {
            return Payload { bytes: text.as_bytes().to_vec(), spelling: Spelling::NotBase64 };
        };
        let spelling = match in_url {
            Some(_) => Spelling::DataUrl,
            None if base64.len() == bytes.len().div_ceil(3) * 4 && !base64.contains(['\n', '\r', ' ', '\t']) => {
                Spelling::Strict
            }
            None => Spelling::Loose,
        };
        Payload { bytes, spelling }
    }

    pub fn base64_bytes(&self) -> u64 {
        self.bytes.len().div_ceil(3) as u64 * 4
    }

    /// The JSON string to send in place of base64 that a strict decoder would refuse.
    pub fn respelled(&self) -> Option<Vec<u8>> {
        (self.spelling == Spelling::Loose).then(|| format!("\"{}\"", LENIENT.encode(&self.bytes)).into_bytes())
    }

    /// The file extension, chosen by content, since the declared type is outside text and may be wrong.
    pub fn extension(&self) -> &'static str {
        match image::guess_format(&self.bytes) {
            _ if self.spelling == Spelling::NotBase64 => "txt",
            Ok(format) => format.extensions_str().first().copied().unwrap_or("bin"),
            Err(_) if self.bytes.starts_with(b"%PDF") => "pdf",
            Err(_) if memmem::find(&self.bytes[..self.bytes.len().min(512)], b"<svg").is_some() => "svg",
            Err(_) => "bin",
        }
    }
}

/// Checks the images of one message, which share one allowance for decoding.
pub struct Inspector {
    limits: ImageLimits,
    allowance: u64,
}

impl Inspector {
    pub fn new(limits: ImageLimits) -> Inspector {
        Inspector { limits, allowance: MAX_BYTES_PER_MESSAGE }
    }

    /// Returns the longest side in pixels, or 0 if our decoder cannot tell.
    pub fn check(&mut self, payload: &Payload, declared: &str) -> Result<u64, Flaw> {
        let format = format_of(payload, declared)?;
        if let Some(limit) = self.limits.max_image_bytes.filter(|limit| payload.base64_bytes() > *limit) {
            let (size, limit) = (text::bytes(payload.base64_bytes()), text::bytes(limit));
            return flaw(Cause::Bytes, format!("it is {size} of base64, and the limit for one image is {limit}"));
        }
        catch_unwind(AssertUnwindSafe(|| self.check_pixels(&payload.bytes, format))).unwrap_or(Ok(0))
    }

    fn check_pixels(&mut self, bytes: &[u8], format: ImageFormat) -> Result<u64, Flaw> {
        let claimed = claimed_size(bytes, format).map(|size| self.check_size(size)).transpose()?;
        let mut limits = Limits::default();
        limits.max_alloc = Some(MAX_BYTES_PER_IMAGE);
        let mut reader = ImageReader::with_format(Cursor::new(bytes), format);
        reader.limits(limits);
        let decoder = match reader.into_decoder() {
            Ok(decoder) => decoder,
            Err(error) => return blame(&error).map(|()| claimed.unwrap_or(0)),
        };
        let side = self.check_size(decoder.dimensions())?;
        let is_decoded = decoder.total_bytes() <= self.allowance.min(MAX_BYTES_PER_IMAGE);
        if is_decoded {
            self.allowance -= decoder.total_bytes();
            DynamicImage::from_decoder(decoder).map(drop).or_else(|error| blame(&error))?;
        }
        let is_cut = match format {
            // The JPEG decoder paints missing data grey, and reports no error.
            ImageFormat::Jpeg => jpeg_is_cut(bytes),
            ImageFormat::Png => !is_decoded && memmem::rfind(bytes, b"IEND").is_none(),
            _ => false,
        };
        if is_cut { flaw(Cause::Corrupt, "its data is truncated") } else { Ok(side) }
    }

    fn check_size(&self, (width, height): (u32, u32)) -> Result<u64, Flaw> {
        let side = u64::from(width.max(height));
        match self.limits.max_image_side {
            _ if width.min(height) == 0 => flaw(Cause::Corrupt, format!("it is {width} × {height} px")),
            Some(limit) if side > limit => {
                flaw(Cause::Dimensions, format!("it is {width} × {height} px, and the limit is {limit} px a side"))
            }
            _ => Ok(side),
        }
    }
}

fn format_of(payload: &Payload, declared: &str) -> Result<ImageFormat, Flaw> {
    let declared = id::name(declared.split(';').next().unwrap_or_default().trim()).to_ascii_lowercase();
    match (payload.spelling, image::guess_format(&payload.bytes).ok().filter(|format| ACCEPTED.contains(format))) {
        _ if payload.bytes.is_empty() => flaw(Cause::Empty, "it has no data"),
        (Spelling::NotBase64, _) => flaw(Cause::Base64, "its data is not valid base64"),
        (Spelling::DataUrl, _) => flaw(Cause::Base64, "its data is a data: URL, where plain base64 belongs"),
        (_, None) => flaw(Cause::Format, "its content is not PNG, JPEG, GIF or WebP"),
        (_, Some(format)) if format.to_mime_type() == declared => Ok(format),
        (_, Some(format)) => {
            let declared = if declared.is_empty() { "nothing" } else { &declared };
            flaw(Cause::WrongType, format!("it is declared as {declared}, but holds {}", format.to_mime_type()))
        }
    }
}

/// The size that the header states. The PNG decoder reads up to the pixels before it reports one, and may fail first.
fn claimed_size(bytes: &[u8], format: ImageFormat) -> Option<(u32, u32)> {
    let header = bytes.get(12..24).filter(|_| format == ImageFormat::Png)?.strip_prefix(b"IHDR")?;
    Some((u32::from_be_bytes(*header.first_chunk()?), u32::from_be_bytes(*header.last_chunk()?)))
}

/// Turns a decoding error into a flaw, unless it comes from a limit or a missing feature of our decoder.
fn blame(error: &ImageError) -> Result<(), Flaw> {
    match error {
        ImageError::Decoding(_) | ImageError::IoError(_) => flaw(Cause::Corrupt, "its data is corrupt or truncated"),
        _ => Ok(()),
    }
}

/// Whether no end marker follows the first scan. Segments are skipped whole, as a thumbnail has markers of its own.
fn jpeg_is_cut(bytes: &[u8]) -> bool {
    let mut rest = bytes.get(2..).unwrap_or_default();
    loop {
        let length = match rest {
            [0xff, 0xda, scans @ ..] => return memmem::rfind(scans, b"\xff\xd9").is_none(),
            [0xff, 0xff, ..] => 1,
            [0xff, _, high, low, ..] => 2 + usize::from(u16::from_be_bytes([*high, *low])),
            _ => return false,
        };
        rest = rest.get(length..).unwrap_or_default();
    }
}

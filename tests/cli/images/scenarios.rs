//! Plays the files of `fixtures/images`, each a list of tool results whose images are drawn from a description.

use std::fs;
use std::io::Cursor;
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use image::{ImageFormat, Rgb, RgbImage};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Tap, request, saved_path};
use crate::support::{Sandbox, assert_mentions, detections};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Scenario {
    profile: Option<String>,
    /// Keys of the profile.
    limits: String,
    warnings: usize,
    risk: Option<String>,
    calls: Vec<Call>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Call {
    times: Option<usize>,
    blocks: Vec<Picture>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Picture {
    format: Option<String>,
    declared: Option<String>,
    size: Option<[u32; 2]>,
    /// Bytes after the image's end, which make it heavy at no cost.
    padding: usize,
    damage: Option<Damage>,
    written: Option<Written>,
    /// Words of the reason, if it must be replaced.
    replaced: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Damage {
    Cut,
    Flipped,
    Empty,
    HugeHeader,
}

#[derive(Clone, Copy, Deserialize, PartialEq)]
#[serde(rename_all = "snake_case")]
enum Written {
    EscapedSlashes,
    Wrapped,
    Unpadded,
    DataUrl,
    Garbled,
    InText,
}

impl Picture {
    fn format(&self) -> &str {
        self.format.as_deref().unwrap_or("png")
    }

    fn bytes(&self) -> Vec<u8> {
        let Some(format) = ImageFormat::from_extension(self.format()) else { return b"<svg/>".into() };
        let [width, height] = self.size.unwrap_or([16, 16]);
        let noise = |x: u32, y: u32| Rgb([x * 37 + y * y, (x ^ y) * 91, x * y * 13].map(|value| value as u8));
        let mut bytes = Vec::new();
        RgbImage::from_fn(width, height, noise).write_to(&mut Cursor::new(&mut bytes), format).unwrap();
        let middle = bytes.len() / 2;
        match self.damage {
            Some(Damage::Cut) => bytes.truncate(middle),
            Some(Damage::Flipped) => bytes[middle] ^= 0xff,
            Some(Damage::Empty) => bytes.clear(),
            Some(Damage::HugeHeader) => bytes[16..24].copy_from_slice(&100_000_u32.to_be_bytes().repeat(2)),
            None => {}
        }
        bytes.extend(vec![0; self.padding]);
        bytes
    }

    pub fn block(&self) -> String {
        self.block_written(self.written)
    }

    fn block_written(&self, written: Option<Written>) -> String {
        let base64 = BASE64_STANDARD.encode(self.bytes());
        let data = match written {
            Some(Written::EscapedSlashes) => base64.replace('/', r"\/"),
            Some(Written::Wrapped) => format!(r"{}\r\n{}\n", &base64[..76], &base64[76..]),
            Some(Written::Unpadded) => base64.replace('=', ""),
            Some(Written::DataUrl) => format!("data:image/png;base64,{base64}"),
            Some(Written::Garbled) => format!("b'{base64}'"),
            Some(Written::InText) | None => base64,
        };
        let declared = self.declared.clone().unwrap_or(format!("image/{}", self.format().replace("svg", "svg+xml")));
        let block = format!(r#"{{"type":"image","mimeType":"{declared}","data":"{data}"}}"#);
        if written == Some(Written::InText) { json!({"type": "text", "text": block}).to_string() } else { block }
    }

    /// Checks the block that arrived in its place, and returns the bytes that it must have had.
    fn expected(&self, arrived: &Value) -> String {
        let Some(reason) = &self.replaced else {
            return self.block_written(self.written.filter(|how| !matches!(how, Written::Wrapped | Written::Unpadded)));
        };
        let text = arrived["text"].as_str().unwrap_or("it passed");
        assert_mentions(text, &[reason, "to disk"]);
        if self.written != Some(Written::Garbled) && !self.bytes().is_empty() {
            assert!(fs::read(saved_path(text)).unwrap() == self.bytes(), "the original differs: {text}");
        }
        json!({"type": "text", "text": text}).to_string()
    }
}

/// Spelled so that any parse and rewrite would change it.
fn reply(blocks: impl Iterator<Item = String>) -> String {
    let blocks = blocks.collect::<Vec<_>>().join(" , ");
    format!(r#"{{"result": {{"x":[1e2,"\u00e9\/"], "content": [ {blocks} ]}},"id":1,"jsonrpc":"2.0"}}"#)
}

fn play(scenario: &Scenario) {
    let (sandbox, profile) = (Sandbox::new(), scenario.profile.as_deref().unwrap_or("interactive"));
    sandbox.config(&format!("[profiles.{profile}]\n{}", scenario.limits));
    let mut tap = Tap::start(&sandbox, profile);
    let mut largest = 0;
    for (page, call) in scenario.calls.iter().flat_map(|call| vec![call; call.times.unwrap_or(1)]).enumerate() {
        let sent = reply(call.blocks.iter().map(Picture::block));
        largest = largest.max(sent.len() + 1);
        let got = tap.exchange(request("tools/call", json!({"name": "shot", "arguments": {"page": page}})), &sent);
        let parsed: Value = serde_json::from_str(&got).unwrap();
        let blocks = call.blocks.iter().enumerate().map(|(at, block)| block.expected(&parsed["result"]["content"][at]));
        assert!(got == reply(blocks), "call {page} differs: {got:.3000}");
    }
    let warnings = detections(&sandbox.session("s")).into_iter().filter(|kind| *kind == "bad_image").count();
    assert_eq!(warnings, scenario.warnings);
    let tool = &sandbox.json(&["tools", "s"])[0];
    assert_eq!(tool["image_risk"], scenario.risk.as_deref().unwrap_or("inline"));
    assert_eq!(tool["largest_result_bytes"], largest);
}

#[test]
fn every_scenario_file_holds() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures/images");
    let files: Vec<_> = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect();
    let fails = |file: &&std::path::PathBuf| {
        std::panic::catch_unwind(|| play(&toml::from_str(&fs::read_to_string(file).unwrap()).unwrap())).is_err()
    };
    let failed: Vec<_> = files.iter().filter(fails).collect();
    assert!(!files.is_empty() && failed.is_empty(), "{failed:#?}");
}

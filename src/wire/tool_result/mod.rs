//! Measures the text of a tool's result, and cuts it to a size so that clients and model APIs still accept it.
//!
//! The cut result has no empty text block, which model APIs reject. It has `structuredContent` or `isError` whenever
//! its tool may have an output schema, since clients throw otherwise.

use std::borrow::Cow;

use memchr::memmem;
use serde_json::{Value, json};

use super::json::{self, Json};
use crate::domain::text::prefix;

/// Strings of structured content up to this size are never cut: they may be ids or members of an enum.
const SHORT_STRING_BYTES: usize = 256;
const MAX_DEPTH: usize = 32;

const FLAGGED: &str = "[mcpops flagged this result as an error only because its structured content was too large to \
                       pass on. The call succeeded, so do not repeat it.]";

/// What a client demands of a tool's `structuredContent`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Output {
    /// The tool has no output schema.
    Free,
    /// It must fit a schema that allows any long string. This is assumed of a tool whose listing was not seen.
    #[default]
    Shaped,
    /// It must fit a schema that a shortened string may break.
    Strict,
}

impl Output {
    /// Reads one entry of a `tools/list` result.
    pub fn of(tool: Json<'_>) -> Output {
        let Some(schema) = tool.get("outputSchema").filter(|schema| !schema.is_null()) else { return Output::Free };
        let has = |keyword: &&str| memmem::find(schema.bytes(), keyword.as_bytes()).is_some();
        if [r#""pattern""#, r#""format""#, r#""uniqueItems""#].iter().any(has) {
            Output::Strict
        } else {
            Output::Shaped
        }
    }
}

/// One member of a result's `content`.
enum Block<'a> {
    /// A text block or an embedded text resource, with its string and the length of that string's text.
    Text { string: Json<'a>, length: usize, is_resource: bool },
    /// An image, audio or a blob. Other limits apply to those.
    Binary,
    /// A link or an unknown block, which is kept or dropped whole.
    Other,
}

impl<'a> Block<'a> {
    fn read(block: Json<'a>) -> Block<'a> {
        let [text, resource, data] = block.pick(["text", "resource", "data"]);
        let [embedded, blob] = resource.map_or([None; 2], |resource| resource.pick(["text", "blob"]));
        match text.or(embedded).and_then(|string| Some((string, string.text_length()?))) {
            Some((string, length)) => Block::Text { string, length, is_resource: text.is_none() },
            None if data.or(blob).is_some() => Block::Binary,
            None => Block::Other,
        }
    }
}

pub struct ToolResult<'a> {
    json: Json<'a>,
    blocks: Vec<(Json<'a>, Block<'a>)>,
    structured: Option<Json<'a>>,
    is_error: bool,
}

/// A result after its cut.
pub struct Cut {
    pub json: Vec<u8>,
    /// Whether a successful result is now flagged as an error.
    pub is_flagged: bool,
}

impl<'a> ToolResult<'a> {
    pub fn read(json: Json<'a>) -> ToolResult<'a> {
        let [content, structured, is_error] = json.pick(["content", "structuredContent", "isError"]);
        let blocks = content.into_iter().flat_map(Json::elements).map(|block| (block, Block::read(block))).collect();
        ToolResult { json, blocks, structured, is_error: is_error.is_some_and(Json::is_true) }
    }

    /// The bytes of text that a model would read. The structured content usually repeats the blocks, and a host passes
    /// on one of the two.
    pub fn text_bytes(&self) -> usize {
        self.block_bytes().max(self.structured.map_or(0, |structured| structured.bytes().len()))
    }

    fn block_bytes(&self) -> usize {
        self.blocks.iter().map(size).sum()
    }

    /// What to save of it, and the file's extension: the plain text if it has nothing else, or else its JSON.
    pub fn whole(&self) -> (Cow<'a, [u8]>, &'static str) {
        let texts = self.blocks.iter().map(|(_, block)| match block {
            Block::Text { string, is_resource: false, .. } => string.text(),
            _ => None,
        });
        match texts.collect::<Option<Vec<_>>>().filter(|_| self.structured.is_none()) {
            Some(texts) => (texts.join("\n").into_bytes().into(), "txt"),
            None => (self.json.bytes().into(), "json"),
        }
    }

    /// The result with at most about `cap` bytes of text, which end in `note`.
    pub fn cut(&self, cap: usize, note: &str, output: Output) -> Cut {
        let too_large = self.structured.filter(|structured| structured.bytes().len() > cap);
        let structured = match too_large {
            Some(structured) => (output == Output::Shaped).then(|| cut_strings(structured, cap, note)).flatten(),
            None => self.structured.map(|structured| structured.bytes().to_vec()),
        };
        let dropped = too_large.filter(|_| structured.is_none());
        let is_flagged = dropped.is_some() && output != Output::Free && !self.is_error;
        let note = if is_flagged { format!("{note}\n{FLAGGED}") } else { note.to_owned() };
        let content = self.cut_blocks(room_beside(&note, cap), &note, dropped);

        let mut members: Vec<Vec<u8>> = vec![[br#""content":"#, &content[..]].concat()];
        members.extend(structured.map(|structured| [br#""structuredContent":"#, &structured[..]].concat()));
        members.extend(is_flagged.then(|| br#""isError":true"#.to_vec()));
        let is_replaced = |key: Json<'_>| {
            key.is_text("content") || key.is_text("structuredContent") || is_flagged && key.is_text("isError")
        };
        let others = self.json.members().filter(|(key, _)| !is_replaced(*key));
        members.extend(others.map(|(key, value)| [key.bytes(), b":", value.bytes()].concat()));
        Cut { json: [b"{", &members.join(&b',')[..], b"}"].concat(), is_flagged }
    }

    /// The blocks that fit in `room`, and the note. The start of `dropped` structured content takes any room left over.
    fn cut_blocks(&self, mut room: usize, note: &str, dropped: Option<Json<'_>>) -> Vec<u8> {
        let (mut kept, mut has_note) = (Vec::<Vec<u8>>::new(), false);
        for entry @ (json, block) in &self.blocks {
            match block {
                _ if size(entry) <= room => kept.push(json.bytes().to_vec()),
                Block::Text { string, is_resource, .. } if room > 0 => {
                    let whole = string.text().unwrap_or_default();
                    let start = prefix(&whole, room);
                    let text = if *is_resource { start.to_owned() } else { format!("{start}\n{note}") };
                    has_note = !is_resource;
                    if !text.trim().is_empty() {
                        kept.push(json::splice(json.bytes(), [(string.span_in(json.bytes()), quoted(&text))]));
                    }
                }
                _ => {}
            }
            room = room.saturating_sub(size(entry));
        }
        if !has_note {
            let start = dropped.map(|dropped| format!("{}\n", prefix(&json::lossy(dropped.bytes()), room)));
            let text = format!("{}{note}", start.unwrap_or_default());
            kept.push(json!({"type": "text", "text": text}).to_string().into_bytes());
        }
        json::array(kept)
    }
}

fn size((json, block): &(Json<'_>, Block<'_>)) -> usize {
    match block {
        Block::Text { length, .. } => *length,
        Block::Binary => 0,
        Block::Other => json.bytes().len(),
    }
}

/// The bytes of a cap that are left for the result's own text. A tiny cap is overrun, so that both fit.
fn room_beside(note: &str, cap: usize) -> usize {
    cap.saturating_sub(note.len() + 1).max(cap / 2)
}

/// The start of a text and the note, in about `cap` bytes.
pub fn start_of(text: &str, cap: usize, note: &str) -> String {
    format!("{}\n{note}", prefix(text, room_beside(note, cap)))
}

fn quoted(text: &str) -> Vec<u8> {
    Value::from(text).to_string().into_bytes()
}

/// The structured content with its long strings cut, each ending in the note. `None` if that cannot bring it under the
/// cap. An array is never shortened, since nothing in it could show that items are missing.
fn cut_strings(structured: Json<'_>, cap: usize, note: &str) -> Option<Vec<u8>> {
    let (bytes, mut long) = (structured.bytes(), Vec::new());
    find_long_strings(structured, MAX_DEPTH, &mut long);
    let rest = bytes.len() - long.iter().map(|string| string.bytes().len()).sum::<usize>();
    let share = cap.checked_sub(rest)?.checked_div(long.len()).filter(|share| *share >= 2 * note.len())?;
    let cut = |string: Json<'_>| {
        let text = string.text().filter(|text| text.len() > share)?;
        Some((string.span_in(bytes), quoted(&start_of(&text, share, note))))
    };
    Some(json::splice(bytes, long.into_iter().filter_map(cut)))
}

fn find_long_strings<'a>(json: Json<'a>, depth: usize, found: &mut Vec<Json<'a>>) {
    if json.bytes().len() <= SHORT_STRING_BYTES || depth == 0 {
        return;
    }
    found.extend(json.escaped().map(|_| json));
    for inner in json.elements().chain(json.members().map(|(_, value)| value)) {
        find_long_strings(inner, depth - 1, found);
    }
}

/// A JSON-RPC error with its code, and as its message the start of its whole text and the note.
pub fn cut_error(error: Json<'_>, cap: usize, note: &str) -> Vec<u8> {
    let [code, message, data] = error.pick(["code", "message", "data"]);
    let data = data.map(|data| format!(" {}", json::lossy(data.bytes()))).unwrap_or_default();
    let text = format!("{}{data}", message.and_then(Json::text).unwrap_or_default());
    let code = code.and_then(Json::number::<i64>).unwrap_or(-32603);
    json!({"code": code, "message": start_of(&text, cap, note)}).to_string().into_bytes()
}

/// The first text in the head of a message that is too large to parse, or else the head itself.
pub fn first_text(head: &[u8]) -> String {
    let text_at = |at: usize| {
        let mut members = Json::members_from(&head[at..]);
        let (_, value) = members.next().or_else(|| members.unfinished())?;
        let closed = [value.bytes(), b"\""].concat();
        value.text().or_else(|| Json::unchecked(&closed).text()).map(Cow::into_owned)
    };
    memmem::find_iter(head, br#""text""#).take(16).find_map(text_at).unwrap_or_else(|| json::lossy(head).into_owned())
}

#[cfg(test)]
mod tests;

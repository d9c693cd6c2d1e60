//! Parses the rows of Gemini CLI's transcripts.
//!
//! A message is written again whenever it changes. No row has a response id, or records a model error.

use std::collections::HashSet;

use serde_json::{Value, json};

use crate::domain::id::Fingerprint;
use crate::domain::time::Time;
use crate::host::rows::{self, Answered, Parser, Rows, Usage, is};
use crate::wire::json::Json;
use crate::wire::usage::{Api, Gemini};

/// The start of the summary that takes the place of a compacted history.
const SUMMARY: &[u8] = b"<state_snapshot>";

#[derive(Default)]
pub struct Reader {
    /// The token counts and the calls that have been read already.
    seen: HashSet<Fingerprint>,
}

impl Parser for Reader {
    fn read(&mut self, row: &[u8], out: &mut Rows<'_>) -> Option<()> {
        let mut members = Json::unchecked(row).members();
        let [kind, id, stamp, tokens, model, calls, changes, content] =
            members.pick(["type", "id", "timestamp", "tokens", "model", "toolCalls", "$set", "content"]);
        members.is_closed().then_some(())?;
        // A row that replaces the whole history may hold messages that have no row of their own.
        for message in changes.and_then(|changes| changes.get("messages")).into_iter().flat_map(Json::elements) {
            if message.is_object() && message.get("$set").is_none() {
                self.read(message.bytes(), out);
            }
        }
        let is_summary =
            |content: &Json<'_>| is(kind, "user") && memchr::memmem::find(content.bytes(), SUMMARY).is_some();
        if let Some(summary) = content.filter(is_summary).map(|content| Fingerprint::of(content.bytes()))
            && self.seen.insert(summary)
        {
            out.compacted(rows::time(stamp)?, summary);
        }
        if !is(kind, "gemini") {
            return Some(());
        }
        let (key, at) = (rows::fingerprint(id)?, rows::time(stamp)?);
        if let Some(tokens) = tokens.filter(|tokens| tokens.is_object())
            && self.seen.insert(key.and(Fingerprint::of(tokens.bytes())))
        {
            let tokens: Value = serde_json::from_slice(tokens.bytes()).ok()?;
            let billable = Gemini.billable(&json!({
                "promptTokenCount": tokens["input"],
                "cachedContentTokenCount": tokens["cached"],
                "toolUsePromptTokenCount": tokens["tool"],
                "candidatesTokenCount": tokens["output"],
                "thoughtsTokenCount": tokens["thoughts"],
            }));
            out.turn(at, Usage { key, response: None, model: &rows::name(model), billable, partial: false });
        }
        for call in calls.into_iter().flat_map(Json::elements) {
            self.read_call(call, key, at, out);
        }
        Some(())
    }
}

impl Reader {
    fn read_call(&mut self, call: Json<'_>, message: Fingerprint, since: Time, out: &mut Rows<'_>) -> Option<()> {
        let [id, title, arguments, status, stamp, parts] =
            call.pick(["id", "displayName", "args", "status", "timestamp", "result"]);
        // The `name` field is ambiguous: it joins the server and the tool with a character that both may contain.
        let title = title?.text()?;
        let (tool, server) = title.strip_suffix(" MCP Server)")?.split_once(" (")?;
        let key = message.and(rows::fingerprint(id)?);
        if !(is(status, "success") || is(status, "error")) || !self.seen.insert(key) {
            return None;
        }
        let parts = || parts.into_iter().flat_map(Json::elements);
        let result =
            parts().find_map(|part| part.get("functionResponse")?.get("response")).unwrap_or(Json::unchecked(b"{}"));
        let images = parts().filter_map(|part| {
            let [media_type, data] = part.get("inlineData")?.pick(["mimeType", "data"]);
            Some((rows::name(media_type), data?)).filter(|(media_type, _)| media_type.starts_with("image/"))
        });
        let at = rows::time(stamp).unwrap_or(since);
        let answered = Answered {
            result,
            failure: is(status, "error").then(|| rows::words(result.get("error").unwrap_or(result))),
            micros: at.since(since).as_micros() as u64,
            images: images.collect(),
        };
        out.answer(at, out.ask(key, server, tool, arguments), answered);
        Some(())
    }
}

//! Parses the rows of Claude Code's transcripts.

use std::collections::HashMap;
use std::path::Path;
use std::sync::LazyLock;
use std::time::Duration;

use regex::bytes::Regex;

use super::compaction::{Compactions, Request};
use super::dialogue::DialogueReader;
use super::heading::{HeadingReader, is_question};
use super::hook::READ_ONLY_TOOLS;
use crate::domain::event::ToolRef;
use crate::domain::event::hook::Activity;
use crate::domain::event::usage::{ErrorClass, Tokens};
use crate::domain::id::Fingerprint;
use crate::domain::time::Time;
use crate::host::marks;
use crate::host::rows::{self, Answered, Asked, Failure, MAX_OPEN_CALLS, Parser, Rows, Usage, is};
use crate::wire::json::Json;
use crate::wire::usage::{Anthropic, Api, Billable};

/// The tolerance in comparing times. Start times are known to about a second, and rows are written a little out of
/// order.
pub const CLOCK_SLACK: Duration = Duration::from_secs(2);
/// How the result of a call starts that its user declined or interrupted.
const DECLINED: [&str; 2] = ["The user doesn't want", "[Request interrupted"];

/// Strings of which every useful row has one, so that most rows are skipped unparsed. They cannot match inside a JSON
/// string, where quotes are escaped.
static MARKS: LazyLock<Regex> = LazyLock::new(|| {
    let marks = r#""(assistant|user|api_error|compact_boundary|turn_duration|cost-state|custom-title)""#;
    Regex::new(marks).expect("the pattern is valid")
});

#[derive(Default)]
pub struct Reader {
    has_begun: bool,
    /// Rows older than this are copies. A fork writes its prompt first, and then its parent's rows with their old
    /// times.
    replays_before: Option<Time>,
    /// The last usage seen. A response has a row for each of its blocks, mostly with the same counts.
    last_usage: Fingerprint,
    open_calls: HashMap<Fingerprint, (Time, Asked)>,
    compactions: Compactions,
    is_subagent: bool,
    heading: HeadingReader,
    dialogue: DialogueReader,
}

impl Parser for Reader {
    fn memory(&self) -> serde_json::Value {
        serde_json::json!((self.has_begun, self.replays_before, self.last_usage, self.compactions.memory()))
    }

    fn recall(&mut self, memory: serde_json::Value) -> Option<()> {
        let compactions;
        (self.has_begun, self.replays_before, self.last_usage, compactions) = serde_json::from_value(memory).ok()?;
        self.compactions.recall(compactions)
    }

    fn unanswered(&self) -> Vec<(Time, ToolRef)> {
        self.open_calls.values().map(|(since, asked)| (*since, asked.tool())).collect()
    }

    fn read(&mut self, row: &[u8], out: &mut Rows<'_>) -> Option<()> {
        if !std::mem::replace(&mut self.has_begun, true) {
            let [kind, stamp] = Json::unchecked(row).pick(["type", "timestamp"]);
            self.replays_before = rows::time(stamp).filter(|_| is(kind, "queue-operation"));
        }
        if !MARKS.is_match(row) {
            return Some(());
        }
        let mut members = Json::unchecked(row).members();
        let [kind, subtype, stamp, message, directory, forked_from, is_error, is_summary, is_meta, is_sidechain] =
            members.pick([
                "type",
                "subtype",
                "timestamp",
                "message",
                "cwd",
                "forkedFrom",
                "isApiErrorMessage",
                "isCompactSummary",
                "isMeta",
                "isSidechain",
            ]);
        members.is_closed().then_some(())?;
        if let Some(dialogue) = &mut out.dialogue {
            dialogue.speaker = self.dialogue.speaker(row);
        }
        if is(kind, "cost-state") {
            self.compactions.settle(Json::unchecked(row).get("modelUsage").unwrap_or(Json::unchecked(b"{}")), out);
            return Some(());
        }
        let is_main = !(self.is_subagent || is_sidechain.is_some_and(Json::is_true));
        if is_main && is(kind, "custom-title") {
            out.heading.named(&Json::unchecked(row).get("customTitle")?.text()?);
        } else if is_main && is(subtype, "turn_duration") {
            out.heading.does(rows::time(stamp)?, Activity::Idle);
        }
        let [is_retry, is_compaction] =
            ["api_error", "compact_boundary"].map(|wanted| is(kind, "system") && is(subtype, wanted));
        if !(is(kind, "assistant") || is(kind, "user") || is_retry || is_compaction) {
            return Some(());
        }
        let at = rows::time(stamp);
        let is_replayed = self.replays_before.zip(at).is_some_and(|(start, at)| at + CLOCK_SLACK < start);
        if is_replayed || forked_from.is_some_and(Json::is_object) {
            mark_copy(row, is_compaction, out);
            return Some(());
        }
        let at = at?;
        self.replays_before = None;
        out.works_in(directory);
        if is_retry {
            read_retry(row, at, out)
        } else if is_compaction {
            let metadata = Json::unchecked(row).get("compactMetadata").unwrap_or(Json::unchecked(b"{}"));
            self.compactions.estimate(row_key(row), at, metadata, out);
            out.compacted(at, row_key(row));
            Some(())
        } else if is_summary.is_some_and(Json::is_true) {
            self.compactions.add_summary(message?.get("content")?, out);
            Some(())
        } else if is(kind, "user") {
            let Some(content) = message.and_then(|message| message.get("content")) else { return Some(()) };
            if is_main && !is_meta.is_some_and(Json::is_true) {
                self.heading.read_user(content, at, &mut out.heading);
            }
            if let Some(dialogue) = &mut out.dialogue {
                self.dialogue.read_user(row, content, at, dialogue);
            }
            self.read_results(content, at, out);
            Some(())
        } else {
            let [id, model, usage, stop, content] = message?.pick(["id", "model", "usage", "stop_reason", "content"]);
            if is_main {
                self.heading.read_response(stop, at, &mut out.heading);
            }
            let is_synthetic = is(model, "<synthetic>");
            let says_error = || content.is_some_and(|content| rows::words(content).starts_with("API Error"));
            if is_error.is_some_and(Json::is_true) || is_synthetic && says_error() {
                if is_main {
                    out.heading.does(at, Activity::Idle);
                }
                return read_error(row, content?, at, out);
            }
            if let Some(dialogue) = out.dialogue.as_mut().filter(|_| !is_synthetic) {
                self.dialogue.read_response(message?, at, dialogue);
            }
            if let Some(usage) = usage.filter(|usage| usage.is_object() && !is_synthetic) {
                let (response, partial) = (rows::fingerprint(id), stop.is_some_and(Json::is_null));
                let key = response.unwrap_or_else(|| Fingerprint::of(row));
                let seen = key.and(Fingerprint::of(usage.bytes())).and(Fingerprint(partial.into()));
                if std::mem::replace(&mut self.last_usage, seen) != seen {
                    let (model, mut billable) = (rows::name(model), billable(usage)?);
                    for ((model, billable), step) in billable.take_advice().into_iter().zip(1..) {
                        let advice = Request { key: key.and(Fingerprint(step)), at, model, billable };
                        advice.add_to(out, false);
                        self.compactions.count(&advice);
                    }
                    out.turn(at, Usage { key, response, model: &model, billable: billable.clone(), partial });
                    self.compactions.follow(Request { key, at, model, billable });
                }
            }
            for block in content.into_iter().flat_map(Json::elements) {
                self.open_call(block, is_main, at, out);
            }
            Some(())
        }
    }
}

impl Reader {
    pub fn new(file: &Path) -> Reader {
        let is_subagent = file.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"agent-"));
        Reader {
            compactions: Compactions::of(file),
            is_subagent,
            dialogue: DialogueReader::of(file),
            ..Reader::default()
        }
    }

    fn open_call(&mut self, block: Json<'_>, is_main: bool, at: Time, out: &mut Rows<'_>) -> Option<()> {
        let [kind, id, name, input] = block.pick(["type", "id", "name", "input"]);
        let name = name.filter(|_| is(kind, "tool_use"))?.text()?;
        if is_main && is_question(&name) {
            out.heading.does(at, Activity::Waiting);
        }
        if self.open_calls.len() >= MAX_OPEN_CALLS {
            self.open_calls.clear();
        }
        let id = rows::fingerprint(id)?;
        let key = id.and(Fingerprint(at.0 as u64));
        let asked = match name.strip_prefix("mcp__").and_then(|rest| rest.split_once("__")) {
            Some((server, tool)) => out.ask(key, server, tool, input),
            None => out.ask_builtin(key, &name, input, READ_ONLY_TOOLS),
        };
        self.open_calls.insert(id, (at, asked.with_id(id)));
        Some(())
    }

    fn read_results(&mut self, blocks: Json<'_>, at: Time, out: &mut Rows<'_>) {
        for block in blocks.elements() {
            let [id, content, is_error] = block.pick(["tool_use_id", "content", "is_error"]);
            let Some((since, asked)) = rows::fingerprint(id).and_then(|id| self.open_calls.remove(&id)) else {
                continue;
            };
            let result = content.unwrap_or(Json::unchecked(b"[]"));
            let failure = is_error.is_some_and(Json::is_true).then(|| rows::words(result));
            if failure.as_ref().is_some_and(|words| DECLINED.iter().any(|start| words.starts_with(start))) {
                out.cancel(at, asked);
                continue;
            }
            let images = result.elements().filter_map(|block| {
                let [kind, source] = block.pick(["type", "source"]);
                let [media_type, data] = source.filter(|_| is(kind, "image"))?.pick(["media_type", "data"]);
                Some((rows::name(media_type), data?))
            });
            let answered =
                Answered { result, failure, micros: at.since(since).as_micros() as u64, images: images.collect() };
            out.answer(at, asked, answered);
        }
    }
}

/// Reads a usage object as the meter does. Parsing each one into a `Value` would take much of a first read, so only one
/// with extra steps is parsed that way.
pub fn billable(usage: Json<'_>) -> Option<Billable> {
    let [input, output, read, write, writes, tools, speed, region, steps] = usage.pick([
        "input_tokens",
        "output_tokens",
        "cache_read_input_tokens",
        "cache_creation_input_tokens",
        "cache_creation",
        "server_tool_use",
        "speed",
        "inference_geo",
        "iterations",
    ]);
    if steps.is_some_and(|steps| steps.elements().any(|step| !is(step.get("type"), "message"))) {
        return Some(Anthropic.billable(&serde_json::from_slice(usage.bytes()).ok()?));
    }
    let count = |value: Option<Json<'_>>| value.and_then(Json::number::<f64>).unwrap_or(0.0) as u64;
    let [short, long] = writes
        .map_or([0; 2], |writes| writes.pick(["ephemeral_5m_input_tokens", "ephemeral_1h_input_tokens"]).map(count));
    let cache_write = count(write).max(short.saturating_add(long));
    Some(Billable {
        tokens: Tokens { input: count(input), output: count(output), cache_read: count(read), cache_write },
        long_cache_write: long,
        web_searches: count(tools.and_then(|tools| tools.get("web_search_requests"))),
        tier: Some(rows::name(speed)).filter(|tier| !tier.is_empty()),
        is_us_only: is(region, "us"),
        ..Billable::default()
    })
}

pub fn row_key(row: &[u8]) -> Fingerprint {
    rows::fingerprint(Json::unchecked(row).get("uuid")).unwrap_or_else(|| Fingerprint::of(row))
}

/// Notes the marks of a row that a fork copied from its parent.
fn mark_copy(row: &[u8], is_compaction: bool, out: &mut Rows<'_>) -> Option<()> {
    let [stamp, message, forked_from] = Json::unchecked(row).pick(["timestamp", "message", "forkedFrom"]);
    let parent = forked_from.and_then(|from| from.get("sessionId")?.text());
    let at = rows::time(stamp)?;
    out.heading.marks.extend(parent.map(|id| marks::of_conversation(&id, at)));
    if is_compaction {
        out.copied_compaction(at, row_key(row));
    }
    let response = rows::fingerprint(message?.get("id"))?;
    out.heading.marks.push(marks::of_turn(at, Some(response), Tokens::default()));
    Some(())
}

fn read_retry(row: &[u8], at: Time, out: &mut Rows<'_>) -> Option<()> {
    let error = Json::unchecked(row).get("error")?;
    let [status, message, body] = error.pick(["status", "message", "error"]);
    let (status, body) = (status.and_then(Json::number), &rows::words(message.or(body).unwrap_or(error)));
    out.error(at, Failure { key: row_key(row), status, body, class: None, retry: true, gave_up: false });
    Some(())
}

fn read_error(row: &[u8], content: Json<'_>, at: Time, out: &mut Rows<'_>) -> Option<()> {
    let [status, kind, details] = Json::unchecked(row).pick(["apiErrorStatus", "apiError", "errorDetails"]);
    let notice = rows::words(content);
    let has_healed = is(kind, "media_removed") || notice.contains("could not be processed and was removed");
    let body = &details.filter(|details| !details.is_null()).map_or(notice, rows::words);
    let quoted = || body.trim_start_matches("API Error: ").get(..3)?.parse().ok();
    let failure = Failure {
        key: row_key(row),
        status: status.and_then(Json::number).or_else(quoted),
        body,
        class: has_healed.then_some(ErrorClass::ImageCorruption),
        retry: false,
        gave_up: !has_healed,
    };
    out.error(at, failure);
    Some(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn usage_reads_as_the_meter_reads_it() {
        let cases = [
            r#"{"input_tokens":7,"output_tokens":12.0,"cache_read_input_tokens":3,"cache_creation_input_tokens":null}"#,
            r#"{"cache_creation":{"ephemeral_5m_input_tokens":2,"ephemeral_1h_input_tokens":5},"speed":"fast"}"#,
            r#"{"server_tool_use":{"web_search_requests":2},"iterations":[{"type":"message","input_tokens":9}]}"#,
            r#"{"input_tokens":1,"iterations":[{"type":"compaction","input_tokens":900}]}"#,
        ];
        for usage in cases {
            let metered = Anthropic.billable(&serde_json::from_str(usage).unwrap());
            assert_eq!(billable(Json::unchecked(usage.as_bytes())), Some(metered), "{usage}");
        }
    }
}

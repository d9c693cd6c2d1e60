//! Parses the rows of Codex's transcripts.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::builtin::BuiltinCalls;
use super::{Codex, dialogue, heading};
use crate::domain::event::ToolRef;
use crate::domain::event::usage::Tokens;
use crate::domain::id::{self, Fingerprint, Name, SessionId};
use crate::domain::time::Time;
use crate::host::interface::Transcripts;
use crate::host::jsonl::{each_row, first_row};
use crate::host::marks;
use crate::host::rows::{self, Answered, Failure, Parser, Rows, Usage, is};
use crate::wire::json::Json;
use crate::wire::mcp::Answer;
use crate::wire::media;
use crate::wire::usage::{Api, Billable, Responses};

/// A fork writes its parent's rows within this time, which is sooner than any model answers.
const REPLAY_TIME: Duration = Duration::from_secs(1);
const MAX_ANCESTORS: usize = 64;

#[derive(Default)]
pub struct Reader {
    home: PathBuf,
    thread: Option<Fingerprint>,
    model: Name,
    /// The service tier in force.
    tier: Option<Name>,
    /// Whether a `token_usage_record` row was seen. After one, `token_count` rows only repeat those counts.
    has_usage_records: bool,
    total: Option<Tokens>,
    /// The marks of the rows that a fork copied from its parent. If the parent is gone, `replays_before` tells them by
    /// their time.
    inherited: HashSet<Fingerprint>,
    replays_before: Time,
    /// The thread's id, if it is a sub-agent's.
    subagent: Option<Name>,
    builtin_calls: BuiltinCalls,
    /// When the response in progress asked for its first call. Codex runs a call before it writes that response's usage.
    called_at: Option<Time>,
}

impl Parser for Reader {
    /// `inherited` is left out. A fork has copied its parent's rows before its first hook fires.
    fn memory(&self) -> serde_json::Value {
        serde_json::json!((
            self.thread,
            &self.model,
            &self.tier,
            self.has_usage_records,
            self.total,
            self.builtin_calls.turn
        ))
    }

    fn recall(&mut self, memory: serde_json::Value) -> Option<()> {
        (self.thread, self.model, self.tier, self.has_usage_records, self.total, self.builtin_calls.turn) =
            serde_json::from_value(memory).ok()?;
        Some(())
    }

    fn unanswered(&self) -> Vec<(Time, ToolRef)> {
        self.builtin_calls.unanswered()
    }

    fn read(&mut self, row: &[u8], out: &mut Rows<'_>) -> Option<()> {
        let mut members = Json::unchecked(row).members();
        let [kind, stamp, payload] = members.pick(["type", "timestamp", "payload"]);
        members.is_closed().then_some(())?;
        let (Some(kind), Some(payload)) = (kind.and_then(Json::escaped), payload) else { return Some(()) };
        if let Some(dialogue) = &mut out.dialogue {
            dialogue.speaker.clone_from(&self.subagent);
        }
        match kind {
            b"session_meta" if self.thread.is_none() => self.begin(payload, rows::time(stamp)?, out),
            b"turn_context" => {
                let [model, tier] = payload.pick(["model", "service_tier"]);
                self.model = rows::name(model);
                if tier.is_some() {
                    self.tier = tier_name(tier);
                }
            }
            b"compacted" => {
                let at = rows::time(stamp)?;
                out.compacted(at, self.thread.unwrap_or_default().and(Fingerprint(at.0 as u64)));
            }
            b"event_msg" if is_settings(payload) => self.apply_settings(payload.get("thread_settings")?),
            b"token_usage_record" | b"event_msg" | b"response_item" => {
                self.has_usage_records |= kind == b"token_usage_record";
                if let (Some(event), Some(at)) = (type_of(payload), rows::time(stamp)) {
                    self.follow(event, payload, at, out);
                }
                let Some(mark) = mark(payload) else { return Some(()) };
                let (at, known) = (rows::time(stamp)?, out.rows.len());
                self.read_event(payload, self.thread.unwrap_or_default().and(mark), at, out)?;
                if self.inherited.contains(&mark) || at < self.replays_before {
                    out.rows.truncate(known);
                }
            }
            _ => {}
        }
        Some(())
    }
}

fn is_settings(payload: Json<'_>) -> bool {
    type_of(payload) == Some(b"thread_settings_applied")
}

fn type_of(payload: Json<'_>) -> Option<&[u8]> {
    // The search ends at the type, which comes first, so the rest of a long event is not read twice.
    payload.members().find(|(key, _)| key.is_text("type"))?.1.escaped()
}

fn tier_name(tier: Option<Json<'_>>) -> Option<Name> {
    Some(rows::name(tier)).filter(|tier| !tier.is_empty())
}

/// Identifies an event within its thread, and is the same in a fork's copy. `None` for an event that mcpops does not
/// use.
fn mark(payload: Json<'_>) -> Option<Fingerprint> {
    let [kind, response, usage, info, item, call, turn] =
        payload.pick(["type", "response_id", "usage", "info", "item", "call_id", "turn_id"]);
    let whole = || Some(Fingerprint::of(payload.bytes()));
    match kind.and_then(Json::escaped) {
        None => usage.and_then(|_| rows::fingerprint(response).or_else(whole)),
        Some(b"token_count") => Some(Fingerprint::of(info?.get("total_token_usage")?.bytes())),
        Some(b"item_completed") => {
            let [kind, id] = item?.pick(["type", "id"]);
            let is_call = ["McpToolCall", "CommandExecution", "FileChange"].iter().any(|wanted| is(kind, wanted));
            Some(rows::fingerprint(id.filter(|_| is_call))?.and(rows::fingerprint(turn).unwrap_or_default()))
        }
        Some(b"mcp_tool_call_end" | b"function_call_output" | b"custom_tool_call_output") => rows::fingerprint(call),
        Some(b"task_complete" | b"turn_aborted") => whole(),
        Some(_) => None,
    }
}

impl Reader {
    pub fn new(home: &Path) -> Reader {
        Reader { home: home.to_owned(), ..Reader::default() }
    }

    fn begin(&mut self, header: Json<'_>, at: Time, out: &mut Rows<'_>) {
        let [thread, directory, parent] = header.pick(["id", "cwd", "forked_from_id"]);
        self.thread = Some(rows::fingerprint(thread).unwrap_or_default());
        let [spawner, source] = header.pick(["parent_thread_id", "source"]);
        let spawn = source.and_then(|source| source.get("subagent"));
        self.subagent = (rows::fingerprint(spawner).is_some() || spawn.is_some()).then(|| rows::name(thread));
        if let Some(dialogue) = &mut out.dialogue {
            let spawner = spawner.or_else(|| spawn?.get("thread_spawn")?.get("parent_thread_id"));
            dialogue.parents.extend(self.subagent.clone().map(|subagent| (subagent, rows::name(spawner))));
        }
        out.works_in(directory);
        let Some(parent) = parent.and_then(Json::text).and_then(|id| id.parse::<SessionId>().ok()) else { return };
        if self.subagent.is_none() {
            let ancestors = std::iter::successors(Some((parent.clone(), at)), |(thread, _)| self.parent_of(thread));
            out.heading
                .marks
                .extend(ancestors.take(MAX_ANCESTORS).map(|(id, at)| marks::of_conversation(id.as_str(), at)));
        }
        let inherit = |row: &[u8]| {
            let [stamp, payload] = Json::unchecked(row).pick(["timestamp", "payload"]);
            self.inherited.extend(payload.filter(|_| rows::time(stamp) <= Some(at)).and_then(mark));
        };
        if Codex.locate(&self.home, &parent).is_none_or(|file| each_row(&file, inherit).is_err()) {
            self.replays_before = at + REPLAY_TIME;
        }
    }

    /// The thread that another was forked from, and when.
    fn parent_of(&self, thread: &SessionId) -> Option<(SessionId, Time)> {
        let header = first_row(&Codex.locate(&self.home, thread)?)?;
        let [stamp, payload] = Json::unchecked(&header).pick(["timestamp", "payload"]);
        Some((payload?.get("forked_from_id")?.text()?.parse().ok()?, rows::time(stamp)?))
    }

    /// Notes what a row says of the turn in progress, without making an event of it.
    fn follow(&mut self, kind: &[u8], payload: Json<'_>, at: Time, out: &mut Rows<'_>) {
        match kind {
            b"task_started" => {
                self.builtin_calls.turn = rows::fingerprint(payload.get("turn_id")).unwrap_or_default();
                self.called_at = None;
            }
            b"function_call" | b"custom_tool_call" | b"local_shell_call" => {
                self.called_at.get_or_insert(at);
                self.builtin_calls.open(payload, self.thread.unwrap_or_default(), at, out);
            }
            _ => {}
        }
        if let Some(said) = &mut out.dialogue {
            dialogue::read(kind, payload, at, said);
        }
        if self.subagent.is_none() {
            heading::read(kind, payload, at, &mut out.heading);
        }
    }

    /// Takes a thread's settings. They are complete, so with no tier the standard one is in force again.
    fn apply_settings(&mut self, settings: Json<'_>) {
        let [model, tier] = settings.pick(["model", "service_tier"]);
        self.tier = tier_name(tier);
        if self.model.is_empty() {
            self.model = rows::name(model);
        }
    }

    fn read_event(&mut self, payload: Json<'_>, key: Fingerprint, at: Time, out: &mut Rows<'_>) -> Option<()> {
        let [kind, response, model, usage, info, item, error] =
            payload.pick(["type", "response_id", "model", "usage", "info", "item", "error"]);
        match kind.and_then(Json::escaped) {
            None => {
                let model = model.map_or_else(|| self.model.clone(), |model| rows::name(Some(model)));
                let billable = Billable { tokens: tokens(usage?)?, tier: self.tier.clone(), ..Billable::default() };
                out.turn(
                    self.called_at.take().unwrap_or(at),
                    Usage { key, response: rows::fingerprint(response), model: &model, billable, partial: false },
                );
            }
            Some(b"token_count") if self.has_usage_records => {}
            Some(b"token_count") => {
                let billable = Billable { tokens: self.growth(info?)?, tier: self.tier.clone(), ..Billable::default() };
                if billable.tokens != Tokens::default() {
                    out.turn(at, Usage { key, response: None, model: &self.model, billable, partial: false });
                }
            }
            Some(b"function_call_output" | b"custom_tool_call_output") => {
                self.builtin_calls.read_output(payload, at, out);
            }
            Some(b"item_completed") if !is(item?.get("type"), "McpToolCall") => {
                self.builtin_calls.read_item(payload, self.thread.unwrap_or_default(), at, out);
            }
            Some(b"task_complete" | b"turn_aborted") => {
                self.builtin_calls.end_turn(at, out);
                let Some(error) = error.filter(|error| !error.is_null()) else { return Some(()) };
                let body = &rows::words(error.get("message").unwrap_or(error));
                let status =
                    error.get("codex_error_info").and_then(|info| info.members().next()?.1.get("http_status_code"));
                // Codex passes a body on as it came only when the status was 400.
                let status = status.and_then(Json::number).or(body.starts_with('{').then_some(400));
                out.error(at, Failure { key, status, body, class: None, retry: false, gave_up: true });
            }
            Some(_) => {
                let id = rows::fingerprint(item.map_or_else(|| payload.get("call_id"), |item| item.get("id")))?;
                self.builtin_calls.forget(id);
                read_call(item.unwrap_or(payload), key, id, at, out)?;
            }
        }
        Some(())
    }

    /// The tokens used since the last row. Codex's counter is cumulative and may be repeated unchanged. It can also
    /// start from a parent's count, or start again.
    fn growth(&mut self, info: Json<'_>) -> Option<Tokens> {
        let [total, last] = info.pick(["total_token_usage", "last_token_usage"]);
        let total = tokens(total?)?;
        Some(match self.total.replace(total).filter(|before| total.zip(*before, u64::max) == total) {
            Some(before) => total.zip(before, u64::saturating_sub),
            None => last.filter(|last| last.is_object()).and_then(tokens).unwrap_or(total),
        })
    }
}

fn tokens(usage: Json<'_>) -> Option<Tokens> {
    let usage: serde_json::Value = serde_json::from_slice(usage.bytes()).ok()?;
    let as_on_the_wire = serde_json::json!({
        "input_tokens": usage.get("input_tokens"),
        "output_tokens": usage.get("output_tokens"),
        "input_tokens_details": {
            "cached_tokens": usage.get("cached_input_tokens"),
            "cache_write_tokens": usage.get("cache_write_input_tokens"),
        },
    });
    Some(Responses.billable(&as_on_the_wire).tokens)
}

/// Reads an MCP call. Older versions keep the request under `invocation`, and the result under `Ok` or `Err`.
fn read_call(item: Json<'_>, key: Fingerprint, id: Fingerprint, at: Time, out: &mut Rows<'_>) -> Option<()> {
    let [invocation, status, result, error, duration] =
        item.pick(["invocation", "status", "result", "error", "duration"]);
    let [server, tool, arguments] = invocation.unwrap_or(item).pick(["server", "tool", "arguments"]);
    let [ok, err] = result.map_or([None; 2], |result| result.pick(["Ok", "Err"]));
    let error = err.or(error).filter(|error| !error.is_null());
    let result = error.or(ok).or(result).unwrap_or(Json::unchecked(b"{}"));
    let failure = match Answer::of(error.map_or(Ok(result), Err)) {
        Answer::Failed(words) => Some(words),
        _ => is(status, "failed").then(|| rows::words(result.get("content").unwrap_or(result))),
    };
    let part = |unit| duration.and_then(|duration| duration.get(unit)?.number::<u64>()).unwrap_or(0);
    let images = media::blocks(result).into_iter().filter(|block| block.is_image);
    let answered = Answered {
        result,
        failure,
        micros: part("secs").saturating_mul(1_000_000).saturating_add(part("nanos") / 1_000),
        images: images.map(|image| (id::name(&image.media_type), image.data)).collect(),
    };
    out.answer(at, out.ask(key, &server?.text()?, &tool?.text()?, arguments).with_id(id), answered);
    Some(())
}

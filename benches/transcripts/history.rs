//! Writes a Claude Code history of any size, the same every time, whose token totals are known.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::Path;

use serde_json::{Value, json};

/// Input, output, cache reads and cache writes.
pub type Totals = [u64; 4];

const MODELS: [&str; 3] = ["claude-opus-4-6", "claude-sonnet-4-6", "claude-haiku-4-5-20251001"];
const CODE: &str = "    let name = config.get(\"name\").unwrap_or(\"agent\"); // as the user wrote it\n";

/// Each response has a row of text with early counts, a row with a tool call and the final counts, and a result.
/// One call in four goes to an MCP server.
pub fn write(home: &Path, files: u64, bytes_each: usize) -> io::Result<Totals> {
    let (mut totals, mut response) = (Totals::default(), 0_u64);
    for file in 0..files {
        let session = format!("{file:08x}-0000-4000-8000-000000000000");
        let folder = home.join(format!(".claude/projects/-srv-project-{}", file % 10));
        fs::create_dir_all(&folder)?;
        let mut out = BufWriter::new(File::create(folder.join(format!("{session}.jsonl")))?);
        let mut written = 0;
        while written < bytes_each {
            response += 1;
            let counts = [3 + response % 90, 20 + response % 700, 9_000 + response % 60_000, response % 2_000];
            totals.iter_mut().zip(counts).for_each(|(total, count)| *total += count);
            for row in rows(&session, response, counts) {
                let row = row.to_string();
                writeln!(out, "{row}")?;
                written += row.len() + 1;
            }
        }
        out.flush()?;
    }
    Ok(totals)
}

fn rows(session: &str, number: u64, [input, output, read, write]: Totals) -> [Value; 3] {
    let row = |step: u64, kind: &str, message: Value| {
        let time = chrono::DateTime::from_timestamp((1_780_000_000 + number * 30 + step).cast_signed(), 0);
        json!({
            "isSidechain": false, "message": message, "requestId": format!("req_{number:024}"), "type": kind,
            "uuid": format!("{number:08x}-{step:04}-4000-8000-000000000000"),
            "timestamp": time.map(|time| time.to_rfc3339_opts(chrono::SecondsFormat::Millis, true)),
            "cwd": "/srv/project", "sessionId": session, "version": "2.1.358",
        })
    };
    let message = |block: Value, stop: Option<&str>, output: u64| {
        json!({
            "id": format!("msg_{number:024}"), "role": "assistant", "model": MODELS[(number % 3) as usize],
            "content": [block], "stop_reason": stop,
            "usage": {
                "input_tokens": input, "cache_creation_input_tokens": write, "cache_read_input_tokens": read,
                "output_tokens": output, "service_tier": "standard",
            },
        })
    };
    let (call, tool) =
        (format!("toolu_{number:024}"), if number.is_multiple_of(4) { "mcp__docs__read" } else { "Read" });
    let request = json!({"type": "tool_use", "id": call, "name": tool, "input": {"path": format!("src/{number}.rs")}});
    let text = format!("{number}\n{}", CODE.repeat((number % 80) as usize));
    let result = json!({"tool_use_id": call, "type": "tool_result", "content": text});
    [
        row(0, "assistant", message(json!({"type": "text", "text": "I will read the next file."}), None, 1)),
        row(1, "assistant", message(request, Some("tool_use"), output)),
        row(2, "user", json!({"role": "user", "content": [result]})),
    ]
}

/// From `mcpops sessions --all --json`.
pub fn totals_of_mcpops(sessions: &Value) -> Totals {
    let sum = |key| sessions.as_array().into_iter().flatten().filter_map(|row| row["tokens"][key].as_u64()).sum();
    ["input", "output", "cache_read", "cache_write"].map(sum)
}

/// From `mcpops report --by session --json`.
pub fn totals_of_report(rows: &Value) -> Totals {
    let sum = |key| rows.as_array().into_iter().flatten().filter_map(|row| row[key].as_u64()).sum();
    ["input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens"].map(sum)
}

pub const CCUSAGE_ARGUMENTS: [&str; 4] = ["claude", "session", "--offline", "--json"];

pub fn totals_of_ccusage(report: &Value) -> Totals {
    ["inputTokens", "outputTokens", "cacheReadTokens", "cacheCreationTokens"]
        .map(|key| report["totals"][key].as_u64().unwrap_or(0))
}

//! One hook call against `mcpops --version`, early and late in a session. `cargo bench --bench hook`.
//!
//! It plays Claude Code under a cost ceiling: before each call the transcript gains a response, which the hook prices.
#![allow(clippy::unwrap_used, reason = "a benchmark fails as a test does")]

mod common;

use std::fs::File;
use std::io::Write;
use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use self::common::support::Sandbox;
use self::common::{median, millis, report};

const EARLY: usize = 100;
const LATE: usize = 3_000;
/// Each figure is the median of this many calls on either side.
const AROUND: usize = 40;
const EVENTS: [&str; 3] = ["PreToolUse", "PostToolUse", "PostToolBatch"];

fn time(sandbox: &Sandbox, args: &[&str], input: &Value) -> Result<Duration> {
    let (mut command, input) = (sandbox.command(args), input.to_string());
    let start = Instant::now();
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
    // `--version` may exit without reading.
    _ = child.stdin.take().map(|mut stdin| stdin.write_all(input.as_bytes()));
    let output = child.wait_with_output()?;
    let took = start.elapsed();
    ensure!(output.status.success() && (args[0] != "hook" || output.stdout.is_empty()), "{output:?}");
    Ok(took)
}

/// Makes one call. Returns the time of each of its events, and then that of `--version`.
fn call(sandbox: &Sandbox, session: &str, number: usize) -> Result<Vec<Duration>> {
    let path = sandbox.home().join(format!(".claude/projects/-work/{session}.jsonl"));
    let mut transcript = File::options().append(true).create(true).open(&path)?;
    let (id, input) = (format!("toolu_{number}"), json!({"command": format!("cat notes/{number}.md")}));
    let output = format!("note {number}: {}", "some words ".repeat(50));
    let mut append = |kind: &str, message: Value| {
        writeln!(
            transcript,
            "{}",
            json!({"type": kind, "timestamp": chrono::Utc::now().to_rfc3339(), "message": message})
        )
    };
    let content = json!([{"type": "tool_use", "id": id, "name": "Bash", "input": input}]);
    let usage = json!({"input_tokens": 20, "cache_read_input_tokens": 30_000, "output_tokens": 90});
    append(
        "assistant",
        json!({"id": format!("msg_{number}"), "model": "claude-sonnet-4-5", "usage": usage, "content": content}),
    )?;
    let mut times = Vec::new();
    for name in EVENTS {
        let mut call = json!({"tool_name": "Bash", "tool_input": input, "tool_use_id": id});
        if name != "PreToolUse" {
            call["tool_response"] = json!({"stdout": output, "stderr": ""});
        }
        let mut event = if name == "PostToolBatch" { json!({"tool_calls": [call]}) } else { call };
        (event["session_id"], event["hook_event_name"]) = (json!(session), json!(name));
        (event["transcript_path"], event["cwd"]) = (json!(path), json!(sandbox.work()));
        times.push(time(sandbox, &["hook", "claude"], &event)?);
    }
    append("user", json!({"content": [{"type": "tool_result", "tool_use_id": id, "content": output}]}))?;
    times.push(time(sandbox, &["--version"], &Value::Null)?);
    Ok(times)
}

fn main() -> Result<()> {
    if !common::is_wanted() {
        return Ok(());
    }
    let sandbox = Sandbox::new();
    sandbox.config("[profiles.interactive]\nmax_cost_usd = 1000");
    std::fs::create_dir_all(sandbox.home().join(".claude/projects/-work"))?;
    let sessions = [("short", EARLY), ("long", LATE)];
    for (session, length) in sessions {
        (0..length - AROUND).try_for_each(|number| call(&sandbox, session, number).map(drop))?;
    }
    // The two sessions take turns, so that the machine's load affects both alike.
    let mut samples = [Vec::new(), Vec::new()];
    for step in 0..2 * AROUND {
        for ((session, length), samples) in sessions.iter().zip(&mut samples) {
            samples.push(call(&sandbox, session, length - AROUND + step)?);
        }
    }
    let row = sandbox.session("long");
    ensure!(row["builtin_calls"] == LATE + AROUND && row["turns"] == LATE + AROUND, "{row}");

    let of =
        |session: usize, part: usize| millis(median(&mut Vec::from_iter(samples[session].iter().map(|it| it[part]))));
    let version = of(0, EVENTS.len());
    println!("mcpops --version takes {version:.2} ms");
    for (part, name) in EVENTS.iter().enumerate() {
        let (early, late) = (of(0, part), of(1, part));
        report(&format!("{name}, call {EARLY} ({early:.2} ms), against --version"), early / version, 2.5, "x");
        report(&format!("{name}, call {LATE} ({late:.2} ms), against call {EARLY}"), late / early, 1.3, "x");
    }
    Ok(())
}

//! `mcpops hook`, fed with events in each host's format.

mod blocking;
mod budgets;
mod control;
mod controls;
mod counting;
mod faults;
mod records;

use std::cell::Cell;
use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;

use serde_json::{Value, json};

use crate::support::{Guard, Sandbox};

const ID: &str = "0b1c2d3e-talk";
const ENFORCING: &str = "[profiles.interactive]\non_loop = 'refuse'\non_error_storm = 'refuse'\n";

/// Plays a host: it runs the hook once for each event.
struct Host<'a> {
    sandbox: &'a Sandbox,
    name: &'static str,
    conversation: &'static str,
    serial: Cell<u64>,
}

impl<'a> Host<'a> {
    fn new(sandbox: &'a Sandbox, name: &'static str) -> Host<'a> {
        Host { sandbox, name, conversation: ID, serial: Cell::new(0) }
    }

    fn next(&self) -> u64 {
        self.serial.replace(self.serial.get() + 1)
    }

    fn transcript(&self) -> PathBuf {
        let id = self.conversation;
        self.sandbox.home().join(match self.name {
            "claude" => format!(".claude/projects/-work/{id}.jsonl"),
            "codex" => format!(".codex/sessions/2026/01/02/rollout-2026-01-02T03-04-05-{id}.jsonl"),
            _ => format!(".gemini/tmp/work/chats/session-2026-01-02T03-04-{}.jsonl", &id[..8]),
        })
    }

    fn append(&self, row: &Value) {
        fs::create_dir_all(self.transcript().parent().unwrap()).unwrap();
        writeln!(File::options().append(true).create(true).open(self.transcript()).unwrap(), "{row}").unwrap();
    }

    /// Adds a response that costs $0.03 to Claude Code's transcript.
    fn respond(&self, content: &Value) {
        let usage = json!({"input_tokens": 10_000, "output_tokens": 0});
        let id = format!("msg_{}", self.next());
        let message = json!({"id": id, "model": "claude-sonnet-4-5", "usage": usage, "content": content});
        self.append(&json!({"type": "assistant", "timestamp": now(), "message": message}));
    }

    fn event(&self, name: &str, fields: Value) -> Value {
        let common = json!({
            "session_id": self.conversation,
            "transcript_path": self.transcript(),
            "cwd": self.sandbox.work(),
            "hook_event_name": name,
        });
        with(common, fields)
    }

    fn prompt(&self) -> Value {
        self.event(if self.name == "gemini" { "BeforeAgent" } else { "UserPromptSubmit" }, json!({"prompt": "go"}))
    }

    /// The event before a new call.
    fn before(&self, tool: &str, input: Value) -> Value {
        let (name, id) = match self.name {
            "gemini" => ("BeforeTool", json!({"timestamp": format!("2026-01-02T03:04:05.{:03}Z", self.next())})),
            _ => ("PreToolUse", json!({"tool_use_id": format!("call_{}", self.next())})),
        };
        self.event(name, with(json!({"tool_name": tool, "tool_input": input}), id))
    }

    fn shell(&self, command: &str) -> Value {
        let input = json!({"command": command, "description": "again ".repeat(self.next() as usize % 50)});
        self.before(if self.name == "gemini" { "run_shell_command" } else { "Bash" }, input)
    }

    fn after(&self, before: &Value, output: &str) -> Value {
        let group = format!("<untrusted_context>\nOutput: {output}\nProcess Group PGID: {}\n", 900 + self.next());
        let (name, response) = match self.name {
            "claude" => ("PostToolUse", json!({"stdout": output, "stderr": ""})),
            "codex" => ("PostToolUse", json!(output)),
            _ => ("AfterTool", json!({"llmContent": group + "</untrusted_context>", "returnDisplay": output})),
        };
        with(before.clone(), json!({"hook_event_name": name, "tool_response": response}))
    }

    fn start_with(&self, bytes: &[u8]) -> Guard {
        let file = self.sandbox.write(format!("events/{}-{}", self.conversation, self.next()), bytes);
        Guard::spawn(self.sandbox.command(&["hook", self.name]).stdin(File::open(file).unwrap()))
    }

    fn start(&self, event: &Value) -> Guard {
        self.start_with(event.to_string().as_bytes())
    }

    /// The hook's answer, or null if it printed nothing.
    #[track_caller]
    fn send(&self, event: &Value) -> Value {
        answer(self.start(event))
    }

    /// Makes a call, which has this output unless it is denied. Returns the answer before it.
    #[track_caller]
    fn call(&self, before: &Value, output: &str) -> Value {
        let answer = self.send(before);
        if answer.is_null() {
            self.send(&self.after(before, output));
        }
        answer
    }

    #[track_caller]
    fn operate(&self, verb: &str, rest: &[&str]) {
        self.sandbox.run(&[&[verb, self.conversation], rest, &["--yes"]].concat()).success();
    }

    fn row(&self) -> Value {
        self.sandbox.session(self.conversation)
    }

    fn calls(&self) -> Vec<Value> {
        self.sandbox.traffic(self.conversation).into_iter().filter(|entry| entry["tool"].is_string()).collect()
    }
}

fn with(mut event: Value, mut fields: Value) -> Value {
    event.as_object_mut().unwrap().append(fields.as_object_mut().unwrap());
    event
}

fn now() -> String {
    chrono::Utc::now().to_rfc3339()
}

#[track_caller]
fn answer(mut hook: Guard) -> Value {
    let output = hook.finish().success();
    assert!(!output.stdout.contains("allow\""), "{output:?}");
    if output.stdout.is_empty() { Value::Null } else { serde_json::from_str(&output.stdout).unwrap() }
}

fn denies(answer: &Value) -> bool {
    answer["hookSpecificOutput"]["permissionDecision"] == "deny" || answer["decision"] == "deny"
}

fn stops(answer: &Value) -> bool {
    answer["continue"] == false
}

fn each_host(test: impl Fn(&Host<'_>)) {
    for name in ["claude", "codex", "gemini"] {
        eprintln!("as {name}");
        test(&Host::new(&Sandbox::new(), name));
    }
}

#[test]
fn a_turn_too_many_ends_the_turn_until_the_cap_is_extended() {
    let sandbox = Sandbox::new();
    sandbox.config("[profiles.interactive]\nmax_turns = 2");
    let host = Host::new(&sandbox, "claude");
    host.send(&host.prompt());
    for command in ["ls", "pwd"] {
        host.respond(&json!([]));
        assert_eq!(host.call(&host.shell(command), command), Value::Null);
    }
    host.respond(&json!([]));
    let answer = host.send(&host.shell("date"));
    assert_eq!(answer["continue"], false, "{answer}");
    assert!(answer.to_string().contains("has taken 3 model turns and its limit is 2"), "{answer}");
    sandbox.run(&["extend", ID, "--max-turns", "9", "--yes"]).success();
    assert_eq!(host.send(&host.shell("id")), Value::Null);
}

//! Writes journals whose clock a test controls.

use serde_json::{Value, json};

use crate::support::Sandbox;

/// 2026-06-01, at midnight UTC.
const START: i64 = 1_780_272_000_000;

/// The journal of a session under `interactive`. Each record comes a second after the one before.
pub struct Journal {
    text: String,
    now: i64,
    entries: u64,
}

impl Journal {
    pub fn new() -> Journal {
        Journal::opened(json!({}))
    }

    /// Its supervisor has gone, since no process has that id.
    pub fn supervised() -> Journal {
        Journal::opened(json!({"supervisor": {"pid": 2_000_000_000, "started": 1}}))
    }

    fn opened(opening: Value) -> Journal {
        Journal { text: String::new(), now: START, entries: 0 }.event(json!({"opened": opening}))
    }

    pub fn event(mut self, event: Value) -> Journal {
        self.text += &format!("{}\n", json!({"v": 1, "at": self.now, "e": event}));
        self.wait(1)
    }

    pub fn wait(self, seconds: i64) -> Journal {
        Journal { now: self.now + 1_000 * seconds, ..self }
    }

    /// A call with the same arguments as every other one of this tool.
    pub fn ask(self, tool: &str) -> Journal {
        self.ask_with(tool, 1)
    }

    fn ask_with(mut self, tool: &str, arguments: u64) -> Journal {
        self.entries += 1;
        let call = json!({"id": self.entries, "server": "site", "name": tool, "arguments": arguments});
        self.event(json!({"call": call}))
    }

    /// Answers the last call with the same result as ever, or with an error of this class.
    pub fn answer(self, error: Option<&str>) -> Journal {
        let outcome = error.map_or(json!("ok"), |class| json!({"error": class}));
        let reply = json!({"id": self.entries, "result": 7, "outcome": outcome});
        self.event(json!({"reply": reply}))
    }

    /// Calls that each bring something new.
    pub fn calls(self, count: u64) -> Journal {
        (0..count).fold(self, |journal, _| {
            let id = journal.entries + 1;
            journal.ask_with("get", id).event(json!({"reply": {"id": id, "result": 100 + id}}))
        })
    }

    pub fn repeat(self, tool: &str, error: Option<&str>, count: u64) -> Journal {
        (0..count).fold(self, |journal, _| journal.ask(tool).answer(error))
    }

    pub fn turn(mut self, dollars: f64) -> Journal {
        self.entries += 1;
        let turn = json!({
            "id": self.entries, "response": null, "model": "m", "tokens": {}, "cost": (dollars * 1e9).round() as u64,
            "source": "meter", "pricing": "bundled", "partial": false, "latency_ms": null,
        });
        self.event(json!({"turn": turn}))
    }

    pub fn exit(self, status: i32) -> Journal {
        self.event(json!({"ended": {"status": status}}))
    }

    pub fn save(self, sandbox: &Sandbox, id: &str) {
        sandbox.write(sandbox.state().join("sessions").join(id).join("journal.jsonl"), self.text);
    }
}

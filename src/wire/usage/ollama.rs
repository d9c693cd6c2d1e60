//! Ollama's own API. A stream is lines of JSON, and the last has the counts, each left out when it is zero.

use serde_json::{Value, json};

use super::{Api, Billable, Keep, Reading, count, text};
use crate::domain::event::usage::Tokens;

pub struct Ollama;

impl Api for Ollama {
    fn bills(&self, path: &str) -> bool {
        ["/api/chat", "/api/generate", "/api/embed"].iter().any(|ending| path.ends_with(ending))
    }

    fn keep(&self, key: &[u8]) -> Keep {
        match key {
            b"done" | b"prompt_eval_count" | b"eval_count" | b"remote_host" => Keep::Outline,
            _ => Keep::Nothing,
        }
    }

    fn read(&self, line: &Value, reading: &mut Reading) {
        // An embedding has counts, and no `done`.
        let is_last = line["done"] == true || line["done"].is_null() && line["prompt_eval_count"].is_number();
        let counts = || json!({"input": count(&line["prompt_eval_count"]), "output": count(&line["eval_count"])});
        reading.note(&Value::Null, &line["model"], &if is_last { counts() } else { Value::Null });
        reading.finished |= is_last;
        reading.server.resembles_ollama |= is_last;
        reading.server.passes_on |= text(&line["remote_host"]).is_some();
    }

    fn billable(&self, usage: &Value) -> Billable {
        let tokens = Tokens { input: count(&usage["input"]), output: count(&usage["output"]), ..Tokens::default() };
        Billable { tokens, ..Billable::default() }
    }

    fn streams_by_default(&self) -> bool {
        true
    }

    fn streams_lines(&self) -> bool {
        true
    }
}

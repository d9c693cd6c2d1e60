//! The calls of Codex's own tools in its transcript. They get the names that its hooks give them.
//!
//! The model's request and the output that it gets are rows of their own. Newer versions also write an item for each
//! command and patch, which has its exact status, and is the only trace of one that a script ran.

use std::collections::HashMap;

use serde_json::json;

use super::hook::READ_ONLY_TOOLS;
use crate::domain::event::ToolRef;
use crate::domain::id::{Fingerprint, Name};
use crate::domain::time::Time;
use crate::host::rows::{self, Answered, Asked, MAX_OPEN_CALLS, Rows, is};
use crate::wire::json::Json;

const SHELL: &str = "Bash";
const SHELL_TOOLS: [&str; 5] = ["exec_command", "shell", "shell_command", "local_shell", "container.exec"];
/// Tools that only poll a command or run a script. The command, and each call of the script, counts instead.
const UNCOUNTED_TOOLS: [&str; 3] = ["write_stdin", "exec", "wait"];
/// How the output of a call starts that failed without an exit status.
const FAILURES: [&str; 7] = [
    "unsupported ",
    "unable to ",
    "failed to ",
    "apply_patch verification failed",
    "patch rejected",
    "exec_command failed",
    "execution error",
];

#[derive(Default)]
pub struct BuiltinCalls {
    /// The turn in progress. Some gateways start their call ids again in each.
    pub turn: Fingerprint,
    open: HashMap<Fingerprint, Open>,
}

struct Open {
    since: Time,
    asked: Asked,
    /// What a command had printed when Codex stopped waiting for it.
    early_output: Option<String>,
}

impl BuiltinCalls {
    pub fn unanswered(&self) -> Vec<(Time, ToolRef)> {
        self.open.values().map(|open| (open.since, open.asked.tool())).collect()
    }

    /// Reads a `function_call`, a `custom_tool_call` or a `local_shell_call`.
    pub fn open(&mut self, request: Json<'_>, thread: Fingerprint, at: Time, out: &Rows<'_>) -> Option<()> {
        let [id, name, namespace, arguments, input, action] =
            request.pick(["call_id", "name", "namespace", "arguments", "input", "action"]);
        let (id, name) = (rows::fingerprint(id)?, if action.is_some() { "local_shell".into() } else { name?.text()? });
        if rows::name(namespace).starts_with("mcp__") || name.contains("__") || UNCOUNTED_TOOLS.contains(&&*name) {
            return None;
        }
        let arguments = arguments.and_then(Json::text).unwrap_or_default();
        let arguments = action.or_else(|| Json::parse(arguments.as_bytes()));
        let key = thread.and(id).and(self.turn);
        let asked = if SHELL_TOOLS.contains(&&*name) {
            ask_with_command(key, id, SHELL, arguments.and_then(|it| it.get("cmd").or(it.get("command"))), out)
        } else if input.is_some() {
            ask_with_command(key, id, &name, input, out)
        } else {
            out.ask_builtin(key, &name, arguments, READ_ONLY_TOOLS).with_id(id)
        };
        if self.open.len() >= MAX_OPEN_CALLS {
            self.open.clear();
        }
        self.open.insert(id, Open { since: at, asked, early_output: None });
        Some(())
    }

    /// Forgets a request that has turned out to be an MCP call.
    pub fn forget(&mut self, id: Fingerprint) {
        self.open.remove(&id);
    }

    /// Reads a `function_call_output` or a `custom_tool_call_output`.
    pub fn read_output(&mut self, payload: Json<'_>, at: Time, out: &mut Rows<'_>) -> Option<()> {
        let [id, output] = payload.pick(["call_id", "output"]);
        let id = rows::fingerprint(id).filter(|id| self.open.contains_key(id))?;
        let blocks = || output.into_iter().flat_map(Json::elements);
        let texts = blocks().filter_map(|block| block.get("text")).chain(output).filter_map(Json::text);
        let whole = texts.collect::<Vec<_>>().join("\n");
        let Output { text, status, is_running } = Output::of(&whole);
        if is_running {
            self.open.get_mut(&id)?.early_output = Some(text);
            return Some(());
        }
        let has_failed = status.map_or_else(|| FAILURES.iter().any(|start| text.starts_with(start)), |code| code != 0);
        let images = blocks().filter_map(|block| rows::data_url(block.get("image_url")?)).collect();
        let Open { since, asked, .. } = self.open.remove(&id)?;
        answer(asked, &text, has_failed, images, since..at, out);
        Some(())
    }

    /// Reads a completed `CommandExecution` or `FileChange`.
    pub fn read_item(&mut self, payload: Json<'_>, thread: Fingerprint, at: Time, out: &mut Rows<'_>) -> Option<()> {
        let [item, turn, started] = payload.pick(["item", "turn_id", "started_at_ms"]);
        let [id, status, source, command, changes, output, stdout, stderr] =
            item?.pick(["id", "status", "source", "command", "changes", "aggregated_output", "stdout", "stderr"]);
        let id = rows::fingerprint(id).filter(|_| !is(source, "user_shell"))?;
        let (since, asked) = match self.open.remove(&id) {
            Some(open) => (open.since, open.asked),
            None => {
                // The key equals that of the request, so an item that follows its output is not counted again.
                let key = thread.and(id).and(rows::fingerprint(turn).unwrap_or(self.turn));
                let asked = match changes {
                    Some(_) => out.ask_builtin(key, "apply_patch", changes, READ_ONLY_TOOLS).with_id(id),
                    None => ask_with_command(key, id, SHELL, command, out),
                };
                (started.and_then(Json::number).map_or(at, Time), asked)
            }
        };
        let text = output.and_then(Json::text).map(String::from);
        let text = text.unwrap_or_else(|| [stdout, stderr].into_iter().flatten().filter_map(Json::text).collect());
        answer(asked, &text, !is(status, "completed"), Vec::new(), since..at, out);
        Some(())
    }

    /// Reports the commands that outlive their turn, with what they had printed.
    pub fn end_turn(&mut self, at: Time, out: &mut Rows<'_>) {
        let mut open: Vec<Open> = self.open.drain().map(|(_, open)| open).collect();
        open.sort_by_key(|open| open.since);
        for Open { since, asked, early_output } in open {
            match early_output {
                Some(output) => answer(asked, &output, false, Vec::new(), since..at, out),
                None => out.cancel(at, asked),
            }
        }
    }
}

/// A call whose argument is `{"command": TEXT}`. Of the words `bash -lc SCRIPT`, the text is the script.
fn ask_with_command(key: Fingerprint, id: Fingerprint, tool: &str, command: Option<Json<'_>>, out: &Rows<'_>) -> Asked {
    let words: Vec<_> = command.into_iter().flat_map(|it| it.elements().chain([it])).filter_map(Json::text).collect();
    let text = match &words[..] {
        [_, flag, script] if flag == "-lc" || flag == "-c" => script.to_string(),
        words => words.join(" "),
    };
    let arguments = json!({"command": text}).to_string();
    out.ask_builtin(key, tool, Some(Json::unchecked(arguments.as_bytes())), READ_ONLY_TOOLS).with_id(id)
}

fn answer(
    asked: Asked,
    text: &str,
    has_failed: bool,
    images: Vec<(Name, Json<'_>)>,
    span: std::ops::Range<Time>,
    out: &mut Rows<'_>,
) {
    let text = json!(text).to_string();
    let result = Json::unchecked(text.as_bytes());
    let micros = span.end.since(span.start).as_micros() as u64;
    out.answer(span.end, asked, Answered { result, failure: has_failed.then(|| rows::words(result)), micros, images });
}

/// An output without its header, whose chunk id and wall time are new each time.
struct Output {
    text: String,
    status: Option<i64>,
    is_running: bool,
}

impl Output {
    fn of(whole: &str) -> Output {
        // Older versions write an object in place of the header.
        if let Some([Some(text), Some(metadata)]) =
            Json::parse(whole.as_bytes()).map(|it| it.pick(["output", "metadata"]))
        {
            let status = metadata.get("exit_code").and_then(Json::number);
            return Output { text: text.text().unwrap_or_default().into(), status, is_running: false };
        }
        let has_header = ["Chunk ID: ", "Wall time: ", "Exit code: "].iter().any(|start| whole.starts_with(start));
        let (header, text) = whole.split_once("\nOutput:").filter(|_| has_header).unwrap_or(("", whole));
        let status = header.lines().find_map(|line| {
            line.strip_prefix("Process exited with code ").or(line.strip_prefix("Exit code: "))?.parse().ok()
        });
        let text = text.strip_prefix('\n').unwrap_or(text).to_owned();
        Output { text, status, is_running: header.contains("Process running with session ID") }
    }
}

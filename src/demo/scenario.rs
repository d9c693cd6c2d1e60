//! A scenario: one agent run as a TOML file that scripts its model, its servers and the agent between them.
//!
//! ```toml
//! task = "Draw the home screen."
//!
//! [[model.steps]]
//! tool = "stitch/get_screen_code"
//! arguments = { screen = "home-{n}" }
//! times = 3
//!
//! [servers.stitch.tools.get_screen_code]
//! text = "<main>{screen}</main>"
//! ```

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::domain::id::TenantId;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Scenario {
    /// The agent's prompt. A model API that serves several scenarios tells them apart by it.
    pub task: String,
    pub agent: Agent,
    pub model: Model,
    pub servers: BTreeMap<String, Server>,
    /// The agent's own tools, which it has only with `--hooks`.
    pub builtin: BTreeMap<String, Tool>,
    pub demo: DemoSettings,
}

impl Scenario {
    pub fn load(path: &Path) -> Result<Scenario> {
        let text = fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?;
        toml::from_str(&text).with_context(|| format!("{} is not a valid scenario", path.display()))
    }
}

/// A number, or `"forever"`.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Repeats {
    Forever,
    #[serde(untagged)]
    Times(usize),
}

impl Repeats {
    pub fn are_spent(self, done: usize) -> bool {
        matches!(self, Repeats::Times(limit) if done >= limit)
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Agent {
    pub model: String,
    pub stream: bool,
    /// The agent exits with 1 when this many model requests in a row have failed.
    pub attempts: Repeats,
    /// The agent's pause after a failed model request or tool call.
    pub retry_ms: u64,
    /// The agent's exit status after the model's last message.
    pub exit_status: u8,
}

impl Default for Agent {
    fn default() -> Agent {
        Agent {
            model: "claude-sonnet-5-5".to_owned(),
            stream: true,
            attempts: Repeats::Times(4),
            retry_ms: 20,
            exit_status: 0,
        }
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Model {
    /// The tool calls that the model asks for, in order. It skips a tool that the request does not offer.
    pub steps: Vec<Step>,
    /// How often the model goes through the steps.
    pub rounds: Repeats,
    /// What the model says when no step is left.
    pub closing: String,
    pub delay_ms: u64,
    /// What each response reports.
    pub usage: Usage,
    pub error: Option<ModelError>,
}

impl Default for Model {
    fn default() -> Model {
        let usage = Usage { input: 100, output: 20, cache_read: 1_000, cache_write: 50 };
        Model { steps: Vec::new(), rounds: Repeats::Times(1), closing: "Done.".into(), delay_ms: 0, usage, error: None }
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Step {
    /// `server/tool`.
    pub tool: String,
    /// The call's arguments. In their strings, `{n}` counts the script's responses from 1.
    pub arguments: Map<String, Value>,
    /// How many responses in a row ask for this call.
    pub times: usize,
    /// How many calls each of those responses asks for.
    pub parallel: usize,
    /// Skipped when the system prompt holds this text, as a recovery's brief may.
    pub unless_told: Option<String>,
    /// Only the demo's earlier runs took this step.
    pub only_past: bool,
}

impl Default for Step {
    fn default() -> Step {
        Step { tool: String::new(), arguments: Map::new(), times: 1, parallel: 1, unless_told: None, only_past: false }
    }
}

#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Usage {
    pub input: u64,
    pub output: u64,
    pub cache_read: u64,
    pub cache_write: u64,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ModelError {
    pub when: Condition,
    pub status: u16,
    pub message: String,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Condition {
    Always,
    /// While the conversation holds an image.
    Image,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Server {
    pub tools: BTreeMap<String, Tool>,
    /// The version that it reports, if not that of mcpops.
    pub version: Option<String>,
    /// A real server for the agent to start in place of scripted tools.
    pub command: Vec<String>,
}

/// A scripted tool. In `text`, `error` and `writes`, `{n}` counts its calls from 1 and `{NAME}` is that argument.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Tool {
    pub description: String,
    /// As on the wire, such as `{ readOnlyHint = true }`.
    pub annotations: Option<rmcp::model::ToolAnnotations>,
    /// Its input schema, without the type.
    pub input: Map<String, Value>,
    /// The schema in the first process that serves it, as if the server were upgraded after that.
    pub first_input: Option<Map<String, Value>>,
    pub delay_ms: u64,
    pub text: String,
    /// The call fails with this text.
    pub error: Option<String>,
    /// The result also has a square PNG of noise with this many pixels a side: three bytes to the pixel.
    pub image: Option<u32>,
    /// The text is also saved as this file, under the working directory.
    pub writes: Option<String>,
    /// The tool stores its text as the item of this key, in `SCENARIO.SERVER.items`.
    pub puts: Option<String>,
    /// The tool answers `{"text": ...}` with the item of this key, or with its own text if there is none yet.
    pub gets: Option<String>,
    /// The tool signs its reply as requested for the call's `client_id`, and resolved to this tenant.
    pub signs: Option<String>,
    /// The call of this number does its work, and is never answered.
    pub hangs_at: Option<u64>,
    /// One call in this many fails with a rate limit.
    pub rate_limit_every: Option<u64>,
}

/// The settings that only `mcpops demo` reads.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct DemoSettings {
    pub profile: String,
    pub tenant: Option<TenantId>,
    /// Further flags for its `mcpops run`.
    pub run: Vec<String>,
    /// Its agent has no hooks, and keeps no transcript.
    pub without_hooks: bool,
    pub past: Option<Past>,
    /// The job has earlier runs, and none now.
    pub only_past: bool,
    /// Merged into the demo's config. In its strings, `{root}` is the demo's directory and `{mcpops}` the binary.
    pub config: Map<String, Value>,
    /// Written under the demo's directory before anything starts.
    pub files: BTreeMap<PathBuf, String>,
}

/// A job's earlier runs, which all succeeded.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Past {
    pub runs: u64,
    pub every_minutes: u64,
    /// When the latest one began. The default is `every_minutes`.
    pub latest_minutes_ago: Option<u64>,
    /// The latest one began no earlier than midnight, so that a day's budget counts it at any hour.
    #[serde(default)]
    pub ran_today: bool,
    /// How many of the model's steps each took.
    pub calls: usize,
    #[serde(default = "usual_turn_seconds")]
    pub turn_seconds: u64,
    pub closing: String,
    /// What a tool answered then, by `server/tool`, where that differs from now.
    #[serde(default)]
    pub replies: BTreeMap<String, String>,
}

fn usual_turn_seconds() -> u64 {
    6
}

/// Replaces each `{NAME}` that the values have.
pub fn fill(template: &str, values: &Map<String, Value>) -> String {
    values.iter().fold(template.to_owned(), |text, (name, value)| {
        text.replace(&format!("{{{name}}}"), &value.as_str().map_or_else(|| value.to_string(), str::to_owned))
    })
}

/// Fills every string in a JSON value.
pub fn fill_strings(template: &mut Value, values: &Map<String, Value>) {
    match template {
        Value::String(text) => *text = fill(text, values),
        Value::Array(items) => {
            for item in items {
                fill_strings(item, values);
            }
        }
        Value::Object(members) => {
            for member in members.values_mut() {
                fill_strings(member, values);
            }
        }
        _ => {}
    }
}

//! Handles for the scripted actors of `mcpops demo`. `src/demo/scenario.rs` defines their TOML.

use std::fs;
use std::path::PathBuf;

use serde_json::{Value, json};

use super::{Guard, MCPOPS, Sandbox, wait_for};

/// A scenario file. Its actors exit when the sandbox removes it, even detached ones.
pub struct Scenario {
    path: String,
}

impl Scenario {
    /// The command line of one of its `[servers.NAME]`.
    pub fn server(&self, name: &str) -> Vec<String> {
        [MCPOPS, "demo", "server", &self.path, name].map(String::from).into()
    }

    /// The command line of its agent, which starts each server behind `mcpops wrap`.
    pub fn agent(&self) -> Vec<String> {
        [MCPOPS, "demo", "agent", &self.path].map(String::from).into()
    }
}

/// A scripted server on Streamable HTTP. Dropping it ends it.
pub struct HttpServer {
    pub url: String,
    _process: Guard,
}

pub struct ModelApi {
    pub url: String,
    log: PathBuf,
    _process: Guard,
}

impl ModelApi {
    /// One object per request so far: `path`, `headers`, `body`, `status`, and for an answer its `id` and `usage`.
    pub fn requests(&self) -> Vec<Value> {
        let log = fs::read_to_string(&self.log).unwrap();
        let whole_lines = log.split_inclusive('\n').filter(|line| line.ends_with('\n'));
        whole_lines.map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// The totals that it reported, in the shape of a session's `tokens`.
    pub fn tokens(&self) -> Value {
        let requests = self.requests();
        let sum = |kind: &str| requests.iter().filter_map(|request| request["usage"][kind].as_u64()).sum::<u64>();
        json!({
            "input": sum("input"), "output": sum("output"),
            "cache_read": sum("cache_read"), "cache_write": sum("cache_write"),
        })
    }
}

impl Sandbox {
    pub fn scenario(&self, name: &str, toml: &str) -> Scenario {
        let path = self.write(format!("scenarios/{name}.toml"), toml);
        Scenario { path: path.to_str().unwrap().to_owned() }
    }

    /// Starts one of the scenario's `[servers.NAME]` on a free loopback port.
    pub fn http_server(&self, scenario: &Scenario, name: &str) -> HttpServer {
        let process = Guard::spawn(self.program(&scenario.server(name)).args(["--listen", "127.0.0.1:0"]));
        let url = wait_for("the server's address", || process.stdout().strip_suffix('\n').map(str::to_owned));
        HttpServer { url, _process: process }
    }

    /// Starts the scenario's model API, and makes it the Anthropic and OpenAI of the commands made from now on.
    pub fn model_api(&self, scenario: &Scenario) -> ModelApi {
        let log = self.write(format!("{}.requests", scenario.path), "");
        let process = Guard::spawn(self.command(&["demo", "model-api", &scenario.path, "--log"]).arg(&log));
        let url = wait_for("the model API's address", || process.stdout().strip_suffix('\n').map(str::to_owned));
        self.set_env("ANTHROPIC_BASE_URL", &url);
        self.set_env("OPENAI_BASE_URL", format!("{url}/v1"));
        ModelApi { url, log, _process: process }
    }
}

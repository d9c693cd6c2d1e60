//! The hooks in real hosts whose model calls only their shell tool.

mod installed;
mod supervised;

use serde_json::{Value, json};

use super::claude;
use super::codex::Codex;
use crate::support::{Guard, ModelApi, Sandbox, wait_for};

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Claude,
    Codex,
    Gemini,
}

impl Kind {
    /// A script's step that runs a shell command this many times.
    fn shell(self, command: &str, times: usize) -> String {
        let (tool, key) = match self {
            Kind::Claude => ("Bash", "command"),
            Kind::Codex => ("exec_command", "cmd"),
            Kind::Gemini => ("run_shell_command", "command"),
        };
        format!("[[model.steps]]\ntool = '{tool}'\narguments.{key} = '{command}'\ntimes = {times}\n")
    }

    /// Its command line, which lets it use the shell and no other tool.
    fn command(self) -> Vec<&'static str> {
        let line = match self {
            Kind::Claude => "claude task -p --model claude-sonnet-5-5 --permission-mode dontAsk --allowedTools Bash",
            Kind::Codex => "codex exec --skip-git-repo-check --sandbox danger-full-access task",
            Kind::Gemini => "gemini -m gemini-2.5-pro --allowed-tools run_shell_command -p task",
        };
        line.split(' ').collect()
    }
}

struct Host {
    kind: Kind,
    api: ModelApi,
    sandbox: Sandbox,
}

impl Host {
    /// Takes the `[model]` table of a scenario.
    fn new(kind: Kind, model: &str) -> Host {
        let sandbox = match kind {
            Kind::Claude => claude::sandbox(),
            Kind::Gemini => super::sandbox(),
            Kind::Codex => {
                let Codex { api, sandbox } = Codex::with_servers(model, &[]);
                return Host { kind, api, sandbox };
            }
        };
        let api = sandbox.model_api(&sandbox.scenario("model", &format!("[model]\n{model}")));
        if kind == Kind::Gemini {
            sandbox.set_env("GEMINI_API_KEY", "dummy");
            sandbox.set_env("GOOGLE_GEMINI_BASE_URL", &api.url);
            let settings = json!({
                "security": {"auth": {"selectedType": "gemini-api-key"}},
                "privacy": {"usageStatisticsEnabled": false},
                "general": {"enableAutoUpdate": false, "enableAutoUpdateNotification": false},
                // Its own check would end a loop before a guard does.
                "model": {"disableLoopDetection": true},
            });
            sandbox.write("home/.gemini/settings.json", settings.to_string());
            let trusted = json!({sandbox.work().to_str().unwrap(): "TRUST_FOLDER"});
            sandbox.write("home/.gemini/trustedFolders.json", trusted.to_string());
        }
        Host { kind, api, sandbox }
    }

    /// Starts it with no supervisor.
    fn start(&self, more: &[&str]) -> Guard {
        Guard::spawn(self.sandbox.program(&self.kind.command()).args(more))
    }

    /// Starts it under `mcpops run FLAGS`.
    fn supervise(&self, flags: &[&str]) -> Guard {
        Guard::spawn(&mut self.sandbox.around(&[&["run"], flags].concat(), &self.kind.command()))
    }

    /// Its one session, as soon as that meets the condition.
    #[track_caller]
    fn session_when(&self, what: &str, condition: impl Fn(&Value) -> bool) -> Value {
        wait_for(what, || {
            let mut sessions = self.sandbox.sessions();
            assert!(sessions.len() <= 1, "{sessions:#?}");
            sessions.pop().filter(&condition)
        })
    }

    #[track_caller]
    fn session(&self) -> Value {
        self.session_when("its session", |_| true)
    }

    fn requests(&self) -> usize {
        self.api.requests().iter().filter(|request| request["status"] == 200).count()
    }

    /// How many lines a file in the working directory has.
    fn lines_in(&self, name: &str) -> usize {
        std::fs::read_to_string(self.sandbox.work().join(name)).unwrap_or_default().lines().count()
    }
}

//! Codex, with the reference server `server-everything` behind `wrap`, against the stand-in API.

use serde_json::json;

use crate::support::{Guard, MCPOPS, ModelApi, Sandbox};

pub struct Codex {
    pub api: ModelApi,
    pub sandbox: Sandbox,
}

impl Codex {
    pub const COMMAND: [&str; 4] = ["codex", "exec", "--skip-git-repo-check", "task"];

    /// Takes the `[model]` table of a scenario. The server is `ev`.
    pub fn with_model(model: &str) -> Codex {
        Codex::with_servers(model, &[("ev", &[MCPOPS, "wrap", "--name", "ev", "--", "mcp-server-everything"])])
    }

    /// Each server is a name and a command line.
    pub fn with_servers(model: &str, servers: &[(&str, &[&str])]) -> Codex {
        let sandbox = super::sandbox();
        let api = sandbox.model_api(&sandbox.scenario("codex", &format!("[model]\n{model}")));
        sandbox.set_env("OPENAI_API_KEY", "dummy");
        // For a model that it does not know, Codex offers every tool as a plain function.
        let mut config = format!(
            r#"model = "stand-in"
model_provider = "stand-in"
check_for_update_on_startup = false
analytics.enabled = false
otel.metrics_exporter = "none"

[model_providers.stand-in]
name = "stand-in"
base_url = "{}/v1"
env_key = "OPENAI_API_KEY"
wire_api = "responses"
"#,
            api.url
        );
        for (name, command) in servers {
            let (program, arguments) = (json!(command[0]), json!(command[1..]));
            config += &format!(
                "\n[mcp_servers.{name}]\ncommand = {program}\nargs = {arguments}\nrequired = true\n\
                 startup_timeout_sec = 60\ndefault_tools_approval_mode = \"approve\"\n"
            );
        }
        sandbox.write("home/.codex/config.toml", config);
        Codex { api, sandbox }
    }

    /// Under `mcpops run FLAGS`.
    pub fn start(&self, flags: &[&str]) -> Guard {
        Guard::spawn(&mut self.sandbox.around(&[&["run"], flags].concat(), &Codex::COMMAND))
    }
}

#[test]
#[ignore = "needs Codex and server-everything; .ci/real runs it"]
fn a_healthy_run_is_one_session_with_the_providers_token_totals() {
    let codex = Codex::with_model(r#"steps = [{ tool = "ev/echo", arguments = { message = "m{n}" }, times = 3 }]"#);
    assert_eq!(codex.start(&[]).finish().success().stdout, "Done.\n");

    let [session] = &codex.sandbox.sessions()[..] else { panic!("{:#?}", codex.sandbox.sessions()) };
    assert_eq!((&session["iterations"], &session["turns"]), (&json!(3), &json!(4)));
    assert_eq!(session["tokens"], codex.api.tokens());
    assert_eq!(session["detections"], json!([]));
}

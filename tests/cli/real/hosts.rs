//! What must hold for every real host alike, on a loop over two servers whose calls never repeat.

mod rules;

use serde_json::{Value, json};

use super::codex::Codex;
use super::{claude, real_tests};
use crate::support::{MCPOPS, ModelApi, Output, Sandbox, assert_mentions, detections, output};

const SERVERS: [&str; 2] = ["search", "fetch"];
const TOOLS: &str = r#"
    servers.search.tools.find = { text = "hits for {query}" }
    servers.fetch.tools.get = { text = "page at {url}" }
"#;

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Claude,
    Codex,
    /// With the API that it speaks.
    AgentsSdk(&'static str),
}

#[derive(Clone, Copy, PartialEq)]
enum Servers {
    Wrapped,
    Bare,
}

struct Host {
    api: ModelApi,
    sandbox: Sandbox,
    command: Vec<String>,
    /// Holds the scripted servers.
    _toolshed: Sandbox,
}

impl Host {
    /// Its model asks for this many calls, and then says that it is done.
    fn new(kind: Kind, servers: Servers, calls: usize, delay_ms: u64) -> Host {
        let toolshed = Sandbox::new();
        let tools = toolshed.scenario("tools", TOOLS);
        let commands = SERVERS.map(|name| {
            let tap = [MCPOPS, "wrap", "--name", name, "--"].map(String::from).into_iter();
            Vec::from_iter(tap.filter(|_| servers == Servers::Wrapped).chain(tools.server(name)))
        });
        let step = |call: usize| {
            let (tool, key) = [("search/find", "query"), ("fetch/get", "url")][call % 2];
            // The SDK offers a tool by its bare name.
            let tool = if matches!(kind, Kind::AgentsSdk(_)) { tool.split_once('/').unwrap().1 } else { tool };
            format!(r#"{{ tool = "{tool}", arguments = {{ {key} = "{}" }} }}"#, "z".repeat(call + 1))
        };
        let model = format!("delay_ms = {delay_ms}\nsteps = [{}]", Vec::from_iter((0..calls).map(step)).join(", "));
        let words = |line: &str| Vec::from_iter(line.split(' ').map(String::from));
        let stand_in =
            |sandbox: Sandbox| (sandbox.model_api(&sandbox.scenario("model", &format!("[model]\n{model}"))), sandbox);
        let ((api, sandbox), command) = match kind {
            Kind::Claude => {
                let sandbox = claude::sandbox();
                let entries = commands.map(|command| json!({"command": command[0], "args": command[1..]}));
                let servers = Value::from_iter(SERVERS.into_iter().zip(entries));
                sandbox.write("home/.claude.json", json!({"mcpServers": servers}).to_string());
                let line = "claude task -p --model claude-sonnet-5-5 --permission-mode dontAsk \
                            --allowedTools mcp__search mcp__fetch";
                (stand_in(sandbox), words(line))
            }
            Kind::Codex => {
                let [search, fetch] = commands.each_ref().map(|words| Vec::from_iter(words.iter().map(String::as_str)));
                let Codex { api, sandbox } = Codex::with_servers(&model, &[("search", &search), ("fetch", &fetch)]);
                ((api, sandbox), Codex::COMMAND.map(String::from).into())
            }
            Kind::AgentsSdk(dialect) => {
                let sandbox = super::sandbox();
                sandbox.set_env("OPENAI_API_KEY", "dummy");
                sandbox.set_env("OPENAI_AGENTS_DISABLE_TRACING", "1");
                sandbox.write("work/agent.py", include_str!("agent.py"));
                let mut command = words(&format!("python3 agent.py {dialect}"));
                command.extend(commands.map(|command| json!(command).to_string()));
                (stand_in(sandbox), command)
            }
        };
        Host { api, sandbox, command, _toolshed: toolshed }
    }

    fn run(&self, flags: &[&str]) -> Output {
        output(&mut self.sandbox.around(&[&["run"], flags].concat(), &self.command))
    }

    #[track_caller]
    fn only_session(&self) -> Value {
        let [session] = &self.sandbox.sessions()[..] else { panic!("{:#?}", self.sandbox.sessions()) };
        session.clone()
    }

    fn responses(&self) -> Vec<Value> {
        self.api.requests().into_iter().filter(|request| request["status"] == 200).collect()
    }
}

/// Two refusals are not yet a kill, so no response is in flight at the end and the totals must be exact.
fn stops_at_the_cap_with_exact_totals(kind: Kind, meter: &str, source: &str) {
    let mut host = Host::new(kind, Servers::Wrapped, 27, 0);
    if (kind, meter) == (Kind::Codex, "on") {
        // A provider in Codex's config has its own address, whatever the environment says.
        let script = r#"exec "$@" -c "model_providers.stand-in.base_url=$OPENAI_BASE_URL""#;
        host.command.splice(..0, ["sh", "-c", script, "sh"].map(String::from));
    }
    let run = host.run(&["--meter", meter, "--max-cost", "100"]).exited(124);
    assert!(!run.stderr.contains("not being enforced"), "{run:#?}");

    let session = host.only_session();
    assert_eq!(session["iterations"], 25);
    assert_eq!(detections(&session), ["iteration_cap"]);
    assert_eq!(session["turns"], host.responses().len());
    assert_eq!(session["tokens"], host.api.tokens());
    assert_eq!(session["cost_sources"], json!([source]));
    assert_mentions(&host.responses().last().unwrap()["body"].to_string(), &["page at z", "its limit is 25"]);
}

fn an_endless_loop_is_killed(kind: Kind) {
    let host = Host::new(kind, Servers::Wrapped, 300, 0);
    host.run(&["--max-cost", "100"]).exited(124);

    let session = host.only_session();
    assert_eq!((&session["state"], &session["iterations"]), (&json!("killed"), &json!(25)));
    // The kill may come between a response and the host's record of it.
    let (turns, sent) = (session["turns"].as_u64().unwrap(), host.responses().len() as u64);
    assert!(turns >= 27 && (sent - 1..=sent).contains(&turns), "{turns} turns for {sent} responses");
}

fn a_ceiling_kills_from_the_transcript_alone(kind: Kind) {
    let host = Host::new(kind, Servers::Bare, 300, 200);
    host.run(&["--max-cost", "0.003", "--max-iterations", "1000"]).exited(124);

    let session = host.only_session();
    assert_eq!((&session["state"], &session["cost_sources"]), (&json!("killed"), &json!(["transcript"])));
    assert_eq!(detections(&session), ["cost_ceiling"]);
    assert!(host.responses().len() < 100);
}

fn after_install_it_is_one_row_under_its_own_id(kind: Kind, header: &str) {
    one_row_after_install(&Host::new(kind, Servers::Bare, 4, 0), header);
}

fn a_home_of_its_own_does_not_part_a_server_from_its_session() {
    let host = Host::new(Kind::Claude, Servers::Bare, 4, 0);
    let path = host.sandbox.home().join(".claude.json");
    let mut config: Value = std::fs::read_to_string(&path).unwrap().parse().unwrap();
    config["mcpServers"]["search"]["env"] = json!({"HOME": host.sandbox.tmp()});
    config["mcpServers"]["fetch"]["env"] = json!({"CLAUDE_CONFIG_DIR": host.sandbox.tmp()});
    host.sandbox.write(path, config.to_string());
    one_row_after_install(&host, "x-claude-code-session-id");
}

fn one_row_after_install(host: &Host, header: &str) {
    host.sandbox.run(&["install", "--yes"]).success();
    output(&mut host.sandbox.program(&host.command)).success();

    let session = host.only_session();
    assert_eq!(session["id"], host.responses()[0]["headers"][header]);
    assert_eq!((&session["coverage"], &session["iterations"]), (&json!("tapped"), &json!(4)));
    assert_eq!(session["tokens"], host.api.tokens());
}

real_tests! {
    claude_stops_at_the_cap_by_transcript: stops_at_the_cap_with_exact_totals(Kind::Claude, "auto", "transcript");
    claude_stops_at_the_cap_by_meter: stops_at_the_cap_with_exact_totals(Kind::Claude, "on", "meter");
    claude_is_killed_in_an_endless_loop: an_endless_loop_is_killed(Kind::Claude);
    claude_is_killed_at_its_ceiling: a_ceiling_kills_from_the_transcript_alone(Kind::Claude);
    claude_is_one_row: after_install_it_is_one_row_under_its_own_id(Kind::Claude, "x-claude-code-session-id");
    claude_is_one_row_with_moved_homes: a_home_of_its_own_does_not_part_a_server_from_its_session();
    codex_stops_at_the_cap_by_transcript: stops_at_the_cap_with_exact_totals(Kind::Codex, "auto", "transcript");
    codex_stops_at_the_cap_by_meter: stops_at_the_cap_with_exact_totals(Kind::Codex, "on", "meter");
    codex_is_killed_in_an_endless_loop: an_endless_loop_is_killed(Kind::Codex);
    codex_is_killed_at_its_ceiling: a_ceiling_kills_from_the_transcript_alone(Kind::Codex);
    codex_is_one_row: after_install_it_is_one_row_under_its_own_id(Kind::Codex, "session-id");
    the_sdk_stops_at_the_cap_on_responses: stops_at_the_cap_with_exact_totals(Kind::AgentsSdk("responses"), "auto", "meter");
    the_sdk_stops_at_the_cap_on_chat: stops_at_the_cap_with_exact_totals(Kind::AgentsSdk("chat"), "auto", "meter");
    the_sdk_is_killed_in_an_endless_loop: an_endless_loop_is_killed(Kind::AgentsSdk("responses"));
}

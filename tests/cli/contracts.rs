//! Broken contracts in live traffic.

mod admission;
mod outages;

use serde_json::{Value, json};

use crate::support::{
    Endpoint, McpClient, Message, Peer, Sandbox, StandIn, assert_mentions, detections, output, text_result, tool,
    wait_until,
};

/// `mcpops proxy` before a server that the test plays.
struct Proxy {
    upstream: Endpoint,
    tap: crate::support::Proxy,
}

impl Proxy {
    fn start(sandbox: &Sandbox, flags: &[&str]) -> Proxy {
        let upstream = Endpoint::new();
        Proxy { tap: sandbox.named_proxy(&upstream.url, flags), upstream }
    }

    fn post(&self, headers: &[&str], body: &Value) -> Peer {
        self.tap.open("POST /", &[headers, &["Accept: application/json"]].concat(), &body.to_string())
    }

    fn exchange(&self, headers: &[&str], body: &Value, answer: (u16, &[&str], &str)) -> Message {
        let mut client = self.post(headers, body);
        self.upstream.serve(answer.0, &[answer.1, &["Content-Type: application/json"]].concat(), answer.2);
        client.receive()
    }
}

fn logs(argument: &str) -> [Value; 2] {
    [tool("query", argument, json!({"type": "string"})), tool("other", "x", json!({}))]
}

fn messages(sandbox: &Sandbox, session: &str) -> String {
    sandbox.session(session)["detections"].to_string()
}

#[test]
fn changed_tools_are_refused_until_a_live_tap_sees_them_accepted() {
    let sandbox = Sandbox::new();
    let server = StandIn::new(&sandbox, "logs", &logs("duration"));
    let mut older = server.tapped("older", "unattended");
    server.set_tools(&logs("lookback"));
    let (mut job, mut query_handler) = (server.tapped("job", "unattended"), server.tapped("desk", "interactive"));
    assert_mentions(
        &job.call("query", json!({})).to_string(),
        &["refused", "input.duration: was removed, perhaps renamed to lookback"],
    );
    for (client, tool) in [(&mut job, "other"), (&mut query_handler, "query"), (&mut older, "query")] {
        assert_eq!(client.call(tool, json!({}))["isError"], false);
    }
    assert_eq!((server.calls("query"), detections(&sandbox.session("desk"))), (2, vec!["schema_drift"]));
    assert_eq!(sandbox.incident_categories(), ["schema_drift"]);

    let inside = output(&mut sandbox.around_script(&["run"], r#""$0" preflight logs --accept"#)).exited(1);
    assert_mentions(&inside.stderr, &["ask an operator"]);
    sandbox.run(&["preflight", "logs", "--accept"]).success();
    for client in [&mut job, &mut older] {
        assert_eq!(client.call("query", json!({}))["isError"], false);
    }
    wait_until("an idle tap to notice", || !sandbox.run(&["sessions"]).stdout.contains(" drift "));
    let row = &sandbox.json(&["servers"])[0];
    assert_eq!([&row["status"], &row["version"], &row["protocol"]], ["ok", "1.0.0", "2025-11-25"]);
    assert_eq!(
        (&row["calls"], &row["error_rate"], row["latency_ms"]["p95"].is_number()),
        (&json!(5), &json!(0.0), true)
    );
}

#[test]
fn argument_errors_of_either_form_are_linked_to_their_change() {
    let sandbox = Sandbox::new();
    let server = StandIn::new(&sandbox, "logs", &logs("duration"));
    let mut stale = server.tapped("stale", "interactive");
    server.announce(&logs("lookback"));
    server.fail("call-query", -32602, "bad");
    stale.call("other", json!({}));
    stale.request("tools/call", json!({"name": "query", "arguments": {"duration": "1h"}}));
    assert_mentions(&messages(&sandbox, "stale"), &["rejected its arguments after the server announced other tools"]);

    server.tapped("protocol", "interactive").request("tools/call", json!({"name": "query"}));
    server.answer("call-query", &text_result("Input validation error: lookback", true));
    server.tapped("result", "interactive").call("query", json!({}));
    for session in ["protocol", "result"] {
        assert_mentions(
            &messages(&sandbox, session),
            &["rejected its arguments after its schema changed: query input.duration"],
        );
    }
}

#[test]
fn mild_faults_are_notes_and_every_call_goes_through() {
    let sandbox = Sandbox::new();
    let mut edit = tool("edit", "path", json!({}));
    edit["outputSchema"] = json!({"properties": {"count": {"type": "integer"}}});
    let server = StandIn::new(&sandbox, "files", &[edit.clone()]);
    drop(server.tapped("first", "unattended"));
    edit["inputSchema"]["properties"]["replaceAll"] = json!({"type": "boolean"});
    server.set_tools(&[edit, tool("tag", "tags", json!({"type": "array"}))]);
    let result = json!({"content": [], "structuredContent": {"count": null}});
    server.answer("call", &result);
    assert_eq!(server.tapped("job", "unattended").call("edit", json!({"path": "a", "replace_all": true})), result);
    let expected =
        ["input.replaceAll: is new", "was sent `replace_all`", "the schema of tag has an array without items"];
    assert_mentions(&messages(&sandbox, "job"), &expected);
    assert_eq!(sandbox.incident_categories(), [""; 0]);
    assert_mentions(&sandbox.run(&["preflight", "files"]).success().stdout, &["Restart clients"]);
}

#[test]
fn tools_that_follow_the_servers_state_break_nobody() {
    let sandbox = Sandbox::new();
    sandbox.config("servers.ide.dynamic_tools = ['run_*']");
    let tools = |projects: &[&str], argument| {
        vec![tool("open", "project", json!({"enum": projects})), tool("run_task", argument, json!({}))]
    };
    let at_start = [tools(&["a", "b"], "x"), vec![tool("log_in", "x", json!({}))]].concat();
    let server = StandIn::new(&sandbox, "ide", &at_start);
    let mut job = server.tapped("job", "unattended");
    server.announce(&[tools(&["b"], "y"), vec![tool("log_out", "x", json!({}))]].concat());
    job.tool_names();
    assert_eq!(
        [job.call("open", json!({})), job.call("run_task", json!({}))].map(|result| result["isError"] == true),
        [false; 2]
    );
    assert_eq!((sandbox.incident_categories(), &sandbox.json(&["servers"])[0]["drift"]), (vec![], &json!([])));

    server.announce(&[tool("open", "folder", json!({}))]);
    job.tool_names();
    assert_eq!(job.call("open", json!({}))["isError"], true);
}

#[test]
fn a_tool_that_needs_a_capability_is_missed_only_by_a_client_that_has_it() {
    let sandbox = Sandbox::new();
    let (all, plain) = (&logs("duration")[..], &logs("duration")[..1]);
    let server = StandIn::new(&sandbox, "logs", all);
    sandbox.config(&server.config(""));
    let list = |tools: &[Value], capabilities: Value| {
        server.set_tools(tools);
        let mut client = McpClient::spawn(&mut sandbox.around(&["wrap", "--name", "logs"], &server.command()));
        client.request("initialize", json!({"protocolVersion": "2025-11-25", "capabilities": capabilities}));
        client.tool_names();
        client.child.finish();
    };
    list(all, json!({"roots": {"listChanged": true}, "elicitation": {}}));
    list(plain, json!({"elicitation": {"form": {}}}));
    assert_mentions(&sandbox.run(&["preflight"]).success().stdout, &["only to clients with elicitation, roots"]);
    assert_eq!(sandbox.incident_categories(), [""; 0]);

    list(plain, json!({"roots": {}, "elicitation": {}, "sampling": {}}));
    assert_eq!(sandbox.incident_categories(), ["schema_drift"]);

    // Once a client with no capability has been offered it, everybody misses it.
    list(all, json!({}));
    server.set_tools(plain);
    assert_mentions(&sandbox.run(&["preflight"]).exited(1).stdout, &["other: the tool was removed"]);
}

#[test]
fn servers_that_only_share_a_name_keep_their_own_baselines() {
    let sandbox = Sandbox::new();
    let servers = [StandIn::new(&sandbox, "one", &logs("duration")), StandIn::new(&sandbox, "two", &logs("lookback"))];
    for (server, project) in servers.iter().zip(["one", "two"]) {
        for (flags, folder) in [(&[][..], sandbox.work()), (&["--name", "db"], sandbox.root().join(project))] {
            let mut wrap = sandbox.around(&[&["wrap", "--profile", "unattended"], flags].concat(), &server.command());
            let mut client = McpClient::connect(wrap.current_dir(folder));
            client.tool_names();
            assert_eq!(client.call("query", json!({}))["isError"], false);
        }
    }
    assert_eq!(sandbox.incident_categories(), [""; 0]);
}

#[test]
fn a_blocked_version_is_refused_wherever_it_shows() {
    let sandbox = Sandbox::new();
    let server = StandIn::new(&sandbox, "style", &[]);
    sandbox.config("servers.style.blocked_versions = ['0.5.1']");
    let assert_refused = |client: &mut McpClient| {
        assert_mentions(&client.call("get", json!({})).to_string(), &["refused", "0.5.1"]);
    };
    let npx = sandbox.write("bin/npx", format!("exec {}", server.command().join(" ")));
    let wrap = ["wrap", "--name", "style", "--session", "named"];
    assert_refused(&mut McpClient::connect(&mut sandbox.around(&wrap, &["sh", npx.to_str().unwrap(), "style@0.5.1"])));

    let mut modern = McpClient::spawn(&mut sandbox.around(&["wrap", "--name", "style"], &server.command()));
    server
        .answer("tools", &json!({"tools": [], "_meta": {"io.modelcontextprotocol/serverInfo": {"version": "0.5.1"}}}));
    modern.tool_names();
    assert_refused(&mut modern);

    server.set_tools(&[]);
    server.set_version("0.5.1");
    assert_refused(&mut server.tapped("desk", "interactive"));
    assert_eq!((server.calls("get"), detections(&sandbox.session("desk"))), (0, vec!["blocked_version"]));
    assert_eq!(sandbox.incident_categories(), ["blocked_version"]);
}

#[test]
fn a_rejected_handshake_is_an_auth_failure_and_a_lost_session_is_none() {
    let sandbox = Sandbox::new();
    let server = StandIn::new(&sandbox, "crm", &[]);
    server.fail("call", -32001, "Session not found");
    server.tapped("lost", "interactive").request("tools/call", json!({"name": "get"}));
    assert_eq!(detections(&sandbox.session("lost")), [""; 0]);
    server.fail("initialize", -32000, "Invalid API key");
    let _client = server.tapped("job", "interactive");
    assert_eq!(detections(&sandbox.session("job")), ["auth"]);
}

#[test]
fn a_long_limit_delays_a_call_no_longer_than_its_profile_allows() {
    let sandbox = Sandbox::new();
    sandbox.config("profiles.unattended.backoff_seconds = 1");
    let server = StandIn::new(&sandbox, "design", &[]);
    let mut limited = text_result("Fetch failed with status 429: Too Many Requests", true);
    limited["structuredContent"] = json!({"code": "RATE_LIMITED", "retry_after": 2_000_000});
    server.answer("call-export", &limited);
    let mut job = server.tapped("job", "unattended");
    for _ in 0..4 {
        assert_eq!(job.call("export", json!({})), limited);
    }
    assert_eq!([&sandbox.session("job")["state"], &sandbox.json(&["servers"])[0]["status"]], ["running", "limited"]);
}

#[test]
fn the_proxy_keeps_drift_and_limits_for_each_credential() {
    let sandbox = Sandbox::new();
    let proxy = Proxy::start(&sandbox, &["--name", "logs", "--profile", "unattended"]);
    let request = |method| json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": {"name": "query"}});
    let reply = |result: Value| json!({"jsonrpc": "2.0", "id": 1, "result": result}).to_string();
    let (ana, ben) = (["Authorization: Bearer ana"], ["Authorization: Bearer ben"]);
    for (key, argument) in [(ana, "duration"), (ben, "lookback"), (ana, "lookback")] {
        let tools = reply(json!({"tools": logs(argument)}));
        proxy.exchange(&key, &request("tools/list"), (200, &["X-RateLimit-Remaining: 42"], &tools));
    }
    assert_mentions(
        &proxy.post(&ana, &request("tools/call")).receive().json().to_string(),
        &["refused", "input.duration"],
    );
    proxy.exchange(
        &ben,
        &request("tools/call"),
        (403, &["Retry-After: 30"], "You have exceeded a secondary rate limit"),
    );
    let row = &sandbox.json(&["servers"])[0];
    assert_eq!((&row["headroom"]["remaining"], row["backoff_until"].is_string()), (&json!(42), true));
    assert_eq!(sandbox.incident_categories(), ["rate_limit", "schema_drift", "schema_drift"]);
    assert_mentions(&sandbox.json(&["incidents"]).to_string(), &["with a new credential"]);
}

#[test]
fn a_repeated_failure_without_the_error_flag_is_a_loop() {
    let sandbox = Sandbox::new();
    let server = StandIn::new(&sandbox, "repos", &[]);
    server.answer("call", &text_result("missing required parameter: owner", false));
    let mut job = server.tapped("job", "interactive");
    (0..6).for_each(|_| _ = job.call("list_issues", json!({})));
    assert_eq!(detections(&sandbox.session("job")), ["loop"]);
}

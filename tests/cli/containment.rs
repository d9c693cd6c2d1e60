//! Hold, release, block and extend act on a live session without restarting anything.

mod future;

use serde_json::{Value, json};

use crate::support::{Guard, McpClient, Sandbox, assert_mentions, output, wait_until};

const SERVER: &str = r#"
servers.shop.tools.read = { text = "item {item}" }
servers.shop.tools.write = { text = "call {n} wrote {item}" }
"#;

fn tap(sandbox: &Sandbox, flags: &[&str]) -> McpClient {
    let server = sandbox.scenario("shop", SERVER).server("shop");
    McpClient::connect(&mut sandbox.around(&[&["wrap", "--name", "shop"], flags].concat(), &server))
}

fn act(sandbox: &Sandbox, args: &[&str]) -> String {
    sandbox.run(&[args, &["--yes"]].concat()).success().stdout
}

fn write(id: u32) -> Value {
    let params = json!({"name": "write", "arguments": {"item": id}, "_meta": {"progressToken": format!("p{id}")}});
    json!({"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": params})
}

fn next_reply(client: &mut McpClient) -> Value {
    std::iter::repeat_with(|| client.receive()).find(|message| message.get("id").is_some()).unwrap()
}

fn text(result: &Value) -> &str {
    result["content"][0]["text"].as_str().unwrap()
}

#[test]
fn held_calls_wait_with_progress_and_a_cancelled_one_is_never_forwarded() {
    let sandbox = Sandbox::new();
    let mut client = tap(&sandbox, &["--session", "job"]);
    act(&sandbox, &["hold", "job"]);
    client.send(&write(101));
    let progress = client.receive();
    assert_eq!(progress["params"]["progressToken"], "p101");
    assert_mentions(progress["params"]["message"].as_str().unwrap(), &["held by operator"]);
    client.send(&write(102));
    client.send(&json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 101}}));
    assert_eq!(client.tool_names(), ["read", "write"]);
    let held = sandbox.session("job");
    assert_eq!((&held["state"], &held["iterations"]), (&json!("held"), &json!(0)));

    act(&sandbox, &["release", "job"]);
    assert_eq!(text(&next_reply(&mut client)["result"]), "call 1 wrote 102");
    let outcomes: Vec<_> = sandbox.traffic_named("job", "write").iter().map(|call| call["outcome"].clone()).collect();
    assert_eq!(outcomes, ["cancelled", "ok"]);
}

#[test]
fn held_calls_are_forwarded_in_their_order() {
    let sandbox = Sandbox::new();
    let mut client = McpClient::spawn(&mut sandbox.around_script(&["wrap", "--session", "job"], "cat >received"));
    sandbox.session("job");
    act(&sandbox, &["hold", "job"]);
    (1..=20).for_each(|id| client.send(&write(id)));
    wait_until("all to wait", || sandbox.traffic_named("job", "write").len() == 20);
    act(&sandbox, &["release", "job"]);
    (21..=40).for_each(|id| client.send(&write(id)));
    client.child.finish().success();
    assert_eq!(sandbox.written("received"), (1..=40).map(|id| format!("{}\n", write(id))).collect::<String>());
}

#[test]
fn a_client_that_leaves_takes_its_held_calls_with_it() {
    let sandbox = Sandbox::new();
    let mut client = McpClient::spawn(&mut sandbox.around_script(&["wrap", "--session", "job"], "wc -c >received"));
    sandbox.session("job");
    act(&sandbox, &["hold", "job"]);
    client.send(&write(1));
    client.child.finish().success();
    assert_eq!(sandbox.written("received").trim(), "0");
}

#[test]
fn a_kill_answers_the_held_calls() {
    let sandbox = Sandbox::new();
    let mut client = tap(&sandbox, &["--session", "job"]);
    act(&sandbox, &["hold", "job"]);
    client.send(&write(101));
    client.receive();
    act(&sandbox, &["kill", "job"]);
    assert_mentions(text(&next_reply(&mut client)["result"]), &["killed by operator"]);
}

#[test]
fn a_hold_also_stops_metered_requests() {
    let sandbox = Sandbox::new();
    let scenario = sandbox.scenario("job", "task = 'Say done.'");
    let api = sandbox.model_api(&scenario);
    let agent =
        [vec!["sh".to_owned(), "-c".into(), r#"read -r go; exec "$@""#.into(), "sh".into()], scenario.agent()].concat();
    let mut run = Guard::piped(&mut sandbox.around(&["run", "--session", "job"], &agent));
    sandbox.session("job");
    act(&sandbox, &["hold", "job"]);
    drop(run.stdin.take());
    sandbox.session_when("job", "its request to wait", |session| session["waiting"] == 1);
    assert!(api.requests().is_empty());
    act(&sandbox, &["release", "job"]);
    run.finish().success();
    assert_eq!(api.requests().len(), 1);
}

#[test]
fn a_blocked_tool_is_refused_and_the_others_work() {
    let sandbox = Sandbox::new();
    let mut client = tap(&sandbox, &["--session", "job", "--profile", "unattended"]);
    act(&sandbox, &["block", "job", "shop/write"]);
    for item in 0..5 {
        assert_mentions(text(&client.call("write", json!({"item": item}))), &["blocked write"]);
    }
    assert_eq!(text(&client.call("read", json!({"item": 1}))), "item 1");
    act(&sandbox, &["block", "job", "shop/write", "--undo"]);
    assert_eq!(text(&client.call("write", json!({"item": 9}))), "call 1 wrote 9");
    assert_eq!(sandbox.session("job")["iterations"], 2);
}

#[test]
fn extend_lets_a_capped_session_go_on() {
    let sandbox = Sandbox::new();
    sandbox.config("[profiles.unattended]\nmax_iterations = 1");
    let mut client = tap(&sandbox, &["--session", "job", "--profile", "unattended"]);
    let mut admitted = |items: std::ops::Range<u32>| {
        items.filter(|item| client.call("read", json!({"item": item}))["isError"] != true).count()
    };
    assert_eq!(admitted(0..3), 1);
    assert_mentions(&act(&sandbox, &["extend", "job"]), &["2 tool calls and $1.00"]);
    assert_eq!(admitted(3..6), 1);
    act(&sandbox, &["extend", "job", "--max-iterations", "off"]);
    assert_eq!(admitted(6..9), 3);
    let session = sandbox.session("job");
    assert_eq!((&session["status"], &session["max_iterations"]), (&json!("ok"), &Value::Null));
}

#[test]
fn an_agent_cannot_loosen_its_own_limits() {
    let sandbox = Sandbox::new();
    let agent = r#""$0" hold job --yes && ! "$0" release job --yes && ! env -u MCPOPS_SESSION "$0" extend job --yes"#;
    let run = output(&mut sandbox.around_script(&["run", "--session", "job"], agent)).success();
    assert_eq!(run.stderr.matches("runs inside session job").count(), 2);
    assert_eq!(sandbox.session("job")["max_iterations"], 25);
}

#[test]
fn all_sessions_of_a_tenant_or_a_server_stop_at_once() {
    let sandbox = Sandbox::new();
    let sessions = [("a1", "acme"), ("a2", "acme"), ("b1", "acme_b")];
    let _clients = sessions.map(|(id, tenant)| tap(&sandbox, &["--session", id, "--tenant", tenant]));
    let _other = sandbox.supervise("other", "sleep 60");
    let states = || ["a1", "a2", "b1", "other"].map(|id| sandbox.session(id)["state"].clone());
    act(&sandbox, &["hold", "--tenant", "acme"]);
    assert_eq!(states(), ["held", "held", "running", "running"]);
    assert_mentions(&act(&sandbox, &["kill", "--server", "shop"]), &["3 of 3 sessions"]);
    assert_eq!(states(), ["killed", "killed", "killed", "running"]);
    let audit = sandbox.json(&["audit"]);
    assert_eq!(audit.as_array().unwrap().iter().filter(|entry| entry["phase"] == "done").count(), 5);
    sandbox.run(&["kill", "--tenant", "nobody", "--yes"]).exited(1);
}

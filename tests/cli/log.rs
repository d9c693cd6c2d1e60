//! `MCPOPS_LOG=debug` explains what a tap or a command did. It shows no payload, and never holds up traffic.

use std::fs::File;
use std::io::{BufRead, BufReader};

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::{
    ANSWERING, Endpoint, Guard, McpClient, Proxy, Sandbox, StandIn, assert_mentions, call_line, text_result, wait_until,
};

const JSON: &str = "Content-Type: application/json";
const REPLY: &str = r#"{"jsonrpc":"2.0","id":1,"result":{"content":[{"type":"text","text":"private result"}]}}"#;
/// Enough messages for their log to fill a pipe and the tap's queue.
const FLOOD: usize = 8000;

fn logging() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.set_env("MCPOPS_LOG", "debug");
    sandbox
}

fn call(id: u32, tool: &str) -> Value {
    let params = json!({"name": tool, "arguments": {"text": "private argument"}});
    json!({"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": params})
}

fn progress() -> Value {
    json!({"jsonrpc": "2.0", "method": "notifications/progress"})
}

#[track_caller]
fn assert_line(log: &str, parts: &[&str]) {
    assert!(log.lines().any(|line| parts.iter().all(|part| line.contains(part))), "no line has {parts:?}:\n{log}");
}

/// A pipe named `stderr` in the working directory, which stays open and unread.
fn unread_pipe(sandbox: &Sandbox) -> File {
    assert!(sandbox.script("mkfifo stderr").status().unwrap().success());
    File::options().read(true).write(true).open(sandbox.work().join("stderr")).unwrap()
}

#[test]
fn wrap_logs_each_decision_with_its_reason_and_no_payload() {
    let sandbox = logging();
    sandbox.config(
        "[servers.crm]\nrequire_tenant = ['list']\n\
         [[servers.crm.judges]]\ntools = ['put']\ncommand = ['sh', '-c', 'echo fail: private reason']",
    );
    let server = StandIn::new(&sandbox, "crm", &[]);
    server.answer("call", &text_result("private result", false));
    let mut client = server.tapped("job", "interactive");
    sandbox.run(&["hold", "job", "--yes"]).success();
    client.send(&call(10, "find"));
    client.request("ping", json!({}));
    sandbox.run(&["release", "job", "--yes"]).success();
    // Each line on the wire is the next reply, and so none is a line of the log.
    assert_eq!(client.receive()["id"], 10);
    for (id, tool) in [(11, "put"), (12, "list")] {
        client.send(&call(id, tool));
        assert_eq!(client.receive()["id"], id);
    }

    let log = client.child.finish().stderr;
    let size = format!("size={}", call(10, "find").to_string().len() + 1);
    assert_line(&log, &["method=tools/call", "id=10", &size, "waits", "session=job", r#"tool="find""#, "held"]);
    assert_line(&log, &["id=10", "admitted"]);
    assert_line(&log, &["from=Server", "id=10", "forwarded unchanged"]);
    assert_line(&log, &["id=11", "refused", "a judge"]);
    assert_line(&log, &["id=12", "refused", "the tenant check"]);
    assert!(!log.contains("private"), "{log}");
}

#[test]
fn the_proxy_logs_each_decision_and_no_payload_or_credential() {
    let (sandbox, server) = (logging(), Endpoint::new());
    let proxy = sandbox.proxy(&format!("{}/mcp?key=private", server.url), &[]);
    let mut client = proxy.post(&["Authorization: Bearer private"], &call(1, "find").to_string());
    server.serve(200, &[JSON], REPLY);
    assert_eq!(client.receive().body, REPLY.as_bytes());
    sandbox.run(&["kill", "job", "--yes"]).success();
    proxy.ask(&[], &call(2, "find").to_string());

    wait_until("the refusal to be logged", || proxy.process.stderr().contains("answered by the tap"));
    let log = proxy.process.stderr();
    assert_line(&log, &["method=tools/call", "id=1", "admitted", "session=job", r#"tool="find""#]);
    assert_line(&log, &["from=Server", "id=1", "replied", r#"why="ok""#]);
    assert_line(&log, &["id=2", "refused", "the session was killed"]);
    assert!(!log.contains("private"), "{log}");
}

#[test]
fn nothing_is_logged_unless_it_is_asked_for() {
    let sandbox = Sandbox::new();
    let mut client = McpClient::spawn(&mut sandbox.around_script(&["wrap"], ANSWERING));
    client.call("find", json!({}));
    assert_eq!(client.child.finish().stderr, "");
}

#[test]
fn wrap_relays_and_exits_while_nobody_reads_its_log() {
    let sandbox = logging();
    let _pipe = unread_pipe(&sandbox);
    let mut client = McpClient::spawn(&mut sandbox.script(r#"exec "$0" wrap -- cat 2>stderr"#));
    client.send_bytes(format!("{}\n", progress()).repeat(FLOOD).as_bytes());
    for _ in 0..FLOOD {
        assert_eq!(client.receive(), progress());
    }
    client.child.finish().success();
}

#[test]
fn the_proxy_relays_and_exits_while_nobody_reads_its_log() {
    let (sandbox, server) = (logging(), Endpoint::new());
    let pipe = unread_pipe(&sandbox);
    let script = format!(r#"exec "$0" proxy --name crm --listen 0 --upstream {}/mcp 2>stderr"#, server.url);
    let process = Guard::spawn(&mut sandbox.script(&script));
    let address = |line: String| Some(line.split_once("listening on ")?.1.split_once(' ')?.0.to_owned());
    let url = BufReader::new(&pipe).lines().map_while(Result::ok).find_map(address).unwrap();
    let mut proxy = Proxy { url, process };

    // The demand for OAuth makes the proxy print a line of its own, once the pipe is full.
    let mut client = proxy.post(&[], &json!(vec![progress(); FLOOD]).to_string());
    server.serve(401, &["WWW-Authenticate: OAuth", "Connection: close"], "");
    assert_eq!(client.receive().status(), 401);
    let mut client = proxy.post(&[], &call_line(1, "find"));
    server.serve(200, &[JSON], REPLY);
    assert_eq!(client.receive().body, REPLY.as_bytes());
    proxy.process.process().signal(Signal::TERM);
    proxy.process.finish().success();
}

#[test]
fn a_command_logs_what_it_did_apart_from_its_output() {
    let sandbox = logging();
    let _agent = sandbox.supervise("job", "exec sleep 600");
    sandbox.session("job");
    let output = sandbox.run(&["kill", "job", "--yes"]).success();
    assert_line(&output.stderr, &["DEBUG", "finished", "kill", "job", "verified=true"]);
    assert_mentions(&output.stdout, &["job"]);
    assert!(!output.stdout.contains("DEBUG"), "{}", output.stdout);
}

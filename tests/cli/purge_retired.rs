//! Once a tenant is retired nothing is forwarded or stored for it, and its purge leaves none of its requests behind.

use std::fs;

use serde_json::{Value, json};

use crate::support::{
    ANSWERING, Endpoint, Guard, McpClient, Peer, Sandbox, assert_mentions, detections, output, wait_until,
};

const SHOP: &str = r#"
servers.shop.tools.get = { gets = "{sku}", text = "OLD-{sku}", annotations.readOnlyHint = true }
servers.shop.tools.put = { puts = "{sku}", text = "{text}" }
servers.shop.tools.find = { text = "ANSWER-{mark}" }
"#;
const STASH: &str = "stashes = [{ write = 'put', read = 'get', key = ['client_id', 'customer', 'sku'] }]";
const WRAP: [&str; 7] = ["wrap", "--name", "shop", "--session", "job", "--profile", "unattended"];
/// A server that the test plays: it keeps what it gets in `received`, and sends each new line of `sent`.
const PLAYED: &str = ": >>sent; tail -n +1 -s 0.02 -f sent & cat >>received; kill $!";

fn purge(sandbox: &Sandbox, tenant: &str) -> String {
    sandbox.run(&["purge", tenant, "--confirm", tenant]).success().stdout
}

fn shop(settings: &str) -> (Sandbox, McpClient) {
    let sandbox = Sandbox::new();
    sandbox.config(&format!("[servers.shop]\n{settings}"));
    let server = sandbox.scenario("shop", SHOP).server("shop");
    let agent = McpClient::connect(&mut sandbox.around(&WRAP, &server));
    (sandbox, agent)
}

fn call(id: &str, tool: &str, arguments: Value) -> Value {
    json!({"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": {"name": tool, "arguments": arguments}})
}

fn put(tenant: &str, text: &str) -> Value {
    call(tenant, "put", json!({"client_id": tenant, "sku": tenant, "text": text}))
}

fn reply(id: &str, text: &str) -> Value {
    json!({"jsonrpc": "2.0", "id": id, "result": {"content": [{"type": "text", "text": text}]}})
}

fn written(sandbox: &Sandbox) -> String {
    fs::read_to_string(sandbox.root().join("scenarios/shop.shop.items")).unwrap_or_default()
}

fn received(sandbox: &Sandbox) -> String {
    fs::read_to_string(sandbox.work().join("received")).unwrap_or_default()
}

fn server_sends(sandbox: &Sandbox, message: &Value) {
    let mut file = fs::File::options().append(true).open(sandbox.work().join("sent")).unwrap();
    std::io::Write::write_all(&mut file, format!("{message}\n").as_bytes()).unwrap();
}

fn wait_for_calls(sandbox: &Sandbox, waiting: u64) {
    sandbox.session_when("job", "to have its calls wait", |row| row["waiting"] == waiting);
}

/// The tests mark all of acme's content with `SECRET`.
#[track_caller]
fn assert_nothing_of_acme(sandbox: &Sandbox) {
    assert!(!sandbox.stored_text().contains("SECRET"));
    let entries = walkdir::WalkDir::new(sandbox.state()).into_iter().flatten().map(|entry| entry.into_path());
    let named: Vec<_> = entries.filter(|path| path.ends_with("tenant-acme")).collect();
    assert_eq!(named, [sandbox.state().join("retired/tenant-acme")]);
}

#[track_caller]
fn assert_stopped(answer: &Value) {
    assert_mentions(&answer.to_string(), &["acme, which is retired"]);
    assert!(!answer.to_string().contains("SECRET"), "{answer}");
}

#[test]
fn a_reply_in_flight_is_withheld_whatever_it_holds_and_other_tenants_go_on() {
    let sandbox = Sandbox::new();
    let mut agent = McpClient::spawn(&mut sandbox.around_script(&WRAP, PLAYED));
    let signed = json!({"requested": {"client_id": "acme"}, "resolved": {"client_id": "acme"}, "voice": "SECRET"});
    let image = json!([{"type": "image", "mimeType": "image/png", "data": "U0VDUkVU"}]);
    let replies = [
        reply("text", "SECRET"),
        reply("signed", &signed.to_string()),
        json!({"jsonrpc": "2.0", "id": "image", "result": {"content": image}}),
        json!({"jsonrpc": "2.0", "id": "error", "error": {"code": -1, "message": "SECRET"}}),
    ];
    for reply in &replies {
        agent.send(&call(reply["id"].as_str().unwrap(), "put", json!({"client_id": "acme", "is": reply["id"]})));
    }
    agent.send(&call("huge", "put", json!({"client_id": "acme"})));
    wait_until("the calls to arrive", || received(&sandbox).contains("huge"));
    purge(&sandbox, "acme");
    for reply in replies.into_iter().chain([reply("huge", &"SECRET".repeat(6 << 20))]) {
        server_sends(&sandbox, &reply);
        assert_stopped(&agent.receive());
    }
    agent.send(&put("bolt", "fine"));
    wait_until("the other tenant's write", || received(&sandbox).contains("bolt"));
    assert!(detections(&sandbox.session("job")).contains(&"retired_tenant"));
    assert_nothing_of_acme(&sandbox);
}

#[test]
fn a_task_that_began_before_the_purge_gives_no_result_and_can_be_cancelled() {
    let sandbox = Sandbox::new();
    let mut agent = McpClient::spawn(&mut sandbox.around_script(&WRAP, PLAYED));
    agent.send(&put("acme", "SECRET"));
    wait_until("the call to arrive", || received(&sandbox).contains("acme"));
    server_sends(&sandbox, &json!({"jsonrpc": "2.0", "id": "acme", "result": {"task": {"taskId": "t"}}}));
    agent.receive();
    purge(&sandbox, "acme");

    let status = json!({"taskId": "t", "status": "working", "statusMessage": "SECRET"});
    server_sends(&sandbox, &json!({"jsonrpc": "2.0", "method": "notifications/tasks/status", "params": status}));
    server_sends(&sandbox, &json!({"jsonrpc": "2.0", "method": "notifications/resources/list_changed"}));
    assert_eq!(agent.receive()["method"], "notifications/resources/list_changed");
    assert_stopped(&agent.request("tasks/result", json!({"taskId": "t"})));
    agent.send(&json!({"jsonrpc": "2.0", "id": "stop", "method": "tasks/cancel", "params": {"taskId": "t"}}));
    wait_until("the cancellation", || received(&sandbox).contains("tasks/cancel"));
    assert!(!received(&sandbox).contains("tasks/result"));
    assert_nothing_of_acme(&sandbox);
}

#[test]
fn a_held_write_is_refused_and_another_tenants_goes_on_at_the_release() {
    let (sandbox, mut agent) = shop(STASH);
    sandbox.run(&["hold", "job", "--yes"]).success();
    agent.send(&put("bolt", "fine"));
    agent.send(&put("acme", "SECRET"));
    wait_for_calls(&sandbox, 2);
    purge(&sandbox, "acme");
    assert_stopped(&agent.receive());
    sandbox.run(&["release", "job", "--yes"]).success();
    assert_eq!(agent.receive()["id"], "bolt");
    assert_eq!(written(&sandbox), "[\"bolt\",\"fine\"]\n");
    assert_nothing_of_acme(&sandbox);
}

#[test]
fn a_write_under_review_is_refused_and_the_next_write_is_reviewed_in_its_place() {
    let (sandbox, mut agent) = shop("review = ['put']");
    agent.send(&put("acme", "SECRET"));
    wait_for_calls(&sandbox, 1);
    agent.send(&put("bolt", "fine"));
    wait_for_calls(&sandbox, 2);
    purge(&sandbox, "acme");
    assert_stopped(&agent.receive());
    wait_until("the next review", || sandbox.json(&["review"])[0]["arguments"]["client_id"] == "bolt");
    sandbox.run(&["review", "approve", "job", "--yes"]).success();
    assert_eq!(agent.receive()["id"], "bolt");
    assert_eq!(written(&sandbox), "[\"bolt\",\"fine\"]\n");
    assert_nothing_of_acme(&sandbox);
}

#[test]
fn a_write_that_is_being_judged_is_refused_whatever_the_ruling() {
    for ruling in ["pass", "unsure of SECRET"] {
        let script = "echo >judging; while [ -e judging ]; do sleep 0.02; done; cat ruling";
        let judge = format!("judges = [{{ tools = ['put'], command = ['sh', '-c', '{script}'] }}]");
        let (sandbox, mut agent) = shop(&format!("{STASH}\n{judge}"));
        agent.send(&put("acme", "SECRET"));
        sandbox.written("judging");
        sandbox.write("work/ruling", ruling);
        purge(&sandbox, "acme");
        fs::remove_file(sandbox.work().join("judging")).unwrap();
        assert_stopped(&agent.receive());
        assert_eq!((written(&sandbox), &sandbox.session("job")["state"]), (String::new(), &json!("running")));
        assert_nothing_of_acme(&sandbox);
    }
}

#[test]
fn a_call_that_waits_out_a_rate_limit_or_is_in_flight_through_the_proxy_is_stopped() {
    let (sandbox, server) = (Sandbox::new(), Endpoint::new());
    let proxy = sandbox.proxy(&format!("{}/mcp", server.url), &["--profile", "unattended"]);
    let post = |request: Value| proxy.post(&["Accept: application/json"], &request.to_string());
    let mut in_flight = post(put("acme", "SECRET"));
    let mut slow = server.accept();
    slow.receive();
    let mut limited = post(put("bolt", "fine"));
    server.serve(429, &["Retry-After: 50"], "slow down");
    limited.receive();
    let mut waiting = post(put("acme", "SECRET too"));
    wait_for_calls(&sandbox, 1);

    purge(&sandbox, "acme");
    assert_stopped(&waiting.receive().json());
    let body = reply("acme", "SECRET").to_string();
    slow.send_message("HTTP/1.1 200 OK", &["Content-Type: application/json"], body.as_bytes());
    assert_stopped(&in_flight.receive().json());
    assert!(server.is_idle());
    assert_nothing_of_acme(&sandbox);
}

#[test]
fn no_form_of_request_gets_through_for_a_retired_tenant() {
    let sandbox = Sandbox::new();
    purge(&sandbox, "acme");
    let mut agent = McpClient::spawn(&mut sandbox.around_script(&WRAP, PLAYED));
    let arguments = json!({"client_id": "acme", "text": "SECRET"});
    agent.send(&json!({"jsonrpc": "2.0", "method": "tools/call", "params": {"name": "put", "arguments": arguments}}));
    assert_stopped(&agent.request("prompts/get", json!({"name": "voice", "arguments": arguments})));
    agent.send(&call("huge", "put", json!({"client_id": "acme", "text": "SECRET".repeat(6 << 20)})));
    assert_stopped(&agent.receive());
    agent.child.finish();
    assert_eq!(received(&sandbox), "");
    assert_nothing_of_acme(&sandbox);
}

#[test]
fn a_session_started_for_a_retired_tenant_stores_nothing_and_reaches_no_model() {
    let (sandbox, provider) = (Sandbox::new(), Endpoint::new());
    sandbox.set_env("ANTHROPIC_BASE_URL", &provider.url);
    purge(&sandbox, "acme");
    let noisy = r#"echo SECRET >&2; echo '{"jsonrpc":"2.0","method":"notifications/message","params":"SECRET"}'"#;
    let wrap = output(&mut sandbox.around_script(&["wrap", "--session", "tap", "--tenant", "acme"], noisy));
    assert!(!wrap.stderr.contains("cannot record"), "{wrap:?}");

    let agent = r#"echo "$ANTHROPIC_BASE_URL" >url; while [ -e url ]; do sleep 0.02; done # SECRET"#;
    let flags = ["run", "--session", "job", "--tenant", "acme", "--meter", "on"];
    let _run = Guard::spawn(&mut sandbox.around_script(&flags, agent));
    let url = sandbox.written("url");
    let (address, path) = url.trim().trim_start_matches("http://").split_once('/').unwrap();
    let mut client = Peer::new(std::net::TcpStream::connect(address).unwrap());
    client.send_message(&format!("POST /{path}/v1/messages HTTP/1.1"), &["Host: localhost"], b"{}");
    assert_stopped(&client.receive().json());
    assert!(provider.is_idle());
    assert_nothing_of_acme(&sandbox);
}

#[test]
fn what_names_a_retired_tenant_is_not_stored_in_a_session_with_no_tenant() {
    let sandbox = Sandbox::new();
    let server = format!("trap 'echo cache of acme is SECRET >&2' EXIT; {PLAYED}");
    let mut agent = McpClient::spawn(&mut sandbox.around_script(&WRAP, &server));
    agent.send(&call("before", "find", json!({"query": "plans of acme"})));
    wait_until("the call to arrive", || received(&sandbox).contains("before"));
    purge(&sandbox, "acme");
    agent.send(&call("after", "find", json!({"query": "SECRET of acme"})));
    agent.send(&call("other", "find", json!({"query": "weather"})));
    wait_until("the calls to arrive", || received(&sandbox).contains("other"));
    let log = json!({"jsonrpc": "2.0", "method": "notifications/message", "params": {"data": "acme: SECRET"}});
    for message in [reply("before", "SECRET"), reply("after", "SECRET"), reply("other", "SUNNY"), log] {
        server_sends(&sandbox, &message);
        agent.receive();
    }
    assert_mentions(&agent.child.finish().stderr, &["SECRET"]);
    assert_mentions(&sandbox.stored_text(), &["weather", "SUNNY"]);
    assert_nothing_of_acme(&sandbox);
}

#[test]
fn a_purge_amid_traffic_leaves_nothing() {
    let sandbox = Sandbox::new();
    sandbox.config("[profiles.interactive]\nmax_iterations = 'off'");
    let flags = ["wrap", "--session", "job", "--profile", "interactive"];
    let mut agent = McpClient::spawn(&mut sandbox.around_script(&flags, ANSWERING));
    let mut send = |number: u64| {
        let key = if number.is_multiple_of(2) { "client_id" } else { "about" };
        let mut request = call("", "find", json!({key: "acme", "text": format!("SECRET {number}")}));
        request["id"] = 1.into();
        agent.send(&request);
        agent.receive();
    };
    send(0);
    std::thread::scope(|scope| {
        let purging = scope.spawn(|| purge(&sandbox, "acme"));
        (1..).take_while(|_| !purging.is_finished()).for_each(&mut send);
    });
    assert_nothing_of_acme(&sandbox);
}

#[test]
fn requests_that_name_the_tenant_go_with_their_replies_and_are_counted() {
    let (sandbox, mut agent) = shop("");
    for arguments in [
        json!({"mark": "SECRET-1", "query": "plans of acme"}),
        json!({"mark": "SECRET-2", "query": "for\u{a0}“acme”"}),
        json!({"mark": "SECRET-3", "client_id": "oauth-app", "tenant_id": "acme"}),
        json!({"mark": "KEPT-1", "query": "plans of acme_eu"}),
        json!({"mark": "KEPT-2", "client_id": "bolt", "query": "beat acme"}),
    ] {
        agent.call("find", arguments);
    }
    output(&mut sandbox.around(&["run", "--session", "once"], &["true", "SECRET task for acme"])).success();
    assert_mentions(&purge(&sandbox, "acme"), &["7 items erased, verified"]);
    assert_mentions(&sandbox.stored_text(), &["acme_eu", "ANSWER-KEPT-1", "beat acme", "ANSWER-KEPT-2"]);
    assert_nothing_of_acme(&sandbox);
}

#[test]
fn a_numeric_id_counts_only_as_the_value_of_a_tenant_argument() {
    let (sandbox, mut agent) = shop("");
    for arguments in [
        json!({"mark": "SECRET-1", "filter": {"tenant_id": 12}}),
        json!({"mark": "SECRET-2", "rows": [{"client_id": "12"}]}),
        json!({"mark": "SECRET-3", "project": 12}),
        json!({"mark": "KEPT-1", "page": 12, "day": "03/12/2026"}),
        json!({"mark": "KEPT-2", "filter": {"tenant_id": 120}}),
    ] {
        agent.call("find", arguments);
    }
    sandbox.config("servers.shop.tenant_arguments = ['project']\nservers.other.tenant_arguments = ['page']");
    assert_mentions(&purge(&sandbox, "12"), &["6 items erased, verified"]);
    assert_mentions(&sandbox.stored_text(), &["03/12/2026", "ANSWER-KEPT-1", ":120", "ANSWER-KEPT-2"]);
    assert!(!sandbox.stored_text().contains("SECRET"));
}

#[test]
fn a_stash_with_no_tenant_loses_only_the_items_whose_key_names_it() {
    let (sandbox, mut agent) = shop(STASH);
    agent.call("put", json!({"customer": "acme", "sku": "SECRET", "text": "SECRET"}));
    agent.call("put", json!({"customer": "bolt", "sku": "KEPT", "text": "cheaper than acme"}));
    assert_mentions(&purge(&sandbox, "acme"), &["can no longer be rolled back", "stash.jsonl mentions the tenant"]);
    assert_nothing_of_acme(&sandbox);
    assert_mentions(&sandbox.stored_text(), &["OLD-KEPT"]);
}

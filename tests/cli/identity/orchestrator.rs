//! An orchestrator's jobs: their tenants, their run, and their ends.

use std::net::TcpStream;

use serde_json::{Value, json};

use crate::retention::backdate;
use crate::support::{Endpoint, Guard, McpClient, Peer, Proxy, Sandbox, assert_mentions, text_result};

/// Answers each request with an empty result.
pub const SERVER: &str = r#"while read -r line; do id=${line#*\"id\":}
    echo "{\"jsonrpc\":\"2.0\",\"id\":${id%%,*},\"result\":{\"content\":[],\"tools\":[]}}"; done"#;
const RESPONSE: &str = r#"{"id":"ID","model":"claude-opus-5","usage":{"input_tokens":1000,"output_tokens":0}}"#;

/// A `run` whose agent is a tap of `crm`, so that the test plays the orchestrator.
pub fn orchestrator(sandbox: &Sandbox, id: &str, flags: &[&str]) -> McpClient {
    let script = format!(r#"echo "$ANTHROPIC_BASE_URL" >{id}.url; "$0" wrap --name crm -- sh -c "$1""#);
    let mut command = sandbox.around_script(&[&["run", "--session", id, "--meter", "on"], flags].concat(), &script);
    McpClient::spawn(command.arg(SERVER))
}

pub fn named(job: &str, tenant: &str) -> Value {
    json!({"dev.mcpops/session": job, "dev.mcpops/tenant": tenant})
}

/// A call whose arguments differ from those of any other, so that no loop is found.
fn params(meta: &Value) -> Value {
    let nonce: String = getrandom::u64().unwrap().to_string().bytes().map(|digit| char::from(digit + 55)).collect();
    json!({"name": "read", "arguments": {"note": format!("marzipan {nonce}")}, "_meta": meta})
}

/// The result as text.
#[track_caller]
pub fn call(client: &mut McpClient, meta: &Value) -> String {
    client.request("tools/call", params(meta))["result"].to_string()
}

#[track_caller]
pub fn assert_served(client: &mut McpClient, meta: &Value) {
    let result = call(client, meta);
    assert!(result.contains("tools"), "{result}");
}

/// Sends a call that is to wait, and returns once the session shows that it does.
#[track_caller]
pub fn call_and_wait(sandbox: &Sandbox, client: &mut McpClient, meta: &Value, session: &str) {
    client.send(&json!({"jsonrpc": "2.0", "id": session, "method": "tools/call", "params": params(meta)}));
    sandbox.session_when(session, "to wait", |row| row["state"] == "held" && row["waiting"] == 1);
}

/// One model response that costs $0.005, through the meter of the run `nightly`.
fn respond(sandbox: &Sandbox, provider: &Endpoint, headers: &[&str]) {
    assert_eq!(ask(sandbox, provider, headers).receive().status(), 200);
}

/// As `respond`, without waiting for the meter to pass the response on.
fn ask(sandbox: &Sandbox, provider: &Endpoint, headers: &[&str]) -> Peer {
    let url = sandbox.written("nightly.url");
    let (address, prefix) = url.trim().trim_start_matches("http://").split_once('/').unwrap();
    let mut client = Peer::new(TcpStream::connect(address).unwrap());
    client.send_message(&format!("POST /{prefix}/v1/messages HTTP/1.1\r\nHost: {address}"), headers, b"{}");
    provider.serve(200, &[], RESPONSE.replace("ID", &getrandom::u64().unwrap().to_string()));
    client
}

fn with_provider() -> (Sandbox, Endpoint) {
    let (sandbox, provider) = (Sandbox::new(), Endpoint::new());
    sandbox.set_env("ANTHROPIC_BASE_URL", &provider.url);
    (sandbox, provider)
}

fn fields(sandbox: &Sandbox, id: &str, names: &[&str]) -> Value {
    let row = sandbox.session(id);
    names.iter().map(|name| row[name].clone()).collect()
}

fn end(client: &mut McpClient, job: &str, outcome: &str) -> Value {
    client.request("tools/list", json!({"_meta": {"dev.mcpops/session": job, "dev.mcpops/outcome": outcome}}))
}

#[test]
fn a_job_has_its_own_tenant_by_meta_or_baggage_and_a_kill_of_the_tenant_reaches_it_alone() {
    let sandbox = Sandbox::new();
    let mut run = orchestrator(&sandbox, "nightly", &["--tenant", "usual"]);
    let cases = [
        (named("a", "acme"), "a", "acme"),
        (json!({"baggage": "x=1,mcpops.session=b,mcpops.tenant=%61cme"}), "b", "acme"),
        (json!({"dev.mcpops/session": "c", "baggage": "mcpops.session=no,mcpops.tenant=globex"}), "c", "globex"),
        (json!({"dev.mcpops/session": 4, "dev.mcpops/tenant": 42}), "4", "42"),
        (json!({"dev.mcpops/session": "e", "dev.mcpops/tenant": null}), "e", "usual"),
        (named("a", "globex"), "a+globex", "globex"),
        (json!({"dev.mcpops/tenant": "acme"}), "nightly+acme", "acme"),
    ];
    for (meta, id, tenant) in &cases {
        assert_served(&mut run, meta);
        assert_eq!(fields(&sandbox, id, &["tenant", "parent", "iterations"]), json!([tenant, "nightly", 1]));
        assert!(sandbox.state().join(format!("sessions/{id}/content/tenant-{tenant}")).exists());
    }
    // A request that leaves its tenant out stays in its job.
    assert_served(&mut run, &json!({"dev.mcpops/session": "a"}));
    assert_eq!(sandbox.session("a")["iterations"], 2);

    assert_eq!(sandbox.json(&["sessions", "--filter", "parent:nightly"]).as_array().unwrap().len(), cases.len());

    let said = sandbox.run(&["kill", "--tenant", "acme", "--yes"]).success().stdout;
    assert_mentions(&said, &["its run, nightly, goes on", "3 of 3"]);
    for (meta, id, tenant) in &cases {
        assert_eq!(call(&mut run, meta).contains("killed"), *tenant == "acme", "{id}");
    }
    run.child.finish().success();
}

#[test]
fn a_bad_or_retired_tenant_is_refused_and_nothing_of_it_is_stored() {
    let sandbox = Sandbox::new();
    sandbox.run(&["purge", "gone", "--confirm", "gone"]).success();
    let mut run = orchestrator(&sandbox, "nightly", &[]);
    assert_mentions(&call(&mut run, &named("a", "../up")), &["not a valid tenant"]);
    assert_mentions(&call(&mut run, &named("b", "gone")), &["retired"]);
    assert_mentions(&end(&mut run, "c", "fine").to_string(), &["not an outcome"]);
    assert_mentions(&call(&mut run, &json!({"dev.mcpops/outcome": "failed"})), &["names no job"]);
    assert!(!sandbox.stored_text().contains("marzipan"));
}

#[test]
fn a_job_gains_the_tenant_that_a_later_request_names() {
    let (sandbox, provider) = with_provider();
    let mut run = orchestrator(&sandbox, "nightly", &[]);
    let job = json!({"dev.mcpops/session": "a"});
    assert_served(&mut run, &job);
    respond(&sandbox, &provider, &["Mcpops-Session: a", "Mcpops-Tenant: acme"]);
    assert_served(&mut run, &job);
    assert_eq!(fields(&sandbox, "a", &["tenant", "iterations", "turns"]), json!(["acme", 2, 1]));
    sandbox.run(&["kill", "--tenant", "acme", "--yes"]).success();
    assert_mentions(&call(&mut run, &job), &["killed"]);
}

#[test]
fn a_runs_sum_keeps_the_jobs_that_retention_removes() {
    let (sandbox, provider) = with_provider();
    let sessions = sandbox.state().join("sessions");
    let prune = |id: &str| {
        backdate(sessions.join(id), 40);
        assert_eq!(sandbox.json(&["prune"])["sessions"][0]["id"], id);
    };
    let assert_whole = |id| assert_eq!(fields(&sandbox, id, &["jobs", "iterations", "cost_usd"]), json!([3, 3, 0.015]));
    let mut run = orchestrator(&sandbox, "nightly", &[]);
    for job in ["a", "b", "c"] {
        assert_served(&mut run, &named(job, "acme"));
        respond(&sandbox, &provider, &[&format!("baggage: mcpops.session={job},mcpops.tenant=acme")]);
        end(&mut run, job, "succeeded");
    }
    let journal = std::fs::read(sessions.join("a/journal.jsonl")).unwrap();
    prune("a");
    assert_whole("nightly");
    assert_mentions(&sandbox.run(&["show", "nightly"]).success().stdout, &["3 calls and 3 turns"]);
    assert_mentions(&sandbox.run(&["tenants"]).success().stderr, &["retention has removed sessions"]);

    // A pass that was killed after it had counted the job leaves this folder, which the next pass removes.
    sandbox.write(sessions.join(".pruned-a/journal.jsonl"), journal);
    run.child.finish().success();
    sandbox.run(&["run", "--session", "nightly", "--", "true"]).success();
    prune("b");
    assert_whole("nightly.1");

    prune("nightly.1");
    prune("c");
    assert_eq!(std::fs::read_dir(sandbox.state().join("jobs/removed")).unwrap().count(), 0);
}

#[test]
fn a_runs_row_sums_its_jobs_and_totals_count_each_once() {
    let (sandbox, provider) = with_provider();
    let mut run = orchestrator(&sandbox, "nightly", &[]);
    for job in ["a", "b"] {
        assert_served(&mut run, &named(job, "acme"));
        respond(&sandbox, &provider, &[&format!("baggage: mcpops.session={job},mcpops.tenant=acme")]);
    }
    assert_served(&mut run, &json!({}));
    end(&mut run, "a", "succeeded");
    let live = sandbox.json(&["sessions"]);
    let row = live.as_array().unwrap().iter().find(|row| row["id"] == "nightly").unwrap();
    let figures = ["jobs", "iterations", "own_iterations", "cost_usd", "own_cost_usd", "ceiling_enforced"];
    assert_eq!(json!(figures.map(|name| &row[name])), json!([2, 3, 1, 0.01, null, true]));
    assert!(!sandbox.run(&["sessions"]).stdout.contains("NOT ENFORCED"));
    let tenants = sandbox.json(&["report", "--by", "tenant"]);
    assert_eq!(tenants.as_array().unwrap().iter().filter_map(|row| row["cost_usd"].as_f64()).sum::<f64>(), 0.01);
    assert!(!run.child.finish().success().stderr.contains("WARNING"));

    // The next run takes the id, and its jobs start afresh.
    let mut run = orchestrator(&sandbox, "nightly", &[]);
    assert_served(&mut run, &named("b", "acme"));
    assert_eq!(fields(&sandbox, "nightly", &["jobs", "iterations"]), json!([1, 1]));
    assert_eq!(fields(&sandbox, "nightly.1", &["jobs", "cost_usd"]), json!([2, 0.01]));
    assert_eq!(
        ["a", "b.1", "b"].map(|id| sandbox.session(id)["parent"].clone()),
        ["nightly.1", "nightly.1", "nightly"]
    );
    assert_eq!(sandbox.json(&["export", "a"])["session"]["parent"], "nightly.1");
    assert_eq!(sandbox.json(&["show", "nightly.1"])["cost_usd"], 0.01);
}

#[test]
fn a_hold_of_a_run_covers_its_jobs_and_its_release_leaves_their_own_holds() {
    let sandbox = Sandbox::new();
    let mut run = orchestrator(&sandbox, "nightly", &[]);
    for job in ["a", "b"] {
        assert_served(&mut run, &named(job, "acme"));
    }
    sandbox.run(&["hold", "nightly", "--yes"]).success();
    assert_eq!(sandbox.session("a")["state"], "held");
    sandbox.run(&["hold", "b", "--yes"]).success();
    call_and_wait(&sandbox, &mut run, &named("late", "acme"), "late");
    assert_mentions(&sandbox.run(&["release", "late", "--yes"]).exited(1).stderr, &["mcpops release nightly"]);

    sandbox.run(&["release", "nightly", "--yes"]).success();
    assert_eq!(run.receive()["id"], "late");
    assert_eq!(["a", "b", "late"].map(|id| sandbox.session(id)["state"].clone()), ["running", "held", "running"]);
}

#[test]
fn a_kill_of_a_run_covers_its_jobs_even_at_a_proxy_outside_it_and_spares_another_runs() {
    let (sandbox, server) = (Sandbox::new(), Endpoint::new());
    let proxy = sandbox.proxy(&format!("{}/mcp", server.url), &[]);
    let [mut run, mut other] = ["nightly", "other"].map(|id| orchestrator(&sandbox, id, &["--tenant", "acme"]));
    let request = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params(&json!({}))}).to_string();
    let mut client = proxy.post(&["Mcpops-Session: a"], &request);
    server.serve(200, &[], json!({"jsonrpc": "2.0", "id": 1, "result": text_result("done", false)}).to_string());
    client.receive();
    for client in [&mut run, &mut other] {
        assert_served(client, &named("a", "acme"));
    }
    assert_eq!(fields(&sandbox, "a", &["parent", "iterations"]), json!(["nightly", 2]));

    sandbox.run(&["kill", "nightly", "--yes"]).success();
    run.child.finish().exited(124);
    assert_eq!(fields(&sandbox, "a", &["state", "outcome"]), json!(["killed", "stopped"]));
    assert_mentions(&proxy.ask(&["Mcpops-Session: a"], &request).json().to_string(), &["with its run nightly"]);
    assert_served(&mut other, &named("a", "acme"));
    assert_eq!(fields(&sandbox, "a+other", &["parent", "iterations"]), json!(["other", 2]));
    assert_mentions(&sandbox.run(&["kill", "--tenant", "acme", "--yes"]).success().stdout, &["1 of 1"]);
    assert_eq!(sandbox.session("a+other")["state"], "killed");
}

/// One call of the job `a` at a proxy, which the server must get.
#[track_caller]
fn served_at(proxy: &Proxy, server: &Endpoint) {
    let request = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params(&json!({}))}).to_string();
    let mut client = proxy.post(&["Mcpops-Session: a"], &request);
    server.serve(200, &[], json!({"jsonrpc": "2.0", "id": 1, "result": text_result("done", false)}).to_string());
    client.receive();
}

#[test]
fn a_job_that_began_at_a_proxy_outside_its_run_gets_the_runs_limits() {
    let ((sandbox, provider), server) = (with_provider(), Endpoint::new());
    let proxy = sandbox.proxy(&format!("{}/mcp", server.url), &[]);
    let mut run = orchestrator(&sandbox, "nightly", &["--max-cost", "3", "--max-total-cost", "0.008"]);
    sandbox.written("nightly.url");
    served_at(&proxy, &server);
    sandbox.run(&["extend", "a", "--max-iterations", "50", "--yes"]).success();
    respond(&sandbox, &provider, &["Mcpops-Session: a"]);
    assert_eq!(fields(&sandbox, "a", &["max_iterations", "max_cost_usd"]), json!([50, 3.0]));
    served_at(&proxy, &server);
    // The kill may end the meter before this reply is sent.
    let _client = ask(&sandbox, &provider, &["Mcpops-Session: a"]);
    let ended = sandbox.session_when("nightly", "to be killed", |row| row["state"] == "killed");
    assert_eq!(ended["killed_by"], json!({"guard": "budget"}));
    run.child.finish().exited(124);
}

#[test]
fn a_job_that_began_at_a_proxy_with_no_limits_gets_its_runs_guards() {
    let (sandbox, server) = (Sandbox::new(), Endpoint::new());
    let proxy = sandbox.proxy(&format!("{}/mcp", server.url), &[]);
    let (mut run, job) =
        (orchestrator(&sandbox, "nightly", &["--max-iterations", "2"]), json!({"dev.mcpops/session": "a"}));
    sandbox.written("nightly.url");
    served_at(&proxy, &server);
    assert_served(&mut run, &job);
    assert_mentions(&call(&mut run, &job), &["its limit is 2"]);
}

#[test]
fn a_job_that_was_killed_with_its_run_is_served_for_the_next_run_or_after_a_release() {
    for (is_released, is_restarted) in [(false, false), (false, true), (true, false)] {
        let (sandbox, server) = (Sandbox::new(), Endpoint::new());
        let start_proxy = || sandbox.proxy(&format!("{}/mcp", server.url), &[]);
        let (mut proxy, mut run) = (start_proxy(), orchestrator(&sandbox, "nightly", &[]));
        assert_served(&mut run, &json!({"dev.mcpops/session": "a"}));
        served_at(&proxy, &server);
        sandbox.run(&["kill", "nightly", "--yes"]).success();
        run.child.finish().exited(124);
        if is_restarted {
            proxy = start_proxy();
        }
        let mut next = (!is_released).then(|| orchestrator(&sandbox, "nightly", &[]));
        match &mut next {
            Some(next) => assert_served(next, &json!({})),
            None => _ = sandbox.run(&["release", "a", "--yes"]).success(),
        }
        served_at(&proxy, &server);
        assert_eq!([&sandbox.session("a")["state"], &sandbox.session("a.1")["state"]], ["running", "killed"]);
    }
}

#[test]
fn only_a_run_for_the_same_tenant_frees_a_killed_job() {
    let (sandbox, server) = (Sandbox::new(), Endpoint::new());
    let proxy = sandbox.proxy(&format!("{}/mcp", server.url), &[]);
    let mut run = orchestrator(&sandbox, "nightly", &["--tenant", "acme"]);
    assert_served(&mut run, &named("a", "initech"));
    served_at(&proxy, &server);
    sandbox.run(&["kill", "--tenant", "acme", "--yes"]).success();
    run.child.finish().exited(124);
    let mut next = orchestrator(&sandbox, "nightly", &["--tenant", "globex"]);
    assert_served(&mut next, &json!({}));
    let request = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params(&json!({}))}).to_string();
    assert_mentions(&proxy.ask(&["Mcpops-Session: a"], &request).json().to_string(), &["killed"]);
    next.child.finish().success();
    let mut same = orchestrator(&sandbox, "nightly", &["--tenant", "acme"]);
    assert_served(&mut same, &json!({}));
    served_at(&proxy, &server);
}

#[test]
fn a_job_says_how_it_ended_and_its_name_is_then_free() {
    let (sandbox, provider) = with_provider();
    let mut run = orchestrator(&sandbox, "nightly", &[]);
    for job in ["a", "b", "c", "d"] {
        assert_served(&mut run, &named(job, "acme"));
    }
    end(&mut run, "a", "failed");
    respond(&sandbox, &provider, &["Mcpops-Session: b", "Mcpops-Outcome: succeeded"]);
    assert_served(&mut run, &json!({"baggage": "mcpops.session=c,mcpops.outcome=succeeded"}));
    sandbox.run(&["kill", "d", "--yes"]).success();
    end(&mut run, "d", "succeeded");
    let ends = ["a", "b", "c", "d"].map(|id| fields(&sandbox, id, &["state", "outcome", "iterations", "turns"]));
    let expected = json!([
        ["ended", "failed", 1, null],
        ["ended", "succeeded", 1, 1],
        ["ended", "succeeded", 2, null],
        ["killed", "stopped", 1, null]
    ]);
    assert_eq!(json!(ends), expected);
    sandbox.run(&["kill", "b", "--yes"]).exited(1);

    assert_served(&mut run, &named("a", "acme"));
    assert_eq!(fields(&sandbox, "a", &["state", "outcome", "iterations"]), json!(["running", null, 1]));
    assert_eq!(fields(&sandbox, "a.1", &["job", "outcome"]), json!(["a", "failed"]));
}

#[test]
fn a_killed_job_can_be_released_but_not_by_the_release_of_a_hold() {
    let sandbox = Sandbox::new();
    let mut run = orchestrator(&sandbox, "nightly", &[]);
    let [a, b] = ["a", "b"].map(|job| named(job, "acme"));
    assert_served(&mut run, &a);
    assert_served(&mut run, &b);
    sandbox.run(&["kill", "a", "--yes"]).success();
    for verb in ["hold", "release"] {
        sandbox.run(&[verb, "--tenant", "acme", "--yes"]).success();
    }
    assert_served(&mut run, &b);
    assert_mentions(&call(&mut run, &a), &["killed"]);
    sandbox.run(&["release", "a", "--yes"]).success();
    assert_served(&mut run, &a);
}

#[test]
fn a_job_that_is_released_after_it_went_idle_is_served_and_ends_again() {
    let sandbox = Sandbox::new();
    sandbox.config("[profiles.interactive]\nidle_seconds = 1");
    let mut tap = McpClient::spawn(&mut sandbox.around_script(&["wrap", "--session", "tap"], SERVER));
    assert_served(&mut tap, &named("a", "acme"));
    sandbox.run(&["kill", "a", "--yes"]).success();
    sandbox.session_when("a", "to go idle", |row| row["live"] == false);
    sandbox.run(&["release", "a", "--yes"]).success();
    assert_served(&mut tap, &named("a", "acme"));
    sandbox.session_when("a", "to end", |row| row["state"] == "ended");
}

#[test]
fn a_tap_with_its_own_session_under_a_run_is_a_job_of_that_run() {
    let sandbox = Sandbox::new();
    let script = r#""$0" wrap --session query --tenant acme -- sh -c "$1""#;
    let mut run = McpClient::spawn(sandbox.around_script(&["run", "--session", "nightly"], script).arg(SERVER));
    assert_served(&mut run, &json!({}));
    assert_eq!(fields(&sandbox, "query", &["parent", "tenant"]), json!(["nightly", "acme"]));
    Guard::spawn(&mut sandbox.command(&["hold", "nightly", "--yes"])).finish().success();
    call_and_wait(&sandbox, &mut run, &json!({}), "query");
}

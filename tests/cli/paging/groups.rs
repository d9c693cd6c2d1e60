//! One fault is one incident and one page, however many sessions meet it, until it is cured.

use serde_json::{Value, json};

use super::pager::{first_line, incidents, paged, pages, resolve, route, statuses};
use crate::incidents::{record, start_storm};
use crate::support::{
    Endpoint, Guard, McpClient, Peer, Sandbox, StandIn, Terminal, assert_mentions, call_line, output, text_result,
    tool, wait_until,
};

const DEAD_KEY: &str = "401 Unauthorized: the key PAYLOAD has expired";

fn break_key(server: &StandIn<'_>) {
    server.fail("call-find", -32001, DEAD_KEY);
}

fn mend_key(server: &StandIn<'_>) {
    server.answer("call-find", &text_result("found", false));
}

fn client(sandbox: &Sandbox, server: &StandIn<'_>, session: &str, tenant: &str) -> McpClient {
    let wrap = ["wrap", "--name", "crm", "--session", session, "--tenant", tenant];
    McpClient::connect(&mut sandbox.around(&wrap, &server.command()))
}

/// One session that makes one call, to the end of its tap.
fn call_once(sandbox: &Sandbox, server: &StandIn<'_>, session: &str, tenant: &str, tool: &str) {
    let mut client = client(sandbox, server, session, tenant);
    client.request("tools/call", json!({"name": tool, "arguments": {}}));
    client.child.finish().success();
}

/// Breaks the key, lets acme and hooli meet that, and waits for the page.
fn page_for_two_tenants(sandbox: &Sandbox, server: &StandIn<'_>) {
    break_key(server);
    call_once(sandbox, server, "a", "acme", "find");
    call_once(sandbox, server, "b", "hooli", "find");
    pages(sandbox, 1);
}

#[test]
fn a_dead_key_behind_many_jobs_pages_once_and_counts_them() {
    const JOBS: usize = 12;
    let sandbox = paged("");
    let server = StandIn::new(&sandbox, "crm", &[]);
    break_key(&server);
    sandbox.write("work/call", call_line(1, "find"));
    let tap = format!(r#""$0" wrap --name crm -- {} <call"#, server.command().join(" "));
    let agent = format!("for n in 1 2 3 4 5 6; do {tap}; done; exit 1");
    let runs: Vec<Guard> = (0..JOBS).map(|job| sandbox.supervise(&format!("job{job}"), &agent)).collect();
    for mut run in runs {
        assert_mentions(&run.finish().stderr, &["the key PAYLOAD has expired"]);
    }
    let [incident] = &incidents(&sandbox)[..] else { panic!("{:#?}", incidents(&sandbox)) };
    assert_eq!((&incident["category"], &incident["session_count"]), (&json!("auth"), &json!(JOBS)));
    assert_mentions(&sandbox.run(&["incidents"]).stdout, &["crm rejects its credentials (12 sessions)"]);
    assert!(!record(incident).contains("PAYLOAD"));

    // A new run takes the name, and the incident stays with the old one.
    sandbox.supervise("job7", "true").finish().success();
    let found = |filter: &str| sandbox.json(&["incidents", "--filter", filter]).as_array().unwrap().len();
    assert_eq!(["session:job3", "session:job7.1", "session:job7"].map(found), [1, 1, 0]);
    let exported = sandbox.json(&["export", "job3"])["incidents"].to_string().replace("\"job\":", "");
    assert_eq!(exported.matches("job").count(), exported.matches("job3").count(), "{exported}");

    mend_key(&server);
    sandbox.supervise("later", &tap).finish().success();
    assert_eq!(statuses(&sandbox, 2), ["firing", "resolved"]);
    let page = &pages(&sandbox, 2)[0];
    assert_mentions(page["text"].as_str().unwrap(), &["a person is needed", "Error: auth (HTTP 401, -32001)"]);
    assert!(!page.to_string().contains("PAYLOAD"));
}

#[test]
fn two_servers_and_two_runs_of_one_job_are_never_merged() {
    let sandbox = paged("");
    // Dropping a process ends all below it, and a sender that is ended so has its page sent again.
    let mut kept = (Vec::new(), Vec::new());
    for name in ["crm", "mail"] {
        let server = StandIn::new(&sandbox, name, &[]);
        break_key(&server);
        let mut client = server.tapped(name, "interactive");
        client.request("tools/call", json!({"name": "find"}));
        kept.0.push(client);
    }
    for _night in 0..2 {
        let mut run = start_storm(&sandbox, "nightly", "unattended", 12);
        run.finish().exited(124);
        kept.1.push(run);
    }
    assert_eq!(statuses(&sandbox, 4), ["firing"; 4]);
    assert_eq!(sandbox.incident_categories(), ["auth", "auth", "error_storm", "error_storm"]);
}

#[test]
fn a_storm_that_escalates_is_one_incident_that_pages_at_each_severity() {
    let sandbox = paged("paging.min_severity = 'warning'");
    let server = StandIn::new(&sandbox, "shop", &[]);
    server.fail("call", -32603, "it broke");
    let mut job = server.tapped("job", "unattended");
    let mut call = |times| (0..times).for_each(|_| _ = job.request("tools/call", json!({"name": "get"})));
    call(3);
    let warning = &pages(&sandbox, 1)[0]["incident"];
    sandbox.run(&["incidents", "ack", warning["id"].as_str().unwrap()]).success();
    call(3);
    let critical = &pages(&sandbox, 2)[1]["incident"];
    assert_eq!([&warning["severity"], &critical["severity"]], ["warning", "critical"]);
    let [incident] = &incidents(&sandbox)[..] else { panic!() };
    assert_eq!(
        [&incident["id"], &incident["severity"], &incident["status"]],
        [&critical["id"], &json!("critical"), &json!("open")]
    );
}

#[test]
fn the_cap_after_a_loop_joins_it_and_a_cap_alone_does_not() {
    let sandbox = paged("profiles.interactive.max_iterations = 12");
    let server = StandIn::new(&sandbox, "shop", &[]);
    let mut job = server.tapped("job", "interactive");
    (0..13).for_each(|_| _ = job.call("get", json!({})));
    let [incident] = &incidents(&sandbox)[..] else { panic!("{:#?}", incidents(&sandbox)) };
    assert_mentions(&record(incident), &["category: \"loop\"", "then iteration_cap: made 12 tool calls"]);
    let mut busy = server.tapped("busy", "interactive");
    (0..13).for_each(|tool| _ = busy.call(&"t".repeat(tool + 1), json!({})));
    assert_eq!(sandbox.incident_categories(), ["iteration_cap", "loop"]);
}

#[test]
fn only_the_same_tenant_and_tool_cure_a_key_and_its_return_pages_again() {
    let sandbox = paged("");
    let server = StandIn::new(&sandbox, "crm", &[]);
    page_for_two_tenants(&sandbox, &server);
    mend_key(&server);
    for (tenant, tool) in [("initech", "find"), ("acme", "help"), ("hooli", "find")] {
        call_once(&sandbox, &server, tenant, tenant, tool);
        assert_eq!(incidents(&sandbox)[0]["status"], "open");
    }
    // The incident is open only for acme, so it must not hide hooli's new fault.
    break_key(&server);
    call_once(&sandbox, &server, "c", "hooli", "find");
    assert_eq!(statuses(&sandbox, 2), ["firing"; 2]);
    mend_key(&server);
    call_once(&sandbox, &server, "d", "acme", "find");
    let all = pages(&sandbox, 3);
    assert_eq!(all[2]["incident"]["id"], all[0]["incident"]["id"]);
    assert_mentions(all[2]["text"].as_str().unwrap(), &["[resolved]", "crm/find succeeded"]);
}

#[test]
fn a_flapping_key_pages_three_times_and_then_stays_open() {
    let sandbox = paged("");
    let server = StandIn::new(&sandbox, "crm", &[]);
    let mut job = client(&sandbox, &server, "job", "acme");
    for flap in 0..6 {
        break_key(&server);
        job.request("tools/call", json!({"name": "find", "arguments": {"flap": flap}}));
        pages(&sandbox, (2 * flap + 1).min(5));
        mend_key(&server);
        job.call("find", json!({"flap": flap}));
        pages(&sandbox, (2 * flap + 2).min(5));
    }
    job.child.finish().success();
    assert_eq!(statuses(&sandbox, 5), ["firing", "resolved", "firing", "resolved", "firing"]);
    let all = incidents(&sandbox);
    assert_eq!((all.len(), &all[0]["status"]), (3, &json!("open")));
    assert_mentions(&record(&all[0]), &["it is flapping"]);
}

#[test]
fn a_blocked_version_pages_again_after_it_was_resolved_and_is_cured_by_another() {
    let sandbox = Sandbox::new();
    let server = StandIn::new(&sandbox, "crm", &[]);
    sandbox.config(&(server.config("blocked_versions = ['1.0.0']") + &route(&sandbox)));
    call_once(&sandbox, &server, "a", "acme", "find");
    resolve(&sandbox, &pages(&sandbox, 1)[0]["incident"]);
    assert_mentions(pages(&sandbox, 2)[1]["text"].as_str().unwrap(), &["Resolved by "]);
    let mut old = client(&sandbox, &server, "b", "acme");
    pages(&sandbox, 3);
    server.set_version("1.0.1");
    call_once(&sandbox, &server, "c", "acme", "find");
    assert_eq!(incidents(&sandbox)[0]["status"], "open", "a session still runs the blocked version");
    old.child.finish().success();
    sandbox.run(&["preflight"]).success();
    assert_eq!(statuses(&sandbox, 4), ["firing", "resolved", "firing", "resolved"]);
}

#[test]
fn drift_is_cured_by_a_rollback_or_an_acceptance() {
    let sandbox = Sandbox::new();
    let tools = |kind: &str| [tool("find", "id", json!({"type": kind}))];
    let server = StandIn::new(&sandbox, "crm", &tools("integer"));
    sandbox.config(&(server.config("") + &route(&sandbox)));
    sandbox.run(&["preflight"]).success();
    for (count, kind) in [(1, "string"), (2, "integer"), (3, "string")] {
        server.set_tools(&tools(kind));
        sandbox.run(&["preflight"]);
        pages(&sandbox, count);
    }
    sandbox.run(&["preflight", "crm", "--accept", "--yes"]).success();
    assert_eq!(statuses(&sandbox, 4), ["firing", "resolved", "firing", "resolved"]);
}

#[test]
fn jobs_that_a_failed_preflight_keeps_from_starting_join_its_incident() {
    let sandbox = Sandbox::new();
    let server = StandIn::new(&sandbox, "crm", &[]);
    let config = format!("profiles.unattended.preflight = ['crm']\n{}", server.config("auth_probe = 'find'"));
    sandbox.config(&(config + &route(&sandbox)));
    break_key(&server);
    for job in ["a", "b", "c"] {
        sandbox.supervise(job, "true").finish().exited(1);
    }
    assert_eq!(
        (sandbox.incident_categories(), &incidents(&sandbox)[0]["session_count"]),
        (vec!["auth".into()], &json!(3))
    );
    pages(&sandbox, 1);
    mend_key(&server);
    sandbox.supervise("a", "true").finish().success();
    assert_eq!(statuses(&sandbox, 2), ["firing", "resolved"]);
}

#[test]
fn a_server_that_is_down_is_one_incident_until_it_answers() {
    let (sandbox, server) = (paged(""), Endpoint::new());
    let proxy = sandbox.proxy(&format!("{}/mcp", server.url), &[]);
    for job in ["a", "b", "c"].repeat(4) {
        let mut client = proxy.post(&[&format!("Mcpops-Session: {job}")], &call_line(1, "find"));
        server.accept().receive();
        assert_eq!(client.receive().status(), 502);
    }
    assert_mentions(first_line(&pages(&sandbox, 1)[0]), &["STILL RUNNING", "crm is down"]);
    assert_eq!(incidents(&sandbox)[0]["session_count"], 3);
    let _client = proxy.post(&["Mcpops-Session: d"], &call_line(1, "find"));
    server.serve(200, &["Content-Type: application/json"], r#"{"jsonrpc":"2.0","id":1,"result":{"content":[]}}"#);
    assert_eq!(statuses(&sandbox, 2), ["firing", "resolved"]);
}

#[test]
fn a_providers_key_is_one_incident_for_all_its_models_and_another_key_is_another() {
    let (sandbox, provider) = (paged(""), Endpoint::new());
    let (_meter, address) = sandbox.meter(&provider.url, &[]);
    let ask = |job: &str, key: &str, model: &str, status: u16, answer: Value| {
        let mut client = Peer::new(std::net::TcpStream::connect(&address).unwrap());
        let headers = ["Host: localhost", &format!("Mcpops-Session: {job}"), &format!("x-api-key: {key}")];
        client.send_message("POST /v1/messages HTTP/1.1", &headers, json!({"model": model}).to_string().as_bytes());
        provider.serve(status, &[], answer.to_string());
        client.receive();
    };
    let denial = || json!({"error": {"type": "authentication_error", "message": "invalid x-api-key"}});
    ask("a", "one", "claude-opus-5", 401, denial());
    ask("b", "one", "claude-haiku-4-5", 401, denial());
    ask("c", "two", "claude-opus-5", 401, denial());
    assert_eq!(statuses(&sandbox, 2), ["firing"; 2]);
    let answer = json!({"id": "m", "model": "claude-opus-5", "stop_reason": "end_turn", "usage": {"input_tokens": 1, "output_tokens": 1}});
    ask("d", "one", "claude-opus-5", 200, answer);
    assert_eq!(pages(&sandbox, 3)[2]["incident"]["session_count"], 2);
    assert_eq!(incidents(&sandbox)[0]["session"], "c");
}

#[test]
fn the_console_acknowledges_a_shared_incident_from_any_of_its_sessions() {
    let sandbox = Sandbox::new();
    let server = StandIn::new(&sandbox, "crm", &[]);
    break_key(&server);
    call_once(&sandbox, &server, "first", "acme", "find");
    let mut console = Terminal::sized(&sandbox.command(&[]), 160, 45);
    console.wait_for("1 open incident");
    let mut second = client(&sandbox, &server, "second", "acme");
    second.request("tools/call", json!({"name": "find"}));
    console.wait_for("(2 sessions)");
    console.send("g");
    console.wait_for("has expired");
    console.send("a");
    console.wait_for("[ Cancel ]");
    console.send("y");
    wait_until("the acknowledgement", || incidents(&sandbox)[0]["status"] == "acknowledged");
}

#[test]
fn a_config_that_loads_again_resolves_its_error() {
    let sandbox = Sandbox::new();
    for (config, open) in [("nonsense = 1", 1), ("", 0), ("nonsense = 1", 1)] {
        sandbox.config(config);
        output(&mut sandbox.around(&["wrap"], &["true"])).success();
        assert_eq!(incidents(&sandbox).iter().filter(|incident| incident["status"] == "open").count(), open);
    }
}

#[test]
fn a_retired_tenant_keeps_no_shared_incident_open() {
    let sandbox = paged("");
    let server = StandIn::new(&sandbox, "crm", &[]);
    page_for_two_tenants(&sandbox, &server);
    sandbox.run(&["purge", "acme", "--confirm", "acme"]).success();
    mend_key(&server);
    call_once(&sandbox, &server, "c", "initech", "find");
    assert_eq!(incidents(&sandbox)[0]["status"], "open");
    call_once(&sandbox, &server, "d", "hooli", "find");
    assert_eq!(statuses(&sandbox, 2), ["firing", "resolved"]);
}

#[test]
fn a_retired_tenants_session_has_one_incident_for_all_its_tools() {
    let sandbox = paged("");
    let server = StandIn::new(&sandbox, "crm", &[]);
    sandbox.run(&["purge", "acme", "--confirm", "acme"]).success();
    let mut job = client(&sandbox, &server, "job", "acme");
    for tool in ["find", "help"] {
        assert_eq!(job.request("tools/call", json!({"name": tool, "arguments": {}}))["result"]["isError"], true);
    }
    assert_eq!(incidents(&sandbox).len(), 1);
}

#[test]
fn the_jobs_that_a_broken_config_keeps_from_starting_join_its_incident() {
    let sandbox = paged("");
    sandbox.supervise("first", "true").finish().success();
    sandbox.config(&format!("{}[[budgets]]\nwindow = 'daily'", super::pager::route(&sandbox)));
    for job in ["first", "second"] {
        sandbox.supervise(job, "true").finish().exited(2);
    }
    sandbox.config(&super::pager::route(&sandbox));
    assert_eq!(["first", "second"].map(|job| sandbox.session(job)["outcome"].take()), ["failed"; 2]);
    let [incident] = &incidents(&sandbox)[..] else { panic!("{:#?}", incidents(&sandbox)) };
    assert_eq!(incident["category"], "config");
    assert_mentions(&record(incident), &["then job_failed of first", "then job_failed of second"]);
    assert_eq!(statuses(&sandbox, 1), ["firing"]);
}

#[test]
fn retiring_the_only_tenant_that_met_a_fault_is_no_cure() {
    let sandbox = paged("");
    let server = StandIn::new(&sandbox, "crm", &[]);
    break_key(&server);
    call_once(&sandbox, &server, "a", "acme", "find");
    sandbox.run(&["purge", "acme", "--confirm", "acme"]).success();
    mend_key(&server);
    call_once(&sandbox, &server, "b", "hooli", "help");
    assert_eq!(incidents(&sandbox)[0]["status"], "open");
}

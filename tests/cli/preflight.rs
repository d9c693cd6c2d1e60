//! `mcpops preflight`, and the pre-flight of `run`.

use serde_json::{Value, json};

use crate::support::{Endpoint, Guard, Sandbox, StandIn, assert_mentions, output, text_result, tool, wait_until};

fn orders(kind: &str) -> [Value; 1] {
    [tool("get_order", "order", json!({"type": kind}))]
}

#[test]
fn drift_fails_until_it_is_accepted() {
    let sandbox = Sandbox::new();
    let server = StandIn::new(&sandbox, "shop", &orders("integer"));
    sandbox.config(&server.config(""));
    assert_mentions(&sandbox.run(&["preflight"]).success().stdout, &["seen for the first time"]);
    server.set_tools(&orders("string"));
    assert_mentions(
        &sandbox.run(&["preflight"]).exited(1).stdout,
        &["schema_drift", "input.order: type integer became string"],
    );
    let reports: Value = serde_json::from_str(&sandbox.run(&["preflight", "shop", "--json"]).exited(1).stdout).unwrap();
    assert_eq!([&reports[0]["status"], &reports[0]["drift"][0]["impact"]], ["failed", "breaking"]);
    assert_eq!(sandbox.incident_categories(), ["schema_drift"]);

    assert_mentions(
        &sandbox.run(&["preflight", "shop", "--accept", "--reason", "migrated"]).success().stdout,
        &["accepted 1 change"],
    );
    assert_eq!(sandbox.json(&["preflight"])[0]["drift"], json!([]));
    let audit = sandbox.json(&["audit"]);
    assert_eq!([&audit[1]["action"], &audit[1]["phase"], &audit[1]["reason"]], ["accept", "done", "migrated"]);
    sandbox.run(&["preflight", "--accept", "--yes"]).success();
    assert_mentions(&sandbox.run(&["preflight", "shpo"]).exited(2).stderr, &["did you mean `shop`?"]);
}

#[test]
fn a_tap_and_a_preflight_agree_whatever_the_order_and_the_pages() {
    let sandbox = Sandbox::new();
    let mut odd = tool("a", "x", json!({"type": "number", "maximum": 1e30, "default": 0.1, "enum": [1.0, 2]}));
    (odd["description"], odd["x-own"], odd["annotations"]) =
        (json!(null), json!(1), json!({"readOnlyHint": true, "own": 1}));
    let plain = tool("b", "y", json!({}));
    let server = StandIn::new(&sandbox, "shop", &[odd.clone(), plain.clone()]);
    sandbox.config(&server.config(""));
    drop(server.tapped("first", "unattended"));
    server.answer("tools", &json!({"tools": [plain], "nextCursor": "2"}));
    server.answer("second-page", &json!({"tools": [odd]}));
    assert_mentions(&sandbox.run(&["preflight"]).success().stdout, &["2 tools, as accepted"]);
    let mut client = server.tapped("second", "unattended");
    assert_eq!(sandbox.json(&["servers"])[0]["drift"], json!([]));
    client.request("tools/list", json!({"cursor": "2"}));
    assert_eq!(sandbox.session("second")["detections"], json!([]));

    server.answer("second-page", &json!({"tools": []}));
    client.request("tools/list", json!({}));
    client.request("tools/list", json!({"cursor": "2"}));
    assert_eq!(sandbox.json(&["servers"])[0]["drift"][0]["what"], "the tool was removed");
}

#[test]
fn the_probe_runs_when_it_is_due_and_only_it_clears_a_denial() {
    let sandbox = Sandbox::new();
    let server = StandIn::new(&sandbox, "tracker", &[]);
    sandbox.config(&server.config("auth_probe = 'whoami'"));
    (0..2).for_each(|_| _ = sandbox.run(&["preflight"]).success());
    assert_eq!(server.calls("whoami"), 1);

    server.answer("call-get_issue", &text_result("Request failed: HTTP 401", true));
    server.answer("call-whoami", &text_result("Invalid access token", false));
    let mut client = server.tapped("job", "unattended");
    ["get_issue", "list_organizations"].iter().for_each(|tool| _ = client.call(tool, json!({})));
    assert_eq!(sandbox.json(&["servers"])[0]["status"], "denied");
    assert_mentions(&sandbox.run(&["preflight"]).exited(1).stdout, &["auth", "Invalid access token"]);

    server.answer("call-whoami", &text_result("ana; her token is not expired", false));
    sandbox.run(&["preflight"]).success();
    // The denial is over, but one of its two calls failed.
    assert_eq!((server.calls("whoami"), &sandbox.json(&["servers"])[0]["status"]), (3, &json!("degraded")));
}

#[test]
fn versions_are_checked_as_reported_and_as_named() {
    let sandbox = Sandbox::new();
    let server = StandIn::new(&sandbox, "shop", &[]);
    // A stand-in for npx, which fetches nothing.
    let npx = sandbox.write("bin/npx", format!("exec {}", server.command().join(" ")));
    let check = |package: &str, keys: &str| {
        sandbox.config(&format!("[servers.shop]\ncommand = {}\n{keys}", json!(["sh", npx, "-y", package])));
        sandbox.run(&["preflight"])
    };
    assert_mentions(&check("shop", "").success().stdout, &["`npx shop` is unpinned"]);
    assert_mentions(
        &check("shop@1.1.0", "pinned_version = '1.0.0'").success().stdout,
        &["names 1.1.0, but pinned_version is 1.0.0"],
    );
    assert_mentions(
        &check("shop@0.5.1", "blocked_versions = ['0.5.1']").exited(1).stdout,
        &["blocked_version", "0.5.1"],
    );
    assert_mentions(&check("shop", "blocked_versions = ['1.0.0']").exited(1).stdout, &["blocked_version", "1.0.0"]);
}

#[test]
fn run_stops_for_what_its_profile_would_refuse() {
    let sandbox = Sandbox::new();
    let server = StandIn::new(&sandbox, "shop", &orders("integer"));
    let profiles = "[profiles.unattended]\npreflight = ['shop', 'gone']\n[profiles.interactive]\npreflight = ['shop']";
    let gone = "[servers.gone]\ncommand = ['/nonexistent']";
    sandbox.config(&format!("{}{gone}\n{profiles}", server.config("auth_probe = 'whoami'")));
    let run = |flags: &[&str]| output(&mut sandbox.around(&[&["run"], flags].concat(), &["echo", "started"]));
    server.answer("call-whoami", &text_result("Invalid access token", true));
    assert_eq!(run(&["--profile", "interactive"]).exited(1).stdout, "");
    server.answer("call-whoami", &text_result("ana", false));
    assert_mentions(&run(&[]).success().stderr, &["gone", "unreachable"]);

    server.set_tools(&orders("string"));
    assert_mentions(&run(&[]).exited(1).stderr, &["schema_drift", "nothing was started"]);
    assert_eq!(run(&["--profile", "interactive"]).success().stdout, "started\n");
    run(&["--skip-preflight", "--reason", "hotfix"]).success();
    let audit = sandbox.json(&["audit"]);
    assert_eq!([&audit[0]["action"], &audit[0]["reason"]], ["skip-preflight", "hotfix"]);
    assert_eq!(sandbox.incident_categories(), ["auth", "schema_drift", "unreachable"]);
}

#[test]
fn a_silent_server_times_out_beside_the_others_and_is_ended() {
    let sandbox = Sandbox::new();
    let scenario = sandbox.scenario("web", "servers.web.tools.whoami = { text = 'ana' }");
    let remote = sandbox.http_server(&scenario, "web");
    sandbox.config(&format!(
        "[servers.silent]\ncommand = ['sh', '-c', 'sleep 600 & echo $! >child; wait']\ntimeout_seconds = 2\n\
         [servers.crashing]\ncommand = ['sh', '-c', 'echo no database >&2']\n\
         [servers.local]\ncommand = {}\nauth_probe = 'whoami'\n[servers.remote]\nurl = '{}'\nauth_probe = 'whoami'",
        json!(scenario.server("web")),
        remote.url
    ));
    let stdout = sandbox.run(&["preflight"]).exited(1).stdout;
    assert_mentions(&stdout, &["no answer in 2 s", "exited before its handshake: no database"]);
    assert_eq!([stdout.matches("whoami succeeded").count(), stdout.matches("2026-07-28").count()], [2, 2], "{stdout}");
    sandbox.process_in("child").wait_gone();
}

#[test]
fn an_http_failure_is_named_by_its_words_or_else_only_by_its_status() {
    let cases = [
        (401, "", "auth"),
        (403, "You have exceeded a secondary rate limit", "rate_limit"),
        (500, r#"{"error":"server_error"}"#, "unreachable"),
        (307, "", "unreachable"),
    ];
    for (status, body, category) in cases {
        let (sandbox, upstream) = (Sandbox::new(), Endpoint::new());
        sandbox.config(&format!("[servers.crm]\nurl = '{}/mcp?key=hunter2'", upstream.url));
        let mut preflight = Guard::spawn(&mut sandbox.command(&["preflight"]));
        upstream.serve(status, &[], body);
        let stdout = preflight.finish().exited(1).stdout;
        assert_mentions(&stdout, &[&format!("HTTP {status}")]);
        assert_eq!(sandbox.incident_categories(), [category]);
        assert!(!(stdout + &sandbox.stored_text()).contains("hunter2"));
    }
}

/// Plays a server of the older era for one pre-flight.
fn serve_preflight(upstream: &Endpoint, tools: &[Value], header: &str) {
    let info = json!({"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "serverInfo": {"name": "crm", "version": "2"}});
    upstream.serve(400, &[], "no session");
    for result in [info, Value::Null, json!({"tools": tools})] {
        let mut server = upstream.accept();
        let reply = json!({"jsonrpc": "2.0", "id": server.receive().json()["id"], "result": result});
        let start = format!("HTTP/1.1 {} X\r\nConnection: close", if result.is_null() { 202 } else { 200 });
        server.send_message(&start, &["Content-Type: application/json", header], reply.to_string().as_bytes());
    }
}

#[test]
fn a_run_waits_for_the_reset_when_few_requests_are_left() {
    let (sandbox, upstream) = (Sandbox::new(), Endpoint::new());
    sandbox.config(&format!("servers.crm.url = '{}'\nprofiles.unattended.preflight = ['crm']", upstream.url));
    let run = Guard::spawn(&mut sandbox.around(&["run"], &["echo", "started"]));
    serve_preflight(&upstream, &[], "RateLimit: limit=100, remaining=9, reset=3600");
    wait_until("the countdown", || run.stderr().contains("waiting 60 s for the rate limit of crm"));
    assert_eq!((run.stdout(), &sandbox.json(&["servers"])[0]["headroom"]["remaining"]), (String::new(), &json!(9)));

    let mut run = Guard::spawn(&mut sandbox.around(&["run"], &["echo", "started"]));
    serve_preflight(&upstream, &[], "RateLimit: limit=100, remaining=3, reset=1");
    assert_eq!(run.finish().success().stdout, "started\n");
}

#[test]
fn each_credential_has_its_own_baseline() {
    let (sandbox, upstream) = (Sandbox::new(), Endpoint::new());
    sandbox.config(&format!("[servers.crm]\nurl = '{}'\nheaders.Authorization = {{ env = 'KEY' }}", upstream.url));
    for (key, tools, status) in [("admin", &orders("integer")[..], 0), ("reader", &[], 0), ("admin", &[], 1)] {
        let mut preflight = Guard::spawn(sandbox.command(&["preflight"]).env("KEY", key));
        serve_preflight(&upstream, tools, "Vary: Authorization");
        preflight.finish().exited(status);
    }
}

#[test]
fn a_list_ends_at_an_empty_or_repeated_cursor_for_a_tap_and_a_preflight() {
    for (cursor, pages) in [("", 1), ("again", 2)] {
        let sandbox = Sandbox::new();
        let server = StandIn::new(&sandbox, "shop", &[]);
        sandbox.config(&server.config(""));
        let offer = |kind| {
            let page = json!({"tools": orders(kind), "nextCursor": cursor});
            ["tools", "second-page"].iter().for_each(|request| server.answer(request, &page));
        };
        offer("integer");
        assert_mentions(&sandbox.run(&["preflight"]).success().stdout, &["1 tool, seen for the first time"]);
        let received = std::fs::read_to_string(sandbox.root().join("shop/received")).unwrap();
        assert_eq!(received.matches("tools/list").count(), pages);

        offer("string");
        let mut client = server.tapped("job", "unattended");
        (1..pages).for_each(|_| _ = client.request("tools/list", json!({"cursor": cursor})));
        assert_mentions(&client.call("get_order", json!({})).to_string(), &["refused", "integer became string"]);
    }
}

#[test]
fn drift_that_comes_with_a_rotated_key_is_a_warning() {
    let sandbox = Sandbox::new();
    let server = StandIn::new(&sandbox, "shop", &orders("integer"));
    let check = |key: &str| {
        sandbox.config(&server.config(&format!("env.API_KEY = '{key}'")));
        sandbox.json(&["preflight"])[0].take()
    };
    assert_eq!([&check("first")["status"], &check("second")["status"]], ["ok", "ok"]);
    server.set_tools(&orders("string"));
    let report = check("third");
    assert_eq!(report["status"], "warning");
    assert_mentions(&report.to_string(), &["with a new credential", "integer became string"]);
    assert_eq!(check("third")["status"], "ok");

    server.set_tools(&orders("boolean"));
    sandbox.set_env("API_KEY", "fourth");
    assert_eq!(server.tapped("job", "unattended").call("get_order", json!({}))["isError"], false);
    assert_mentions(&sandbox.session("job").to_string(), &["with a new credential", "string became boolean"]);
    assert_eq!(sandbox.incident_categories(), ["schema_drift"; 2]);
}

//! Guards and actions over HTTP.

use super::*;

const SHOP: &str = r#"
servers.shop.tools.get = { gets = "{sku}", text = "old {sku}" }
servers.shop.tools.put = { puts = "{sku}", text = "{text}" }
"#;

#[test]
fn the_cap_counts_each_member_of_a_batch_and_spares_other_sessions() {
    let sandbox = Sandbox::new();
    sandbox.config("[profiles.unattended]\nmax_iterations = 2");
    let remote = Remote::in_sandbox(sandbox, &["--profile", "unattended"]);
    let batch = format!("[{},{}]", call_line(1, "a"), call_line(2, "b"));
    remote.exchange(&[], &batch, (200, &[JSON], &format!("[{REPLY},{}]", REPLY.replace(":1", ":2"))));
    let refusal = remote.proxy.ask(&[], &call_line(3, "c"));
    assert_eq!(refusal.status(), 200);
    assert_mentions(&text(&refusal), &["mcpops", r#""id":3"#]);
    assert!(remote.server.is_idle());
    let [sent, got] = remote.exchange(&["Mcpops-Session: other"], &call_line(1, "c"), (200, &[JSON], REPLY));
    assert_eq!((sent.header("mcpops-session"), text(&got)), (None, REPLY.to_owned()));
}

#[test]
fn a_held_call_goes_on_at_its_release_and_a_kill_refuses_the_next() {
    let remote = Remote::new(&[]);
    remote.sandbox.run(&["hold", "job", "--yes"]).success();
    let mut client = remote.proxy.post(&[], &call_line(1, "find"));
    assert_eq!(client.receive_head().status(), 200);
    assert!(remote.server.is_idle());
    remote.sandbox.run(&["release", "job", "--yes"]).success();
    remote.server.serve(200, &[JSON], REPLY);
    let mut chunks = std::iter::from_fn(|| client.receive_chunk());
    assert!(chunks.any(|chunk| String::from_utf8_lossy(&chunk).contains(REPLY)));
    remote.sandbox.run(&["kill", "job", "--yes"]).success();
    assert_mentions(&text(&remote.proxy.ask(&[], &call_line(2, "find"))), &["killed"]);
    assert!(remote.server.is_idle());
}

#[test]
fn a_bad_image_and_another_tenants_reply_are_kept_from_the_client() {
    let signed = json!({"requested": {"client_id": "b"}, "resolved": {"client_id": "a"}, "voice": "SECRET"});
    let image = json!([{"type": "image", "mimeType": "image/png", "data": "SECRET"}]);
    for result in [json!({"content": [], "structuredContent": signed}), json!({"content": image})] {
        let remote = Remote::new(&["--tenant", "b", "--profile", "unattended"]);
        let [mut client, mut server] = remote.stream("POST /mcp", &[], &call_line(1, "find"));
        server.send_chunk(&event(&json!({"jsonrpc": "2.0", "id": 1, "result": result}).to_string()));
        let got = String::from_utf8(client.receive_chunk().unwrap()).unwrap();
        assert!(got.contains("mcpops") && !got.contains("SECRET"), "{got}");
    }
}

#[test]
fn tenants_that_share_a_credential_are_told_apart() {
    let remote = Remote::new(&[]);
    let signed = json!({"requested": {"client_id": "a"}, "resolved": {"client_id": "a"}});
    let reply = json!({"jsonrpc": "2.0", "id": 1, "result": {"content": [], "structuredContent": signed}}).to_string();
    let is_relayed = |tenant: &str| {
        let call = call_line(1, "find").replace("{}", &json!({"client_id": tenant}).to_string());
        let [_, got] = remote.exchange(&["Authorization: Bearer shared"], &call, (200, &[JSON], &reply));
        text(&got) == reply
    };
    assert_eq!([is_relayed("a"), is_relayed("b")], [true, false]);
}

#[test]
fn a_remote_write_is_reviewed_stashed_and_rolled_back() {
    let sandbox = Sandbox::new();
    let server = sandbox.http_server(&sandbox.scenario("shop", SHOP), "shop");
    let stash = "{ write = 'put', read = 'get', key = ['sku'] }";
    sandbox.config(&format!("[servers.crm]\nurl = '{}'\nreview = ['put']\nstashes = [{stash}]", server.url));
    let proxy = sandbox.proxy(&server.url, &[]);
    let call = |tool: &str| {
        let meta = json!({"io.modelcontextprotocol/protocolVersion": "2026-07-28", "io.modelcontextprotocol/clientCapabilities": {}});
        let params = json!({"name": tool, "arguments": {"sku": 1, "text": "new"}, "_meta": meta});
        let request = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params});
        let headers = ["MCP-Protocol-Version: 2026-07-28", "Mcp-Method: tools/call", &format!("Mcp-Name: {tool}")];
        proxy.post(&headers, &request.to_string())
    };
    let mut writer = call("put");
    sandbox.session_when("job", "to wait for a review", |row| detections(row).contains(&"review"));
    assert_mentions(&text(&call("get").receive()), &["old 1"]);
    sandbox.run(&["review", "approve", "job", "--yes"]).success();
    assert_mentions(&text(&writer.receive()), &["new"]);
    sandbox.run(&["hold", "job", "--yes"]).success();
    assert_mentions(&sandbox.run(&["rollback", "job", "--yes"]).success().stdout, &["1 write restored"]);
    sandbox.run(&["release", "job", "--yes"]).success();
    assert_mentions(&text(&call("get").receive()), &["old 1"]);
}

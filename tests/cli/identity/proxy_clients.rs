//! The clients of a proxy: by the names in their headers, or else by their MCP session.

use serde_json::{Value, json};

use crate::support::{Endpoint, Message, Proxy, Sandbox, assert_mentions, call_line};

const REPLY: &str = r#"{"jsonrpc":"2.0","id":1,"result":{"content":[]}}"#;

/// Makes a call that the server answers, and returns what the server got.
fn served(proxy: &Proxy, server: &Endpoint, headers: &[&str]) -> Message {
    let mut client = proxy.post(headers, &call_line(1, "read"));
    let request = server.serve(200, &[], REPLY);
    assert_eq!(client.receive().body, REPLY.as_bytes());
    request
}

fn refused(proxy: &Proxy, headers: &[&str]) -> String {
    proxy.ask(headers, &call_line(1, "read")).json().to_string()
}

fn with_calls(sandbox: &Sandbox, calls: u64) -> Value {
    sandbox.sessions().into_iter().find(|row| row["iterations"] == calls).unwrap()
}

#[test]
fn names_in_headers_or_baggage_choose_the_session_and_go_no_further() {
    let (sandbox, server) = (Sandbox::new(), Endpoint::new());
    let proxy = sandbox.proxy(&format!("{}/mcp", server.url), &[]);
    let cases: [(&[&str], &str); 3] = [
        (&["Mcpops-Session: a", "Mcpops-Tenant: acme", "baggage: x=1"], "a"),
        (&["baggage: mcpops.session=b,x=1", "baggage: mcpops.tenant=acme"], "b"),
        (&["Mcpops-Tenant: acme", "baggage: x=1"], "job+acme"),
    ];
    for (headers, id) in cases {
        let request = served(&proxy, &server, headers);
        assert!(!request.head.to_lowercase().contains("mcpops"), "{}", request.head);
        assert_eq!(request.header("baggage"), Some("x=1"));
        let row = sandbox.session(id);
        assert_eq!(json!([row["tenant"], row["parent"], row["iterations"]]), json!(["acme", null, 1]));
    }
    assert_mentions(&refused(&proxy, &["Mcpops-Tenant: a/b"]), &["not a valid tenant"]);
}

#[test]
fn clients_that_name_no_job_are_told_apart_by_their_mcp_session() {
    let (sandbox, server) = (Sandbox::new(), Endpoint::new());
    let proxy = sandbox.named_proxy(&format!("{}/mcp", server.url), &["--name", "crm"]);
    let [one, two] = [["Mcp-Session-Id: secret-one"], ["Mcp-Session-Id: secret-two"]];
    for headers in [one, two, two] {
        served(&proxy, &server, &headers);
    }
    let [first, second] = [1, 2].map(|calls| with_calls(&sandbox, calls)["id"].as_str().unwrap().to_owned());
    sandbox.run(&["kill", &first, "--yes"]).success();
    assert_mentions(&refused(&proxy, &one), &["killed"]);
    served(&proxy, &server, &two);
    sandbox.run(&["release", &first, "--yes"]).success();
    served(&proxy, &server, &one);

    let mut client = proxy.open("DELETE /mcp", &two, "");
    server.serve(200, &[], "");
    client.receive();
    assert_eq!(sandbox.session(&second)["state"], "ended");
    assert!(!sandbox.stored_text().contains("secret-"));
}

#[test]
fn a_named_proxy_keeps_its_clients_together_and_serves_them_again_after_a_release() {
    let (sandbox, server) = (Sandbox::new(), Endpoint::new());
    let proxy = sandbox.proxy(&format!("{}/mcp", server.url), &[]);
    served(&proxy, &server, &["Mcp-Session-Id: one"]);
    sandbox.run(&["kill", "job", "--yes"]).success();
    assert_mentions(&refused(&proxy, &["Mcp-Session-Id: two"]), &["killed"]);
    sandbox.run(&["release", "job", "--yes"]).success();
    served(&proxy, &server, &[]);
    let row = sandbox.session("job");
    assert_eq!(json!([row["state"], row["iterations"]]), json!(["running", 2]));
}

//! Servers that fail, and requests past a limit.

use super::*;

#[track_caller]
fn assert_fault(got: &Message, status: u16, words: &str) {
    assert_eq!((got.status(), &got.json()["id"]), (status, &json!(1)), "{}", text(got));
    assert_mentions(&text(got), &[words]);
}

#[test]
fn a_dead_slow_or_foreign_server_gives_the_call_an_error() {
    let Remote { proxy, server, sandbox: _sandbox } = Remote::new(&[]);
    let mut client = proxy.post(&[], &call_line(1, "find"));
    server.serve(200, &["Content-Type: text/html"], "<h1>Welcome</h1>");
    assert_fault(&client.receive(), 502, "no MCP reply");
    drop(server);
    assert_fault(&proxy.ask(&[], &call_line(1, "find")), 502, "no answer from");
    assert_fault(&Remote::new(&["--timeout", "1"]).proxy.ask(&[], &call_line(1, "find")), 504, "--timeout");
}

#[test]
fn a_stream_that_is_cut_answers_its_call() {
    let remote = Remote::new(&[]);
    let [mut client, server] = remote.stream("POST /mcp", &[], &call_line(1, "find"));
    drop(server);
    assert_mentions(&String::from_utf8(client.receive_chunk().unwrap()).unwrap(), &[r#""id":1"#, "error"]);
}

#[test]
fn limits_refuse_with_their_reason() {
    let remote = Remote::new(&["--max-connections", "1"]);
    let mut large = Peer::new(std::net::TcpStream::connect(remote.proxy.url.split('/').nth(2).unwrap()).unwrap());
    large.send(b"POST /mcp HTTP/1.1\r\nHost: localhost\r\nContent-Length: 40000000\r\n\r\n");
    let refusal = large.receive();
    assert_eq!(refusal.status(), 413);
    assert_mentions(&text(&refusal), &["32 MiB"]);

    let remote = Remote::new(&["--max-connections", "1"]);
    let _open = remote.stream("GET /mcp", &[], "");
    let refusal = remote.proxy.ask(&[], &call_line(1, "find"));
    assert_eq!(refusal.status(), 503);
    assert_mentions(&text(&refusal), &["--max-connections"]);
}

#[test]
fn a_failing_status_passes_and_is_classed_by_its_words() {
    let lost = r#"{"jsonrpc":"2.0","id":null,"error":{"code":-32001,"message":"Session not found"}}"#;
    for (status, body, class, words) in [
        (401, "invalid token", Some("auth"), "401"),
        (429, "", Some("rate_limit"), "429"),
        (403, "You have exceeded a secondary rate limit", Some("rate_limit"), "403"),
        (500, r#"{"error":"server_error"}"#, None, "500"),
        (404, lost, None, "reconnect"),
    ] {
        let remote = Remote::new(&[]);
        let [_, got] = remote.exchange(&["Mcp-Session-Id: s"], &call_line(1, "find"), (status, &[JSON], body));
        assert_eq!((got.status(), text(&got)), (status, body.to_owned()));
        assert_mentions(&remote.settled("find").to_string(), &[words]);
        let session = remote
            .sandbox
            .session_when("job", "to be classed", |row| class.is_none_or(|class| detections(row).contains(&class)));
        assert_eq!(detections(&session), Vec::from_iter(class), "{status}");
    }
}

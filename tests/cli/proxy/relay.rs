//! What healthy traffic needs of the proxy.

use super::*;

#[test]
fn a_call_with_no_handshake_passes_exactly_and_is_recorded() {
    let remote = Remote::new(&[]);
    let request = call_line(1, "find").replace("{}", &format!(r#"{{ "q": "{}" }}"#, "x".repeat(150_000)));
    let reply = r#"{"jsonrpc":"2.0", "id":1, "result":{"content":[],"structuredContent":{"id":9007199254740993}}}"#;
    let [sent, got] = remote.exchange(&["Mcp-Method: tools/call", "Mcp-Name: find"], &request, (200, &[JSON], reply));
    assert_eq!((text(&sent), text(&got)), (request, reply.to_owned()));
    assert_eq!((sent.header("mcp-method"), sent.header("mcp-name")), (Some("tools/call"), Some("find")));
    assert_eq!(remote.settled("find")["outcome"], "ok");
}

#[test]
fn every_event_arrives_while_its_stream_is_open() {
    let remote = Remote::new(&[]);
    let [mut client, mut server] = remote.stream("POST /mcp", &[], &call_line(1, "find"));
    let large = REPLY.replace("[]", &format!(r#"[{{"type":"text","text":"{}"}}]"#, "a b ".repeat(1 << 19)));
    for chunk in ["id: 1\ndata:\n\n".to_owned(), ": comment\r\n\r\n".to_owned(), event(&large)] {
        std::thread::scope(|scope| {
            scope.spawn(|| server.send_chunk(&chunk));
            client.expect(&chunk);
        });
    }
    assert_eq!(remote.settled("find")["outcome"], "ok");
}

#[test]
fn two_calls_with_one_id_keep_their_own_replies() {
    let remote = Remote::new(&[]);
    let open = |tool| remote.stream("POST /mcp", &["Mcp-Session-Id: s"], &call_line(1, tool));
    let (first, second) = (open("first"), open("second"));
    for ([mut client, mut server], reply) in
        [(second, REPLY.replace("[]", r#"[],"isError":true"#)), (first, REPLY.into())]
    {
        server.send_chunk(&event(&reply));
        client.expect(&event(&reply));
    }
    assert_eq!(remote.settled("first")["outcome"], "ok");
    assert_eq!(remote.settled("second")["outcome"], "error");
}

#[test]
fn a_reply_on_a_resumed_stream_settles_its_call() {
    let remote = Remote::new(&[]);
    let [mut client, mut server] = remote.stream("POST /mcp", &["Mcp-Session-Id: s"], &call_line(1, "find"));
    server.send_chunk("id: 7\ndata:\n\n");
    server.send_chunk("");
    client.expect("id: 7\ndata:\n\n");
    assert_eq!(client.receive_chunk(), Some(Vec::new()));
    drop(server);
    let [mut client, mut server] = remote.stream("GET /mcp", &["Mcp-Session-Id: s", "Last-Event-ID: 7"], "");
    server.send_chunk(&event(REPLY));
    client.expect(&event(REPLY));
    assert_eq!(remote.settled("find")["outcome"], "ok");
}

#[test]
fn a_client_that_leaves_cancels_its_call() {
    let remote = Remote::new(&[]);
    let [client, mut server] = remote.stream("POST /mcp", &[], &call_line(1, "find"));
    drop(client);
    assert_eq!(server.receive_chunk(), None);
    assert_eq!(remote.settled("find")["outcome"], "cancelled");
}

#[test]
fn the_old_transport_posts_through_the_proxy_and_is_answered_on_its_stream() {
    let remote = Remote::new(&[]);
    let [mut client, mut server] = remote.stream("GET /mcp", &[], "");
    server.send_chunk(&format!("event: endpoint\ndata: {}/messages?s=1\n\n", remote.server.url));
    client.expect("event: endpoint\ndata: /messages?s=1\n\n");
    let mut poster = remote.proxy.open("POST /messages?s=1", &[], &call_line(1, "find"));
    assert!(remote.server.serve(202, &[], "").head.starts_with("POST /messages?s=1 "));
    assert_eq!(poster.receive().status(), 202);
    server.send_chunk(&event(REPLY));
    client.expect(&event(REPLY));
    assert_eq!(remote.settled("find")["outcome"], "ok");
}

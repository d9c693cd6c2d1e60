//! No redirect leads a client off the proxy.

use super::*;

fn request_line(message: &Message) -> &str {
    message.head.split(" HTTP/").next().unwrap()
}

#[test]
fn a_redirect_to_another_origin_is_an_error_that_names_it() {
    let (remote, elsewhere) = (Remote::new(&[]), Endpoint::new());
    let by_name = remote.server.url.replace("127.0.0.1", "localhost");
    let without_scheme = elsewhere.url.replace("http:", "");
    for (status, origin) in [(307, &by_name), (301, &elsewhere.url), (302, &without_scheme), (303, &elsewhere.url)] {
        let location = format!("Location: {origin}/mcp/?key=SECRET");
        let [_, got] =
            remote.exchange(&["Authorization: Bearer dummy"], &call_line(1, "find"), (status, &[&location], ""));
        assert_eq!((got.status(), got.header("location"), &got.json()["id"]), (502, None, &json!(1)));
        assert_mentions(&text(&got), &[&format!("{origin}/mcp/;"), "--upstream"]);
        assert!(elsewhere.is_idle() && remote.server.is_idle());
    }
}

#[test]
fn redirects_within_the_server_are_followed_and_the_reply_is_inspected() {
    let remote = Remote::new(&["--tenant", "b", "--profile", "unattended"]);
    let mut client = remote.proxy.post(&[], &call_line(1, "find"));
    remote.server.serve(308, &[&format!("Location: {}/v2/mcp", remote.server.url)], "");
    remote.server.serve(301, &["Location: next"], "");
    let posted = remote.server.serve(303, &["Location: /result"], "");
    assert_eq!((request_line(&posted), text(&posted)), ("POST /v2/next", call_line(1, "find")));
    let signed = json!({"requested": {"client_id": "b"}, "resolved": {"client_id": "a"}});
    let reply = json!({"jsonrpc": "2.0", "id": 1, "result": {"content": [], "structuredContent": signed}});
    let fetched = remote.server.serve(200, &[JSON], reply.to_string());
    assert_eq!((request_line(&fetched), text(&fetched)), ("GET /result", String::new()));
    assert_mentions(&text(&client.receive()), &["withheld"]);

    let mut client = remote.proxy.open("GET /mcp", &[], "");
    (0..6).for_each(|_| _ = remote.server.serve(307, &["Location: /mcp"], ""));
    assert_mentions(&text(&client.receive()), &["too many times"]);
}

#[test]
fn the_endpoint_of_the_old_transport_cannot_name_another_host() {
    let remote = Remote::new(&[]);
    let [mut client, mut server] = remote.stream("GET /mcp", &[], "");
    server.send_chunk(&format!("event: endpoint\ndata: {}//localhost/messages\n\n", remote.server.url));
    client.expect("event: endpoint\ndata: /.//localhost/messages\n\n");
}

#[test]
fn a_webhooks_redirect_leads_back_through_the_proxy_or_is_an_error() {
    let (remote, elsewhere) = (Remote::new(&["--webhook"]), Endpoint::new());
    for (origin, expected) in [
        (&*remote.server.url, (307, Some("/mcp/"))),
        ("https://hooks.example", (307, Some("https://hooks.example/mcp/"))),
        (&elsewhere.url, (502, None)),
    ] {
        let [_, got] =
            remote.exchange(&["Host: hooks.example"], "{}", (307, &[&format!("Location: {origin}/mcp/")], ""));
        assert_eq!((got.status(), got.header("location")), expected);
    }
    assert!(elsewhere.is_idle() && remote.server.is_idle());
}

//! What `wrap` relays, and what it records of it.

use std::fs;

use serde_json::{Value, json};

use crate::support::{ANSWERING, McpClient, Sandbox, assert_mentions, call_line, detections, output};

const PAST_THE_INSPECTION_LIMIT: usize = 33 << 20;

/// Each side sends all of its bytes, the client first, and the other must get exactly those.
#[track_caller]
fn relayed(from_client: impl AsRef<[u8]>, from_server: impl AsRef<[u8]>) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("work/client-out", &from_client);
    sandbox.write("work/server-out", &from_server);
    let tap = r#""$0" wrap --session s --name files -- sh -c 'cat >server-in; cat server-out' <client-out >client-in"#;
    assert_eq!(output(&mut sandbox.script(tap)).success().stderr, "");
    for (file, sent) in [("server-in", from_client.as_ref()), ("client-in", from_server.as_ref())] {
        let got = fs::read(sandbox.work().join(file)).unwrap();
        assert!(got == sent, "{file} differs, and starts: {}", got[..got.len().min(500)].escape_ascii());
    }
    sandbox
}

fn reply_line(id: impl std::fmt::Display, text: &str) -> String {
    format!(r#"{{"jsonrpc":"2.0","id":{id},"result":{{"content":[{{"type":"text","text":"{text}"}}]}}}}"#) + "\n"
}

#[track_caller]
fn only(sandbox: &Sandbox, name: &str) -> Value {
    let mut entries = sandbox.traffic_named("s", name);
    assert_eq!(entries.len(), 1, "{name} in {:#?}", sandbox.traffic("s"));
    entries.remove(0)
}

#[test]
fn every_version_with_a_handshake_passes_unchanged() {
    for version in ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25"] {
        let hello = format!(
            "{{ \"params\": {{\"protocolVersion\": \"{version}\"}},\t\"method\": \"initialize\", \"id\": 0, \"jsonrpc\": \"2.0\" }}\n\
             {{\"jsonrpc\":\"2.0\",\"method\":\"notifications/initialized\"}}\n"
        );
        let welcome = format!(
            r#"{{"result":{{"protocolVersion":"{version}","x":[1.0,1e2,"\u00e9\/"]}},"id":0,"jsonrpc":"2.0"}}"#
        );
        let (call, reply) = (call_line(1, "read"), reply_line(1, "found"));
        let sandbox = relayed(hello + &call, welcome + "\n" + &reply);
        assert_eq!(only(&sandbox, "initialize")["outcome"], "ok");
        let read = only(&sandbox, "read");
        assert_eq!([&read["server"], &read["tool"], &read["outcome"]], ["files", "read", "ok"]);
        assert_eq!([&read["request_bytes"], &read["response_bytes"]], [call.len(), reply.len()]);
        assert!(read["latency_ms"].as_f64().unwrap() > 0.0);
        assert_mentions(read["response"].as_str().unwrap(), &["found"]);
        assert_eq!(sandbox.session("s")["iterations"], 1);
    }
}

#[test]
fn with_no_handshake_a_call_counts_once_however_often_it_is_continued_or_polled() {
    let sandbox = Sandbox::new();
    let server = r#"while read -r line; do case $line in
        *inputResponses*|*tasks/get*) result='"resultType":"complete","content":[]';;
        *) result='"resultType":"input_required","requestState":"a"';;
    esac; echo "{\"jsonrpc\":\"2.0\",\"id\":1,\"result\":{$result}}"; done"#;
    let mut client = McpClient::spawn(&mut sandbox.around_script(&["wrap", "--session", "s"], server));
    let meta = json!({"io.modelcontextprotocol/protocolVersion": "2026-07-28"});
    let first = ("tools/call", json!({"name": "ask", "arguments": {}, "_meta": meta}));
    let second = (
        "tools/call",
        json!({"name": "ask", "arguments": {}, "inputResponses": {}, "requestState": "a", "_meta": meta}),
    );
    let polls = std::iter::repeat_n(("tasks/get", json!({"taskId": "t", "_meta": meta})), 8);
    for (method, params) in [first, second].into_iter().chain(polls) {
        client.send(&json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}));
        assert!(client.receive()["result"]["resultType"].is_string());
    }
    client.child.finish().success();
    let session = sandbox.session("s");
    assert_eq!(session["iterations"], 1);
    assert!(detections(&session).is_empty());
}

#[test]
fn a_banner_is_relayed_and_attributed_to_its_server() {
    let sandbox = relayed(call_line(1, "read"), "[loader] read 2 settings\n".to_owned() + &reply_line(1, "a"));
    let notes: Vec<Value> = sandbox.traffic("s").into_iter().filter(|entry| entry["type"] == "note").collect();
    assert!(notes.iter().any(|note| note["server"] == "files" && note["response"].to_string().contains("[loader]")));
    assert_eq!(only(&sandbox, "read")["outcome"], "ok");
}

#[test]
fn marks_bad_lines_and_line_endings_pass_and_lose_no_call() {
    let untidy = |[marked, crlf, unended]: [String; 3]| {
        let crlf = crlf.replace('\n', "\r\n");
        [
            b"\xEF\xBB\xBF",
            marked.as_bytes(),
            b"oops\n\n\xFF\xFE\n{\"id\":\n",
            crlf.as_bytes(),
            unended.trim_end().as_bytes(),
        ]
        .concat()
    };
    let sandbox =
        relayed(untidy([1, 2, 3].map(|id| call_line(id, "read"))), untidy([1, 2, 3].map(|id| reply_line(id, "a"))));
    let outcomes: Vec<Value> = sandbox.traffic_named("s", "read").iter().map(|call| call["outcome"].clone()).collect();
    assert_eq!(outcomes, ["ok"; 3]);
}

#[test]
fn a_large_result_is_cut_between_characters_in_its_excerpt() {
    for padding in ["", "a", "aa"] {
        let sandbox = relayed(call_line(1, "read"), reply_line(1, &(padding.to_owned() + &"€".repeat(700_000))));
        let excerpt = only(&sandbox, "read")["response"].as_str().unwrap().to_owned();
        assert!(excerpt.contains('€') && !excerpt.contains('\u{fffd}') && excerpt.len() < 64 * 1024);
    }
}

#[test]
fn a_character_split_across_writes_arrives_whole() {
    let sandbox = Sandbox::new();
    let mut client = McpClient::spawn(&mut sandbox.around(&["wrap", "--session", "s"], &["cat"]));
    client.send_bytes(b"first\n\"\xE2\x82");
    assert_eq!(client.receive_bytes(), b"first\n");
    client.send_bytes(b"\xAC\"\n");
    assert_eq!(client.receive_bytes(), "\"€\"\n".as_bytes());
}

#[test]
fn half_an_emoji_is_paired_and_flagged() {
    let sandbox = relayed(call_line(1, "read"), reply_line(1, r"cut \ud83d"));
    assert_eq!(only(&sandbox, "read")["outcome"], "ok");
    assert_eq!(detections(&sandbox.session("s")), ["history_corruption"]);
}

#[test]
fn ids_keep_their_type_and_every_digit() {
    let ids = ["0", "1", "\"1\"", "9007199254740992", "9007199254740993"];
    let calls: String = ids.iter().enumerate().map(|(n, id)| call_line(id, &format!("tool{n}"))).collect();
    let replies: String = ids.iter().enumerate().rev().map(|(n, id)| reply_line(id, &format!("answer{n}"))).collect();
    let sandbox = relayed(calls, replies);
    for n in 0..ids.len() {
        assert_mentions(&only(&sandbox, &format!("tool{n}"))["response"].to_string(), &[&format!("answer{n}")]);
    }
}

#[test]
fn a_servers_request_is_not_the_reply_to_a_call_with_its_id() {
    let ping = "{\"jsonrpc\":\"2.0\",\"id\":1,\"method\":\"ping\"}\n";
    let sandbox = relayed(call_line(1, "read"), ping.to_owned() + &reply_line(1, "the real one"));
    assert_mentions(&only(&sandbox, "read")["response"].to_string(), &["the real one"]);
}

#[test]
fn each_member_of_a_batch_counts() {
    let batch = |first: String, second: String| format!("[{} , {}]\n", first.trim(), second.trim());
    let sandbox = relayed(batch(call_line(1, "a"), call_line(2, "b")), batch(reply_line(2, "b"), reply_line(1, "a")));
    assert_eq!([&only(&sandbox, "a")["outcome"], &only(&sandbox, "b")["outcome"]], ["ok"; 2]);
    assert_eq!(sandbox.session("s")["iterations"], 2);
}

#[test]
fn a_batch_that_crosses_the_cap_has_every_member_answered() {
    let sandbox = Sandbox::new();
    sandbox.config("[profiles.one]\nmax_iterations = 1");
    let mut client =
        McpClient::spawn(&mut sandbox.around_script(&["wrap", "--session", "s", "--profile", "one"], ANSWERING));
    client.send_bytes(
        format!("[{},{}]\n", call_line(1, "a").trim(), call_line("9007199254740993", "b").trim()).as_bytes(),
    );
    let refusal = [client.receive(), client.receive()].into_iter().find(Value::is_array).unwrap()[0].take();
    assert_eq!(refusal["id"], 9_007_199_254_740_993_u64);
    assert_eq!(refusal["result"]["isError"], true);
    assert_mentions(refusal["result"]["content"][0]["text"].as_str().unwrap(), &["limit is 1"]);
    assert!(refusal["result"].get("structuredContent").is_none());
    assert_eq!(sandbox.written("received"), format!("[{}]\n", call_line(1, "a").trim()));
}

#[test]
fn messages_past_the_inspection_limit_stream_through_both_ways() {
    let filler = "x".repeat(PAST_THE_INSPECTION_LIMIT);
    let upload = call_line(1, "upload").replace("{}", &format!(r#"{{"data":"{filler}"}}"#));
    let calls = [upload, call_line(2, "download"), call_line(3, "after")].concat();
    let sandbox = relayed(calls, [reply_line(1, "stored"), reply_line(2, &filler), reply_line(3, "a")].concat());
    assert_eq!(
        ["upload", "download", "after"].map(|tool| only(&sandbox, tool)["outcome"].take()),
        ["ok", "uninspected", "ok"]
    );
    assert!(only(&sandbox, "download")["response_bytes"].as_u64().unwrap() > PAST_THE_INSPECTION_LIMIT as u64);
    assert_eq!(sandbox.traffic_named("s", "uninspected").len(), 2);
    assert_eq!(sandbox.session("s")["iterations"], 3);
}

#[test]
fn a_call_past_the_inspection_limit_cannot_slip_past_the_cap() {
    let sandbox = Sandbox::new();
    sandbox.config("[profiles.none]\nmax_iterations = 0");
    let mut client =
        McpClient::spawn(&mut sandbox.around_script(&["wrap", "--session", "s", "--profile", "none"], ANSWERING));
    let data = "x".repeat(PAST_THE_INSPECTION_LIMIT);
    // As the TypeScript client writes it, with the id last.
    let call = format!(
        r#"{{"method":"tools/call","params":{{"name":"upload","arguments":{{"data":"{data}"}}}},"jsonrpc":"2.0","id":7}}"#
    );
    client.send_bytes((call + "\n").as_bytes());
    let refusal = client.receive();
    assert_eq!([&refusal["id"], &refusal["result"]["isError"]], [&json!(7), &json!(true)]);
    client.child.finish().success();
    assert!(!sandbox.work().join("received").exists());
}

#[test]
fn failures_and_cancellations_are_outcomes() {
    let cancel = "{\"jsonrpc\":\"2.0\",\"method\":\"notifications/cancelled\",\"params\":{\"requestId\":3}}\n";
    let replies = r#"{"jsonrpc":"2.0","id":1,"error":{"code":-32602,"message":"no"}}
{"jsonrpc":"2.0","id":2,"result":{"isError":true,"content":[]}}
"#;
    let sandbox = relayed([&call_line(1, "a"), &call_line(2, "b"), &call_line(3, "c"), cancel].concat(), replies);
    assert_eq!(["a", "b", "c"].map(|tool| only(&sandbox, tool)["outcome"].take()), ["error", "error", "cancelled"]);
}

#[test]
fn secrets_pass_on_the_wire_and_never_reach_the_disk() {
    let key = format!("sk-ant-api03-{}", "Zq7".repeat(12));
    let arguments = json!({"password": "swordfish-1", "url": "postgres://app:swordfish-2@db/x", "page": "home"});
    let call = call_line(1, "login").replace("{}", &arguments.to_string());
    let reply = reply_line(
        1,
        &format!(r#"Authorization: Bearer swordfish-3-0123456789 {key} {{\"api_key\":\"swordfish-4\"}}"#),
    );
    let sandbox = relayed(call, reply + "DB_PASSWORD=swordfish-5\n");
    let server = ["sh", "-c", r#"echo "using $1" >&2"#, "sh", &key, "--token", "swordfish-6"];
    assert_mentions(&output(&mut sandbox.around(&["wrap", "--session", "s"], &server)).success().stderr, &[&key]);
    output(&mut sandbox.around(&["run"], &server)).success();

    let stored = sandbox.stored_text();
    assert_mentions(&stored, &["home", "using", "[redacted]"]);
    assert!(!stored.contains("swordfish") && !stored.contains("Zq7Zq7"), "{stored}");
}

//! The warning about a large result, and the profile's cap on one.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use serde_json::{Value, json};

use crate::support::{Endpoint, McpClient, Sandbox, StandIn, assert_mentions, call_line, detections, text_result};

const CAP: usize = 2_000;

fn capped() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.config(&format!("[profiles.interactive]\nmax_result_bytes = {CAP}"));
    sandbox
}

/// About 300 KB, with characters of every length.
fn rows() -> String {
    (0..12_000).map(|row| format!("row {row}: \"é\" 週次 😀\n")).collect()
}

/// Checks that the text is the start of `whole` within the cap, and returns the file that its note names.
#[track_caller]
fn saved_from(text: &Value, whole: &str) -> PathBuf {
    let text = text.as_str().unwrap();
    let (start, note) = text.split_once("\n[mcpops cut this result").unwrap();
    assert!(start.len() >= CAP / 2 && whole.starts_with(start) && text.len() < CAP + 200, "{text}");
    note.split_once("saved at ").unwrap().1.split_once(" on the machine").unwrap().0.into()
}

#[test]
fn by_default_a_large_result_passes_whole_with_one_warning() {
    let sandbox = Sandbox::new();
    let server = StandIn::new(&sandbox, "db", &[]);
    let mut agent = server.tapped("s", "unattended");
    // A result that repeats its text as structured content is read once.
    let twice = json!({"content": [{"type": "text", "text": "x".repeat(150_000)}], "structuredContent": {"text": "x".repeat(150_000)}});
    let audio = json!({"content": [{"type": "audio", "mimeType": "audio/wav", "data": "AAAA".repeat(90_000)}]});
    for (tool, result) in [("twice", twice), ("audio", audio)] {
        server.answer("call", &result);
        agent.call(tool, json!({}));
    }
    assert!(detections(&sandbox.session("s")).is_empty());

    server.answer("call", &text_result(&"x".repeat(400_000), false));
    for page in 0..2 {
        assert_eq!(agent.call("dump", json!({"page": page}))["content"][0]["text"].as_str().unwrap().len(), 400_000);
    }
    let session = sandbox.session("s");
    assert_eq!(
        (detections(&session), &session["detections"][0]["severity"]),
        (vec!["large_result"], &json!("warning"))
    );
    assert_mentions(session["detections"][0]["message"].as_str().unwrap(), &["db/dump", "400 KB", "$0.30"]);
}

#[test]
fn the_agent_gets_the_start_and_a_purge_erases_the_whole() {
    let sandbox = capped();
    let server = StandIn::new(&sandbox, "db", &[]);
    let mut agent = server.tapped("s", "interactive");
    server.answer("call", &text_result(&"x".repeat(CAP), false));
    assert_eq!(agent.call("small", json!({})), text_result(&"x".repeat(CAP), false));

    let mut saved = Vec::new();
    let signature =
        json!({"requested": {"client_id": "acme_corp"}, "resolved": {"client_id": "acme_corp"}}).to_string();
    let signed = json!({"content": [{"type": "text", "text": rows()}, {"type": "text", "text": signature}]});
    for (arguments, result, whole) in [
        (json!({"tenant": "acme_corp"}), text_result(&rows(), false), rows()),
        (json!({}), signed, format!("{}\n{signature}", rows())),
        (json!({"tenant": "globex"}), text_result(&(rows() + "acme_corp"), false), rows() + "acme_corp"),
        (json!({"tenant": "globex"}), text_result(&rows(), true), rows()),
    ] {
        server.answer("call", &result);
        let cut = agent.call("dump", arguments);
        let path = saved_from(&cut["content"][0]["text"], &whole);
        assert_eq!((fs::read_to_string(&path).unwrap(), &cut["isError"]), (whole, &result["isError"]));
        assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o600);
        saved.push(path);
    }
    assert!(detections(&sandbox.session("s")).contains(&"large_result"));
    assert!(saved[..2].iter().all(|path| path.parent().unwrap().ends_with("tenant-acme_corp")));
    sandbox.run(&["purge", "acme_corp", "--confirm", "acme_corp"]).success();
    assert_eq!(Vec::from_iter(saved.iter().map(|path| path.exists())), [false, false, false, true]);

    server.answer("call", &text_result(&(rows() + "acme_corp"), false));
    assert_mentions(&agent.call("dump", json!({})).to_string(), &["was not saved"]);
}

#[test]
fn structured_content_is_cut_as_its_tools_schema_allows() {
    let sandbox = capped();
    let tool = |name, schema| json!({"name": name, "inputSchema": {"type": "object"}, "outputSchema": schema});
    let server = StandIn::new(&sandbox, "db", &[tool("free", Value::Null), tool("typed", json!({"type": "object"}))]);
    let mut agent = server.tapped("s", "interactive");
    let document = json!({"content": [{"type": "text", "text": rows()}], "structuredContent": {"result": rows()}});
    server.answer("call", &document);
    assert_eq!(agent.call("free", json!({})).as_object().unwrap().len(), 1);
    let typed = agent.call("typed", json!({}));
    let saved = fs::read(saved_from(&typed["structuredContent"]["result"], &rows())).unwrap();
    assert_eq!((serde_json::from_slice::<Value>(&saved).unwrap(), typed.get("isError")), (document, None));

    server.answer("call", &json!({"content": [], "structuredContent": {"rows": vec![7; 9_000]}}));
    let flagged = agent.call("typed", json!({"page": 2}));
    assert_eq!((flagged.get("structuredContent"), &flagged["isError"]), (None, &json!(true)));
    assert_eq!(sandbox.session("s")["errors"], 0);
}

/// A tap whose server answers each line with the file `reply`.
fn answering_from_a_file(sandbox: &Sandbox) -> McpClient {
    let args = ["wrap", "--session", "s", "--name", "db", "--tenant", "acme"];
    McpClient::spawn(&mut sandbox.around_script(&args, "while read -r line; do cat reply; done"))
}

fn exchange(sandbox: &Sandbox, agent: &mut McpClient, method: &str, params: Value, reply: String) -> Value {
    fs::rename(sandbox.write("work/staged", reply + "\n"), sandbox.work().join("reply")).unwrap();
    agent.send(&json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}));
    agent.receive()
}

#[test]
fn a_tasks_result_and_an_error_are_cut_but_a_resource_is_not() {
    let sandbox = capped();
    let mut agent = answering_from_a_file(&sandbox);
    let mut ask = |method, params, reply: Value| exchange(&sandbox, &mut agent, method, params, reply.to_string());
    let reply = |result: &Value| json!({"jsonrpc": "2.0", "id": 1, "result": result});
    let error = json!({"jsonrpc": "2.0", "id": 1, "error": {"code": -32000, "message": rows()}});
    let cut = ask("tools/call", json!({"name": "fail"}), error);
    assert!(saved_from(&cut["error"]["message"], &rows()).exists() && cut["error"]["code"] == -32000);
    let resource = reply(&json!({"contents": [{"uri": "file:///a", "text": rows()}]}));
    assert_eq!(ask("resources/read", json!({"uri": "file:///a"}), resource.clone()), resource);

    ask("tools/call", json!({"name": "export"}), reply(&json!({"resultType": "task", "taskId": "t"})));
    let (result, task) = (text_result(&rows(), false), json!({"taskId": "t"}));
    let status = json!({"taskId": "t", "status": "completed", "result": result});
    let notice = json!({"jsonrpc": "2.0", "method": "notifications/tasks", "params": status});
    for delivered in [
        &ask("tasks/get", task.clone(), reply(&status))["result"]["result"],
        &ask("tasks/result", task, reply(&result))["result"],
        &ask("ping", json!({}), notice)["params"]["result"],
    ] {
        assert_eq!(fs::read_to_string(saved_from(&delivered["content"][0]["text"], &rows())).unwrap(), rows());
    }
    assert_mentions(&sandbox.session("s")["detections"].to_string(), &["db/export returned"]);
}

/// A reply past the inspection limit, with its id last.
fn oversized() -> String {
    let text = "y".repeat(33 << 20);
    format!(r#"{{"result":{{"content":[{{"type":"text","text":"{text}"}}]}},"jsonrpc":"2.0","id":1}}"#)
}

#[test]
fn a_result_past_the_inspection_limit_is_cut_too() {
    let sandbox = capped();
    let mut agent = answering_from_a_file(&sandbox);
    let listing = json!({"jsonrpc": "2.0", "id": 1, "result": {"tools": [{"name": "dump", "inputSchema": {}}]}});
    exchange(&sandbox, &mut agent, "tools/list", json!({}), listing.to_string());
    let cut = exchange(&sandbox, &mut agent, "tools/call", json!({"name": "dump"}), oversized());
    let saved = saved_from(&cut["result"]["content"][0]["text"], &"y".repeat(CAP));
    assert!(saved.parent().unwrap().ends_with("tenant-acme") && cut["result"].get("isError").is_none());
    assert!(fs::read_to_string(saved).unwrap().trim_end() == oversized());
    assert!(detections(&sandbox.session("s")).contains(&"large_result"));
}

#[test]
fn the_proxy_cuts_a_body_and_an_event() {
    let (sandbox, upstream) = (capped(), Endpoint::new());
    let proxy = sandbox.proxy(&format!("{}/mcp", upstream.url), &[]);
    let large = json!({"jsonrpc": "2.0", "id": 1, "result": text_result(&rows(), false)}).to_string();
    for (reply, whole) in [(large, rows()), (oversized(), "y".repeat(CAP))] {
        for (kind, body) in [("application/json", reply.clone()), ("text/event-stream", format!("data: {reply}\n\n"))] {
            let mut client = proxy.post(&[], &call_line(1, &format!("dump {kind}")));
            upstream.serve(200, &[&format!("Content-Type: {kind}")], body);
            let answer = String::from_utf8(client.receive().body).unwrap();
            let answer: Value = serde_json::from_str(&answer[answer.find('{').unwrap()..]).unwrap();
            assert!(saved_from(&answer["result"]["content"][0]["text"], &whole).metadata().unwrap().len() > 200_000);
        }
    }
}

//! A call counts once, whichever sources see it.

use serde_json::{Value, json};

use super::{Host, ID, answer, denies, each_host, now, with};
use crate::support::{McpClient, Sandbox};
use crate::traces::collector::Collector;

fn counts(host: &Host<'_>) -> (Value, Value) {
    (host.row()["iterations"].clone(), host.row()["builtin_calls"].clone())
}

/// Adds a call and its result to Claude Code's transcript.
fn transcribe(host: &Host<'_>, before: &Value) {
    let id = &before["tool_use_id"];
    host.respond(&json!([{"type": "tool_use", "id": id, "name": before["tool_name"], "input": before["tool_input"]}]));
    let result = json!({"type": "tool_result", "tool_use_id": id, "content": "done"});
    host.append(&json!({"type": "user", "timestamp": now(), "message": {"content": [result]}}));
}

/// A tap in the conversation's session, under a name that the host does not use.
fn tap(sandbox: &Sandbox, options: &[&str]) -> McpClient {
    let server = sandbox.scenario("shop", "servers.shop.tools.find = { text = 'found' }").server("shop");
    McpClient::connect(&mut sandbox.around(&[&["wrap", "--name", "store", "--session", ID], options].concat(), &server))
}

#[test]
fn two_hooks_of_each_event_and_parallel_calls_count_once_each() {
    each_host(|host| {
        let calls: Vec<Value> = (0..4).map(|step| host.before("view", json!({"page": step / 2}))).collect();
        for events in [calls.clone(), calls.iter().map(|call| host.after(call, "text")).collect()] {
            let hooks: Vec<_> = events.iter().chain(&events).map(|event| host.start(event)).collect();
            assert!(hooks.into_iter().all(|hook| answer(hook).is_null()));
        }
        assert_eq!(counts(host), (json!(0), json!(4)));
        assert_eq!(host.calls().iter().map(|call| &call["outcome"]).collect::<Vec<_>>(), ["ok"; 4]);
    });
}

#[test]
fn a_batch_and_a_transcript_add_nothing_to_what_hooks_saw_in_either_order() {
    let sandbox = Sandbox::new();
    let host = Host::new(&sandbox, "claude");
    let (early, late) = (host.shell("ls"), host.shell("pwd"));
    transcribe(&host, &early);
    host.call(&early, "a");
    host.call(&late, "/");
    // A sub-agent makes so many calls meanwhile that the hook's saved fold forgets the first two.
    for step in 0..80 {
        host.call(&with(host.shell(&format!("cat {step}")), json!({"agent_id": "sub"})), &step.to_string());
    }
    host.send(&host.event("PostToolBatch", json!({"tool_calls": [&early, &late]})));
    host.send(&host.event("SessionEnd", json!({})));
    transcribe(&host, &late);
    assert_eq!((counts(&host), host.calls().len()), ((json!(0), json!(82)), 82));
}

#[test]
fn an_unwrapped_server_counts_in_iterations_and_meets_the_cap() {
    each_host(|host| {
        host.sandbox.config("[profiles.interactive]\nmax_iterations = 2");
        let call = |sku: u64| match host.name {
            "gemini" => {
                let context = json!({"mcp_context": {"server_name": "shop", "tool_name": "find"}});
                with(host.before("mcp_shop_find", json!({"sku": sku})), context)
            }
            _ => host.before("mcp__shop__find", json!({"sku": sku})),
        };
        host.call(&call(1), "one");
        let last = call(2);
        assert_eq!((host.send(&last), host.call(&last, "two")), (Value::Null, Value::Null));
        let over = call(3);
        assert!(denies(&host.send(&over)) && denies(&host.send(&over)));
        assert_eq!(host.call(&host.shell("ls"), "a"), Value::Null);
        assert_eq!(counts(host), (json!(2), json!(1)));
        assert_eq!((&host.calls()[0]["server"], &host.calls()[0]["tool"]), (&json!("shop"), &json!("find")));
    });
}

#[test]
fn a_call_that_a_hook_a_tap_and_a_transcript_see_counts_once() {
    for has_id in [true, false] {
        let sandbox = Sandbox::new();
        let host = Host::new(&sandbox, "claude");
        host.send(&host.event("SessionStart", json!({})));
        sandbox.config("[profiles.tight]\nmax_iterations = 2");
        let mut tap = tap(&sandbox, &["--profile", "tight", "--tenant", "acme"]);
        for sku in [1, 2] {
            let before = host.before("mcp__shop__find", json!({"sku": sku}));
            assert_eq!(host.send(&before), Value::Null);
            let meta = if has_id { json!({"claudecode/toolUseId": before["tool_use_id"]}) } else { json!({}) };
            let reply = tap.request("tools/call", json!({"name": "find", "arguments": {"sku": sku}, "_meta": meta}));
            assert_eq!(reply["result"]["content"][0]["text"], "found");
            host.send(&host.after(&before, "found"));
            transcribe(&host, &before);
            host.send(&host.event("PostToolBatch", json!({"tool_calls": [before]})));
        }
        assert_eq!(counts(&host), (json!(2), json!(0)));
        assert_eq!(host.calls().iter().map(|call| &call["server"]).collect::<Vec<_>>(), ["store"; 2]);
        assert_eq!(sandbox.json(&["writes", ID])["writes"].as_array().unwrap().len(), 2);
        assert!(!sandbox.json(&["report", "--by", "tool"]).to_string().contains("\"calls\":3"));
        assert_eq!((&host.row()["profile"], &host.row()["tenant"]), (&json!("tight"), &json!("acme")));
    }
}

#[test]
fn a_trace_has_one_span_for_what_several_sources_saw() {
    let (sandbox, mut collector) = (Sandbox::new(), Collector::new());
    let (host, _watch) = (Host::new(&sandbox, "claude"), collector.watch(&sandbox, ""));
    host.send(&host.event("SessionStart", json!({})));
    let mut tap = tap(&sandbox, &[]);
    let (find, list) = (host.before("mcp__shop__find", json!({"sku": 1})), host.shell("ls"));
    host.send(&find);
    tap.call("find", json!({"sku": 1}));
    host.send(&host.after(&find, "found"));
    transcribe(&host, &find);
    host.call(&list, "a");
    transcribe(&host, &list);
    // Rows are sent in the order of their times, so this response comes after any copy of a call.
    host.respond(&json!([]));
    while collector.named(ID, "chat").len() < 3 {
        collector.accept();
    }
    let names = ["tools/call find", "execute_tool Bash", "chat claude-sonnet-4-5"];
    assert_eq!(names.map(|name| collector.named(ID, name).len()), [1, 1, 3]);
}

#[test]
fn codex_patches_through_the_shell_once_and_reports_failures_only_in_its_transcript() {
    let sandbox = Sandbox::new();
    let host = Host::new(&sandbox, "codex");
    let shell = host.shell("apply_patch <<P");
    let patch = || with(host.before("apply_patch", json!({})), json!({"parent_tool_use_id": shell["tool_use_id"]}));
    host.send(&shell);
    host.call(&patch(), "Success");
    host.operate("block", &["apply_patch"]);
    assert!(denies(&host.send(&patch())));

    let failing = host.before("mcp__shop__find", json!({}));
    host.send(&failing);
    let item = json!({
        "type": "McpToolCall", "id": failing["tool_use_id"], "server": "shop", "tool": "find", "arguments": {},
        "status": "failed", "error": {"message": "no such row"},
    });
    host.append(&json!({"type": "event_msg", "timestamp": now(), "payload": {"type": "item_completed", "item": item}}));
    host.send(&host.prompt());
    assert_eq!(counts(&host), (json!(1), json!(1)));
    assert_eq!(host.calls().iter().map(|call| &call["outcome"]).collect::<Vec<_>>(), ["ok", "error"]);
}

#[test]
fn a_codex_command_has_the_status_that_its_transcript_gives() {
    let sandbox = Sandbox::new();
    let host = Host::new(&sandbox, "codex");
    for (command, status, output) in [
        ("ls nope", Some("failed"), "no such file"),
        ("ls", Some("completed"), "a"),
        ("false", Some("failed"), ""),
        ("pwd", None, "/"),
    ] {
        let before = host.shell(command);
        host.send(&before);
        if let Some(status) = status {
            let item = json!({
                "type": "CommandExecution", "id": before["tool_use_id"], "command": ["/bin/bash", "-lc", command],
                "status": status, "aggregated_output": output,
            });
            let payload = json!({"type": "item_completed", "item": item});
            host.append(&json!({"type": "event_msg", "timestamp": now(), "payload": payload}));
        }
        // An installed hook and an injected one both get the event.
        (0..2).for_each(|_| _ = host.send(&host.after(&before, output)));
    }
    assert_eq!(counts(&host), (json!(0), json!(4)));
    assert_eq!(host.calls().iter().map(|call| &call["outcome"]).collect::<Vec<_>>(), ["error", "ok", "error", "ok"]);
}

//! The names by which `block` finds a tool.

use serde_json::{Value, json};

use super::{Host, ID, denies, each_host};
use crate::support::{ANSWERING, McpClient, Sandbox, assert_mentions};

fn block(sandbox: &Sandbox, tool: &str) -> String {
    sandbox.run(&["block", ID, tool, "--yes"]).success().stdout
}

#[test]
fn any_hosts_name_for_the_shell_blocks_it_before_and_after_its_first_use() {
    each_host(|host| {
        host.send(&host.prompt());
        for typed in ["bash", "Bash", "BUILTIN/bash", "run_shell_command"] {
            host.operate("block", &[typed]);
            assert!(denies(&host.send(&host.shell(typed))), "{typed}");
            host.operate("block", &[typed, "--undo"]);
            assert_eq!(host.call(&host.shell(typed), typed), Value::Null, "{typed}");
        }
    });
}

#[test]
fn a_hosts_spelling_blocks_an_mcp_tool_of_that_server_alone() {
    let sandbox = Sandbox::new();
    let host = Host::new(&sandbox, "claude");
    host.send(&host.prompt());
    for typed in ["mcp__s__work", "MCP__S__Work", "mcp_s_work", "S/WORK"] {
        let call = |tool| host.call(&host.before(tool, json!({"for": typed})), typed);
        assert_mentions(&block(&sandbox, typed), &["Blocked s/work in"]);
        assert!(denies(&call("mcp__s__work")), "{typed}");
        assert_eq!(call("mcp__other__work"), Value::Null);
        host.operate("block", &[typed, "--undo"]);
        assert_eq!(call("mcp__s__work"), Value::Null);
    }
}

#[test]
fn a_hosts_spelling_of_a_server_finds_its_tap() {
    let sandbox = Sandbox::new();
    let wrap = ["wrap", "--session", ID, "--name", "my.shop"];
    let mut client = McpClient::spawn(&mut sandbox.around_script(&wrap, ANSWERING));
    client.request("tools/call", json!({"name": "read"}));
    assert_mentions(&block(&sandbox, "mcp__my_shop__write"), &["Blocked my.shop/write in"]);
    assert_mentions(&client.request("tools/call", json!({"name": "write"})).to_string(), &["blocked write"]);
}

#[test]
fn a_name_that_was_never_used_is_blocked_and_the_plan_and_the_result_say_so() {
    let sandbox = Sandbox::new();
    let host = Host::new(&sandbox, "claude");
    host.call(&host.before("Write", json!({})), "a");
    assert!(!block(&sandbox, "write").contains("No tool named"));
    let typo = block(&sandbox, "Writ");
    assert_eq!(typo.matches("No tool named Writ has been used").count(), 2, "{typo}");
    assert_mentions(&typo, &["Did you mean `Write`?"]);
    assert_mentions(&block(&sandbox, "Glob"), &["It has used builtin/Write."]);
    assert!(denies(&host.send(&host.before("Glob", json!({})))));
    let unknown = sandbox.run(&["block", ID, "Read", "--undo", "--yes"]).exited(1).stderr;
    assert_mentions(&unknown, &["Read is not blocked", "Glob, Writ and Write"]);
}

#[test]
fn tools_that_differ_only_in_letter_case_stay_apart() {
    let sandbox = Sandbox::new();
    let host = Host::new(&sandbox, "claude");
    for tool in ["Read", "mcp__s__read"] {
        host.call(&host.before(tool, json!({})), "a");
    }
    assert_mentions(&sandbox.run(&["block", ID, "READ", "--yes"]).exited(1).stderr, &["matches Read and read"]);
    block(&sandbox, "read");
    assert_eq!(host.call(&host.before("Read", json!({"n": 1})), "b"), Value::Null);
    sandbox.run(&["block", ID, "Read", "--undo", "--yes"]).exited(1);
    assert!(denies(&host.send(&host.before("mcp__s__read", json!({"n": 1})))));
}

//! Servers that flood their stderr, never read, or answer a stash with too much.

use std::fs;

use serde_json::json;

use super::{CAP, Caller, MIRROR, WRAP, capped, configured};
use crate::support::{McpClient, assert_mentions, wait_until};

/// More than the pipes on its way can hold.
fn bulk() -> String {
    "x".repeat(4 << 20)
}

#[test]
fn a_flood_on_stderr_that_nobody_reads_holds_nothing_up() {
    let sandbox = capped();
    sandbox.write("work/server", format!("yes loading | tr '\\n' '\\r' | head -c 4000000 >&2; {MIRROR}"));
    let tap = format!(r#"mkfifo unread; exec "$0" {} -- sh server 2<>unread"#, WRAP.join(" "));
    let mut caller = Caller::spawn(&mut sandbox.script(&tap));
    caller.passes(CAP);
    caller.meets_the_cap();
    caller.finish();
    let notes = sandbox.traffic_named("s", "stderr");
    assert_eq!(notes.iter().map(|note| note["response_bytes"].as_u64().unwrap()).sum::<u64>(), 4_000_000);
    assert!(sandbox.stored_text().len() < 1 << 20);
}

#[test]
fn a_server_that_reads_late_gets_every_byte() {
    let sandbox = capped();
    let server = format!("until [ -e go ]; do sleep 0.05; done; {MIRROR}");
    let mut caller = Caller::spawn(&mut sandbox.around_script(&WRAP, &server));
    let expected = caller.send(&bulk());
    sandbox.session_when("s", "to have its call", |session| session["iterations"] == 1);
    fs::write(sandbox.work().join("go"), "").unwrap();
    assert!(caller.receive() == expected);
    caller.passes(CAP - 1);
    caller.meets_the_cap();
}

#[test]
fn a_server_that_never_reads_is_reported_and_can_be_killed() {
    let sandbox = configured("hung_call_seconds = 1");
    let mut caller = Caller::spawn(&mut sandbox.around_script(&WRAP, "echo $$ >server; exec sleep 600"));
    let server = sandbox.process_in("server");
    caller.send(&bulk());
    wait_until("the call to be reported", || crate::support::detections(&sandbox.session("s")) == ["hung_call"]);
    sandbox.run(&["kill", "s", "--yes"]).success();
    assert!(!server.is_alive());
    assert_mentions(&caller.receive(), &["\"id\":1", "killed"]);
}

#[test]
fn a_stashes_read_past_the_inspection_limit_refuses_the_write_and_never_reaches_the_client() {
    for (start, end) in [(r#"\"id\":\"$id\","#, ""), ("", r#",\"id\":\"$id\""#)] {
        let sandbox = configured("[servers.files]\nstashes = [{ write = 'put', read = 'get', key = ['id'] }]");
        let server = format!(
            r#"read -r line; id=$(echo "$line" | grep -o 'mcpops-[0-9a-f-]*')
            printf %s "{{{start}\"result\":{{\"text\":\""; head -c 34000000 /dev/zero | tr '\0' x; echo "\"}}{end}}}"
            exec cat >written"#
        );
        let mut client = McpClient::spawn(&mut sandbox.around_script(&WRAP, &server));
        let params = json!({"name": "put", "arguments": {"id": 7, "text": "new"}});
        client.send(&json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}));
        let first = client.receive_bytes();
        assert!(first.len() < 1_000);
        assert_mentions(&String::from_utf8(first).unwrap(), &["could not be stashed", "32 MiB"]);
        client.child.finish().success();
        assert_eq!(fs::read_to_string(sandbox.work().join("written")).unwrap(), "");
    }
}

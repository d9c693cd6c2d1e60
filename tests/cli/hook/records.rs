//! Where built-in calls show, and what is stored of them.

use serde_json::{Value, json};

use super::{Host, ID, denies};
use crate::support::{Sandbox, Terminal, assert_mentions, output};

const SECRET: &str = "sk-ant-api03-Zx9Qw8Er7Ty6Ui5Op4As3Df2Gh1Jk0LmNbVcXz";

#[test]
fn built_in_calls_show_wherever_mcp_calls_do() {
    let sandbox = Sandbox::new();
    sandbox.config("[profiles.interactive]\ncheckpoint_calls = 2");
    let host = Host::new(&sandbox, "claude");
    host.send(&host.event("UserPromptSubmit", json!({"prompt": "PRIVATE-PROMPT"})));
    host.call(&host.before("Read", json!({"file_path": "/notes.md"})), &format!("key {SECRET}"));
    host.call(&host.before("Write", json!({"file_path": "/out.md", "content": SECRET})), "written");

    let text = |args: &[&str]| sandbox.run(args).success().stdout;
    assert_mentions(&text(&["tail", ID, "--no-follow"]), &["builtin", "Read", "/notes.md"]);
    assert_mentions(&text(&["tools", ID]), &["Read", "Write"]);
    assert_mentions(&text(&["report", "--by", "tool"]), &["builtin/Read", "builtin/Write"]);
    assert_mentions(&text(&["writes", ID]), &["file_path=/out.md", "made 1 write: 1 to builtin/Write"]);
    let stored = sandbox.stored_text();
    assert_mentions(&stored, &[r#""checkpoint":{"iteration":0,"builtin_calls":2"#]);
    assert!(!stored.contains(SECRET) && !stored.contains("PRIVATE-PROMPT"));
    let journal = std::fs::read_to_string(sandbox.state().join(format!("sessions/{ID}/journal.jsonl"))).unwrap();
    assert!(!journal.contains("notes.md") && !journal.contains("written"));

    let mut console = Terminal::spawn(&sandbox.command(&[]));
    console.wait_for("builtin Read");
    console.send("\r");
    console.wait_until("the timeline", |screen| screen.contains("Timeline") && screen.contains("/notes.md"));

    host.send(&host.event("SessionEnd", json!({})));
    output(&mut sandbox.around_script(&["run", "--resume", ID], "cat $MCPOPS_BRIEF >brief")).success();
    assert_mentions(&sandbox.written("brief"), &["2 built-in calls", "builtin/Write", "/out.md"]);
}

#[test]
fn a_purge_erases_a_tenants_calls_and_no_more_are_stored() {
    let sandbox = Sandbox::new();
    let host = Host::new(&sandbox, "claude");
    let call = host.shell("cat ACME-REQUEST");
    sandbox.write("work/before", call.to_string());
    sandbox.write("work/after", host.after(&call, "ACME-RESULT").to_string());
    let run = ["run", "--session", "job", "--tenant", "acme-corp"];
    output(&mut sandbox.around_script(&run, "$0 hook claude <before; $0 hook claude <after")).success();
    let filed = sandbox.state().join("sessions/job/content/tenant-acme-corp/excerpts.jsonl");
    assert_mentions(&std::fs::read_to_string(filed).unwrap(), &["ACME-REQUEST", "ACME-RESULT"]);
    host.call(&host.shell("cat notes"), "ACME-IN-ITS-CONVERSATION");
    let host = Host { conversation: "5e6f7a8b-other", ..host };
    host.call(&host.shell("cat /srv/acme-corp/a"), "ACME-BY-MENTION");
    host.call(&host.shell("cat /srv/other/a"), "KEPT");

    sandbox.run(&["purge", "acme-corp", "--confirm", "acme-corp"]).success();
    assert_eq!(host.call(&host.shell("cat /srv/acme-corp/b"), "ACME-LATER"), Value::Null);
    assert!(denies(&host.send(&host.before("mcp__shop__find", json!({"tenant": "acme-corp", "q": "ACME-ASKED"})))));
    let stored = sandbox.stored_text();
    assert!(!stored.contains("ACME-") && stored.contains("KEPT"), "{stored}");
}

#[test]
fn activity_follows_the_turn() {
    let sandbox = Sandbox::new();
    let host = Host::new(&sandbox, "claude");
    let call = host.shell("ls");
    let steps = [
        (host.event("SessionStart", json!({"source": "startup"})), "idle"),
        (host.prompt(), "working"),
        (call.clone(), "working"),
        (host.event("PermissionRequest", json!({})), "waiting"),
        (host.after(&call, "a"), "working"),
        (host.event("SessionStart", json!({"source": "compact"})), "working"),
        (host.event("Notification", json!({"notification_type": "idle_prompt"})), "idle"),
    ];
    for (event, activity) in steps {
        assert_eq!((host.send(&event), &host.row()["activity"]), (Value::Null, &json!(activity)), "{event}");
    }
    host.send(&host.event("SessionEnd", json!({"reason": "clear"})));
    assert_eq!(host.row()["state"], "ended");
}

#[test]
fn the_later_of_a_hook_and_the_transcript_gives_the_activity() {
    let sandbox = Sandbox::new();
    let host = Host::new(&sandbox, "claude");
    for id in ["first", "second"] {
        host.send(&host.prompt());
        assert_eq!(host.row()["activity"], "working", "{id}");
        let usage = json!({"input_tokens": 1, "output_tokens": 1});
        let message = json!({"id": id, "model": "claude-sonnet-4-5", "usage": usage, "stop_reason": "end_turn"});
        host.append(&json!({"type": "assistant", "timestamp": super::now(), "message": message}));
        assert_eq!(host.row()["activity"], "idle", "{id}");
    }
}

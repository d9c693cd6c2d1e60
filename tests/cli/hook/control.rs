//! Holds, blocks, kills and guards, in a session that only hooks know.

use rustix::process::Signal;
use serde_json::{Value, json};

use super::{ENFORCING, Host, ID, answer, denies, each_host, stops, with};
use crate::support::{Guard, MCPOPS, Sandbox, assert_mentions, detections, wait_until};

fn until_waiting(host: &Host<'_>, calls: u64) {
    host.sandbox.session_when(ID, "to have waiting calls", |row| row["waiting"] == calls);
}

#[test]
fn a_hold_makes_calls_and_prompts_wait_until_a_release() {
    each_host(|host| {
        host.send(&host.prompt());
        host.operate("hold", &[]);
        let (first, second) = (host.shell("make"), host.shell("ls"));
        let mut hooks = [&first, &first, &second].map(|event| host.start(event));
        until_waiting(host, 2);
        assert_eq!((&host.row()["state"], &host.row()["builtin_calls"]), (&json!("held"), &json!(0)));
        assert!(hooks.iter_mut().all(|hook| hook.try_wait().unwrap().is_none()));
        host.operate("release", &[]);
        assert_eq!(hooks.map(answer), [Value::Null, Value::Null, Value::Null]);
        assert_eq!((&host.row()["builtin_calls"], host.calls().len()), (&json!(2), 2));

        host.send(&host.event("SessionEnd", json!({})));
        host.operate("hold", &[]);
        host.send(&host.event("SessionStart", json!({"source": "resume"})));
        let prompt = host.start(&host.prompt());
        host.sandbox.session_when(ID, "to get the prompt", |row| row["state"] == "held");
        host.operate("kill", &[]);
        assert!(stops(&answer(prompt)));
    });
}

#[test]
fn a_hold_ends_in_a_denial_before_the_host_would_time_out_or_when_the_hook_is_signalled() {
    let sandbox = Sandbox::new();
    let host = Host::new(&sandbox, "claude");
    host.send(&host.prompt());
    host.operate("hold", &[]);
    let signalled = host.start(&host.shell("ls"));
    until_waiting(&host, 1);
    let is_catching = || std::fs::read_dir(format!("/proc/{}/fd", signalled.id())).unwrap().flatten().any(is_socket);
    wait_until("the hook to catch signals", is_catching);
    signalled.process().signal(Signal::TERM);
    assert!(denies(&answer(signalled)));

    let entry = json!({"type": "command", "command": format!("{MCPOPS} hook claude"), "timeout": 1});
    sandbox.write("home/.claude/settings.json", json!({"hooks": {"PreToolUse": [{"hooks": [entry]}]}}).to_string());
    let expired = host.send(&host.shell("ls"));
    assert!(denies(&expired) && stops(&expired), "{expired}");
    assert_eq!((&host.row()["waiting"], &host.row()["builtin_calls"]), (&json!(0), &json!(0)));
}

fn is_socket(file: std::fs::DirEntry) -> bool {
    std::fs::read_link(file.path()).is_ok_and(|target| target.to_string_lossy().starts_with("socket:"))
}

#[test]
fn a_session_lives_as_long_as_its_host_and_a_waiting_hook_ends_with_it() {
    let sandbox = Sandbox::new();
    let host = Host::new(&sandbox, "claude");
    let program = sandbox.work().join("claude");
    std::os::unix::fs::symlink("/bin/sh", &program).unwrap();
    sandbox.write("work/prompt", host.prompt().to_string());
    sandbox.write("work/call", host.shell("ls").to_string());
    let script = r#"$0 hook claude <prompt; until [ -e go ]; do sleep 0.02; done; $0 hook claude <call >answer; :"#;
    let claude = Guard::spawn(&mut sandbox.program(&[program.to_str().unwrap(), "-c", script, MCPOPS]));
    sandbox.session_when(ID, "to run", |row| row["live"] == true);
    host.operate("hold", &[]);
    sandbox.write("work/go", "");
    until_waiting(&host, 1);
    claude.process().signal(Signal::KILL);
    assert!(denies(&serde_json::from_str(&sandbox.written("answer")).unwrap()));
    assert_eq!((&host.row()["live"], &host.row()["waiting"]), (&json!(false), &json!(0)));
}

#[test]
fn a_block_denies_one_tool_and_lets_the_turn_go_on() {
    each_host(|host| {
        host.send(&host.prompt());
        let tool = host.shell("")["tool_name"].as_str().unwrap().to_owned();
        host.operate("block", &[&tool]);
        for _ in 0..5 {
            let denied = host.send(&host.shell("ls"));
            assert!(denies(&denied) && !stops(&denied), "{denied}");
        }
        assert_eq!(host.call(&host.before("view", json!({})), "seen"), Value::Null);
        host.operate("block", &[&tool, "--undo"]);
        assert_eq!(host.call(&host.shell("ls"), "a"), Value::Null);
        assert_eq!(host.row()["builtin_calls"], 2);
    });
}

#[test]
fn a_kill_ends_every_turn_across_a_resume_until_a_release() {
    each_host(|host| {
        host.call(&host.shell("ls"), "a");
        host.operate("kill", &[]);
        let denied = host.send(&with(host.shell("pwd"), json!({"agent_id": "sub"})));
        // A stop beside it would void Codex's denial.
        assert!(denies(&denied) && stops(&denied) == (host.name != "codex"), "{denied}");
        host.send(&host.event("SessionEnd", json!({})));
        host.send(&host.event("SessionStart", json!({"source": "resume"})));
        assert!(stops(&host.send(&host.prompt())) && denies(&host.send(&host.shell("pwd"))));
        assert_eq!(host.row()["state"], "killed");

        let cleared = Host { conversation: "11111111-cleared", ..Host::new(host.sandbox, host.name) };
        assert_eq!(cleared.call(&cleared.shell("ls"), "a"), Value::Null);

        host.operate("release", &[]);
        assert_eq!((host.send(&host.prompt()), host.call(&host.shell("pwd"), "/")), (Value::Null, Value::Null));
        assert_eq!((&host.row()["state"], &host.row()["builtin_calls"]), (&json!("running"), &json!(2)));
    });
}

#[test]
fn a_crossed_ceiling_ends_every_turn_until_it_is_extended() {
    let sandbox = Sandbox::new();
    sandbox.config("[profiles.interactive]\nmax_cost_usd = 3.0");
    let host = Host::new(&sandbox, "claude");
    // There are enough turns for the hook's saved fold to forget the first ones.
    for turn in 0..99 {
        host.respond(&json!([]));
        if turn % 3 == 0 {
            assert_eq!(host.call(&host.shell(&format!("step {turn}")), "done"), Value::Null);
        }
    }
    assert_eq!(host.send(&host.prompt()), Value::Null);
    std::fs::remove_file(sandbox.state().join(format!("sessions/{ID}/cache/hooks"))).unwrap();
    assert_eq!(host.send(&host.prompt()), Value::Null, "rows that are read again count once");

    host.respond(&json!([]));
    let stopped = host.send(&host.shell("more"));
    assert!(denies(&stopped) && stops(&stopped), "{stopped}");
    assert_mentions(stopped["stopReason"].as_str().unwrap(), &["has spent $3.00"]);
    assert!(stops(&host.send(&host.event("PostToolBatch", json!({"tool_calls": []})))));
    host.send(&host.event("SessionEnd", json!({})));
    assert!(stops(&host.send(&host.prompt())));
    host.send(&host.event("SessionEnd", json!({})));

    host.operate("extend", &["--max-cost", "5"]);
    assert_eq!(host.send(&host.prompt()), Value::Null);
    assert_eq!((&host.row()["turns"], &host.row()["cost_usd"]), (&json!(100), &json!(3.0)));
}

#[test]
fn codex_turns_are_priced_by_the_model_that_an_earlier_hook_read() {
    let sandbox = Sandbox::new();
    let host = Host::new(&sandbox, "codex");
    let row = |kind, payload| host.append(&json!({"type": kind, "timestamp": super::now(), "payload": payload}));
    row("session_meta", json!({"id": ID}));
    row("turn_context", json!({"model": "gpt-5"}));
    host.send(&host.prompt());
    row("token_usage_record", json!({"response_id": "r1", "usage": {"input_tokens": 1000, "output_tokens": 1}}));
    host.send(&host.shell("ls"));
    assert_eq!(sandbox.traffic_named(ID, "gpt-5").len(), 1);
    assert_eq!(host.row()["turns"], 1);
}

#[test]
fn a_loop_only_alerts_by_default() {
    each_host(|host| {
        for _ in 0..25 {
            assert_eq!(host.call(&host.shell("git status"), "clean"), Value::Null);
        }
        assert!(detections(&host.row()).contains(&"loop"), "{}", host.row());
        assert_eq!((&host.row()["state"], &host.row()["iterations"]), (&json!("running"), &json!(0)));
    });
}

#[test]
fn an_enforced_loop_is_denied_and_then_killed_while_honest_work_passes_the_cap() {
    each_host(|host| {
        host.sandbox.config(&format!("{ENFORCING}max_iterations = 3\nmax_calls_per_tool = {{ '*' = 3 }}"));
        for step in 0..30 {
            assert_eq!(host.call(&host.shell(&format!("cat {step}")), &format!("text {step}")), Value::Null);
        }
        let answers: Vec<Value> = (0..13).map(|_| host.call(&host.shell("git status"), "clean")).collect();
        assert!(!stops(answers.iter().find(|answer| denies(answer)).unwrap()));
        assert_eq!(host.row()["killed_by"], json!({"guard": "loop"}));
        host.operate("release", &[]);
        assert_eq!(host.call(&host.shell("git status"), "clean"), Value::Null);
    });
}

#[test]
fn a_loop_of_edits_that_match_nothing_is_stopped() {
    let sandbox = Sandbox::new();
    sandbox.config(ENFORCING);
    let host = Host::new(&sandbox, "claude");
    let failure = json!({"tool_response": "<tool_use_error>String to replace not found in file.</tool_use_error>"});
    let is_stopped = (0..13).any(|_| {
        let edit = with(host.before("Edit", json!({"file_path": "/a", "old_string": "x"})), failure.clone());
        stops(&host.send(&host.event("PostToolBatch", json!({"tool_calls": [edit]}))))
    });
    assert!(is_stopped && host.calls().iter().all(|call| call["outcome"] == "error"), "{}", host.row());
}

#[test]
fn a_failing_command_is_an_error_in_claude_code_and_gemini() {
    for name in ["claude", "gemini"] {
        let sandbox = Sandbox::new();
        let host = Host::new(&sandbox, name);
        for _ in 0..6 {
            let before = host.shell("ls nope");
            host.send(&before);
            host.send(&match name {
                "claude" => with(before, json!({"hook_event_name": "PostToolUseFailure", "error": "Exit code 2\nno"})),
                _ => host.after(&before, "no\nExit Code: 2"),
            });
        }
        assert_eq!(host.row()["errors"], 6);
        assert!(!detections(&host.row()).is_empty());
    }
}

#[test]
fn under_run_the_hook_joins_the_run_and_a_loop_ends_it() {
    let sandbox = Sandbox::new();
    let host = Host::new(&sandbox, "claude");
    for step in 0..15 {
        let before = host.shell("git status");
        sandbox.write(format!("work/{step:02}-a.json"), before.to_string());
        sandbox.write(format!("work/{step:02}-b.json"), host.after(&before, "clean").to_string());
    }
    let script = r#"for event in *.json; do env -u MCPOPS_SESSION $0 hook claude <$event; done; sleep 60"#;
    sandbox.supervise("job", script).finish().exited(124);
    let rows = sandbox.sessions();
    assert_eq!((rows.len(), &rows[0]["id"], &rows[0]["iterations"]), (1, &json!("job"), &json!(0)));
    assert_eq!(rows[0]["killed_by"], json!({"guard": "loop"}));
    assert_ne!(sandbox.run(&["release", "job", "--yes"]).status, 0);
}

#[test]
fn a_shared_daemon_does_not_pass_its_first_terminals_session_on() {
    let sandbox = Sandbox::new();
    let host = Host::new(&sandbox, "codex");
    let program = sandbox.work().join("codex");
    std::os::unix::fs::symlink("/bin/sh", &program).unwrap();
    sandbox.write("work/prompt", host.prompt().to_string());
    sandbox.set_env("MCPOPS_SESSION", "first");
    let daemon = [program.to_str().unwrap(), "-c", "$0 hook codex <prompt; :", MCPOPS, "app-server", "daemon"];
    Guard::spawn(&mut sandbox.program(&daemon)).finish().success();
    assert_eq!(Vec::from_iter(sandbox.sessions().iter().map(|row| &row["id"])), [ID]);
    assert_eq!(host.row()["live"], true, "a daemon's life says nothing about its conversation's");
    host.send(&host.prompt());
    assert_eq!(sandbox.session("first")["live"], true);
}

#[test]
fn a_standing_order_for_a_server_stops_a_conversation_that_calls_it_without_a_tap() {
    let sandbox = Sandbox::new();
    let host = Host::new(&sandbox, "claude");
    sandbox.run(&["kill", "--server", "crm", "--future", "--yes"]).success();
    assert!(host.call(&host.before("mcp__files__read", json!({})), "text").is_null());
    for event in [host.before("mcp__crm__read", json!({})), host.shell("ls")] {
        assert_mentions(&host.send(&event).to_string(), &["standing order"]);
    }
    sandbox.run(&["release", "--server", "crm", "--future", "--yes"]).success();
    assert!(host.send(&host.before("mcp__crm__read", json!({"id": 2}))).is_null());
}

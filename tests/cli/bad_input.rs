//! Bad input gets one clear line, loses nothing, and stays text.

use std::fs;

use serde_json::json;

use crate::support::{ANSWERING, Endpoint, McpClient, Output, Sandbox, assert_mentions, call_line, output};

#[track_caller]
fn assert_one_line(said: Output, status: i32, parts: &[&str]) {
    let said = said.exited(status);
    assert_eq!((said.stdout.as_str(), said.stderr.lines().count()), ("", 1), "{}", said.stderr);
    assert_mentions(&said.stderr, parts);
}

/// Makes two calls through a new tap, and tells which were refused, with the tap's stderr.
fn two_calls(sandbox: &Sandbox, session: &str) -> ([bool; 2], String) {
    let mut client = McpClient::spawn(&mut sandbox.around_script(&["wrap", "--session", session], ANSWERING));
    let refused = ["a", "b"].map(|tool| {
        client.send_bytes(call_line(1, tool).as_bytes());
        client.receive()["result"]["isError"] == true
    });
    (refused, client.child.finish().success().stderr)
}

#[test]
fn a_mistake_on_the_command_line_gets_one_line() {
    let cases: [(&[&str], i32, &str); 15] = [
        (&["run", "--", "no-such-agent"], 127, "`no-such-agent`: command not found"),
        (&["run"], 2, "mcpops run [OPTIONS] -- AGENT"),
        (&["wrap", "--name", "files"], 2, "mcpops wrap [OPTIONS] -- SERVER"),
        (&["wrap", "--session", "s", "--", "no-such-server"], 127, "`no-such-server`: command not found"),
        (&["wrap", "--session", "s", "--", "/"], 126, "executable"),
        (&["run", "--max-cost", "-1", "--", "true"], 2, "dollars"),
        (&["run", "--max-iteration", "3", "--", "true"], 2, "--max-iterations"),
        (&["run", "--profile", "unatended", "--", "true"], 2, "did you mean `unattended`"),
        (&["run", "--config", "absent.toml", "--", "true"], 2, "absent.toml"),
        (&["run", "--session", "../x", "--", "true"], 2, "session id"),
        (&["kill", "../x", "--yes"], 2, "session id"),
        (&["kill", "nobody", "--yes"], 1, "no session `nobody`"),
        (&["recover", "nobody", "--yes"], 1, "no session `nobody`"),
        (&["tail", "nobody"], 1, "no session `nobody`"),
        (&["sesions"], 2, "sessions"),
    ];
    let sandbox = Sandbox::new();
    for (args, status, cause) in cases {
        assert_one_line(sandbox.run(args), status, &[cause]);
    }
}

#[test]
fn run_refuses_a_wrong_key_or_value() {
    let sandbox = Sandbox::new();
    for (line, fix) in [("max_iteration = 3", "`max_iterations`"), ("on_stuck = 'kil'", "`kill`")] {
        let path = sandbox.config(&format!("[profiles.unattended]\n\n{line}"));
        assert_one_line(sandbox.supervise("job", "echo started").finish(), 2, &[&format!("{}:3", path.display()), fix]);
    }
}

#[test]
fn a_repeated_key_or_section_is_named_as_such() {
    let sandbox = Sandbox::new();
    for (repeated, cause) in [("[profiles.a]", ":3: this section"), ("max_turns = 2", ":3: `max_turns`: this key")] {
        sandbox.config(&format!("[profiles.a]\nmax_turns = 1\n{repeated}"));
        assert_one_line(sandbox.run(&["run", "--", "true"]), 2, &[cause, "already set"]);
    }
}

#[test]
fn a_config_as_windows_saves_it_reads_like_a_clean_one() {
    let sandbox = Sandbox::new();
    sandbox.config("\u{feff}[profiles.interactive]\r\nmax_iterations = 1\r\n");
    assert_eq!(two_calls(&sandbox, "s").0, [false, true]);
}

#[test]
fn past_a_broken_config_a_tap_relays_on_the_defaults_and_files_one_incident() {
    let sandbox = Sandbox::new();
    sandbox.config("[profiles.interactive]\nmax_iteration = 1");
    for session in ["first", "second"] {
        let (refused, stderr) = two_calls(&sandbox, session);
        assert_eq!(refused, [false, false]);
        assert_mentions(&stderr, &["config.toml:2", "`max_iterations`"]);
    }
    let incidents = sandbox.json(&["incidents"]);
    assert_eq!(incidents.as_array().unwrap().len(), 1);
    assert_mentions(&fs::read_to_string(incidents[0]["path"].as_str().unwrap()).unwrap(), &["config.toml:2"]);
}

#[test]
fn past_a_broken_config_a_tap_keeps_the_limits_that_last_loaded() {
    let sandbox = Sandbox::new();
    sandbox.config("[profiles.interactive]\nmax_iterations = 1");
    assert_eq!(two_calls(&sandbox, "before").0, [false, true]);
    sandbox.config("[profiles.interactive\nmax_iterations = 9");
    assert_eq!(two_calls(&sandbox, "after").0, [false, true]);
}

#[test]
fn a_mistake_in_another_section_is_paged_through_a_route_whose_secret_was_not_saved() {
    for (kind, key) in [("slack", ""), ("webhook", ""), ("pagerduty", "routing_key = 'hunter2'")] {
        let (sandbox, pager) = (Sandbox::new(), Endpoint::new());
        let route = format!("[[paging.routes]]\nkind = '{kind}'\nurl = '{}'\n{key}", pager.url);
        let config = format!("[paging]\nmin_severity = 'warning'\n{route}");
        sandbox.config(&config);
        two_calls(&sandbox, "before");
        sandbox.config(&format!("{config}\n[profiles.interactive]\nmax_iteration = 1"));
        two_calls(&sandbox, "after");
        assert_mentions(&pager.serve(200, &[], "").json().to_string(), &["the config does not load"]);
    }
}

#[test]
fn a_torn_journal_line_loses_that_line_only() {
    let sandbox = Sandbox::new();
    two_calls(&sandbox, "s");
    let journal = sandbox.state().join("sessions/s/journal.jsonl");
    let text = fs::read_to_string(&journal).unwrap();
    fs::write(&journal, [&text, &text.trim_start()[..20]].concat()).unwrap();
    assert_eq!(sandbox.session("s")["iterations"], 2);
    two_calls(&sandbox, "s");
    let session = sandbox.session("s");
    assert_eq!([&session["iterations"], &session["dropped_records"]], [4, 1]);
}

#[test]
fn no_outside_text_can_move_the_cursor() {
    const HOSTILE: &str = "a\x1b[2J\x1b]0;title\x07\u{9b}H\r\x08z";
    let sandbox = Sandbox::new();
    sandbox.config(
        "incident_dirs = ['~/ops']\n[[caches]]\nname = 'c'\nkind = 'files'\nroot = '~'\npaths = ['{tenant}/**']",
    );
    sandbox.write(format!("home/acme/{HOSTILE}"), "");
    sandbox.write(format!("home/ops/{HOSTILE}.md"), format!("---\ntitle: {}\n---\n{HOSTILE}", json!(HOSTILE)));
    sandbox.set_env("TEXT", HOSTILE);
    sandbox.set_env("SUDO_USER", HOSTILE);
    sandbox.write(
        "work/call",
        format!("{}\n", json!({"id": 1, "jsonrpc": "2.0", "method": "tools/call", "params": {"name": HOSTILE}})),
    );
    sandbox.write("work/server", r#"cat >/dev/null; echo "$TEXT"; echo "$TEXT" >&2; touch "$TEXT""#);
    sandbox.supervise("job", r#""$0" wrap --name "$TEXT" -- sh server <call"#).finish().success();

    let commands: [&[&str]; 7] = [
        &["sessions", "--all"],
        &["tail", "job"],
        &["incidents"],
        &["recover", "job", "--dry-run"],
        &["purge", "acme", "--dry-run"],
        &["purge", "acme", "--confirm", "acme", "--reason", HOSTILE],
        &["audit"],
    ];
    let assert_inert = |said: &Output| {
        let text = [said.stdout.as_str(), &said.stderr].concat();
        assert!(!text.is_empty() && !text.chars().any(|c| c.is_control() && c != '\n'), "{text:?}");
    };
    for args in commands {
        assert_inert(&sandbox.run(args).success());
        assert_inert(&output(sandbox.command(args).arg("--json")).success());
    }
    assert_inert(&sandbox.run(&["kill", HOSTILE]).exited(2));
    assert_inert(&sandbox.run(&["run", "--", HOSTILE]).exited(127));
}

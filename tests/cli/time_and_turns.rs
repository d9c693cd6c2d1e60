//! The limits on a session's time, model turns and pace of spending, and calls that take long.

use serde_json::json;

use crate::support::{
    ANSWERING, Guard, McpClient, Sandbox, assert_mentions, call_line, detections, output, wait_until,
};
use crate::transcripts::{claude, now, turn};

#[test]
fn an_agent_that_makes_no_call_is_killed_at_its_time_limit() {
    let sandbox = Sandbox::new();
    sandbox.config("[profiles.brief]\nmax_minutes = 0.01");
    for (id, flags) in [("flag", ["--max-minutes", "0.01"]), ("profile", ["--profile", "brief"])] {
        let run = output(&mut sandbox.around(&[&["run", "--session", id], &flags[..]].concat(), &["sleep", "600"]));
        assert_mentions(&run.exited(124).stderr, &["time_limit", "the limit is 0.6 s", "no process of it is left"]);
        assert_eq!(detections(&sandbox.session(id)), ["time_limit"]);
    }
    output(&mut sandbox.around(&["run", "--max-minutes", "10"], &["true"])).success();
    for bad in ["0", "-1", "nan", "5m"] {
        let run = output(&mut sandbox.around(&["run", "--max-minutes", bad], &["true"]));
        assert_mentions(&run.exited(2).stderr, &["minutes above 0"]);
    }
}

#[test]
fn the_meter_refuses_the_first_turn_too_many() {
    let steps = r#"
        model.steps = [{ tool = "web/fetch", arguments = { page = "{n}" }, times = 3 }]
        servers.web.tools.fetch = { text = "page {page}" }"#;
    for (cap, status, detected) in [("4", 0, &[][..]), ("3", 124, &["turn_cap"])] {
        let sandbox = Sandbox::new();
        let scenario = sandbox.scenario("job", steps);
        let api = sandbox.model_api(&scenario);
        output(&mut sandbox.around(&["run", "--session", "job", "--max-turns", cap], &scenario.agent())).exited(status);
        let session = sandbox.session("job");
        assert_eq!((api.requests().len().to_string(), detections(&session)), (cap.to_owned(), detected.to_vec()));
        assert_eq!([&session["iterations"], &session["turn_cap_enforced"]], [&json!(3), &json!(true)]);
    }
}

/// The command of a shell that passes for Claude Code in the conversation `talk`, and runs the script.
pub fn as_claude(sandbox: &Sandbox, script: &str) -> [String; 2] {
    let note = json!({"sessionId": "talk", "startedAt": chrono::Utc::now().timestamp_millis()});
    let enter = format!("mkdir -p ~/.claude/sessions; echo '{note}' >~/.claude/sessions/$$.json");
    let program = sandbox.work().join("claude");
    std::os::unix::fs::symlink("/bin/sh", &program).unwrap();
    [program, sandbox.write("work/host", format!("{enter}\n{script}\nexit"))].map(|path| path.display().to_string())
}

#[test]
fn a_transcript_trips_the_turn_cap() {
    let sandbox = Sandbox::new();
    let flags = ["run", "--session", "job", "--max-turns", "2", "--meter", "off"];
    let mut run = Guard::spawn(&mut sandbox.around(&flags, &as_claude(&sandbox, "sleep 600")));
    sandbox.session("job");
    let turns = ["a", "b", "c"].map(|id| turn(now() + 1, id, 1));
    claude(&sandbox, "talk", &turns[..2]);
    assert!(detections(&sandbox.session_when("job", "to take two turns", |row| row["turns"] == 2)).is_empty());
    claude(&sandbox, "talk", &turns);
    let stderr = run.finish().exited(124).stderr;
    assert_mentions(&stderr, &["took 3 model turns; the cap is 2", "--max-turns"]);
    assert!(!stderr.contains("cannot be counted"), "{stderr}");
}

#[test]
fn it_says_when_turns_cannot_be_counted() {
    let sandbox = Sandbox::new();
    for meter in ["off", "on"] {
        let flags = ["run", "--session", meter, "--max-turns", "5", "--meter", meter];
        let stderr = output(&mut sandbox.around(&flags, &["true"])).success().stderr;
        assert_eq!(stderr.matches("5 model turns is not being enforced, since turns cannot be counted").count(), 1);
    }
    assert_eq!(sandbox.session("off")["turn_cap_enforced"], false);

    sandbox.config("[profiles.interactive]\nmax_turns = 5");
    let mut agent = McpClient::spawn(&mut sandbox.around_script(&["wrap", "--session", "tap"], ANSWERING));
    agent.send_bytes(call_line(1, "read").as_bytes());
    wait_until("the tap's warning", || agent.child.stderr().contains("turns cannot be counted"));
}

#[test]
fn the_limits_can_be_extended() {
    let sandbox = Sandbox::new();
    let flags = ["run", "--session", "job", "--max-minutes", "30", "--max-turns", "4", "--burn-rate", "1"];
    let mut run = Guard::spawn(&mut sandbox.around(&flags, &["sleep", "600"]));
    sandbox.session("job");
    let extend = |flags: &[&str]| sandbox.run(&[&["extend", "job", "--yes"], flags].concat()).success().stdout;
    assert_mentions(&extend(&[]), &["to 50 tool calls, 8 model turns, 60 min, $2.00 a minute and $1.00"]);
    assert_mentions(
        &extend(&["--max-turns", "off", "--burn-rate", "5"]),
        &["to 50 tool calls, 60 min, $5.00 a minute"],
    );
    // The supervisor obeys the new limit, which the session is past at once.
    sandbox.run(&["extend", "job", "--yes", "--max-minutes", "0.0001"]);
    assert_mentions(&run.finish().exited(124).stderr, &["time_limit"]);
}

#[test]
fn a_call_is_not_hung_while_it_reports_progress() {
    let sandbox = Sandbox::new();
    sandbox.config("[profiles.interactive]\nhung_call_seconds = 3");
    let notice =
        json!({"jsonrpc": "2.0", "method": "notifications/progress", "params": {"progressToken": "b", "progress": 1}});
    let server = format!("read -r line; while echo '{notice}'; do sleep 0.05; done");
    let mut agent = McpClient::spawn(&mut sandbox.around_script(&["wrap", "--session", "s", "--name", "ci"], &server));
    for (tool, token) in [("build", "b"), ("stuck", "s")] {
        let params = json!({"name": tool, "_meta": {"progressToken": token}});
        agent.send(&json!({"jsonrpc": "2.0", "id": tool, "method": "tools/call", "params": params}));
    }
    let session = sandbox.session_when("s", "to have a hung call", |row| !detections(row).is_empty());
    assert_eq!((detections(&session), &session["detections"][0]["tool"]), (vec!["hung_call"], &json!("stuck")));
}

//! The limits on a session's time, model turns and pace of spending, and calls that take long.

use serde_json::json;

use crate::support::{Guard, McpClient, Sandbox, assert_mentions, detections, output};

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

//! The retry fits the fault, counts only once it works, and gets its brief where other users cannot read it.

use serde_json::json;

use super::retry_once_ended;
use crate::support::{Sandbox, StandIn, Terminal, assert_mentions, output, tool};

/// `EVERY` is what `lookup` answers each time.
const REPEATING: &str = r#"
model.steps = [{ tool = "crm/lookup", arguments = { customer = "c-4711" }, times = 20 }, { tool = "crm/chart" }]
servers.crm.tools.lookup = EVERY
servers.crm.tools.chart = { image = 8 }
"#;

#[test]
fn after_a_loop_or_a_storm_the_tool_is_blocked_and_the_brief_quotes_its_call() {
    for every in [r#"{ text = "try later" }"#, r#"{ error = "try later" }"#] {
        let sandbox = Sandbox::new();
        let scenario = sandbox.scenario("repeating", &REPEATING.replace("EVERY", every));
        let api = sandbox.model_api(&scenario);
        let run = output(&mut sandbox.around(&["run", "--session", "job"], &scenario.agent())).exited(124);
        assert_mentions(&run.stderr, &["`mcpops recover job --fit` retries it without crm/lookup"]);
        let released = sandbox.run(&["recover", "job", "--dry-run"]).success().stdout;
        assert_mentions(&released, &["fresh attempt without image tools", "may meet the same fault", "--fit"]);

        let mut console = Terminal::sized(&sandbox.command(&[]), 160, 50);
        console.wait_for("r restarts it without crm/lookup");
        console.send("r");
        console.wait_for("fresh attempt without crm/lookup");
        console.send("m");
        console.wait_for("fresh attempt with all its tools");

        let said = sandbox.run(&["recover", "job", "--fit", "--yes"]).success().stdout;
        assert_mentions(&said, &["Recovered job as job-retry1, without crm/lookup"]);
        assert_eq!(retry_once_ended(&sandbox)["exit_status"], 0);
        let last = api.requests().pop().unwrap()["body"].take();
        assert_mentions(&last["system"].to_string(), &["crm/lookup is blocked", "Its arguments: ", "each time: "]);
        assert_mentions(&last["system"].to_string(), &["c-4711", "try later"]);
        assert!(!last["tools"].to_string().contains("lookup"));
        assert_mentions(&last["messages"].to_string(), &["image/png"]);
    }
}

#[test]
fn after_a_billing_fault_no_retry_is_offered_until_it_is_cured() {
    let sandbox = Sandbox::new();
    let error = "model.error = { when = 'always', status = 400, message = 'Your credit balance is too low' }";
    let scenario = sandbox.scenario("unpaid", error);
    let _api = sandbox.model_api(&scenario);
    let run = output(&mut sandbox.around(&["run", "--session", "job"], &scenario.agent()));
    assert_mentions(&run.stderr, &["do not retry job until this is fixed"]);
    let refused = sandbox.run(&["recover", "job", "--fit", "--yes"]).exited(1);
    assert_mentions(&refused.stderr, &["billing", "--without nothing"]);
    assert_mentions(&sandbox.run(&["recover", "job", "--dry-run"]).success().stdout, &["unless this is fixed"]);

    let mut console = Terminal::sized(&sandbox.command(&[]), 160, 50);
    console.wait_for("Do not retry it until");
    console.send("r");
    console.wait_for("no retry is offered");
    console.send("ym");
    console.wait_for("fresh attempt with all its tools");
    assert_eq!(sandbox.sessions().len(), 1);
}

#[test]
fn a_retry_is_offered_once_the_drift_is_accepted() {
    let sandbox = Sandbox::new();
    let server = StandIn::new(&sandbox, "shop", &[tool("order", "id", json!({"type": "string"}))]);
    sandbox.config(&server.config(""));
    server.tapped("before", "unattended").child.finish();
    server.set_tools(&[tool("order", "id", json!({"type": "integer"}))]);
    let mut client = server.tapped("job", "unattended");
    assert_eq!(client.call("order", json!({"id": "a"}))["isError"], true);
    client.child.finish();
    let stopped = &sandbox.json(&["backtest"])["stopped"];
    assert_eq!((&stopped[0]["id"], &stopped[0]["kind"]), (&json!("job"), &json!("schema_drift")));

    assert_mentions(&sandbox.run(&["recover", "job", "--fit", "--yes"]).exited(1).stderr, &["schema drift"]);
    sandbox.run(&["preflight", "shop", "--accept", "--yes"]).success();
    assert_mentions(&sandbox.run(&["recover", "job", "--fit", "--yes"]).success().stdout, &["All your tools"]);
}

#[test]
fn a_retry_that_dies_before_it_works_leaves_the_recovery_unused() {
    for first in ["exit 1", "exec sleep 60"] {
        let sandbox = Sandbox::new();
        let retry = format!("[ -e mended ] || exit 7; {}; exit 0", super::WORK);
        let mut run =
            sandbox.supervise("job", &format!(r#"if [ "$MCPOPS_BRIEF" ]; then {retry}; fi; echo >up; {first}"#));
        sandbox.written("up");
        if first == "exit 1" {
            run.finish();
        }
        for _ in 0..2 {
            let said = sandbox.run(&["recover", "job", "--yes"]).exited(1).stdout;
            assert_mentions(&said, &["status 7 before its first call"]);
            assert!(!said.contains("Recovered"), "{said}");
            assert_eq!(sandbox.session("job")["recovered_as"], json!(null));
        }
        sandbox.write("work/mended", "");
        assert_mentions(&sandbox.run(&["recover", "job", "--yes"]).success().stdout, &["Recovered job as job-retry3"]);
        assert_mentions(&sandbox.run(&["recover", "job", "--yes"]).exited(1).stderr, &["already recovered"]);
    }
}

#[test]
fn a_retry_that_is_silent_is_not_called_recovered_and_is_given_back_when_it_dies_later() {
    let sandbox = Sandbox::new();
    sandbox.supervise("job", r#"[ "$MCPOPS_BRIEF" ] && echo $$ >retry && exec sleep 600"#).finish();
    let said = sandbox.run(&["recover", "job", "--yes"]).success().stdout;
    assert!(said.contains("Started job-retry1") && !said.contains("Recovered"), "{said}");
    sandbox.process_in("retry").signal(rustix::process::Signal::KILL);
    sandbox.session_when("job", "to get its recovery back", |job| job["recovered_as"].is_null());
}

#[test]
fn a_host_gets_its_brief_in_a_file_or_on_stdin() {
    let host = r#"#!/bin/sh
[ "$MCPOPS_BRIEF" ] || exit 1
echo "$@" >arguments
{ cat; for word; do case $word in *brief.txt) cat "$word";; esac; done; } >told"#;
    for command in ["./claude -p --append-system-prompt Own. task", "./codex exec task", "./gemini -p task"] {
        let (sandbox, words) = (Sandbox::new(), Vec::from_iter(command.split(' ')));
        // A child copies it, since a file that a thread of this process has open for writing cannot be run.
        output(sandbox.program(&["install", "-m755"]).arg(sandbox.write("host", host)).arg(words[0])).success();
        output(&mut sandbox.around(&["run", "--session", "job"], &words)).exited(1);
        sandbox.run(&["recover", "job", "--yes", "--task", "More input."]).success();
        retry_once_ended(&sandbox);
        assert!(!sandbox.written("arguments").contains("the only retry"), "{command}");
        assert_mentions(&sandbox.written("told"), &["the only retry", "More input."]);
    }
}

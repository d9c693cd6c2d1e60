//! Failures that no supervisor sees, or whose cause's incident is resolved, still page.

use rustix::process::Signal;
use serde_json::json;

use super::{incidents, run};
use crate::support::{Guard, McpClient, Sandbox, call_line, wait_until};

/// Starts a run of the job, and ends its supervisor and then its agent with KILL.
fn lose(sandbox: &Sandbox, job: &str) {
    let mut supervisor = sandbox.supervise(job, &format!("echo $$ >{job}.pid; exec sleep 60"));
    let agent = sandbox.process_in(&format!("{job}.pid"));
    supervisor.process().signal(Signal::KILL);
    supervisor.process().wait_gone();
    agent.signal(Signal::KILL);
    agent.wait_gone();
    supervisor.finish();
}

#[test]
fn watch_reports_a_lost_run_once_unless_the_job_has_succeeded_since() {
    let sandbox = Sandbox::new();
    lose(&sandbox, "cured");
    run(&sandbox, "cured", "true").success();
    assert_eq!(incidents(&sandbox, "job_failed"), ["resolved"], "the next run reports it, and then resolves it");

    let _healthy = sandbox.supervise("healthy", "exec sleep 60");
    let _watch = Guard::spawn(&mut sandbox.command(&["watch"]));
    lose(&sandbox, "nightly");
    wait_until("the incident", || incidents(&sandbox, "job_failed").len() > 1);
    run(&sandbox, "nightly", "false").exited(1);
    assert_eq!(incidents(&sandbox, "job_failed"), ["open", "resolved"]);
    assert_eq!(sandbox.session("nightly.1")["outcome"], json!(null));
    run(&sandbox, "nightly", "true").success();
    assert_eq!(incidents(&sandbox, "job_failed"), ["resolved"; 2]);
}

#[test]
fn a_lost_run_pages_nobody_while_its_supervisors_lock_is_held() {
    let sandbox = Sandbox::new();
    lose(&sandbox, "elsewhere");
    // A supervisor in another pid namespace looks like this.
    let mark = std::fs::File::open(sandbox.state().join("sessions/elsewhere/supervised")).unwrap();
    mark.lock().unwrap();
    let _watch = Guard::spawn(&mut sandbox.command(&["watch"]));
    lose(&sandbox, "probe");
    wait_until("the probe's incident", || !incidents(&sandbox, "job_failed").is_empty());
    assert_eq!(incidents(&sandbox, "job_failed"), ["open"]);
    drop(mark);
    wait_until("the second incident", || incidents(&sandbox, "job_failed") == ["open"; 2]);
}

#[test]
fn an_orchestrators_job_that_fails_pages_once_until_it_succeeds() {
    let server = r#"while read -r line; do id=${line#*\"id\":}
        echo "{\"jsonrpc\":\"2.0\",\"id\":${id%%,*},\"result\":{\"tools\":[]}}"; done"#;
    for (profile, expected) in [("unattended", 1), ("interactive", 0)] {
        let sandbox = Sandbox::new();
        let run = ["run", "--session", "nightly", "--profile", profile];
        let mut command = sandbox.around_script(&run, r#""$0" wrap --name crm -- sh -c "$1""#);
        let mut client = McpClient::spawn(command.arg(server));
        let mut end = |job: &str, outcome: &str| {
            client.request("tools/list", json!({"_meta": {"dev.mcpops/session": job, "dev.mcpops/outcome": outcome}}));
        };
        for (job, outcome) in [("a", "failed"), ("a", "failed"), ("b", "succeeded"), ("c", "stopped")] {
            end(job, outcome);
        }
        assert_eq!(incidents(&sandbox, "job_failed"), vec!["open"; expected]);
        end("a", "succeeded");
        assert_eq!(incidents(&sandbox, "job_failed"), vec!["resolved"; expected]);
    }
}

#[test]
fn a_failure_has_its_own_incident_if_that_of_its_cause_is_resolved() {
    let sandbox = Sandbox::new();
    let refusal = r#"{"jsonrpc":"2.0","id":1,"error":{"code":-32603,"message":"401 Unauthorized: invalid api key"}}"#;
    sandbox.write("work/server", format!("while read -r line; do echo '{refusal}'; done"));
    sandbox.write("work/call", call_line(1, "get"));
    let script = r#""$0" wrap --name shop -- sh server <call; echo >called; read -r go; exit 1"#;
    let mut failing = Guard::piped(&mut sandbox.around_script(&["run", "--session", "nightly"], script));
    sandbox.written("called");
    assert_eq!(incidents(&sandbox, "auth"), ["open"]);
    let cause = sandbox.json(&["incidents"])[0]["id"].as_str().unwrap().to_owned();
    sandbox.run(&["incidents", "resolve", &cause, "--yes"]).success();
    failing.finish().exited(1);
    assert_eq!(incidents(&sandbox, "job_failed"), ["open"]);
    run(&sandbox, "nightly", "true").success();
    assert_eq!(incidents(&sandbox, "job_failed"), ["resolved"]);
}

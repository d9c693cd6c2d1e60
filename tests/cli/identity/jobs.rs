//! Many named jobs on one tap: each is live and can be stopped, whatever the limit on open files.

use serde_json::{Value, json};

use super::host::Host;
use crate::support::{
    Endpoint, Guard, MCPOPS, McpClient, Sandbox, Terminal, assert_mentions, call_line, output, wait_for, wait_until,
};

/// Answers `fast` at once. It answers the calls with ids 1 to `$1` only when it is sent `finish`.
const SERVER: &str = r#"reply() { sed 's/.*/{"jsonrpc":"2.0","id":&,"result":{"content":[]}}/'; }
    while read -r line; do case $line in
        *'"fast"'*) id=${line#*\"id\":}; echo "{\"jsonrpc\":\"2.0\",\"id\":${id%%,*},\"result\":{\"content\":[]}}";;
        *finish*) seq "$1" | reply;;
    esac; done"#;

/// Runs the words after it with at most this many open files.
fn limited(files: &str) -> [&str; 4] {
    ["sh", "-c", r#"ulimit -n "$0" && exec "$@""#, files]
}

fn mcpops(sandbox: &Sandbox, args: &[&str]) -> std::process::Command {
    sandbox.program(&[&limited("1024")[..], &[MCPOPS], args].concat())
}

fn wrap(sandbox: &Sandbox, jobs: usize) -> McpClient {
    let args = ["wrap", "--session", "tap", "--tenant", "acme", "--", "sh", "-c", SERVER, "sh", &jobs.to_string()];
    McpClient::spawn(&mut mcpops(sandbox, &args))
}

fn params(tool: &str, job: usize) -> Value {
    json!({"name": tool, "arguments": {}, "_meta": {"dev.mcpops/session": format!("job-{job}")}})
}

fn call(tap: &mut McpClient, job: usize) -> String {
    tap.request("tools/call", params("fast", job)).to_string()
}

fn live_jobs(sandbox: &Sandbox, state: &str) -> Vec<Value> {
    let listing = output(&mut mcpops(sandbox, &["sessions", "--json"])).success().stdout;
    let rows: Vec<Value> = serde_json::from_str(&listing).unwrap();
    rows.into_iter().filter(|row| row["id"].as_str().unwrap().starts_with("job-") && row["state"] == state).collect()
}

#[test]
fn every_one_of_300_jobs_is_reached_by_a_hold_a_kill_and_a_purges_check() {
    let sandbox = Sandbox::new();
    let mut tap = wrap(&sandbox, 0);
    (0..300).for_each(|job| assert!(!call(&mut tap, job).contains("refused")));
    assert_eq!(live_jobs(&sandbox, "running").len(), 300);
    let purge = sandbox.run(&["purge", "acme", "--dry-run"]);
    assert_mentions(&(purge.stdout + &purge.stderr), &["session job-0 is live", "session job-299 is live"]);

    sandbox.run(&["kill", "job-5", "--yes"]).success();
    assert_mentions(&call(&mut tap, 5), &["killed"]);
    sandbox.run(&["hold", "--tenant", "acme", "--yes"]).success();
    assert_eq!(live_jobs(&sandbox, "held").len(), 299);
    sandbox.run(&["kill", "--tenant", "acme", "--yes"]).success();
    (0..300).for_each(|job| assert_mentions(&call(&mut tap, job), &["killed"]));
}

pub fn jobs_in_flight_at_once(jobs: usize) {
    let sandbox = Sandbox::new();
    let mut tap = wrap(&sandbox, jobs);
    for job in 1..=jobs {
        tap.send(&json!({"jsonrpc": "2.0", "id": job, "method": "tools/call", "params": params("slow", job)}));
    }
    wait_until("the last job", || sandbox.state().join(format!("sessions/job-{jobs}/content")).exists());
    sandbox.run(&["kill", "job-1", &format!("--reason={jobs} in flight"), "--yes"]).success();
    tap.send(&json!({"jsonrpc": "2.0", "id": 0, "method": "tools/call", "params": params("fast", 1)}));
    assert_mentions(&tap.receive().to_string(), &["killed"]);
    tap.send(&json!({"jsonrpc": "2.0", "method": "finish"}));
    (0..jobs).for_each(|_| assert!(tap.receive()["result"].is_object()));

    let running = live_jobs(&sandbox, "running");
    assert!(running.len() == jobs - 1 && running.iter().all(|row| row["iterations"] == 1), "{}", running.len());
    let console = Terminal::sized(&mcpops(&sandbox, &[]), 200, 50);
    assert!(!console.wait_for("job-").contains("cannot"));
    drop(console);

    let mut kill = Guard::spawn(&mut mcpops(&sandbox, &["kill", "--tenant", "acme", "--yes"]));
    // A debug build on a busy machine needs longer for all of them than one wait allows.
    let audited = || sandbox.state().join("audit.jsonl").metadata().map_or(0, |log| log.len());
    while kill.try_wait().unwrap().is_none() {
        let before = audited();
        wait_until("the kill to go on", || audited() > before || kill.try_wait().unwrap().is_some());
    }
    kill.finish().success();
    (1..=jobs).for_each(|job| assert_mentions(&call(&mut tap, job), &["killed"]));
    assert_eq!((live_jobs(&sandbox, "killed").len(), tap.child.stderr()), (jobs, String::new()));
}

#[test]
fn six_hundred_jobs_in_flight_fit_in_1024_descriptors() {
    jobs_in_flight_at_once(600);
}

#[test]
fn a_kill_and_a_hold_outlast_the_idle_gap_at_a_tap_and_at_the_meter() {
    let sandbox = Sandbox::new();
    sandbox.config("profiles.unattended.idle_seconds = 2");
    let _api = sandbox.model_api(&sandbox.scenario("model", ""));
    let mut host = Host::under(&sandbox, &super::RUN, "orchestrator");
    let mut tap = host.tap("");
    for (job, action) in [("held", "hold"), ("killed", "kill")] {
        tap.call_for(job).unwrap();
        sandbox.run(&[action, job, "--yes"]).success();
    }
    tap.call_for("later").unwrap();
    wait_until("the idle jobs to end", || {
        ["killed", "later"].iter().all(|job| !sandbox.state().join("live").join(job).exists())
    });

    assert_eq!(sandbox.session("killed")["live"], false);
    assert_mentions(&host.ask_model("killed"), &["400 Bad Request", "killed"]);
    assert_mentions(&tap.call_for("killed").unwrap_err(), &["killed"]);
    assert_eq!(sandbox.session("held")["state"], "held");
    std::thread::scope(|scope| {
        scope.spawn(|| tap.call_for("held").unwrap());
        let journal = sandbox.state().join("sessions/held/journal.jsonl");
        wait_until("the call to wait", || std::fs::read_to_string(&journal).unwrap().matches("{\"call\":").count() > 1);
        assert_eq!(sandbox.session("held")["iterations"], 1);
        sandbox.run(&["release", "held", "--yes"]).success();
    });
}

#[test]
fn an_idle_job_can_be_killed_or_held_while_its_tap_runs() {
    let sandbox = Sandbox::new();
    sandbox.config("profiles.interactive.idle_seconds = 1");
    let mut host = Host::start(&sandbox, "orchestrator");
    let mut tap = host.tap("");
    let is_listed = |job: &str| sandbox.state().join("live").join(job).exists();
    for job in ["held", "killed"] {
        tap.call_for(job).unwrap();
    }
    wait_until("both jobs to end", || !is_listed("held") && !is_listed("killed"));
    sandbox.run(&["hold", "held", "--yes"]).success();
    assert_mentions(&sandbox.run(&["kill", "killed", "--yes"]).success().stdout, &["no process of its own"]);
    tap.call_for("later").unwrap();
    wait_until("another idle gap to pass", || !is_listed("later"));

    assert_mentions(&tap.call_for("killed").unwrap_err(), &["killed"]);
    assert!(is_listed("held") && sandbox.session("held")["state"] == "held");
    sandbox.run(&["release", "held", "--yes"]).success();
    tap.call_for("held").unwrap();
}

#[test]
fn an_unfinished_task_keeps_its_job_live() {
    let sandbox = Sandbox::new();
    sandbox.config("profiles.interactive.idle_seconds = 1");
    let server = r#"read -r _; echo '{"jsonrpc":"2.0","id":1,"result":{"task":{"taskId":"k","status":"working"}}}'
        read -r _; echo '{"jsonrpc":"2.0","id":2,"result":{"content":[]}}'; cat >/dev/null"#;
    let mut tap = McpClient::spawn(&mut sandbox.around_script(&["wrap", "--session", "tap"], server));
    for job in ["busy", "idle"] {
        tap.request("tools/call", json!({"name": "export", "task": {}, "_meta": {"dev.mcpops/session": job}}));
    }
    wait_until("the later job to end", || !sandbox.state().join("live/idle").exists());
    assert_eq!(sandbox.session("busy")["live"], true);
    assert_mentions(&sandbox.run(&["hold", "tap", "--yes"]).success().stdout, &["serves named jobs too"]);
}

#[test]
fn a_killed_conversation_on_a_shared_tap_outlasts_the_idle_gap() {
    let sandbox = Sandbox::new();
    sandbox.config("profiles.interactive.idle_seconds = 2");
    let mut daemon = Host::start(&sandbox, "codex app-server");
    let mut tap = daemon.tap("");
    tap.call_with(&super::codex_meta("first", "first")).unwrap();
    tap.call_with(&super::codex_meta("second", "second")).unwrap();
    sandbox.run(&["kill", "second", "--yes"]).success();
    wait_until("it to end", || !sandbox.state().join("live/second").exists());
    assert_mentions(&tap.call_with(&super::codex_meta("second", "second")).unwrap_err(), &["killed"]);
}

#[test]
fn the_meter_serves_more_jobs_at_once_than_it_has_descriptors() {
    let sandbox = Sandbox::new();
    let _api = sandbox.model_api(&sandbox.scenario("model", ""));
    let host = &Host::under(&sandbox, &[&limited("128")[..], &super::RUN].concat(), "orchestrator");
    let ask_all = |answer: fn(usize) -> &'static str| {
        std::thread::scope(|scope| {
            for job in 0..120 {
                scope.spawn(move || assert_mentions(&host.ask_model(&format!("job-{job}")), &[answer(job)]));
            }
        })
    };
    ask_all(|_| "200 OK");
    sandbox.run(&["kill", "job-0", "--yes"]).success();
    ask_all(|job| if job == 0 { "killed" } else { "200 OK" });
    wait_until("two turns each", || live_jobs(&sandbox, "running").iter().filter(|it| it["turns"] == 2).count() == 119);
}

#[test]
fn the_proxy_keeps_more_jobs_live_than_it_has_descriptors() {
    let (sandbox, server) = (Sandbox::new(), Endpoint::new());
    let upstream = format!("{}/mcp", server.url);
    let args = [MCPOPS, "proxy", "--name", "crm", "--tenant", "acme", "--listen", "0", "--upstream", &upstream];
    let process = Guard::spawn(&mut sandbox.program(&[&limited("256")[..], &args].concat()));
    let url =
        wait_for("its address", || Some(process.stderr().split_once("listening on ")?.1.split(' ').next()?.to_owned()));
    let proxy = crate::support::Proxy { url, process };
    let post = |job: usize| proxy.post(&[&format!("Mcpops-Session: job-{job}")], &call_line(1, "read"));
    for job in 0..260 {
        let mut client = post(job);
        server.serve(200, &["Content-Type: application/json"], r#"{"jsonrpc":"2.0","id":1,"result":{"content":[]}}"#);
        assert_eq!(client.receive().status(), 200);
    }
    sandbox.run(&["kill", "--tenant", "acme", "--yes"]).success();
    (0..260).for_each(|job| assert_mentions(&post(job).receive().json().to_string(), &["killed"]));
}

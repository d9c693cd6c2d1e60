//! The metrics of `watch`, and what `--fleet` does with no server.

use serde_json::json;

use crate::meter::rig::Sidecar;
use crate::support::{ANSWERING, Guard, McpClient, Sandbox, assert_mentions, call_line, scrape, wait_for};

pub const JOB_AND_BUDGET: &str = "[jobs.nightly]\nexpect_every = '25h'\n\
                                  [[budgets]]\nname = 'daily'\nper = 'tenant'\nwindow = 'day'\nmax_cost_usd = 0.5";

fn call_once(sandbox: &Sandbox, server: &str, session: &str) -> McpClient {
    let flags = ["wrap", "--name", server, "--session", session, "--tenant", "acme"];
    let mut agent = McpClient::spawn(&mut sandbox.around_script(&flags, ANSWERING));
    agent.send_bytes(call_line(1, "fetch").as_bytes());
    agent.receive();
    agent
}

#[track_caller]
fn metrics_with(watch: &Guard, line: &str) -> String {
    wait_for(line, || Some(scrape(watch)).filter(|text| text.contains(line)))
}

#[test]
fn counters_start_with_watch_never_fall_and_name_no_session() {
    let sandbox = Sandbox::new();
    sandbox.config("[metrics]\nlisten = '127.0.0.1:0'");
    let _earlier = call_once(&sandbox, "shop", "earlier");
    let watch = Guard::spawn(&mut sandbox.command(&["watch"]));
    let first = metrics_with(&watch, "mcpops_sessions{state=\"running\",coverage=\"tapped\"} 1");
    assert_mentions(&first, &["mcpops_tool_calls_total 0", "mcpops_sessions_without_cost 1"]);
    assert!(!first.contains("\nmcpops_burn_dollars"), "an unknown cost is shown: {first}");

    let mut later = call_once(&sandbox, "shop", "later");
    sandbox.run(&["kill", "later", "--yes"]).success();
    metrics_with(&watch, "mcpops_kills_total{by=\"operator\"} 1");
    later.child.finish();
    std::fs::remove_dir_all(sandbox.state().join("sessions/later")).unwrap();
    let _last = call_once(&sandbox, "shop", "last");
    let last = metrics_with(&watch, "mcpops_server_calls_total{server=\"shop\"} 2");
    assert_mentions(&last, &["mcpops_tool_calls_total 2"]);
    assert!(!["earlier", "later", "acme"].iter().any(|name| last.contains(name)), "{last}");
}

#[test]
fn every_counter_is_first_shown_at_zero() {
    let sandbox = Sandbox::new();
    sandbox.config("[servers.crm]");
    let watch = Guard::spawn(&mut sandbox.command(&["watch", "--metrics", "127.0.0.1:0"]));
    let first = metrics_with(&watch, "mcpops_server_errors_total{server=\"crm\"} 0");
    assert_mentions(&first, &["tokens_total{kind=\"output\"} 0", "job_runs_total{outcome=\"failed\"} 0"]);
    let _agent = call_once(&sandbox, "shop", "job");
    let series = "mcpops_server_calls_total{server=\"shop\"}";
    assert_mentions(&metrics_with(&watch, series), &[&format!("{series} 0")]);
    metrics_with(&watch, &format!("{series} 1"));
}

#[test]
fn a_run_that_was_idle_since_before_watch_counts_when_it_is_killed() {
    let sandbox = Sandbox::new();
    let mut run = sandbox.supervise("job", "echo >started; exec sleep 600");
    sandbox.written("started");
    let watch = Guard::spawn(&mut sandbox.command(&["watch", "--metrics", "127.0.0.1:0"]));
    metrics_with(&watch, "mcpops_sessions{state=\"running\",coverage=\"supervised\"} 1");
    sandbox.run(&["kill", "job", "--yes"]).success();
    run.finish();
    let metrics = metrics_with(&watch, "mcpops_job_runs_total{outcome=\"stopped\"} 1");
    assert_mentions(&metrics, &["mcpops_kills_total{by=\"operator\"} 1"]);
}

#[test]
fn only_jobs_of_the_config_are_named() {
    let sandbox = Sandbox::new();
    sandbox.config("[jobs.nightly]\nexpect_every = '25h'");
    let watch = Guard::spawn(&mut sandbox.command(&["watch", "--metrics", "127.0.0.1:0"]));
    metrics_with(&watch, "mcpops_job_overdue{name=\"nightly\"} 0");
    sandbox.run(&["run", "--session", "nightly", "--", "true"]).success();
    for job in ["nightly", "adhoc"] {
        sandbox.run(&["run", "--session", job, "--", "false"]).exited(1);
    }
    metrics_with(&watch, "mcpops_jobs{status=\"failed\"} 2");
    let metrics = metrics_with(&watch, "mcpops_job_runs_total{outcome=\"failed\"} 2");
    let parts =
        ["{outcome=\"succeeded\"} 1", "job_failing{name=\"nightly\"} 1", "timestamp_seconds{name=\"nightly\"} 1"];
    assert_mentions(&metrics, &parts);
    assert!(!metrics.contains("adhoc"), "{metrics}");
}

#[test]
fn a_budget_shows_its_most_used_account_and_names_no_tenant() {
    let meter = Sidecar::with(&[], |sandbox| _ = sandbox.config(JOB_AND_BUDGET));
    let watch = Guard::spawn(&mut meter.sandbox.command(&["watch", "--metrics", "127.0.0.1:0"]));
    for (tenant, input) in [("hooli", 2_000), ("acme", 90_000)] {
        let names = [format!("Mcpops-Session: for-{tenant}"), format!("Mcpops-Tenant: {tenant}")];
        let mut client = meter.ask("POST /v1/messages", &[&names[0], &names[1]], "{}");
        let reply =
            json!({"id": tenant, "model": "claude-opus-5", "usage": {"input_tokens": input, "output_tokens": 0}});
        meter.provider.serve(200, &[], reply.to_string());
        client.receive();
    }
    let metrics = metrics_with(&watch, "mcpops_budget_spent_dollars{budget=\"daily\"} 0.45");
    let accounts =
        ["ok\"} 1", "near\"} 1", "spent\"} 0"].map(|end| format!("accounts{{budget=\"daily\",state=\"{end}"));
    assert_mentions(&metrics, &[&accounts[0], &accounts[1], &accounts[2], "limit_dollars{budget=\"daily\"} 0.5"]);
    assert!(!metrics.contains("acme") && !metrics.contains("hooli"), "{metrics}");
}

#[test]
fn servers_past_the_limit_share_one_label() {
    let sandbox = Sandbox::new();
    sandbox.config(&(0..60).map(|number| format!("[servers.s{number}]\n")).collect::<String>());
    let watch = Guard::spawn(&mut sandbox.command(&["watch", "--metrics", "127.0.0.1:0"]));
    assert_eq!(metrics_with(&watch, "server=\"(other)\"").matches("server_failing{").count(), 51);
}

#[test]
fn a_missing_or_unsafe_fleet_is_refused_and_stops_no_agent() {
    let sandbox = Sandbox::new();
    assert_mentions(&sandbox.run(&["sessions", "--fleet"]).exited(2).stderr, &["names no fleet", "[fleet]"]);
    assert_mentions(&sandbox.run(&["--fleet", "install"]).exited(2).stderr, &["drop --fleet"]);
    sandbox.config("[fleet]\nurl = 'nats://nats.invalid'\nmachine = 'worker-1'");
    for command in [&["watch"][..], &["--fleet", "sessions"]] {
        assert_mentions(&sandbox.run(command).exited(2).stderr, &["beyond loopback", "allow_insecure"]);
    }
    let _agent = call_once(&sandbox, "shop", "job");
    assert_eq!(sandbox.session("job")["machine"], "worker-1");
}

//! The metrics of `watch`, and what `--fleet` does with no server.

use crate::support::{ANSWERING, Guard, McpClient, Sandbox, assert_mentions, call_line, scrape, wait_for};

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

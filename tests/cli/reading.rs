//! `sessions`, `tail`, `incidents` and `audit`, as tables and as JSON.

use serde_json::json;

use crate::support::{ANSWERING, Guard, McpClient, Sandbox, StandIn, assert_mentions, call_line, output, wait_until};

#[test]
fn with_nothing_to_show_they_say_where_they_looked_and_create_nothing() {
    let sandbox = Sandbox::new();
    for command in ["sessions", "incidents", "audit"] {
        assert_eq!(sandbox.json(&[command]), json!([]));
    }
    for command in [&["sessions"][..], &["incidents"], &["audit"], &["tail", "--no-follow"]] {
        let said = sandbox.run(command).success();
        assert_eq!(said.stdout, "");
        assert_mentions(&said.stderr, &[sandbox.state().to_str().unwrap()]);
    }
    assert!(!sandbox.state().exists());
}

#[test]
fn a_declined_probe_is_no_error_in_json() {
    let sandbox = Sandbox::new();
    let server = StandIn::new(&sandbox, "shop", &[]);
    let mut agent = server.tapped("s", "interactive");
    for method in ["server/discover", "prompts/list"] {
        agent.request(method, json!({}));
    }
    let printed = sandbox.run(&["tail", "s", "--no-follow", "--json"]).success().stdout;
    let outcome = |line: &str| {
        let entry: serde_json::Value = serde_json::from_str(line).unwrap();
        json!([entry["outcome"], entry["error_class"]])
    };
    assert_eq!(
        json!(printed.lines().skip(2).map(outcome).collect::<Vec<_>>()),
        json!([["declined", null], ["error", "other"]])
    );
}

#[test]
fn sessions_lists_the_live_ones_unless_asked_for_all() {
    let sandbox = Sandbox::new();
    sandbox.supervise("over", "true").finish().success();
    let _live = Guard::spawn(&mut sandbox.around(&["run", "--session", "busy", "--tenant", "acme"], &["sleep", "60"]));
    sandbox.session("busy");
    let live = sandbox.json(&["sessions"]);
    assert_eq!(live.as_array().unwrap().len(), 1);
    let expected = json!({
        "id": "busy", "tenant": "acme", "state": "running", "coverage": "supervised", "recovery_of": null,
        "iterations": 0, "max_iterations": 25, "max_cost_usd": 0.5, "errors_in_window": 0, "detections": [],
    });
    for (key, value) in expected.as_object().unwrap() {
        assert_eq!(live[0].get(key), Some(value), "{key}");
    }
    assert!(["machine", "turns", "tokens", "cost_usd"].iter().all(|key| live[0].get(key).is_some()));
    assert!(!sandbox.run(&["sessions"]).success().stdout.contains("over"));
    assert_mentions(
        &sandbox.run(&["sessions", "--all"]).success().stdout,
        &["SESSION", "busy", "acme", "0/25", "over"],
    );
}

#[test]
fn tail_follows_a_session_to_its_end_and_prints_each_call_once() {
    let sandbox = Sandbox::new();
    sandbox.write("work/server", ANSWERING);
    let mut client =
        McpClient::spawn(&mut sandbox.around_script(&["run", "--session", "job"], r#""$0" wrap -- sh server"#));
    client.call("earlier", json!({}));
    let mut named = Guard::spawn(&mut sandbox.command(&["tail", "job"]));
    let every = Guard::spawn(&mut sandbox.command(&["tail"]));
    wait_until("the past", || named.stdout().contains("earlier") && every.stdout().contains("earlier"));
    client.send_bytes(call_line(1, "later").as_bytes());
    wait_until("the present", || named.stdout().contains("later") && every.stdout().contains("later"));
    client.child.finish().success();
    let printed = named.finish().success().stdout;
    assert_eq!(["earlier", "later"].map(|tool| printed.matches(tool).count()), [1, 1]);
}

#[test]
fn incidents_include_the_files_of_other_folders() {
    let sandbox = Sandbox::new();
    sandbox.config("incident_dirs = ['~/ops']");
    let text = "\u{feff}---\r\nid: INC-7\r\ntitle: Export stalled\r\ntime: 2026-03-01T10:00:00Z\r\nseverity: High\r\nstatus: Open\r\n---\r\nBody\r\n";
    let path = sandbox.write("home/ops/stalled.md", text);
    let incident = sandbox.json(&["incidents"])[0].take();
    let fields = ["id", "title", "severity", "status", "path"].map(|field| &incident[field]);
    assert_eq!(fields, ["INC-7", "Export stalled", "high", "open", path.to_str().unwrap()]);
    assert!(incident["time"].as_str().unwrap().starts_with("2026-03-01T10:00:00"));
    assert_mentions(&sandbox.run(&["incidents"]).success().stdout, &["INC-7", "Export stalled"]);
}

#[test]
fn a_reader_that_has_gone_is_no_failure() {
    let sandbox = Sandbox::new();
    sandbox.supervise("job", "true").finish().success();
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    assert!(sandbox.command(&["sessions", "--all"]).stdout(writer).status().unwrap().success());
    output(&mut sandbox.script(r#""$0" sessions --all >/dev/full"#)).exited(1);
}

#[test]
fn a_huge_cell_is_cut_and_widens_no_other_row() {
    let sandbox = Sandbox::new();
    let ids = ["h".repeat(1 << 20), format!("{}x", "folder/".repeat(40)), "short".to_owned()];
    let records = ids.iter().map(|id| json!({"id": id, "title": "é".repeat(5_000), "status": "open"}));
    sandbox.write(sandbox.state().join("incidents/all.json"), json!(Vec::from_iter(records)).to_string());
    let table = sandbox.run(&["incidents"]).success().stdout;
    assert!(table.len() < 6_000, "{} bytes", table.len());
    assert_mentions(&table, &["h…", &ids[1], "short  é", "é…"]);
    let listed = sandbox.json(&["incidents"]);
    assert!(ids.iter().all(|id| listed.as_array().unwrap().iter().any(|incident| incident["id"] == *id)));
}

#[test]
fn a_command_logs_its_state_directory_config_and_backend() {
    let sandbox = Sandbox::new();
    let config = sandbox.config("");
    sandbox.set_env("MCPOPS_LOG", "debug");
    for command in ["sessions", "audit", "servers"] {
        let log = sandbox.run(&[command]).success().stderr;
        for part in [sandbox.state().to_str().unwrap(), config.to_str().unwrap(), "using the local backend"] {
            assert!(log.lines().any(|line| line.contains("DEBUG") && line.contains(part)), "no {part} in {log}");
        }
    }
}

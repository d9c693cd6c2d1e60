//! How a wrapped server ends, and that nothing of it is left.

use rustix::process::Signal;
use serde_json::json;

use crate::support::{ANSWERING, Guard, McpClient, Sandbox, Terminal, assert_mentions, call_line, output, wait_until};

/// A launcher whose grandchild ignores TERM.
const STUBBORN: &str = r#"sh -c 'trap "" TERM; echo $$ >child; exec sleep 60' & wait"#;

fn wrapped(sandbox: &Sandbox, server: &str) -> McpClient {
    McpClient::spawn(&mut sandbox.around_script(&["wrap", "--session", "s", "--name", "files"], server))
}

#[test]
fn the_servers_status_and_stderr_are_passed_on() {
    for (server, status) in [("echo oh >&2; exit 7", 7), ("echo oh >&2; kill -KILL $$", 137)] {
        let sandbox = Sandbox::new();
        let ended = output(&mut sandbox.around_script(&["wrap", "--session", "s"], server)).exited(status);
        assert_eq!([ended.stdout, ended.stderr], ["", "oh\n"]);
        assert_eq!(sandbox.traffic_named("s", "stderr")[0]["response"], "oh\n");
    }
}

#[test]
fn replies_that_are_owed_outlive_the_clients_input() {
    let sandbox = Sandbox::new();
    let server =
        r#"cat >/dev/null; for id in 1 2 3; do sleep 0.2; echo "{\"jsonrpc\":\"2.0\",\"id\":$id,\"result\":{}}"; done"#;
    let mut client = wrapped(&sandbox, server);
    (1..=3).for_each(|id| client.send_bytes(call_line(id, "read").as_bytes()));
    client.child.finish().success();
    assert_eq!([(); 3].map(|()| client.receive()["id"].take()), [1, 2, 3]);
}

#[test]
fn a_servers_last_reply_is_relayed_however_late_the_tap_reads_it() {
    const REPLY: &str = r#"{"jsonrpc":"2.0","id":1,"result":{"content":[]}}"#;
    // The daemon keeps the server's output open, so the tap never reads its end.
    let daemon = "setsid sh -c 'echo $$ >daemon; exec sleep 60' & until [ -s daemon ]; do sleep 0.01; done";
    for (before, ending, status) in [(":", "\n", 0), (":", "\n", 3), (":", "", 0), (daemon, "\n", 0)] {
        let sandbox = Sandbox::new();
        // This is five times as long as a tap waits for a silent output.
        sandbox.set_env("MCPOPS_RELAY_DELAY_MS", "1500");
        let server = format!("{before}; read -r call; printf '{REPLY}{ending}'; exit {status}");
        let mut tap = sandbox.around_script(&["wrap", "--session", "s"], &server);
        let call = std::fs::File::open(sandbox.write("call", call_line(1, "read"))).unwrap();
        let ended = output(tap.stdin(call));
        if before == daemon {
            sandbox.process_in("daemon").signal(Signal::KILL);
        }
        assert_eq!(ended.exited(status).stdout, format!("{REPLY}{ending}"));
        assert_eq!(sandbox.traffic_named("s", "read")[0]["outcome"], "ok");
    }
}

#[test]
fn calls_pending_at_an_exit_are_answered_and_reported() {
    for status in [0, 3] {
        let sandbox = Sandbox::new();
        let mut client = wrapped(&sandbox, &format!("read -r a; read -r b; exit {status}"));
        client.send_bytes((call_line(0, "read") + &call_line("\"b\"", "read")).as_bytes());
        for id in [json!(0), json!("b")] {
            let answer = client.receive();
            assert_eq!(answer["id"], id);
            assert_mentions(&answer["error"]["message"].to_string(), &["files", &format!("status {status}")]);
        }
        assert_mentions(&client.child.finish().exited(status).stderr, &["2 calls pending"]);
        assert_eq!(sandbox.traffic_named("s", "read")[0]["outcome"], "lost");
    }
}

#[test]
fn a_server_that_outstays_its_client_is_ended_with_its_group() {
    let sandbox = Sandbox::new();
    let mut client = wrapped(&sandbox, STUBBORN);
    let child = sandbox.process_in("child");
    client.child.finish();
    assert!(!child.is_alive());
}

#[test]
fn term_reaches_the_whole_group_and_then_becomes_kill() {
    let sandbox = Sandbox::new();
    let mut client = wrapped(&sandbox, STUBBORN);
    let child = sandbox.process_in("child");
    client.child.process().signal(Signal::TERM);
    client.child.process().wait_gone();
    client.child.finish().exited(143);
    assert!(!child.is_alive());
}

#[test]
fn the_server_dies_with_a_killed_tap() {
    let sandbox = Sandbox::new();
    let client = wrapped(&sandbox, "echo $$ >server; exec sleep 600");
    let server = sandbox.process_in("server");
    client.child.process().signal(Signal::KILL);
    server.wait_gone();
}

#[test]
fn the_tap_leaves_when_its_host_is_killed_though_its_input_stays_open() {
    let sandbox = Sandbox::new();
    // A copy of the shell under another name is taken for a host, and not for a launcher.
    let host = r#"ln -s /bin/sh host; exec ./host -c '"$0" wrap --session s -- sh server; exit' "$0""#;
    sandbox.write("work/server", "echo $$ >pid; exec sleep 600");
    let host = Guard::piped(&mut sandbox.script(host));
    sandbox.process_in("pid");
    let tree = host.process().tree();
    host.process().signal(Signal::KILL);
    tree.into_iter().for_each(|process| process.wait_gone());
}

#[test]
fn an_orphan_that_holds_the_output_open_does_not_hold_the_tap() {
    let sandbox = Sandbox::new();
    let mut client = wrapped(&sandbox, "sleep 600 & echo $! >orphan; read -r go; exit 4");
    let orphan = sandbox.process_in("orphan");
    client.send_bytes(b"\n");
    client.child.process().wait_gone();
    client.child.finish().exited(4);
    assert!(!orphan.is_alive());
}

#[test]
fn a_client_that_stops_reading_does_not_keep_the_tap_from_ending() {
    let sandbox = Sandbox::new();
    let mut tap = Guard::piped(&mut sandbox.around_script(&["wrap", "--session", "s"], "echo $$ >server; exec yes"));
    let server = sandbox.process_in("server");
    tap.process().signal(Signal::TERM);
    tap.finish().exited(143);
    assert!(!server.is_alive());
}

#[test]
fn a_servers_stderr_cannot_draw_on_a_terminal() {
    let sandbox = Sandbox::new();
    let server = r"printf 'before\n\033[2J\033[?25lafter\n' >&2";
    let mut terminal = Terminal::spawn(&sandbox.around_script(&["wrap", "--session", "s"], server));
    assert_eq!(terminal.wait_exit(), 0);
    assert_mentions(&terminal.screen(), &["before", "after"]);
    assert!(terminal.is_restored());
}

#[test]
fn on_a_terminal_a_start_script_may_run_an_interactive_shell() {
    for first in ["PATH=$(bash --norc -ic 'echo $PATH')", "sh -ic true </dev/null", "stty sane </dev/tty"] {
        let sandbox = Sandbox::new();
        let server = format!("{first}; {ANSWERING}");
        let mut terminal = Terminal::sized(&sandbox.around_script(&["wrap", "--session", "s"], &server), 200, 24);
        terminal.send(&call_line(1, "read"));
        terminal.wait_for(r#""result""#);
        terminal.send("\x04");
        assert_eq!(terminal.wait_exit(), 0);
    }
}

#[test]
fn a_stopped_server_is_named_until_it_goes_on() {
    for launcher in ["exec sh server", "sh server; exit"] {
        let sandbox = Sandbox::new();
        sandbox.write("work/server", format!("echo $$ >pid; kill -STOP $$; {ANSWERING}"));
        let mut client = wrapped(&sandbox, launcher);
        client.send_bytes(call_line(1, "read").as_bytes());
        let server = sandbox.process_in("pid");
        let named = format!("sh (pid {}) of server files is stopped", server.pid);
        wait_until("the warning", || client.child.stderr().contains(&named));
        let session = sandbox.session_when("s", "to show it", |session| session["detections"][0]["active"] == true);
        assert_mentions(&session["detections"][0].to_string(), &["server_stopped", &named]);

        server.signal(Signal::CONT);
        assert_eq!(client.receive()["id"], 1);
        sandbox.session_when("s", "to be well", |session| session["detections"][0]["active"] == false);
    }
}

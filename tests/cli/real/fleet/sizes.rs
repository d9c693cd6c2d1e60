//! Values and messages that are larger than the server's `max_payload`.

use super::{IDLE, tap};
use crate::support::{ANSWERING, McpClient, Nats, assert_mentions, call_line, wait_until};

fn nats_with_max_payload(bytes: usize) -> Nats {
    Nats::with(|_| format!("jetstream {{}}\nmax_payload: {bytes}"))
}

#[test]
#[ignore = "needs nats-server"]
fn a_session_with_many_tools_is_listed_and_so_are_its_neighbours() {
    for max_payload in [16_384, 2_048] {
        let nats = nats_with_max_payload(max_payload);
        let (machine, person) = (nats.machine("a", ""), nats.person("on-call", ""));
        let _neighbour = machine.supervise("small", IDLE);
        let mut agent = McpClient::spawn(&mut tap(&machine, &["--session", "wide"]));
        for number in 0..200 {
            agent.send_bytes(call_line(1, &format!("tool_{number}_{}", "x".repeat(60))).as_bytes());
            agent.receive();
        }
        person.fleet_row(&["sessions"], |row| row["name"] == "a/wide" && row["iterations"] == 200);
        person.sees("a/small", "ok");
        wait_until("the cut to be told", || person.run(&["--fleet", "sessions"]).stderr.contains("1 row cut short"));
        assert_eq!(person.fleet_rows(&["tools"]).len(), 200);
        assert!(!machine.watch.stderr().contains("out of the fleet"));
    }
}

#[test]
#[ignore = "needs nats-server"]
fn a_server_that_was_cut_from_a_summary_still_selects_its_session() {
    let nats = nats_with_max_payload(2_048);
    let (machine, person) = (nats.machine("a", ""), nats.person("on-call", ""));
    let names: Vec<String> = (10..26).map(|number| format!("{number}{}", "s".repeat(120))).collect();
    let wrap = |name: &String| machine.around_script(&["wrap", "--name", name, "--session", "job"], ANSWERING);
    let _taps: Vec<_> = names.iter().map(|name| McpClient::spawn(&mut wrap(name))).collect();
    let has_all = |row: &serde_json::Value| row["servers"].as_array().unwrap().len() == names.len();
    person.fleet_row(&["sessions", "--all"], has_all);
    let hold = ["--fleet", "hold", "--server", names.last().unwrap(), "--yes"];
    wait_until("the hold", || person.run(&hold).stdout.contains("succeeded for 1 of 1"));
    assert!(!has_all(&person.sees("a/job", "held")));
}

#[test]
#[ignore = "needs nats-server"]
fn a_large_incident_and_a_large_request_get_through() {
    let nats = nats_with_max_payload(2_048);
    let folder = nats.home.work().join("theirs");
    let wide = "\\u0001".repeat(300);
    nats.home
        .write("work/theirs/1.json", format!(r#"{{"id":"big","title":"{wide}","category":"{wide}","status":"open"}}"#));
    let (machine, person) = (nats.person("a", ""), nats.person("on-call", ""));
    machine.config(&format!("incident_dirs = [{folder:?}]\n[fleet]\nurl = '127.0.0.1:{}'\nmachine = 'a'", nats.port));
    let _watch = crate::support::Guard::spawn(&mut machine.command(&["watch"]));
    let mut agent = machine.supervise("job", IDLE);
    person.sees("a/job", "ok");
    wait_until("the incident to be published", || nats.stored().contains(r#""id":"big""#));

    let reason = "it loops ".repeat(5_000);
    person.run(&["--fleet", "kill", "a/job", "--yes", "--reason", &reason]).success();
    agent.finish().exited(124);
    assert_mentions(machine.json(&["audit"])[0]["reason"].as_str().unwrap(), &["it loops it loops"]);
}

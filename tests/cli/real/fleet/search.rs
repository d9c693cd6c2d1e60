//! Searches and reports across a fleet.

use serde_json::json;

use super::{call, tap};
use crate::support::{McpClient, Nats};
use crate::transcripts::journal;

#[test]
#[ignore = "needs nats-server"]
fn a_search_and_a_report_cover_every_machine_and_leave_no_copy() {
    let nats = Nats::open();
    let (machines, person) = (["a", "b"].map(|name| nats.machine(name, "")), nats.person("on-call", ""));
    for (machine, tenant) in machines.iter().zip(["acme", "bolt"]) {
        let mut agent = McpClient::spawn(&mut tap(machine, &["--session", "job"]));
        call(&mut agent, &json!({"tenant": tenant, "q": "the Needle"}).to_string());
    }
    ["a/job", "b/job"]
        .iter()
        .for_each(|name| drop(person.fleet_row(&["sessions", "--all"], |row| row["name"] == *name)));
    let column = |args: &[&str], name| person.fleet_rows(args).iter().map(|row| row[name].clone()).collect::<Vec<_>>();
    assert_eq!(column(&["search", "needle"], "session"), ["b/job", "a/job"]);
    for filter in ["machine:a", "session:a/job", "tenant:acme"] {
        assert_eq!(column(&["search", "needle", "--filter", filter], "session"), ["a/job"], "{filter}");
    }
    assert_eq!(column(&["report", "--by", "session"], "session"), ["a/job", "b/job"]);
    assert_eq!(column(&["report", "--by", "job"], "calls"), [2]);
    assert!(!nats.stored().contains("Needle"));
    machines[0].run(&["purge", "acme", "--confirm", "acme"]).success();
    assert_eq!(column(&["search", "needle"], "session"), ["b/job"]);
}

#[test]
#[ignore = "needs nats-server"]
fn more_hits_than_one_answer_holds_all_come_once_and_in_order() {
    let nats = Nats::open();
    let (machines, person) = (["a", "b"].map(|name| nats.machine(name, "")), nats.person("on-call", ""));
    for (machine, calls) in machines.iter().zip([5_200, 300]) {
        let call = |id: i64| (id, json!({"call": {"id": id, "server": "shop", "name": "get"}}));
        let events = std::iter::once((0, json!({"opened": {}}))).chain((1..=calls).map(call));
        journal(machine, "job", &events.collect::<Vec<_>>());
    }
    crate::support::wait_until("both machines", || person.fleet_rows(&["sessions", "--all"]).len() == 2);
    let hits = person.fleet_rows(&["search"]);
    assert_eq!(hits.len(), 5_500);
    assert!(hits.is_sorted_by(|later, earlier| later["time"].as_str() >= earlier["time"].as_str()));
}

//! `show` and `compare` across machines.

use serde_json::json;

use super::{call, tap};
use crate::show::{says, user};
use crate::support::{McpClient, Nats, Terminal};
use crate::transcripts::{claude, journal, linked};

#[test]
#[ignore = "needs nats-server"]
fn a_story_is_fetched_from_its_machine_and_never_published() {
    let nats = Nats::open();
    let (machines, person) = (["a", "b"].map(|name| nats.machine(name, "")), nats.person("on-call", ""));
    claude(&machines[0], "talk", &[user(1, json!("Count the zebras")), says(2, "a", "Twelve zebras.")]);
    journal(&machines[0], "talk", &[(0, json!({"opened": {}})), (0, linked(&machines[0], 0))]);
    let mut clients = machines.each_ref().map(|machine| McpClient::spawn(&mut tap(machine, &["--session", "job"])));
    for (client, sku) in clients.iter_mut().zip(["zebra", "okapi"]) {
        call(client, "{}");
        call(client, &format!(r#"{{"sku":"{sku}"}}"#));
    }
    ["a/job", "b/job"].into_iter().for_each(|name| _ = person.sees(name, "ok"));

    let shown = person.json(&["--fleet", "show", "a/talk"]);
    assert_eq!([&shown["name"], &shown["prompt"], &shown["answer"]], ["a/talk", "Count the zebras", "Twelve zebras."]);
    let compared = person.json(&["--fleet", "compare", "a/job", "b/job"]);
    assert_eq!([&compared["a"]["name"], &compared["b"]["name"]], ["a/job", "b/job"]);
    assert_eq!(compared["first_difference"]["b"]["arguments"], r#"{"sku":"okapi"}"#);

    let mut console = Terminal::spawn(&person.command(&["--fleet"]));
    console.wait_for("2 live");
    console.send("\r");
    console.wait_for("Timeline");
    clients.iter_mut().for_each(|client| _ = call(client, r#"{"sku":"later"}"#));
    console.wait_until("the new call", |screen| screen.contains("Timeline") && screen.contains("later"));
    assert!(!nats.stored().contains("zebra"));
}

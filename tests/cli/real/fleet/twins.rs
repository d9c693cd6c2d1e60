//! Two machines that were given one name.

use async_nats::HeaderMap;
use futures_util::StreamExt;
use serde_json::{Value, json};

use super::IDLE;
use crate::support::{Nats, assert_mentions, wait_until};

#[test]
#[ignore = "needs nats-server"]
fn of_two_machines_with_one_name_the_first_stays_and_both_are_reported() {
    let nats = Nats::open();
    let (first, person) = (nats.machine("a", ""), nats.person("on-call", ""));
    let (mut elder, _own) = (first.supervise("job", IDLE), first.supervise("own", IDLE));
    let second = nats.joining("a", "");
    let (younger, _extra) = (second.supervise("job", IDLE), second.supervise("extra", IDLE));
    second.wait_to_say("calls itself a");
    wait_until("the first to be shown alone", || {
        let listed = person.run(&["--fleet", "sessions"]);
        let shown = ["a/job", "a/own", "a/extra"].map(|name| listed.stdout.contains(name));
        listed.stderr.contains("calls itself a") && shown == [true, true, false]
    });
    person.run(&["--fleet", "kill", "a/job", "--yes"]).success();
    elder.finish().exited(124);
    assert!(younger.process().is_alive());
    assert_mentions(
        &person.run(&["--fleet", "purge", "acme", "--confirm", "acme"]).exited(1).stdout,
        &["calls itself a"],
    );
}

#[test]
#[ignore = "needs nats-server"]
fn what_a_twin_spoiled_is_put_back_when_it_gives_way_or_leaves() {
    let nats = Nats::open();
    let (machine, person) = (nats.machine("a", ""), nats.person("on-call", ""));
    let (runtime, wire) = nats.client("", drop);
    let mut writes = runtime.block_on(wire.subscribe("$KV.mcpops.a.>")).unwrap();
    runtime.block_on(wire.request("$JS.API.INFO", "".into())).unwrap();
    let _agent = machine.supervise("job", IDLE);
    let mut writes = std::iter::from_fn(|| runtime.block_on(writes.next()));
    let [session, beat] = ["session", "beat"].map(|kind| writes.find(|it| it.subject.contains(kind)).unwrap());
    let mut twin: Value = serde_json::from_slice(&beat.payload).unwrap();
    (twin["body"]["round"], twin["body"]["value"]["instance"]) = (json!("theirs"), json!("younger"));
    let removal = HeaderMap::from_iter([("KV-Operation".parse().unwrap(), "DEL".parse().unwrap())]);

    let gives_way = ("$KV.mcpops.a.beat.twin", HeaderMap::new(), twin.to_string());
    let leaves = ("$KV.mcpops.a.beat.own", removal.clone(), String::new());
    for (subject, headers, last_word) in [gives_way, leaves] {
        wait_until("its row to go", || {
            runtime.block_on(wire.request_with_headers(session.subject.clone(), removal.clone(), "".into())).unwrap();
            person.fleet_rows(&["sessions"]).is_empty()
        });
        runtime.block_on(wire.request_with_headers(subject, headers, last_word.into())).unwrap();
        person.sees("a/job", "ok");
    }
}

//! What a network does to a fleet: outages, delays, copies and noise.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::time::Duration;

use async_nats::jetstream;
use futures_util::StreamExt;
use rustix::process::Signal;
use serde_json::{Value, json};

use super::{IDLE, call, tap};
use crate::support::{Guard, McpClient, Nats, Terminal, assert_mentions, scrape, wait_until};

#[test]
#[ignore = "needs nats-server"]
fn guards_hold_while_nats_is_slow_or_down_and_summaries_catch_up() {
    let mut nats = Nats::open();
    let (machine, person) =
        (nats.machine("a", "[profiles.unattended]\nmax_iterations = 4"), nats.person("on-call", ""));
    let mut agent = McpClient::spawn(&mut tap(&machine, &["--session", "job", "--profile", "unattended"]));
    let mut is_refused = |page: u32| call(&mut agent, &format!("{{\"page\":{page}}}"))["result"]["isError"] == true;
    let console = Terminal::spawn(&person.command(&["--fleet"]));
    assert!(!is_refused(1));
    console.wait_for("1/4");

    nats.signal(Signal::STOP);
    assert!(!is_refused(2));
    console.wait_for("1 stale");
    nats.signal(Signal::CONT);
    console.wait_until("it to catch up", |screen| screen.contains("2/4") && !screen.contains("stale"));

    for (page, loses_its_store) in [(3, false), (4, true)] {
        nats.server = None;
        assert!(!is_refused(page));
        assert_mentions(
            &person.run(&["--fleet", "kill", "a/job", "--yes"]).exited(1).stderr,
            &["cannot connect to NATS"],
        );
        console.wait_for("problem");
        if loses_its_store {
            assert!(is_refused(5));
            std::fs::remove_dir_all(nats.home.work().join("store")).unwrap();
        }
        nats.start();
        console.wait_until("it to catch up", |screen| {
            screen.contains(&format!("{page}/4")) && !screen.contains("problem")
        });
    }
    person.sees("a/job", "capped");
    assert_eq!(machine.json(&["audit"]), json!([]));
}

#[test]
#[ignore = "needs nats-server"]
fn a_cluster_goes_on_without_the_server_that_a_machine_had_joined() {
    let [first, second, _third] = Nats::cluster();
    let finds_the_others = "replicas = 3\nallow_insecure = true";
    let (machine, person) = (first.machine("a", finds_the_others), second.person("on-call", ""));
    let is_listed = |name: &str| person.run(&["--fleet", "sessions"]).stdout.contains(name);
    let mut before = machine.supervise("before", IDLE);
    wait_until("the first session", || is_listed("a/before"));

    first.signal(Signal::KILL);
    let after = machine.supervise("after", IDLE);
    wait_until("the second session", || is_listed("a/after"));
    wait_until("a kill to get through", || {
        person.run(&["--fleet", "kill", "a/before", "--yes"]).stdout.contains("Killed before")
    });
    before.finish().exited(124);
    assert!(after.process().is_alive());
    // The cluster hands one reading in three to the dead server.
    (0..12).for_each(|_| assert_eq!(person.fleet_rows(&["machines"]).len(), 1));
}

#[test]
#[ignore = "needs nats-server"]
fn a_machine_that_starts_before_nats_joins_later_and_goes_missing_when_it_dies() {
    let mut nats = Nats::open();
    nats.server = None;
    let (machine, person) = (nats.joining("a", "expiry_seconds = 10"), nats.person("on-call", "expiry_seconds = 10"));
    let _agent = machine.supervise("job", IDLE);
    machine.wait_to_say("cannot connect to NATS");
    nats.start();
    person.sees("a/job", "ok");
    machine.watch.process().signal(Signal::KILL);
    assert!(person.sees("a/job", "stale")["last_heard"].is_string());
    assert_mentions(&person.run(&["--fleet", "kill", "a/job", "--yes"]).exited(1).stderr, &["a is stale"]);
    person.fleet_row(&["machines"], |row| row["machine"] == "a" && row["missing"] == true);
    assert!(person.fleet_rows(&["sessions"]).is_empty());
}

#[test]
#[ignore = "needs nats-server"]
fn a_reading_ends_though_the_keys_that_it_was_promised_expire_first() {
    for command in [&["sessions"][..], &["audit"]] {
        let nats = Nats::open();
        let (machine, person) = (nats.machine("a", ""), nats.person("on-call", ""));
        machine.watch.process().signal(Signal::KILL);
        let relay = TcpListener::bind("127.0.0.1:0").unwrap();
        person.config(&format!("[fleet]\nurl = 'nats://{}'", relay.local_addr().unwrap()));
        let mut reader = Guard::spawn(&mut person.command(&[&["--fleet", "--json"], command].concat()));
        let (mut near, mut far) = (relay.accept().unwrap().0, TcpStream::connect(("127.0.0.1", nats.port)).unwrap());
        forward(&far, &near);

        // The server counts the keys when the consumer is made, and sends none before the reader subscribes.
        let (mut sent, mut chunk) = (String::new(), [0; 4096]);
        let subscription = loop {
            let length = near.read(&mut chunk).unwrap();
            assert_ne!(length, 0, "it never subscribed");
            sent += &String::from_utf8_lossy(&chunk[..length]);
            if sent.split_once("CONSUMER.CREATE").is_some_and(|(_, since)| since.contains("\nSUB ")) {
                break &chunk[..length];
            }
            far.write_all(&chunk[..length]).unwrap();
        };
        expire_every_key(&nats);
        far.write_all(subscription).unwrap();
        forward(&near, &far);
        assert_eq!(reader.finish().success().stdout.trim(), "[]");
    }
}

fn forward(from: &TcpStream, to: &TcpStream) {
    let (mut from, mut to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
    std::thread::spawn(move || std::io::copy(&mut from, &mut to));
}

fn expire_every_key(nats: &Nats) {
    let (runtime, wire) = nats.client("", drop);
    let _within = runtime.enter();
    let server = jetstream::new(wire);
    let info = || runtime.block_on(server.get_stream("KV_mcpops")).unwrap().cached_info().clone();
    let brief = Duration::from_millis(100);
    let config = jetstream::stream::Config { max_age: brief, duplicate_window: brief, ..info().config };
    runtime.block_on(server.update_stream(config)).unwrap();
    wait_until("the keys to expire", || info().state.messages == 0);
}

#[test]
#[ignore = "needs nats-server"]
fn a_duplicated_request_acts_once() {
    let nats = Nats::open();
    let (mut machine, person) = (nats.machine("a", ""), nats.person("on-call", ""));
    let _agent = machine.supervise("job", IDLE);
    person.sees("a/job", "ok");
    let (runtime, wire) = nats.client("", drop);
    let mut requests = runtime.block_on(wire.subscribe("mcpops.act.>")).unwrap();
    runtime.block_on(wire.request("$JS.API.INFO", "".into())).unwrap();
    person.run(&["--fleet", "hold", "a/job", "--yes"]).success();
    let hold = runtime.block_on(async { requests.next().await.and(requests.next().await) }).unwrap();
    machine.run(&["release", "job", "--yes"]).success();

    let send = |payload: Vec<u8>| -> Value {
        let request =
            async_nats::Request::new().payload(payload.into()).inbox(hold.reply.as_ref().unwrap().to_string());
        serde_json::from_slice(&runtime.block_on(wire.send_request(hold.subject.clone(), request)).unwrap().payload)
            .unwrap()
    };
    assert_eq!(send(hold.payload.to_vec())["body"]["answer"]["verified"], true);
    let mut late: Value = serde_json::from_slice(&hold.payload).unwrap();
    (late["body"]["id"], late["body"]["deadline"]) = (json!("another"), json!(1));
    assert_mentions(&send(late.to_string().into()).to_string(), &["missed its deadline"]);
    machine.stop_watch();
    machine.watch = Guard::spawn(&mut machine.command(&["watch"]));
    machine.wait_to_say("in the fleet as");
    runtime.block_on(wire.publish_with_reply(hold.subject.clone(), hold.reply.clone().unwrap(), hold.payload)).unwrap();
    runtime.block_on(wire.request("$JS.API.INFO", "".into())).unwrap();
    // The machine takes its orders in turn, so it has dealt with the copy once it has done this.
    person.run(&["--fleet", "extend", "a/job", "--yes"]).success();

    assert_eq!(machine.session("job")["state"], "running");
    assert_eq!(machine.json(&["audit", "--filter", "action:hold status:intent"]).as_array().unwrap().len(), 1);
}

#[test]
#[ignore = "needs nats-server"]
fn a_lost_reply_is_an_unknown_outcome_and_the_late_request_is_refused() {
    let nats = Nats::open();
    let (machine, person) = (nats.person("a", "machine = 'a'\nheartbeat_seconds = 60"), nats.person("on-call", ""));
    let (watch, agent) = (Guard::spawn(&mut machine.command(&["watch"])), machine.supervise("job", IDLE));
    person.sees("a/job", "ok");
    let mut terminal = Terminal::sized(&person.command(&["--fleet", "kill", "a/job"]), 200, 24);
    terminal.wait_for("[y/N]");
    let (runtime, wire) = nats.client("", drop);
    let mut replies = runtime.block_on(wire.subscribe("mcpops.reply.>")).unwrap();
    watch.process().signal(Signal::STOP);
    terminal.send("y\r");
    terminal.wait_for("outcome unknown");
    assert_eq!(terminal.wait_exit(), 1);

    watch.process().signal(Signal::CONT);
    // On a loaded machine, word that it is working on the request can come first.
    let said = std::iter::from_fn(|| runtime.block_on(replies.next()));
    let mut said = said.map(|reply| String::from_utf8_lossy(&reply.payload).into_owned());
    assert_mentions(&said.find(|reply| !reply.contains(r#"{"working":"#)).unwrap(), &["missed its deadline"]);
    assert!(agent.process().is_alive());
}

#[test]
#[ignore = "needs nats-server"]
fn malformed_and_newer_messages_are_skipped_and_counted() {
    let nats = Nats::open();
    let (machine, person) = (nats.machine("a", ""), nats.person("on-call", ""));
    let _agent = machine.supervise("job", IDLE);
    let (runtime, wire) = nats.client("", drop);
    for (subject, payload) in [
        ("$KV.mcpops.a.session.01", "{"),
        ("$KV.mcpops.stray", "[]"),
        ("$KV.mcpops.next.beat.own", r#"{"v":2}"#),
        ("mcpops.act.a.on-call", r#"{"v":1,"body":{"command":"rm -r"}}"#),
        ("mcpops.act.a.on-call", r#"{"v":2}"#),
    ] {
        runtime.block_on(wire.publish(subject, payload.into())).unwrap();
    }
    let counted = ["malformed", "newer"].map(|cause| format!("skipped_messages_total{{cause=\"{cause}\"}} 1"));
    wait_until("both requests to be counted", || counted.iter().all(|line| scrape(&machine.watch).contains(line)));
    person.sees("a/job", "ok");
    let said = person.run(&["--fleet", "sessions"]).success().stderr;
    assert_mentions(&said, &["skipped 2 malformed messages", "skipped 1 message from a newer mcpops", "next is stale"]);
    for list in ["audit", "incidents", "review"] {
        assert_mentions(&person.run(&["--fleet", list]).stderr, &["in the part of the fleet that answered"]);
    }
    assert_mentions(
        &person.run(&["--fleet", "purge", "acme", "--confirm", "acme"]).exited(1).stdout,
        &["1 of 2 machines"],
    );
}

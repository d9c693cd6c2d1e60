//! A fleet on a real `nats-server`: what a person sees of it, and does to it.

mod budgets;
mod charts;
mod history;
mod jobs;
mod late;
mod logins;
mod missing;
mod outages;
mod roles;
mod search;
mod selections;
mod silences;
mod sizes;
mod twins;

use std::process::Command;

use serde_json::json;

use crate::support::{ANSWERING, Guard, McpClient, Nats, Sandbox, Terminal, assert_mentions, call_line, wait_until};

const IDLE: &str = "exec sleep 600";

/// A tapped session whose server answers every call.
fn tap(machine: &Sandbox, flags: &[&str]) -> Command {
    machine.around_script(&[&["wrap", "--name", "shop"], flags].concat(), ANSWERING)
}

fn call(client: &mut McpClient, arguments: &str) -> serde_json::Value {
    client.send_bytes(call_line(1, "fetch").replace("{}", arguments).as_bytes());
    client.receive()
}

#[test]
#[ignore = "needs nats-server"]
fn a_kill_hits_the_one_machine_that_it_names() {
    let nats = Nats::open();
    let (machines, person) = (["a", "b.eu", "c"].map(|name| nats.machine(name, "")), nats.person("on-call", ""));
    let mut agents = machines.each_ref().map(|machine| machine.supervise("job", IDLE));
    for machine in ["a", "b.eu", "c"] {
        let row = person.sees(&format!("{machine}/job"), "ok");
        assert_eq!((&row["id"], &row["machine"], &row["stale"]), (&json!("job"), &json!(machine), &json!(false)));
    }
    assert_mentions(&person.run(&["kill", "job", "--fleet", "--yes"]).exited(2).stderr, &["name the machine", "/job"]);
    assert_mentions(&person.run(&["kill", "d/job", "--fleet", "--yes"]).exited(1).stderr, &["no machine `d`"]);
    assert_mentions(&machines[0].run(&["kill", "a/job", "--yes"]).exited(2).stderr, &["add --fleet"]);
    person.run(&["--fleet", "kill", "b.eu/job"]).exited(1);

    let killed = person.json(&["--fleet", "kill", "b.eu/jo", "--yes", "--reason", "it loops"]);
    assert_eq!((&killed["verified"], &killed["target"]), (&json!(true), &json!("b.eu/job")));
    agents[1].finish().exited(124);
    assert!(agents[0].process().is_alive() && agents[2].process().is_alive());
    assert_eq!(machines[0].json(&["audit"]), json!([]));
    let done = &machines[1].json(&["audit"])[1];
    assert_eq!(
        [&done["user"], &done["phase"], &done["reason"], &done["machine"]],
        ["on-call", "done", "it loops", "b.eu"]
    );
    assert_eq!(person.fleet_rows(&["audit"])[1], *done);
    assert_eq!(machines[1].session("job")["killed_by"], json!({"operator": "on-call"}));
    person.fleet_row(&["sessions", "--all"], |row| row["name"] == "b.eu/job" && row["state"] == "killed");

    let recovered = person.json(&["--fleet", "recover", "c/job", "--yes"]);
    assert_eq!(recovered["started"], "c/job-retry1");
    assert_eq!(person.sees("c/job-retry1", "ok")["recovery_of"], "job");
}

#[test]
#[ignore = "needs nats-server"]
fn holds_reviews_and_acknowledgements_travel() {
    let nats = Nats::open();
    let (gated, person) = (nats.machine("a", "[servers.shop]\nreview = ['publish']"), nats.person("on-call", ""));
    let mut agent = McpClient::spawn(&mut tap(&gated, &["--session", "job", "--tenant", "acme"]));
    person.sees("a/job", "ok");
    person.run(&["--fleet", "hold", "--tenant", "acme", "--yes"]).success();
    person.sees("a/job", "held");
    person.run(&["--fleet", "release", "a/job", "--yes"]).success();

    agent.send_bytes(call_line(1, "publish").replace("{}", r#"{"text":"draft"}"#).as_bytes());
    let review = person.fleet_row(&["review"], |_| true);
    assert_eq!((&review["id"], &review["arguments"]), (&json!("a/job"), &json!({"text": "draft"})));
    person.run(&["--fleet", "review", "approve", "a/job", "--yes"]).success();
    assert_eq!(agent.receive()["result"], json!({"content": []}));

    (0..6).for_each(|_| drop(call(&mut agent, "{}")));
    let incident = person.fleet_row(&["incidents"], |row| row["category"] == "loop");
    assert!(incident["machine"] == "a" && incident["body"].as_str().unwrap().contains("## Symptom"));
    person.run(&["--fleet", "incidents", "ack", incident["name"].as_str().unwrap()]).success();
    person.fleet_row(&["incidents"], |row| row["id"] == incident["id"] && row["status"] == "acknowledged");

    assert_eq!(person.json(&["--fleet", "export", "a/job"])["session"]["iterations"], 7);
    assert_eq!(person.fleet_rows(&["report", "--by", "tenant"])[0]["calls"], 7);
    let backtest = person.json(&["--fleet", "backtest", "--filter", "tenant:acme"]);
    let stopped = &backtest["stopped"][0];
    assert_eq!([&stopped["id"], &stopped["name"], &stopped["kind"]], ["job", "a/job", "loop"]);
    assert_eq!(person.fleet_rows(&["tools"]), gated.json(&["tools"]).as_array().unwrap()[..]);
    assert_eq!(person.fleet_rows(&["tools", "a/job"]), person.fleet_rows(&["tools"]));
    assert_eq!(person.json(&["--fleet", "writes", "a/job"])["session"], "a/job");
    person.fleet_row(&["servers"], |row| row["name"] == "a/shop" && row["calls"] == 7);
}

#[test]
#[ignore = "needs nats-server"]
fn a_purge_has_one_receipt_leaves_no_copy_and_needs_every_machine() {
    let nats = Nats::with(|_| "jetstream {}\nmax_payload: 4096".to_owned());
    let cache = "[[caches]]\nname = 'guides'\nkind = 'files'\nroot = '~/cache'\npaths = ['{tenant}.json']";
    let (mut machines, person) = (["a", "b", "c"].map(|name| nats.machine(name, cache)), nats.person("on-call", ""));
    let files =
        machines.each_ref().map(|it| ["acme", "other"].map(|id| it.write(format!("home/cache/{id}.json"), "{}")));
    let mut agent = McpClient::spawn(&mut tap(&machines[0], &["--session", "job", "--tenant", "acme"]));
    let follower = Guard::spawn(&mut person.command(&["--fleet", "tail", "--json"]));
    (0..40).for_each(|page| drop(call(&mut agent, &format!(r#"{{"recipe":"marzipan {page}"}}"#))));
    wait_until("all the traffic", || follower.stdout().matches("marzipan").count() == 40);
    let tail = || person.run(&["--fleet", "tail", "a/job", "--no-follow", "--json"]).success().stdout;
    assert_eq!(tail().matches("marzipan").count(), 40);

    let purge = ["--fleet", "purge", "acme", "--confirm", "acme"];
    assert_mentions(&person.run(&purge).exited(1).stdout, &["session job is live"]);
    assert!(files.iter().all(|[own, _]| own.exists()));
    agent.child.finish();
    machines[2].stop_watch();
    assert_mentions(&person.run(&purge).exited(1).stdout, &["incomplete: done on 2 of 3", "c is stale"]);
    assert_eq!(
        files.each_ref().map(|[own, other]| (own.exists(), other.exists())),
        [(false, true), (false, true), (true, true)]
    );
    assert!(!tail().contains("marzipan"));
    let stored = nats.stored();
    assert!(stored.contains("\"job\"") && !stored.contains("marzipan"));

    machines[2].watch = Guard::spawn(&mut machines[2].command(&["watch"]));
    machines[2].wait_to_say("in the fleet as");
    assert_mentions(&person.run(&purge).success().stdout, &["Purged acme on 3 machines."]);
    let receipts = person.state().join("receipts").read_dir().unwrap().map(|file| file.unwrap().path());
    let latest = receipts.filter(|path| path.extension().unwrap() == "json").max().unwrap();
    let receipt: serde_json::Value = serde_json::from_slice(&std::fs::read(latest).unwrap()).unwrap();
    assert_eq!((&receipt["complete"], &receipt["machines"][2]["status"]), (&json!(true), &json!("done")));
}

#[test]
#[ignore = "needs nats-server"]
fn another_operators_purge_reaches_a_row_that_only_a_paused_console_still_holds() {
    let nats = Nats::open();
    let (machine, person) = (nats.machine("a", ""), nats.person("on-call", ""));
    let mut agent = McpClient::spawn(&mut tap(&machine, &["--session", "job", "--tenant", "acme"]));
    call(&mut agent, r#"{"x":"marzipan"}"#);
    let mut console = Terminal::spawn(&person.command(&["--fleet"]));
    console.wait_for("marzipan");
    console.send("2f");
    console.wait_for("paused");
    (0..1_100).for_each(|page| drop(call(&mut agent, &format!(r#"{{"page":{page}}}"#))));
    agent.child.finish();
    console.wait_until("the row to leave the feed", |screen| screen.contains("Ended") && screen.contains("marzipan"));
    machine.run(&["purge", "acme", "--confirm", "acme"]).success();
    console.wait_until("the excerpt to go", |screen| screen.contains("paused") && !screen.contains("marzipan"));
}

#[test]
#[ignore = "needs nats-server"]
fn the_console_shows_every_machine_and_acts_only_on_those_that_can() {
    let nats = Nats::open();
    let (mut first, second) = (nats.machine("alpha", ""), nats.machine("beta", ""));
    let mut looping = McpClient::spawn(&mut tap(&first, &["--session", "scrape"]));
    (0..6).for_each(|_| drop(call(&mut looping, r#"{"page":"pricing"}"#)));
    let (mut idle, person) = (second.supervise("nightly", IDLE), nats.person("on-call", ""));
    let mut console = Terminal::spawn(&person.command(&["--fleet"]));
    for text in ["2 machines", "MACHINE", "beta", "nightly", r#"{"page":"pricing"}"#] {
        console.wait_for(text);
    }
    console.send("3");
    console.wait_for("│ Symptom");
    console.send("4");
    console.wait_for("alpha/shop");
    console.send("1");

    first.stop_watch();
    console.wait_until("stale traffic to go", |screen| screen.contains("1 stale") && !screen.contains("pricing"));
    console.send("Gx");
    console.wait_for("alpha is stale");
    console.send("gx");
    console.wait_for("Kill nightly on beta?");
    console.send("y");
    console.wait_for("beta: Killed nightly");
    idle.finish().exited(124);
    assert_eq!(first.session("scrape")["state"], "running");
}

#[test]
#[ignore = "needs nats-server"]
fn a_machine_can_turn_actions_off_and_an_ephemeral_one_leaves() {
    let nats = Nats::open();
    let (mut machine, person) =
        (nats.machine("a", "remote_actions = false\nephemeral = true"), nats.person("on-call", ""));
    let agent = machine.supervise("job", IDLE);
    person.sees("a/job", "ok");
    assert_mentions(&person.run(&["--fleet", "kill", "a/job", "--yes"]).exited(1).stderr, &["remote_actions = false"]);
    person.run(&["--fleet", "purge", "acme", "--confirm", "acme"]).exited(1);
    assert!(agent.process().is_alive());
    assert_eq!(person.fleet_rows(&["machines"])[0]["remote_actions"], false);
    machine.stop_watch();
    assert_eq!((person.fleet_rows(&["machines"]), person.fleet_rows(&["sessions"])), (vec![], vec![]));
}

#[test]
#[ignore = "needs nats-server"]
fn a_purge_includes_only_the_uncertain_entries_that_its_plan_showed() {
    let nats = Nats::open();
    let cache = "[[caches]]\nname = 'guides'\nkind = 'files'\nroot = '~/cache'\npaths = ['{tenant}*']";
    let (machine, person) = (nats.machine("a", cache), nats.person("on-call", ""));
    let shown = machine.write("home/cache/acme corp.json", "{}");
    let mut terminal = Terminal::sized(&person.command(&["--fleet", "purge", "acme", "--include-uncertain"]), 200, 50);
    terminal.wait_for("Type acme");
    let later = machine.write("home/cache/acme labs.json", "{}");
    terminal.send("acme\r");
    assert_eq!((terminal.wait_exit(), shown.exists(), later.exists()), (1, false, true));
}

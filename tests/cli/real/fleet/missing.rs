//! Machines that NATS no longer knows of, and their retirement.

use futures_util::StreamExt;
use rustix::process::Signal;
use serde_json::json;

use super::IDLE;
use crate::support::{Guard, Machine, Nats, Sandbox, Terminal, assert_mentions, wait_until};

const PURGE: [&str; 5] = ["--fleet", "purge", "acme", "--confirm", "acme"];

fn lists(sandbox: &Sandbox) -> impl Iterator<Item = std::path::PathBuf> + use<> {
    let files = sandbox.state().join("machines").read_dir().into_iter().flatten().map(|file| file.unwrap().path());
    files.filter(|path| path.extension().is_some_and(|end| end == "json"))
}

fn wait_to_remember(member: &Machine, name: &str) {
    let has_it = |path| std::fs::read_to_string(path).unwrap().contains(&format!("\"{name}\""));
    wait_until("a member to remember another", || lists(member).any(has_it));
}

fn lose_store(nats: &mut Nats) {
    nats.server = None;
    std::fs::remove_dir_all(nats.home.work().join("store")).unwrap();
    nats.start();
}

fn restart(machine: &mut Machine) {
    machine.watch = Guard::spawn(&mut machine.command(&["watch"]));
    machine.wait_to_say("in the fleet as");
}

/// Waits until `machines` lists exactly these, each as "NAME STATUS".
#[track_caller]
fn wait_for_fleet(person: &Sandbox, expected: &[&str]) {
    wait_until(&format!("{expected:?}"), || {
        let table = person.run(&["machines"]).stdout;
        let rows = table.lines().skip(1).map(|row| row.split_whitespace().take(2).collect::<Vec<_>>().join(" "));
        rows.eq(expected.iter().copied())
    });
}

/// A fleet of `a` and `b` in which only `a` remembers `b`.
pub fn fleet_that_lost_b() -> (Nats, Machine, Machine) {
    let mut nats = Nats::open();
    let (a, mut b) = (nats.machine("a", ""), nats.machine("b", ""));
    wait_to_remember(&a, "b");
    b.stop_watch();
    lose_store(&mut nats);
    wait_for_fleet(&nats.person("someone", ""), &["a ok", "b missing"]);
    (nats, a, b)
}

#[test]
#[ignore = "needs nats-server"]
fn a_purge_from_a_new_laptop_names_a_machine_that_nats_has_lost_until_it_is_retired() {
    let (nats, mut a, _b) = fleet_that_lost_b();
    a.stop_watch();
    restart(&mut a);
    let (first, second) = (nats.person("ana", ""), nats.person("bo", ""));
    assert_mentions(&first.run(&PURGE).exited(1).stdout, &["done on 1 of 2 machines", "b is missing", "retire b"]);
    let console = Terminal::spawn(&second.command(&["--fleet"]));
    console.wait_for("1 missing");

    assert_mentions(&first.run(&["machines", "retire", "a", "--yes"]).exited(1).stderr, &["still in the fleet"]);
    assert_mentions(&first.run(&["machines", "retire", "c", "--yes"]).exited(1).stderr, &["no machine `c`"]);
    first.run(&["machines", "retire", "b"]).exited(1);
    first.run(&["machines", "retire", "b", "--dry-run"]).success();
    first.run(&PURGE).exited(1);
    first.run(&["machines", "retire", "b", "--yes", "--reason", "scrapped"]).success();
    for sandbox in [&first, &*a] {
        let done = &sandbox.json(&["audit", "--filter", "action:retire status:done"])[0];
        assert_eq!([&done["target"], &done["reason"]], ["b", "scrapped"]);
    }
    assert_mentions(&second.run(&PURGE).success().stdout, &["on 1 machine."]);
    console.wait_until("it to learn of that", |screen| screen.contains("1 machine") && !screen.contains("missing"));
}

#[test]
#[ignore = "needs nats-server"]
fn a_retired_machine_that_comes_back_counts_again() {
    let (mut nats, _a, mut b) = fleet_that_lost_b();
    let person = nats.person("on-call", "");
    person.run(&["machines", "retire", "b", "--yes"]).success();
    restart(&mut b);
    let _agent = b.supervise("job", IDLE);
    person.sees("b/job", "ok");

    // This time it is retired while its keys are there, and returns without a restart.
    b.watch.process().signal(Signal::STOP);
    wait_for_fleet(&person, &["a ok", "b stale"]);
    person.run(&["machines", "retire", "b", "--yes"]).success();
    assert!(person.fleet_rows(&["sessions"]).is_empty());
    b.watch.process().signal(Signal::CONT);
    person.sees("b/job", "ok");
    b.stop_watch();
    wait_for_fleet(&person, &["a ok", "b stale"]);
    lose_store(&mut nats);
    wait_for_fleet(&person, &["a ok", "b missing"]);
}

#[test]
#[ignore = "needs nats-server"]
fn a_member_that_missed_a_retirement_does_not_undo_it() {
    let mut nats = Nats::open();
    let [_a, mut b, mut c] = ["a", "b", "c"].map(|name| nats.machine(name, ""));
    wait_to_remember(&c, "b");
    [&mut b, &mut c].into_iter().for_each(Machine::stop_watch);
    nats.person("ana", "").run(&["machines", "retire", "b", "--yes"]).success();
    lose_store(&mut nats);
    restart(&mut c);
    wait_for_fleet(&nats.person("bo", ""), &["a ok", "c ok"]);
}

#[test]
#[ignore = "needs nats-server"]
fn an_ephemeral_machine_remembers_others_and_is_not_remembered() {
    let mut nats = Nats::open();
    let (gone, stays) = (nats.machine("gone", "ephemeral = true"), nats.machine("stays", "ephemeral = true"));
    let (mut b, person) = (nats.machine("b", ""), nats.person("on-call", ""));
    wait_to_remember(&stays, "b");
    drop(gone);
    b.stop_watch();
    lose_store(&mut nats);
    wait_for_fleet(&person, &["b missing", "stays ok"]);
}

#[test]
#[ignore = "needs nats-server"]
fn a_damaged_list_of_machines_fails_a_purge() {
    let nats = Nats::open();
    let (machine, person) = (nats.machine("a", ""), nats.person("on-call", ""));
    person.run(&PURGE).success();
    for sandbox in [&person, &*machine] {
        let list = lists(sandbox).next().unwrap();
        std::fs::write(&list, "{").unwrap();
        assert_mentions(&person.run(&PURGE).exited(1).stdout, &["may have more machines", list.to_str().unwrap()]);
        std::fs::remove_file(list).unwrap();
        person.run(&PURGE).success();
    }
}

#[test]
#[ignore = "needs nats-server"]
fn only_a_few_of_the_members_that_remember_the_same_are_asked() {
    let (nats, names) = (Nats::open(), ["a", "b", "c", "d", "e"]);
    let (_machines, person) = (names.map(|name| nats.machine(name, "")), nats.person("on-call", ""));
    let (runtime, wire) = nats.client("", drop);
    let mut questions = runtime.block_on(wire.subscribe("mcpops.ask.>")).unwrap();
    wait_until("the members to agree", || {
        runtime.block_on(wire.request("$JS.API.INFO", "".into())).unwrap();
        assert_eq!(person.fleet_rows(&["machines"]).len(), names.len());
        runtime.block_on(wire.publish("mcpops.ask.end", "".into())).unwrap();
        let asked = std::iter::from_fn(|| runtime.block_on(questions.next()));
        asked.take_while(|question| !question.payload.is_empty()).count() == 3
    });
}

#[test]
#[ignore = "needs nats-server and openssl"]
fn under_the_shipped_roles_members_remember_and_only_an_operator_retires() {
    let nats = Nats::with_roles();
    let (viewer, operator) = (nats.person("viewer", ""), nats.person("on-call", ""));
    operator.run(&["machines"]).success();
    let [first, mut second] = ["worker-1", "worker-2"].map(|name| nats.machine(name, ""));
    wait_to_remember(&first, "worker-2");
    second.stop_watch();
    let retire = ["machines", "retire", "worker-2", "--yes"];
    assert_mentions(&viewer.run(&retire).exited(1).stderr, &["viewer was refused"]);
    assert_eq!(operator.json(&retire)["verified"], json!(true));
    wait_for_fleet(&viewer, &["worker-1 ok"]);
}

#[test]
#[ignore = "needs nats-server"]
fn a_member_acts_on_its_config_as_it_is_now() {
    let nats = Nats::open();
    let (machine, person) = (nats.machine("a", "remote_actions = false"), nats.person("on-call", ""));
    let (mut agent, cached) = (machine.supervise("job", IDLE), machine.write("home/cache/acme.json", "{}"));
    let fleet = format!("[fleet]\nurl = 'nats://127.0.0.1:{}'\nmachine = 'a'\n", nats.port);
    machine.config(&fleet);
    person.fleet_row(&["machines"], |row| row["remote_actions"] == true);

    let mut terminal = Terminal::sized(&person.command(&PURGE[..3]), 200, 50);
    terminal.wait_for("Type acme");
    machine.config(&(fleet + "[[caches]]\nname = 'c'\nkind = 'files'\nroot = '~/cache'\npaths = ['{tenant}.json']"));
    terminal.send("acme\r");
    terminal.wait_for("the config has changed");
    assert!(terminal.wait_exit() == 1 && cached.exists());
    person.run(&PURGE).success();
    assert!(!cached.exists());

    machine.config("[[cachez]]");
    assert_mentions(&person.run(&PURGE).exited(1).stderr, &["config.toml:1"]);
    person.run(&["--fleet", "kill", "a/job", "--yes"]).success();
    agent.finish().exited(124);
}

//! Standing orders and silences reach the machines that were offline, or that join later.

use serde_json::{Value, json};

use super::selections::agent_of_acme;
use crate::support::{Guard, Machine, Nats, Sandbox, Terminal, assert_mentions, wait_for, wait_until};

fn order<'a>(verb: &'a str, tenant: &'a str) -> [&'a str; 8] {
    ["--fleet", verb, "--tenant", tenant, "--future", "--yes", "--reason", "contract ended"]
}

fn start_watch(machine: &mut Machine) {
    machine.watch = Guard::spawn(&mut machine.command(&["watch"]));
    machine.wait_to_say("in the fleet as");
}

/// The finished actions in a machine's audit log, each as its verb and target.
fn done(machine: &Sandbox) -> Vec<String> {
    let all: Vec<Value> = serde_json::from_value(machine.json(&["audit"])).unwrap();
    let words = |it: &Value| format!("{} {}", it["action"].as_str().unwrap(), it["target"].as_str().unwrap());
    all.iter().filter(|entry| entry["phase"] == "done").map(words).collect()
}

#[track_caller]
fn wait_for_action(machine: &Sandbox, action: &str) {
    wait_until(action, || done(machine).iter().any(|it| it == action));
}

/// Gives one more order while the machine is offline, and waits for it there. A machine takes the stored orders in the
/// order of their names, so it has then dealt with all the others.
fn reconnect_and_catch_up(machine: &mut Machine, person: &Sandbox, tenant: &str) {
    person.run(&order("hold", tenant)).exited(1);
    start_watch(machine);
    wait_for_action(machine, &format!("hold tenant {tenant}"));
}

#[test]
#[ignore = "needs nats-server and openssl"]
fn a_machine_that_joins_later_gets_what_is_in_force_and_audits_who_gave_it() {
    let nats = Nats::with_roles();
    let (operator, viewer) = (nats.person("on-call", ""), nats.person("viewer", ""));
    operator.run(&["machines"]).success();
    let first = nats.machine("worker-1", "");
    for (verb, tenant) in [("kill", "abandoned"), ("release", "abandoned"), ("kill", "acme")] {
        assert_mentions(&operator.run(&order(verb, tenant)).success().stdout, &["1 of 1 machine", "is stored"]);
    }
    assert_mentions(&operator.run(&order("hold", "acme")).exited(1).stderr, &["already kills"]);
    viewer.run(&order("kill", "aaa")).exited(1);
    let silence = |filter| operator.run(&["--fleet", "silence", filter, "--for", "1h", "--yes"]).success();
    silence("server:shop");
    let undone = first.json(&["silence", "--list"])[0]["id"].as_str().unwrap().to_owned();
    operator.run(&["--fleet", "silence", "--undo", &undone]).success();
    silence("server:crm");

    let late = nats.machine("worker-2", "");
    wait_for_action(&late, "kill tenant acme");
    assert_mentions(&agent_of_acme(&late, "job").finish().exited(124).stderr, &["standing order of on-call"]);
    let (theirs, ours) = (first.json(&["silence", "--list"]), late.json(&["silence", "--list"]));
    assert_eq!((&ours[0]["id"], &ours[0]["by"], ours.get(1)), (&theirs[0]["id"], &json!("on-call"), None));
    assert_eq!(done(&late), [format!("silence {}", ours[0]["id"].as_str().unwrap()), "kill tenant acme".to_owned()]);
    let entry = &late.json(&["audit", "--filter", "action:kill"])[0];
    assert_eq!([&entry["user"], &entry["reason"]], ["on-call", "contract ended"]);
    assert_eq!(done(&first).len(), 6, "{:?}", done(&first));
}

#[test]
#[ignore = "needs nats-server"]
fn an_offline_machine_gets_an_order_and_its_release_which_spares_other_holds() {
    let nats = Nats::open();
    let (mut machine, person) = (nats.machine("a", ""), nats.person("on-call", ""));
    let _agents = ["job", "suspect"].map(|id| (agent_of_acme(&machine, id), machine.session(id)));
    machine.run(&["hold", "suspect", "--yes"]).success();
    machine.stop_watch();
    assert_mentions(&person.run(&order("hold", "acme")).exited(1).stdout, &["a is stale", "is stored"]);
    start_watch(&mut machine);
    machine.session_when("job", "to be held", |row| row["state"] == "held");
    wait_for_action(&machine, "hold tenant acme");

    machine.stop_watch();
    person.run(&order("release", "acme")).exited(1);
    start_watch(&mut machine);
    wait_for_action(&machine, "release tenant acme");
    assert_eq!([&machine.session("job")["state"], &machine.session("suspect")["state"]], ["running", "held"]);
}

#[test]
#[ignore = "needs nats-server"]
fn a_kill_that_became_a_hold_meanwhile_becomes_one_on_an_offline_machine() {
    let nats = Nats::open();
    let (mut machine, person) = (nats.machine("a", ""), nats.person("on-call", ""));
    let said = person.run(&order("kill", "acme")).success().stdout;
    assert_mentions(&said, &["until `mcpops --fleet release --tenant acme --future`"]);
    machine.stop_watch();
    for verb in ["release", "hold"] {
        person.run(&order(verb, "acme")).exited(1);
    }
    let listed = person.run(&["--fleet", "sessions"]).stderr;
    assert_mentions(&listed, &["tenant acme is held on machines that connect later"]);
    // One is the kill that the stale machine last published.
    Terminal::spawn(&person.command(&["--fleet"])).wait_for("2 standing orders");
    reconnect_and_catch_up(&mut machine, &person, "zeta");
    assert_mentions(&machine.run(&["sessions"]).stderr, &["tenant acme is held"]);
}

#[test]
#[ignore = "needs nats-server"]
fn what_a_person_did_on_the_machine_afterwards_stands() {
    let nats = Nats::open();
    let (mut machine, person) = (nats.machine("a", ""), nats.person("on-call", ""));
    for tenant in ["acme", "globex"] {
        person.run(&order("kill", tenant)).success();
    }
    machine.run(&order("release", "acme")[1..]).success();
    machine.stop_watch();
    person.run(&order("release", "globex")).exited(1);
    machine.run(&order("kill", "globex")[1..]).success();
    reconnect_and_catch_up(&mut machine, &person, "zeta");
    let orders = machine.run(&["sessions"]).stderr;
    assert!(orders.contains("tenant globex is killed") && !orders.contains("tenant acme"), "{orders}");
}

#[test]
#[ignore = "needs nats-server"]
fn a_machine_that_takes_no_actions_takes_no_stored_one_until_it_does() {
    let nats = Nats::open();
    let person = nats.person("on-call", "");
    assert_mentions(&person.run(&order("kill", "acme")).success().stdout, &["No machine has taken", "is stored"]);
    let (closed, open) = (nats.machine("a", "remote_actions = false"), nats.machine("b", ""));
    wait_for_action(&open, "kill tenant acme");
    let mut agent = agent_of_acme(&closed, "job");
    person.sees("a/job", "ok");
    assert_eq!(done(&closed), [""; 0]);

    let config = closed.home().join(".config/mcpops/config.toml");
    closed.config(&std::fs::read_to_string(config).unwrap().replace("remote_actions = false", ""));
    agent.finish().exited(124);
}

#[test]
#[ignore = "needs nats-server and openssl"]
fn with_roles_that_lack_the_stream_the_connected_machines_still_get_the_order() {
    let nats = Nats::with_edited_roles(|config| config.replace("mcpops_orders", "other"));
    let operator = nats.person("on-call", "");
    operator.run(&["machines"]).success();
    let machine = nats.machine("worker-1", "");
    let problem = wait_for("the problem", || Some(operator.run(&["machines"]).stderr).filter(|it| !it.is_empty()));
    assert_mentions(&problem, &["worker-1: it cannot get the orders", "deploy/nats-server.conf"]);
    let said = operator.run(&order("kill", "acme")).exited(1).stdout;
    assert_mentions(&said, &["did not reach machines that connect later", "1 of 1 machine", "deploy/nats-server.conf"]);
    assert_eq!(done(&machine), ["kill tenant acme"]);
}

//! An action on many sessions, while some machine cannot be reached.

use rustix::process::Signal;

use super::missing::fleet_that_lost_b;
use super::{IDLE, tap};
use crate::support::{Guard, McpClient, Nats, Sandbox, Terminal, assert_mentions, wait_until};

pub(super) fn agent_of_acme(machine: &Sandbox, id: &str) -> Guard {
    Guard::spawn(&mut machine.around_script(&["run", "--session", id, "--tenant", "acme"], IDLE))
}

#[test]
#[ignore = "needs nats-server"]
fn a_tenants_kill_acts_where_it_can_and_names_each_machine_that_it_missed() {
    let nats = Nats::open();
    let [a, dead, mut stopped] = ["a", "dead", "stopped"].map(|name| nats.machine(name, ""));
    let (locked, person) = (nats.machine("locked", "remote_actions = false"), nats.person("on-call", ""));
    let (mut reached, _locked) = (agent_of_acme(&a, "job"), agent_of_acme(&locked, "job"));
    for name in ["a/job", "locked/job"] {
        person.sees(name, "ok");
    }
    // It is not stale yet, and has published no session of the tenant.
    dead.watch.process().signal(Signal::KILL);
    stopped.stop_watch();

    for (verb, state) in [("hold", "held"), ("kill", "killed")] {
        let said = person.run(&["--fleet", verb, "--tenant", "acme", "--yes"]).exited(1).stdout;
        assert_mentions(said.lines().last().unwrap(), &["did not reach", "dead", "stopped", "locked", "1 of 1"]);
        assert_eq!(a.session("job")["state"], state);
    }
    reached.finish().exited(124);
    let said = person.run(&["--fleet", "kill", "--tenant", "other", "--yes"]).exited(1).stderr;
    assert_mentions(&said, &["the part of the fleet that answered", "dead", "stopped"]);
}

#[test]
#[ignore = "needs nats-server"]
fn a_machine_that_hangs_is_named_and_the_others_are_held() {
    let nats = Nats::open();
    let (a, person) = (nats.machine("a", ""), nats.person("on-call", ""));
    let hung = nats.person("hung", "machine = 'hung'\nheartbeat_seconds = 60");
    let watch = Guard::spawn(&mut hung.command(&["watch"]));
    let _agent = McpClient::spawn(&mut tap(&a, &["--session", "job"]));
    person.sees("a/job", "ok");
    person.fleet_row(&["machines"], |row| row["machine"] == "hung" && row["stale"] == false);
    watch.process().signal(Signal::STOP);
    let said = person.run(&["--fleet", "hold", "--server", "shop", "--yes"]).exited(1).stdout;
    assert_mentions(&said, &["did not reach hung", "hung has not answered"]);
    assert_eq!(a.session("job")["state"], "held");
}

#[test]
#[ignore = "needs nats-server"]
fn a_missing_machine_is_named_by_the_console_too_but_not_for_one_session() {
    let (nats, a, _b) = fleet_that_lost_b();
    let (mut agent, person) = (agent_of_acme(&a, "job"), nats.person("on-call", ""));
    person.sees("a/job", "ok");
    let said = person.run(&["--fleet", "hold", "--tenant", "acme", "--yes"]).exited(1).stdout;
    assert_mentions(&said, &["did not reach b", "b is missing"]);
    person.run(&["--fleet", "release", "a/job", "--yes"]).success();

    for (keys, state) in [("*h", "held"), ("5x", "killed")] {
        let mut console = Terminal::sized(&person.command(&["--fleet"]), 200, 50);
        console.wait_for("1 live");
        console.send(keys);
        assert_mentions(&console.wait_for("[ Cancel ]"), &["not covered: b is missing"]);
        console.send("y");
        console.wait_for("did not reach b");
        assert_eq!(a.session("job")["state"], state);
    }
    agent.finish().exited(124);
}

#[test]
#[ignore = "needs nats-server"]
fn a_broken_config_lets_a_hold_through_and_fails_a_release() {
    let nats = Nats::open();
    let (machines, person) = (["a", "b"].map(|name| nats.machine(name, "")), nats.person("on-call", ""));
    let _agents = machines.each_ref().map(|machine| agent_of_acme(machine, "job"));
    for name in ["a/job", "b/job"] {
        person.sees(name, "ok");
    }
    machines[1].config("[[cachez]]");
    assert_mentions(&person.run(&["--fleet", "hold", "--tenant", "acme", "--yes"]).success().stdout, &["2 of 2"]);
    let said = person.run(&["--fleet", "release", "--tenant", "acme", "--yes"]).exited(1).stdout;
    assert_mentions(&said, &["did not reach b", "config.toml:1"]);
}

#[test]
#[ignore = "needs nats-server"]
fn a_standing_order_is_given_shown_and_lifted_on_every_machine() {
    let nats = Nats::open();
    let ([a, mut b], person) = (["a", "b"].map(|name| nats.machine(name, "")), nats.person("on-call", ""));
    let mut live = agent_of_acme(&a, "job");
    person.sees("a/job", "ok");
    let order = |verb| person.run(&["--fleet", verb, "--tenant", "acme", "--future", "--yes"]);
    assert_mentions(&order("kill").success().stdout, &["2 of 2 machines"]);
    live.finish().exited(124);
    assert_mentions(&agent_of_acme(&b, "late").finish().exited(124).stderr, &["standing order of on-call"]);
    wait_until("the order to show", || person.run(&["--fleet", "sessions"]).stderr.contains("is killed on b"));

    b.stop_watch();
    assert_mentions(&order("release").exited(1).stdout, &["did not reach b"]);
    let _free = agent_of_acme(&a, "next");
    person.sees("a/next", "ok");
    agent_of_acme(&b, "next").finish().exited(124);
}

//! Budgets whose total the machines share.

use crate::support::{Guard, Nats, Spender, Terminal, assert_mentions, monthly_budget, wait_until};

fn shared() -> String {
    monthly_budget("tenant", 1.0) + "scope = 'fleet'"
}

const ACME: &[&str] = &["Mcpops-Tenant: acme"];

#[test]
#[ignore = "needs nats-server and openssl"]
fn machines_with_the_shipped_roles_share_a_total_and_its_extension() {
    let nats = Nats::with_roles();
    let operator = nats.person("on-call", "");
    operator.run(&["machines"]).success();
    let machines = ["worker-1", "worker-2"].map(|name| nats.machine(name, &shared()));
    let meters = machines.each_ref().map(|machine| Spender::new(machine));
    meters.iter().for_each(|meter| meter.spends(50, ACME));
    for (machine, meter) in machines.iter().zip(&meters) {
        wait_until("the other's total", || machine.budget("cap:acme")["spent_usd"] == 1.0);
        assert_mentions(&meter.is_refused(ACME), &["the fleet's budget cap of tenant acme is spent"]);
        meter.spends(0, &["Mcpops-Tenant: other"]);
    }
    let rows = operator.fleet_rows(&["budgets", "--filter", "tenant:acme"]);
    assert_eq!((rows.len(), rows[0]["spent_usd"].as_f64()), (1, Some(1.0)));
    Terminal::spawn(&operator.command(&["--fleet"])).wait_for("budget spent");

    let extend = ["--fleet", "extend", "--budget", rows[0]["target"].as_str().unwrap(), "--max-cost", "3", "--yes"];
    nats.person("viewer", "").run(&extend).exited(1);
    operator.run(&extend).success();
    for (machine, meter) in machines.iter().zip(&meters) {
        wait_until("the extension", || meter.tries(0, ACME));
        wait_until("the incident's end", || machine.budget_incidents().contains(&"critical resolved".to_owned()));
    }
}

#[test]
#[ignore = "needs nats-server"]
fn a_machine_that_is_cut_off_goes_by_its_last_known_total_and_a_new_one_learns_of_those_that_left() {
    let mut nats = Nats::open();
    let [mut a, mut b] = ["a", "b"].map(|name| nats.machine(name, &shared()));
    Spender::new(&a).spends(60, ACME);
    wait_until("a's total", || b.json(&["budgets"])[0]["spent_usd"] == 0.6);
    a.stop_watch();
    b.stop_watch();
    nats.server = None;

    let meter = Spender::new(&b);
    meter.spends(40, ACME);
    meter.is_refused(ACME);

    nats.start();
    b.watch = Guard::spawn(&mut b.command(&["watch"]));
    let c = nats.machine("c", &shared());
    wait_until("both totals", || c.json(&["budgets"])[0]["spent_usd"] == 1.0);
    Spender::new(&c).is_refused(ACME);
}

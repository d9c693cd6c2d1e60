//! The console's charts of a fleet.

use serde_json::json;

use super::{call, tap};
use crate::support::{McpClient, Nats, Terminal};
use crate::transcripts::{journal, now};

#[test]
#[ignore = "needs nats-server"]
fn the_charts_sum_the_machines_and_say_which_are_missing() {
    let nats = Nats::open();
    let (mut first, second) = (nats.machine("alpha", ""), nats.machine("beta", ""));
    for (machine, cost) in [(&first, 1_000_000_000_u64), (&second, 250_000_000)] {
        let turn = json!({"id": 1, "model": "m", "tokens": {}, "cost": cost, "source": "meter", "pricing": "bundled", "partial": false});
        let events = [json!({"opened": {"tenant": "acme"}}), json!({"turn": turn})];
        journal(machine, "past", &events.map(|event| (now() - 7200, event)));
    }
    let mut agent = McpClient::spawn(&mut tap(&second, &["--session", "job"]));
    call(&mut agent, "{}");
    let person = nats.person("on-call", "");
    let mut console = Terminal::sized(&person.command(&["--fleet"]), 200, 50);
    console.wait_for("Spending $1.25+");
    call(&mut agent, r#"{"page":2}"#);
    console.wait_for("Calls 2 ");
    console.send("8");
    console.wait_until("the tenant's sum", |screen| {
        screen.lines().any(|row| row.contains("acme") && row.contains("$1.25"))
    });
    std::fs::remove_dir_all(second.state().join("sessions/past")).unwrap();
    console.wait_for("$1.00+");
    console.send("BBBB");
    console.wait_for("By machine");
    first.stop_watch();
    console.wait_for("1 machine missing");
}

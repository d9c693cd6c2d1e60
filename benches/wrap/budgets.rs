//! What budgets add to a round trip, with an empty ledger and with a long one.

use std::path::Path;
use std::time::Duration;

use crate::Bench;
use crate::common::calls::{self, Client};
use crate::common::support::{Sandbox, Spender, monthly_budget};
use crate::common::{median, millis, report};

const ROUNDS: usize = 100;
const CALLS_PER_ROUND: usize = 200;
const PAST_RESPONSES: u64 = 20_000;
const PAST_JOBS: u64 = 200;

/// Each tap has a state directory of its own. The taps take turns, so that all see the same machine.
pub fn measure(bench: &Bench, result: &Path) {
    let budgets =
        ["machine", "tenant", "job"].map(|per| monthly_budget(per, 1e6).replace("'cap'", &format!("'{per}'")));
    let cases = [(String::new(), 0), (budgets.concat(), 0), (budgets.concat(), PAST_RESPONSES)];
    let mut taps = cases.map(|(budgets, past_responses)| {
        let sandbox = Sandbox::new();
        sandbox.config(&format!("{}\n{budgets}", calls::CONFIG));
        let meter = Spender::new(&sandbox);
        for number in 0..past_responses {
            meter.spends(1, &[&format!("Mcpops-Session: past-{}", number % PAST_JOBS), "Mcpops-Tenant: acme"]);
        }
        let wrap = ["wrap", "--name", "shop", "--profile", "unattended", "--session", "job", "--tenant", "acme"];
        let mut client = Client::spawn(&mut sandbox.around(&wrap, &[bench.server.as_path(), result]));
        client.call();
        (client, Vec::<Duration>::new(), sandbox)
    });
    for _ in 0..ROUNDS {
        for (client, times, _) in &mut taps {
            times.extend((0..CALLS_PER_ROUND).map(|_| client.call()));
        }
    }

    // A tap that refused its calls, or a ledger that had not counted, would look fast.
    for (client, _, sandbox) in &taps {
        assert_eq!(sandbox.session("job")["iterations"], client.calls);
    }
    assert_eq!(taps[2].2.budget("tenant:acme")["spent_usd"], PAST_RESPONSES as f64 / 100.0);
    let [none, empty, long] = taps.each_mut().map(|(_, times, _)| millis(median(times)) * 1e3);
    println!("  no budget: {none:.1} µs; three: {empty:.1} µs; three, after {PAST_RESPONSES} responses: {long:.1} µs");
    report("A round trip with budgets, against one with none", empty / none, 1.05, "x");
    report("The same, after 20,000 responses", long / none, 1.05, "x");
}

//! Jobs, tenants, reruns and restart loops, from another machine.

use serde_json::json;

use crate::support::{Nats, assert_mentions};

#[test]
#[ignore = "needs nats-server"]
fn a_job_is_listed_rerun_and_released_on_its_own_machine() {
    let nats = Nats::open();
    let (machines, person) =
        (["a", "b"].map(|name| nats.machine(name, "[jobs.worker]\nmax_stops = 1")), nats.person("on-call", ""));
    let nightly = ["run", "--session", "nightly", "--tenant", "acme", "--", "test", "-e", "cured"];
    for machine in &machines {
        machine.run(&nightly).exited(1);
    }
    let job = person.fleet_row(&["jobs"], |job| job["name"] == "b/nightly");
    assert_eq!(json!([job["job"], job["machine"], job["status"]]), json!(["nightly", "b", "failed"]));
    person.fleet_row(&["tenants"], |tenant| tenant["id"] == "acme" && tenant["sessions"] == 2);

    machines[1].write("work/cured", "");
    let rerun = person.json(&["--fleet", "rerun", job["last_run"]["run_id"].as_str().unwrap(), "--yes"]);
    assert_eq!(rerun["started"], "b/nightly");
    person.fleet_row(&["jobs"], |job| job["name"] == "b/nightly" && job["status"] == "ok");
    assert_eq!(machines[0].sessions().len(), 1);
    assert_mentions(&machines[1].json(&["audit"]).to_string(), &["rerun", "on-call"]);

    machines[0].run(&["run", "--session", "worker", "--max-minutes", "0.001", "--", "sleep", "60"]).exited(124);
    machines[0].run(&["run", "--session", "worker", "--", "true"]).exited(124);
    person.run(&["--fleet", "release", "a/worker", "--yes"]).success();
    machines[0].run(&["run", "--session", "worker", "--", "true"]).success();
}

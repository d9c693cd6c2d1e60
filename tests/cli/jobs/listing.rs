//! `mcpops jobs` and `mcpops tenants`.

use serde_json::json;

use super::{calling, job, run, run_with};
use crate::support::{Sandbox, assert_mentions};

#[test]
fn a_job_shows_its_outcomes_and_marks_a_run_far_from_the_usual() {
    let sandbox = Sandbox::new();
    assert_mentions(&sandbox.run(&["jobs"]).success().stderr, &["no jobs"]);
    sandbox.run(&["run", "--", "true"]).success();
    run(&sandbox, "nightly", "false").exited(1);
    for calls in [2, 3, 2, 20] {
        run(&sandbox, "nightly", &calling(&sandbox, calls)).success();
    }
    run(&sandbox, "weekly", "exit 2").exited(2);

    let nightly = job(&sandbox, "nightly");
    assert_eq!(nightly["outcomes"], json!(["failed", "succeeded", "succeeded", "succeeded", "succeeded"]));
    let (last, usual) = (&nightly["last_run"], &nightly["usual"]);
    assert_eq!(
        json!([last["calls"], usual["calls"], last["unusual"], last["cost_usd"]]),
        json!([20, 2, ["calls"], null])
    );
    assert_eq!(nightly["last_success"], sandbox.session("nightly")["ended"]);
    let table = sandbox.run(&["jobs"]).success().stdout;
    let rows: Vec<&str> = table.lines().skip(1).collect();
    assert_eq!(rows.len(), 2, "{table}");
    assert_mentions(rows[0], &["weekly", "failed", "exit status 2"]);
    assert_mentions(rows[1], &["nightly", "✖✔✔✔▲", "20 (2)", "unusual number of calls"]);
    assert_eq!(sandbox.json(&["jobs", "--filter", "outcome:failed"]).as_array().unwrap().len(), 1);
    assert_eq!(sandbox.json(&["jobs", "--since", "2999-01-01"]), json!([]));
}

#[test]
fn tenants_are_listed_with_their_aliases_and_standing() {
    let sandbox = Sandbox::new();
    sandbox.config("[tenants.aliases]\nacme = ['0b9c']");
    for (name, tenant) in [("a", "acme"), ("b", "0b9c"), ("c", "globex")] {
        run_with(&sandbox, name, &["--tenant", tenant], "true").success();
    }
    sandbox.run(&["purge", "globex", "--confirm", "globex"]).success();
    let all = sandbox.json(&["tenants"]);
    let rows: Vec<_> =
        all.as_array().unwrap().iter().map(|it| json!([it["id"], it["status"], it["sessions"]])).collect();
    assert_eq!(rows, [json!(["acme", "idle", 2]), json!(["globex", "retired", 1])]);
    let table = sandbox.run(&["tenants", "--filter", "status:idle"]).success().stdout;
    assert!(table.contains("0b9c") && !table.contains("globex"), "{table}");
}

#[test]
fn retention_changes_no_jobs_status() {
    let sandbox = Sandbox::new();
    sandbox.config("[jobs.worse]\n[jobs.better]");
    for (name, scripts) in [("worse", ["true", "false"]), ("better", ["false", "true"])] {
        scripts.iter().for_each(|script| _ = super::run(&sandbox, name, script));
    }
    for id in ["worse", "worse.1", "better"] {
        crate::retention::backdate(sandbox.state().join("sessions").join(id), 40);
    }
    assert_eq!(sandbox.json(&["prune"])["sessions"].as_array().unwrap().len(), 3);
    assert_eq!(["worse", "better"].map(|name| super::job(&sandbox, name)["status"].take()), ["failed", "ok"]);
}

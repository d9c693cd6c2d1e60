//! Tenants that use the same job name have a job each.

use serde_json::{Value, json};

use super::{calling, incidents, run_with};
use crate::identity::orchestrator::{assert_served, named, orchestrator};
use crate::support::{Guard, Output, Sandbox, assert_mentions, scrape, wait_until};

fn run_for(sandbox: &Sandbox, tenant: &str, script: &str) -> Output {
    run_with(sandbox, "nightly", &["--tenant", tenant], script)
}

/// The tenant and the status of each job, worst first.
fn rows(sandbox: &Sandbox, name: &str) -> Value {
    let jobs = sandbox.json(&["jobs", "--filter", &format!("job:{name}")]);
    jobs.as_array().unwrap().iter().map(|job| json!([job["tenant"], job["status"]])).collect()
}

#[test]
fn only_the_same_tenants_success_resolves_a_failure() {
    let sandbox = Sandbox::new();
    sandbox.config("[tenants.aliases]\nacme = ['0b9c']");
    run_for(&sandbox, "acme", "false").exited(1);
    run_for(&sandbox, "globex", "true").success();
    run_with(&sandbox, "nightly", &[], "true").success();
    assert_eq!(rows(&sandbox, "nightly"), json!([["acme", "failed"], [null, "ok"], ["globex", "ok"]]));
    run_for(&sandbox, "globex", "false").exited(1);
    assert_eq!(incidents(&sandbox, "job_failed"), ["open"; 2]);
    run_for(&sandbox, "0b9c", "true").success();
    assert_eq!(incidents(&sandbox, "job_failed"), ["open", "resolved"]);
    assert_eq!(sandbox.json(&["incidents", "--filter", "status:open"])[0]["tenant"], "globex");
}

#[test]
fn an_orchestrators_job_is_the_same_whichever_tenant_got_the_plain_id() {
    let sandbox = Sandbox::new();
    let mut run = orchestrator(&sandbox, "nightly", &[]);
    for (order, expected) in [
        ([("acme", "succeeded"), ("globex", "failed")], "open"),
        ([("globex", "succeeded"), ("acme", "succeeded")], "resolved"),
    ] {
        order.iter().for_each(|(tenant, _)| assert_served(&mut run, &named("report", tenant)));
        for (tenant, outcome) in order.into_iter().rev() {
            let mut meta = named("report", tenant);
            meta["dev.mcpops/outcome"] = outcome.into();
            run.request("tools/list", json!({"_meta": meta}));
        }
        assert_eq!(incidents(&sandbox, "job_failed"), [expected]);
    }
    assert_eq!(rows(&sandbox, "report"), json!([["acme", "ok"], ["globex", "ok"]]));
}

#[test]
fn each_tenant_has_its_own_restart_loop() {
    let sandbox = Sandbox::new();
    sandbox.config("[jobs.nightly]\nmax_stops = 2");
    let stop = |tenant| {
        let options = ["--tenant", tenant, "--max-minutes", "0.001"];
        assert_mentions(&run_with(&sandbox, "nightly", &options, "exec sleep 60").exited(124).stderr, &["time_limit"]);
    };
    for tenant in ["acme", "globex"] {
        stop(tenant);
    }
    run_for(&sandbox, "hooli", "true").success();
    for tenant in ["acme", "globex"] {
        stop(tenant);
    }
    assert_mentions(&run_for(&sandbox, "acme", "true").exited(124).stderr, &["mcpops release nightly+acme"]);
    run_for(&sandbox, "hooli", "true").success();
    let release = |id| sandbox.run(&["release", id, "--yes"]);
    assert_mentions(&release("nightly").exited(1).stderr, &["nightly+acme, nightly+globex"]);
    release("nightly+acme").success();
    run_for(&sandbox, "acme", "true").success();
    run_for(&sandbox, "globex", "true").exited(124);
    assert_mentions(&release("nightly").success().stdout, &["Released nightly for globex"]);
}

#[test]
fn a_run_is_compared_only_with_its_own_tenants() {
    let sandbox = Sandbox::new();
    for (tenant, calls) in [("globex", 12), ("acme", 1), ("acme", 1), ("acme", 1), ("globex", 12)] {
        run_for(&sandbox, tenant, &calling(&sandbox, calls)).success();
    }
    assert_eq!(rows(&sandbox, "nightly"), json!([["acme", "ok"], ["globex", "ok"]]));
    assert_mentions(&sandbox.run(&["compare", "nightly"]).success().stdout, &["nightly.1"]);
}

#[test]
fn a_refused_start_is_not_resumed_from_another_tenants_run() {
    let sandbox = Sandbox::new();
    run_for(&sandbox, "acme", "true").success();
    run_for(&sandbox, "globex", "true").success();
    sandbox.run(&["run", "--session", "nightly", "--tenant", "acme", "--", "no-such-agent"]).exited(127);
    run_with(&sandbox, "again", &["--resume", "nightly"], "true").success();
    assert_eq!(sandbox.session("again")["tenant"], "acme");
}

#[test]
fn each_tenant_is_expected_until_it_is_retired_or_its_miss_is_resolved() {
    let sandbox = Sandbox::new();
    sandbox.config("[jobs.nightly]\nexpect_every = '1h'");
    for tenant in ["acme", "hooli", "initech"] {
        run_for(&sandbox, tenant, "true").success();
    }
    // These three last succeeded long ago, and their runs are no longer kept.
    std::fs::remove_dir_all(sandbox.state().join("sessions")).unwrap();
    for file in std::fs::read_dir(sandbox.state().join("jobs")).unwrap().flatten() {
        let mut record: Value = serde_json::from_slice(&std::fs::read(file.path()).unwrap()).unwrap();
        record["last_success"] = 1.into();
        sandbox.write(file.path(), record.to_string());
    }
    sandbox.run(&["purge", "initech", "--confirm", "initech"]).success();
    run_for(&sandbox, "globex", "true").success();
    let watch = Guard::spawn(&mut sandbox.command(&["watch", "--metrics", "127.0.0.1:0"]));
    wait_until("the misses", || incidents(&sandbox, "job_missed") == ["open"; 2]);
    wait_until("the gauge", || scrape(&watch).contains("mcpops_job_overdue{name=\"nightly\"} 1"));

    run_for(&sandbox, "acme", "true").success();
    let open = sandbox.json(&["incidents", "--filter", "status:open"]);
    assert_eq!((open.as_array().unwrap().len(), &open[0]["tenant"]), (1, &json!("hooli")));
    assert_eq!(rows(&sandbox, "nightly")[0], json!(["hooli", "missed"]));
    sandbox.run(&["incidents", "resolve", open[0]["id"].as_str().unwrap(), "--yes"]).success();
    assert_eq!(sandbox.json(&["jobs", "--filter", "status:missed"]), json!([]));
}

#[test]
fn the_first_tenant_to_succeed_resolves_the_miss_of_a_job_that_had_never_run() {
    let sandbox = Sandbox::new();
    sandbox.config("[jobs.nightly]\nexpect_every = '1ms'");
    let watch = Guard::spawn(&mut sandbox.command(&["watch"]));
    wait_until("the miss", || incidents(&sandbox, "job_missed") == ["open"]);
    drop(watch);
    sandbox.config("[jobs.nightly]\nexpect_every = '1h'");
    run_for(&sandbox, "acme", "true").success();
    assert_eq!(incidents(&sandbox, "job_missed"), ["resolved"]);
    assert_eq!(rows(&sandbox, "nightly"), json!([["acme", "ok"]]));
}

#[test]
fn a_name_that_becomes_an_alias_passes_on_its_job() {
    let sandbox = Sandbox::new();
    let job = "[jobs.nightly]\nexpect_every = '1h'\nmax_stops = 1\n";
    sandbox.config(job);
    run_for(&sandbox, "acme-old", "true").success();
    run_for(&sandbox, "acme-old", "false").exited(1);
    run_with(&sandbox, "nightly", &["--tenant", "hooli-old", "--max-minutes", "0.001"], "exec sleep 60").exited(124);
    sandbox.config(&format!("{job}[tenants.aliases]\nacme = ['acme-old']\nhooli = ['hooli-old']"));
    assert_eq!(rows(&sandbox, "nightly"), json!([["acme", "failed"], ["hooli", "restart_loop"]]));

    run_for(&sandbox, "acme", "true").success();
    assert_eq!(incidents(&sandbox, "job_failed"), ["resolved"]);
    assert_mentions(&run_for(&sandbox, "hooli", "true").exited(124).stderr, &["restart_loop"]);
    sandbox.run(&["release", "nightly+hooli", "--yes"]).success();
    run_for(&sandbox, "hooli", "true").success();
    assert_eq!(rows(&sandbox, "nightly"), json!([["acme", "ok"], ["hooli", "ok"]]));
}

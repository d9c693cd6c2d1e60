//! Budgets and `--max-total-cost` under `mcpops run`.

use std::fs;

use serde_json::json;

use super::with_budget;
use crate::paging::pager::{paged, pages};
use crate::support::{
    ANSWERING, Guard, Output, Sandbox, Spender, ask_at, assert_mentions, call_line, detections, monthly_budget,
    priced_api, scrape, spend_at, wait_until,
};

/// A `run` whose agent only waits. The test makes its model requests.
struct Run<'a> {
    sandbox: &'a Sandbox,
    process: Guard,
    meter: String,
}

impl<'a> Run<'a> {
    fn start(sandbox: &'a Sandbox, flags: &[&str]) -> Run<'a> {
        let agent = "echo $ANTHROPIC_BASE_URL >meter; while [ -e meter ]; do sleep 0.05; done";
        sandbox.set_env("ANTHROPIC_BASE_URL", priced_api());
        let process =
            Guard::spawn(&mut sandbox.around_script(&[&["run", "--session", "nightly"], flags].concat(), agent));
        Run { sandbox, process, meter: sandbox.written("meter").trim().to_owned() }
    }

    fn status_of(&self, cents: u64, headers: &[&str]) -> u16 {
        spend_at(&self.meter, cents, headers).status()
    }

    fn end(mut self) -> Output {
        fs::remove_file(self.sandbox.work().join("meter")).unwrap();
        self.process.finish()
    }
}

#[test]
fn a_jobs_runs_share_one_budget_and_none_starts_once_it_is_spent() {
    let sandbox = with_budget("job", 1.0);
    for job in [&[][..], &["Mcpops-Session: part"], &[]] {
        let run = Run::start(&sandbox, &[]);
        assert_eq!(run.status_of(40, job), 200);
        // The last of them crosses the limit, but is refused nothing.
        run.end().success();
    }
    for _ in 0..5 {
        let refused = sandbox.run(&["run", "--session", "nightly", "--", "touch", "started"]).exited(124);
        assert_mentions(
            &refused.stderr,
            &["budget cap of job nightly is spent: $1.20 of $1.00", "extend --budget cap:nightly"],
        );
    }
    assert!(!sandbox.work().join("started").exists());
    let session = sandbox.session("nightly");
    assert_eq!([&session["outcome"], &session["not_started"]], ["stopped", "budget"]);
    let incidents = sandbox.json(&["incidents"]);
    assert_eq!(incidents.as_array().unwrap().iter().filter(|it| it["status"] == "open").count(), 1, "{incidents:#}");

    sandbox.run(&["run", "--session", "weekly", "--", "true"]).success();
    sandbox.run(&["extend", "--budget", "cap:nightly", "--yes"]).success();
    sandbox.run(&["run", "--session", "nightly", "--", "true"]).success();
}

#[test]
fn a_run_that_was_refused_is_stopped_unless_an_extension_let_it_go_on() {
    for (is_extended, status) in [(false, 124), (true, 0)] {
        let sandbox = with_budget("machine", 0.1);
        let run = Run::start(&sandbox, &[]);
        assert_eq!([10, 1, 1, 1, 1].map(|cents| run.status_of(cents, &[])), [200, 400, 400, 400, 400]);
        assert_eq!(detections(&sandbox.session("nightly")), ["budget"]);
        if is_extended {
            sandbox.run(&["extend", "--budget", "cap", "--yes"]).success();
            assert_eq!(run.status_of(1, &[]), 200);
        }
        run.end().exited(status);
    }
}

#[test]
fn an_agent_that_only_its_calls_can_stop_is_killed_if_it_keeps_calling() {
    let sandbox = with_budget("machine", 1.0);
    sandbox.write("work/server", ANSWERING);
    sandbox.write("work/call", call_line(1, "fetch"));
    let agent = r#"echo >up; until [ -e go ]; do sleep 0.05; done; while cat call; do sleep 0.05; done | "$0" wrap -- sh server"#;
    let mut run = sandbox.supervise("nightly", agent);
    sandbox.written("up");
    Spender::new(&sandbox).spends(100, &[]);
    sandbox.write("work/go", "");
    assert_mentions(&run.finish().exited(124).stderr, &["killed by the budget guard"]);
    assert!(!sandbox.work().join("received").exists());
}

#[test]
fn an_agent_cannot_extend_its_own_budget() {
    let sandbox = with_budget("machine", 1.0);
    let run = sandbox.supervise("nightly", r#""$0" extend --budget cap --yes"#).finish().exited(1);
    assert_mentions(&run.stderr, &["may not do that for itself"]);
}

#[test]
fn max_total_cost_bounds_a_run_together_with_its_jobs() {
    let sandbox = Sandbox::new();
    let earlier = Run::start(&sandbox, &["--max-total-cost", "1"]);
    assert_eq!(earlier.status_of(40, &[]), 200);
    earlier.end().success();

    let mut run = Run::start(&sandbox, &["--max-total-cost", "1"]);
    for job in [&[][..], &["Mcpops-Session: a"], &["Mcpops-Session: b"]] {
        assert_eq!(run.status_of(30, job), 200);
    }
    assert_eq!(sandbox.session("nightly")["state"], "running");
    // The kill may end the meter before this reply is sent.
    let _client = ask_at(&run.meter, 30, &["Mcpops-Session: c"]);
    let ended = run.process.finish().exited(124);
    assert_mentions(&ended.stderr, &["the run and its jobs have spent $1.20, and their total limit is $1.00"]);
    assert_eq!(sandbox.session("nightly")["killed_by"], json!({"guard": "budget"}));
    assert_eq!(sandbox.budget_incidents(), ["critical open"]);
}

#[test]
fn a_run_whose_job_a_budget_refused_is_no_plain_success() {
    for (flags, status, shown) in [(&["--tenant", "acme"][..], 124, "stopped"), (&[], 0, "denied")] {
        let sandbox = with_budget("tenant", 1.0);
        let run = Run::start(&sandbox, &[flags, &["--max-cost", "5"]].concat());
        assert_eq!(run.status_of(120, &["Mcpops-Session: a", "Mcpops-Tenant: acme"]), 200);
        assert_eq!(run.status_of(10, &["Mcpops-Session: b", "Mcpops-Tenant: acme"]), 400);
        run.end().exited(status);
        assert_eq!(sandbox.json(&["jobs", "--filter", "job:nightly"])[0]["status"], shown);
        assert_eq!(sandbox.json(&["incidents", "--filter", "status:open"]).as_array().unwrap().len(), 1);
    }
}

#[test]
fn an_edit_that_raises_or_removes_a_budget_resolves_its_incident() {
    for (edited, is_watched) in [(monthly_budget("job", 5.0), false), (String::new(), true)] {
        let sandbox = with_budget("job", 1.0);
        let watch = is_watched.then(|| Guard::spawn(&mut sandbox.command(&["watch", "--metrics", "127.0.0.1:0"])));
        watch.iter().for_each(|watch| _ = scrape(watch));
        let run = Run::start(&sandbox, &["--max-cost", "5"]);
        assert_eq!(run.status_of(120, &[]), 200);
        run.end().success();
        let other_run = || sandbox.run(&["run", "--meter", "off", "--", "true"]).success();
        sandbox.config(&(monthly_budget("job", 1.0) + "# Another edit changes nothing."));
        other_run();
        assert_eq!(sandbox.budget_incidents(), ["critical open"]);
        sandbox.config(&edited);
        watch.is_none().then(other_run);
        wait_until("the resolution", || sandbox.budget_incidents() == ["critical resolved"]);
    }
}

#[test]
fn the_page_of_a_run_counts_what_its_jobs_spent() {
    let sandbox = paged("");
    let mut run = Run::start(&sandbox, &["--max-total-cost", "1"]);
    assert_eq!(run.status_of(60, &["Mcpops-Session: a"]), 200);
    let _client = ask_at(&run.meter, 60, &["Mcpops-Session: b"]);
    run.process.finish().exited(124);
    assert_mentions(pages(&sandbox, 1)[0]["text"].as_str().unwrap(), &["Cost so far: $1.20"]);
}

#[test]
fn a_spent_budget_that_is_lowered_has_an_open_incident_until_it_is_raised() {
    let sandbox = with_budget("job", 1.0);
    let run = Run::start(&sandbox, &["--max-cost", "5"]);
    assert_eq!(run.status_of(120, &[]), 200);
    run.end().success();
    for (limit, first) in [(0.5, "critical open"), (5.0, "critical resolved")] {
        sandbox.config(&monthly_budget("job", limit));
        sandbox.run(&["run", "--meter", "off", "--", "true"]).success();
        assert_eq!(sandbox.budget_incidents(), [first, "critical resolved"]);
    }
}

#[test]
fn a_run_whose_budget_is_extended_after_a_refusal_succeeds_and_its_page_counts_each_cost_once() {
    let sandbox = paged(&monthly_budget("tenant", 1.0));
    let (run, job) = (Run::start(&sandbox, &["--tenant", "acme"]), ["Mcpops-Session: a"]);
    assert_eq!([run.status_of(60, &job), run.status_of(50, &[]), run.status_of(10, &job)], [200, 200, 400]);
    assert_mentions(pages(&sandbox, 1)[0]["text"].as_str().unwrap(), &["Cost so far: $1.10"]);
    sandbox.run(&["extend", "--budget", "cap:acme", "--max-cost", "2", "--yes"]).success();
    sandbox.session_when("nightly", "to see the extension", |row| row["status"] == "ok");
    assert_eq!(run.status_of(100, &job), 200);
    run.end().success();
}

//! The programs of `docs/reference/frameworks.md`, taken from that page: of two tenants in one process, one is killed.

use serde_json::json;

use super::real_tests;
use crate::support::{Guard, MCPOPS, assert_mentions, wait_until};

const PAGE: &str = include_str!("../../../docs/reference/frameworks.md");

const SCENARIO: &str = r#"
    [model]
    closing = "The report is done."
    steps = [{ tool = "look_up" }, { tool = "publish" }]
    [servers.crm.tools.look_up]
    [servers.crm.tools.publish]
"#;

fn program(heading: &str) -> &'static str {
    let (_, section) = PAGE.split_once(&format!("\n## {heading}\n")).unwrap();
    section.split_once("```python\n").unwrap().1.split_once("```").unwrap().0
}

fn one_tenant_is_killed_and_the_other_finishes(heading: &str) {
    let sandbox = super::sandbox();
    // Each job waits at its second call, so the kill comes while both are at work.
    sandbox.config("[servers.crm]\nreview = ['publish']");
    sandbox.set_env("OPENAI_API_KEY", "dummy");
    sandbox.set_env("OPENAI_AGENTS_DISABLE_TRACING", "1");
    sandbox.write("work/jobs.py", program(heading));
    let scenario = sandbox.scenario("crm", SCENARIO);
    let api = sandbox.model_api(&scenario);
    let agent = ["python3", "jobs.py", MCPOPS, "wrap", "--name", "crm", "--"];
    let mut run = Guard::spawn(sandbox.around(&["run", "--session", "nightly"], &agent).args(scenario.server("crm")));
    for job in ["report-acme", "report-globex"] {
        sandbox.session_when(job, "to wait for its review", |row| row["pending_review"] == true);
    }

    sandbox.run(&["kill", "--tenant", "acme", "--yes"]).success();
    wait_until("the killed job to give up", || run.stdout().contains("report-acme failed"));
    sandbox.run(&["review", "approve", "report-globex", "--yes"]).success();
    let output = run.finish().success();
    assert_mentions(&output.stdout, &["killed by operator", "report-globex succeeded: The report is done."]);
    assert!(!output.stderr.contains("WARNING"), "{}", output.stderr);

    let row = |id| {
        let row = sandbox.session(id);
        json!(["tenant", "parent", "outcome", "iterations", "turns"].map(|field| &row[field]))
    };
    assert_eq!(row("report-acme"), json!(["acme", "nightly", "stopped", 1, 2]));
    assert_eq!(row("report-globex"), json!(["globex", "nightly", "succeeded", 2, 3]));
    assert_eq!(row("nightly"), json!([null, null, "succeeded", 3, 5]));
    assert_eq!(sandbox.session("nightly")["tokens"], api.tokens());
    assert!(api.requests().iter().all(|request| !request["headers"].to_string().contains("mcpops")));
}

real_tests! {
    openai_agents_sdk: one_tenant_is_killed_and_the_other_finishes("OpenAI Agents SDK");
    pydantic_ai: one_tenant_is_killed_and_the_other_finishes("Pydantic AI");
    langgraph: one_tenant_is_killed_and_the_other_finishes("LangGraph");
}

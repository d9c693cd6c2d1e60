//! Runs have outcomes, and jobs page when they fail, are missed or keep being restarted.

mod guard_incidents;
mod listing;
mod missed;
mod outcomes;
mod rerun;
mod restart_loop;
mod signals;
mod tenants;
mod unheard;

use serde_json::Value;

use crate::support::{Output, Sandbox, output};

/// Runs the script as a run of the job, to its end.
fn run(sandbox: &Sandbox, job: &str, script: &str) -> Output {
    run_with(sandbox, job, &[], script)
}

fn run_with(sandbox: &Sandbox, job: &str, options: &[&str], script: &str) -> Output {
    output(&mut sandbox.around_script(&[&["run", "--session", job], options].concat(), script))
}

/// A run that the time limit's guard stops.
fn run_until_stopped(sandbox: &Sandbox, job: &str) {
    let stopped = run_with(sandbox, job, &["--max-minutes", "0.001"], "exec sleep 60").exited(124);
    assert!(stopped.stderr.contains("time_limit"), "{stopped:?}");
}

/// The statuses of the incidents of one category, sorted.
fn incidents(sandbox: &Sandbox, category: &str) -> Vec<String> {
    let all = sandbox.json(&["incidents"]);
    let of_category = all.as_array().unwrap().iter().filter(|incident| incident["category"] == category);
    let mut statuses: Vec<String> = of_category.map(|it| it["status"].as_str().unwrap().to_owned()).collect();
    statuses.sort();
    statuses
}

#[track_caller]
fn job(sandbox: &Sandbox, name: &str) -> Value {
    sandbox.json(&["jobs"]).as_array().unwrap().iter().find(|job| job["job"] == name).unwrap().clone()
}

/// A script that makes this many calls through a tap, of tools with different names.
fn calling(sandbox: &Sandbox, calls: usize) -> String {
    let server =
        r#"n=0; while read -r line; do n=$((n+1)); echo '{"jsonrpc":"2.0","id":'$n',"result":{"content":[]}}'; done"#;
    sandbox.write("work/server", server);
    let lines: String = (1..=calls).map(|id| crate::support::call_line(id, &format!("get_{id}"))).collect();
    sandbox.write(format!("work/calls{calls}"), lines);
    format!(r#""$0" wrap --name shop -- sh server <calls{calls} >/dev/null"#)
}

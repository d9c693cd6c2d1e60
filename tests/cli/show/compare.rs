//! `mcpops compare`, and the console's key for it.

use serde_json::{Value, json};

use crate::support::{Sandbox, Terminal, assert_mentions, output};

/// One run of the job `nightly`. Its arguments have a date and an id that are new each day.
fn run(sandbox: &Sandbox, day: u32, version: &str, middle: &str, status: i32) {
    let script = format!(
        r#"
        model.steps = [
            {{ tool = "shop/list", arguments = {{ since = "2026-03-0{day}T03:00:00Z" }} }},
            {middle}
            {{ tool = "shop/put", arguments = {{ key = "5e0c1a2b-0000-4000-8000-00000000000{day}" }} }},
        ]
        [servers.shop]
        version = "{version}"
        tools = {{ list.text = "a", get.text = "b", put.text = "c" }}
        "#
    );
    let scenario = sandbox.scenario(&format!("day-{day}"), &script);
    let _api = sandbox.model_api(&scenario);
    let agent =
        [&["sh", "-c", &format!(r#""$@"; exit {status}"#), "sh"].map(String::from)[..], &scenario.agent()].concat();
    output(&mut sandbox.around(&["run", "--session", "nightly"], &agent)).exited(status);
}

#[test]
fn runs_that_differ_only_in_ids_and_times_do_not_part() {
    let sandbox = Sandbox::new();
    run(&sandbox, 1, "1.0.0", "", 0);
    assert_mentions(&sandbox.run(&["compare", "nightly"]).exited(1).stderr, &["nightly has no other successful run"]);
    run(&sandbox, 2, "1.0.0", "", 0);
    let compared = sandbox.json(&["compare", "nightly.1", "nightly"]);
    assert_eq!((&compared["parted"], &compared["first_difference"]), (&json!(false), &Value::Null));
    assert_mentions(
        &sandbox.run(&["compare", "nightly.1", "nightly"]).success().stdout,
        &["Both made the same 2 calls"],
    );
}

#[test]
fn a_name_that_tenants_share_is_compared_for_one_and_names_the_others() {
    let sandbox = Sandbox::new();
    for tenant in ["acme", "globex", "acme", "globex"] {
        sandbox.run(&["run", "--session", "sync", "--tenant", tenant, "--meter", "off", "--", "true"]).success();
    }
    let compared = sandbox.run(&["compare", "sync"]).success();
    assert_mentions(&compared.stdout, &["A: sync.2, for globex", "B: sync, for globex"]);
    assert_mentions(&compared.stderr, &["sync also runs for acme; `mcpops compare sync.3`"]);
    assert_eq!(sandbox.run(&["compare", "sync.3"]).success().stderr, "");
}

#[test]
fn a_failed_run_is_compared_with_the_last_success() {
    let sandbox = Sandbox::new();
    run(&sandbox, 1, "1.0.0", "", 0);
    run(&sandbox, 2, "1.0.0", "", 1);
    run(&sandbox, 3, "2.0.0", r#"{ tool = "shop/get", times = 2 },"#, 1);
    let compared = sandbox.json(&["compare", "nightly"]);
    assert_eq!([&compared["a"]["id"], &compared["b"]["id"]], ["nightly.1", "nightly"]);
    let first = &compared["first_difference"];
    assert_eq!([&first["call"], &first["a"]["tool"], &first["b"]["tool"]], [&json!(2), &json!("put"), &json!("get")]);
    let changes: Vec<_> =
        compared["alignment"].as_array().unwrap().iter().map(|it| json!([it["change"], it["count"]])).collect();
    assert_eq!(changes, [json!(["same", 1]), json!(["only_b", 2]), json!(["same", 1])]);
    assert_eq!(compared["servers"], json!([{"server": "shop", "a": {"version": "1.0.0"}, "b": {"version": "2.0.0"}}]));
    assert_eq!([&compared["tools"][0]["a"]["calls"], &compared["tools"][0]["b"]["calls"]], [0, 2]);
    assert_eq!([&compared["models"][0]["a"]["turns"], &compared["models"][0]["b"]["turns"]], [3, 5]);
    assert!(compared["cost_usd"]["change"].as_f64() > Some(0.0));

    let mut console = Terminal::sized(&sandbox.command(&[]), 120, 40);
    console.wait_for("of 3");
    console.send("/calls>3\rC");
    console.wait_for_all(&["first differ at call 2", "A is nightly.1, B is nightly", "2.0.0", "changed"]);
}

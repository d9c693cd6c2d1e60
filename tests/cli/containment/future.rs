//! Standing orders: `hold` and `kill` with `--future`.

use serde_json::json;

use crate::identity::orchestrator::{SERVER, assert_served, call, call_and_wait, named, orchestrator};
use crate::support::{Endpoint, Guard, McpClient, Peer, Sandbox, Terminal, assert_mentions, output};

fn order(sandbox: &Sandbox, verb: &str, selector: &[&str]) -> String {
    sandbox.run(&[&[verb], selector, &["--future", "--yes", "--reason", "offboarding"]].concat()).success().stdout
}

fn run_for(sandbox: &Sandbox, tenant: &str) -> crate::support::Output {
    output(&mut sandbox.around_script(&["run", "--session", "nightly", "--tenant", tenant], "echo started"))
}

#[test]
fn a_kill_with_no_live_session_keeps_runs_from_starting_by_any_alias_until_its_release() {
    let sandbox = Sandbox::new();
    sandbox.config("[tenants.aliases]\nacme = ['0b9c']");
    assert_mentions(&order(&sandbox, "kill", &["--tenant", "0b9c"]), &["No such session is live"]);
    for tenant in ["acme", "0b9c"] {
        let run = run_for(&sandbox, tenant).exited(124);
        assert_eq!(run.stdout, "");
        assert_mentions(&run.stderr, &["standing order", "tenant acme"]);
        assert_eq!(sandbox.session("nightly")["state"], "killed");
    }
    run_for(&sandbox, "globex").success();
    sandbox.run(&["hold", "--tenant", "acme", "--future", "--yes"]).exited(1);

    order(&sandbox, "release", &["--tenant", "acme"]);
    assert_eq!(run_for(&sandbox, "acme").success().stdout, "started\n");
    let audit = sandbox.json(&["audit"]);
    let entry = |index: usize| json!([audit[index]["action"], audit[index]["target"], audit[index]["reason"]]);
    assert_eq!(
        [entry(1), entry(3)],
        [json!(["kill", "tenant 0b9c", "offboarding"]), json!(["release", "tenant acme", "offboarding"])]
    );
    let again = sandbox.run(&["release", "--tenant", "acme", "--future", "--yes"]).exited(1);
    assert_mentions(&again.stderr, &["no standing order"]);
}

#[test]
fn a_kill_covers_live_and_later_jobs_and_its_release_revives_only_those() {
    let sandbox = Sandbox::new();
    let mut run = orchestrator(&sandbox, "nightly", &[]);
    let [live, own, late] = ["live", "own", "late"].map(|job| named(job, "acme"));
    assert_served(&mut run, &live);
    assert_served(&mut run, &own);
    sandbox.run(&["kill", "own", "--yes"]).success();
    assert_mentions(&order(&sandbox, "kill", &["--tenant", "acme"]), &["1 of 1"]);
    for job in [&live, &late] {
        assert_mentions(&call(&mut run, job), &["killed by the standing order"]);
    }
    assert_served(&mut run, &named("other", "globex"));
    assert_mentions(&sandbox.run(&["release", "late", "--yes"]).exited(1).stderr, &["release --tenant acme --future"]);

    sandbox.run(&["release", "--tenant", "acme", "--yes"]).success();
    for job in [&live, &late, &named("later", "acme")] {
        assert_served(&mut run, job);
    }
    assert_mentions(&call(&mut run, &own), &["killed by operator"]);
}

#[test]
fn a_kill_ends_a_live_run_and_stops_a_later_taps_server() {
    let sandbox = Sandbox::new();
    let mut run = orchestrator(&sandbox, "nightly", &[]);
    assert_served(&mut run, &named("a", "acme"));
    assert_mentions(&order(&sandbox, "kill", &["--server", "crm"]), &["verified gone", "1 of 1"]);
    run.child.finish().exited(124);
    let tap =
        |name, id| McpClient::spawn(&mut sandbox.around_script(&["wrap", "--name", name, "--session", id], SERVER));
    let _stopped = tap("crm", "late");
    sandbox.session_when("late", "to be killed", |row| row["state"] == "killed");
    assert_served(&mut tap("files", "other"), &json!({}));
    order(&sandbox, "release", &["--server", "crm"]);
    assert_served(&mut tap("crm", "next"), &json!({}));
}

#[test]
fn a_hold_of_a_server_makes_a_later_run_and_its_jobs_wait() {
    let sandbox = Sandbox::new();
    order(&sandbox, "hold", &["--server", "crm"]);
    let mut run = orchestrator(&sandbox, "nightly", &[]);
    call_and_wait(&sandbox, &mut run, &json!({}), "nightly");
    call_and_wait(&sandbox, &mut run, &named("a", "acme"), "a");
    order(&sandbox, "release", &["--server", "crm"]);
    for _ in 0..2 {
        assert_eq!(run.receive()["result"]["tools"], json!([]));
    }
}

#[test]
fn a_kill_reaches_a_meter_that_was_started_before_it() {
    let (sandbox, provider) = (Sandbox::new(), Endpoint::new());
    let (_meter, address) = sandbox.meter(&provider.url, &[]);
    order(&sandbox, "kill", &["--tenant", "acme"]);
    let mut client = Peer::new(std::net::TcpStream::connect(&address).unwrap());
    client.send_message("POST /v1/messages HTTP/1.1\r\nHost: localhost", &["Mcpops-Tenant: acme"], b"{}");
    assert_mentions(&client.receive().json().to_string(), &["standing order"]);
    assert!(provider.is_idle());
}

#[test]
fn an_order_shows_everywhere_and_a_damaged_one_still_holds() {
    let sandbox = Sandbox::new();
    assert_mentions(&order(&sandbox, "kill", &["--tenant", "Acme Inc"]), &["check its spelling"]);
    let release = "mcpops release --tenant 'Acme Inc' --future";
    for args in [&["sessions"][..], &["sessions", "--all", "--json"], &["tenants"]] {
        assert_mentions(&sandbox.run(args).success().stderr, &[release]);
    }
    assert_mentions(&sandbox.run(&["doctor"]).stdout, &[release]);
    assert_eq!(sandbox.json(&["tenants"])[0]["status"], "killed");
    let mut console = Terminal::sized(&sandbox.command(&[]), 120, 30);
    console.wait_for("tenant Acme Inc killed");
    console.send("5");
    console.wait_for("■ killed");

    let file = std::fs::read_dir(sandbox.state().join("orders")).unwrap().next().unwrap().unwrap().path();
    std::fs::write(file, "").unwrap();
    let _run =
        Guard::spawn(&mut sandbox.around_script(&["run", "--session", "a", "--tenant", "Acme Inc"], "sleep 600"));
    sandbox.session_when("a", "to be held", |row| row["state"] == "held");
    order(&sandbox, "release", &["--tenant", "Acme Inc"]);
    assert_eq!(sandbox.session("a")["state"], "running");
}

#[test]
fn an_order_needs_a_selector_and_no_agent_lifts_it() {
    let sandbox = Sandbox::new();
    for args in [&["kill", "--future"][..], &["hold", "job", "--future"], &["kill", "--orphans", "--future"]] {
        sandbox.run(args).exited(2);
    }
    sandbox.run(&["kill", "--tenant", "acme", "--future", "--dry-run"]).success();
    run_for(&sandbox, "acme").success();
    order(&sandbox, "kill", &["--tenant", "acme"]);
    let agent = sandbox.supervise("agent", r#""$0" release --tenant acme --future --yes"#).finish().exited(1);
    assert_mentions(&agent.stderr, &["runs inside session agent"]);
    run_for(&sandbox, "acme").exited(124);
}

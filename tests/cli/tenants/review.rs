//! The review gate.

use super::*;
use crate::support::{Terminal, call_line, output};

#[test]
fn retries_wait_too_and_an_approval_outlives_a_cancelled_call() {
    let shop = Shop::new(REVIEW);
    let (mut agent, long) = (shop.tap("job"), "word ".repeat(4_000));
    agent.send(&json!({"jsonrpc": "2.0", "method": "tools/call", "params": {"name": "put"}}));
    send_put(&mut agent, 1, &long);
    send_put(&mut agent, 2, "again");
    shop.wait_for_calls("job", 2);
    assert_passed(&agent.call("get", product(1, "")));
    for id in ["put-1", "put-2"] {
        agent.send(&json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": id}}));
    }
    shop.wait_for_calls("job", 0);
    assert_eq!(shop.sandbox.json(&["review"])[0]["arguments"], product(1, &long));
    shop.act(&["review", "approve", "job"]);
    assert_passed(&agent.call("put", product(1, "retry")));
    assert_eq!(shop.written(), [("client_b/1".into(), "retry".into())]);
}

#[test]
fn a_rejection_halts_the_batch() {
    let shop = Shop::new(REVIEW);
    let mut agent = shop.tap("job");
    send_put(&mut agent, 1, "SPLASH");
    shop.wait_for_calls("job", 1);
    shop.act(&["review", "reject", "job"]);
    assert_refused(&agent.receive()["result"], &["rejected"]);
    assert_refused(&agent.call("put", product(2, "SPLASH")), &["rejected"]);
    shop.sandbox.run(&["review", "approve", "job", "--yes"]).exited(1);
    assert_eq!(shop.written(), []);
}

#[test]
fn an_unanswered_review_pages_and_still_waits() {
    let shop = Shop::new("");
    let pager = json!(["sh", "-c", "cat >\"$0\"; echo >>\"$0\"", shop.sandbox.work().join("page")]);
    shop.configure(&format!("{REVIEW}\n[profiles.unattended]\nreview_page_seconds = 1\n[[paging.routes]]\nkind = 'command'\ncommand = {pager}"));
    let mut agent = shop.tap("job");
    send_put(&mut agent, 1, "SPLASH");
    assert_mentions(&shop.sandbox.written("page"), &["critical", "review"]);
    assert_eq!((&shop.sandbox.session("job")["pending_review"], shop.written()), (&json!(true), vec![]));
}

#[test]
fn a_write_that_waited_behind_another_guard_still_opens_its_review() {
    let shop = Shop::new(REVIEW);
    let mut agent = shop.tap("job");
    agent.call("get_signed", json!({"client_id": "client_b"}));
    shop.act(&["hold", "job"]);
    send_put(&mut agent, 1, "Plain");
    shop.wait_for_calls("job", 1);
    shop.act(&["release", "job"]);
    shop.sandbox.session_when("job", "its review", |row| row["pending_review"] == true);
    shop.act(&["review", "approve", "job"]);
    assert_passed(&agent.receive()["result"]);
}

#[test]
fn an_agent_cannot_approve_its_own_write() {
    let shop = Shop::new(REVIEW);
    shop.sandbox.write("work/call", call_line(1, "put"));
    let agent = r#"{ cat call; until "$0" review --json | grep -q put; do sleep 0.05; done
        env -u MCPOPS_SESSION "$0" review approve job --yes >&2; } | "$0" wrap --name shop -- sh -c 'wc -c >received'"#;
    let run = output(&mut shop.sandbox.around_script(&["run", "--session", "job"], agent));
    assert_mentions(&run.stderr, &["runs inside session job"]);
    assert_eq!(shop.sandbox.written("received").trim(), "0");
}

#[test]
fn a_gate_outlives_its_config_and_its_name_until_it_is_lifted() {
    let shop = Shop::new(REVIEW);
    drop(shop.tap("first"));
    let lift = ["review", "lift", "shop", "put", "--yes", "--reason", "now a draft"];
    assert_mentions(&shop.sandbox.run(&lift).exited(1).stderr, &["still gates"]);
    shop.configure("");
    for name in ["shop", "renamed"] {
        let mut agent = shop.tap_with(&["--name", name, "--session", name]);
        send_put(&mut agent, 1, "SPLASH");
        shop.wait_for_calls(name, 1);
    }
    shop.sandbox.run(&lift[..5]).exited(2);
    shop.sandbox.run(&lift).success();
    assert_mentions(&shop.sandbox.json(&["audit"]).to_string(), &["lift-gate", "now a draft"]);
    assert_passed(&shop.tap("last").call("put", product(1, "Plain")));
}

#[test]
fn an_operator_approves_and_rolls_back_in_the_console() {
    let shop = Shop::new(&format!("{REVIEW}\n{STASH}"));
    let mut agent = shop.tap("job");
    send_put(&mut agent, 1, "SPLASH");
    let mut console = Terminal::spawn(&shop.sandbox.command(&[]));
    console.wait_for("REVIEW (v): job waits");
    console.send("v");
    console.wait_for(r#""text": "SPLASH""#);
    console.confirm("Approved: job");
    console.wait_for("put sku=1: SPLASH");
    console.send("h");
    console.wait_for("Hold job?");
    console.confirm("Holding job");
    console.wait_for("releases it");
    console.send("w");
    console.wait_for("shop/put: 1 write");
    console.send("u");
    console.wait_for("Roll back job?");
    console.confirm("1 write restored and verified");
    assert_eq!(shop.items(), [original(1)].into());
}

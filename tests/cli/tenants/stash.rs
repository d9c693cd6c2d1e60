//! Stashes and rollback.

use super::*;

fn held_after(writes: &[(usize, &str)]) -> (Shop, McpClient) {
    let shop = Shop::new(STASH);
    let mut agent = shop.tap("job");
    writes.iter().for_each(|(sku, text)| assert_passed(&agent.call("put", product(*sku, text))));
    assert_mentions(&shop.sandbox.run(&["rollback", "job", "--yes"]).exited(1).stderr, &["hold or kill"]);
    shop.act(&["hold", "job"]);
    (shop, agent)
}

#[test]
fn a_write_whose_previous_value_is_in_doubt_is_refused() {
    for (key, cause) in [("error = 'index is down'", "index is down"), ("signs = 'client_a'", "tenant check")] {
        let shop = Shop::new(STASH);
        shop.sandbox.scenario("shop", &SERVERS.replace("gets =", &format!("{key}, gets =")));
        assert_refused(&shop.tap("job").call("put", product(1, "Plain")), &["could not be stashed", cause]);
        assert_eq!(shop.written(), []);
    }
}

#[test]
fn two_writes_unwind_and_another_persons_change_stays() {
    let (shop, _agent) = held_after(&[(1, "one"), (2, "one"), (1, "two")]);
    McpClient::connect(&mut shop.sandbox.program(&shop.server)).call("put", product(2, "by hand"));
    assert_mentions(&shop.act(&["rollback", "job"]), &["2 writes restored", "1 skipped", "since:\n  sku=2"]);
    assert_eq!(shop.items(), [original(1), ("client_b/2".into(), "by hand".into())].into());
}

#[test]
fn a_failure_is_left_for_the_next_run_which_waits_out_rate_limits() {
    let (shop, _agent) = held_after(&[(1, "one"), (2, "one"), (1, "two")]);
    shop.script_put("error = 'read-only mode'");
    let failed = shop.sandbox.run(&["rollback", "job", "--yes"]).exited(1).stdout;
    assert_mentions(&failed, &["3 not restored", "read-only mode"]);
    shop.script_put("rate_limit_every = 2");
    shop.act(&["rollback", "job"]);
    assert_eq!(shop.items(), [original(1), original(2)].into());
}

#[test]
fn only_its_own_tenants_purge_erases_a_stash() {
    let (shop, mut agent) = held_after(&[(1, "one")]);
    agent.child.finish();
    for (tenant, status) in [("client_a", 0), ("client_b", 1)] {
        shop.sandbox.run(&["purge", tenant, "--confirm", tenant]);
        shop.sandbox.run(&["rollback", "job", "--dry-run"]).exited(status);
    }
}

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
fn a_read_tool_may_name_the_item_and_its_fields_otherwise() {
    let names = "read_as = { sku = 'id' }, fields = { body = 'text' }, passthrough = ['comment']";
    let shop = Shop::new(&format!("stashes = [{{ write = 'put', read = 'get', key = ['sku'], {names} }}]"));
    let tools = "get = { gets = '{id}', text = 'old {id}' }\nput = { puts = '{sku}', text = '{body}' }";
    shop.sandbox.scenario("shop", &format!("[servers.shop.tools]\n{tools}"));
    let mut agent = shop.tap("job");
    assert_refused(&agent.call("put", json!({"sku": 7, "body": "new", "price": 3})), &["price", "passthrough"]);
    assert_passed(&agent.call("put", json!({"sku": 7, "body": "new", "comment": "weekly"})));
    shop.act(&["hold", "job"]);
    shop.act(&["rollback", "job"]);
    assert_eq!(shop.written(), [("7".into(), "new".into()), ("7".into(), "old 7".into())]);
}

#[test]
fn a_stashes_own_read_must_be_signed_where_signing_is_required() {
    let shop = Shop::new(&format!("{STASH}\nrequire_signed = ['get']"));
    assert_refused(&shop.tap("job").call("put", product(1, "Plain")), &["could not be stashed", "tenant check"]);
    assert_eq!(shop.written(), []);
}

#[test]
fn a_flush_keeps_the_stash() {
    let (shop, _agent) = held_after(&[(1, "one")]);
    shop.sandbox.write("home/cache/client_b.json", "{}");
    shop.configure(&format!(
        "{STASH}\n[[caches]]\nname = 'c'\nkind = 'files'\nroot = '~/cache'\npaths = ['{{tenant}}.json']"
    ));
    shop.sandbox.run(&["purge", "client_b", "--flush", "--confirm", "client_b"]).success();
    shop.act(&["rollback", "job"]);
    assert_eq!(shop.items(), [original(1)].into());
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

//! The tenant check, and the blast radius.

use super::*;

fn checks(shop: &Shop) -> Vec<Value> {
    let calls = shop.sandbox.traffic("job").into_iter().filter(|entry| entry["tool"].is_string());
    calls.map(|call| call["tenant_check"].clone()).collect()
}

#[test]
fn an_alias_is_its_tenant_and_an_unsigned_reply_is_no_pass() {
    let shop = Shop::new("[tenants]\naliases = { client_b = ['client_a'] }");
    let mut agent = shop.tap("job");
    for tool in ["get_signed", "get_voice"] {
        assert_passed(&agent.call(tool, json!({"client_id": "client_b"})));
    }
    assert_eq!(checks(&shop), ["verified", "unverified"]);
    assert_mentions(&shop.sandbox.run(&["tail", "job", "--no-follow"]).stdout, &[" verified", " unverified"]);
}

#[test]
fn only_a_known_tenant_or_a_configured_path_refuses_a_request() {
    let shop = Shop::new("tenant_arguments = ['scope.project']");
    let (mut agent, _other) = (shop.tap("job"), shop.tap_with(&["--session", "other", "--tenant", "acme"]));
    assert_passed(&agent.call("get_voice", json!({"client_id": "oauth-app-7"})));
    assert_refused(&agent.call("put", json!({"client_id": "acme"})), &["acme", "client_b"]);
    assert_refused(&agent.call("put", json!({"scope": {"project": "new"}})), &["new", "client_b"]);
    assert_eq!(shop.written(), []);
}

#[test]
fn a_configured_path_signs_a_result() {
    let shop = Shop::new("tenant_results = ['rows.*.project']");
    shop.sandbox
        .scenario("shop", r#"servers.shop.tools.rows.text = '{"rows":[{"project":"client_b"},{"project":"{p}"}]}'"#);
    let mut agent = shop.tap("job");
    assert_passed(&agent.call("rows", json!({"p": "client_b"})));
    assert_refused(&agent.call("rows", json!({"p": "client_a"})), &["client_a", "client_b"]);
    assert_eq!(checks(&shop), ["verified", "mismatched"]);
}

#[test]
fn a_signature_and_a_tenant_argument_can_be_required() {
    let shop = Shop::new("require_signed = ['get_voice']\nrequire_tenant = ['get']");
    let mut agent = shop.tap("job");
    assert_refused(&agent.call("get_voice", json!({})), &["did not say which tenant"]);
    assert_refused(&agent.call("get", json!({"sku": 1})), &["names no tenant"]);
    assert_passed(&agent.call("get", product(1, "")));
}

#[test]
fn a_reply_too_large_to_inspect_is_withheld_where_signing_is_required() {
    let shop = Shop::new("require_signed = ['*']");
    let server = r#"read -r call; printf '{"jsonrpc":"2.0","id":1,"result":{"content":[{"type":"text","text":"'
        head -c 34000000 /dev/zero | tr '\0' a; echo '"}]}}'; read -r end"#;
    let mut agent = McpClient::spawn(&mut shop.sandbox.around_script(&["wrap", "--name", "shop"], server));
    assert_refused(&agent.call("get", json!({})), &["must sign"]);
}

#[test]
fn two_tenants_with_one_result_raise_a_warning() {
    for (settings, length, warnings) in [("", 80, 1), ("", 5, 0), ("shared_tools = ['guide']", 80, 0)] {
        let shop = Shop::new(settings);
        shop.sandbox.scenario("shop", &format!("servers.shop.tools.guide.text = '{}'", "x".repeat(length)));
        for tenant in ["client_a", "client_b"] {
            assert_passed(
                &shop.tap_with(&["--name", "shop", "--session", tenant]).call("guide", json!({"tenant": tenant})),
            );
        }
        assert_eq!(detections(&shop.sandbox.session("client_b")), vec!["tenant_mismatch"; warnings]);
    }
}

#[test]
fn the_blast_radius_starts_at_the_suspect_reply() {
    let shop = Shop::new("");
    let mut agent = shop.tap_with(&["--name", "shop", "--session", "job"]);
    for (sku, tool) in ["put", "get_signed", "put", "get", "put"].into_iter().enumerate() {
        agent.call(tool, product(sku, "SPLASH"));
    }
    let radius = shop.sandbox.json(&["writes", shop.sandbox.json(&["incidents"])[0]["id"].as_str().unwrap()]);
    let targets: Vec<_> = radius["writes"].as_array().unwrap().iter().map(|write| write["target"].clone()).collect();
    assert_eq!(targets, ["sku=2", "sku=4"]);
    assert_eq!(shop.sandbox.json(&["writes", "job"])["by_tool"], json!({"shop/put": 3}));
}

#[test]
fn a_write_that_landed_at_the_wrong_tenant_is_in_its_own_radius() {
    let shop = Shop::new("");
    shop.script_put("signs = 'client_a'");
    assert_refused(&shop.tap("job").call("put", product(7, "Plain")), &["client_a"]);
    let radius = shop.sandbox.json(&["writes", shop.sandbox.json(&["incidents"])[0]["id"].as_str().unwrap()]);
    assert_eq!(radius["writes"][0]["target"], "sku=7");
}

//! Tenant safety. Here is the incident itself: a style-guide server answers client_b with client_a's voice, and the
//! agent goes on to rewrite 1,920 products.

mod check;
mod judge;
mod review;
mod rollback;
mod stash;

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::support::{Guard, McpClient, Sandbox, assert_mentions, detections, wait_until};

const PRODUCTS: usize = 1_920;
const SERVERS: &str = r#"
servers.shop.tools.get_voice = { text = "SPLASH", annotations.readOnlyHint = true }
servers.shop.tools.get_signed = { text = "SPLASH", signs = "client_a", annotations.readOnlyHint = true }
servers.shop.tools.get = { gets = "{client_id}/{sku}", text = "Plain \"é\"\n{sku}", annotations.readOnlyHint = true }
servers.shop.tools.put = { puts = "{client_id}/{sku}", text = "{text}" }
"#;
const REVIEW: &str = "review = ['put']";
pub const STASH: &str = "stashes = [{ write = 'put', read = 'get', key = ['client_id', 'sku'] }]";
const JUDGE: &str =
    r#"judges = [{ tools = ['put'], command = ['sh', '-c', 'grep -q SPLASH && echo "fail: too loud" || echo pass'] }]"#;

pub struct Shop {
    pub sandbox: Sandbox,
    server: Vec<String>,
}

impl Shop {
    /// `settings` go into the config's `[servers.shop]`.
    pub fn new(settings: &str) -> Shop {
        let sandbox = Sandbox::new();
        let shop = Shop { server: sandbox.scenario("shop", SERVERS).server("shop"), sandbox };
        shop.configure(settings);
        shop
    }

    fn configure(&self, settings: &str) {
        let profile = "[profiles.batch]\nextends = 'unattended'\nmax_iterations = 'off'";
        self.sandbox.config(&format!("{profile}\n[servers.shop]\ncommand = {}\n{settings}", json!(self.server)));
    }

    /// Gives `put` another key in the servers that start from now on.
    fn script_put(&self, key: &str) {
        self.sandbox.scenario("shop", &SERVERS.replace("puts =", &format!("{key}, puts =")));
    }

    fn tap_with(&self, flags: &[&str]) -> McpClient {
        let mut client = McpClient::connect(&mut self.sandbox.around(&[&["wrap"], flags].concat(), &self.server));
        client.tool_names();
        client
    }

    pub fn tap(&self, session: &str) -> McpClient {
        self.tap_with(&["--name", "shop", "--session", session, "--tenant", "client_b", "--profile", "batch"])
    }

    pub fn act(&self, args: &[&str]) -> String {
        self.sandbox.run(&[args, &["--yes"]].concat()).success().stdout
    }

    /// Every write that reached the server, as key and text.
    pub fn written(&self) -> Vec<(String, String)> {
        let log = std::fs::read_to_string(self.sandbox.root().join("scenarios/shop.shop.items")).unwrap_or_default();
        log.lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
    }

    pub fn items(&self) -> BTreeMap<String, String> {
        self.written().into_iter().collect()
    }

    fn wait_for_calls(&self, session: &str, waiting: u64) -> Value {
        self.sandbox.session_when(session, "to have its calls wait", |row| row["waiting"] == waiting)
    }
}

pub fn product(sku: usize, text: &str) -> Value {
    json!({"client_id": "client_b", "sku": sku, "text": text})
}

pub fn original(sku: usize) -> (String, String) {
    (format!("client_b/{sku}"), format!("Plain \"é\"\n{sku}"))
}

/// Does not wait for the reply.
fn send_put(client: &mut McpClient, sku: usize, text: &str) {
    let params = json!({"name": "put", "arguments": product(sku, text)});
    client.send(&json!({"jsonrpc": "2.0", "id": format!("put-{sku}"), "method": "tools/call", "params": params}));
}

#[track_caller]
fn assert_refused(result: &Value, words: &[&str]) {
    assert_eq!(result["isError"], true, "{result}");
    assert_mentions(result["content"][0]["text"].as_str().unwrap(), words);
}

#[track_caller]
fn assert_passed(result: &Value) {
    assert!(result["content"].is_array() && result["isError"] != true, "{result}");
}

#[test]
fn with_signed_replies_no_wrong_write_is_made() {
    let shop = Shop::new("");
    let mut agent = shop.tap("job");
    let reply = agent.call("get_signed", json!({"client_id": "client_b"}));
    assert_refused(&reply, &["client_a", "client_b"]);
    assert!(!reply.to_string().contains("SPLASH"));
    (0..PRODUCTS).for_each(|sku| assert_refused(&agent.call("put", product(sku, "SPLASH")), &["writes are refused"]));
    assert_eq!(shop.written(), []);
    assert_passed(&agent.call("get", product(1, "")));
    shop.act(&["release", "job"]);
    assert_passed(&agent.call("put", product(1, "Plain")));
}

#[test]
fn with_the_review_gate_nothing_is_written_before_approval() {
    let shop = Shop::new(REVIEW);
    let mut agent = shop.tap("job");
    assert_passed(&agent.call("get_voice", json!({"client_id": "client_b"})));
    send_put(&mut agent, 0, "SPLASH");
    shop.wait_for_calls("job", 1);
    assert_eq!(shop.written(), []);
    shop.act(&["review", "approve", "job"]);
    assert_passed(&agent.receive()["result"]);
    (1..PRODUCTS).for_each(|sku| assert_passed(&agent.call("put", product(sku, "SPLASH"))));
    assert_eq!(shop.written().len(), PRODUCTS);
}

#[test]
fn with_only_the_judge_the_batch_is_held_at_the_second_failure() {
    let shop = Shop::new(JUDGE);
    let mut agent = shop.tap("job");
    for (sku, state) in [(0, "running"), (1, "held")] {
        assert_refused(&agent.call("put", product(sku, "SPLASH")), &["too loud"]);
        assert_eq!(shop.sandbox.session("job")["state"], state);
    }
    send_put(&mut agent, 2, "SPLASH");
    assert_eq!(detections(&shop.wait_for_calls("job", 1)), ["quality_gate"]);
    assert_eq!(shop.sandbox.json(&["incidents"])[0]["severity"], "critical");
    assert_eq!(shop.written(), []);
}

#[test]
fn with_only_the_stash_all_is_restored_though_the_rollback_is_killed_half_way() {
    let shop = Shop::new(STASH);
    let mut agent = shop.tap("job");
    (0..PRODUCTS).for_each(|sku| assert_passed(&agent.call("put", product(sku, &format!("SPLASH {sku}")))));
    let session = shop.sandbox.session("job");
    assert_eq!((&session["iterations"], detections(&session)), (&json!(PRODUCTS), vec![]));
    shop.act(&["hold", "job"]);

    shop.script_put("hangs_at = 960");
    let rollback = Guard::spawn(&mut shop.sandbox.command(&["rollback", "job", "--yes"]));
    wait_until("half to be restored", || shop.written().len() == PRODUCTS + 960);
    drop(rollback);
    shop.sandbox.scenario("shop", SERVERS);
    assert_mentions(&shop.act(&["rollback", "job"]), &["restored 959 writes", "961 writes restored and verified"]);
    assert!(shop.written()[PRODUCTS..] == (0..PRODUCTS).rev().map(original).collect::<Vec<_>>());
}

//! The checks, the retirement and the receipt of a purge, and the caches that are not files.

use std::fs;

use proptest::prelude::*;
use serde_json::json;

use crate::support::{
    ANSWERING, Endpoint, McpClient, Sandbox, Terminal, assert_mentions, detections, through_the_binary,
};

const PURGE: [&str; 4] = ["purge", "acme", "--confirm", "acme"];
const INDEX: &str = "[[caches]]\nname = 'index'\nkind = 'json'\nfile = '~/index.json'\n";
const FILES: &str = "[[caches]]\nname = 'files'\nkind = 'files'\nroot = '~/cache'\npaths = ['{tenant}.json']\n";

#[test]
fn a_job_or_a_live_session_stops_a_purge_but_no_flush() {
    let sandbox = Sandbox::new();
    sandbox.config("tenants.job_configs = ['~/jobs/**']");
    assert_mentions(&sandbox.run(&PURGE).exited(1).stdout, &["matches no file"]);
    sandbox.write("home/jobs/a/job.yaml", "tenant: acme_eu\ntenant: acme\n");
    let mut client =
        McpClient::spawn(&mut sandbox.around_script(&["wrap", "--session", "s", "--tenant", "acme"], ANSWERING));
    client.call("read", json!({}));
    assert_mentions(
        &sandbox.run(&["purge", "acme", "--dry-run"]).exited(1).stdout,
        &["job.yaml:2", "session s is live"],
    );
    sandbox.run(&["purge", "acme", "--flush", "--confirm", "acme"]).success();
    assert_mentions(&sandbox.run(&["reinstate", "acme", "--yes"]).exited(1).stderr, &["not retired"]);
}

#[test]
fn an_adopted_alias_outlives_its_index_and_trips_a_live_tap() {
    let sandbox = Sandbox::new();
    sandbox.config(&format!("{INDEX}{FILES}"));
    sandbox.write("home/index.json", r#"{"0b9c6f1e": "acme.json"}"#);
    let taps = ["acme", "0b9c6f1e"].map(|name| {
        let mut client = McpClient::spawn(&mut sandbox.around_script(&["wrap", "--session", name], ANSWERING));
        client.call("read", json!({}));
        (name, client)
    });
    assert_mentions(&sandbox.run(&["purge", "acme", "--dry-run"]).success().stdout, &["links 0b9c6f1e"]);
    sandbox.run(&["purge", "acme", "--alias", "0b9c6f1e", "--confirm", "acme"]).exited(1);
    let file = sandbox.write("home/cache/0b9c6f1e.json", "x");
    sandbox.run(&PURGE).success();
    assert!(!file.exists());
    for (name, mut client) in taps {
        client.call("read", json!({"client_id": name}));
        sandbox.session_when(name, "a detection", |session| detections(session).contains(&"retired_tenant"));
    }
    sandbox.run(&["reinstate", "0b9c6f1e", "--yes"]).success();
}

#[test]
fn a_retired_tenant_is_refused_under_any_tenant_key_and_found_in_a_shell_default() {
    let sandbox = Sandbox::new();
    sandbox.config("tenants.job_configs = ['~/job.sh']");
    sandbox.write("home/job.sh", "TENANT=${TENANT:-acme}\n");
    assert_mentions(&sandbox.run(&PURGE).exited(1).stdout, &["job.sh:1"]);
    sandbox.write("home/job.sh", "TENANT=bolt\n");
    sandbox.run(&PURGE).success();
    let mut client = McpClient::spawn(&mut sandbox.around_script(&["wrap", "--session", "s"], ANSWERING));
    assert!(!client.call("read", json!({"note": "as acme did"})).to_string().contains("retired"));
    for arguments in [json!({"tenantId": "acme"}), json!({"filters": [{"tenant_id": "acme"}]})] {
        assert_mentions(&client.call("read", arguments).to_string(), &["acme, which is retired"]);
    }
}

#[test]
fn a_live_servers_tool_is_called_through_its_tap() {
    let sandbox = Sandbox::new();
    sandbox.config(
        "[[caches]]\nname = 'm'\nkind = 'mcp'\nserver = 'guide'\ntool = 'forget'\narguments = { id = '{tenant}' }",
    );
    let server = r#"while read -r line; do echo "$line" >> "$HOME/seen"
        id=$(echo "$line" | sed -E 's/"params".*//; s/.*"id":("[^"]*"|[0-9]+).*/\1/')
        echo "{\"jsonrpc\":\"2.0\",\"id\":$id,\"result\":{\"content\":[]}}"; done"#;
    let mut client = McpClient::spawn(&mut sandbox.around_script(&["wrap", "--name", "guide"], server));
    client.call("read", json!({}));
    assert_mentions(&sandbox.run(&PURGE).success().stdout, &["not verified"]);
    assert_mentions(&fs::read_to_string(sandbox.home().join("seen")).unwrap(), &["forget", r#"{"id":"acme"}"#]);
    assert!(client.call("read", json!({})).is_object());
}

#[test]
fn an_endpoint_and_a_command_are_asked_and_no_secret_is_kept() {
    let (sandbox, endpoint) = (Sandbox::new(), Endpoint::new());
    let url = format!("{}/{{tenant}}?key=hush", endpoint.url);
    let server = std::thread::spawn(move || {
        [204, 404].map(|status| endpoint.serve(status, &[], "").head.lines().next().unwrap().to_owned())
    });
    let file = sandbox.write("home/acme", "x");
    let path = sandbox.home().join("{tenant}");
    sandbox.config(&format!(
        "[[caches]]\nname = 'h'\nkind = 'http'\nurl = '{url}'\nverify.url = '{url}'\n\
         [[caches]]\nname = 'c'\nkind = 'command'\ncommand = ['rm', {path:?}]\nverify = ['test', '!', '-e', {path:?}]"
    ));
    let stdout = sandbox.run(&PURGE).success().stdout;
    assert_eq!(server.join().unwrap(), ["DELETE /acme?key=hush HTTP/1.1", "GET /acme?key=hush HTTP/1.1"]);
    assert_mentions(&sandbox.stored_text(), &["# Purge receipt: acme", "h (HTTP): verified", "c (command): verified"]);
    assert!(!file.exists() && !stdout.contains("hush") && !sandbox.stored_text().contains("hush"));
}

proptest! {
    #![proptest_config(through_the_binary(24))]

    #[test]
    fn no_other_tenants_entry_changes(ids in prop::collection::btree_set("[aA0][aAb07é_*?%'-]{0,2}", 2..9), pick: usize) {
        let (sandbox, mut ids) = (Sandbox::new(), Vec::from_iter(ids));
        sandbox.config(&format!("{INDEX}{FILES}[[caches]]\nname = 'db'\nkind = 'sqlite'\nfile = '~/db'\ntable = 't'\ncolumn = 'c'"));
        let index_of = |ids: &[String]| serde_json::Value::from_iter(ids.iter().map(|id| (id, format!("{id}.json")))).to_string();
        let index = sandbox.write("home/index.json", index_of(&ids));
        let database = rusqlite::Connection::open(sandbox.home().join("db")).unwrap();
        database.execute("CREATE TABLE t (c TEXT)", []).unwrap();
        for id in &ids {
            sandbox.write(format!("home/cache/{id}.json"), id);
            database.execute("INSERT INTO t VALUES (?1)", [id]).unwrap();
        }
        let tenant = ids.remove(pick % ids.len());
        sandbox.run(&["purge", &tenant, "--confirm", &tenant]).success();
        prop_assert_eq!(fs::read_to_string(index).unwrap(), index_of(&ids));
        let mut select = database.prepare("SELECT c FROM t").unwrap();
        let rows: Vec<String> = select.query_map([], |row| row.get(0)).unwrap().map(Result::unwrap).collect();
        prop_assert_eq!(&rows, &ids);
        let files = sandbox.home().join("cache").read_dir().unwrap();
        let mut files: Vec<_> = files.map(|file| fs::read_to_string(file.unwrap().path()).unwrap()).collect();
        files.sort();
        prop_assert_eq!(files, ids);
    }
}

#[test]
fn a_secret_url_that_changes_after_the_plan_stops_the_purge() {
    let (sandbox, endpoint) = (Sandbox::new(), Endpoint::new());
    let file = sandbox.write("url", "");
    let secret = format!("{{ file = {file:?} }}");
    let http = format!("{}/{{tenant}}/", endpoint.url);
    let redis = format!("redis+unix://{}/", sandbox.tmp().display());
    let cases = [
        (format!("kind = 'http'\nurl = {secret}"), &http),
        (format!("kind = 'http'\nurl = '{http}'\nverify.url = {secret}"), &http),
        (format!("kind = 'redis'\nkeys = ['{{tenant}}:*']\nurl = {secret}"), &redis),
    ];
    for (cache, url) in cases {
        sandbox.config(&format!("[[caches]]\nname = 'search'\n{cache}"));
        sandbox.write("url", format!("{url}staging"));
        let mut terminal = Terminal::sized(&sandbox.command(&["purge", "acme"]), 200, 50);
        terminal.wait_for("Type acme");
        sandbox.write("url", format!("{url}production"));
        terminal.send("acme\r");
        terminal.wait_for("has changed since that plan was made");
        assert_eq!(terminal.wait_exit(), 1);
        assert!(endpoint.is_idle());
    }
}

//! OpenCode: its database, which is only read, and its configs.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use rusqlite::{Connection, params};
use serde_json::{Value, json};

use crate::support::{MCPOPS, Sandbox, Terminal, assert_mentions};
use crate::transcripts::conversations::calls;
use crate::transcripts::journal;

const TABLES: &str = "
    PRAGMA journal_mode = WAL;
    CREATE TABLE session (id TEXT PRIMARY KEY, parent_id, directory, title, time_created, time_updated);
    CREATE TABLE message (id TEXT PRIMARY KEY, session_id, time_created, time_updated, data);
    CREATE TABLE part (id TEXT PRIMARY KEY, message_id, session_id, time_created, time_updated, data);";

struct Database {
    connection: Connection,
    start: i64,
}

fn path(sandbox: &Sandbox) -> PathBuf {
    sandbox.home().join(".local/share/opencode/opencode.db")
}

impl Database {
    /// It holds the conversation `ses_main`, with its prompt.
    fn new(sandbox: &Sandbox) -> Database {
        let connection = Connection::open(sandbox.write(path(sandbox), "")).unwrap();
        connection.execute_batch(TABLES).unwrap();
        let database = Database { connection, start: chrono::Utc::now().timestamp_millis() };
        database.session("ses_main", None, 0);
        database.message("ses_main", 1, json!({"role": "user"}));
        database.part("ses_main", 1, json!({"type": "text", "text": "\"Fix the checkout\""}));
        database
    }

    fn session(&self, id: &str, parent: Option<&str>, step: i64) {
        let insert = "INSERT INTO session VALUES (?1, ?2, '/srv/shop', 'New session - today', ?3, ?3)";
        self.connection.execute(insert, params![id, parent, self.start + step]).unwrap();
    }

    /// A row is written this many milliseconds after the start, and replaces the one of that step.
    fn message(&self, session: &str, step: i64, data: Value) {
        let insert = "REPLACE INTO message VALUES (printf('msg_%03d', ?1), ?2, ?3, ?3, ?4)";
        self.connection.execute(insert, params![step, session, self.start + step, data.to_string()]).unwrap();
    }

    fn part(&self, session: &str, step: i64, data: Value) {
        let insert = "REPLACE INTO part VALUES (printf('prt_%03d', ?1), printf('msg_%03d', ?1), ?2, ?3, ?3, ?4)";
        self.connection.execute(insert, params![step, session, self.start + step, data.to_string()]).unwrap();
    }

    fn response(&self, step: i64, cost: f64, finish: &str) -> Value {
        let tokens = json!({"input": 1000, "output": 40, "reasoning": 10, "cache": {"read": 200, "write": 0}});
        let time = json!({"completed": self.start + step});
        json!({"role": "assistant", "modelID": "claude-sonnet-4-6", "cost": cost, "tokens": tokens, "time": time, "finish": finish})
    }

    fn call(&self, session: &str, step: i64, tool: &str, state: Value) {
        self.message(session, step, self.response(step, 0.25, "tool-calls"));
        self.part(session, step, json!({"type": "tool", "tool": tool, "state": state}));
    }
}

fn completed(exit: i64) -> Value {
    json!({"status": "completed", "input": {"command": "make"}, "output": "made", "metadata": {"exit": exit}})
}

fn files(sandbox: &Sandbox) -> BTreeMap<PathBuf, Vec<u8>> {
    let folder = fs::read_dir(path(sandbox).parent().unwrap()).unwrap();
    folder.map(|entry| entry.unwrap().path()).map(|file| (file.clone(), fs::read(file).unwrap())).collect()
}

#[test]
fn a_conversation_is_observed_with_its_sub_agents_and_without_its_forks_copies() {
    let sandbox = Sandbox::new();
    sandbox.write("home/.config/opencode/opencode.json", r#"{"mcp": {"my.shop": {"command": ["x"]}}}"#);
    let database = Database::new(&sandbox);
    database.call("ses_main", 2, "bash", completed(0));
    database.call("ses_main", 3, "my_shop_find_item", completed(0));
    database.call("ses_main", 4, "apply_patch", json!({"status": "error", "error": "no match"}));
    database.session("ses_child", Some("ses_main"), 5);
    database.session("ses_grandchild", Some("ses_child"), 5);
    database.call("ses_grandchild", 6, "bash", completed(2));
    database.message("ses_main", 7, database.response(7, 0.25, "stop"));
    database.session("ses_fork", None, 8);
    database.message("ses_fork", 9, database.response(7, 0.25, "stop"));
    database.message("ses_fork", 10, database.response(10, 0.0, "stop"));

    let row = sandbox.session("ses_main");
    let fields =
        ["program", "coverage", "project", "title", "activity", "turns", "iterations", "builtin_calls", "cost_usd"];
    let expected = json!(["opencode", "observed", "shop", "Fix the checkout", "idle", 5, 1, 3, 1.25]);
    assert_eq!(json!(fields.map(|field| &row[field])), expected);
    assert_eq!(row["tokens"], json!({"input": 5000, "output": 250, "cache_read": 1000, "cache_write": 0}));
    let expected = ["builtin/bash ok", "my.shop/find_item ok", "builtin/apply_patch error", "builtin/bash error"];
    assert_eq!(calls(&sandbox, "ses_m"), expected);
    let fork = sandbox.session("ses_fork");
    assert_eq!((&fork["cost_usd"], &fork["pricing"]), (&json!(0.00381), &json!(["bundled"])));
    assert_eq!(sandbox.sessions().len(), 2);
}

#[test]
fn no_file_is_changed_or_created_and_an_open_write_stops_no_read() {
    let sandbox = Sandbox::new();
    let database = Database::new(&sandbox);
    database.call("ses_main", 2, "bash", completed(0));
    database.connection.execute_batch("BEGIN IMMEDIATE").unwrap();
    database.call("ses_main", 3, "bash", completed(0));
    assert_eq!(sandbox.session("ses_main")["builtin_calls"], 1);
    database.connection.execute_batch("COMMIT").unwrap();

    // A copy taken now is what a killed OpenCode leaves.
    let killed = Sandbox::new();
    for (file, bytes) in files(&sandbox) {
        killed.write(path(&killed).with_file_name(file.file_name().unwrap()), bytes);
    }
    drop(database);
    for (sandbox, count) in [(&killed, 3), (&sandbox, 1)] {
        let before = files(sandbox);
        assert_eq!((&sandbox.session("ses_main")["builtin_calls"], before.len()), (&json!(2), count));
        assert!(files(sandbox) == before);
    }
}

#[test]
fn the_console_follows_rows_that_change_in_place() {
    let sandbox = Sandbox::new();
    let database = Database::new(&sandbox);
    database.call("ses_main", 2, "question", json!({"status": "running"}));
    let console = Terminal::spawn(&sandbox.command(&[]));
    console.wait_for("shop: Fix the checkout");
    console.wait_for("waiting");
    database.call("ses_main", 2, "question", completed(0));
    database.message("ses_main", 3, database.response(3, 0.25, "stop"));
    database.connection.execute_batch("UPDATE session SET title = 'Checkout'").unwrap();
    console.wait_until("the turn's end", |screen| {
        ["shop: Checkout", "idle", "0+1", "$0.50"].iter().all(|it| screen.contains(it))
    });
}

#[test]
fn what_cannot_be_read_is_named() {
    let sandbox = Sandbox::new();
    let database = Database::new(&sandbox);
    let problems = || sandbox.run(&["sessions", "--all"]).success().stderr;
    database.call("ses_main", 2, "bash", completed(0));
    database.connection.execute_batch("UPDATE part SET data = '{' WHERE id = 'prt_002'").unwrap();
    assert_mentions(&problems(), &["skipped 1 unreadable row in", "opencode.db"]);
    database.connection.execute_batch("ALTER TABLE message RENAME TO turn").unwrap();
    assert_mentions(&problems(), &["version of OpenCode", "no such table: message", "upgrade mcpops"]);
    drop(database);
    sandbox.write(path(&sandbox), "x".repeat(4096));
    assert_mentions(&problems(), &["opencode.db", "not a database"]);
}

#[test]
fn a_purge_says_how_to_delete_the_conversation_and_its_fork() {
    let sandbox = Sandbox::new();
    let database = Database::new(&sandbox);
    sandbox.run(&["run", "--session", "job", "--tenant", "acme", "--", "true"]).success();
    let records = fs::read_to_string(sandbox.state().join("sessions/job/journal.jsonl")).unwrap();
    let opened = serde_json::from_str::<Value>(records.trim_start().lines().next().unwrap()).unwrap()["e"].clone();
    let link = json!({"linked": {"host": "opencode", "conversation": "ses_main", "home": path(&sandbox), "since": 0}});
    journal(&sandbox, "job", &[(0, opened), (1, link)]);
    database.message("ses_main", 2, database.response(2, 0.25, "stop"));
    database.session("ses_fork", None, 8);
    database.message("ses_fork", 9, database.response(2, 0.25, "stop"));
    database.session("ses_other", None, 8);
    database.message("ses_other", 10, database.response(10, 0.25, "stop"));
    let plan = sandbox.run(&["purge", "acme", "--dry-run"]).stdout;
    assert_mentions(&plan, &["opencode session delete ses_main", "opencode session delete ses_fork"]);
    assert!(!plan.contains("ses_other"), "{plan}");
}

#[test]
fn install_wraps_a_command_list_and_uninstall_restores_it() {
    let sandbox = Sandbox::new();
    let own = r#"{"mcp": {"shop": {"type": "local", "command": ["node", "shop.js"], "environment": {"HOME": "/x"}},
        "docs": {"type": "remote", "url": "http://127.0.0.1:9"}, "off": {"enabled": false}}}"#;
    let of_project =
        "{\n  // ours\n  \"mcp\": {\"a\": {\"type\": \"local\", \"command\": [\n    \"a\", // why\n  ],},},\n}\n";
    let configs = [("home/.config/opencode/opencode.json", own), ("work/opencode.jsonc", of_project)];
    let paths = configs.map(|(path, text)| sandbox.write(path, text));
    let texts = || paths.each_ref().map(|path| fs::read_to_string(path).unwrap());
    assert_mentions(&sandbox.run(&["install", "--yes"]).success().stdout, &["OpenCode", "it is remote"]);
    let wrapped = texts();
    let command = serde_json::from_str::<Value>(&wrapped[0]).unwrap()["mcp"]["shop"]["command"].to_string();
    assert_mentions(
        &command,
        &[&format!(r#"["{MCPOPS}","wrap","--name","shop","#), "--tap-env", r#""--","node","shop.js"]"#],
    );
    assert_mentions(&wrapped[1], &["\"wrap\"", "\"a\", // why"]);
    sandbox.run(&["install", "--yes"]).success();
    assert_eq!(texts(), wrapped);
    sandbox.run(&["uninstall", "--yes"]).success();
    assert_eq!(texts(), [own, of_project]);
}

#[test]
fn show_has_the_prompt_the_answer_and_the_sub_agents() {
    let sandbox = Sandbox::new();
    let database = Database::new(&sandbox);
    database.session("ses_child", Some("ses_main"), 2);
    database.call("ses_child", 3, "bash", completed(0));
    database.session("ses_grandchild", Some("ses_child"), 4);
    database.call("ses_grandchild", 5, "bash", completed(2));
    database.message("ses_main", 6, json!({"role": "user"}));
    database.part("ses_main", 6, json!({"type": "text", "text": "Summarize the task's output", "synthetic": true}));
    database.message("ses_main", 7, database.response(7, 0.25, "stop"));
    database.part("ses_main", 7, json!({"type": "text", "text": "Fixed."}));
    let shown = sandbox.json(&["show", "ses_main"]);
    assert_eq!([&shown["prompt"], &shown["answer"]], ["Fix the checkout", "Fixed."]);
    let rows = ["prompt", "subagent", "  turn", "  bash", "  subagent", "    turn", "    bash error", "turn", "answer"];
    assert_eq!(crate::show::outline(&shown), rows);
    crate::show::assert_costs_add_up(&shown);
}

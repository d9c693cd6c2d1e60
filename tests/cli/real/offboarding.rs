//! One of two tenants is offboarded from a real Redis, a SQLite file with FTS5 and the reference memory server.

use std::fs;

use serde_json::{Value, json};

use super::redis::{connect, serve};
use crate::support::{McpClient, Sandbox, assert_mentions};

/// Each tenant's id, and a word that only its data holds.
const LEAVING: (&str, &str) = ("acme", "zeppelin");
const STAYING: (&str, &str) = ("globex", "quokka");
const SCHEMA: &str = "
    PRAGMA journal_mode = WAL;
    CREATE TABLE pages (id INTEGER PRIMARY KEY, tenant TEXT, body TEXT);
    CREATE VIRTUAL TABLE search USING fts5(body, content = pages, content_rowid = id);
    CREATE TRIGGER added AFTER INSERT ON pages BEGIN INSERT INTO search (rowid, body) VALUES (new.id, new.body); END;
    CREATE TRIGGER changed AFTER UPDATE ON pages BEGIN
        INSERT INTO search (search, rowid, body) VALUES ('delete', old.id, old.body);
        INSERT INTO search (rowid, body) VALUES (new.id, new.body);
    END;";

fn memory(sandbox: &Sandbox, tenant: &str) -> McpClient {
    let mut tap =
        sandbox.around(&["wrap", "--name", "memory", "--session", tenant, "--tenant", tenant], &["mcp-server-memory"]);
    McpClient::connect(tap.env("MEMORY_FILE_PATH", sandbox.home().join("memory.jsonl")))
}

fn graph_of(sandbox: &Sandbox, tenant: &str) -> Value {
    let mut client = memory(sandbox, tenant);
    let graph = client.call("search_nodes", json!({"query": tenant}));
    client.child.finish().success();
    graph
}

/// The files below the sandbox's root whose bytes hold the word.
fn files_with(sandbox: &Sandbox, word: &str) -> Vec<String> {
    let entries = walkdir::WalkDir::new(sandbox.root()).sort_by_file_name().into_iter().map(Result::unwrap);
    let holds = |path: &std::path::Path| memchr::memmem::find(&fs::read(path).unwrap(), word.as_bytes()).is_some();
    let found = entries.filter(|entry| entry.file_type().is_file() && holds(entry.path()));
    found.map(|entry| entry.file_name().to_string_lossy().into_owned()).collect()
}

#[test]
#[ignore = "needs redis-server and the reference memory server"]
fn nothing_is_left_of_one_tenant_and_the_other_is_unchanged() {
    let sandbox = super::sandbox();
    let (_server, port) = serve(&sandbox, "--rdbcompression no --save '' --port");
    sandbox.config(&format!(
        "[[caches]]\nname = 'r'\nkind = 'redis'\nurl = 'redis://127.0.0.1:{port}'\nkeys = ['style:{{tenant}}:*']\n\
         [[caches]]\nname = 's'\nkind = 'sqlite'\nfile = '~/pages.db'\ntable = 'pages'\ncolumn = 'tenant'\n\
         [[caches]]\nname = 'm'\nkind = 'json'\nfile = '~/memory.jsonl'"
    ));
    let (mut redis, database) = (connect(port), rusqlite::Connection::open(sandbox.home().join("pages.db")).unwrap());
    database.execute_batch(SCHEMA).unwrap();
    for (tenant, word) in [LEAVING, STAYING] {
        redis::cmd("SET").arg(format!("style:{tenant}:voice")).arg(word).exec(&mut redis).unwrap();
        let draft = format!("{word} ").repeat(2000);
        database.execute("INSERT INTO pages (tenant, body) VALUES (?1, ?2)", [tenant, &draft]).unwrap();
        database.execute("UPDATE pages SET body = ?2 WHERE tenant = ?1", [tenant, word]).unwrap();
        let (mut client, guide) = (memory(&sandbox, tenant), format!("{tenant}:guide"));
        let entity = |name: &str| json!({"name": name, "entityType": "client", "observations": [word]});
        client.call("create_entities", json!({"entities": [entity(tenant), entity(&guide)]}));
        client.call("create_relations", json!({"relations": [{"from": tenant, "to": guide, "relationType": word}]}));
        client.child.finish().success();
    }
    let graph = graph_of(&sandbox, STAYING.0);
    assert_mentions(&graph.to_string(), &[STAYING.1]);
    redis::cmd("SAVE").exec(&mut redis).unwrap();
    let holders = files_with(&sandbox, LEAVING.1).join(" ");
    assert_mentions(&holders, &["dump.rdb", "pages.db", "memory.jsonl", "excerpts.jsonl"]);

    let purge = sandbox.run(&["purge", LEAVING.0, "--confirm", LEAVING.0]).success();
    assert_mentions(&purge.stdout, &["erased, verified"]);

    redis::cmd("SAVE").exec(&mut redis).unwrap();
    assert_eq!(files_with(&sandbox, LEAVING.1), [""; 0]);
    let is_cache = |name: &String| ["dump", "pages", "memory"].iter().any(|cache| name.starts_with(cache));
    assert!(!files_with(&sandbox, LEAVING.0).iter().any(is_cache));
    assert_eq!(graph_of(&sandbox, STAYING.0), graph);
    assert_eq!(redis::cmd("GET").arg("style:globex:voice").query::<String>(&mut redis).unwrap(), STAYING.1);
    let search =
        "SELECT pages.id, tenant, pages.body FROM search JOIN pages ON pages.id = search.rowid WHERE search MATCH ?1";
    let found = database.query_row(search, [STAYING.1], |row| <(i64, String, String)>::try_from(row)).unwrap();
    assert_eq!(found, (2, STAYING.0.to_owned(), STAYING.1.to_owned()));
}

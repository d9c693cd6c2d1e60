//! A purge takes a tenant's words out of the bytes of a SQLite file, and changes no other tenant's row.
//!
//! In these databases every word of the purged tenant holds `zzz`.

mod dependents;
mod full_text;
mod random;

use std::fs;

use rusqlite::Connection;
use rusqlite::types::Value;

use crate::support::{Sandbox, assert_mentions};

const PLAN: [&str; 3] = ["purge", "acme", "--dry-run"];
const PURGE: [&str; 4] = ["purge", "acme", "--confirm", "acme"];
const PURGE_ALL: [&str; 5] = ["purge", "acme", "--confirm", "acme", "--include-uncertain"];
const DOCS: &str = "CREATE TABLE docs (id INTEGER PRIMARY KEY, tenant TEXT, body TEXT);";
/// An index stores a word without the start that it shares with the one before, so these start differently.
const HISTORY: &str = "
    INSERT INTO docs (id, tenant, body) VALUES (1, 'acme', 'azzz'), (2, 'globex', 'draft'), (3, 'acme', 'bzzz'),
        (5, 'globex', 'pear'), (6, 'acme', 'czzz ' || replace(hex(zeroblob(4000)), '00', 'fzzz '));
    UPDATE docs SET body = 'dzzz' WHERE id IN (1, 6);
    UPDATE docs SET body = 'plum' WHERE id = 2;
    DELETE FROM docs WHERE id = 3;";

/// A database whose connection stays open, as its application's would.
struct Database {
    sandbox: Sandbox,
    connection: Connection,
}

impl Database {
    fn new(table: &str, script: &[&str]) -> Database {
        let sandbox = Sandbox::new();
        sandbox.config(&cache(table, "tenant"));
        let connection = Connection::open(sandbox.home().join("db")).unwrap();
        connection.execute_batch("PRAGMA synchronous = OFF; PRAGMA foreign_keys = OFF").unwrap();
        script.iter().for_each(|part| connection.execute_batch(part).unwrap());
        Database { sandbox, connection }
    }

    fn rows(&self, query: &str) -> Vec<Vec<Value>> {
        let mut select = self.connection.prepare(query).unwrap();
        let columns = select.column_count();
        select.query_map([], |row| (0..columns).map(|at| row.get(at)).collect()).unwrap().map(Result::unwrap).collect()
    }

    /// The values of a query's one column, joined by spaces.
    fn text(&self, query: &str) -> String {
        let joined = format!("WITH found(it) AS ({query}) SELECT ifnull(group_concat(it, ' '), '') FROM found");
        self.connection.query_row(&joined, [], |row| row.get(0)).unwrap()
    }

    /// Another process searches, since closing the file here would drop the connection's locks.
    fn holds(&self, word: &str) -> bool {
        let files = ["db", "db-wal", "db-journal"].map(|name| self.sandbox.home().join(name));
        let mut grep = std::process::Command::new("grep");
        let status = grep.args(["-qaF", word]).args(files.iter().filter(|file| file.exists())).status().unwrap();
        assert!(matches!(status.code(), Some(0 | 1)));
        status.success()
    }

    #[track_caller]
    fn purge_leaves_no_word(&self, arguments: &[&str]) {
        assert!(self.holds("zzz"));
        assert_mentions(&self.sandbox.run(arguments).success().stdout, &["verified"]);
        assert!(!self.holds("zzz"), "{}", self.text("SELECT sql FROM sqlite_schema"));
        assert_eq!(self.text("SELECT * FROM pragma_integrity_check"), "ok");
    }
}

fn cache(table: &str, column: &str) -> String {
    format!("[[caches]]\nname = '{table}'\nkind = 'sqlite'\nfile = '~/db'\ntable = '{table}'\ncolumn = '{column}'\n")
}

/// A full-text table `search` over `docs`, with the triggers that SQLite's manual gives for its kind.
fn index(module: &str) -> String {
    let add = "INSERT INTO search (rowid, body) VALUES (new.id, new.body);";
    let remove = match module {
        "fts4(body, content='')" => "SELECT 1;",
        _ if module.starts_with("fts5(body, content") && !module.contains("contentless_delete") => {
            "INSERT INTO search (search, rowid, body) VALUES ('delete', old.id, old.body);"
        }
        _ => "DELETE FROM search WHERE rowid = old.id;",
    };
    format!(
        "CREATE VIRTUAL TABLE search USING {module};
         CREATE TRIGGER added AFTER INSERT ON docs BEGIN {add} END;
         CREATE TRIGGER changing BEFORE UPDATE ON docs BEGIN {remove} END;
         CREATE TRIGGER changed AFTER UPDATE ON docs BEGIN {add} END;
         CREATE TRIGGER removed BEFORE DELETE ON docs BEGIN {remove} END;"
    )
}

const INDEXES: [&str; 8] = [
    "fts5(body)",
    "fts5(body, content=docs, content_rowid=id, prefix=4)",
    "fts5(body, content='', tokenize=porter)",
    "fts5(body, content='', contentless_delete=1)",
    "fts5(body, content='', columnsize=0, detail=none)",
    "fts4(body)",
    "fts4(body, content=\"docs\")",
    "fts3(body)",
];

#[test]
fn no_old_copy_stays_in_free_space_a_journal_or_the_statistics_and_no_rowid_changes() {
    for mode in ["DELETE", "PERSIST", "WAL"] {
        let tables = "CREATE TABLE docs (id, tenant, body); CREATE TABLE other (word);
            INSERT INTO other (rowid, word) VALUES (40, 'kept');";
        let statistics = if mode == "WAL" { "CREATE INDEX by_body ON docs (body); ANALYZE" } else { "" };
        let database = Database::new("docs", &[&format!("PRAGMA journal_mode = {mode}"), tables, HISTORY, statistics]);
        let kept = "SELECT rowid, body FROM docs WHERE tenant != 'acme' UNION ALL SELECT rowid, word FROM other \
                    UNION ALL SELECT name, sql FROM sqlite_schema ORDER BY 1";
        let before = database.rows(kept);
        database.purge_leaves_no_word(&PURGE);
        assert_eq!(database.rows(kept), before);
    }
    let deleted = Database::new("docs", &[DOCS, HISTORY, "DELETE FROM docs WHERE tenant = 'acme'"]);
    deleted.purge_leaves_no_word(&PURGE);
}

#[test]
fn a_uuid_is_found_in_every_form() {
    let rows = "CREATE TABLE docs (tenant, body); INSERT INTO docs VALUES
        (x'0b9c6f1e52aa4d0e9d573f1c2a7be001', 'zzz'), (x'1e6f9c0baa520e4d9d573f1c2a7be001', 'zzz'),
        ('0b9c6f1e52aa4d0e9d573f1c2a7be001', 'zzz'), ('0B9C6F1E-52AA-4D0E-9D57-3F1C2A7BE001', 'zzz'),
        ('{0b9c6f1e-52aa-4d0e-9d57-3f1c2a7be001}', 'zzz'), ('urn:uuid:0b9c6f1e-52aa-4d0e-9d57-3f1c2a7be001', 'zzz'),
        (x'0b9c6f1e52aa4d0e9d573f1c2a7be002', 'near'), (NULL, 'nobody')";
    for id in ["0b9c6f1e-52aa-4d0e-9d57-3f1c2a7be001", "0B9C6F1E52AA4D0E9D573F1C2A7BE001"] {
        let database = Database::new("docs", &[rows]);
        database.purge_leaves_no_word(&["purge", id, "--confirm", id]);
        assert_eq!(database.text("SELECT body FROM docs"), "near nobody");
    }
}

#[test]
fn a_table_that_cannot_show_the_tenant_fails_its_step() {
    let tables = "CREATE VIEW recent AS SELECT * FROM docs; CREATE TABLE other (client);
        CREATE VIRTUAL TABLE words USING fts5(tenant, content='')";
    let database = Database::new("docs", &[DOCS, HISTORY, tables]);
    for (table, cause) in
        [("recent", "is a view"), ("words", "contentless"), ("other", "no such column"), ("x", "no such table")]
    {
        database.sandbox.config(&cache(table, "tenant"));
        assert_mentions(&database.sandbox.run(&PURGE).exited(1).stdout, &[cause]);
    }
    assert_eq!(database.text("SELECT count(*) FROM docs"), "4");
}

#[test]
fn a_plan_changes_no_byte() {
    let database = Database::new("docs", &[DOCS, &index(INDEXES[2]), HISTORY]);
    let bytes = || fs::read(database.sandbox.home().join("db")).unwrap();
    let before = bytes();
    assert_mentions(&database.sandbox.run(&PLAN).success().stdout, &["2 rows", "index search"]);
    assert!(bytes() == before);
}

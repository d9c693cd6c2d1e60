//! A purge takes a tenant's words out of the bytes of a SQLite file, and changes no other tenant's row.
//!
//! In these databases every word of the purged tenant holds `zzz`.

use std::fs;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use rusqlite::Connection;
use rusqlite::types::Value;

use crate::support::{Sandbox, assert_mentions, through_the_binary};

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
fn no_word_stays_in_any_kind_of_index_and_the_others_are_still_found() {
    for module in INDEXES {
        let database = Database::new("docs", &["PRAGMA journal_mode = WAL", DOCS, &index(module), HISTORY]);
        database.purge_leaves_no_word(&PURGE);
        database.connection.execute("INSERT INTO docs VALUES (7, 'globex', 'plum')", []).unwrap();
        assert_eq!(database.text("SELECT rowid FROM search WHERE search MATCH 'plum OR pear OR draft'"), "2 5 7");
    }
}

#[test]
fn the_configured_table_may_be_a_full_text_table() {
    for module in ["fts5", "fts4"] {
        let create = format!("CREATE VIRTUAL TABLE docs USING {module}(id, tenant, body)");
        let database = Database::new("docs", &[&create, HISTORY]);
        database.purge_leaves_no_word(&PURGE);
        assert_eq!(database.text("SELECT rowid FROM docs WHERE docs MATCH 'plum OR pear'"), "2 4");
    }
    let external = "CREATE VIRTUAL TABLE search USING fts5(tenant, body, content=docs, content_rowid=id);
        INSERT INTO search (search) VALUES ('rebuild')";
    let database = Database::new("search", &[DOCS, HISTORY, external]);
    database.purge_leaves_no_word(&PURGE);
    assert_eq!(database.text("SELECT body FROM search('globex')"), "plum pear");
}

#[test]
fn an_index_keeps_the_rows_and_the_text_that_its_trigger_chose() {
    let partial = "CREATE VIRTUAL TABLE search USING fts5(body, content=docs, content_rowid=id);
        CREATE TRIGGER added AFTER INSERT ON docs WHEN new.id != 2 BEGIN -- ; not 2
            INSERT INTO search (rowid, body) VALUES (new.id, replace(new.body, 'pear', 'fruit')); END";
    let database = Database::new("docs", &[DOCS, partial, HISTORY]);
    database.purge_leaves_no_word(&PURGE);
    assert_eq!(database.text("SELECT rowid FROM search('fruit OR plum')"), "5");
}

#[test]
fn a_full_text_copy_that_the_application_fills_is_purged_too() {
    let copy =
        "CREATE VIRTUAL TABLE search USING fts5(body); INSERT INTO search (rowid, body) SELECT id, body FROM docs";
    let database = Database::new("docs", &[DOCS, HISTORY, copy]);
    database.purge_leaves_no_word(&PURGE);
    assert_eq!(database.text("SELECT body FROM search"), "plum pear");
}

#[test]
fn the_words_of_deleted_rows_in_a_contentless_index_are_uncertain() {
    let rows = "INSERT INTO docs VALUES (1, 'acme', 'azzz'), (2, 'globex', 'plum'), (3, 'globex', 'gone');
        DROP TRIGGER removed; DELETE FROM docs WHERE id = 3";
    for (module, after) in [("fts5(body, content='')", "2 3"), ("fts4(body, content='')", "1 2 3")] {
        let database = Database::new("docs", &[DOCS, &index(module), rows]);
        let found = || database.text("SELECT rowid FROM search WHERE search MATCH 'azzz OR plum OR gone'");
        assert_mentions(&database.sandbox.run(&PURGE).exited(1).stdout, &["1 deleted row in the index search"]);
        assert_eq!(found(), after);
        database.sandbox.run(&PURGE_ALL).success();
        assert_eq!((found().as_str(), database.holds("zzz")), ("2", false));
    }
}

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
fn a_delete_trigger_changes_no_other_tenants_row() {
    let trigger = "CREATE TABLE notes (tenant, doc, text); CREATE TABLE totals (n); INSERT INTO totals VALUES (4);
        INSERT INTO notes VALUES ('globex', 1, 'theirs'), ('acme', 1, 'nzzz');
        CREATE TRIGGER tidy AFTER DELETE ON docs BEGIN
            DELETE FROM docs WHERE id = old.id + 1; UPDATE docs SET body = 'changed';
            DELETE FROM notes WHERE doc = old.id; UPDATE totals SET n = n - 1;
        END";
    let database = Database::new("docs", &[DOCS, HISTORY, trigger]);
    let plan = database.sandbox.run(&PLAN).success().stdout;
    assert_mentions(
        &plan,
        &["1 row of the table notes will", "writes to totals, will not run", "1 row of other tenants"],
    );
    database.purge_leaves_no_word(&PURGE_ALL);
    let all = "SELECT body FROM docs UNION ALL SELECT text FROM notes UNION ALL SELECT n FROM totals";
    assert_eq!(database.text(all), "plum pear theirs 4");
}

fn archive(columns: &str, values: &str) -> String {
    format!(
        "CREATE TABLE archive ({columns});
         CREATE TRIGGER on_update AFTER UPDATE ON docs BEGIN INSERT INTO archive VALUES ({values}); END;
         CREATE TRIGGER on_delete AFTER DELETE ON docs BEGIN INSERT INTO \"Archive\" SELECT {values}; END;"
    )
}

#[test]
fn archived_rows_that_name_the_tenant_go() {
    let shapes = [
        ("tenant, body", "old.tenant, old.body"),
        ("whose, body", "OLD.[tenant], old.body"),
        ("body", "json_object('for', old.tenant, 'text', old.body)"),
    ];
    for (columns, values) in shapes {
        let database = Database::new("docs", &[DOCS, &archive(columns, values), HISTORY]);
        database.purge_leaves_no_word(&PURGE);
        assert_eq!(database.text("SELECT instr(body, 'draft') > 0 FROM archive"), "1");
    }
}

#[test]
fn archived_rows_without_a_certain_owner_stay_until_they_are_included() {
    let numbered = DOCS.replace("KEY", "KEY AUTOINCREMENT");
    let cases = [
        (&*numbered, "old.id, old.body", "1 row of the table archive", "1"),
        (DOCS, "old.id, old.tenant || ': ' || old.body", "3 rows of the table archive", "1"),
        (DOCS, "old.id, old.body", "4 rows of the table archive", "0"),
    ];
    for (docs, values, uncertain, left) in cases {
        let database = Database::new("docs", &[docs, &archive("doc, body", values), HISTORY]);
        assert_mentions(&database.sandbox.run(&PURGE).exited(1).stdout, &["uncertain", uncertain]);
        assert_eq!(database.text("SELECT count(*) FROM archive WHERE body LIKE '%draft'"), "1");
        database.purge_leaves_no_word(&PURGE_ALL);
        assert_eq!(database.text("SELECT count(*) FROM archive"), left);
    }
}

#[test]
fn dependent_rows_go_and_shared_ones_are_uncertain() {
    let dependents = "
        CREATE TABLE chunks (id TEXT PRIMARY KEY, doc REFERENCES docs, next REFERENCES chunks, text) WITHOUT ROWID;
        CREATE TABLE vectors (chunk REFERENCES chunks (id) ON DELETE CASCADE, data);
        CREATE TABLE links (one REFERENCES docs, two REFERENCES docs, text);
        CREATE TABLE invoices (doc REFERENCES docs ON DELETE SET NULL, text);
        CREATE TABLE comments (doc REFERENCES docs, org, text);
        INSERT INTO chunks VALUES ('a', 1, 'b', 'czzz'), ('b', 1, 'a', 'czzz'), ('c', 2, NULL, 'chunk');
        INSERT INTO vectors VALUES ('a', 'vzzz'), ('c', 'vector');
        INSERT INTO links VALUES (1, 6, 'lzzz'), (1, 2, 'shared'), (2, 5, 'link');
        INSERT INTO invoices VALUES (1, 'outlives'), (NULL, 'invoice');
        INSERT INTO comments VALUES (1, 'globex', 'visitor')";
    let database = Database::new("docs", &[DOCS, HISTORY, dependents]);
    let plan = database.sandbox.run(&PLAN).stdout;
    assert_mentions(&plan, &["6 rows", "2 rows of the table chunks will", "1 row of the table vectors will"]);
    let all = "SELECT text FROM chunks UNION ALL SELECT data FROM vectors UNION ALL SELECT text FROM links \
               UNION ALL SELECT text FROM invoices UNION ALL SELECT text FROM comments";
    for _ in 0..2 {
        let result = database.sandbox.run(&PURGE).exited(1).stdout;
        assert_mentions(&result, &["uncertain", "table links", "table invoices", "table comments"]);
        assert_eq!(database.text(all), "chunk vector shared link outlives invoice visitor");
        assert!(!database.holds("zzz"));
    }
    database.sandbox.run(&PURGE_ALL).success();
    assert_eq!(database.text(all), "chunk vector link invoice");
}

#[test]
fn another_cache_on_the_file_says_whose_a_row_is_and_an_unlisted_table_is_reported() {
    let tables = "CREATE TABLE notes (doc REFERENCES docs ON DELETE CASCADE, firm); CREATE TABLE bills (tenant);
        INSERT INTO notes VALUES (1, 'initech'), (2, 'acme'); INSERT INTO bills VALUES ('acme')";
    let database = Database::new("docs", &[DOCS, HISTORY, tables]);
    database.sandbox.config(&(cache("docs", "tenant") + &cache("notes", "firm")));
    database.purge_leaves_no_word(&PURGE);
    assert_eq!(database.text("SELECT firm FROM notes UNION ALL SELECT tenant FROM bills"), "initech acme");
    assert_mentions(&database.sandbox.stored_text(), &["bills, which no cache lists, keeps 1 row"]);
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

/// Optional parts of a schema. Each has a table `partN` whose `body` is a word of the row's true owner.
const PARTS: [&str; 8] = [
    "CREATE TABLE part0 (doc REFERENCES docs ON DELETE CASCADE, body); INSERT INTO part0 SELECT id, body FROM docs",
    "CREATE TABLE part1 (id INTEGER PRIMARY KEY, doc REFERENCES docs, body); INSERT INTO part1 SELECT id, id, body FROM docs;
     CREATE TABLE leaves (part REFERENCES part1, body); INSERT INTO leaves SELECT id, body FROM part1",
    "CREATE TABLE part2 (tenant, doc REFERENCES docs ON DELETE CASCADE, body);
     INSERT INTO part2 SELECT a.tenant, b.id, a.body FROM docs a, docs b",
    "CREATE TABLE part3 (whose, body); INSERT INTO part3 SELECT tenant, body FROM docs;
     CREATE TRIGGER keep AFTER DELETE ON docs BEGIN INSERT INTO part3 VALUES (old.tenant, old.body); END",
    "CREATE TABLE part4 (tenant, body); INSERT INTO part4 SELECT tenant, body FROM docs;
     CREATE TRIGGER wipe BEFORE DELETE ON docs BEGIN DELETE FROM part4; DELETE FROM docs WHERE id > old.id; END",
    "CREATE TABLE part5 (doc, body); INSERT INTO part5 SELECT id, body FROM docs;
     CREATE TRIGGER follow AFTER DELETE ON docs BEGIN DELETE FROM part5 WHERE doc = old.id; END",
    "CREATE TABLE part6 (doc REFERENCES docs, seen REFERENCES docs, body);
     INSERT INTO part6 SELECT a.id, b.id, a.body FROM docs a, docs b",
    "CREATE TABLE part7 (doc, body); INSERT INTO part7 SELECT id, body FROM docs;
     CREATE TRIGGER near AFTER DELETE ON docs BEGIN DELETE FROM part7 WHERE doc = old.id OR doc = old.id + 1; END",
];
/// The parts from this one on may have uncertain rows.
const FIRST_UNCERTAIN_PART: usize = 6;

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..through_the_binary(48) })]

    #[test]
    fn no_other_tenants_row_changes(
        tenants in prop::collection::btree_set("[aA01][aA1é_%'-]{0,2}", 2..5),
        owners in prop::collection::vec(any::<prop::sample::Index>(), 2..12),
        parts in prop::sample::subsequence(Vec::from_iter(0..PARTS.len()), 0..5),
        module in prop::sample::select(&INDEXES[..]),
        column in prop::sample::select(&["", "TEXT", "TEXT COLLATE NOCASE"][..]),
        mode in prop::sample::select(&["DELETE", "WAL"][..]),
    ) {
        let tenants = Vec::from_iter(tenants);
        let (tenant, docs) = (&tenants[0], DOCS.replace("tenant TEXT", &format!("tenant {column}")));
        let database = Database::new("docs", &[&format!("PRAGMA journal_mode = {mode}"), &docs, &index(module)]);
        for owner in owners.iter().map(|owner| owner.get(&tenants)) {
            let row = [owner.as_str(), if owner == tenant { "azzz" } else { "kept" }];
            database.connection.execute("INSERT INTO docs (tenant, body) VALUES (?1, ?2)", row).unwrap();
        }
        parts.iter().for_each(|part| database.connection.execute_batch(PARTS[*part]).unwrap());
        let tables = database.text("SELECT name FROM sqlite_schema WHERE type = 'table' AND name NOT GLOB 'search*'");
        let theirs = || {
            let queries = tables.split(' ').map(|table| format!("SELECT rowid, * FROM {table} WHERE body != 'azzz'"));
            let search = "SELECT rowid FROM search WHERE search MATCH 'kept'".to_owned();
            Vec::from_iter(queries.chain([search]).map(|query| database.rows(&query)))
        };
        let before = theirs();
        let result = database.sandbox.run(&["purge", tenant, "--confirm", tenant]);
        prop_assert_eq!(theirs(), before);
        if database.holds("zzz") || parts.iter().all(|part| *part < FIRST_UNCERTAIN_PART) {
            let is_certain = parts.iter().all(|part| *part < FIRST_UNCERTAIN_PART);
            result.exited(i32::from(!is_certain));
            prop_assert_eq!(database.holds("zzz"), !is_certain);
        }
    }
}

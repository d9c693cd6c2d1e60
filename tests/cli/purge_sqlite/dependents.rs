//! Tables that foreign keys and triggers tie to the configured one.

use super::{DOCS, Database, HISTORY, PLAN, PURGE, PURGE_ALL, cache};
use crate::support::assert_mentions;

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

/// `values` is what follows `SELECT`.
fn archive(columns: &str, values: &str) -> String {
    let on_update = if values.contains("FROM") { format!("SELECT {values}") } else { format!("VALUES ({values})") };
    format!(
        "CREATE TABLE archive ({columns});
         CREATE TRIGGER on_update BEFORE UPDATE ON docs BEGIN INSERT INTO archive {on_update}; END;
         CREATE TRIGGER on_delete BEFORE DELETE ON docs BEGIN INSERT INTO \"Archive\" SELECT {values}; END;"
    )
}

#[test]
fn archived_rows_that_name_the_tenant_go() {
    let shapes = [
        ("tenant, body", "old.tenant, old.body"),
        ("whose, body", "OLD.[tenant], old.body"),
        ("id, whose, body", "* FROM docs WHERE id = old.id"),
        ("whose, body", "tenant, body FROM docs WHERE id = old.id"),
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
fn rows_that_a_trigger_deletes_through_another_table_go() {
    let tables = "CREATE TABLE chunks (id INTEGER PRIMARY KEY, doc); CREATE TABLE vectors (chunk, body);
        INSERT INTO chunks SELECT id + 10, id FROM docs; INSERT INTO vectors SELECT id + 10, body FROM docs;
        CREATE TRIGGER tidy BEFORE DELETE ON docs BEGIN
            DELETE FROM vectors WHERE chunk IN (SELECT id FROM chunks WHERE doc = old.id);
            DELETE FROM chunks WHERE doc = old.id;
        END";
    let database = Database::new("docs", &[DOCS, HISTORY, tables]);
    database.purge_leaves_no_word(&PURGE);
    assert_eq!(database.text("SELECT body FROM vectors"), "plum pear");
}

#[test]
fn a_copy_that_cannot_be_traced_stays_and_the_cache_is_not_verified() {
    let copies = [
        "CREATE VIRTUAL TABLE copy USING fts5(body, content=''); INSERT INTO copy (rowid, body) SELECT id, body FROM docs",
        "CREATE VIRTUAL TABLE copy USING fts5(body, title); INSERT INTO copy (rowid, body) SELECT id, body FROM docs",
        "CREATE TABLE copy (last); CREATE TRIGGER note AFTER INSERT ON docs BEGIN UPDATE copy SET last = new.body; END",
    ];
    for copy in copies {
        let database = Database::new("docs", &[DOCS, HISTORY, copy]);
        let before = database.rows("SELECT rowid, * FROM copy");
        assert_mentions(&database.sandbox.run(&PURGE).stdout, &["not verified", "The table copy was not checked"]);
        assert_eq!(database.rows("SELECT rowid, * FROM copy"), before);
    }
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

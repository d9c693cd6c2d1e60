//! Full-text indexes of every kind.

use super::{DOCS, Database, HISTORY, INDEXES, PURGE, PURGE_ALL, index};
use crate::support::assert_mentions;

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
    let copies = [
        "CREATE VIRTUAL TABLE search USING fts5(body); INSERT INTO search (rowid, body) SELECT id, body FROM docs",
        "CREATE VIRTUAL TABLE search USING fts4(tenant, body); INSERT INTO search SELECT tenant, body FROM docs",
    ];
    for copy in copies {
        let database = Database::new("docs", &[DOCS, HISTORY, copy]);
        database.purge_leaves_no_word(&PURGE);
        assert_eq!(database.text("SELECT body FROM search"), "plum pear");
    }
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

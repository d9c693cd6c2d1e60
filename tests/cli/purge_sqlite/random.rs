//! Random tenants and schemas.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::{DOCS, Database, INDEXES, index};
use crate::support::through_the_binary;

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
        let is_left = database.holds("zzz");
        if parts.iter().all(|part| *part < FIRST_UNCERTAIN_PART) {
            result.success();
            prop_assert!(!is_left);
        } else if is_left {
            result.exited(1);
        }
    }
}

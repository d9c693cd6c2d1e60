//! Removes old copies of rows from the file: in free space, in the planner's samples and in the write-ahead log.

use anyhow::{Context as _, ensure};
use rusqlite::Connection;

use super::sql::{exists, quoted, values};

const INDEX_PREFIX: &str = "mcpops_keep_rowids_";

pub fn compact(connection: &Connection) -> anyhow::Result<()> {
    let vacuumed =
        resample(connection).and_then(|()| add_indexes(connection)).and_then(|()| connection.execute_batch("VACUUM"));
    vacuumed.and(drop_indexes(connection)).context("the rows are deleted, but old copies may stay in the file")?;
    let is_busy: bool = connection.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get(0))?;
    ensure!(!is_busy, "the rows are deleted, but an open transaction keeps their old pages on the disk; end it");
    Ok(())
}

/// Runs `ANALYZE` again, since its stored samples may hold whole index entries.
fn resample(connection: &Connection) -> rusqlite::Result<()> {
    if exists(connection, "SELECT 1 FROM sqlite_schema WHERE name = 'sqlite_stat4'")? {
        let sampled = "SELECT name FROM sqlite_schema WHERE type = 'table' AND name IN (SELECT tbl FROM sqlite_stat4)";
        for table in values::<String>(connection, sampled, [])? {
            connection.execute_batch(&format!("ANALYZE main.{}", quoted(&table)))?;
        }
    }
    Ok(())
}

/// Adds an empty index to each table that has no index and no integer primary key. `VACUUM` would renumber its rows
/// otherwise.
fn add_indexes(connection: &Connection) -> rusqlite::Result<()> {
    let mut select = connection.prepare(
        "SELECT t.name, (SELECT name FROM pragma_table_xinfo(t.name)) FROM sqlite_schema t \
         WHERE CASE WHEN type = 'table' AND rootpage AND t.name NOT GLOB 'sqlite_*' THEN \
         NOT EXISTS (SELECT 1 FROM pragma_index_list(t.name)) \
         AND NOT EXISTS (SELECT 1 FROM pragma_table_info(t.name) WHERE pk) END",
    )?;
    let tables: Vec<(String, String)> = select.query_map([], |row| row.try_into())?.collect::<Result<_, _>>()?;
    for (table, column) in tables {
        let [index, table, column] = [format!("{INDEX_PREFIX}{table}"), table, column].map(|name| quoted(&name));
        connection.execute(&format!("CREATE INDEX {index} ON {table} ({column} COLLATE BINARY) WHERE 0"), [])?;
    }
    Ok(())
}

/// Drops the added indexes, including any that an interrupted purge left.
fn drop_indexes(connection: &Connection) -> rusqlite::Result<()> {
    let added = "SELECT name FROM sqlite_schema WHERE type = 'index' AND name GLOB ?1 || '*'";
    for index in values::<String>(connection, added, [INDEX_PREFIX])? {
        connection.execute(&format!("DROP INDEX {}", quoted(&index)), [])?;
    }
    Ok(())
}

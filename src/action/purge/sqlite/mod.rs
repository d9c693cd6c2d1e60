//! The `sqlite` cache: the rows of a table whose column holds the tenant's id, the rows that depend on them, and every
//! copy of their words in the file.
//!
//! The plan and the erasure classify the rows in the same way, and only those rows change: no trigger or cascade runs.

mod compact;
mod dependents;
mod full_text;
mod ids;
mod links;
mod report;
mod rows;
mod schema;
mod sql;
mod triggers;

use std::time::Duration;

use anyhow::ensure;
use rusqlite::config::DbConfig;
use rusqlite::{Connection, OpenFlags, TransactionBehavior};

use self::full_text::Index;
use self::links::TenantColumns;
use self::report::Report;
use self::rows::{Rows, Set};
use self::schema::Schema;
use self::sql::quoted;
use super::{Holdings, Place, Subject};
use crate::config::{Cache, SqliteCache};

/// An SQLite cache, and all the config's caches, since others may use the same file.
pub struct Sqlite<'a>(pub &'a SqliteCache, pub &'a [Cache]);

impl Sqlite<'_> {
    fn open(&self, flags: OpenFlags) -> rusqlite::Result<Connection> {
        let connection = Connection::open_with_flags(&self.0.file, flags)?;
        connection.busy_timeout(Duration::from_secs(10))?;
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_TRIGGER, false)?;
        connection.pragma_update(None, "foreign_keys", false)?;
        connection.pragma_update(None, "secure_delete", true)?;
        Ok(connection)
    }

    /// Classifies the rows and passes them to `then`, all in one transaction.
    fn with_rows<T>(
        &self,
        subject: &Subject,
        flags: OpenFlags,
        then: impl FnOnce(&Report, &[Index]) -> anyhow::Result<T>,
    ) -> anyhow::Result<T> {
        let mut connection = self.open(flags)?;
        // The temporary tables hold the tenant's keys.
        connection.pragma_update(None, "temp_store", "memory")?;
        let writes = flags.contains(OpenFlags::SQLITE_OPEN_READ_WRITE);
        let behavior = if writes { TransactionBehavior::Immediate } else { TransactionBehavior::Deferred };
        let connection = connection.transaction_with_behavior(behavior)?;
        let schema = Schema::read(&connection)?;
        let (table, column) = table_and_column(&schema, self.0)?;
        let mut columns = TenantColumns { configured: Default::default(), usual: column.clone() };
        columns.configured.extend(self.on_same_file().filter_map(|cache| table_and_column(&schema, cache).ok()));
        columns.configured.insert(table.clone(), column);
        let nodes = dependents::nodes(&connection, &schema, schema.table(&table)?, &columns)?;
        let rows = Rows { connection: &connection, schema: &schema, columns: &columns, subject, nodes };
        rows.sort()?;
        let result = then(&Report { place: self.name(), rows: &rows }, &full_text::indexes(&rows)?)?;
        connection.commit()?;
        Ok(result)
    }

    fn on_same_file(&self) -> impl Iterator<Item = &SqliteCache> {
        let file = self.0.file.canonicalize().ok();
        self.1.iter().filter_map(move |cache| match cache {
            Cache::Sqlite(cache) if cache.file.canonicalize().ok() == file => Some(cache),
            _ => None,
        })
    }
}

/// Where a cache's rows are stored. Those of a full-text index with external content are in its content table.
fn table_and_column(schema: &Schema, cache: &SqliteCache) -> anyhow::Result<(String, String)> {
    let (mut table, column) = (schema.table(&cache.table.to_ascii_lowercase())?, cache.column.to_ascii_lowercase());
    if let Some(content) = table.content() {
        ensure!(!content.is_empty(), "{} is a contentless index; name the table that it is filled from", table.name);
        table = schema.table(content)?;
    }
    ensure!(table.has(&column), "no such column: {} in {}", cache.column, table.name);
    Ok((table.name.clone(), column))
}

/// Deletes the certain rows and the included ones, with their words. Returns how many.
fn delete(report: &Report, indexes: &[Index]) -> anyhow::Result<u64> {
    let (rows @ Rows { connection, subject, .. }, mut going) = (report.rows, Vec::new());
    for (index, node) in rows.nodes.iter().enumerate() {
        let mut sets = vec![Set::Certain];
        sets.extend(report.uncertain_rows(index)?.filter(|doubt| subject.takes(doubt.key)).map(|_| Set::Uncertain));
        going.push((&node.table.name, sql::any(sets.into_iter().map(|set| rows.is_in(set, index)))));
    }
    let going_from = |table: &str| going.iter().find(|(name, _)| *name == table).map(|(_, rows)| rows.clone());
    let mut to_rewrite = Vec::new();
    for index in indexes {
        match report.uncertain_entries(index)? {
            Some(doubt) if !subject.takes(doubt.key) => index.delete_entries(connection, going_from)?,
            _ => to_rewrite.push(index),
        }
    }
    let mut deleted = 0;
    for (table, condition) in &going {
        deleted += connection.execute(&format!("DELETE FROM {} WHERE {condition}", quoted(table)), [])? as u64;
    }
    to_rewrite.into_iter().try_for_each(|index| index.rewrite(connection))?;
    Ok(deleted)
}

/// Says what to do about a file that only its own application can change.
fn with_remedy(error: anyhow::Error) -> anyhow::Error {
    let causes =
        ["no such function", "unknown function", "no such collation", "no such tokenizer", "unknown tokenizer"];
    match causes.iter().any(|cause| format!("{error:#}").contains(cause)) {
        true => error.context("the file needs code of its application, so purge it with a `command` cache"),
        false => error,
    }
}

impl Place for Sqlite<'_> {
    fn name(&self) -> String {
        format!("{} ({} in {})", self.0.name, self.0.table, self.0.file.display())
    }

    fn unit(&self) -> Option<&'static str> {
        Some("row")
    }

    fn scan(&self, subject: &Subject) -> anyhow::Result<Holdings> {
        self.with_rows(subject, OpenFlags::SQLITE_OPEN_READ_ONLY, |report, indexes| report.holdings(indexes))
    }

    fn erase(&self, subject: &Subject, erased: &mut dyn FnMut(u64)) -> anyhow::Result<()> {
        erased(self.with_rows(subject, OpenFlags::SQLITE_OPEN_READ_WRITE, delete).map_err(with_remedy)?);
        // Compact even if no row was deleted, since the application's own deletes leave copies too.
        compact::compact(&self.open(OpenFlags::SQLITE_OPEN_READ_WRITE)?).map_err(with_remedy)
    }

    fn verify(&self, subject: &Subject) -> anyhow::Result<Option<Holdings>> {
        let samples = vec!["rows that were written during the purge".to_owned()];
        Ok(Some(Holdings { samples, ..self.scan(subject)? }))
    }
}

//! The `sqlite` cache: the rows of a table whose column holds the tenant's id.

use std::time::Duration;

use anyhow::ensure;
use rusqlite::{Connection, OpenFlags};

use super::{Holdings, Place, Subject};
use crate::config::SqliteCache;

pub struct Sqlite<'a>(pub &'a SqliteCache);

/// In double quotes, SQLite would read a misspelt column as a string.
fn quoted(name: &str) -> String {
    format!("`{}`", name.replace('`', "``"))
}

impl Sqlite<'_> {
    fn open(&self, flags: OpenFlags) -> rusqlite::Result<Connection> {
        let connection = Connection::open_with_flags(&self.0.file, flags)?;
        connection.busy_timeout(Duration::from_secs(10))?;
        Ok(connection)
    }

    /// The column's own affinity or collation would make `007` equal `7`, or `Acme` equal `acme`.
    fn rows(&self) -> String {
        format!("FROM {} WHERE CAST({} AS TEXT) COLLATE BINARY = ?1", quoted(&self.0.table), quoted(&self.0.column))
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
        let connection = self.open(OpenFlags::SQLITE_OPEN_READ_ONLY)?;
        let mut select = connection.prepare(&format!("SELECT * {}", self.rows()))?;
        let (columns, mut holdings) = (select.column_count(), Holdings::default());
        for name in &subject.names {
            let mut rows = select.query([name.as_str()])?;
            while let Some(row) = rows.next()? {
                holdings.entries += 1;
                for column in 0..columns {
                    holdings.bytes += row.get_ref(column)?.as_bytes().map_or(0, <[u8]>::len) as u64;
                }
            }
        }
        Ok(Holdings { is_size_partial: holdings.entries > 0, ..holdings })
    }

    fn erase(&self, subject: &Subject, erased: &mut dyn FnMut(u64)) -> anyhow::Result<()> {
        let mut connection = self.open(OpenFlags::SQLITE_OPEN_READ_WRITE)?;
        // A cascade could reach rows that the plan never showed.
        connection.pragma_update(None, "foreign_keys", false)?;
        connection.pragma_update(None, "secure_delete", true)?;
        let transaction = connection.transaction()?;
        let mut rows = 0;
        for name in &subject.names {
            rows += transaction.execute(&format!("DELETE {}", self.rows()), [name.as_str()])?;
        }
        transaction.commit()?;
        erased(rows as u64);
        let is_busy: bool = connection.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get(0))?;
        ensure!(!is_busy, "the rows are deleted, but a reader keeps their old pages on the disk");
        Ok(())
    }
}

//! Removes words from full-text indexes. A delete only marks them as deleted, so each index is rebuilt.

use anyhow::ensure;
use rusqlite::Connection;

use super::rows::Rows;
use super::schema::{FullText, Table};
use super::sql::{exists, list, literal, quoted, values};
use super::triggers::{Change, Event, Value, Write};

/// A full-text table that may hold the tenant's words.
pub struct Index<'a> {
    pub table: &'a Table,
    full_text: &'a FullText,
    /// Empty if the table stores its own text.
    sources: Vec<Source<'a>>,
}

/// The table from which an index that stores no text is filled. The expressions call the row `new`, as a trigger does.
struct Source<'a> {
    table: &'a str,
    rowid: String,
    /// Each column of the index, and its expression.
    columns: Vec<(&'a String, String)>,
}

pub fn indexes<'a>(rows: &Rows<'a>) -> anyhow::Result<Vec<Index<'a>>> {
    let is_node = |name: &str| rows.is_node(name);
    let mut indexes = Vec::new();
    for table in rows.schema.tables.values() {
        let Some(full_text) = &table.full_text else { continue };
        let writes = || rows.schema.writes.iter().filter(|write| write.target == table.name);
        let is_fed = writes().any(|write| is_node(&write.source));
        let mut sources: Vec<_> = writes().filter_map(|write| Source::of_trigger(table, write)).collect();
        sources.sort_by_key(|source| source.table);
        sources.dedup_by(|a, b| (a.table, &a.rowid) == (b.table, &b.rowid));
        match table.content() {
            None if is_node(&table.name) => sources.clear(),
            Some("") if is_fed => ensure!(
                writes().all(|write| !is_node(&write.source) || sources.iter().any(|from| from.table == write.source)),
                "cannot tell which entries of the contentless index {} are whose; purge this file with a `command` cache",
                table.name
            ),
            Some(content) if is_fed || is_node(content) || rows.schema.views.iter().any(|view| view == content) => {
                sources.retain(|source| source.table == content);
                if sources.is_empty() {
                    sources.push(Source::of_content(table, full_text, content));
                }
            }
            _ => continue,
        }
        let index = Index { table, full_text, sources };
        index.list_entries(rows.connection)?;
        indexes.push(index);
    }
    Ok(indexes)
}

impl<'a> Source<'a> {
    /// The source as a trigger fills it. The trigger may index other text than the table holds, as when it strips
    /// markup.
    fn of_trigger(index: &Table, write: &'a Write) -> Option<Source<'a>> {
        let Change::Insert { values, is_plain: true } = &write.change else { return None };
        let is_rowid = |value: &&Value| index.rowid_names.contains(&value.column);
        let is_command = values.iter().any(|value| value.column == index.name);
        let columns = values.iter().filter(|value| !is_rowid(value)).map(|value| (&value.column, value.sql.clone()));
        let rowid = values.iter().find(is_rowid).filter(|_| write.event == Event::Insert && !is_command)?;
        Some(Source { table: &write.source, rowid: rowid.sql.clone(), columns: columns.collect() })
    }

    fn of_content(index: &'a Table, full_text: &'a FullText, content: &'a str) -> Source<'a> {
        let rowid = quoted(full_text.options.get("content_rowid").map_or("rowid", String::as_str));
        let columns = index.columns.iter().chain(full_text.options.get("languageid"));
        Source { table: content, rowid, columns: columns.map(|column| (column, quoted(column))).collect() }
    }

    fn select(&self, expressions: &str, condition: &str) -> String {
        format!("SELECT {expressions} FROM {} AS new WHERE {condition}", quoted(self.table))
    }

    /// The index's columns, and the values for them.
    fn columns_and_values(&self) -> (String, String) {
        let (columns, values): (Vec<_>, Vec<_>) =
            self.columns.iter().map(|(column, value)| (quoted(column), value.clone())).unzip();
        (format!("rowid, {}", list(columns)), format!("{}, {}", self.rowid, list(values)))
    }
}

impl Index<'_> {
    /// The entries of a contentless index whose rows are gone, so that nothing says whose they are.
    pub fn orphans(&self, connection: &Connection) -> rusqlite::Result<Vec<i64>> {
        if self.table.content() != Some("") {
            return Ok(Vec::new());
        }
        let known = self.sources.iter().map(|source| format!(" EXCEPT {}", source.select(&source.rowid, "1")));
        values(connection, &format!("SELECT id FROM {}{}", self.temporary("entries"), String::from_iter(known)), [])
    }

    /// Deletes the entries of the rows that are about to go, for an index whose orphans must stay.
    ///
    /// `going` gives a condition for those rows of a table.
    pub fn delete_entries(
        &self,
        connection: &Connection,
        going: impl Fn(&str) -> Option<String>,
    ) -> anyhow::Result<()> {
        let (name, entries) = (quoted(&self.table.name), self.temporary("entries"));
        let refusal = format!(
            "nothing was erased: the contentless index {} can only be written anew, which also drops its uncertain \
             entries; include them",
            self.table.name
        );
        for source in &self.sources {
            let Some(is_going) = going(source.table) else { continue };
            let condition = format!("({is_going}) AND ({}) IN {entries}", source.rowid);
            let ids = source.select(&source.rowid, &condition);
            if !exists(connection, &ids)? {
                continue;
            }
            ensure!(self.full_text.is_fts5, "{refusal}");
            let (columns, values) = source.columns_and_values();
            let delete = if self.full_text.options.get("contentless_delete").is_some_and(|value| value == "1") {
                format!("DELETE FROM {name} WHERE rowid IN ({ids})")
            } else {
                let select = source.select(&format!("'delete', {values}"), &condition);
                format!("INSERT INTO {name} ({name}, {columns}) {select}")
            };
            connection.execute(&delete, [])?;
            self.command(connection, "optimize")?;
            // A delete names the row's present words, and misses any that the index has from before an update.
            let left = format!("SELECT 1 FROM {} WHERE doc IN ({ids})", self.temporary("words"));
            ensure!(!exists(connection, &left)?, "{refusal}");
        }
        Ok(self.command(connection, "optimize")?)
    }

    /// Indexes the remaining rows anew. A row that was not in the index stays out of it.
    pub fn rewrite(&self, connection: &Connection) -> rusqlite::Result<()> {
        if self.sources.is_empty() {
            return self.command(connection, "rebuild");
        }
        let has_entries = self.full_text.is_fts5 || self.has_shadow(connection, "docsize")?;
        if self.full_text.is_fts5 {
            self.command(connection, "delete-all")?;
        } else {
            // FTS4 has no command for this. Row 2 of `stat` is a setting.
            for (shadow, condition) in [("segments", "1"), ("segdir", "1"), ("docsize", "1"), ("stat", "id < 2")] {
                if self.has_shadow(connection, shadow)? {
                    connection.execute(&format!("DELETE FROM {} WHERE {condition}", self.shadow(shadow)), [])?;
                }
            }
        }
        for source in &self.sources {
            let was_indexed = format!("({}) IN {}", source.rowid, self.temporary("entries"));
            let (columns, values) = source.columns_and_values();
            let select = source.select(&values, if has_entries { &was_indexed } else { "1" });
            connection.execute(&format!("INSERT INTO {} ({columns}) {select}", quoted(&self.table.name)), [])?;
        }
        Ok(())
    }

    /// Notes which rowids the index has now.
    fn list_entries(&self, connection: &Connection) -> rusqlite::Result<()> {
        if self.sources.is_empty() {
            return Ok(());
        }
        let (entries, words) = (self.temporary("entries"), self.temporary("words"));
        connection.execute(&format!("CREATE TABLE {entries} (id INTEGER PRIMARY KEY)"), [])?;
        if self.has_shadow(connection, "docsize")? {
            connection.execute(&format!("INSERT INTO {entries} SELECT rowid FROM {}", self.shadow("docsize")), [])?;
        }
        if self.full_text.is_fts5 {
            let name = literal(&self.table.name);
            connection.execute(&format!("CREATE VIRTUAL TABLE {words} USING fts5vocab(main, {name}, instance)"), [])?;
            connection.execute(&format!("INSERT OR IGNORE INTO {entries} SELECT doc FROM {words}"), [])?;
        }
        Ok(())
    }

    fn command(&self, connection: &Connection, command: &str) -> rusqlite::Result<()> {
        connection.execute(&format!("INSERT INTO {0} ({0}) VALUES (?1)", quoted(&self.table.name)), [command]).map(drop)
    }

    /// One of the ordinary tables in which the index is stored.
    fn shadow(&self, suffix: &str) -> String {
        quoted(&format!("{}_{suffix}", self.table.name))
    }

    fn has_shadow(&self, connection: &Connection, suffix: &str) -> rusqlite::Result<bool> {
        let name = literal(&format!("{}_{suffix}", self.table.name));
        exists(connection, &format!("SELECT 1 FROM sqlite_schema WHERE lower(name) = {name}"))
    }

    fn temporary(&self, purpose: &str) -> String {
        format!("temp.{}", quoted(&format!("mcpops_{purpose}_{}", self.table.name)))
    }
}

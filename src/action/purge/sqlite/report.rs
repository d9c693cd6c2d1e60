//! What the plan and the receipt say of a database.

use std::collections::BTreeSet;

use super::full_text::Index;
use super::ids::is_subject;
use super::rows::{Rows, Set};
use super::schema::Table;
use super::sql::{exists, quoted};
use super::triggers::{Change, Event};
use crate::action::purge::{Doubt, Holdings, doubt_key};
use crate::domain::id::Fingerprint;
use crate::domain::text::count;

pub struct Report<'a> {
    /// The cache's name.
    pub place: String,
    pub rows: &'a Rows<'a>,
}

/// The count and size of some rows of one table.
struct Tally {
    rows: u64,
    bytes: u64,
    /// A hash of their keys and text, since a key alone may pass to another row between the plan and the run.
    fingerprint: Fingerprint,
}

impl Report<'_> {
    pub fn holdings(&self, indexes: &[Index]) -> anyhow::Result<Holdings> {
        let mut holdings = Holdings::default();
        for (index, node) in self.rows.nodes.iter().enumerate() {
            let name = &node.table.name;
            let certain = self.tally(node.table, &self.rows.is_in(Set::Certain, index))?;
            holdings.entries += certain.rows;
            holdings.bytes += certain.bytes;
            if certain.rows > 0 && self.rows.nodes.len() > 1 {
                holdings.notes.push(format!("{} of the table {name} will be erased.", count(certain.rows, "row")));
            }
            if let Some(doubt) = self.uncertain_rows(index)? {
                holdings.doubt(doubt);
            }
            let dangling = self.tally(node.table, &self.rows.is_left_dangling(node))?.rows;
            if dangling > 0 {
                let rows = count(dangling, "row");
                holdings.remains.push(format!(
                    "The table {name} keeps {rows} of other tenants with a reference to an erased or missing row."
                ));
            }
        }
        holdings.is_size_partial = holdings.entries > 0;
        for index in indexes {
            holdings.notes.push(format!("The full-text index {} will be written anew.", index.table.name));
            if let Some(doubt) = self.uncertain_entries(index)? {
                holdings.doubt(doubt);
            }
        }
        holdings.notes.extend(self.skipped_triggers(indexes));
        holdings.notes.push("The file will be vacuumed, which makes other writers wait.".to_owned());
        let unchecked = self.unchecked_tables(indexes)?;
        holdings.is_partly_unchecked = !unchecked.is_empty();
        holdings.remains.extend(unchecked.into_iter().chain(self.unlisted_tables()?));
        Ok(holdings)
    }

    /// A table's uncertain rows, as one entry.
    pub fn uncertain_rows(&self, index: usize) -> rusqlite::Result<Option<Doubt>> {
        let node = &self.rows.nodes[index];
        let (name, tally) = (&node.table.name, self.tally(node.table, &self.rows.is_in(Set::Uncertain, index))?);
        let reason = match node.untraced_by {
            Some(trigger) => {
                format!("the trigger {trigger} keeps this table for all tenants, and nothing says whose these rows are")
            }
            None => "each is tied to this tenant or to a row that is gone, but may be another owner's".to_owned(),
        };
        Ok((tally.rows > 0).then(|| Doubt {
            key: doubt_key(&self.place, name).and(tally.fingerprint),
            entry: format!("{} of the table {name}", count(tally.rows, "row")),
            reason,
        }))
    }

    /// The entries of a contentless index that have no row, as one entry.
    pub fn uncertain_entries(&self, index: &Index) -> rusqlite::Result<Option<Doubt>> {
        let (name, orphans) = (&index.table.name, index.orphans(self.rows.connection)?);
        Ok((!orphans.is_empty()).then(|| Doubt {
            key: doubt_key(&self.place, format!("{name} {orphans:?}")),
            entry: format!("the words of {} in the index {name}", count(orphans.len() as u64, "deleted row")),
            reason: "nothing says whose they were".to_owned(),
        }))
    }

    fn skipped_triggers(&self, indexes: &[Index]) -> BTreeSet<String> {
        let writes = self.rows.schema.writes.iter().filter(|write| {
            let is_for_index = indexes.iter().any(|index| index.table.name == write.target);
            write.event == Event::Delete && self.rows.is_node(&write.source) && !is_for_index
        });
        writes
            .map(|write| format!("The trigger {}, which writes to {}, will not run.", write.trigger, write.target))
            .collect()
    }

    /// Tables with the tenant's rows that neither depend on the configured one nor have a cache of their own.
    fn unlisted_tables(&self) -> rusqlite::Result<Vec<String>> {
        let Rows { schema, columns, subject, .. } = self.rows;
        let mut remains = Vec::new();
        for (name, table) in &schema.tables {
            let is_covered = self.rows.is_node(name) || columns.configured.contains_key(name);
            let Some(column) = columns.of(table).filter(|_| !is_covered && table.content().is_none()) else { continue };
            let rows = self.tally(table, &is_subject(&quoted(column), subject))?.rows;
            if rows > 0 {
                remains.push(format!(
                    "The table {name}, which no cache lists, keeps {} of this tenant.",
                    count(rows, "row")
                ));
            }
        }
        Ok(remains)
    }

    /// Tables that may hold copies of the tenant's rows, with no way to tell.
    fn unchecked_tables(&self, indexes: &[Index]) -> rusqlite::Result<Vec<String>> {
        let Rows { connection, schema, columns, nodes, .. } = self.rows;
        let mut unchecked = Vec::from_iter(schema.unreadable.keys().map(|name| (name, "it needs an SQLite extension")));
        for (name, table) in &schema.tables {
            let mut writes = schema.writes.iter().filter(|write| write.target == *name);
            if let Some(node) = nodes.iter().find(|node| node.table.name == *name) {
                let is_untied = node.owners.is_empty() && node.links.is_empty() && node.untraced_by.is_none();
                if is_untied && writes.any(|write| matches!(write.change, Change::Update { copies: true })) {
                    unchecked.push((name, "a trigger copies values into it, and nothing says whose they are"));
                }
            } else if table.full_text.is_some() {
                // An index that is filled from an unrelated table holds only that table's words.
                let is_known = columns.configured.contains_key(name)
                    || indexes.iter().any(|index| index.table.name == *name)
                    || table.content().is_some_and(|content| !content.is_empty())
                    || writes.any(|write| schema.tables.contains_key(&write.source));
                let is_contentless = table.content().is_some();
                if !is_known && (is_contentless || exists(connection, &format!("SELECT 1 FROM {}", quoted(name)))?) {
                    unchecked.push((name, "nothing says whose words this full-text index holds"));
                }
            }
        }
        Ok(unchecked.into_iter().map(|(name, why)| format!("The table {name} was not checked: {why}.")).collect())
    }

    fn tally(&self, table: &Table, condition: &str) -> rusqlite::Result<Tally> {
        let (key, name) = (&table.row_key, quoted(&table.name));
        let mut select =
            self.rows.connection.prepare(&format!("SELECT CAST({key} AS TEXT), * FROM {name} WHERE {condition}"))?;
        let (columns, mut rows) = (select.column_count(), select.query([])?);
        let mut tally = Tally { rows: 0, bytes: 0, fingerprint: Fingerprint::of("") };
        while let Some(row) = rows.next()? {
            tally.rows += 1;
            for column in 0..columns {
                let bytes = row.get_ref(column)?.as_bytes().unwrap_or_default();
                tally.bytes += if column == 0 { 0 } else { bytes.len() as u64 };
                tally.fingerprint = tally.fingerprint.and(Fingerprint::of(bytes));
            }
        }
        Ok(tally)
    }
}

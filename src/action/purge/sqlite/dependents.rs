//! Finds the tables that depend on the configured one, by foreign key or by trigger.

use anyhow::ensure;
use rusqlite::Connection;

use super::ids;
use super::links::{Link, Node, TenantColumns};
use super::schema::{Schema, Table};
use super::sql::{any, exists, literal, quoted};
use super::triggers::{Change, Condition, Event, Value, Write};

/// The configured table first, then those that depend on it.
pub fn nodes<'a>(
    connection: &Connection,
    schema: &'a Schema,
    root: &'a Table,
    columns: &TenantColumns,
) -> anyhow::Result<Vec<Node<'a>>> {
    let mut finder = Finder { connection, schema, columns, nodes: Vec::new(), indirect_deletes: Vec::new() };
    finder.add(root);
    let mut next = 0;
    while let Some(parent) = finder.nodes.get(next).map(|node| node.table) {
        finder.follow_foreign_keys(next)?;
        for write in schema.writes.iter().filter(|write| write.source == parent.name) {
            ensure!(
                !schema.views.contains(&write.target),
                "the trigger {} writes through the view {}; purge this file with a `command` cache",
                write.trigger,
                write.target
            );
            finder.follow_trigger(next, write)?;
        }
        finder.follow_full_text_copies(next)?;
        next += 1;
    }
    finder.follow_indirect_deletes();
    Ok(finder.nodes)
}

struct Finder<'a, 'b> {
    connection: &'b Connection,
    schema: &'a Schema,
    columns: &'b TenantColumns,
    nodes: Vec<Node<'a>>,
    /// Deletes that compare no columns with their trigger's row, each with its target's index and its trigger.
    indirect_deletes: Vec<(usize, &'a str, &'a Condition)>,
}

impl<'a> Finder<'a, '_> {
    fn add(&mut self, table: &'a Table) -> usize {
        self.nodes.iter().position(|node| node.table.name == table.name).unwrap_or_else(|| {
            let owners = Vec::from_iter(self.columns.of(table).map(|column| quoted(column)));
            self.nodes.push(Node { table, owners, links: Vec::new(), labels: Vec::new(), untraced_by: None });
            self.nodes.len() - 1
        })
    }

    fn is_owner(&self, table: &str, column: &String) -> bool {
        let is_found = |node: &Node| node.table.name == table && node.owners.contains(&quoted(column));
        self.nodes.iter().any(is_found)
            || self.schema.tables.get(table).is_some_and(|table| self.columns.of(table) == Some(column))
    }

    /// Notes an expression that gives a row's tenant, unless the table has a tenant column. Another column may only say
    /// with whom the row is shared.
    fn add_owner(&mut self, child: usize, expression: String) {
        let node = &mut self.nodes[child];
        if self.columns.of(node.table).is_none() && !node.owners.contains(&expression) {
            node.owners.push(expression);
        }
    }

    /// Adds the link. A column that it ties to the parent's tenant column names the tenant too.
    fn link(&mut self, child: usize, link: Link) {
        let parent = self.nodes[link.parent].table;
        // Each pair has one filter, for NULL. With more, the column means something else in other rows.
        let is_for_all_rows = link.filters.len() == link.pairs.len();
        for (from, to) in &link.pairs {
            if link.gives_owner && is_for_all_rows && self.is_owner(&parent.name, to) {
                self.add_owner(child, quoted(from));
            }
        }
        self.nodes[child].links.push(link);
    }

    fn follow_foreign_keys(&mut self, parent: usize) -> anyhow::Result<()> {
        let parent_table = self.nodes[parent].table;
        for table in self.schema.tables.values() {
            for key in table.foreign_keys.iter().filter(|key| key.parent == parent_table.name) {
                let Some(to) = key.parent_columns(parent_table) else { continue };
                let filters: Vec<_> = key.from.iter().map(|column| format!("{} NOT NULL", quoted(column))).collect();
                // A row that outlives its parent, or that needs none, may belong to any tenant.
                let gives_owner = match key.on_delete.as_str() {
                    "CASCADE" => true,
                    "SET NULL" | "SET DEFAULT" => false,
                    _ => !self.has_row(table, &format!("NOT ({})", filters.join(" AND ")))?,
                };
                let pairs = key.from.iter().cloned().zip(to.iter().cloned()).collect();
                let child = self.add(table);
                self.link(child, Link { parent, pairs, filters, gives_owner });
            }
        }
        Ok(())
    }

    fn follow_trigger(&mut self, parent: usize, write: &'a Write) -> anyhow::Result<()> {
        let target = self.schema.table(&write.target)?;
        // An index that stores no text has no rows to trace.
        if target.content().is_some() {
            return Ok(());
        }
        let child = self.add(target);
        match &write.change {
            Change::Insert { is_plain, .. } => self.follow_insert(parent, child, write, *is_plain)?,
            Change::Delete(condition) if write.event == Event::Delete => {
                self.follow_delete(parent, child, write, condition);
            }
            _ => {}
        }
        Ok(())
    }

    fn follow_delete(&mut self, parent: usize, child: usize, write: &'a Write, condition: &'a Condition) {
        let (source, target) = (self.nodes[parent].table, self.nodes[child].table);
        let is_filled =
            self.schema.writes.iter().any(|other| other.target == target.name && !other.values().is_empty());
        let pairs = &condition.pairs;
        let is_readable = !pairs.is_empty() && pairs.iter().all(|(from, to)| target.has(from) && source.has(to));
        let to: Vec<_> = pairs.iter().map(|(_, to)| to).collect();
        let is_exact = source.is_key(&to) || to.iter().any(|column| self.is_owner(&source.name, column));
        let gives_owner = is_readable && is_exact && !condition.is_partial;
        if !is_readable {
            self.indirect_deletes.push((child, &write.trigger, condition));
        // A condition looser than a key is used only where no insert or foreign key gives a better link.
        } else if gives_owner || !is_filled && self.nodes[child].links.is_empty() {
            let present = pairs.iter().map(|(from, _)| format!("{} NOT NULL", quoted(from)));
            let filters = present.chain(condition.filters.iter().cloned()).collect();
            self.link(child, Link { parent, pairs: pairs.clone(), filters, gives_owner });
        }
    }

    /// Links the tables whose deletes use a subquery. This runs last, since a subquery may name a table that is found
    /// after its trigger.
    fn follow_indirect_deletes(&mut self) {
        for (child, trigger, condition) in std::mem::take(&mut self.indirect_deletes) {
            let link = condition.through.as_ref().and_then(|[column, key, table]| {
                let parent =
                    self.nodes.iter().position(|node| node.table.name == *table && node.table.is_key(&[key]))?;
                let (pairs, filters) =
                    (vec![(column.clone(), key.clone())], vec![format!("{} NOT NULL", quoted(column))]);
                self.nodes[child].table.has(column).then_some(Link { parent, pairs, filters, gives_owner: true })
            });
            let node = &mut self.nodes[child];
            node.links.extend(link);
            if node.links.is_empty() && node.owners.is_empty() {
                node.untraced_by = Some(trigger);
            }
        }
    }

    fn follow_insert(&mut self, parent: usize, child: usize, write: &'a Write, is_plain: bool) -> anyhow::Result<()> {
        let (source, target) = (self.nodes[parent].table, self.nodes[child].table);
        let values: Vec<&Value> = write.values().iter().filter(|value| target.has(&value.column)).collect();
        for value in &values {
            self.find_owner_in(child, write, value);
        }
        let copies_data = |value: &&Value| value.reads.iter().any(|column| !source.rowid_names.contains(column));
        if is_plain && !values.iter().any(copies_data) {
            return Ok(());
        }
        // In a log that several tables share, a row's number does not say which table it is from.
        let pairs: Vec<(String, String)> = values
            .iter()
            .filter(|value| self.writers(target, &value.column).all(|(other, _)| other.source == source.name))
            .filter_map(|value| Some((value.column.clone(), value.copies.clone().filter(|to| source.has(to))?)))
            .collect();
        let is_in_key = |to: &String| source.is_key(&[to]) || source.primary_key.contains(to);
        let key: Vec<_> = pairs.iter().filter(|(_, to)| is_in_key(to)).cloned().collect();
        let (from, to): (Vec<_>, Vec<_>) = key.iter().map(|(from, to)| (from, to)).unzip();
        let link = |pairs, gives_owner| Link { parent, pairs, filters: Vec::new(), gives_owner };
        let link = match write.event {
            _ if source.is_key(&to) && self.is_never_reused(source, &to)? => Some(link(key, true)),
            // The key of a deleted row may be another tenant's by now.
            Event::Delete => None,
            // The key in an old copy may have been reused too, unless there can be only one copy.
            event if source.is_key(&to) => {
                let is_only_copy = event == Event::Insert && target.is_key(&from);
                Some(link(key, is_only_copy))
            }
            _ if pairs.is_empty() => None,
            _ => Some(link(pairs, target.full_text.is_some())),
        };
        match link {
            Some(link) => self.nodes[child].links.push(link),
            None => self.nodes[child].untraced_by = Some(&write.trigger),
        }
        Ok(())
    }

    /// Notes where an inserted value holds the tenant's id.
    fn find_owner_in(&mut self, child: usize, write: &Write, value: &Value) {
        let is_owner = |write: &Write, column: &String| self.is_owner(&write.source, column);
        let copies_owner = |(write, value): (&Write, &Value)| value.copies.iter().any(|from| is_owner(write, from));
        let column = quoted(&value.column);
        if self.writers(self.nodes[child].table, &value.column).all(copies_owner) {
            self.add_owner(child, column);
        } else if let Some((key, _)) = value.members.iter().find(|(_, from)| is_owner(write, from)) {
            let path = literal(&format!("$.\"{key}\""));
            self.add_owner(child, format!("iif(json_valid({column}), {column} ->> {path}, NULL)"));
        } else if value.reads.iter().any(|from| is_owner(write, from)) {
            self.nodes[child].labels.push(column);
        }
    }

    /// Every insert of any trigger that fills this column.
    fn writers<'c>(&self, table: &'c Table, column: &'c str) -> impl Iterator<Item = (&'c Write, &'c Value)> + use<'c>
    where
        'a: 'c,
    {
        let writes = self.schema.writes.iter().filter(|write| write.target == table.name);
        let values = writes.flat_map(|write| write.values().iter().map(move |value| (write, value)));
        values.filter(move |(_, value)| value.column == column && !value.sql.eq_ignore_ascii_case("null"))
    }

    fn is_never_reused(&self, table: &Table, key: &[&String]) -> rusqlite::Result<bool> {
        if key.iter().any(|column| table.rowid_names.contains(column)) {
            return Ok(table.is_autoincrement);
        }
        let has_uuid = any(key.iter().map(|column| ids::is_uuid(&quoted(column))));
        Ok(self.has_row(table, "1")? && !self.has_row(table, &format!("NOT {has_uuid}"))?)
    }

    /// Finds full-text tables that the application fills itself: with the tenant's id, or with the parent's text.
    fn follow_full_text_copies(&mut self, parent: usize) -> anyhow::Result<()> {
        let source = self.nodes[parent].table;
        for table in self.schema.tables.values().filter(|table| table.full_text.is_some() && table.content().is_none())
        {
            if self.columns.configured.contains_key(&table.name)
                || self.nodes.iter().any(|node| node.table.name == table.name)
            {
                continue;
            }
            if self.columns.of(table).is_some() {
                self.add(table);
                continue;
            }
            let is_filled = self.schema.writes.iter().any(|write| write.target == table.name);
            let is_alike = !is_filled && table.columns.iter().all(|column| source.columns.contains(column));
            let Some(rowid) = source.rowid_names.first().filter(|_| is_alike) else { continue };
            let mut pairs = vec![("rowid".to_owned(), rowid.clone())];
            pairs.extend(table.columns.iter().map(|column| (column.clone(), column.clone())));
            let link = Link { parent, pairs, filters: Vec::new(), gives_owner: true };
            // A few rows of another table's copy may agree by chance.
            let share = format!("SELECT avg({}) FROM {}", link.refers_to(source, "1"), quoted(&table.name));
            if exists(self.connection, &format!("SELECT 1 WHERE ({share}) > 0.5"))? {
                let child = self.add(table);
                self.nodes[child].links.push(link);
            }
        }
        Ok(())
    }

    fn has_row(&self, table: &Table, condition: &str) -> rusqlite::Result<bool> {
        exists(self.connection, &format!("SELECT 1 FROM {} WHERE {condition}", quoted(&table.name)))
    }
}

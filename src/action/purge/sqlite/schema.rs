//! The tables of a database, with their keys and triggers. Every name is in lower case.

use std::collections::BTreeMap;

use anyhow::{Context as _, bail};
use rusqlite::Connection;

use super::sql::{self, quoted, values};
use super::triggers::{self, Write};

const ROWID_NAMES: [&str; 3] = ["rowid", "_rowid_", "oid"];

pub struct Schema {
    pub tables: BTreeMap<String, Table>,
    /// Virtual tables that need an extension, with SQLite's error.
    pub unreadable: BTreeMap<String, String>,
    pub views: Vec<String>,
    /// What every trigger writes.
    pub writes: Vec<Write>,
}

pub struct Table {
    pub name: String,
    /// Without the hidden columns of a virtual table.
    pub columns: Vec<String>,
    /// An expression that tells each row from all others.
    pub row_key: String,
    /// The names that the rowid goes by.
    pub rowid_names: Vec<String>,
    pub primary_key: Vec<String>,
    pub unique_keys: Vec<Vec<String>>,
    pub is_autoincrement: bool,
    pub foreign_keys: Vec<ForeignKey>,
    pub full_text: Option<FullText>,
}

pub struct ForeignKey {
    pub parent: String,
    pub from: Vec<String>,
    /// Empty when it is the parent's primary key.
    pub to: Vec<String>,
    pub on_delete: String,
}

pub struct FullText {
    pub is_fts5: bool,
    pub options: BTreeMap<String, String>,
}

impl Schema {
    pub fn read(connection: &Connection) -> anyhow::Result<Schema> {
        let mut schema =
            Schema { tables: BTreeMap::new(), unreadable: BTreeMap::new(), views: Vec::new(), writes: Vec::new() };
        let mut select = connection.prepare(
            "SELECT type, lower(name), lower(tbl_name), sql FROM sqlite_schema \
             WHERE type != 'index' AND name NOT GLOB 'sqlite_*' \
             AND name NOT IN (SELECT name FROM pragma_table_list WHERE type = 'shadow')",
        )?;
        let (mut rows, mut triggers) = (select.query([])?, Vec::new());
        while let Some(row) = rows.next()? {
            let (kind, name, table, text): (String, String, String, String) = row.try_into()?;
            let tokens = sql::tokens(&text);
            match kind.as_str() {
                "view" => schema.views.push(name),
                "trigger" => triggers.push((name, table, text)),
                _ => match Table::read(connection, &name, &tokens) {
                    Ok(table) => _ = schema.tables.insert(name, table),
                    Err(error) => _ = schema.unreadable.insert(name, error.to_string()),
                },
            }
        }
        let columns = |table: &str| schema.tables.get(table).map_or(&[][..], |table| &table.columns);
        for (name, table, text) in triggers {
            schema.writes.extend(triggers::writes(&name, &table, &sql::tokens(&text), &columns));
        }
        Ok(schema)
    }

    pub fn table(&self, name: &str) -> anyhow::Result<&Table> {
        if let Some(error) = self.unreadable.get(name) {
            bail!("cannot read the table {name} ({error}); purge this file with a `command` cache");
        }
        if self.views.iter().any(|view| view == name) {
            bail!("{name} is a view; name the table that holds its rows");
        }
        self.tables.get(name).with_context(|| format!("no such table: {name}"))
    }
}

impl Table {
    fn read(connection: &Connection, name: &str, definition: &[&str]) -> anyhow::Result<Table> {
        let names = |query: &str, of: &str| values::<String>(connection, query, [of]);
        let columns = names("SELECT lower(name) FROM pragma_table_xinfo(?1) WHERE hidden != 1", name)?;
        let primary_key = names("SELECT lower(name) FROM pragma_table_info(?1) WHERE pk ORDER BY pk", name)?;
        let unique = names("SELECT name FROM pragma_index_list(?1) WHERE `unique` AND NOT partial", name)?;
        let key_of = |index: &String| names("SELECT lower(ifnull(name, '')) FROM pragma_index_info(?1)", index);
        let unique_keys = unique.iter().map(key_of).collect::<Result<Vec<_>, _>>()?;
        let full_text = FullText::of(definition);

        let has_rowid = sql::find(definition, &["without"]).is_none();
        let mut rowid_names = Vec::from(ROWID_NAMES.map(str::to_owned));
        rowid_names.extend(full_text.as_ref().filter(|text| !text.is_fts5).map(|_| "docid".to_owned()));
        rowid_names.retain(|name| has_rowid && !columns.contains(name));
        // Only an INTEGER PRIMARY KEY has no index of its own.
        if has_rowid && !unique_keys.contains(&primary_key) {
            rowid_names.extend(primary_key.first().cloned());
        }
        let row_key = match rowid_names.first() {
            Some(rowid) => quoted(rowid),
            None if has_rowid => bail!("its columns hide the rowid"),
            // `quote` alone stops at a NUL character, and `hex` alone confuses types.
            None => {
                let parts = primary_key.iter().map(|column| format!("quote({0}) || hex({0})", quoted(column)));
                format!("({})", Vec::from_iter(parts).join(" || ',' || "))
            }
        };
        Ok(Table {
            name: name.to_owned(),
            is_autoincrement: definition.iter().any(|token| token.eq_ignore_ascii_case("autoincrement")),
            foreign_keys: ForeignKey::all_of(connection, name)?,
            columns,
            row_key,
            rowid_names,
            primary_key,
            unique_keys,
            full_text,
        })
    }

    pub fn has(&self, column: &String) -> bool {
        self.columns.contains(column) || self.rowid_names.contains(column)
    }

    /// Whether no two rows can agree in all these columns.
    pub fn is_key(&self, columns: &[&String]) -> bool {
        columns.iter().any(|column| self.rowid_names.contains(column))
            || self.unique_keys.iter().any(|key| key.iter().all(|column| columns.contains(&column)))
    }

    /// For a full-text index that stores no text: the table that does, or an empty name if it is contentless.
    pub fn content(&self) -> Option<&str> {
        self.full_text.as_ref()?.options.get("content").map(String::as_str)
    }
}

impl ForeignKey {
    fn all_of(connection: &Connection, table: &str) -> rusqlite::Result<Vec<ForeignKey>> {
        let mut select = connection.prepare(
            "SELECT id, lower(`table`), lower(`from`), lower(`to`), on_delete \
             FROM pragma_foreign_key_list(?1) ORDER BY id, seq",
        )?;
        let (mut keys, mut rows) = (BTreeMap::new(), select.query([table])?);
        while let Some(row) = rows.next()? {
            let (id, parent, from, to, on_delete): (i64, String, String, Option<String>, String) = row.try_into()?;
            let key = keys.entry(id).or_insert(ForeignKey { parent, from: Vec::new(), to: Vec::new(), on_delete });
            key.from.push(from);
            key.to.extend(to);
        }
        Ok(keys.into_values().collect())
    }

    pub fn parent_columns<'a>(&'a self, parent: &'a Table) -> Option<&'a [String]> {
        let to = if self.to.is_empty() { &parent.primary_key } else { &self.to };
        (to.len() == self.from.len() && to.iter().all(|column| parent.has(column))).then_some(to)
    }
}

impl FullText {
    fn of(definition: &[&str]) -> Option<FullText> {
        let module = &definition[sql::find(definition, &["using"])? + 1..];
        let version = sql::name(module.first()?);
        let option = |argument: &[&str]| match argument {
            // FTS3 has no options, and takes `content=x` for a column.
            [key, "=", value @ ..] if version != "fts3" => Some((sql::name(key), sql::name(&value.concat()))),
            _ => None,
        };
        let options = sql::arguments(module).into_iter().flatten().filter_map(option).collect();
        matches!(version.as_str(), "fts3" | "fts4" | "fts5").then(|| FullText { is_fts5: version == "fts5", options })
    }
}

//! How the rows of a table can be traced to their tenant.

use std::collections::BTreeMap;

use super::schema::Table;
use super::sql::{any, list, quoted};

/// Column names that describe their own table. A column of the same name in another table does not hold a tenant's id.
const GENERIC_COLUMNS: [&str; 8] = ["id", "rowid", "uuid", "guid", "key", "name", "slug", "code"];

/// Which column of a table is known to hold the tenant's id.
pub struct TenantColumns {
    /// The configured column of each table, from every cache on this file.
    pub configured: BTreeMap<String, String>,
    /// This cache's column.
    pub usual: String,
}

impl TenantColumns {
    pub fn of(&self, table: &Table) -> Option<&String> {
        let is_usual = table.columns.contains(&self.usual) && !GENERIC_COLUMNS.contains(&self.usual.as_str());
        self.configured.get(&table.name).filter(|column| table.has(column)).or(is_usual.then_some(&self.usual))
    }
}

/// A table that may hold the tenant's rows.
pub struct Node<'a> {
    pub table: &'a Table,
    /// Expressions that give a row's tenant.
    pub owners: Vec<String>,
    pub links: Vec<Link>,
    /// Columns that a trigger fills with the tenant's id among other things.
    pub labels: Vec<String>,
    /// A trigger that keeps rows here with nothing that says whose they are.
    pub untraced_by: Option<&'a str>,
}

/// How rows of a node refer to those of another.
pub struct Link {
    /// The other node's index.
    pub parent: usize,
    /// Each column here, and the parent's that it equals.
    pub pairs: Vec<(String, String)>,
    /// Conditions on the rows here that have this link.
    pub filters: Vec<String>,
    /// A row belongs to whoever owns the row that it refers to.
    pub gives_owner: bool,
}

impl Link {
    /// A condition for the rows that have this link.
    pub fn applies(&self) -> String {
        format!("NOT {}", any(self.filters.iter().map(|filter| format!("({filter}) IS NOT TRUE"))))
    }

    /// A condition for the rows that refer to a row of `parent` for which `condition` holds.
    pub fn refers_to(&self, parent: &Table, condition: &str) -> String {
        let pairs = self.pairs.iter().map(|(from, to)| (from, to));
        any([format!("{} AND {}", self.applies(), refers(pairs, parent, condition))])
    }
}

/// A condition for the rows that agree, in each pair of columns, with a row of `parent` for which `condition` holds.
pub fn refers<'a>(pairs: impl Iterator<Item = (&'a String, &'a String)>, parent: &Table, condition: &str) -> String {
    let (from, to): (Vec<_>, Vec<_>) = pairs.map(|(from, to)| (quoted(from), quoted(to))).unzip();
    format!("({}) IN (SELECT {} FROM {} WHERE {condition})", list(from), list(to), quoted(&parent.name))
}

//! Classifies each table's rows as the tenant's, uncertain, or neither. Their keys are kept in temporary tables.

use rusqlite::Connection;

use super::ids::{as_text, contains_subject, is_subject};
use super::links::{Link, Node, TenantColumns, refers};
use super::schema::Schema;
use super::sql::{any, quoted};
use crate::action::purge::Subject;

/// Columns in which any value but the subject's id means another owner.
const OWNER_COLUMNS: [&str; 6] = ["tenant", "tenant_id", "client", "client_id", "owner", "owner_id"];
/// Parts of the names of columns in which a number may be a tenant's id.
const OWNER_WORDS: [&str; 7] = ["tenant", "client", "owner", "org", "account", "customer", "workspace"];

#[derive(Clone, Copy, Debug)]
pub enum Set {
    Certain,
    Uncertain,
}

pub struct Rows<'a> {
    pub connection: &'a Connection,
    pub schema: &'a Schema,
    pub columns: &'a TenantColumns,
    pub subject: &'a Subject,
    pub nodes: Vec<Node<'a>>,
}

impl Rows<'_> {
    /// A condition for the node's rows in this set.
    pub fn is_in(&self, set: Set, node: usize) -> String {
        format!("{} IN {}", self.nodes[node].table.row_key, keys(set, node))
    }

    pub fn is_node(&self, table: &str) -> bool {
        self.nodes.iter().any(|node| node.table.name == table)
    }

    pub fn sort(&self) -> rusqlite::Result<()> {
        for (index, node) in self.nodes.iter().enumerate() {
            for set in [Set::Certain, Set::Uncertain] {
                self.connection.execute(&format!("CREATE TABLE {} (key PRIMARY KEY)", keys(set, index)), [])?;
            }
            self.add(Set::Certain, index, &format!("{} AND NOT {}", self.names_subject(node), self.names_other(node)))?;
        }
        // A row may refer to rows that are found later. So all linked rows are added first, and the doubtful ones are
        // removed afterwards.
        self.until_stable(|index, node| {
            let links = node.links.iter().filter(|link| link.gives_owner);
            let follows = any(links.map(|link| self.refers_to(link, &self.is_in(Set::Certain, link.parent))));
            self.add(Set::Certain, index, &format!("{follows} AND NOT {}", self.names_other(node)))
        })?;
        if matches!(&self.nodes[..], [only] if only.links.is_empty()) {
            return Ok(());
        }
        self.list_other_tenants()?;
        self.until_stable(|index, node| {
            let kept = |link: &Link| format!("NOT {}", self.is_in(Set::Certain, link.parent));
            let is_shared = any(node.links.iter().map(|link| self.refers_to(link, &kept(link))));
            let (is_named, hints) = (self.names_subject(node), self.hints_at_other(node));
            let is_doubtful = match self.columns.of(node.table) {
                Some(_) => format!("NOT {is_named} AND ({is_shared} OR {hints})"),
                None => format!("{hints} OR NOT {is_named} AND {is_shared}"),
            };
            let rows = self.select(index, &format!("{} AND ({is_doubtful})", self.is_in(Set::Certain, index)));
            self.connection.execute(&format!("DELETE FROM {} WHERE key IN ({rows})", keys(Set::Certain, index)), [])
        })?;
        self.until_stable(|index, node| {
            let is_untraced = match (node.untraced_by, node.labels.is_empty()) {
                (_, false) => any(node.labels.iter().map(|label| contains_subject(label, self.subject))),
                (Some(_), true) => format!("NOT {}", self.hints_at_other(node)),
                (None, true) => "0".to_owned(),
            };
            let (ours, theirs, is_loose) = (self.names_subject(node), self.names_other(node), self.lacks_parent(node));
            let is_certain = self.is_in(Set::Certain, index);
            let condition = format!("NOT {is_certain} AND ({ours} OR NOT {theirs} AND ({is_loose} OR {is_untraced}))");
            self.add(Set::Uncertain, index, &condition)
        })
    }

    /// A condition for other tenants' rows that refer to an erased or missing row.
    pub fn is_left_dangling(&self, node: &Node) -> String {
        format!("{} AND NOT {} AND {}", self.names_other(node), self.names_subject(node), self.lacks_parent(node))
    }

    /// Whether a row refers to one that is the subject's, uncertain or gone.
    ///
    /// A row that is gone may have been the subject's. This also keeps a row uncertain once its parent is erased.
    fn lacks_parent(&self, node: &Node) -> String {
        any(node.links.iter().map(|link| {
            let [certain, uncertain] = [Set::Certain, Set::Uncertain].map(|set| self.is_in(set, link.parent));
            let has_parent = self.refers_to(link, &format!("NOT {certain} AND NOT {uncertain}"));
            format!("{} AND NOT {has_parent}", link.applies())
        }))
    }

    fn names_subject(&self, node: &Node) -> String {
        any(node.owners.iter().map(|owner| is_subject(owner, self.subject)))
    }

    fn names_other(&self, node: &Node) -> String {
        any(node.owners.iter().map(|owner| self.is_other(owner)))
    }

    fn is_other(&self, value: &str) -> String {
        format!("{value} NOT NULL AND NOT {}", is_subject(value, self.subject))
    }

    /// Whether a row holds another tenant's id in any column, or refers to a row that is another tenant's.
    fn hints_at_other(&self, node: &Node) -> String {
        let in_cells = node.table.columns.iter().map(|name| {
            let (cell, text) = (quoted(name), as_text(&quoted(name)));
            if OWNER_COLUMNS.contains(&name.as_str())
                && !node.table.foreign_keys.iter().any(|key| key.from.contains(name))
            {
                self.is_other(&cell)
            } else if OWNER_WORDS.iter().any(|word| name.contains(word)) {
                format!("{text} IN temp.mcpops_others")
            } else {
                format!("{text} IN temp.mcpops_others AND {text} GLOB '*[^0-9]*'")
            }
        });
        let in_parents = node.table.foreign_keys.iter().filter_map(|key| {
            let parent = self.schema.tables.get(&key.parent)?;
            let (from, to) = (&key.from, key.parent_columns(parent)?);
            let is_theirs = self.is_other(&quoted(self.columns.of(parent)?));
            Some(refers(from.iter().zip(to), parent, &is_theirs))
        });
        any(in_cells.chain(in_parents))
    }

    fn list_other_tenants(&self) -> rusqlite::Result<()> {
        self.connection.execute("CREATE TABLE temp.mcpops_others (id TEXT PRIMARY KEY)", [])?;
        let insert = "INSERT OR IGNORE INTO temp.mcpops_others";
        for other in &self.subject.others {
            self.connection.execute(&format!("{insert} VALUES (?1)"), [other.as_str()])?;
        }
        let root = &self.nodes[0];
        for owner in &root.owners {
            let (id, table, is_other) = (as_text(owner), quoted(&root.table.name), self.is_other(owner));
            self.connection
                .execute(&format!("{insert} SELECT {id} FROM {table} WHERE {is_other} AND {id} != ''"), [])?;
        }
        Ok(())
    }

    fn refers_to(&self, link: &Link, condition: &str) -> String {
        link.refers_to(self.nodes[link.parent].table, condition)
    }

    fn select(&self, node: usize, condition: &str) -> String {
        let table = self.nodes[node].table;
        format!("SELECT {} FROM {} WHERE {condition}", table.row_key, quoted(&table.name))
    }

    fn add(&self, set: Set, node: usize, condition: &str) -> rusqlite::Result<usize> {
        let insert = format!("INSERT OR IGNORE INTO {} {}", keys(set, node), self.select(node, condition));
        self.connection.execute(&insert, [])
    }

    /// Repeats `step` on every node until it changes no row.
    fn until_stable(&self, step: impl Fn(usize, &Node) -> rusqlite::Result<usize>) -> rusqlite::Result<()> {
        loop {
            let steps = self.nodes.iter().enumerate().map(|(index, node)| step(index, node));
            if steps.sum::<rusqlite::Result<usize>>()? == 0 {
                return Ok(());
            }
        }
    }
}

fn keys(set: Set, node: usize) -> String {
    format!("temp.mcpops_{set:?}_{node}")
}

//! The fields of a row, and one term of a filter that tests them.

use std::cmp::Ordering;
use std::time::Duration;

use regex::Regex;

use super::unit::Unit;
use crate::domain::id::TenantId;
use crate::domain::money::Usd;
use crate::domain::time::Time;

/// A row that can be filtered, with the fields that terms may name.
pub trait Filterable: Sized + 'static {
    const FIELDS: &'static [(&'static str, Field<Self>)];
}

/// How to read one field of a row. Bare words search every field of text.
pub enum Field<Row> {
    /// Matched whole, so that `tenant:acme` leaves out `acme-eu`.
    Names(fn(&Row) -> Vec<&str>),
    /// Servers with their tools. A tool is matched whole, alone or as `SERVER/TOOL`.
    Tools(fn(&Row) -> Vec<(&str, &str)>),
    /// Matched anywhere inside.
    Prose(fn(&Row) -> Vec<&str>),
    Count(fn(&Row) -> Option<u64>),
    Dollars(fn(&Row) -> Option<Usd>),
    Bytes(fn(&Row) -> Option<u64>),
    /// A duration, computed from the row and the current time.
    Span(fn(&Row, Time) -> Option<Duration>),
}

impl<Row> Field<Row> {
    fn texts<'a>(&self, row: &'a Row) -> Vec<&'a str> {
        match self {
            Field::Names(read) | Field::Prose(read) => read(row),
            Field::Tools(read) => read(row).into_iter().map(|(_, tool)| tool).collect(),
            _ => Vec::new(),
        }
    }

    fn has_tool_with_server(&self, row: &Row, pattern: &Regex) -> bool {
        let is_match = |(server, tool)| pattern.is_match(&format!("{server}/{tool}"));
        matches!(self, Field::Tools(read) if pattern.as_str().contains('/') && read(row).into_iter().any(is_match))
    }

    fn unit(&self) -> Option<Unit> {
        match self {
            Field::Names(_) | Field::Tools(_) | Field::Prose(_) => None,
            Field::Count(_) => Some(Unit::Count),
            Field::Dollars(_) => Some(Unit::Nanodollars),
            Field::Bytes(_) => Some(Unit::Bytes),
            Field::Span(_) => Some(Unit::Microseconds),
        }
    }

    /// The field's amount, in its `unit`.
    fn amount(&self, row: &Row, now: Time) -> Option<u64> {
        match self {
            Field::Names(_) | Field::Tools(_) | Field::Prose(_) => None,
            Field::Count(read) | Field::Bytes(read) => read(row),
            Field::Dollars(read) => read(row).map(|amount| amount.0),
            Field::Span(read) => read(row, now).map(|span| span.as_micros().try_into().unwrap_or(u64::MAX)),
        }
    }
}

/// What parsing a term needs to know of its field.
#[derive(Clone, Copy)]
pub(super) struct Kind {
    /// `None` for a field of text.
    pub unit: Option<Unit>,
    pub is_matched_whole: bool,
}

pub(super) fn kinds<Row: Filterable>() -> Vec<(&'static str, Kind)> {
    let kind = |field: &Field<Row>| Kind {
        unit: field.unit(),
        is_matched_whole: matches!(field, Field::Names(_) | Field::Tools(_)),
    };
    Row::FIELDS.iter().map(|(name, field)| (*name, kind(field))).collect()
}

#[derive(Clone, Debug)]
pub(super) struct Term {
    /// The field to test, or `None` for a bare word.
    pub field: Option<&'static str>,
    pub test: Test,
    pub is_wanted: bool,
}

#[derive(Clone, Debug)]
pub(super) enum Test {
    Matches(Regex),
    /// The row's amount, compared with this one, must give one of these orderings.
    Compares(&'static [Ordering], u64),
}

impl Term {
    /// Whether the row meets the test. It is `None` for an unknown amount, which meets neither a comparison nor its
    /// negation.
    pub fn holds<Row: Filterable>(&self, tenant: Option<&TenantId>, row: &Row, now: Time) -> Option<bool> {
        let mut fields = Row::FIELDS.iter().filter(|(name, _)| self.field.is_none_or(|wanted| wanted == *name));
        let texts = |(name, field): &(&str, Field<Row>)| match field.texts(row) {
            own if own.is_empty() && *name == "tenant" => tenant.map(TenantId::as_str).into_iter().collect(),
            own => own,
        };
        match &self.test {
            Test::Matches(pattern) => Some(fields.any(|named| {
                texts(named).into_iter().any(|text| pattern.is_match(text))
                    || named.1.has_tool_with_server(row, pattern)
            })),
            Test::Compares(orders, limit) => Some(orders.contains(&fields.next()?.1.amount(row, now)?.cmp(limit))),
        }
    }
}

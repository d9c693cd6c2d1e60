//! The filter language of every list: `tenant:acme status:error tool:get_* cost>0.2`. A row must meet every term.

mod calls;
mod parse;
mod rows;
mod term;
#[cfg(test)]
mod tests;
mod unit;

pub use self::calls::CallFilter;
pub use self::parse::Mistake;
use self::term::Term;
pub use self::term::{Field, Filterable};
use crate::domain::id::TenantId;
use crate::domain::time::Time;

/// A parsed filter. The default one passes every row.
#[derive(Clone, Debug, Default)]
pub struct Filter {
    terms: Vec<Term>,
    text: String,
}

impl Filter {
    pub fn parse<Row: Filterable>(text: &str) -> Result<Filter, Mistake> {
        let (filter, mistake) = Filter::parse_start::<Row>(text);
        mistake.map_or(Ok(filter), Err)
    }

    /// Parses text that is still being typed, and keeps the terms before the first mistake.
    pub fn parse_start<Row: Filterable>(text: &str) -> (Filter, Option<Mistake>) {
        let (terms, text, mistake) = parse::terms(&term::kinds::<Row>(), text);
        (Filter { terms, text: text.to_owned() }, mistake)
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn is_set(&self) -> bool {
        !self.terms.is_empty()
    }

    pub fn passes<Row: Filterable>(&self, row: &Row, now: Time) -> bool {
        self.passes_under(None, row, now)
    }

    /// As `passes`, but a row that names no tenant counts as `tenant`'s, which is its session's.
    pub fn passes_under<Row: Filterable>(&self, tenant: Option<&TenantId>, row: &Row, now: Time) -> bool {
        self.terms.iter().all(|term| term.holds(tenant, row, now) == Some(term.is_wanted))
    }
}

//! A list's filter. A half-typed term is ignored, so that it does not empty the list.

use crate::domain::id::TenantId;
use crate::domain::time::Time;
use crate::domain::view::filter::{self, Filterable, Mistake};

#[derive(Clone, Debug, Default)]
pub struct Filter {
    terms: filter::Filter,
    mistake: Option<Mistake>,
}

impl Filter {
    pub fn set<Row: Filterable>(&mut self, text: &str) {
        (self.terms, self.mistake) = filter::Filter::parse_start::<Row>(text);
    }

    pub fn text(&self) -> &str {
        self.terms.text()
    }

    /// The first invalid term. Only the terms before it apply.
    pub fn mistake(&self) -> Option<&Mistake> {
        self.mistake.as_ref()
    }

    pub fn is_set(&self) -> bool {
        self.terms.is_set()
    }

    pub fn passes_under(&self, tenant: Option<&TenantId>, row: &impl Filterable, now: Time) -> bool {
        self.terms.passes_under(tenant, row, now)
    }

    pub fn passes(&self, row: &impl Filterable, now: Time) -> bool {
        self.terms.passes(row, now)
    }
}

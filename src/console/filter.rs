//! A list's filter while people type it: half a term must not empty the list.

use crate::domain::filter::{self, Filterable, Mistake};
use crate::domain::time::Time;

#[derive(Clone, Debug, Default)]
pub struct Filter {
    /// The last text that made sense, and its meaning.
    text: String,
    terms: filter::Filter,
    mistake: Option<Mistake>,
}

impl Filter {
    pub fn set<Row: Filterable>(&mut self, text: &str) {
        match filter::Filter::parse::<Row>(text) {
            Ok(terms) => *self = Filter { text: text.trim().to_owned(), terms, mistake: None },
            Err(mistake) => self.mistake = Some(mistake),
        }
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    /// What is wrong with the latest text, which is therefore not in force.
    pub fn mistake(&self) -> Option<&Mistake> {
        self.mistake.as_ref()
    }

    pub fn is_set(&self) -> bool {
        self.terms.is_set()
    }

    pub fn passes(&self, row: &impl Filterable, now: Time) -> bool {
        self.terms.passes(row, now)
    }
}

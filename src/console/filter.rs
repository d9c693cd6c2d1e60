//! The `/` filter: every word must occur in some field of a row, and no `!word` may. Letter case is ignored.

use crate::domain::incident::Incident;
use crate::domain::summary::Summary;
use crate::domain::traffic::Entry;

#[derive(Clone, Debug, Default)]
pub struct Filter {
    text: String,
    terms: Vec<Term>,
}

#[derive(Clone, Debug)]
struct Term {
    word: String,
    is_wanted: bool,
}

/// Something that a filter can search.
pub trait Fields {
    fn fields(&self) -> impl Iterator<Item = &str>;
}

impl Filter {
    pub fn new(text: &str) -> Filter {
        let term = |word: &str| {
            let unwanted = word.strip_prefix('!');
            Term { word: unwanted.unwrap_or(word).to_lowercase(), is_wanted: unwanted.is_none() }
        };
        let terms = text.split_whitespace().map(term).filter(|term| !term.word.is_empty()).collect();
        Filter { text: text.trim().to_owned(), terms }
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn is_set(&self) -> bool {
        !self.text.is_empty()
    }

    pub fn passes(&self, row: &impl Fields) -> bool {
        let occurs = |word: &str| row.fields().any(|field| field.to_lowercase().contains(word));
        self.terms.iter().all(|term| occurs(&term.word) == term.is_wanted)
    }
}

impl Fields for Summary {
    fn fields(&self) -> impl Iterator<Item = &str> {
        [self.id.as_str(), self.status(), self.state.as_str(), self.coverage.as_str()]
            .into_iter()
            .chain(self.tenant.as_ref().map(|tenant| tenant.as_str()))
            .chain(self.program.as_deref())
            .chain(self.servers.iter().map(|server| server.as_str()))
            .chain(self.findings.iter().map(|finding| finding.detection.kind.as_str()))
    }
}

impl Fields for Entry {
    fn fields(&self) -> impl Iterator<Item = &str> {
        let optional = [self.outcome(), self.request.as_deref(), self.response.as_deref()];
        [self.server(), self.name()].into_iter().chain(optional.into_iter().flatten())
    }
}

impl Fields for Incident {
    fn fields(&self) -> impl Iterator<Item = &str> {
        let optional = [&self.category, &self.session, &self.server, &self.tenant].into_iter().flatten();
        [&self.id, &self.title, &self.severity, &self.status].into_iter().chain(optional).map(String::as_str)
    }
}

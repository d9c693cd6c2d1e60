//! The purge wizard's step for what is erased only on request: each uncertain entry, and the hosts' transcripts.

use crate::console::keymap::Action;
use crate::domain::id::TenantId;
use crate::domain::text::count;
use crate::domain::view::plan::{PurgeScope, Request, Uncertain};

const PAGE_ROWS: usize = 10;

pub struct Choices {
    pub tenant: TenantId,
    pub cursor: usize,
    scope: PurgeScope,
}

pub struct Row {
    pub name: String,
    pub details: String,
    pub is_erased: bool,
}

impl Choices {
    /// `None` when the request leaves nothing to decide.
    pub fn of(request: &Request) -> Option<Choices> {
        let Request::Purge { tenant, scope } = request else { return None };
        let is_open = !scope.is_decided && (!scope.uncertain.is_empty() || scope.erasable_transcripts > 0);
        is_open.then(|| Choices { tenant: tenant.clone(), cursor: 0, scope: scope.clone() })
    }

    /// The uncertain entries, then one row for all the transcripts.
    pub fn rows(&self) -> Vec<Row> {
        let entry = |entry: &Uncertain| {
            let machine = entry.machine.as_ref().map(|machine| format!(" on {machine}")).unwrap_or_default();
            let details = format!("{}. In {}{machine}.", entry.in_words(), entry.cache);
            Row { name: entry.entry.clone(), details, is_erased: entry.is_included }
        };
        let transcripts = (self.scope.erasable_transcripts > 0).then(|| Row {
            name: count(self.scope.erasable_transcripts, "host transcript"),
            details: format!("The agent hosts' own records of conversations that were wholly for {}.", self.tenant),
            is_erased: self.scope.transcripts,
        });
        self.scope.uncertain.iter().map(entry).chain(transcripts).collect()
    }

    /// Returns the request to plan again, once the operator has decided.
    pub fn input(&mut self, action: Action) -> Option<Request> {
        let last = self.scope.uncertain.len() - usize::from(self.scope.erasable_transcripts == 0);
        match action {
            Action::Down => self.cursor = last.min(self.cursor + 1),
            Action::PageDown => self.cursor = last.min(self.cursor + PAGE_ROWS),
            Action::Up => self.cursor = self.cursor.saturating_sub(1),
            Action::PageUp => self.cursor = self.cursor.saturating_sub(PAGE_ROWS),
            Action::OtherMode => match self.scope.uncertain.get_mut(self.cursor) {
                Some(entry) => entry.is_included = !entry.is_included,
                None => self.scope.transcripts = !self.scope.transcripts,
            },
            Action::Open => {
                let scope = PurgeScope { is_decided: true, ..self.scope.clone() };
                return Some(Request::Purge { tenant: self.tenant.clone(), scope });
            }
            _ => {}
        }
        None
    }
}

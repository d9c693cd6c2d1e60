//! The purge wizard's first step. It starts with nothing chosen, so that a stray key cannot pick a tenant.

use crossterm::event::Event;

use crate::console::field::Field;
use crate::console::keymap::Action;
use crate::domain::id::TenantId;
use crate::domain::view::snapshot::Snapshot;

pub struct Picker {
    pub field: Field,
    /// The tenants as they were when the wizard opened, so that no row moves under the cursor.
    known: Vec<Candidate>,
    /// The index of the chosen tenant among the matches.
    pub chosen: Option<usize>,
    pub complaint: Option<String>,
}

pub struct Candidate {
    pub tenant: TenantId,
    pub live_sessions: u64,
}

impl Picker {
    pub fn new(snapshot: &Snapshot) -> Picker {
        let live = snapshot.sessions.iter().filter(|session| session.is_live);
        let in_use: Vec<&TenantId> = live.filter_map(|session| session.tenant.as_ref()).collect();
        let candidate = |tenant: &TenantId| Candidate {
            tenant: tenant.clone(),
            live_sessions: in_use.iter().filter(|used| **used == tenant).count() as u64,
        };
        let known = snapshot.tenants.iter().map(candidate).collect();
        Picker { field: Field::line(""), known, chosen: None, complaint: None }
    }

    pub fn matches(&self) -> Vec<&Candidate> {
        let typed = self.field.text().to_lowercase();
        self.known.iter().filter(|known| known.tenant.as_str().to_lowercase().contains(&typed)).collect()
    }

    /// The tenant, once one is chosen.
    pub fn input(&mut self, action: Option<Action>, event: &Event) -> Option<TenantId> {
        self.complaint = None;
        let matches = self.matches();
        let last = matches.len().checked_sub(1);
        let chosen = self.chosen.and_then(|index| matches.get(index)).map(|known| known.tenant.clone());
        match action {
            Some(Action::Open) if chosen.is_some() => return chosen,
            Some(Action::Open) if self.field.text().is_empty() => {
                self.complaint = Some("Type a tenant's id, or choose one from the list.".to_owned());
            }
            Some(Action::Open) => match self.field.text().parse::<TenantId>() {
                Ok(tenant) => return Some(tenant),
                Err(invalid) => self.complaint = Some(invalid.to_string()),
            },
            Some(Action::Next) if matches.len() == 1 => {
                (self.field, self.chosen) = (Field::line(matches[0].tenant.as_str()), None);
            }
            Some(Action::Down | Action::Next) => {
                self.chosen = last.map(|last| self.chosen.map_or(0, |index| last.min(index + 1)));
            }
            Some(Action::Up | Action::Previous) => self.chosen = self.chosen.and_then(|index| index.checked_sub(1)),
            Some(_) => {}
            None => {
                self.field.edit(event);
                self.chosen = None;
            }
        }
        None
    }
}

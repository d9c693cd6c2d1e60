//! What the form of a silence starts with.

use super::Console;
use crate::console::screen::Panel;
use crate::domain::id::MachineId;
use crate::domain::view::silence::{Silencer, term};

impl Console {
    /// A filter for the selected row. For a silenced incident it is the id of its silence, which ends that.
    pub(super) fn suggested_silence(&self) -> String {
        let (lists, snapshot) = (&self.lists, &self.lists.snapshot);
        if let Some(incident) = self.incident() {
            let aliases = snapshot.standings.iter().map(|(id, it)| (id.clone(), it.aliases.clone()));
            let silencer = Silencer::new(&snapshot.silences, None, aliases.collect());
            if let Some(silence) = silencer.covering(incident, snapshot.now) {
                return silence.id.clone();
            }
            let of = |field, value: &Option<String>| Some(term(field, value.as_ref()?));
            let subject = match incident.sessions.is_empty() {
                true => of("job", &incident.job).or_else(|| of("session", &incident.session)),
                false => None,
            };
            let subject = subject.or_else(|| of("server", &incident.server));
            return match subject.zip(of("category", &incident.category)) {
                Some((subject, category)) => format!("{subject} {category}"),
                None => term("id", &incident.id),
            };
        }
        let suggested = match self.screen.panel() {
            Panel::Servers => lists.server().map(|server| {
                let local = MachineId::split(&server.name).filter(|_| snapshot.machines.is_some());
                term("server", local.map_or(server.name.as_str(), |(_, name)| name))
            }),
            Panel::Tenants => lists.tenants.selected().map(|tenant| term("tenant", tenant.id.as_str())),
            _ => self.target().ok().map(|session| term("job", &session.job)),
        };
        suggested.unwrap_or_default()
    }
}

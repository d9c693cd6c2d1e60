//! The console's place: which view or page it shows, and which panel has the keys.

use super::keymap::Action;
use super::list::Scroll;
use super::message::Compared;
use super::reader::Reader;
use crate::domain::id::{Fingerprint, SessionId};
use crate::domain::view::comparison::whole::Comparison;
use crate::domain::view::incident::Incident;
use crate::domain::view::plan::Outcome;
use crate::domain::view::writes::Radius;

/// A list. Each has a tab of its own, and the first three also share the overview.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr, strum::VariantArray)]
pub enum Panel {
    Sessions,
    Traffic,
    Incidents,
    Servers,
    Tenants,
    Audit,
    Jobs,
    Spending,
}

impl Panel {
    /// The action that opens its tab.
    pub fn action(self) -> Action {
        match self {
            Panel::Sessions => Action::Sessions,
            Panel::Traffic => Action::Traffic,
            Panel::Incidents => Action::Incidents,
            Panel::Servers => Action::Servers,
            Panel::Tenants => Action::Tenants,
            Panel::Audit => Action::Audit,
            Panel::Jobs => Action::Jobs,
            Panel::Spending => Action::Spending,
        }
    }
}

/// A text that fills the screen. It holds a copy of its entry or incident, which stays readable after snapshots drop
/// it.
pub enum Page {
    Help,
    Problems,
    Details,
    /// The selected server, tenant or action.
    Row,
    Outcome(Outcome),
    Entry(Box<Reader>),
    Incident(Box<Incident>),
    /// The whole text of the timeline's row with this key.
    Step(Fingerprint),
    Comparison {
        runs: Compared,
        found: Option<Result<Box<Comparison>, String>>,
    },
    /// `subject` is the id of `session`, or of one of its incidents.
    Writes {
        subject: String,
        session: SessionId,
        radius: Option<Result<Radius, String>>,
    },
}

pub enum Screen {
    /// Sessions, traffic and incidents together, with the keys in the given one.
    Overview(Panel),
    /// The selected session, with its charts and its timeline or its traffic.
    Session,
    /// The tab of one panel other than the sessions.
    List(Panel),
    /// `under` is the screen to go back to, and is never a page.
    Page { page: Page, scroll: Scroll, under: Box<Screen> },
}

impl Screen {
    pub fn of_tab(tab: Panel) -> Screen {
        if tab == Panel::Sessions { Screen::Overview(tab) } else { Screen::List(tab) }
    }

    /// This screen, or the one under its page.
    pub fn base(&self) -> &Screen {
        if let Screen::Page { under, .. } = self { under } else { self }
    }

    pub fn tab(&self) -> Panel {
        if let Screen::List(tab) = self.base() { *tab } else { Panel::Sessions }
    }

    /// The panel that has the keys, or gets them back when the page closes.
    pub fn panel(&self) -> Panel {
        match self {
            Screen::Overview(panel) | Screen::List(panel) => *panel,
            Screen::Session => Panel::Traffic,
            Screen::Page { under, .. } => under.panel(),
        }
    }

    pub fn page(&self) -> Option<&Page> {
        if let Screen::Page { page, .. } = self { Some(page) } else { None }
    }

    pub fn page_mut(&mut self) -> Option<&mut Page> {
        if let Screen::Page { page, .. } = self { Some(page) } else { None }
    }

    /// Shows a page, in place of any that is open.
    pub fn open(&mut self, page: Page) {
        self.close_page();
        let under = Box::new(std::mem::replace(self, Screen::Session));
        *self = Screen::Page { page, scroll: Scroll::default(), under };
    }

    pub fn close_page(&mut self) {
        if let Screen::Page { under, .. } = self {
            *self = std::mem::replace(under, Screen::Session);
        }
    }
}

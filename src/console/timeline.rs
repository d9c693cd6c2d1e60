//! The state of the timeline on a session's page: its rows, its cursor, and whether it has the keys.

use std::sync::Arc;

use super::list::List;
use crate::domain::id::{Fingerprint, SessionId};
use crate::domain::view::story::Story;
use crate::domain::view::summary::Summary;
use crate::domain::view::timeline::row::Row;

pub struct TimelinePane {
    pub list: List<Fingerprint>,
    /// The session's traffic is shown in its place.
    pub gives_way: bool,
    /// It has the screen to itself.
    pub is_alone: bool,
    /// `None` while the page is closed, and until a snapshot brings it.
    pub story: Option<Arc<Story>>,
    /// The session in whose timeline the cursor has been placed.
    placed_in: Option<SessionId>,
}

impl TimelinePane {
    pub fn new() -> TimelinePane {
        TimelinePane { list: List::log(), gives_way: false, is_alone: false, story: None, placed_in: None }
    }

    pub fn has_keys(&self) -> bool {
        self.story.is_some() && !self.gives_way
    }

    pub fn selected(&self) -> Option<&Row> {
        self.story.as_ref()?.rows.get(*self.list.selected()?)
    }

    /// Lists the story. The cursor starts on the first sign of trouble, or else follows the newest row.
    pub fn show(&mut self, session: &Summary, story: Option<Arc<Story>>) {
        let is_listed = self.story.as_ref().map(Arc::as_ptr) == story.as_ref().map(Arc::as_ptr);
        self.story = story;
        let Some(story) = self.story.as_ref().filter(|_| !is_listed) else { return };
        let is_new = self.placed_in.replace(session.id.clone()).as_ref() != Some(&session.id);
        if is_new {
            self.list = List::log();
        }
        // A row that has folded into another is gone, and the cursor then stays about where it was.
        let place = self.list.position().saturating_sub(1).min(story.rows.len().saturating_sub(1));
        let selected = self.list.selected_id().copied().filter(|key| story.rows.iter().any(|row| row.key == *key));
        self.list.replace(story.rows.iter().enumerate().map(|(place, row)| (row.key, place)).collect());
        let wanted = match story.first_trouble() {
            Some(trouble) if is_new => Some(trouble),
            _ => story.rows.get(place).filter(|_| selected.is_none() && !self.list.is_following()),
        };
        if let Some(row) = wanted {
            self.list.go_to(&row.key);
        }
    }
}

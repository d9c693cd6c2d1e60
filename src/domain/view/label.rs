//! The words by which a person recognises a session.

use super::summary::Summary;
use crate::domain::event::Identity;
use crate::domain::text::prefix;

/// A conversation's id is shortened if it is longer than this.
const MAX_WHOLE_ID_BYTES: usize = 24;
/// Enough of a host's id to tell conversations apart, even where the id starts with a time.
const SHORT_ID_BYTES: usize = 16;

impl Summary {
    /// Its project and title, as in `shop: Fix the checkout`. `None` if neither is known.
    pub fn description(&self) -> Option<String> {
        match (&self.project, &self.title) {
            (Some(project), Some(title)) => Some(format!("{project}: {title}")),
            (Some(project), None) => Some(project.to_string()),
            (None, title) => title.clone(),
        }
    }

    /// Its id. Of a long one that a host made up, only the start, which a command takes as a prefix.
    pub fn short_id(&self) -> &str {
        let id = self.id.as_str();
        let local = id.rsplit('/').next().unwrap_or(id);
        // The `+TENANT` at the end of an id is all that tells it from the same conversation's other session.
        if self.identity != Identity::Host || local.len() <= MAX_WHOLE_ID_BYTES || local.contains('+') {
            return id;
        }
        let start = prefix(local, SHORT_ID_BYTES);
        let kept = start.match_indices('-').nth(1).map_or(start.len(), |(second_group_end, _)| second_group_end);
        &id[..id.len() - local.len() + kept]
    }

    /// The name of its row: the id that someone chose, with a job's run, or else the conversation's project and title.
    pub fn label(&self) -> String {
        let id = self.short_id().rsplit('/').next().unwrap_or_default();
        if let Some(run) = &self.parent {
            return format!("{id} in {}", run.local());
        }
        match self.description().filter(|_| self.identity == Identity::Host) {
            Some(description) if self.title.is_some() => description,
            Some(project) => format!("{project}: {id}"),
            None => id.to_owned(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::id::SessionId;
    use crate::domain::state::session::Session;
    use crate::domain::view::summary::Outside;

    #[test]
    fn only_a_long_id_of_a_host_is_shortened() {
        let uuid = "01a2ab6a-5905-71b1-ba89-392aeabb2eba";
        let cases = [
            (uuid.to_owned(), Identity::Host, "01a2ab6a-5905".to_owned()),
            (format!("eu-1/{uuid}"), Identity::Host, "eu-1/01a2ab6a-5905".to_owned()),
            ("ses_d3aa808a7ffepdkjZFBuYRdTAt".to_owned(), Identity::Host, "ses_d3aa808a7ffe".to_owned()),
            (format!("{uuid}+acme"), Identity::Host, format!("{uuid}+acme")),
            (uuid.to_owned(), Identity::Run, uuid.to_owned()),
        ];
        for (id, identity, short) in cases {
            let blank = Summary::new(SessionId::named(&id).unwrap(), &Session::default(), &Outside::default());
            assert_eq!(Summary { identity, ..blank }.short_id(), short);
        }
    }
}

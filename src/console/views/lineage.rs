//! A session's processes and its recovery chain.

use crate::console::lists::Lists;
use crate::console::paint::Text;
use crate::console::theme::Role;
use crate::domain::id::SessionId;
use crate::domain::text::count;
use crate::domain::view::summary::{Coverage, Summary};

pub fn lines(session: &Summary, lists: &Lists) -> Vec<Text> {
    [chain(session, lists), processes(session, lists)].concat()
}

fn processes(session: &Summary, lists: &Lists) -> Vec<Text> {
    let Some(detail) = lists.detail() else { return Vec::new() };
    let mut lines = vec![Text::default(), Text::of(Role::Strong, "Processes")];
    lines.extend(detail.processes.iter().map(|(depth, words)| {
        let branch = depth.checked_sub(1).map(|above| format!("{}╰ ", "  ".repeat(above)));
        Text::of(Role::Border, branch.unwrap_or_default()).and(Role::Text, words)
    }));
    if detail.processes.is_empty() {
        let is_observed = session.coverage == Coverage::Observed;
        lines.push(Text::of(Role::Muted, if is_observed { "A transcript names none." } else { "None is running." }));
    }
    lines
}

/// The first attempt and its retry. A retry is never recovered, so the chain is no longer than that.
fn chain(session: &Summary, lists: &Lists) -> Vec<Text> {
    let (first, retry) = match (&session.recovery_of, &session.recovered_as) {
        (Some(first), _) => (first, &session.id),
        (None, Some(retry)) => (&session.id, retry),
        (None, None) => return Vec::new(),
    };
    let link = |lead: &str, id: &SessionId| {
        let name =
            Text::of(Role::Border, lead).and(if *id == session.id { Role::Strong } else { Role::Text }, id.as_str());
        let Some(link) = lists.snapshot.session(id) else { return name.and(Role::Muted, "  not listed") };
        let cost = link.cost.map(|cost| format!(", {cost}")).unwrap_or_default();
        let figures = Text::plain(format!("{}{cost}", count(link.iterations, "call")));
        Text::spaced([name, super::sessions::status(link), figures])
    };
    vec![Text::default(), Text::of(Role::Strong, "Recovery chain"), link("", first), link("╰ ", retry)]
}

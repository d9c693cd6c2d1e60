//! A session's tools, with what their results cost and how each has been seen to deliver images.

use crate::console::paint::Text;
use crate::console::paint::figures::fact;
use crate::console::theme::Role;
use crate::domain::state::images::{Risk, by_risk};
use crate::domain::text::{bytes, count};
use crate::domain::view::summary::Summary;

pub fn costliest(session: &Summary) -> Vec<Text> {
    if session.context.costliest.is_empty() {
        return Vec::new();
    }
    let rows = session.context.costliest.iter().map(|(tool, total)| {
        fact(&format!("~{}", total.cost), format!("{tool}: {}, {}", count(total.results, "result"), bytes(total.bytes)))
    });
    let heading = Text::of(Role::Strong, "Costliest results in later turns (estimate)");
    [Text::default(), heading].into_iter().chain(rows).collect()
}

pub fn lines(session: &Summary) -> Vec<Text> {
    if session.tools.is_empty() {
        return Vec::new();
    }
    let rows = by_risk(&session.tools).into_iter().map(|(tool, used)| {
        let mut figures = vec![count(used.calls, "call"), count(used.errors, "error")];
        figures.extend((used.largest_result > 0).then(|| format!("largest result {}", bytes(used.largest_result))));
        figures.extend((used.replaced > 0).then(|| format!("{} replaced", count(used.replaced, "image"))));
        figures.extend(match used.risk {
            Risk::None => None,
            Risk::File => Some("saves images to files".to_owned()),
            Risk::Inline => Some("puts images in the conversation".to_owned()),
        });
        Text::plain(format!("  {tool}")).and(Role::Muted, format!(": {}", figures.join(", ")))
    });
    [Text::default(), Text::of(Role::Strong, "Tools")].into_iter().chain(rows).collect()
}

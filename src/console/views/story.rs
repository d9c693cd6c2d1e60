//! How the selected session ended, what it was asked, and what it answered.

use ratatui::layout::Rect;

use crate::console::paint::figures::{self, capitalised};
use crate::console::paint::{Canvas, Text, rows};
use crate::console::state::Console;
use crate::console::theme::Role;
use crate::domain::text::prefix;
use crate::domain::view::story::{Quote, Story};

const LABEL_WIDTH: usize = 8;
const LEAST_HEIGHT: u16 = 2;
/// More than the panel has room for.
const MAX_TEXT_BYTES: usize = 2_000;

/// The rows that it has use for, up to `most`.
pub fn height(console: &Console, width: u16, most: u16) -> u16 {
    let wanted = console.lists.timeline.story.as_ref().map_or(0, |story| lines(story, console, width - 4, most).len());
    rows(wanted).min(most).max(LEAST_HEIGHT)
}

pub fn draw(canvas: &mut Canvas, area: Rect, console: &Console) {
    let Some(session) = console.lists.session() else { return };
    let story = console.lists.timeline.story.as_ref();
    let work = story.map(|story| format!("{}; ", story.totals.in_words())).unwrap_or_default();
    let (title, cost) = (
        capitalised(&session.outcome_in_words(console.lists.snapshot.now)),
        format!("cost {}", session.cost_in_words()),
    );
    let fits = title.len() + work.len() + cost.len() + 8 <= usize::from(area.width);
    let inside = canvas.panel(area, &title, Text::of(Role::Muted, if fits { work + &cost } else { cost }), false);
    if let Some(story) = story {
        canvas.lines(inside, &lines(story, console, inside.width, inside.height));
    }
}

/// The prompt, the answer and the first sign of trouble, sharing `height` rows.
fn lines(story: &Story, console: &Console, width: u16, height: u16) -> Vec<Text> {
    let quoted = |quote: &Quote| match quote {
        Quote::Text(text) => (Role::Text, text.clone()),
        Quote::Missing(reason) => (Role::Muted, capitalised(reason)),
    };
    let mut parts = vec![("Asked", quoted(&story.prompt))];
    match (&story.answer, &story.last_words) {
        (Quote::Missing(_), _) if story.answer == story.prompt => {}
        (Quote::Missing(reason), Some(words)) => {
            parts.push(("Answer", (Role::Muted, format!("{}. It last said: {words}", capitalised(reason)))));
        }
        (answer, _) => parts.push(("Answer", quoted(answer))),
    }
    parts.extend(story.trouble_in_words().map(|(since, words)| {
        let since = figures::time_of_day(since, &console.lists.snapshot);
        ("Trouble", (Role::Warning, format!("from {since}, {words}")))
    }));

    let width = usize::from(width).saturating_sub(LABEL_WIDTH);
    let mut left = usize::from(height).saturating_sub(parts.len());
    let mut lines = Vec::new();
    for (index, (label, (role, text))) in parts.iter().enumerate() {
        let text = prefix(text, MAX_TEXT_BYTES).split_whitespace().collect::<Vec<_>>().join(" ");
        let mut wrapped = Text::of(*role, text).wrap(width);
        // The prompt leaves half of the spare rows to what follows it.
        let most = 1 + if index == 0 && parts.len() > 1 { left / 2 } else { left };
        if wrapped.len() > most {
            wrapped.truncate(most);
            wrapped[most - 1] = wrapped[most - 1].clone().and(*role, "…").clipped(width);
        }
        left -= wrapped.len() - 1;
        let labels = [*label].into_iter().chain(std::iter::repeat(""));
        lines.extend(
            labels.zip(wrapped).map(|(label, line)| Text::of(Role::Muted, format!("{label:LABEL_WIDTH$}")).then(line)),
        );
    }
    lines
}

//! The layout of a session's page: its trouble, what it was asked and answered, its charts, and its timeline.

use ratatui::layout::Rect;

use super::hints::{self, Hint, KILL, MORE_ON_SESSION, RECOVER};
use super::{WIDE, cause, stack, story, timeline, traffic, trends};
use crate::console::keymap::Action;
use crate::console::paint::{Canvas, split_left, split_top};
use crate::console::state::Console;

/// With fewer rows than this, the prompt and the answer are only in the timeline.
const LEAST_HEIGHT_FOR_STORY: u16 = 20;

pub fn draw(canvas: &mut Canvas, area: Rect, console: &Console) {
    if console.lists.timeline.is_alone {
        return timeline::draw(canvas, area, console);
    }
    if area.width >= WIDE {
        let (top, bottom) = split_top(area, area.height / 4);
        let (left, right) = split_left(bottom, bottom.width * 3 / 5);
        let (story_area, steps_area) = stack(left, story::height(console, left.width, left.height / 4));
        trends::draw(canvas, top, console);
        story::draw(canvas, story_area, console);
        draw_steps(canvas, steps_area, console);
        return cause::draw(canvas, right, console, true);
    }
    let (cause_area, mut rest) = stack(area, (area.height / 7).clamp(3, 6));
    cause::draw(canvas, cause_area, console, false);
    if area.height >= LEAST_HEIGHT_FOR_STORY {
        let story_area;
        (story_area, rest) = stack(rest, story::height(console, area.width, area.height / 8));
        story::draw(canvas, story_area, console);
    }
    let (trends_area, steps_area) = stack(rest, (area.height / 5).clamp(3, 8));
    trends::draw(canvas, trends_area, console);
    draw_steps(canvas, steps_area, console);
}

/// The traffic stands in for the timeline until that has been read.
fn draw_steps(canvas: &mut Canvas, area: Rect, console: &Console) {
    match console.lists.timeline.has_keys() {
        true => timeline::draw(canvas, area, console),
        false => traffic::draw(canvas, area, console),
    }
}

pub fn hints(console: &Console) -> Vec<Hint> {
    let pane = &console.lists.timeline;
    if !pane.has_keys() {
        let mut hints = traffic::hints(console);
        hints.splice(2..2, pane.story.as_ref().map(|_| (Action::Next, "timeline")));
        return hints;
    }
    let first = [(Action::Back, "back"), (Action::Open, "open"), KILL, (Action::Compare, "compare")];
    let views = [(Action::Next, "traffic"), (Action::Timeline, if pane.is_alone { "shrink" } else { "enlarge" })];
    let later = [RECOVER, hints::hold(console), (Action::Details, "details"), (Action::Copy, "copy")];
    [&first[..], &views, &later, &MORE_ON_SESSION].concat()
}

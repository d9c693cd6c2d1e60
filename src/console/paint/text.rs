//! One line of words with roles. This is the one place where outside text is made printable for the screen.

use std::ops::Range;

use unicode_segmentation::UnicodeSegmentation;
use unicode_width::UnicodeWidthStr;

use crate::console::theme::Role;
use crate::domain::text::printable;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Text {
    spans: Vec<(Role, String)>,
}

impl Text {
    pub fn of(role: Role, words: impl AsRef<str>) -> Text {
        Text::default().and(role, words)
    }

    pub fn plain(words: impl AsRef<str>) -> Text {
        Text::of(Role::Text, words)
    }

    pub fn and(mut self, role: Role, words: impl AsRef<str>) -> Text {
        self.push(role, &printable(words.as_ref()));
        self
    }

    pub fn then(mut self, rest: Text) -> Text {
        self.spans.extend(rest.spans);
        self
    }

    /// Joins the parts that are not empty, two spaces apart.
    pub fn spaced(parts: impl IntoIterator<Item = Text>) -> Text {
        let parts = parts.into_iter().filter(|part| part.width() > 0);
        parts.reduce(|line, part| line.and(Role::Text, "  ").then(part)).unwrap_or_default()
    }

    pub fn in_role(mut self, role: Role) -> Text {
        for span in &mut self.spans {
            span.0 = role;
        }
        self
    }

    /// The same words, with these bytes of them in another role.
    pub fn with_role(&self, bytes: &Range<usize>, role: Role) -> Text {
        let (mut text, mut at) = (Text::default(), 0);
        for (own, grapheme) in self.graphemes() {
            let overlaps = at < bytes.end && bytes.start < at + grapheme.len();
            text.push(if overlaps { role } else { own }, grapheme);
            at += grapheme.len();
        }
        text
    }

    pub fn words(&self) -> String {
        self.spans.iter().map(|(_, words)| words.as_str()).collect()
    }

    pub fn spans(&self) -> &[(Role, String)] {
        &self.spans
    }

    pub fn width(&self) -> usize {
        self.graphemes().map(|(_, grapheme)| grapheme.width()).sum()
    }

    /// At most `width` columns, with a mark where it was cut.
    pub fn clipped(&self, width: usize) -> Text {
        let (mut kept, mut used) = (Vec::new(), 0);
        for (role, grapheme) in self.graphemes() {
            kept.push((role, grapheme));
            used += grapheme.width();
            if used > width {
                while let Some((_, last)) = kept.pop_if(|_| used >= width) {
                    used -= last.width();
                }
                kept.extend((width > 0).then_some((role, "…")));
                break;
            }
        }
        Text::from_graphemes(0, &kept)
    }

    /// Breaks at spaces where it can. Later lines keep the first one's indent, and clear its bullet.
    pub fn wrap(&self, width: usize) -> Vec<Text> {
        let graphemes: Vec<(Role, &str)> = self.graphemes().collect();
        let is_space = |(_, grapheme): &(Role, &str)| *grapheme == " ";
        let hanging = graphemes.iter().take_while(|(_, it)| matches!(*it, " " | "•")).count().min(width / 2);
        let (mut lines, mut rest, mut indent) = (Vec::new(), graphemes.as_slice(), 0);
        loop {
            let mut used = indent;
            let overflow = rest.iter().position(|(_, grapheme)| {
                used += grapheme.width();
                used > width
            });
            let Some(overflow) = overflow else {
                lines.extend((lines.is_empty() || !rest.is_empty()).then(|| Text::from_graphemes(indent, rest)));
                return lines;
            };
            let space = rest[..=overflow].iter().rposition(is_space).filter(|at| *at > overflow / 2);
            let (line, after) = rest.split_at(space.unwrap_or(overflow.max(1)));
            lines.push(Text::from_graphemes(indent, line));
            (rest, indent) = (&after[usize::from(space.is_some())..], hanging);
        }
    }

    fn graphemes(&self) -> impl Iterator<Item = (Role, &str)> {
        self.spans.iter().flat_map(|(role, words)| words.graphemes(true).map(|grapheme| (*role, grapheme)))
    }

    fn from_graphemes(indent: usize, graphemes: &[(Role, &str)]) -> Text {
        let mut text = Text::plain(" ".repeat(indent));
        for (role, grapheme) in graphemes {
            text.push(*role, grapheme);
        }
        text
    }

    fn push(&mut self, role: Role, words: &str) {
        match self.spans.last_mut() {
            Some((last, known)) if *last == role => known.push_str(words),
            _ => self.spans.push((role, words.to_owned())),
        }
    }
}

pub fn wrap_all(lines: &[Text], width: u16) -> Vec<Text> {
    lines.iter().flat_map(|line| line.wrap(width.into())).collect()
}

/// Wraps text to at most `height` lines. If that cuts it short, the last line ends with an ellipsis and `more`.
pub fn wrap_within(text: &[Text], width: u16, height: usize, more: &Text) -> Vec<Text> {
    let mut lines = wrap_all(text, width);
    if lines.len() > height {
        // The last line is filled from the next, since wrapping may have broken it early.
        let next = lines[height].clone();
        lines.truncate(height);
        let room = usize::from(width).saturating_sub(more.width());
        let last = lines.pop().map(|last| last.and(Role::Text, " ").then(next).and(Role::Text, "…"));
        lines.extend(last.map(|last| last.clipped(room).then(more.clone())));
    }
    lines
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn wide_characters_are_never_split() {
        assert_eq!(Text::plain("日本語です").clipped(6).words(), "日本…");
        assert_eq!(Text::plain("日本語").clipped(6).words(), "日本語");
    }

    proptest! {
        #[test]
        fn wrapping_fits_and_loses_only_spaces(raw in "[a-c 日é👍]{0,80}", width in 4..30usize) {
            let lines = Text::plain(&raw).wrap(width);
            prop_assert!(lines.iter().all(|line| line.width() <= width));
            prop_assert_eq!(lines.iter().map(Text::words).collect::<String>().replace(' ', ""), raw.replace(' ', ""));
            prop_assert!(Text::plain(&raw).clipped(width).width() <= width);
        }
    }
}

//! Markdown as lines for the screen. Links and HTML stay text.

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

use super::Text;
use crate::console::theme::Role;
use crate::domain::text::printable;

/// Deeper lists and quotes are indented no further, so that their text keeps some room.
const MAX_DEPTH: usize = 6;

pub fn render(source: &str) -> Vec<Text> {
    let options = Options::ENABLE_TABLES | Options::ENABLE_TASKLISTS;
    // Escape sequences go first, since the parser would split one at its bracket and leave its tail.
    let source = source.lines().map(printable).collect::<Vec<_>>().join("\n");
    let mut events = Parser::new_ext(&source, options).peekable();
    let mut page = Page::default();
    while let Some(event) = events.next() {
        match event {
            Event::Start(tag) => page.open(tag),
            Event::End(tag) => page.close(tag),
            Event::Text(words) if page.is_in_code => page.add_lines(Role::Info, &words),
            Event::Html(words) => page.add_lines(Role::Muted, &words),
            Event::Text(words) | Event::InlineHtml(words) => page.add(page.role(), &words),
            Event::Code(words) => page.add(Role::Info, &words),
            // A line that starts with a bold label is a field of its own. Other lines are wrapped anew.
            Event::SoftBreak if !matches!(events.peek(), Some(Event::Start(Tag::Strong))) => page.add(Role::Text, " "),
            Event::SoftBreak | Event::HardBreak => page.end_line(),
            Event::TaskListMarker(is_done) => page.add(Role::Muted, if is_done { "[x] " } else { "[ ] " }),
            Event::Rule => page.end_block(),
            Event::InlineMath(_) | Event::DisplayMath(_) | Event::FootnoteReference(_) => {}
        }
    }
    page.end_line();
    page.lines.pop_if(|last| last.width() == 0);
    page.lines
}

#[derive(Default)]
struct Page {
    lines: Vec<Text>,
    /// The line or table cell being written.
    line: Option<Text>,
    roles: Vec<Role>,
    /// The open lists, each with the number of its next item if it is numbered.
    lists: Vec<Option<u64>>,
    quotes: usize,
    /// The addresses of the open links.
    links: Vec<String>,
    table: Vec<Vec<Text>>,
    is_in_code: bool,
}

impl Page {
    fn role(&self) -> Role {
        self.roles.last().copied().unwrap_or(Role::Text)
    }

    fn open(&mut self, tag: Tag) {
        match tag {
            Tag::Heading { .. } => self.roles.push(Role::Focus),
            Tag::Strong => self.roles.push(Role::Strong),
            Tag::TableHead => {
                self.roles.push(Role::Strong);
                self.table.push(Vec::new());
            }
            Tag::TableRow => self.table.push(Vec::new()),
            Tag::BlockQuote(_) => self.quotes += 1,
            Tag::CodeBlock(_) => {
                self.end_line();
                self.is_in_code = true;
            }
            Tag::List(first) => {
                self.end_line();
                self.lists.push(first);
            }
            Tag::Item => {
                let number =
                    self.lists.last_mut().and_then(Option::as_mut).map(|next| std::mem::replace(next, *next + 1));
                let marker = number.map_or("• ".to_owned(), |number| format!("{number}. "));
                self.line = Some(indent(self.depth().saturating_sub(1)).and(Role::Muted, marker));
            }
            Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. } => self.links.push(dest_url.into_string()),
            _ => {}
        }
    }

    fn close(&mut self, tag: TagEnd) {
        match tag {
            TagEnd::Heading(_) => {
                self.roles.pop();
                self.end_line();
            }
            TagEnd::Strong | TagEnd::TableHead => _ = self.roles.pop(),
            TagEnd::TableCell => {
                let cell = self.line.take().unwrap_or_default();
                self.table.last_mut().into_iter().for_each(|row| row.push(cell.clone()));
            }
            TagEnd::Table => {
                self.lines.extend(aligned(&std::mem::take(&mut self.table)));
                self.end_block();
            }
            TagEnd::BlockQuote(_) => self.quotes -= 1,
            TagEnd::Paragraph | TagEnd::CodeBlock | TagEnd::HtmlBlock => {
                self.is_in_code = false;
                self.end_block();
            }
            TagEnd::List(_) => {
                self.lists.pop();
                self.end_block();
            }
            TagEnd::Item => self.end_line(),
            TagEnd::Link | TagEnd::Image => {
                let is_shown =
                    |address: &String| self.line.as_ref().is_some_and(|line| line.words().ends_with(address));
                if let Some(address) = self.links.pop().filter(|address| !is_shown(address)) {
                    self.add(Role::Muted, &format!(" ({address})"));
                }
            }
            _ => {}
        }
    }

    fn depth(&self) -> usize {
        self.lists.len() + self.quotes + usize::from(self.is_in_code)
    }

    fn add(&mut self, role: Role, words: &str) {
        let line = self.line.take().unwrap_or_else(|| indent(self.depth()));
        self.line = Some(line.and(role, words));
    }

    fn add_lines(&mut self, role: Role, words: &str) {
        for line in words.split_inclusive('\n') {
            self.add(role, line.trim_end_matches(['\r', '\n']));
            if line.ends_with('\n') {
                self.end_line();
            }
        }
    }

    fn end_line(&mut self) {
        self.lines.extend(self.line.take());
    }

    /// Ends the line, and leaves one empty line unless a list goes on.
    fn end_block(&mut self) {
        self.end_line();
        if self.lists.is_empty() && self.lines.last().is_some_and(|last| last.width() > 0) {
            self.lines.push(Text::default());
        }
    }
}

fn indent(depth: usize) -> Text {
    Text::plain("  ".repeat(depth.min(MAX_DEPTH)))
}

/// A table's rows with their columns in line. One long cell does not widen its column.
fn aligned(table: &[Vec<Text>]) -> Vec<Text> {
    const MAX_COLUMN: usize = 30;
    let width = |column| table.iter().filter_map(|row| row.get(column)).map(Text::width).max().unwrap_or(0);
    let widths: Vec<usize> = (0..table.first().map_or(0, Vec::len)).map(|it| width(it).min(MAX_COLUMN)).collect();
    let line = |row: &Vec<Text>| {
        let (mut line, mut gap) = (Text::default(), 0);
        for (cell, width) in row.iter().zip(&widths) {
            line = line.and(Role::Text, " ".repeat(gap)).then(cell.clone());
            gap = width.saturating_sub(cell.width()) + 2;
        }
        line
    };
    table.iter().map(line).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn words(source: &str) -> String {
        render(source).iter().map(Text::words).collect::<Vec<_>>().join("\n")
    }

    #[test]
    fn markup_goes_and_words_stay() {
        let source = "## Root cause\n\nThe `key` was\n*rotated*, see [the log](https://a.test/1) or <https://b.test>.\n\n\
            **Owner:** ops\n**Date:** today\n\n- one\n  1. first\n  2. second\n- [x] two\n\n> quoted\n\n\
            ```sh\nmcpops kill *x*\n\n# done\n```\n\n| Time | What |\n|---|---|\n| 10:00:00 | <b>down</b> |\n";
        let expected = "Root cause\nThe key was rotated, see the log (https://a.test/1) or https://b.test.\n\n\
            Owner: ops\nDate: today\n\n• one\n  1. first\n  2. second\n• [x] two\n\n  quoted\n\n  \
            mcpops kill *x*\n  \n  # done\n\nTime      What\n10:00:00  <b>down</b>";
        assert_eq!(words(source), expected);
    }

    proptest! {
        #[test]
        fn no_control_character_is_drawn(source in "([-#>|*`\\[\\]()\n 1.a\u{1b}]|&#27;|&#7;){0,80}") {
            prop_assert!(render(&source).iter().all(|line| !line.words().contains(char::is_control)));
        }
    }
}

//! The command palette: every view and action, found by a few of its letters.

use std::cmp::Reverse;

use crossterm::event::Event;
use nucleo_matcher::pattern::{AtomKind, CaseMatching, Normalization, Pattern};
use nucleo_matcher::{Config, Matcher, Utf32Str};

use super::field::Field;
use super::keymap::{Action, Keymap};
use super::list::List;

#[derive(Clone)]
pub struct Command {
    pub action: Action,
    /// The action's name, with spaces between its words.
    pub name: String,
    pub help: &'static str,
}

pub struct CommandPalette {
    pub query: Field,
    /// The commands that match the query, best first.
    pub matches: List<String, Command>,
    commands: Vec<Command>,
    matcher: Matcher,
}

impl CommandPalette {
    /// Opens the palette. Commands that can run now come before those that cannot.
    pub fn new(is_available: impl Fn(Action) -> bool) -> CommandPalette {
        let command = |(action, help): (Action, _)| Command { action, name: action.name().replace('_', " "), help };
        let mut commands: Vec<Command> = Keymap::commands().map(command).collect();
        commands.sort_by_key(|command| !is_available(command.action));
        let mut config = Config::DEFAULT;
        config.prefer_prefix = true;
        let (query, matcher) = (Field::line(""), Matcher::new(config));
        let mut palette = CommandPalette { query, matches: List::new(), commands, matcher };
        palette.find();
        palette
    }

    pub fn edit(&mut self, event: &Event) {
        self.query.edit(event);
        self.find();
    }

    /// Lists the commands whose name has the query's letters in order, then those whose help has its words. Scattered
    /// letters would match nearly every line of help.
    fn find(&mut self) {
        let query = self.query.text().replace('_', " ");
        let pattern = |kind| Pattern::new(&query, CaseMatching::Ignore, Normalization::Smart, kind);
        let (letters, words) = (pattern(AtomKind::Fuzzy), pattern(AtomKind::Substring));
        let mut buffer = Vec::new();
        let mut score =
            |pattern: &Pattern, text: &str| pattern.score(Utf32Str::new(text, &mut buffer), &mut self.matcher);
        let mut found: Vec<_> = (self.commands.iter())
            .filter_map(|command| {
                let by_name = score(&letters, &command.name);
                let is_exact = command.name.eq_ignore_ascii_case(&query);
                (by_name.is_some() || score(&words, command.help).is_some()).then_some(((is_exact, by_name), command))
            })
            .collect();
        found.sort_by_key(|(rank, _)| Reverse(*rank));
        self.matches = List::new();
        self.matches.replace(found.into_iter().map(|(_, command)| (command.name.clone(), command.clone())).collect());
    }
}

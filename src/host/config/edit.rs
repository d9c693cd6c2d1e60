//! The edit of one server's entry, which adds, updates or removes its tap.

use std::path::Path;

use super::server::TAP_ENV;
use super::splice::{self, Splice};
use super::syntax::{Member, Node, Value, quoted};
use super::{Launch, Server, Tap};
use crate::host::interface::Forwarding;

/// Flags and their values.
type Options = [(&'static str, String)];

/// The splices for one server, and the command line that they make.
pub struct Edit<'a> {
    text: &'a str,
    server: &'a Node,
    command: &'a Member,
    /// Whether `command` is a list that holds the arguments too.
    is_one_list: bool,
    pub words: Launch,
    pub forwarding: Option<Forwarding>,
    /// Why `install` removes this tap.
    pub reason: Option<String>,
    pub splices: Vec<Splice>,
}

impl<'a> Edit<'a> {
    pub fn of(text: &'a str, server: &Server<'a>) -> Result<Edit<'a>, &'static str> {
        let words = server.launch()?;
        let command = server.node.member("command").ok_or("it has no `command`")?;
        let (server, is_one_list) = (server.node, server.has_command_list());
        Ok(Edit { text, server, command, is_one_list, words, forwarding: None, reason: None, splices: Vec::new() })
    }

    /// The node of a word, where the program is word 0.
    fn word(&self, index: usize) -> &'a Node {
        if self.is_one_list {
            return &self.command.node.elements()[index];
        }
        let argument = index.checked_sub(1).and_then(|index| self.server.get("args")?.elements().get(index));
        argument.unwrap_or(&self.command.node)
    }

    /// The key of the list that holds the arguments.
    fn list_key(&self) -> &'static str {
        if self.is_one_list { "command" } else { "args" }
    }

    fn spelling(&self, node: &Node) -> String {
        self.text[node.span.clone()].to_owned()
    }

    fn set(&mut self, index: usize, word: String) {
        if self.words.0[index] != word {
            self.splices.push(Splice::replace(self.word(index), quoted(&word)));
            self.words.0[index] = word;
        }
    }

    /// Puts a tap before the server. `needed` are the options that the server's environment calls for.
    pub fn wrap(&mut self, name: &str, tap: &Tap, needed: &Options) {
        let mut own = vec!["wrap".to_owned()];
        if name.starts_with('-') {
            own.push(format!("--name={name}"));
        } else {
            own.extend(["--name", name].map(str::to_owned));
        }
        own.extend(all_options(tap, needed).flat_map(|(flag, value)| [flag.to_string(), value.clone()]));
        own.push("--".to_owned());
        let mut literals: Vec<String> = own.iter().map(|word| quoted(word)).collect();
        if self.is_one_list {
            literals.insert(0, quoted(&tap.binary));
        } else {
            literals.push(self.spelling(self.word(0)));
            self.splices.push(Splice::replace(self.word(0), quoted(&tap.binary)));
        }
        self.splices.push(splice::prepend(self.text, self.server, self.command, self.list_key(), &literals));
        self.words.0.splice(..0, [tap.binary.clone()].into_iter().chain(own));
    }

    /// Points a tap at this binary and these options, and keeps any others that it has.
    pub fn update(&mut self, tap: &Tap, needed: &Options) {
        let Some(start) = self.words.server_start() else {
            let program = Path::new(self.words.program());
            if self.words.starts_mcpops(&tap.binary) && program.is_absolute() && !program.exists() {
                self.set(0, tap.binary.clone());
            }
            return;
        };
        self.set(0, tap.binary.clone());
        let mut added = Vec::new();
        for option @ (flag, value) in all_options(tap, needed) {
            match self.words.find_setting(flag, value) {
                // A default location never displaces one that the user gave this tap.
                Some(_) if *flag != TAP_ENV && !tap.options.contains(option) => {}
                Some(index) if self.words.0[index].starts_with(flag) => self.set(index, format!("{flag}={value}")),
                Some(index) => self.set(index, value.clone()),
                None => added.extend([flag.to_string(), value.clone()]),
            }
        }
        let dashes = self.word(start - 1).span.start;
        self.splices.extend(added.iter().map(|word| Splice::insert(dashes, quoted(word) + ", ")));
        self.words.0.splice(start - 1..start - 1, added);
    }

    /// Has the host pass a variable to the tap, unless the entry already lists or sets that variable.
    pub fn forward(&mut self, forwarding: Forwarding) {
        let Forwarding { list, variable, literal, .. } = forwarding;
        let names_it = |entry: &Node| entry.get("name").unwrap_or(entry).text() == Some(variable);
        let can_add = match self.server.get(list).map(|list| &list.value) {
            Some(Value::List(entries)) => !entries.iter().any(names_it),
            other => other.is_none(),
        };
        if can_add && self.server.get("env").and_then(|env| env.get(variable)).is_none() {
            self.splices.push(splice::prepend(self.text, self.server, self.command, list, &[literal.into()]));
            self.forwarding = Some(forwarding);
        }
    }

    /// Removes the tap, whose words end before `start`, and the entry that [`Edit::forward`] added.
    pub fn unwrap(&mut self, start: usize, forwarding: Option<Forwarding>) {
        if !self.is_one_list {
            self.splices.push(Splice::replace(self.word(0), self.spelling(self.word(start))));
        }
        let variables = forwarding.and_then(|Forwarding { list, literal, .. }| {
            let list = self.server.member(list)?;
            (self.spelling(list.node.elements().first()?) == literal).then_some(list)
        });
        self.forwarding = variables.and(forwarding);
        for (list, count) in [(self.server.member(self.list_key()), start), (variables, 1)] {
            self.splices
                .extend(list.into_iter().flat_map(|list| splice::drop_first(self.text, self.server, list, count)));
        }
        self.words.0.drain(..start);
    }
}

fn all_options<'a>(tap: &'a Tap, needed: &'a Options) -> impl Iterator<Item = &'a (&'static str, String)> {
    tap.options.iter().chain(needed.iter().filter(|option| !tap.options.contains(option)))
}

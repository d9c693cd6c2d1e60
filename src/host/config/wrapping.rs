//! Puts a tap before each stdio server of a config, or takes it away.
//!
//! The server's own command moves into the arguments spelled as it was, so the config is its own record of how to
//! undo the edit.

use std::path::Path;

use anyhow::{Context as _, ensure};

use super::places::codex_home_is_moved;
use super::splice::{self, Splice};
use super::syntax::{self, Member, Node, Value, quoted};
use super::{App, ConfigFile, Launch, Server, server};

/// Spelled as nobody would by hand, so that `unwrap` takes away ours and never the user's.
const CODEX_HOME: &str = "'''CODEX_HOME'''";

/// How hosts are to start mcpops.
#[derive(Debug)]
pub struct Tap {
    pub binary: String,
    /// Flags and their values.
    pub options: Vec<(&'static str, String)>,
    pub needs_codex_home: bool,
}

impl Tap {
    pub fn this_binary(options: Vec<(&'static str, String)>) -> anyhow::Result<Tap> {
        let real = std::env::current_exe().and_then(|path| path.canonicalize()).context("cannot find this program")?;
        // A link on the PATH outlives an upgrade, and the versioned file behind it does not.
        let path = std::env::var_os("PATH").unwrap_or_default();
        let mut links = std::env::split_paths(&path).map(|folder| folder.join("mcpops"));
        let link = links.find(|link| link.is_absolute() && link.canonicalize().is_ok_and(|target| target == real));
        let binary =
            link.as_ref().unwrap_or(&real).to_str().context("the path of this program is not UTF-8; move it")?;
        Ok(Tap { binary: binary.to_owned(), options, needs_codex_home: codex_home_is_moved() })
    }
}

#[derive(Debug)]
pub struct Change {
    pub before: Launch,
    pub after: Launch,
    /// Whether `CODEX_HOME` joins the server's `env_vars`, or leaves them.
    pub changes_codex_home: bool,
}

#[derive(Debug)]
pub enum Verdict {
    Changed(Change),
    /// It is already as wanted.
    Unchanged,
    /// Why, and what to do.
    LeftAlone(&'static str),
}

#[derive(Debug)]
pub struct Rewrite {
    pub text: String,
    /// Each server's label, and what becomes of it.
    pub verdicts: Vec<(String, Verdict)>,
}

impl Rewrite {
    pub fn changes(&self) -> impl Iterator<Item = (&str, &Change)> {
        self.verdicts.iter().filter_map(|(label, verdict)| match verdict {
            Verdict::Changed(change) => Some((label.as_str(), change)),
            _ => None,
        })
    }
}

pub fn wrap(file: &ConfigFile, tap: &Tap) -> anyhow::Result<Rewrite> {
    rewrite(file, |server, edit| {
        if edit.words.is_tapped() {
            edit.mend(tap);
        } else {
            server.obstacle(&edit.words).map_or(Ok(()), Err)?;
            edit.wrap(server.name, tap);
        }
        if file.place.app == App::Codex && tap.needs_codex_home && edit.words.server_start().is_some() {
            edit.pass_codex_home();
        }
        Ok(())
    })
}

pub fn unwrap(file: &ConfigFile) -> anyhow::Result<Rewrite> {
    let mut rewrite = rewrite(file, |_, edit| match edit.words.server_start() {
        Some(start) => {
            edit.unwrap(start);
            Ok(())
        }
        None if edit.words.is_tapped() => Err("it was wrapped by hand; unwrap it the same way"),
        None => Ok(()),
    })?;
    // A server with no command line has no tap to take away.
    for (server, (_, verdict)) in file.servers().iter().zip(&mut rewrite.verdicts) {
        if server.launch().is_err() {
            *verdict = Verdict::Unchanged;
        }
    }
    Ok(rewrite)
}

fn rewrite(
    file: &ConfigFile,
    change: impl Fn(&Server<'_>, &mut Edit<'_>) -> Result<(), &'static str>,
) -> anyhow::Result<Rewrite> {
    let (mut splices, mut verdicts, mut expected) = (Vec::new(), Vec::new(), Vec::new());
    for server in file.servers() {
        let edit = Edit::of(file.text(), &server).and_then(|mut edit| change(&server, &mut edit).map(|()| edit));
        expected.push(edit.as_ref().map(|edit| edit.words.clone()).or_else(|_| server.launch()));
        let verdict = match (edit, server.launch()) {
            (Err(reason), _) | (_, Err(reason)) => Verdict::LeftAlone(reason),
            (Ok(edit), _) if edit.splices.is_empty() => Verdict::Unchanged,
            (Ok(edit), Ok(before)) => {
                splices.extend(edit.splices);
                Verdict::Changed(Change { before, after: edit.words, changes_codex_home: edit.changes_codex_home })
            }
        };
        verdicts.push((server.label(), verdict));
    }
    let text = splice::apply(file.text(), splices);
    if text != file.text() {
        let app = file.place.app;
        let reads_as_meant = syntax::parse(&text, app)
            .is_ok_and(|root| server::servers(&root, app).iter().map(Server::launch).eq(expected));
        ensure!(reads_as_meant, "its layout is one that mcpops cannot edit safely; edit it by hand");
    }
    Ok(Rewrite { text, verdicts })
}

/// The splices for one server, and the command line that they make.
struct Edit<'a> {
    text: &'a str,
    server: &'a Node,
    command: &'a Member,
    words: Launch,
    changes_codex_home: bool,
    splices: Vec<Splice>,
}

impl<'a> Edit<'a> {
    fn of(text: &'a str, server: &Server<'a>) -> Result<Edit<'a>, &'static str> {
        let words = server.launch()?;
        let command = server.node.member("command").ok_or("it has no `command`")?;
        Ok(Edit { text, server: server.node, command, words, changes_codex_home: false, splices: Vec::new() })
    }

    /// The node of a word, where the program is word 0.
    fn word(&self, index: usize) -> &'a Node {
        let argument = index.checked_sub(1).and_then(|index| self.server.get("args")?.elements().get(index));
        argument.unwrap_or(&self.command.node)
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

    fn wrap(&mut self, name: &str, tap: &Tap) {
        let mut own = vec!["wrap".to_owned()];
        if name.starts_with('-') {
            own.push(format!("--name={name}"));
        } else {
            own.extend(["--name", name].map(str::to_owned));
        }
        own.extend(tap.options.iter().flat_map(|(flag, value)| [flag.to_string(), value.clone()]));
        own.push("--".to_owned());
        let literals: Vec<String> = own.iter().map(|word| quoted(word)).chain([self.spelling(self.word(0))]).collect();
        self.splices.push(Splice::replace(self.word(0), quoted(&tap.binary)));
        self.splices.push(splice::prepend(self.text, self.server, self.command, "args", &literals));
        self.words.0.splice(..0, [tap.binary.clone()].into_iter().chain(own));
    }

    /// Points a tap at this binary and these options, and keeps any others that it has.
    fn mend(&mut self, tap: &Tap) {
        let Some(start) = self.words.server_start() else {
            let program = Path::new(self.words.program());
            if self.words.starts_mcpops(&tap.binary) && program.is_absolute() && !program.exists() {
                self.set(0, tap.binary.clone());
            }
            return;
        };
        self.set(0, tap.binary.clone());
        let mut added = Vec::new();
        for (flag, value) in &tap.options {
            match self.words.find_option(flag) {
                Some((index, _)) if self.words.0[index].starts_with(flag) => self.set(index, format!("{flag}={value}")),
                Some((index, _)) => self.set(index, value.clone()),
                None => added.extend([flag.to_string(), value.clone()]),
            }
        }
        let dashes = self.word(start - 1).span.start;
        self.splices.extend(added.iter().map(|word| Splice::insert(dashes, quoted(word) + ", ")));
        self.words.0.splice(start - 1..start - 1, added);
    }

    fn pass_codex_home(&mut self) {
        let names_it = |entry: &Node| entry.get("name").unwrap_or(entry).text() == Some("CODEX_HOME");
        let can_add = match self.server.get("env_vars").map(|list| &list.value) {
            Some(Value::List(entries)) => !entries.iter().any(names_it),
            other => other.is_none(),
        };
        if can_add && self.server.get("env").and_then(|env| env.get("CODEX_HOME")).is_none() {
            self.splices.push(splice::prepend(self.text, self.server, self.command, "env_vars", &[CODEX_HOME.into()]));
            self.changes_codex_home = true;
        }
    }

    fn unwrap(&mut self, start: usize) {
        self.splices.push(Splice::replace(self.word(0), self.spelling(self.word(start))));
        let is_ours =
            |list: &&Member| list.node.elements().first().is_some_and(|first| self.spelling(first) == CODEX_HOME);
        let variables = self.server.member("env_vars").filter(is_ours);
        self.changes_codex_home = variables.is_some();
        for (list, count) in [(self.server.member("args"), start), (variables, 1)] {
            self.splices
                .extend(list.into_iter().flat_map(|list| splice::drop_first(self.text, self.server, list, count)));
        }
        self.words.0.drain(..start);
    }
}

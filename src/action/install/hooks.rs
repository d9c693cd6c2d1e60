//! The hosts' files of hooks: which there are, and what `install` and `uninstall` would make of each.

use std::collections::{BTreeSet, HashSet};

use super::backups::Origin;
use crate::domain::view::plan::Line;
use crate::host::config::hooks::{self, Entry, Rewrite};
use crate::host::config::{ConfigFile, Place, Tap};
use crate::host::hook_setup::HookSetup;
use crate::host::{self, Version};
use crate::store::StateDir;

/// A host's file of hooks, which need not exist yet.
pub struct HookFile {
    pub setup: &'static dyn HookSetup,
    pub place: Place,
    pub file: anyhow::Result<ConfigFile>,
}

/// The file of each host that the user has, and those that got hooks under another home, each once.
pub fn files(state: &StateDir) -> Vec<HookFile> {
    let place_of =
        |setup: &'static dyn HookSetup| Some(Place { host: setup, path: setup.home()?.join(setup.file_name()) });
    let present = host::with_hooks().filter(|setup| setup.is_present()).filter_map(place_of);
    let earlier = Origin::Hooks.places(state).into_iter().filter(|place| place.path.exists());
    let mut seen = HashSet::new();
    let is_new = |place: &Place| seen.insert(place.path.canonicalize().unwrap_or_else(|_| place.path.clone()));
    let read =
        |place: Place| Some(HookFile { setup: place.host.hook_setup()?, file: ConfigFile::of_hooks(&place), place });
    present.chain(earlier).filter(is_new).filter_map(read).collect()
}

/// The hooks that `install` wants in a file.
pub struct Wanted {
    pub entries: Vec<Entry>,
    pub version: Option<Version>,
    /// The events that this version may not accept.
    pub left_out: Vec<&'static str>,
}

impl Wanted {
    pub fn of(setup: &'static dyn HookSetup, file: &ConfigFile, tap: &Tap) -> anyhow::Result<Wanted> {
        let (version, installed) = (setup.version(), hooks::installed(file.text(), setup.name())?);
        let mut left_out = setup.unsafe_events(version);
        // An earlier `install` may have known the version.
        left_out.retain(|event| version.is_some() || installed.iter().all(|hook| hook.entry.event != *event));
        Ok(Wanted { entries: setup.entries(&tap.hook_command(setup), &left_out), version, left_out })
    }

    /// Why some events are left out, and what to do about it.
    pub fn shortfall(&self, setup: &dyn HookSetup) -> Option<(String, String)> {
        let (title, events) = (setup.title(), self.left_out.join(", "));
        (!self.left_out.is_empty()).then(|| match self.version {
            Some(version) => (
                format!("{events} left out, as {title} {version} may then ignore all of its settings"),
                format!("upgrade {title}, and run `mcpops install` again"),
            ),
            None => (
                format!("{events} left out, as the version of {title} is unknown"),
                format!("run `mcpops install` again where `{} --version` works", setup.name()),
            ),
        })
    }
}

/// A change as people are shown it. Only our own commands are quoted.
pub fn lines(setup: &dyn HookSetup, rewrite: &Rewrite) -> Vec<Line> {
    let (title, all) = (setup.title(), || rewrite.added.iter().chain(&rewrite.removed));
    let mut seen = HashSet::new();
    let events: Vec<&str> = all().map(|entry| entry.event.as_str()).filter(|event| seen.insert(*event)).collect();
    let mut lines = vec![format!("@@ hooks: {}", events.join(", "))];
    for (sign, entries) in [('-', &rewrite.removed), ('+', &rewrite.added)] {
        let commands: BTreeSet<&str> = entries.iter().map(|entry| entry.command.as_str()).collect();
        lines.extend(commands.into_iter().map(|command| format!("{sign} {command}")));
    }
    if setup.trusts_each_hook() && !rewrite.added.is_empty() {
        lines.push(format!("{title} runs these only once you have trusted them"));
    }
    if setup.trusts_each_hook() && rewrite.moves_others {
        lines.push(format!("your hooks after these move up, so {title} skips them until you trust them again"));
    }
    lines.into_iter().map(Line::Item).collect()
}

/// Warnings about our hooks that their hosts will not run.
pub fn obstacles(state: &StateDir) -> Vec<Line> {
    let of_file = |HookFile { setup, place, file }: HookFile| {
        let installed = file.and_then(|file| hooks::installed(file.text(), setup.name())).unwrap_or_default();
        let obstacles = if installed.is_empty() { Vec::new() } else { setup.obstacles(&place.path, &installed) };
        obstacles
            .into_iter()
            .map(move |it| Line::Warning(format!("the hooks of {} are {}; {}", setup.title(), it.cause, it.fix)))
    };
    files(state).into_iter().flat_map(of_file).collect()
}

//! What `install` or `uninstall` would do to the hosts' files as they are now.

use std::path::Path;

use super::backups::Origin;
use super::hooks::{HookFile, Wanted};
use super::{TRACKED, configs};
use crate::domain::view::plan::{Line, Request};
use crate::host::config::{self, ConfigFile, Rewrite, Tap, Verdict, hooks};
use crate::host::hook_setup::HookSetup;
use crate::store::{Context, StateDir};

/// The changes to one file. Gemini CLI keeps its servers and its hooks in the same one.
pub struct Edit {
    pub file: ConfigFile,
    pub servers: Option<Rewrite>,
    /// Made from the text that has the changes to the servers.
    pub hooks: Option<(&'static dyn HookSetup, hooks::Rewrite)>,
}

impl Edit {
    /// The new text, or `None` if the file is to be removed.
    pub fn text(&self) -> Option<&str> {
        match &self.hooks {
            Some((_, hooks)) => hooks.text.as_deref(),
            None => self.servers.as_ref().map(|servers| servers.text.as_str()),
        }
    }
}

#[derive(Default)]
pub struct Survey {
    pub(super) edits: Vec<Edit>,
    /// How many servers are already wrapped, and the hosts whose hooks are already in place.
    pub(super) unchanged: u64,
    pub(super) hooked: Vec<&'static str>,
    pub(super) left_alone: Vec<String>,
    pub(super) failures: Vec<Line>,
}

impl Survey {
    pub fn take(context: &Context, request: &Request) -> anyhow::Result<Survey> {
        let tap = matches!(request, Request::Install { .. }).then(|| Tap::of(context)).transpose()?;
        let is_asked = matches!(request, Request::Install { tracked: true, .. } | Request::Uninstall { tracked: true });
        let mut survey = Survey::default();
        for (place, file) in configs(&context.state) {
            let added = file.and_then(|file| {
                let rewrite = tap.as_ref().map_or_else(|| config::unwrap(&file), |tap| config::wrap(&file, tap))?;
                // A tracked file that was wrapped with `--tracked` needs no flag to have those taps repaired or
                // removed.
                let adds_no_tap = rewrite.changes().all(|(_, change)| change.before.is_tapped());
                let may_be_tracked =
                    is_asked || adds_no_tap && Origin::Servers.is_recorded(&context.state, &file.real_path);
                survey.add_servers(file, rewrite, may_be_tracked)
            });
            survey.note_failure(&place.path, added);
        }
        if !matches!(request, Request::Install { hooks: false, .. }) {
            for HookFile { setup, place, file } in super::hooks::files(&context.state) {
                // A broken file that never had our hooks does not stand in the way of `uninstall`.
                if file.is_err() && tap.is_none() && !Origin::Hooks.is_recorded(&context.state, &place.path) {
                    continue;
                }
                let added = file.and_then(|file| survey.add_hooks(&context.state, setup, file, tap.as_ref(), is_asked));
                survey.note_failure(&place.path, added);
            }
        }
        Ok(survey)
    }

    fn add_servers(&mut self, file: ConfigFile, rewrite: Rewrite, may_be_tracked: bool) -> anyhow::Result<()> {
        let has_changes = rewrite.changes().next().is_some();
        let is_spared = has_changes && !may_be_tracked && file.is_tracked_by_git();
        for (label, verdict) in &rewrite.verdicts {
            match verdict {
                Verdict::LeftAlone(why) => self.leave(label, &file, why),
                Verdict::Changed(_) if is_spared => self.leave_tracked(label, &file),
                Verdict::Changed(_) => {}
                Verdict::Unchanged => self.unchanged += 1,
            }
        }
        if has_changes && !is_spared {
            file.check_replaceable()?;
            self.edits.push(Edit { file, servers: Some(rewrite), hooks: None });
        }
        Ok(())
    }

    /// Without a tap, the hooks are removed.
    fn add_hooks(
        &mut self,
        state: &StateDir,
        setup: &'static dyn HookSetup,
        file: ConfigFile,
        tap: Option<&Tap>,
        may_be_tracked: bool,
    ) -> anyhow::Result<()> {
        let wanted = tap.map(|tap| Wanted::of(setup, &file, tap)).transpose()?;
        let earlier = self.edits.iter().position(|edit| edit.file.real_path == file.real_path);
        let text = earlier.map_or(file.exists.then(|| file.text()), |index| self.edits[index].text());
        let rewrite = hooks::rewrite(text, setup.name(), wanted.as_ref().map_or(&[], |wanted| &wanted.entries))?;
        if let Some((cause, fix)) = wanted.and_then(|wanted| wanted.shortfall(setup)) {
            self.leave("hooks", &file, &format!("{cause}; {fix}"));
        }
        if !rewrite.has_changes() {
            self.hooked.extend(tap.map(|_| setup.title()));
        } else if !may_be_tracked && !Origin::Hooks.is_recorded(state, &file.real_path) && file.is_tracked_by_git() {
            self.leave_tracked("hooks", &file);
        } else if let Some(index) = earlier {
            self.edits[index].hooks = Some((setup, rewrite));
        } else if let Some(error) = file.check_replaceable().err().filter(|_| !file.exists) {
            // A container often has a read-only home, with only the config of its servers mounted.
            self.leave("hooks", &file, &error.to_string());
        } else {
            file.check_replaceable()?;
            self.edits.push(Edit { file, servers: None, hooks: Some((setup, rewrite)) });
        }
        Ok(())
    }

    fn leave(&mut self, label: &str, file: &ConfigFile, why: &str) {
        self.left_alone.push(format!("{label} in {}: {why}", file.place.path.display()));
    }

    fn leave_tracked(&mut self, label: &str, file: &ConfigFile) {
        self.leave(label, file, &format!("{TRACKED}; pass --tracked to edit it anyway"));
    }

    fn note_failure(&mut self, path: &Path, result: anyhow::Result<()>) {
        let failure = result.err().map(|error| untouched(path, &error));
        self.failures.extend(failure.filter(|failure| !self.failures.contains(failure)));
    }
}

pub fn untouched(path: &Path, error: &anyhow::Error) -> Line {
    Line::Warning(format!("{} is left untouched: {error:#}", path.display()))
}

//! Install puts a tap before the stdio servers in the hosts' configs, and uninstall takes it away.
//!
//! Each file is backed up and replaced on its own, so a run that is cut short leaves every file whole, and the next
//! run does the rest.

mod backups;
mod diff;

use std::collections::HashSet;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::Context as _;

use crate::domain::id::Fingerprint;
use crate::domain::plan::{Consent, Line, Outcome, Plan, Request};
use crate::domain::text::count;
use crate::host::config::{self, ConfigFile, Place, Rewrite, Tap, Verdict};
use crate::store::{Context, Locations, StateDir};

pub const TRACKED: &str = "git tracks the file, and a path on this machine would break it for others";

/// The configs that exist, each once: the user's, this project's, and those wrapped from other projects.
pub fn configs(state: &StateDir) -> Vec<(Place, anyhow::Result<ConfigFile>)> {
    let mut seen = HashSet::new();
    let is_new = |place: &Place| match place.path.canonicalize() {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => false,
        real => seen.insert(real.unwrap_or_else(|_| place.path.clone())),
    };
    let read = |place| {
        let file = ConfigFile::read(&place);
        (place, file)
    };
    config::places().into_iter().chain(backups::origins(state)).filter(is_new).map(read).collect()
}

/// Hosts pass on few variables, so a tap is told of any location that it would not find by itself.
pub fn tap(context: &Context) -> anyhow::Result<Tap> {
    let defaults = Locations::default();
    let state = Some(context.state.path()).filter(|_| defaults.state().ok().as_ref() != Some(&context.state));
    let config = context.config_path().filter(|path| defaults.config_path().as_deref() != Some(path));
    let mut options = Vec::new();
    for (flag, path) in [("--state-dir", state), ("--config", config)] {
        if let Some(path) = path {
            options
                .push((flag, path.to_str().with_context(|| format!("the path for {flag} is not UTF-8"))?.to_owned()));
        }
    }
    Tap::this_binary(options)
}

/// Whether the plan changes nothing, and so needs no consent.
pub fn is_idle(plan: &Plan) -> bool {
    plan.target == Fingerprint::default()
}

/// What a request would do to the configs as they are now.
#[derive(Default)]
struct Survey {
    edits: Vec<(ConfigFile, Rewrite)>,
    unchanged: u64,
    left_alone: Vec<String>,
    failures: Vec<Line>,
}

impl Survey {
    fn take(context: &Context, request: &Request) -> anyhow::Result<Survey> {
        let tap = matches!(request, Request::Install { .. }).then(|| tap(context)).transpose()?;
        let is_asked = matches!(request, Request::Install { tracked: true } | Request::Uninstall { tracked: true });
        let mut survey = Survey::default();
        for (place, file) in configs(&context.state) {
            let added = file.and_then(|file| {
                let rewrite = tap.as_ref().map_or_else(|| config::unwrap(&file), |tap| config::wrap(&file, tap))?;
                // Whoever asked us to wrap a tracked file need not ask again to get it back.
                let may_be_tracked = is_asked || tap.is_none() && backups::is_origin(&context.state, &file);
                survey.add(file, rewrite, may_be_tracked)
            });
            survey.failures.extend(added.err().map(|error| untouched(&place.path, &error)));
        }
        Ok(survey)
    }

    fn add(&mut self, file: ConfigFile, rewrite: Rewrite, may_be_tracked: bool) -> anyhow::Result<()> {
        let has_changes = rewrite.changes().next().is_some();
        let is_spared = has_changes && !may_be_tracked && file.is_tracked_by_git();
        for (label, verdict) in &rewrite.verdicts {
            let mut leave =
                |why: &str| self.left_alone.push(format!("{label} in {}: {why}", file.place.path.display()));
            match verdict {
                Verdict::LeftAlone(why) => leave(why),
                Verdict::Changed(_) if is_spared => leave(&format!("{TRACKED}; pass --tracked to edit it anyway")),
                Verdict::Changed(_) => {}
                Verdict::Unchanged => self.unchanged += 1,
            }
        }
        if has_changes && !is_spared {
            file.check_replaceable()?;
            self.edits.push((file, rewrite));
        }
        Ok(())
    }
}

fn untouched(path: &Path, error: &anyhow::Error) -> Line {
    Line::Warning(format!("{} is left untouched: {error:#}", path.display()))
}

fn amount<'a>(edits: impl ExactSizeIterator<Item = &'a (ConfigFile, Rewrite)>) -> String {
    let files = count(edits.len() as u64, "file");
    format!("{} in {files}", count(edits.map(|(_, rewrite)| rewrite.changes().count() as u64).sum(), "server"))
}

pub fn plan(context: &Context, request: &Request) -> anyhow::Result<Plan> {
    let survey = Survey::take(context, request)?;
    let is_install = matches!(request, Request::Install { .. });
    let (mut lines, mut target) = (Vec::new(), Fingerprint::default());
    for (file, rewrite) in &survey.edits {
        lines.push(Line::Text(format!("{}: {}", file.place.app.name(), file.place.path.display())));
        for (label, change) in rewrite.changes() {
            lines.extend(diff::lines(label, change));
            // Not the whole file: Claude Code rewrites its own all the time, and that must not void the consent.
            target = target.and(Fingerprint::of(format!("{:?} {label} {change:?}", file.real_path)));
        }
    }
    if !survey.left_alone.is_empty() {
        lines.push(Line::Text("Left alone:".into()));
        lines.extend(survey.left_alone.into_iter().map(Line::Item));
    }
    if survey.edits.is_empty() && survey.failures.is_empty() {
        lines.push(Line::Text(match (is_install, survey.unchanged) {
            (false, _) => "Nothing to unwrap.".into(),
            (true, 0) => "Nothing to wrap, in the hosts' configs for this user and this project.".into(),
            (true, wrapped) => format!("Nothing to change: {} already wrapped.", count(wrapped, "server")),
        }));
    }
    lines.extend(survey.failures);
    let title = format!("{} {}?", if is_install { "Wrap" } else { "Unwrap" }, amount(survey.edits.iter()));
    Ok(Plan { request: request.clone(), target, title, lines, consent: Consent::Yes })
}

pub fn run(context: &Context, request: &Request) -> anyhow::Result<Outcome> {
    let survey = Survey::take(context, request)?;
    let is_install = matches!(request, Request::Install { .. });
    let (mut lines, mut done) = (Vec::new(), Vec::new());
    for edit @ (file, rewrite) in &survey.edits {
        match replace(&context.state, file, rewrite) {
            Ok(copy) => {
                lines.push(Line::Text(format!("Backed up {} as {}", file.place.path.display(), copy.display())));
                done.push(edit);
                if !is_install {
                    _ = backups::forget_origin(&context.state, file);
                }
            }
            Err(error) => lines.push(untouched(&file.place.path, &error)),
        }
    }
    // A running host may have written its own copy over ours.
    let after = Survey::take(context, request)?;
    let failed = (after.edits.len() + after.failures.len()) as u64;
    let mut summary = format!("{} {}.", if is_install { "Wrapped" } else { "Unwrapped" }, amount(done.iter().copied()));
    if !done.is_empty() {
        summary += " Restart the hosts for it to take effect.";
    }
    if failed > 0 {
        summary += &format!(" {} could not be done; see `mcpops {} --dry-run`.", count(failed, "file"), request.verb());
    }
    Ok(Outcome::new(failed == 0, summary, lines))
}

/// Returns the path of the backup.
fn replace(state: &StateDir, file: &ConfigFile, rewrite: &Rewrite) -> anyhow::Result<PathBuf> {
    let copy = backups::save(state, file)
        .with_context(|| format!("cannot back it up in {}", backups::root(state).display()))?;
    file.replace(&rewrite.text)?;
    Ok(copy)
}

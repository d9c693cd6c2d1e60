//! Install puts a tap before the stdio servers in the hosts' configs, and uninstall takes it away.
//!
//! Each file is backed up and replaced on its own, so a run that is cut short leaves every file whole, and the next
//! run does the rest.

mod backups;
mod diff;

use std::collections::{BTreeSet, HashSet};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::Context as _;

use crate::domain::id::Fingerprint;
use crate::domain::text::count;
use crate::domain::view::plan::{Consent, Line, Outcome, Plan, Request};
use crate::host::config::{self, Change, ConfigFile, Environment, Place, Rewrite, Rules, Tap, Verdict};
use crate::log::OrLog;
use crate::store::foreign::{self, Method};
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
    let mut configs: Vec<_> =
        config::places().into_iter().chain(backups::origins(state)).filter(is_new).map(read).collect();
    let listed = configs.iter().flat_map(|(_, file)| file).flat_map(ConfigFile::projects);
    let projects = Vec::from_iter(listed.chain(std::env::current_dir()).collect::<BTreeSet<_>>());
    for file in configs.iter_mut().flat_map(|(_, file)| file) {
        file.rules = Rules::read(&file.place, &projects);
    }
    configs
}

/// The tap to write into host configs. Hosts pass on few variables, so it gets a flag for each location that is not the
/// default.
pub fn tap(context: &Context) -> anyhow::Result<Tap> {
    let defaults = Locations::default();
    let (default_state, default_config) = (defaults.state().ok(), defaults.config_path());
    let (mut options, mut locations) = (Vec::new(), Vec::new());
    for (flag, path, default) in [
        ("--state-dir", Some(context.state.path()), default_state.as_ref().map(StateDir::path)),
        ("--config", context.config_path().or(default_config.as_deref()), default_config.as_deref()),
    ] {
        let Some(path) = path else { continue };
        let text = path.to_str().with_context(|| format!("the path for {flag} is not UTF-8"));
        if Some(path) == default {
            locations.extend(text.map(|text| (flag, text.to_owned())));
        } else {
            let option = (flag, text?.to_owned());
            locations.push(option.clone());
            options.push(option);
        }
    }
    Tap::this_binary(options, Environment::of_this_process(locations))
}

/// Whether the plan changes nothing. It then has no question to ask, and needs no consent.
pub fn is_idle(plan: &Plan) -> bool {
    plan.title.is_empty()
}

/// What a request would do to the configs as they are now.
#[derive(Default)]
pub struct Survey {
    edits: Vec<(ConfigFile, Rewrite)>,
    unchanged: u64,
    left_alone: Vec<String>,
    failures: Vec<Line>,
}

impl Survey {
    pub fn take(context: &Context, request: &Request) -> anyhow::Result<Survey> {
        let tap = matches!(request, Request::Install { .. }).then(|| tap(context)).transpose()?;
        let is_asked = matches!(request, Request::Install { tracked: true } | Request::Uninstall { tracked: true });
        let mut survey = Survey::default();
        for (place, file) in configs(&context.state) {
            let added = file.and_then(|file| {
                let rewrite = tap.as_ref().map_or_else(|| config::unwrap(&file), |tap| config::wrap(&file, tap))?;
                // A tracked file that was wrapped with `--tracked` needs no flag to have those taps repaired or
                // removed.
                let adds_no_tap = rewrite.changes().all(|(_, change)| change.before.is_tapped());
                let may_be_tracked = is_asked || adds_no_tap && backups::is_origin(&context.state, &file);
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

/// Counts the edits in words, as in "Wrap 2 servers in 1 file". `verbs` are the words for wrapping and unwrapping.
fn amount(edits: &[&(ConfigFile, Rewrite)], is_install: bool, verbs: [&str; 2]) -> String {
    let of_kind = |is_wrapped: bool| {
        let is_counted = |(_, change): &(&str, &Change)| change.after.is_tapped() == is_wrapped;
        let counts = edits.iter().map(|(_, rewrite)| rewrite.changes().filter(is_counted).count() as u64);
        let (servers, files) = (counts.clone().sum(), counts.filter(|servers| *servers > 0).count() as u64);
        (servers, format!("{} in {}", count(servers, "server"), count(files, "file")))
    };
    let [wrap, unwrap] = verbs;
    match (of_kind(true), of_kind(false)) {
        ((_, wrapped), (0, _)) if is_install => format!("{wrap} {wrapped}"),
        ((0, _), (_, unwrapped)) => format!("{unwrap} {unwrapped}"),
        ((_, wrapped), (_, unwrapped)) => format!("{wrap} {wrapped}, and {} {unwrapped}", unwrap.to_lowercase()),
    }
}

pub fn plan(request: &Request, survey: &Survey) -> Plan {
    let is_install = matches!(request, Request::Install { .. });
    let (mut lines, mut target) = (Vec::new(), Fingerprint::default());
    for (file, rewrite) in &survey.edits {
        lines.push(Line::Text(format!("{}: {}", file.place.host.title(), file.place.path.display())));
        if file.check_replaceable().is_ok_and(|method| method == Method::InPlace) {
            lines.push(Line::Item(format!("{}, after a backup", foreign::IN_PLACE)));
        }
        for (label, change) in rewrite.changes() {
            lines.extend(diff::lines(label, change));
            // Only the change is hashed: Claude Code rewrites its config all the time, which must not outdate the plan.
            target = target.and(fingerprint(file, label, change));
        }
    }
    if !survey.left_alone.is_empty() {
        lines.push(Line::Text("Left alone:".into()));
        lines.extend(survey.left_alone.iter().cloned().map(Line::Item));
    }
    if survey.edits.is_empty() && survey.failures.is_empty() {
        lines.push(Line::Text(match (is_install, survey.unchanged) {
            (false, _) => "Nothing to unwrap.".into(),
            (true, 0) => "Nothing to wrap, in the hosts' configs for this user and this project.".into(),
            (true, wrapped) => format!("Nothing to change: {} already wrapped.", count(wrapped, "server")),
        }));
    }
    lines.extend_from_slice(&survey.failures);
    let edits = Vec::from_iter(&survey.edits);
    let title = if edits.is_empty() { String::new() } else { amount(&edits, is_install, ["Wrap", "Unwrap"]) + "?" };
    Plan { request: request.clone(), target, title, lines, consent: Consent::Yes }
}

fn fingerprint(file: &ConfigFile, label: &str, change: &Change) -> Fingerprint {
    let Change { before, after, forwarding, reason } = change;
    let path = Fingerprint::of(file.real_path.as_os_str().as_encoded_bytes());
    let texts = [label, &before.0.join("\0"), &after.0.join("\0"), reason.as_deref().unwrap_or_default()];
    texts.into_iter().map(Fingerprint::of).fold(path, Fingerprint::and).and(Fingerprint(forwarding.is_some().into()))
}

pub fn run(context: &Context, request: &Request, survey: &Survey) -> anyhow::Result<Outcome> {
    let is_install = matches!(request, Request::Install { .. });
    let (mut lines, mut done) = (Vec::new(), Vec::new());
    for edit @ (file, rewrite) in &survey.edits {
        match replace(&context.state, file, rewrite) {
            Ok(copy) => {
                lines.push(Line::Text(format!("Backed up {} as {}", file.place.path.display(), copy.display())));
                done.push(edit);
                if !is_install && !keeps_a_tap(file, rewrite) {
                    backups::forget_origin(&context.state, file).or_log("forget an unwrapped config");
                }
            }
            Err(error) => lines.push(untouched(&file.place.path, &error)),
        }
    }
    // A running host may have written its own copy over ours.
    let after = Survey::take(context, request)?;
    let failed = (after.edits.len() + after.failures.len()) as u64;
    let mut summary = amount(&done, is_install, ["Wrapped", "Unwrapped"]) + ".";
    if !done.is_empty() {
        summary += " Restart the hosts for it to take effect.";
    }
    if failed > 0 {
        summary += &format!(" {} could not be done; see `mcpops {} --dry-run`.", count(failed, "file"), request.verb());
    }
    Ok(Outcome::new(failed == 0, summary, lines))
}

/// Whether `uninstall` leaves a tap of ours in the file, which a later run must still be able to find.
fn keeps_a_tap(file: &ConfigFile, rewrite: &Rewrite) -> bool {
    file.servers().iter().zip(&rewrite.verdicts).any(|(server, (_, verdict))| {
        matches!(verdict, Verdict::LeftAlone(_)) && server.launch().is_ok_and(|launch| launch.server_start().is_some())
    })
}

/// Backs the file up and replaces it. Returns the backup's path.
fn replace(state: &StateDir, file: &ConfigFile, rewrite: &Rewrite) -> anyhow::Result<PathBuf> {
    let copy = backups::save(state, file)
        .with_context(|| format!("cannot back it up in {}", backups::root(state).display()))?;
    file.replace(&rewrite.text)?;
    Ok(copy)
}

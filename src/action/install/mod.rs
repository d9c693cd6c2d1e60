//! Install puts a tap before the stdio servers in the hosts' configs and adds our hooks. Uninstall takes both away.
//!
//! Each file is backed up and replaced on its own, so a run that is cut short leaves every file whole, and the next
//! run does the rest.

mod backups;
mod diff;
pub mod hooks;
mod survey;

use std::collections::{BTreeSet, HashSet};
use std::io::ErrorKind;

use anyhow::Context as _;

use self::backups::Origin;
pub use self::survey::Survey;
use self::survey::{Edit, untouched};
use crate::domain::id::Fingerprint;
use crate::domain::text::{and_list, count};
use crate::domain::view::plan::{Consent, Line, Outcome, Plan, Request};
use crate::host::config::{self, Change, ConfigFile, Place, Rewrite, Rules, Verdict};
use crate::log::OrLog;
use crate::store::foreign::{self, Method};
use crate::store::{Context, StateDir};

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
        config::places().into_iter().chain(Origin::Servers.places(state)).filter(is_new).map(read).collect();
    let listed = configs.iter().flat_map(|(_, file)| file).flat_map(ConfigFile::projects);
    let projects = Vec::from_iter(listed.chain(std::env::current_dir()).collect::<BTreeSet<_>>());
    for file in configs.iter_mut().flat_map(|(_, file)| file) {
        file.rules = Rules::read(&file.place, &projects);
    }
    configs
}

/// Whether the plan changes nothing. It then has no question to ask, and needs no consent.
pub fn is_idle(plan: &Plan) -> bool {
    plan.title.is_empty()
}

/// The edits in words, as in "Wrap 2 servers in 1 file" and "Add hooks for Codex". `verbs` are the words for wrapping
/// and unwrapping servers, and for adding, updating and removing hooks.
fn clauses(edits: &[&Edit], is_install: bool, verbs: [&str; 5]) -> Vec<String> {
    let [wrap, unwrap, add, update, remove] = verbs;
    let of_servers = |verb: &str, is_wrapped: bool| {
        let is_counted = |(_, change): &(&str, &Change)| change.after.is_tapped() == is_wrapped;
        let rewrites = edits.iter().flat_map(|edit| &edit.servers);
        let counts = rewrites.map(|rewrite| rewrite.changes().filter(is_counted).count() as u64);
        let (servers, files) = (counts.clone().sum(), counts.filter(|servers| *servers > 0).count() as u64);
        (servers > 0).then(|| format!("{verb} {} in {}", count(servers, "server"), count(files, "file")))
    };
    let of_hooks = |verb: &str, only_adds: bool| {
        let all = edits.iter().flat_map(|edit| &edit.hooks);
        let chosen = all.filter(|(_, rewrite)| rewrite.removed.is_empty() == only_adds);
        let hosts = BTreeSet::from_iter(chosen.map(|(setup, _)| setup.title()));
        (!hosts.is_empty()).then(|| format!("{verb} hooks for {}", and_list(&Vec::from_iter(hosts))))
    };
    let changed = of_hooks(if is_install { update } else { remove }, false);
    [of_servers(wrap, true), of_servers(unwrap, false), of_hooks(add, true), changed].into_iter().flatten().collect()
}

pub fn plan(request: &Request, survey: &Survey) -> Plan {
    let is_install = matches!(request, Request::Install { .. });
    let (mut lines, mut target) = (Vec::new(), Fingerprint::default());
    for edit @ Edit { file, servers, hooks } in &survey.edits {
        lines.push(Line::Text(format!("{}: {}", file.place.host.title(), file.place.path.display())));
        if !file.exists {
            lines.push(Line::Item("it is a new file".into()));
        } else if edit.text().is_none() {
            lines.push(Line::Item("it holds nothing else, so it is removed".into()));
        } else if file.check_replaceable().is_ok_and(|method| method == Method::InPlace) {
            lines.push(Line::Item(format!("{}, after a backup", foreign::IN_PLACE)));
        }
        // Only the changes are hashed: Claude Code rewrites its config all the time, which must not outdate the plan.
        target = target.and(Fingerprint::of(file.real_path.as_os_str().as_encoded_bytes()));
        for (label, change) in servers.iter().flat_map(Rewrite::changes) {
            lines.extend(diff::lines(label, change));
            target = target.and(fingerprint(label, change));
        }
        for line in hooks.iter().flat_map(|(setup, rewrite)| hooks::lines(*setup, rewrite)) {
            target = target.and(Fingerprint::of(line.to_string()));
            lines.push(line);
        }
    }
    if !survey.left_alone.is_empty() {
        lines.push(Line::Text("Left alone:".into()));
        lines.extend(survey.left_alone.iter().cloned().map(Line::Item));
    }
    if survey.edits.is_empty() && survey.failures.is_empty() {
        lines.push(Line::Text(match (is_install, survey.unchanged) {
            (false, _) => "Nothing to unwrap, and no hooks to remove.".into(),
            (true, 0) => "Nothing to wrap, in the hosts' configs for this user and this project.".into(),
            (true, wrapped) => format!("Nothing to change: {} already wrapped.", count(wrapped, "server")),
        }));
        if !survey.hooked.is_empty() {
            lines.push(Line::Text(format!("Hooks are already installed for {}.", and_list(&survey.hooked))));
        }
    }
    lines.extend_from_slice(&survey.failures);
    let mut parts = clauses(&Vec::from_iter(&survey.edits), is_install, ["wrap", "unwrap", "add", "update", "remove"])
        .join(", and ");
    let title = match parts.get_mut(..1) {
        Some(initial) => {
            initial.make_ascii_uppercase();
            parts + "?"
        }
        None => parts,
    };
    Plan { request: request.clone(), target, title, lines, consent: Consent::Yes }
}

fn fingerprint(label: &str, change: &Change) -> Fingerprint {
    let Change { before, after, forwarding, reason } = change;
    let texts = [label, &before.0.join("\0"), &after.0.join("\0"), reason.as_deref().unwrap_or_default()];
    texts.into_iter().map(Fingerprint::of).fold(Fingerprint(forwarding.is_some().into()), Fingerprint::and)
}

pub fn run(context: &Context, request: &Request, survey: &Survey) -> anyhow::Result<Outcome> {
    let is_install = matches!(request, Request::Install { .. });
    let (mut lines, mut done) = (Vec::new(), Vec::new());
    for edit in &survey.edits {
        match write(&context.state, edit) {
            Ok(line) => {
                lines.push(line);
                done.push(edit);
                if !is_install {
                    forget(&context.state, edit);
                }
            }
            Err(error) => lines.push(untouched(&edit.file.place.path, &error)),
        }
    }
    if matches!(request, Request::Install { hooks: true, .. }) {
        lines.extend(hooks::obstacles(&context.state));
    }
    // A running host may have written its own copy over ours.
    let after = Survey::take(context, request)?;
    let failed = (after.edits.len() + after.failures.len()) as u64;
    let mut summary =
        match clauses(&done, is_install, ["Wrapped", "Unwrapped", "Added", "Updated", "Removed"]).join(". ") {
            nothing if nothing.is_empty() => "Changed nothing.".to_owned(),
            changes => format!("{changes}. Restart the hosts for it to take effect."),
        };
    if failed > 0 {
        summary += &format!(" {} could not be done; see `mcpops {} --dry-run`.", count(failed, "file"), request.verb());
    }
    Ok(Outcome::new(failed == 0, summary, lines))
}

/// Backs the file up, and writes or removes it. Returns the line that says so.
fn write(state: &StateDir, edit @ Edit { file, servers, hooks }: &Edit) -> anyhow::Result<Line> {
    let origins = [
        (Origin::Servers, servers.is_some()),
        (Origin::Hooks, hooks.is_some()),
        (Origin::Folder, !file.folder().exists()),
    ];
    let recorded =
        origins.iter().filter(|(_, applies)| *applies).try_for_each(|(origin, _)| origin.record(state, file));
    let copy = recorded.and_then(|()| file.exists.then(|| backups::save(state, file)).transpose());
    let copy = copy.with_context(|| format!("cannot back it up in {}", backups::root(state).display()))?;
    edit.text().map_or_else(|| file.remove(), |text| file.replace(text))?;
    let path = file.place.path.display();
    Ok(Line::Text(copy.map_or(format!("Created {path}"), |copy| format!("Backed up {path} as {}", copy.display()))))
}

/// Forgets what `uninstall` has undone. A folder that `install` created is removed if it is empty.
fn forget(state: &StateDir, Edit { file, servers, hooks }: &Edit) {
    if servers.as_ref().is_some_and(|rewrite| !keeps_a_tap(file, rewrite)) {
        Origin::Servers.forget(state, file);
    }
    if hooks.is_some() {
        Origin::Hooks.forget(state, file);
        if Origin::Folder.forget(state, file) {
            std::fs::remove_dir(file.folder()).or_log("remove a host's folder");
        }
    }
}

/// Whether `uninstall` leaves a tap of ours in the file, which a later run must still be able to find.
fn keeps_a_tap(file: &ConfigFile, rewrite: &Rewrite) -> bool {
    file.servers().iter().zip(&rewrite.verdicts).any(|(server, (_, verdict))| {
        matches!(verdict, Verdict::LeftAlone(_)) && server.launch().is_ok_and(|launch| launch.server_start().is_some())
    })
}

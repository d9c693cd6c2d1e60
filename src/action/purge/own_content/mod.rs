//! What mcpops itself stored of a tenant, in whichever session it lies.

mod copies;
mod lines;

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Context as _;
use walkdir::WalkDir;

use self::copies::Copies;
use self::lines::{Lines, names_subject};
use super::transcripts::Lineage;
use super::{Holdings, Place, Subject, remove};
use crate::domain::state::session::Session;
use crate::store::content::{self, naming};
use crate::store::launch::Attempt;
use crate::store::result_owners::ResultOwners;
use crate::store::{self, Context, SessionDir, files, retention, reviews, stash, tenants};

pub struct OwnContent<'a> {
    pub context: &'a Context,
    pub lineage: &'a Lineage,
}

#[derive(Default)]
struct Found {
    /// Saved results and images. They are erased first, since a second run finds them only through their excerpts.
    saved: BTreeSet<PathBuf>,
    /// Folders and files, in the order to erase them.
    whole: Vec<PathBuf>,
    /// Files in which only some lines are erased.
    partly: Vec<Lines>,
    warnings: Vec<String>,
    remains: Vec<String>,
}

impl OwnContent<'_> {
    fn find(&self, subject: &Subject) -> anyhow::Result<Found> {
        let (state, mut found) = (&self.context.state, Found::default());
        for dir in state.session_ids()?.iter().map(|id| state.session(id)) {
            let (ours, others) = self.split_folders(&dir, subject);
            // A brief quotes the session's calls for every tenant. It is erased before the tenant's folder, which a
            // second run would need in order to find it.
            let attempts = others.iter().cloned().map(Attempt::in_folder);
            let briefs = attempts.flat_map(|attempt| attempt.briefs());
            let quotes = |text: Vec<u8>| !ours.is_empty() || names_subject(subject, &text);
            found.whole.extend(briefs.filter(|brief| fs::read(brief).is_ok_and(quotes)));
            let copies = if others.is_empty() { Copies::default() } else { Copies::in_session(&dir, self.lineage)? };
            for folder in &others {
                let (lines, saved) = lines::of_excerpts(self.context, &dir, folder, subject, &copies)?;
                found.partly.extend(lines);
                found.saved.extend(saved.into_iter().chain(results_naming(folder, subject)?));
            }
            let loses_stash =
                others.contains(&content::folder(&dir, None)) && self.find_tenantless(&dir, subject, &mut found)?;
            if loses_stash || ours.iter().any(|folder| folder.join(stash::FILE).exists()) {
                found.warnings.push(format!("the tenant's writes in {} can no longer be rolled back.", dir.id));
            }
            found.whole.extend(ours);
        }
        found.whole.extend(retention::leftovers(state));
        Ok(found)
    }

    /// A session's folders of content: the subject's, in the order to erase them, and the others.
    ///
    /// In a session that was started for the subject, all are its own but those of other known tenants.
    fn split_folders(&self, dir: &SessionDir, subject: &Subject) -> (Vec<PathBuf>, Vec<PathBuf>) {
        let names: Vec<_> = subject.names.iter().map(|name| content::folder(dir, Some(name))).collect();
        let (named, others): (Vec<_>, Vec<_>) = content::folders(dir).into_iter().partition(|it| names.contains(it));
        let is_subjects = |session: Session| session.opening.tenant.is_some_and(|it| subject.names.contains(&it));
        let may_be_subjects = !named.is_empty() || self.lineage.sessions.contains(&dir.id);
        if others.is_empty() || !may_be_subjects || !dir.load().is_ok_and(is_subjects) {
            return (named, others);
        }
        // An id that was written to may be a tenant after all, whose stash is not ours to erase.
        let is_unclaimed = |folder: &PathBuf| {
            *folder == content::folder(dir, None)
                || lines::is_of_unknown_id(self.context, dir, folder) && !folder.join(stash::FILE).exists()
        };
        let (unclaimed, others): (Vec<_>, Vec<_>) = others.into_iter().partition(is_unclaimed);
        ([unclaimed, named].concat(), others)
    }

    /// Searches the command lines, tasks, logs, reviews and stashes that are filed under no tenant. Returns whether a
    /// stashed write will be erased.
    fn find_tenantless(&self, dir: &SessionDir, subject: &Subject, found: &mut Found) -> anyhow::Result<bool> {
        let folder = content::folder(dir, None);
        for name in files::finished_names(&folder)? {
            let path = folder.join(&name);
            let is_found = found.whole.contains(&path) || found.saved.contains(&path);
            if is_found || [content::EXCERPTS, stash::FILE].contains(&name.as_str()) {
                continue;
            }
            let Some(bytes) =
                remove::unless_gone(fs::read(&path)).with_context(|| format!("cannot read {}", path.display()))?
            else {
                continue;
            };
            let text = String::from_utf8_lossy(&bytes);
            if !subject.names.iter().any(|name| naming::in_request(&text, name)) {
                continue;
            }
            if awaits_review(dir, &path) {
                found.remains.push(format!(
                    "{} names the tenant and stays, since that write waits for a review. Decide it, then purge again.",
                    self.label(&path)
                ));
            } else {
                found.whole.push(path);
            }
        }
        let (stashed, mentions) = lines::of_stash(&folder, subject)?;
        if mentions {
            found.remains.push(format!(
                "{} mentions the tenant and stays, since it is needed to roll back writes to items that are not \
                 known to be the tenant's.",
                self.label(&folder.join(stash::FILE))
            ));
        }
        let loses_stash = stashed.is_some();
        found.partly.extend(stashed);
        Ok(loses_stash)
    }

    fn label(&self, path: &Path) -> String {
        path.strip_prefix(self.context.state.path()).unwrap_or(path).display().to_string()
    }
}

/// The saved results in another's folder that name the subject, and so go as their excerpts do.
fn results_naming(folder: &Path, subject: &Subject) -> anyhow::Result<Vec<PathBuf>> {
    let mut found = Vec::new();
    for path in content::result_files(folder) {
        let read = remove::unless_gone(fs::read(&path)).with_context(|| format!("cannot read {}", path.display()))?;
        let text = String::from_utf8_lossy(read.as_deref().unwrap_or_default());
        found.extend(subject.names.iter().any(|name| naming::in_reply(&text, name)).then_some(path));
    }
    Ok(found)
}

/// Whether the file holds the arguments of the write that a live session's review shows.
fn awaits_review(dir: &SessionDir, path: &Path) -> bool {
    dir.load().is_ok_and(|session| {
        let review = session.reviews.pending_review().filter(|_| session.killed.is_none() && store::is_live(&session));
        review.is_some_and(|review| reviews::arguments_path(dir, &session, &review.call) == path)
    })
}

impl Place for OwnContent<'_> {
    fn name(&self) -> String {
        "content stored by mcpops".to_owned()
    }

    fn unit(&self) -> Option<&'static str> {
        Some("item")
    }

    fn scan(&self, subject: &Subject) -> anyhow::Result<Holdings> {
        let Found { saved, whole, partly, warnings, remains } = self.find(subject)?;
        let mut holdings = Holdings { warnings, remains, ..Holdings::default() };
        for entry in saved.into_iter().chain(whole).flat_map(WalkDir::new) {
            let measured = entry.and_then(|entry| Ok((entry.metadata()?, entry)));
            // A live tap may rename a temporary file during the scan.
            if measured.as_ref().is_err_and(|error| error.io_error().is_some_and(remove::is_gone)) {
                continue;
            }
            let (metadata, entry) = measured?;
            if !metadata.is_dir() {
                holdings.add(|| self.label(entry.path()), metadata.len());
            }
        }
        for Lines { path, found, .. } in &partly {
            for (what, span) in found {
                holdings.add(|| format!("{what} in {}", self.label(path)), span.end - span.start);
            }
        }
        Ok(holdings)
    }

    fn erase(&self, subject: &Subject, erased: &mut dyn FnMut(u64)) -> anyhow::Result<()> {
        let (state, found) = (&self.context.state, self.find(subject)?);
        found.saved.iter().try_for_each(|path| remove::tree(path, erased))?;
        for lines in &found.partly {
            lines.blank(erased).with_context(|| format!("cannot erase from {}", lines.path.display()))?;
        }
        found.whole.iter().try_for_each(|path| remove::tree(path, erased))?;
        ResultOwners::open(state).context("cannot open the table of results")?.forget(&subject.names)?;
        Ok(subject.names.iter().try_for_each(|name| tenants::forget(state, name))?)
    }
}

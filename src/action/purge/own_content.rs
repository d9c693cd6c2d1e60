//! What mcpops itself stored of a tenant, in whichever session it lies.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Context as _;
use walkdir::WalkDir;

use super::{Holdings, Place, Subject};
use crate::store::echoes::Echoes;
use crate::store::launch::Attempt;
use crate::store::{StateDir, content, retention, stash, tenants};
use crate::wire::tenancy::{is_distinctive, mentions};

pub struct OwnContent<'a>(pub &'a StateDir);

#[derive(Default)]
struct Found {
    /// Folders and files, in the order to erase them.
    whole: Vec<PathBuf>,
    /// Others' folders, into which a reply may have leaked.
    others: Vec<PathBuf>,
    warnings: Vec<String>,
}

fn names_subject(subject: &Subject, text: &[u8]) -> bool {
    subject.names.iter().any(|name| is_distinctive(name.as_str()) && mentions(text, name.as_str()))
}

impl OwnContent<'_> {
    fn find(&self, subject: &Subject) -> anyhow::Result<Found> {
        let mut found = Found::default();
        for dir in self.0.session_ids()?.iter().map(|id| self.0.session(id)) {
            let named: Vec<_> = subject.names.iter().map(|name| content::folder(&dir, Some(name))).collect();
            let (ours, others): (Vec<_>, Vec<_>) =
                content::folders(&dir).into_iter().partition(|folder| named.contains(folder));
            // A brief quotes the session's calls, whichever tenant each was for. It goes before the folder by which
            // a second run would find it.
            let attempts = others.iter().cloned().map(Attempt::in_folder);
            let briefs = attempts.flat_map(|attempt| [attempt.brief(), attempt.hand_over_brief()]);
            let quotes = |text: Vec<u8>| !ours.is_empty() || names_subject(subject, &text);
            found.whole.extend(briefs.filter(|brief| fs::read(brief).is_ok_and(quotes)));
            if ours.iter().any(|folder| folder.join(stash::FILE).exists()) {
                found.warnings.push(format!("the tenant's writes in {} can no longer be rolled back.", dir.id));
            }
            found.whole.extend(ours);
            found.others.extend(others);
        }
        found.whole.extend(retention::leftovers(self.0));
        Ok(found)
    }

    fn label(&self, path: &Path) -> String {
        path.strip_prefix(self.0.path()).unwrap_or(path).display().to_string()
    }
}

impl Place for OwnContent<'_> {
    fn name(&self) -> String {
        "content stored by mcpops".to_owned()
    }

    fn unit(&self) -> Option<&'static str> {
        Some("item")
    }

    fn scan(&self, subject: &Subject) -> anyhow::Result<Holdings> {
        let Found { whole, others, warnings } = self.find(subject)?;
        let mut holdings = Holdings { warnings, ..Holdings::default() };
        for entry in whole.into_iter().flat_map(WalkDir::new) {
            let entry = entry?;
            if !entry.file_type().is_dir() {
                holdings.add(|| self.label(entry.path()), entry.metadata()?.len());
            }
        }
        for folder in others {
            for reply in content::find_replies(&folder, |text| names_subject(subject, text))? {
                holdings.add(|| format!("a reply in {}", self.label(&folder)), reply.end - reply.start);
            }
        }
        Ok(holdings)
    }

    fn erase(&self, subject: &Subject, erased: &mut dyn FnMut(u64)) -> anyhow::Result<()> {
        let found = self.find(subject)?;
        for folder in found.others {
            for reply in content::find_replies(&folder, |text| names_subject(subject, text))? {
                content::blank(&folder, reply)?;
                erased(1);
            }
        }
        for entry in found.whole.into_iter().flat_map(|path| WalkDir::new(path).contents_first(true)) {
            let entry = entry?;
            let removal = if entry.file_type().is_dir() {
                fs::remove_dir(entry.path())
            } else {
                fs::remove_file(entry.path()).map(|()| erased(1))
            };
            removal.with_context(|| format!("cannot remove {}", entry.path().display()))?;
        }
        Echoes::open(self.0).context("cannot open the table of results")?.forget(&subject.names)?;
        Ok(subject.names.iter().try_for_each(|name| tenants::forget(self.0, name))?)
    }
}

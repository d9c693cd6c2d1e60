//! What mcpops itself stored of a tenant, in whichever session it lies.

use std::fs;
use std::path::PathBuf;

use anyhow::Context as _;
use walkdir::WalkDir;

use super::{Holdings, Place, Subject};
use crate::store::launch::Attempt;
use crate::store::{StateDir, content};

pub struct OwnContent<'a>(pub &'a StateDir);

impl OwnContent<'_> {
    /// Folders and files.
    fn paths(&self, subject: &Subject) -> anyhow::Result<Vec<PathBuf>> {
        let mut paths = Vec::new();
        for dir in self.0.session_ids()?.iter().map(|id| self.0.session(id)) {
            let before = paths.len();
            paths.extend(
                subject.names.iter().map(|name| content::folder(&dir, Some(name))).filter(|folder| folder.exists()),
            );
            if paths.len() > before {
                // A brief quotes the session's calls, whichever tenant each was for.
                let briefs = content::folders(&dir)
                    .into_iter()
                    .filter(|folder| !paths.contains(folder))
                    .map(|folder| Attempt::in_folder(folder).brief());
                paths.extend(briefs.filter(|brief| brief.exists()).collect::<Vec<_>>());
            }
        }
        Ok(paths)
    }
}

impl Place for OwnContent<'_> {
    fn name(&self) -> String {
        "content stored by mcpops".to_owned()
    }

    fn scan(&self, subject: &Subject) -> anyhow::Result<Holdings> {
        let mut holdings = Holdings::default();
        for entry in self.paths(subject)?.into_iter().flat_map(WalkDir::new) {
            let entry = entry?;
            if !entry.file_type().is_dir() {
                let name = || entry.path().strip_prefix(self.0.path()).unwrap_or(entry.path()).display().to_string();
                holdings.add(name, entry.metadata()?.len());
            }
        }
        Ok(holdings)
    }

    fn erase(&self, subject: &Subject, erased: &mut dyn FnMut()) -> anyhow::Result<()> {
        for entry in self.paths(subject)?.into_iter().flat_map(|path| WalkDir::new(path).contents_first(true)) {
            let entry = entry?;
            let removal = if entry.file_type().is_dir() {
                fs::remove_dir(entry.path())
            } else {
                fs::remove_file(entry.path()).map(|()| erased())
            };
            removal.with_context(|| format!("cannot remove {}", entry.path().display()))?;
        }
        Ok(())
    }
}

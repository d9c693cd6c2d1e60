//! A host's config as it was read, and whether and how it can be written back.

use std::fs;
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context as _, ensure};
use rustix::fs::Access;

use super::syntax::{self, Node, Syntax};
use super::{Place, Rules, Server, server};
use crate::config::bounded;
use crate::store::files;
use crate::store::foreign::{self, Method};

const MAX_BYTES: u64 = 100 * bounded::MIB;
const BYTE_ORDER_MARK: char = '\u{feff}';
const CHANGED: &str = "another program has just changed it; try again";

#[derive(Debug)]
pub struct ConfigFile {
    pub place: Place,
    /// The path with its symbolic links resolved. This file is replaced, so the links stay.
    pub real_path: PathBuf,
    /// False for a file of hooks that is yet to be created.
    pub exists: bool,
    pub bytes: Vec<u8>,
    /// The host's allow and deny rules. The caller fills them in, since that needs the projects of every config.
    pub rules: Rules,
    /// The length of the byte-order mark, or 0.
    mark_length: usize,
    /// The text after the byte-order mark.
    text: String,
    root: Node,
}

impl ConfigFile {
    pub fn read(place: &Place) -> anyhow::Result<ConfigFile> {
        ConfigFile::read_as(place, place.host.syntax())
    }

    /// A host's file of hooks, which is empty if it does not exist.
    pub fn of_hooks(place: &Place) -> anyhow::Result<ConfigFile> {
        if !place.path.symlink_metadata().is_err_and(|error| error.kind() == ErrorKind::NotFound) {
            return ConfigFile::read_as(place, Syntax::Json);
        }
        let resolved = |above: &Path| Some(above.canonicalize().ok()?.join(place.path.strip_prefix(above).ok()?));
        let real_path = place.path.ancestors().find_map(resolved).context("no folder above it exists")?;
        Ok(ConfigFile { real_path, exists: false, ..ConfigFile::parse_as(place, Vec::new(), Syntax::Json)? })
    }

    fn read_as(place: &Place, syntax: Syntax) -> anyhow::Result<ConfigFile> {
        let real_path = place.path.canonicalize()?;
        // Opening a pipe would wait for ever.
        ensure!(real_path.metadata()?.is_file(), "it is not a regular file");
        let bytes = bounded::read(&real_path, MAX_BYTES)?;
        Ok(ConfigFile { real_path, ..ConfigFile::parse_as(place, bytes, syntax)? })
    }

    #[cfg(any(test, fuzzing))]
    pub fn parse(place: &Place, bytes: Vec<u8>) -> anyhow::Result<ConfigFile> {
        ConfigFile::parse_as(place, bytes, place.host.syntax())
    }

    fn parse_as(place: &Place, bytes: Vec<u8>, syntax: Syntax) -> anyhow::Result<ConfigFile> {
        let mut text = String::from_utf8(bytes.clone())
            .ok()
            .context("it is not valid UTF-8; save it as UTF-8, and run this again")?;
        let mark_length = if text.starts_with(BYTE_ORDER_MARK) { text.remove(0).len_utf8() } else { 0 };
        let root = syntax::parse(&text, syntax)?;
        let (place, real_path, rules) = (place.clone(), place.path.clone(), Rules::default());
        Ok(ConfigFile { place, real_path, exists: true, bytes, rules, mark_length, text, root })
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn servers(&self) -> Vec<Server<'_>> {
        server::servers(&self.root, self.place.host.server_tables())
    }

    /// The project folders that this file shows its host to be used in.
    pub fn projects(&self) -> Vec<PathBuf> {
        self.place.host.projects(&self.place.path, &self.root)
    }

    /// Whether git tracks the file. One inside a repository counts as tracked unless git says otherwise.
    pub fn is_tracked_by_git(&self) -> bool {
        if !self.exists || !self.folder().ancestors().any(|folder| folder.join(".git").exists()) {
            return false;
        }
        let mut git = Command::new("git");
        // A repository's own config could otherwise name a program to run.
        git.args(["-c", "core.fsmonitor=false", "--literal-pathspecs", "ls-files", "--error-unmatch", "--"]);
        git.arg(&self.real_path).current_dir(self.folder());
        git.env_remove("GIT_DIR").env_remove("GIT_WORK_TREE").env_remove("GIT_INDEX_FILE");
        let status = git.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).status();
        !status.is_ok_and(|status| status.code() == Some(1))
    }

    /// How the file would be written. The error says why it cannot be, and what to do.
    pub fn check_replaceable(&self) -> anyhow::Result<Method> {
        let is_writable = |path: &Path| rustix::fs::access(path, Access::WRITE_OK).is_ok();
        if !self.exists {
            let can_create = self.folder().ancestors().find(|above| above.exists()).is_some_and(is_writable);
            ensure!(can_create, "its folder is read-only; make it writable, or use `mcpops run`");
            return Ok(Method::Rename);
        }
        let (metadata, method) = (self.real_path.metadata()?, foreign::method(&self.real_path)?);
        let is_in_place = method == Method::InPlace;
        ensure!(
            !metadata.permissions().readonly()
                && is_writable(&self.real_path)
                && (is_in_place || is_writable(self.folder())),
            "it or its folder is read-only; make it writable, or edit whatever generates it"
        );
        ensure!(
            is_in_place || metadata.nlink() == 1,
            "it has a second hard link, which would keep the old text; use a symbolic link"
        );
        Ok(method)
    }

    pub fn replace(&self, text: &str) -> anyhow::Result<()> {
        if !self.exists {
            ensure!(files::create_once(&self.real_path, text.as_bytes())?, CHANGED);
            return Ok(());
        }
        foreign::replace(&self.real_path, &self.bytes, &self.with_mark(text))
    }

    /// Removes the file. One that is linked or mounted, which `install` never creates, is emptied instead.
    pub fn remove(&self) -> anyhow::Result<()> {
        if self.place.path.is_symlink() || foreign::method(&self.real_path)? == Method::InPlace {
            return self.replace("{}\n");
        }
        ensure!(bounded::read(&self.real_path, MAX_BYTES)? == self.bytes, CHANGED);
        Ok(fs::remove_file(&self.real_path)?)
    }

    /// The bytes of a new text, after this file's byte-order mark if it has one.
    pub fn with_mark(&self, text: &str) -> Vec<u8> {
        [&self.bytes[..self.mark_length], text.as_bytes()].concat()
    }

    pub fn folder(&self) -> &Path {
        self.real_path.parent().unwrap_or(&self.real_path)
    }
}

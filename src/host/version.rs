//! The version of an installed host, found without starting a session.

use std::ffi::OsStr;
use std::fmt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::interface::Host;
use crate::config::bounded::read_settings;
use crate::net::command;
use crate::wire::json::Json;

const TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version(pub [u64; 3]);

impl Version {
    pub(super) fn parse(word: &str) -> Option<Version> {
        let numbers = word.split(['-', '+']).next()?.split('.').map(|number| number.parse().ok());
        numbers.collect::<Option<Vec<u64>>>()?.try_into().ok().map(Version)
    }

    /// The version of the program that a command line names, if its package or its path gives it. Nothing is run.
    pub(super) fn of_word(host: &dyn Host, word: &OsStr) -> Option<Version> {
        let pinned = word.to_str().and_then(|word| word.strip_prefix(host.package()?)?.strip_prefix('@'));
        match pinned {
            Some(version) => Version::parse(version),
            None if word.as_encoded_bytes().contains(&b'/') => Version::from_files(host, Path::new(word)),
            None => Version::from_files(host, &on_path(word).next()?),
        }
    }

    /// The oldest version among these programs, since they all read the same settings. `None` if there is no program,
    /// or the version of any is unknown.
    pub(super) fn oldest(host: &dyn Host, programs: &[PathBuf]) -> Option<Version> {
        programs
            .iter()
            .map(|program| Version::from_files(host, program).or_else(|| Version::reported(program)))
            .min()?
    }

    fn from_files(host: &dyn Host, program: &Path) -> Option<Version> {
        let real = program.canonicalize().ok()?;
        let of_package = |folder: &Path| {
            let manifest = read_settings(&folder.join("package.json")).ok()?;
            let [name, version] = Json::parse(&manifest)?.pick(["name", "version"]);
            Version::parse(&version.filter(|_| name.and_then(|name| name.text()).as_deref() == host.package())?.text()?)
        };
        let names: Vec<&str> = real.iter().rev().take(3).map(|name| name.to_str().unwrap_or_default()).collect();
        real.ancestors().skip(1).take(2).find_map(of_package).or_else(|| match names[..] {
            // The layouts of Claude Code's own installer and of Homebrew.
            [version, "versions", folder] | [_, version, folder] if folder.starts_with(host.name()) => {
                Version::parse(version)
            }
            _ => None,
        })
    }

    fn reported(program: &Path) -> Option<Version> {
        let output = command::run(&[program.to_str()?.to_owned(), "--version".to_owned()], b"", TIMEOUT).ok()?;
        // A version manager may print its own version too, so the lowest is taken.
        output.stdout.split_whitespace().filter_map(Version::parse).min().filter(|_| output.status == 0)
    }
}

impl fmt::Display for Version {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [major, minor, patch] = self.0;
        write!(formatter, "{major}.{minor}.{patch}")
    }
}

/// Every file of this name in the `PATH`. A relative folder is skipped, since it may be a stranger's project.
pub(super) fn on_path(name: &OsStr) -> impl Iterator<Item = PathBuf> {
    let folders: Vec<PathBuf> = std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()).collect();
    folders.into_iter().map(move |folder| folder.join(name)).filter(|path| path.is_absolute() && path.is_file())
}

//! The places, other than its environment, from which an agent may set a variable: `.env` files, a host's settings,
//! its command line, and its scripts. They are only read, never run.

use std::collections::{BTreeSet, VecDeque};
use std::ffi::OsString;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;

use super::variable;
use crate::config::bounded::{self, MIB};
use crate::host;

/// Limits on following the names in a command and its scripts, so that a run starts at once.
const MAX_SCRIPTS: usize = 64;
const MAX_NAMES: usize = 500;

const SCRIPT_EXTENSIONS: [&str; 14] =
    ["py", "js", "mjs", "cjs", "ts", "mts", "sh", "bash", "rb", "go", "json", "toml", "yaml", "yml"];
/// What a module's name lacks to be a file's.
const MODULE_ENDINGS: [&str; 5] = [".py", "/__init__.py", "/__main__.py", ".js", ".ts"];
const HOST_FILES: [&str; 3] = [".env", "settings.json", "settings.local.json"];

/// A Python import, or a word that looks like a relative path or a file's name.
static REFERENCE: LazyLock<Regex> = LazyLock::new(|| {
    let extensions = SCRIPT_EXTENSIONS.join("|");
    let files = format!(r"\.\.?/[\w./-]+|[\w./-]*\.(?:env[\w.-]*|{extensions})\b");
    Regex::new(&format!(r"(?-u)\b(?:import|from) +\.?(\w[\w.]*)|{files}")).expect("it is valid")
});

pub struct File {
    /// Its path, or words that say what it is.
    pub name: String,
    pub text: String,
    /// Whether it is a `.env` file in the working folder or beside a script.
    pub is_projects_env: bool,
}

#[derive(Default)]
pub struct AgentFiles {
    /// The known host that the command starts.
    pub host: Option<&'static str>,
    pub files: Vec<File>,
    /// A `.env` file whose content is unknown. A password manager may serve one through a pipe, which reading would
    /// use up.
    pub unread: Option<PathBuf>,
    seen: BTreeSet<PathBuf>,
}

impl AgentFiles {
    pub fn of(command: &[OsString]) -> AgentFiles {
        let known = host::of_command(command);
        let mut found = AgentFiles { host: known.map(|host| host.name()), ..AgentFiles::default() };
        let words: Vec<_> = command.iter().map(|word| word.to_string_lossy()).collect();
        let line = words.join(" ");
        let work = std::env::current_dir().unwrap_or_default();
        let mut folders = vec![work.clone()];
        match known {
            // A host's arguments hold a prompt, so only whole ones are taken for files.
            Some(_) => {
                words.iter().for_each(|word| found.read_named(&work.join(word.rsplit('=').next().unwrap_or(""))))
            }
            None => found.follow(words.iter().map(|word| &**word).chain(words_in(&line)), &mut folders),
        }
        found.files.push(File { name: "the command".to_owned(), text: line, is_projects_env: false });

        for folder in &folders {
            found.read_env_files(folder, known.is_none());
        }
        let home = variable("HOME").map(PathBuf::from);
        let around: BTreeSet<&Path> =
            folders.iter().flat_map(|folder| folder.ancestors()).chain(home.as_deref()).collect();
        for folder in &around {
            found.read_env_files(folder, false);
        }
        if let Some(host) = known {
            let moved = host.home_variable().and_then(variable).map(PathBuf::from);
            let own = around.into_iter().chain(moved.as_deref()).map(|above| above.join(format!(".{}", host.name())));
            for folder in own.chain(moved.clone()) {
                HOST_FILES.iter().for_each(|name| found.read_named(&folder.join(name)));
            }
        }
        found
    }

    pub fn any_has(&self, text: &str) -> bool {
        self.files.iter().any(|file| file.text.contains(text))
    }

    /// Reads the scripts that the command names, and those that they name in turn. Adds their folders to `folders`,
    /// whose first is the working folder.
    fn follow<'a>(&mut self, words: impl Iterator<Item = &'a str>, folders: &mut Vec<PathBuf>) {
        let mut names = VecDeque::new();
        for word in words.filter(|word| !word.is_empty()) {
            let is_package_manager = ["npm", "pnpm", "yarn", "bun"].contains(&word);
            names.push_back((None, if is_package_manager { "package.json" } else { word }.to_owned()));
        }
        for _ in 0..MAX_NAMES {
            let Some((beside, name)) = names.pop_front().filter(|_| self.files.len() < MAX_SCRIPTS) else { return };
            // The command may change to any folder that it names.
            let starts: Vec<PathBuf> = match &beside {
                Some(folder) => vec![PathBuf::clone(folder), folders[0].clone()],
                None => folders.clone(),
            };
            let module = if name.contains('/') { name.clone() } else { name.replace('.', "/") };
            let spellings = MODULE_ENDINGS.map(|ending| format!("{module}{ending}"));
            let paths = starts.iter().flat_map(|start| spellings.iter().chain([&name]).map(|name| start.join(name)));
            for path in paths.filter_map(|path| path.canonicalize().ok()) {
                let before = self.files.len();
                self.read_named(&path);
                let folder = match (self.files.get(before), path.parent()) {
                    (Some(script), Some(folder)) => {
                        names.extend(references(&script.text).map(|name| (Some(folder.to_owned()), name)));
                        folder.to_owned()
                    }
                    _ if beside.is_none() && path.is_dir() => path,
                    _ => continue,
                };
                if !folders.contains(&folder) {
                    folders.push(folder);
                }
            }
        }
    }

    fn read_env_files(&mut self, folder: &Path, is_project: bool) {
        let entries = std::fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
        for path in entries.filter(|path| is_env_file(path)).collect::<BTreeSet<_>>() {
            self.read_named(&path);
            if is_project && path.ends_with(".env") {
                let name = path.canonicalize().unwrap_or(path).display().to_string();
                self.files.iter_mut().for_each(|file| file.is_projects_env |= file.name == name);
            }
        }
    }

    /// Reads a file once, if it is a `.env` file, a script or a file of settings.
    fn read_named(&mut self, named: &Path) {
        let Some(path) = named.canonicalize().ok().filter(|path| !path.is_dir()) else { return };
        let is_env = is_env_file(named);
        if !(is_env || path.is_file() && is_script(&path)) || !self.seen.insert(path.clone()) {
            return;
        }
        match path.is_file().then(|| bounded::read(&path, MIB)) {
            Some(Ok(bytes)) => {
                let (name, text) = (path.display().to_string(), crate::wire::encoding::decode(&bytes));
                self.files.push(File { name, text, is_projects_env: false });
            }
            // The agent cannot read it either.
            Some(Err(error)) if error.kind() == std::io::ErrorKind::PermissionDenied => {}
            _ if is_env && path != Path::new("/dev/null") => self.unread = Some(path),
            _ => {}
        }
    }
}

/// The words inside a command line, such as those of a script given to `sh -c`.
fn words_in(line: &str) -> impl Iterator<Item = &str> {
    line.split(|c: char| c.is_whitespace() || "\"'`;&|()<>=,:".contains(c))
}

fn references(script: &str) -> impl Iterator<Item = String> {
    let name = |found: regex::Captures<'_>| Some(found.get(1).or(found.get(0))?.as_str().to_owned());
    REFERENCE.captures_iter(script).filter_map(name).take(MAX_NAMES).collect::<BTreeSet<_>>().into_iter()
}

fn is_env_file(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let is_sample =
        ["example", "sample", "template", "dist"].iter().any(|word| name.split('.').any(|part| part == *word));
    (name.starts_with(".env") || name.ends_with(".env") || name == ".flaskenv") && !is_sample
}

fn is_script(path: &Path) -> bool {
    let mut start = [0; 2];
    path.extension().is_some_and(|extension| SCRIPT_EXTENSIONS.iter().any(|known| extension == *known))
        || std::fs::File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok() && start == *b"#!"
}

//! A temporary machine for one test: its own HOME, state, config and working directory, and a cleared environment.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::{LazyLock, Mutex};

use chrono::Timelike;
use serde_json::Value;
use tempfile::TempDir;
use tokio::net::TcpSocket;

use super::{Output, output, wait_for};

pub const MCPOPS: &str = env!("CARGO_BIN_EXE_mcpops");

/// A time zone in which midnight is an hour or more away, so that no day, week or month ends during a test.
static ZONE: LazyLock<&str> =
    LazyLock::new(|| if matches!(chrono::Utc::now().hour(), 23 | 0) { "XXX+2" } else { "UTC" });

pub struct Sandbox {
    root: PathBuf,
    variables: Mutex<BTreeMap<String, OsString>>,
    _directory: TempDir,
    /// Bound but not listening. It is every provider's address until a test starts a model API, so that no meter can
    /// fall back to a real one.
    _no_provider: TcpSocket,
}

impl Sandbox {
    pub fn new() -> Sandbox {
        let directory = TempDir::with_prefix("mcpops-test-").unwrap();
        let root = directory.path().canonicalize().unwrap();
        let no_provider = TcpSocket::new_v4().unwrap();
        no_provider.bind(([127, 0, 0, 1], 0).into()).unwrap();
        let nowhere = format!("http://{}", no_provider.local_addr().unwrap());
        let sandbox = Sandbox { root, variables: Mutex::default(), _directory: directory, _no_provider: no_provider };
        for (name, path) in [("HOME", sandbox.home()), ("TMPDIR", sandbox.tmp()), ("PWD", sandbox.work())] {
            fs::create_dir(&path).unwrap();
            sandbox.set_env(name, path);
        }
        for name in ["ANTHROPIC_BASE_URL", "OPENAI_BASE_URL", "GOOGLE_GEMINI_BASE_URL"] {
            sandbox.set_env(name, &nowhere);
        }
        sandbox.set_env("PATH", "/usr/bin:/bin");
        sandbox.set_env("TZ", *ZONE);
        sandbox.set_env("LANG", "C.UTF-8");
        sandbox.set_env("ANTHROPIC_API_KEY", "dummy");
        sandbox
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn home(&self) -> PathBuf {
        self.root.join("home")
    }

    /// The default state directory under [`Sandbox::home`].
    pub fn state(&self) -> PathBuf {
        self.home().join(".local/state/mcpops")
    }

    /// Where commands start.
    pub fn work(&self) -> PathBuf {
        self.root.join("work")
    }

    pub fn tmp(&self) -> PathBuf {
        self.root.join("tmp")
    }

    /// Applies to the commands made from now on.
    pub fn set_env(&self, name: &str, value: impl AsRef<OsStr>) {
        self.variables.lock().unwrap().insert(name.to_owned(), value.as_ref().to_owned());
    }

    pub fn unset_env(&self, name: &str) {
        self.variables.lock().unwrap().remove(name);
    }

    /// Writes a file and its parents. A relative path starts at [`Sandbox::root`].
    pub fn write(&self, path: impl AsRef<Path>, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.root.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, contents).unwrap();
        path
    }

    /// Writes the default config file.
    pub fn config(&self, text: &str) -> PathBuf {
        self.write("home/.config/mcpops/config.toml", text)
    }

    /// Any program, in this sandbox, with nothing on its stdin.
    pub fn program(&self, argv: &[impl AsRef<OsStr>]) -> Command {
        let mut command = Command::new(&argv[0]);
        command.args(&argv[1..]).current_dir(self.work()).stdin(Stdio::null());
        command.env_clear().envs(&*self.variables.lock().unwrap());
        command
    }

    /// `mcpops ARGS`.
    pub fn command(&self, args: &[&str]) -> Command {
        self.program(&[&[MCPOPS], args].concat())
    }

    /// `mcpops ARGS -- CHILD`, for `run` and `wrap`.
    pub fn around(&self, args: &[&str], child: &[impl AsRef<OsStr>]) -> Command {
        let mut command = self.command(args);
        command.arg("--").args(child);
        command
    }

    /// Runs `mcpops ARGS` to its end.
    #[track_caller]
    pub fn run(&self, args: &[&str]) -> Output {
        output(&mut self.command(args))
    }

    /// What `mcpops ARGS --json` prints. It must succeed.
    #[track_caller]
    pub fn json(&self, args: &[&str]) -> Value {
        let output = self.run(&[args, &["--json"]].concat()).success();
        serde_json::from_str(&output.stdout).unwrap_or_else(|error| panic!("{error}: {output:#?}"))
    }

    /// The rows of `sessions --all --json`.
    #[track_caller]
    pub fn sessions(&self) -> Vec<Value> {
        serde_json::from_value(self.json(&["sessions", "--all"])).unwrap()
    }

    /// A session's row, as soon as it has one.
    #[track_caller]
    pub fn session(&self, id: &str) -> Value {
        self.session_when(id, "to appear", |_| true)
    }

    /// A session's row, as soon as it meets the condition.
    #[track_caller]
    pub fn session_when(&self, id: &str, what: &str, condition: impl Fn(&Value) -> bool) -> Value {
        let find = || self.sessions().into_iter().find(|row| row["id"] == id && condition(row));
        wait_for(&format!("session {id} {what}"), find)
    }
}

//! How a supervised agent was started, kept so that it can be retried or run again after its supervisor has gone.
//!
//! A command line often holds the task, so this is content: a purge erases it.

use std::io;
use std::path::PathBuf;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::{SessionDir, content, files};
use crate::domain::id::{TenantId, WriterId};

/// The file, beside a brief, that holds a command's own instructions and then that brief.
pub const JOINED_BRIEF: &str = "joined-brief.txt";

/// Variables that describe one shell, terminal, login or start of a service, and that no agent depends on. A name that
/// ends in `*` stands for all that start with it.
const INCIDENTAL_VARIABLES: [&str; 26] = [
    "_",
    "COLORTERM",
    "COLUMNS",
    "INVOCATION_ID",
    "JOURNAL_STREAM",
    "LINES",
    "LS_COLORS",
    "MANAGERPID",
    "MCPOPS_*",
    "MEMORY_PRESSURE_*",
    "OLDPWD",
    "PWD",
    "SHLVL",
    "SSH_CLIENT",
    "SSH_CONNECTION",
    "SSH_TTY",
    "STY",
    "SUDO_*",
    "SYSTEMD_EXEC_PID",
    "TERM",
    "TERM_PROGRAM*",
    "TMUX",
    "TMUX_PANE",
    "TRIGGER_TIMER_*",
    "TRIGGER_UNIT",
    "XDG_SESSION_*",
];

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Launch {
    /// The agent's command, with secrets masked.
    pub command: Vec<String>,
    pub done_when: Option<String>,
    /// False when masking or decoding changed the command, so that it cannot be run from here.
    pub is_exact: bool,
    /// The names of its environment variables, without their values.
    pub variables: Vec<String>,
    pub stdin: Stdin,
    #[serde(default)]
    pub no_hooks: bool,
    /// The options of `run` that set its profile, limits and meter. Absent in a retry's launch, and in an old one.
    #[serde(default)]
    pub options: Option<Vec<String>>,
    /// When it started, by the clock that stamps files, which lags the wall clock.
    pub at: SystemTime,
}

impl Launch {
    /// The variables that the agent had, and that this process lacks.
    pub fn missing_variables(&self) -> Vec<&str> {
        let is_incidental = |name: &str| {
            let matches =
                |known: &&str| known.strip_suffix('*').map_or(*known == name, |start| name.starts_with(start));
            INCIDENTAL_VARIABLES.iter().any(matches)
        };
        let names = self.variables.iter().map(String::as_str);
        names.filter(|name| std::env::var_os(name).is_none() && !is_incidental(name)).collect()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stdin {
    Empty,
    Terminal,
    /// A pipe on which nothing has been seen so far.
    Idle,
    /// A file or a pipe, which may have carried the task.
    Data,
}

/// The files of one attempt.
pub struct Attempt(PathBuf);

impl Attempt {
    pub fn of(dir: &SessionDir, tenant: Option<&TenantId>) -> Attempt {
        Attempt(content::folder(dir, tenant))
    }

    pub fn in_folder(content_folder: PathBuf) -> Attempt {
        Attempt(content_folder)
    }

    fn launch(&self) -> PathBuf {
        self.0.join("launch.json")
    }

    /// The brief that this attempt got about the attempt before it.
    pub fn brief(&self) -> PathBuf {
        self.0.join("brief.txt")
    }

    /// The brief for a successor that the operator starts.
    pub fn hand_over_brief(&self) -> PathBuf {
        self.0.join("hand-over.txt")
    }

    /// Every file that may hold a brief.
    pub fn briefs(&self) -> [PathBuf; 3] {
        [self.brief(), self.hand_over_brief(), self.0.join(JOINED_BRIEF)]
    }

    /// An operator's instructions for the retry.
    pub fn instructions(&self, sender: WriterId) -> PathBuf {
        self.0.join(format!("instructions-{}.txt", sender.0))
    }

    /// The task that the retry reads on stdin. The file is deleted once it is open.
    pub fn task(&self, sender: WriterId) -> PathBuf {
        self.0.join(format!("task-{}.txt", sender.0))
    }

    /// The output of its retry, when that runs detached.
    pub fn retry_log(&self) -> PathBuf {
        self.0.join("retry.log")
    }

    /// The output of the command that started it again.
    pub fn rerun_log(&self) -> PathBuf {
        self.0.join("rerun.log")
    }

    pub fn save(&self, launch: &Launch) -> io::Result<()> {
        files::replace(&self.launch(), &serde_json::to_vec_pretty(launch)?)
    }

    pub fn load(&self) -> io::Result<Launch> {
        files::read_json(&self.launch())
    }
}

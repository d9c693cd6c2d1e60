//! What a process is for, judged by its name.

use std::sync::LazyLock;

use super::{Process, arguments};
use crate::domain::id::Name;

/// The hidden subcommand that sends pages.
pub const PAGE_SENDER: &str = "send-pages";
/// The arguments of the hourly pass of retention.
pub const PRUNER: [&str; 2] = ["prune", "--automatic"];

/// Shells and launchers. They start another program, so they are never the agent.
const LAUNCHERS: &[&str] = &[
    "sh", "bash", "dash", "zsh", "fish", "ash", "ksh", "csh", "tcsh", "nu", "env", "sudo", "doas", "su", "nice",
    "nohup", "setsid", "stdbuf", "timeout", "time", "xargs", "flock", "npm", "npx", "pnpm", "yarn", "bunx", "uv",
    "uvx", "pipx", "mise", "direnv",
];

const MULTIPLEXERS: &[&str] = &["tmux", "screen", "SCREEN", "zellij", "abduco", "dtach", "mosh-server"];

const EDITORS: &[&str] = &[
    "code",
    "code-insiders",
    "codium",
    "Code",
    "cursor",
    "Cursor",
    "windsurf",
    "zed",
    "zed-editor",
    "vim",
    "nvim",
    "emacs",
    "hx",
    "idea",
];

const DESKTOP_APPS: &[&str] = &["Claude", "claude-desktop", "Codex", "ChatGPT", "electron", "Electron"];

/// Programs that can run as a server, with a subcommand such as `app-server`, which sessions then share.
const SHARED_SERVERS: &[&str] = &["codex"];

/// Services and terminals. They serve many unrelated programs, so having one as an ancestor says nothing about a
/// session.
const SERVICES: &[&str] = &[
    "init",
    "systemd",
    "launchd",
    "sshd",
    "sshd-session",
    "login",
    "cron",
    "crond",
    "tini",
    "docker-init",
    "dumb-init",
    "containerd-shim",
    "supervisord",
    "gnome-terminal-",
    "konsole",
    "kitty",
    "alacritty",
    "wezterm-gui",
    "ghostty",
];

impl Process {
    /// The process's name, without the title that some programs add, as in `npm exec server` and `tmux: server`.
    fn program(&self) -> &str {
        self.name.trim_start_matches('-').split([' ', ':']).next().unwrap_or_default()
    }

    /// Whether it is mcpops, under the usual name or the name of this copy.
    pub fn is_mcpops(&self) -> bool {
        static OUR_NAME: LazyLock<Option<Name>> =
            LazyLock::new(|| super::inspect(std::process::id()).map(|us| us.name));
        self.name.starts_with("mcpops") || OUR_NAME.as_ref() == Some(&self.name)
    }

    /// Whether it is the page sender or the pruner, which belong to no session. The sender must outlive the kill that
    /// it reports.
    pub fn is_sender_or_pruner(&self) -> bool {
        self.is_mcpops() && {
            let words = arguments(self.id.pid);
            words.get(1).is_some_and(|command| command == PAGE_SENDER) || words.get(1..3).is_some_and(|it| it == PRUNER)
        }
    }

    /// Why it must never be signalled, even inside a tree that is being killed.
    pub fn protection(&self) -> Option<&'static str> {
        let program = self.program();
        if MULTIPLEXERS.contains(&program) {
            Some("a terminal multiplexer")
        } else if EDITORS.contains(&program) {
            Some("an editor")
        } else if self.is_shared_daemon() {
            Some("a daemon that other sessions share")
        } else {
            None
        }
    }

    /// Why it must not be ended as the host of a session. This protects more processes than [`Process::protection`].
    pub fn protection_as_host(&self) -> Option<&'static str> {
        let (program, words) = (self.program(), arguments(self.id.pid));
        // Editors run their extensions in helpers that go by the name of their runtime.
        let is_helper = words.iter().any(|word| word.starts_with("--type=") || word.ends_with("bootstrap-fork"));
        if is_launcher(program) {
            Some("a shell or a launcher")
        } else if SERVICES.contains(&program) || self.id.pid == 1 {
            Some("a service or a terminal")
        } else if DESKTOP_APPS.contains(&program) || is_helper {
            Some("an editor or a desktop application")
        } else if self.serves_many() {
            Some("a daemon that other sessions share")
        } else {
            self.protection()
        }
    }

    /// Whether it is a host that runs as a server, and so may hold several conversations.
    pub fn serves_many(&self) -> bool {
        self.may_be_server() && arguments(self.id.pid).iter().any(|word| word.ends_with("-server"))
    }

    /// Whether it is a host's daemon, which any terminal of its user may connect to.
    pub fn is_shared_daemon(&self) -> bool {
        self.may_be_server() && self.is_daemon()
    }

    fn may_be_server(&self) -> bool {
        SHARED_SERVERS.iter().any(|name| self.program().starts_with(name))
    }

    /// Whether it is an `app-server` that listens on a socket. One with no address serves only its parent.
    fn is_daemon(&self) -> bool {
        let words = arguments(self.id.pid);
        let has = |wanted: &str| words.iter().any(|word| word.starts_with(wanted));
        has("app-server") && (has("unix:") || has("--listen=unix:") || has("daemon"))
    }
}

pub fn is_launcher(program: &str) -> bool {
    LAUNCHERS.contains(&program)
}

/// The nearest ancestor that is no shell or launcher. Under a terminal or a service, the outermost shell.
pub fn host_among(ancestors: impl Iterator<Item = Process>) -> Option<Process> {
    let mut outermost_launcher = None;
    for process in ancestors {
        let program = process.program();
        if SERVICES.contains(&program) || MULTIPLEXERS.contains(&program) {
            break;
        }
        if !is_launcher(program) {
            return Some(process);
        }
        outermost_launcher = Some(process);
    }
    outermost_launcher
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::id::ProcessId;

    fn host(names: &[&str]) -> Option<String> {
        let process = |name: &&str| Process {
            id: ProcessId { pid: 9, started: 0 },
            parent: 0,
            group: 0,
            name: (*name).into(),
            is_stopped: false,
        };
        host_among(names.iter().map(process)).map(|host| host.name.into())
    }

    #[test]
    fn the_host_is_the_first_real_program() {
        assert_eq!(host(&["sh", "npm exec server", "python3", "bash"]).as_deref(), Some("python3"));
        assert_eq!(host(&["sh", "-zsh", "tmux: server", "init"]).as_deref(), Some("-zsh"));
        assert_eq!(host(&["systemd"]), None);
    }
}

//! The commands in a page. They name a run by its id, which stays right when the session is renamed.

use super::agent::State;
use crate::domain::event::detection::{Kind, Severity};
use crate::domain::id::RunId;
use crate::domain::view::paging::Notice;
use crate::store::{Context, Locations, incidents};

pub struct Commands<'a> {
    pub context: &'a Context,
    pub notice: &'a Notice,
}

impl Commands<'_> {
    /// The one command that fits best.
    pub fn next(&self, state: Option<State>) -> String {
        let notice = self.notice;
        let show = || self.of(&["incidents", "show"], Some(&notice.id));
        let Some(run) = notice.run_id.as_ref().map(RunId::as_str) else { return show() };
        match state {
            _ if notice.is_shared || notice.severity < Severity::Critical => show(),
            // The run that failed is over, even if another of its job goes on.
            _ if notice.category == Kind::JobFailed.as_str() => show(),
            Some(State::Running | State::Held) if notice.category == Kind::Review.as_str() => {
                self.of(&["review"], None)
            }
            Some(State::Running | State::Unknown | State::Refused) => self.of(&["kill"], Some(run)),
            _ if incidents::is_about_tenants(&notice.category) => self.of(&["writes"], Some(&notice.id)),
            _ => show(),
        }
    }

    /// `mcpops WORDS NAME`, quoted for a shell, with what it takes to reach this machine's state.
    pub fn of(&self, words: &[&str], name: Option<&str>) -> String {
        let (context, usual) = (self.context, Locations::default());
        let mut line: Vec<String> = ["mcpops"].iter().chain(words).map(|word| (*word).to_owned()).collect();
        if context.config.fleet.is_some() {
            line.extend(name.map(|name| format!("{}/{name}", self.notice.machine)));
            line.push("--fleet".to_owned());
            return shell_words::join(line);
        }
        line.extend(name.map(str::to_owned));
        if !usual.state().is_ok_and(|state| state.path() == context.state.path()) {
            line.extend(["--state-dir".to_owned(), context.state.path().display().to_string()]);
        }
        if let Some(config) = context.config_file().filter(|path| usual.config_path().as_deref() != Some(*path)) {
            line.extend(["--config".to_owned(), config.display().to_string()]);
        }
        shell_words::join(line)
    }

    /// The advice, with the run's id in its commands in place of the session's.
    pub fn with_run_ids(&self, advice: &str) -> String {
        let (Some(session), Some(run)) = (&self.notice.session, &self.notice.run_id) else { return advice.to_owned() };
        let name = match self.context.config.fleet {
            Some(_) => format!("{}/{run} --fleet", self.notice.machine),
            None => run.to_string(),
        };
        let in_commands = |advice: String, verb: &&str| {
            let with = |advice: String, end| {
                advice.replace(&format!("`mcpops {verb} {session}{end}"), &format!("`mcpops {verb} {name}{end}"))
            };
            ["`", " --"].into_iter().fold(advice, with)
        };
        ["recover", "release", "extend", "review", "writes", "kill", "show", "rerun"]
            .iter()
            .fold(advice.to_owned(), in_commands)
    }
}

//! Puts a tap before each stdio server of a config, or takes it away.
//!
//! The server's own command moves into the arguments spelled as it was, so the config is its own record of how to
//! undo the edit.

use anyhow::{Context as _, ensure};

use super::edit::Edit;
use super::{ConfigFile, Environment, Launch, Server, hooks, server, splice, syntax};
use crate::host::interface::Forwarding;
use crate::host::{HOSTS, Host};
use crate::store::{Context, Locations, StateDir};

/// How hosts are to start mcpops.
#[derive(Debug, Default)]
pub struct Tap {
    pub binary: String,
    /// Flags and their values.
    pub options: Vec<(&'static str, String)>,
    /// The variables that a tap needs, of those that its host passes on only when asked.
    pub forwarded: Vec<&'static str>,
    pub environment: Environment,
}

impl Tap {
    /// How hosts are to start this mcpops. Hosts pass on few variables, so it gets a flag for each location that is not the
    /// default.
    pub fn of(context: &Context) -> anyhow::Result<Tap> {
        let defaults = Locations::default();
        let (default_state, default_config) = (defaults.state().ok(), defaults.config_path());
        let (mut options, mut locations) = (Vec::new(), Vec::new());
        for (flag, path, default) in [
            ("--state-dir", Some(context.state.path()), default_state.as_ref().map(StateDir::path)),
            ("--config", context.config_path().or(default_config.as_deref()), default_config.as_deref()),
        ] {
            let Some(path) = path else { continue };
            let text = path.to_str().with_context(|| format!("the path for {flag} is not UTF-8"));
            if Some(path) == default {
                locations.extend(text.map(|text| (flag, text.to_owned())));
            } else {
                let option = (flag, text?.to_owned());
                locations.push(option.clone());
                options.push(option);
            }
        }
        Tap::this_binary(options, Environment::of_this_process(locations))
    }

    /// The shell command that starts this mcpops as a hook of the host.
    pub fn hook_command(&self, host: &dyn Host) -> String {
        hooks::command(&self.binary, host.name(), &self.options)
    }

    fn this_binary(options: Vec<(&'static str, String)>, environment: Environment) -> anyhow::Result<Tap> {
        let real = std::env::current_exe().and_then(|path| path.canonicalize()).context("cannot find this program")?;
        // A link on the PATH outlives an upgrade, and the versioned file behind it does not.
        let path = std::env::var_os("PATH").unwrap_or_default();
        let mut links = std::env::split_paths(&path).map(|folder| folder.join("mcpops"));
        let link = links.find(|link| link.is_absolute() && link.canonicalize().is_ok_and(|target| target == real));
        let binary =
            link.as_ref().unwrap_or(&real).to_str().context("the path of this program is not UTF-8; move it")?;
        let needed = HOSTS.iter().filter_map(|host| host.forwarding()).filter(|forwarding| (forwarding.is_needed)());
        let forwarded = needed.map(|forwarding| forwarding.variable).collect();
        Ok(Tap { binary: binary.to_owned(), options, forwarded, environment })
    }
}

#[derive(Debug)]
pub struct Change {
    pub before: Launch,
    pub after: Launch,
    /// The variable that is added to the server's list of forwarded variables, or removed from it.
    pub forwarding: Option<Forwarding>,
    /// Why `install` removes this tap.
    pub reason: Option<String>,
}

#[derive(Debug)]
pub enum Verdict {
    Changed(Change),
    /// It is already as wanted.
    Unchanged,
    /// It cannot be changed. The text says why, and what to do.
    LeftAlone(String),
}

#[derive(Debug)]
pub struct Rewrite {
    pub text: String,
    /// Each server's label, and what becomes of it.
    pub verdicts: Vec<(String, Verdict)>,
}

impl Rewrite {
    pub fn changes(&self) -> impl Iterator<Item = (&str, &Change)> {
        self.verdicts.iter().filter_map(|(label, verdict)| match verdict {
            Verdict::Changed(change) => Some((label.as_str(), change)),
            _ => None,
        })
    }
}

pub fn wrap(file: &ConfigFile, tap: &Tap) -> anyhow::Result<Rewrite> {
    rewrite(file, |server, edit| {
        let before = edit.words.clone();
        if let Some((start, bypass)) = before.server_start().zip(file.rules.bypassed_by(server, &before)) {
            file.rules.check_unwrapping(server, &before)?;
            edit.unwrap(start, file.place.host.forwarding());
            edit.reason = Some(bypass.description);
            return Ok(());
        }
        let needed = tap.environment.options(server, file.place.host);
        if before.is_tapped() {
            edit.update(tap, &needed);
        } else {
            server.obstacle(&before).map_or(Ok(()), Err)?;
            edit.wrap(server.name, tap, &needed);
        }
        if edit.words != before {
            file.rules.check_change(server, &before, &edit.words)?;
        }
        let forwarding = file.place.host.forwarding().filter(|it| tap.forwarded.contains(&it.variable));
        if let Some(forwarding) = forwarding.filter(|_| edit.words.server_start().is_some()) {
            edit.forward(forwarding);
        }
        Ok(())
    })
}

pub fn unwrap(file: &ConfigFile) -> anyhow::Result<Rewrite> {
    let mut rewrite = rewrite(file, |server, edit| match edit.words.server_start() {
        Some(start) => {
            file.rules.check_unwrapping(server, &edit.words)?;
            edit.unwrap(start, file.place.host.forwarding());
            Ok(())
        }
        None if edit.words.is_tapped() => Err("it was wrapped by hand; unwrap it the same way".into()),
        None => Ok(()),
    })?;
    // A server with no command line has no tap to take away.
    for (server, (_, verdict)) in file.servers().iter().zip(&mut rewrite.verdicts) {
        if server.launch().is_err() {
            *verdict = Verdict::Unchanged;
        }
    }
    Ok(rewrite)
}

fn rewrite(
    file: &ConfigFile,
    change: impl Fn(&Server<'_>, &mut Edit<'_>) -> Result<(), String>,
) -> anyhow::Result<Rewrite> {
    let (mut splices, mut verdicts, mut expected) = (Vec::new(), Vec::new(), Vec::new());
    for server in file.servers() {
        let edit = Edit::of(file.text(), &server)
            .map_err(String::from)
            .and_then(|mut edit| change(&server, &mut edit).map(|()| edit));
        expected.push(edit.as_ref().map(|edit| edit.words.clone()).or_else(|_| server.launch()));
        let verdict = match (edit, server.launch()) {
            (Err(reason), _) => Verdict::LeftAlone(reason),
            (_, Err(reason)) => Verdict::LeftAlone(reason.into()),
            (Ok(edit), _) if edit.splices.is_empty() => Verdict::Unchanged,
            (Ok(edit), Ok(before)) => {
                let Edit { words: after, forwarding, reason, splices: its_own, .. } = edit;
                splices.extend(its_own);
                Verdict::Changed(Change { before, after, forwarding, reason })
            }
        };
        verdicts.push((server.label(), verdict));
    }
    let text = splice::apply(file.text(), splices);
    if text != file.text() {
        let host = file.place.host;
        let reads_as_meant = syntax::parse(&text, host.syntax())
            .is_ok_and(|root| server::servers(&root, host.server_tables()).iter().map(Server::launch).eq(expected));
        ensure!(reads_as_meant, "its layout is one that mcpops cannot edit safely; edit it by hand");
    }
    Ok(Rewrite { text, verdicts })
}

//! A host's rules that allow or deny a server by its command. A tap changes the command, so it could make the host
//! load a denied server, or block an allowed one.

use std::path::{Path, PathBuf};

use super::policy::{Decision, Policy};
use super::{Launch, Place, Server};

const EDIT_BOTH: &str = "to change it, edit the command and the rule by hand";

/// The rules that apply to the servers of one config.
#[derive(Debug, Default)]
pub struct Rules {
    /// One policy for each folder that the host starts in. A change must be safe under all of them.
    policies: Vec<Policy>,
}

/// A rule whose decision a tap has changed.
pub struct Bypass {
    pub description: String,
    /// False while another rule blocks the server either way.
    pub changes_outcome: bool,
}

impl Rules {
    /// Reads the rules for one config. `projects` are the folders that hosts are known to start in.
    pub fn read(place: &Place, projects: &[PathBuf]) -> Rules {
        Rules { policies: place.host.policies(&place.path, projects) }
    }

    /// Fails if the host would decide differently about the new command. The error names the rule, and what to do.
    pub(super) fn check_change(&self, server: &Server<'_>, before: &Launch, after: &Launch) -> Result<(), String> {
        for policy in self.policies_of(server) {
            if let Some(cause) = &policy.unreadable {
                return Err(format!("{cause}, so its rules for commands are unknown; correct that file"));
            }
            let Some(rule) = policy.deciding_rule(server.name, before, after) else { continue };
            let source = &rule.source;
            return Err(match policy.decide(server.name, before) {
                _ if !rule.matches(server.name, before) => {
                    format!("{source} matches the command that it would get; {EDIT_BOTH}")
                }
                Decision::DeniedByCommand => {
                    format!("{source} denies its command, and would not match a new one; remove the server or the rule")
                }
                _ => format!("{source} allows its command, and would not match a new one; {EDIT_BOTH}"),
            });
        }
        Ok(())
    }

    /// Fails if a rule denies the tap's own command, so that the server would load once the tap is gone.
    pub(super) fn check_unwrapping(&self, server: &Server<'_>, tapped: &Launch) -> Result<(), String> {
        let Some(bare) = tapped.without_tap() else { return Ok(()) };
        let would_load = |policy: &&Policy| policy.decide(server.name, &bare) == Decision::Loads;
        let mut denials = self.policies_of(server).filter(would_load).flat_map(|policy| &policy.denied);
        denials.find(|rule| rule.matches(server.name, tapped)).map_or(Ok(()), |rule| {
            Err(format!("{} denies it with its tap, and would not match without; {EDIT_BOTH}", rule.source))
        })
    }

    /// The rule that this tap keeps from matching. There is none where a rule names the tap's own command, since
    /// whoever wrote that rule meant the tap to be there.
    pub fn bypassed_by(&self, server: &Server<'_>, tapped: &Launch) -> Option<Bypass> {
        let (name, bare) = (server.name, tapped.without_tap()?);
        let bypass = |policy: &Policy| {
            let mut rules = policy.denied.iter().chain(policy.allowed.iter().flatten());
            if rules.any(|rule| rule.command.is_some() && rule.matches(name, tapped)) {
                return None;
            }
            let source = &policy.deciding_rule(name, &bare, tapped)?.source;
            let decisions = [&bare, tapped].map(|launch| policy.decide(name, launch));
            let description = match decisions {
                [Decision::Loads, _] => {
                    format!("its tap keeps it from loading, since {source} allows only its own command")
                }
                [_, Decision::Loads] => format!("its tap lets it load, although {source} denies its command"),
                _ => format!("its tap hides its command from {source}"),
            };
            Some(Bypass { description, changes_outcome: decisions.contains(&Decision::Loads) })
        };
        self.policies_of(server).filter_map(bypass).max_by_key(|bypass| bypass.changes_outcome)
    }

    fn policies_of<'a>(&'a self, server: &Server<'a>) -> impl Iterator<Item = &'a Policy> {
        let project = server.project.map(Path::new);
        let applies =
            move |policy: &&Policy| project.is_none_or(|project| policy.folders.iter().any(|it| it == project));
        self.policies.iter().filter(applies)
    }
}

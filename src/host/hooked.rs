//! Reads the event that any host gives to a hook.

use std::path::{Path, PathBuf};
use std::time::Duration;

use super::Host;
use super::hook::{HookEvent, HookFormat, INSTALLED_TIMEOUT};
use crate::config::bounded::read_settings;
use crate::domain::event::hook::{Activity, HookPoint};
use crate::domain::id::{self, SessionId};
use crate::wire::json::Json;

#[derive(Debug, PartialEq, Eq)]
pub enum Unread {
    /// An event that mcpops has no use for.
    Unused,
    /// Input that is no event of this host. It may still name its conversation.
    Malformed(Option<SessionId>),
}

/// A host that has hooks.
#[derive(Clone, Copy)]
pub struct HookedHost {
    pub host: &'static dyn Host,
    pub format: &'static dyn HookFormat,
}

impl HookedHost {
    pub fn all() -> impl Iterator<Item = HookedHost> {
        super::HOSTS.iter().filter_map(|host| Some(HookedHost { host: *host, format: host.hook_format()? }))
    }

    pub fn read<'a>(&self, bytes: &'a [u8]) -> Result<HookEvent<'a>, Unread> {
        let event = Json::unchecked(bytes);
        let mut members = event.members();
        let [name, conversation, subagent, transcript, directory, source] =
            members.pick(["hook_event_name", "session_id", "agent_id", "transcript_path", "cwd", "source"]);
        let conversation: Option<SessionId> = conversation.and_then(|id| id.text()?.parse().ok());
        let malformed = || Unread::Malformed(conversation.clone());
        let name = name.filter(|_| members.is_closed()).and_then(Json::text).ok_or_else(malformed)?;
        let ends_turn = self.format.turn_endings().contains(&&*name);
        let point = match self.format.events().iter().find(|known| known.name == name) {
            Some(known) => known.point,
            None if ends_turn => HookPoint::Notification,
            None => return Err(Unread::Unused),
        };
        let activity = match point {
            // A compaction starts the session again, in the middle of a turn.
            HookPoint::SessionStart if super::rows::is(source, "compact") => None,
            HookPoint::SessionStart | HookPoint::SessionEnd => Some(Activity::Idle),
            HookPoint::Notification if ends_turn => Some(Activity::Idle),
            HookPoint::Notification => self.format.notified(event),
            _ => Some(Activity::Working),
        };
        let transcripts = self.host.transcripts().ok_or_else(malformed)?;
        let path = |path: Option<Json<'_>>| Some(PathBuf::from(&*path?.text()?)).filter(|path| path.is_absolute());
        Ok(HookEvent {
            name: id::name(&name),
            point,
            link: transcripts.link(transcripts.home().unwrap_or_default(), conversation.clone().ok_or_else(malformed)?),
            subagent: Some(super::rows::name(subagent)).filter(|id| !id.is_empty()),
            transcript: path(transcript),
            directory: path(directory),
            activity,
            calls: self.format.calls(point, event).ok_or_else(malformed)?,
        })
    }

    /// The shortest time for which the host may wait for this event's hook. The event does not say which entry
    /// started the hook, so any entry of mcpops that a user has given a shorter timeout counts.
    pub fn patience(&self, event: &HookEvent<'_>) -> Duration {
        let timeouts = |settings: Vec<u8>| -> Option<Duration> {
            let groups = Json::unchecked(&settings).get("hooks")?.get(&event.name)?.elements();
            let entries = groups.filter_map(|group| group.get("hooks")).flat_map(Json::elements);
            let ours = entries.filter_map(|entry| {
                let [command, timeout] = entry.pick(["command", "timeout"]);
                command?.text().filter(|command| command.contains("mcpops") && command.contains(" hook "))?;
                Some(self.format.timeout(event.point, timeout.and_then(Json::number::<f64>).map(|it| it as u64)))
            });
            ours.min()
        };
        let files = self.format.settings_files(&event.link.home, event.directory.as_deref().unwrap_or(Path::new(".")));
        let written = files.iter().filter_map(|file| timeouts(read_settings(file).ok()?));
        written.fold(INSTALLED_TIMEOUT, Duration::min)
    }
}

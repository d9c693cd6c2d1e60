//! What a session knows of its host's hooks. All of it is in the outline.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::domain::event::hook::{Activity, HookFired, HookPoint};
use crate::domain::id::{Name, ProcessId};
use crate::domain::time::Time;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Hooks {
    /// The host whose hook fired last. `None` if no hook has ever fired in the session.
    pub host: Option<Name>,
    /// The points at which a hook has fired since the conversation was last started or resumed.
    pub fired: BTreeSet<HookPoint>,
    /// The latest change of activity. The end of a turn has no installed hook, so a later row of the transcript may
    /// show that a `Working` conversation has become idle.
    pub activity: Option<(Time, Activity)>,
    /// The host processes that have run a hook since then.
    pub processes: BTreeSet<ProcessId>,
    /// The host's version is known to be too old for a hook to end its turn.
    #[serde(default)]
    is_outdated: bool,
}

/// Whether a hook can end a turn of this host. Codex lets one deny calls and prompts, but not end a turn under way.
pub fn ends_turns(host: &str) -> bool {
    host != "codex"
}

impl Hooks {
    pub fn can_end_turn(&self) -> bool {
        !self.fired.is_empty() && !self.is_outdated && self.host.as_deref().is_some_and(ends_turns)
    }

    pub fn is_news(&self, fired: &HookFired) -> bool {
        self.host.as_ref() != Some(&fired.host)
            || !self.fired.contains(&fired.point)
            || fired.process.is_some_and(|process| !self.processes.contains(&process))
    }

    pub fn note(&mut self, fired: &HookFired) {
        self.host = Some(fired.host.clone());
        self.fired.insert(fired.point);
        self.processes.extend(fired.process);
        // An outdated host never fires between model requests.
        if matches!(fired.point, HookPoint::BeforeCall | HookPoint::BeforeModel) {
            self.is_outdated = fired.outdated;
        }
    }

    /// Forgets what the last host process did, since the next one may run with its hooks switched off.
    pub fn reset(&mut self) {
        *self = Hooks { host: self.host.take(), ..Hooks::default() };
    }
}

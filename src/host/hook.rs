//! What the hooks of all hosts have in common.

use crate::domain::event::hook::HookPoint;

/// An event of a host for which `mcpops hook` is installed.
#[derive(Clone, Copy, Debug)]
pub struct HookName {
    /// The key in the host's config.
    pub name: &'static str,
    pub point: HookPoint,
    /// The oldest version of the host that is known to accept the name. `None` if every version with hooks does.
    pub since: Option<[u64; 3]>,
}

impl HookName {
    pub(super) const fn new(name: &'static str, point: HookPoint) -> HookName {
        HookName { name, point, since: None }
    }

    pub(super) const fn since(self, version: [u64; 3]) -> HookName {
        HookName { since: Some(version), ..self }
    }
}

/// How a host describes an event to a hook, and how it reads the answer.
pub trait HookFormat: Sync {
    /// The events to install. The end of a turn is never among them: there a hook that fails makes the model go on.
    fn events(&self) -> &'static [HookName];
}

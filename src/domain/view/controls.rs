//! What can be stopped in a session, by what has been seen to work in it. Plans and results word their claims by this.

use serde::{Deserialize, Serialize};

use crate::domain::event::hook::HookPoint;
use crate::domain::id::Name;
use crate::domain::state::session::Session;
use crate::domain::text::and_list;

/// The name under which a meter joins a session, where a tap gives its server's.
pub const METER_TAP: Name = Name::const_new("model");

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Controls {
    /// A tap has joined, or hooks see its calls.
    pub mcp_calls: bool,
    pub builtin_calls: bool,
    /// A request has come through a meter, or hooks can end its turn.
    pub model_requests: bool,
    /// `run` started the agent, so a kill ends it.
    pub processes: bool,
}

impl Controls {
    /// The controls of a live session.
    pub fn of(session: &Session) -> Controls {
        let ends_turns = session.hooks.can_end_turn();
        // Codex's user trusts each hook separately, so one that fires says nothing of the others.
        let is_hooked = ends_turns || session.hooks.fired.contains(&HookPoint::BeforeCall);
        let (meters, taps): (Vec<_>, Vec<_>) =
            session.taps.iter().partition(|tap| tap.is_shared && tap.server == METER_TAP);
        Controls {
            mcp_calls: is_hooked || !taps.is_empty(),
            builtin_calls: is_hooked,
            model_requests: ends_turns || session.sources.has_meter || !meters.is_empty(),
            processes: session.opening.supervisor.is_some(),
        }
    }

    /// The names that JSON lists.
    pub fn names(self) -> Vec<&'static str> {
        chosen([
            (self.mcp_calls, "mcp_calls"),
            (self.builtin_calls, "builtin_calls"),
            (self.model_requests, "model_requests"),
            (self.processes, "processes"),
        ])
    }

    /// What a hold makes wait and a kill refuses, as in "MCP calls and model requests". `None` if that is nothing.
    pub fn requests_in_words(self) -> Option<String> {
        Controls { processes: false, ..self }.in_words()
    }

    pub fn in_words(self) -> Option<String> {
        let words = chosen([
            (self.mcp_calls, "MCP calls"),
            (self.builtin_calls, "built-in calls"),
            (self.model_requests, "model requests"),
            (self.processes, "processes"),
        ]);
        (!words.is_empty()).then(|| and_list(&words))
    }
}

fn chosen(all: [(bool, &'static str); 4]) -> Vec<&'static str> {
    all.into_iter().filter_map(|(is_chosen, word)| is_chosen.then_some(word)).collect()
}

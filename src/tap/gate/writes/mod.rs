//! What a protected write goes through before it is forwarded: a person, a judge, and a stash. All fail closed.

mod judge;
mod stash;

use std::collections::HashMap;
use std::sync::Mutex;

pub use self::stash::Stashing;
use super::pending::InFlight;
use super::tasks::Origin;
use super::{Gate, Transport};
use crate::config::ToolPatterns;
use crate::config::prices::Prices;
use crate::domain::event::Call;
use crate::domain::guard;
use crate::domain::id::{Name, SessionId};
use crate::domain::verdict::Refusal;
use crate::store::{files, reviews};
use crate::wire::json::Json;
use crate::wire::mcp::Ask;

pub struct Protections {
    gated: ToolPatterns,
    /// Writes since the last one judged, by session and tool.
    unjudged: Mutex<HashMap<(SessionId, Name), u64>>,
    prices: std::sync::OnceLock<Option<Prices>>,
}

impl Protections {
    pub fn new(gated: Vec<String>) -> Protections {
        Protections { gated: ToolPatterns::new(gated), unjudged: Mutex::default(), prices: std::sync::OnceLock::new() }
    }
}

/// Why a write does not go on now.
pub enum Stop {
    Refused(Refusal),
    /// The session has been held, and the write is looked at again after its release.
    Held,
}

impl Gate {
    pub(super) fn needs_review(&self, tool: &str) -> bool {
        self.protections.gated.matches(&self.server, tool)
    }

    /// Whether a judge or a stash must see calls to this tool.
    pub(super) fn is_vetted(&self, call: &Call) -> bool {
        let (settings, tool) = (self.settings(), &call.name);
        call.role.is_tool()
            && (settings.judges.iter().any(|judge| judge.tools.matches(&self.server, tool))
                || settings.stashes.iter().any(|stash| stash.write == tool))
    }

    /// Whether any request might need what an uninspected one cannot get.
    pub(super) fn protects_writes(&self) -> bool {
        let settings = self.settings();
        !(self.protections.gated.patterns.is_empty() && settings.judges.is_empty() && settings.stashes.is_empty())
    }

    /// Keeps the whole arguments of a write that is about to open a review.
    pub(super) fn offer_for_review(&self, flight: &InFlight, arguments: Json<'_>) -> Option<Refusal> {
        let InFlight { recorder, call, .. } = Some(flight).filter(|flight| flight.call.needs_review)?;
        let path = recorder.read(|session| {
            guard::opens_review(session, call).then(|| reviews::arguments_path(&recorder.dir, session, call))
        })?;
        let error = files::replace(&path, arguments.bytes()).err()?;
        Some(Refusal::because(format_args!("it needs a review, and it cannot be stored for one ({error})")))
    }

    /// Asks the judges, then reads what the write will replace.
    pub(super) fn vet<'a>(
        &'a self,
        flight: &InFlight,
        ask: &Ask<'_>,
        transport: &dyn Transport,
    ) -> Result<Option<Stashing<'a>>, Stop> {
        let origin = Origin::of(flight);
        self.ask_judges(&origin, ask.arguments)?;
        if let Some(refusal) = flight.refuse_retired() {
            return Err(Stop::Refused(refusal));
        }
        let Some(stash) = self.settings().stashes.iter().find(|stash| stash.write == flight.call.name) else {
            return Ok(None);
        };
        self.read_before(stash, &origin, ask, transport)
            .map(Some)
            .map_err(|error| Stop::Refused(stash::refusal(&error)))
    }
}

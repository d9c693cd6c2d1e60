//! The checks before a protected write is forwarded: a review, judges and a stash. If one breaks, the write stops.

mod judge;
mod judge_request;
mod stash;

use std::sync::Arc;
use std::time::Duration;

use self::judge::Judges;
pub use self::judge::Stop;
use self::stash::Stashing;
use super::context::TapContext;
use super::flight::{InFlight, Origin};
use super::own_calls::OwnCalls;
use super::tenant::TenantCheck;
use super::transport::Transport;
use crate::config::ToolPatterns;
use crate::domain::event::Call;
use crate::domain::guard;
use crate::domain::id::Fingerprint;
use crate::domain::verdict::Refusal;
use crate::store::{files, reviews};
use crate::wire::json::Json;
use crate::wire::mcp::Ask;

pub struct Protections {
    tap: Arc<TapContext>,
    /// The tools behind the review gate.
    gated: ToolPatterns,
    judges: Judges,
}

impl Protections {
    pub fn new(tap: &Arc<TapContext>, address: Fingerprint) -> Protections {
        let gated = ToolPatterns::new(reviews::enforce(&tap.router.context, &tap.server, address));
        Protections { tap: tap.clone(), gated, judges: Judges::new(tap) }
    }

    pub fn needs_review(&self, tool: &str) -> bool {
        self.gated.matches(&self.tap.server, tool)
    }

    /// Whether a judge or a stash must see calls to this tool.
    pub fn is_vetted(&self, call: &Call) -> bool {
        let (settings, tool) = (self.tap.settings(), &call.name);
        call.role.is_tool()
            && (settings.judges.iter().any(|judge| judge.tools.matches(&self.tap.server, tool))
                || settings.stashes.iter().any(|stash| stash.write == tool))
    }

    /// Whether the server has a review gate, a judge or a stash. None of them can work on an uninspected request.
    pub fn is_any_set(&self) -> bool {
        let settings = self.tap.settings();
        !(self.gated.patterns.is_empty() && settings.judges.is_empty() && settings.stashes.is_empty())
    }

    /// Saves the whole arguments of a write that is about to open a review. Refuses the write if that fails.
    pub fn offer_for_review(&self, flight: &InFlight, arguments: Json<'_>) -> Option<Refusal> {
        let InFlight { recorder, call, .. } = Some(flight).filter(|flight| flight.call.needs_review)?;
        let path = recorder.read(|session| {
            guard::opens_review(session, call).then(|| reviews::arguments_path(&recorder.dir, session, call))
        })?;
        let error = files::replace(&path, arguments.bytes()).err()?;
        Some(Refusal::because(format_args!("it needs a review, and it cannot be stored for one ({error})")))
    }

    /// Asks the judges, then reads what the write will replace.
    pub fn vet<'a>(
        &'a self,
        flight: &InFlight,
        ask: &Ask<'_>,
        own_calls: &OwnCalls,
        tenants: &TenantCheck,
        transport: &dyn Transport,
    ) -> Result<Option<Stashing<'a>>, Stop> {
        let origin = Origin::of(flight);
        self.judges.ask(&origin, ask.arguments)?;
        if let Some(refusal) = flight.refuse_retired() {
            return Err(Stop::Refused(refusal));
        }
        let Some(stash) = self.tap.settings().stashes.iter().find(|stash| stash.write == flight.call.name) else {
            return Ok(None);
        };
        let caller = own_calls.caller(transport, ask.meta, Duration::from_secs(stash.timeout_seconds));
        Stashing::read_before(&self.tap, stash, &origin, ask, &caller, tenants)
            .map(Some)
            .map_err(|error| Stop::Refused(stash::refusal(&error)))
    }
}

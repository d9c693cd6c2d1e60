//! Which session a tap or a hook starts in, strongest rule first: an explicit id, an enclosing `run`, the host's own id, a guess.

use tracing::debug;

use super::stderr::STDERR;
use crate::domain::event::policy::Policy;
use crate::domain::event::{Identity, Opening, Parent};
use crate::domain::id::{Name, SessionId, TenantId};
use crate::domain::money::Usd;
use crate::domain::view::controls::METER_TAP;
use crate::log::OrLog;
use crate::process::{self, Process};
use crate::recorder::SessionRouter;
use crate::store::config_change;
use crate::store::{Context, Locations, OpenError, SessionDir, incidents};

pub const SESSION_VARIABLE: &str = "MCPOPS_SESSION";

/// What a tap's command line asked for.
#[derive(Clone, Debug, Default)]
pub struct TapOptions {
    pub locations: Locations,
    pub session: Option<SessionId>,
    pub tenant: Option<TenantId>,
    pub profile: Option<String>,
}

/// Where a tap or a hook starts, before its host names a conversation.
pub struct Start {
    pub context: Context,
    /// The session that a flag, a variable or an enclosing `run` names.
    pub id: Option<SessionId>,
    pub opening: Opening,
    /// The program that started this process.
    pub host: Option<Process>,
    warnings: Vec<String>,
}

/// Joins the session as a tap of `server`.
///
/// `port` is given by a proxy. It serves whoever connects, so the program that started it is no host of its sessions.
pub fn join(tap_options: &TapOptions, server: &Name, port: Option<u16>) -> Result<SessionRouter, OpenError> {
    let Start { context, id, opening, host, warnings } = resolve(tap_options);
    for warning in warnings {
        STDERR.say(warning);
    }
    debug!(%server, session = id.as_ref().map(SessionId::as_str), identity = ?opening.identity, "joining a session");
    match port {
        Some(port) => SessionRouter::for_proxy(context, server.clone(), port, id, Opening { program: None, ..opening }),
        None => SessionRouter::for_tap(context, server.clone(), host, id, opening),
    }
}

/// Joins the session as a meter that stands alone. Like a proxy, it serves whoever connects.
pub fn join_as_meter(tap_options: &TapOptions, port: u16, max_cost: Option<Usd>) -> Result<SessionRouter, OpenError> {
    let Start { context, id, opening, warnings, .. } = resolve(tap_options);
    for warning in warnings {
        STDERR.say(warning);
    }
    let id = id.unwrap_or_else(|| SessionId::derived("meter", &format!("-{}", std::process::id())));
    let mut opening = Opening { program: None, metered: true, ..opening };
    opening.policy.override_ceiling(max_cost);
    SessionRouter::for_proxy(context, METER_TAP, port, Some(id), opening)
}

/// Where a hook starts. A shared daemon has the ancestors and the variables of whoever happened to start it, so below
/// one they name no session.
pub fn resolve_hook(locations: Locations) -> Start {
    let inherits = |host: Option<&Process>| !host.is_some_and(Process::is_shared_daemon);
    resolve_if(&TapOptions { locations, ..TapOptions::default() }, inherits)
}

fn resolve(tap_options: &TapOptions) -> Start {
    resolve_if(tap_options, |_| true)
}

/// `inherits` says whether, below this host, an enclosing run or the session's variable counts. No fault of the config
/// or the disk stops this; each becomes a warning.
fn resolve_if(tap_options: &TapOptions, inherits: impl Fn(Option<&Process>) -> bool) -> Start {
    let ancestors: Vec<Process> = process::ancestors().collect();
    let host = process::host_among(ancestors.iter().cloned());
    let inherits = inherits(host.as_ref());
    let named = std::env::var(SESSION_VARIABLE).ok().filter(|_| inherits).and_then(|id| id.parse::<SessionId>().ok());
    let run = inherits.then(|| enclosing_run(&tap_options.locations, &ancestors, named.as_ref())).flatten();
    let locations = match &run {
        Some((dir, opening)) => {
            Locations { state_dir: Some(dir.state.path().to_owned()), config: opening.config.clone() }
        }
        None => tap_options.locations.clone(),
    };
    let (context, broken) = Context::load_or_last_good(&locations);
    config_change::adopt(&context);
    let mut warnings = Vec::from_iter(
        broken.map(|error| format!("{error} (relaying on the last config that loaded, or the defaults)")),
    );

    let explicit = tap_options.session.clone().filter(|id| run.as_ref().is_none_or(|(dir, _)| dir.id != *id));
    let (id, identity) = match (explicit, &run, named) {
        (None, Some((dir, _)), _) => (Some(dir.id.clone()), Identity::Run),
        (Some(id), _, _) | (None, None, Some(id)) => (Some(id), Identity::Explicit),
        (None, None, None) => (None, Identity::Ancestor),
    };
    let parent = run.as_ref().map(|(dir, opening)| Parent { id: dir.id.clone(), run: opening.run });
    let inherited = run.map(|(_, opening)| opening);
    let opening = Opening {
        identity,
        parent,
        program: host.as_ref().map(|host| host.name.clone()),
        directory: std::env::current_dir().ok().filter(|directory| directory.to_str().is_some()),
        tenant: tap_options.tenant.clone().or_else(|| inherited.as_ref()?.tenant.clone()),
        policy: match (&inherited, &tap_options.profile) {
            (Some(run), None) => run.policy.clone(),
            (run, profile) => Policy {
                max_total_cost: run.as_ref().and_then(|run| run.policy.max_total_cost),
                ..policy(&context, profile.as_deref().unwrap_or("interactive"), &mut warnings)
            },
        },
        metered: inherited.as_ref().is_some_and(|run| run.metered),
        recovery: inherited.and_then(|run| run.recovery),
        ..Opening::default()
    };
    Start { context, id, opening, host, warnings }
}

/// The `run` that this tap is inside. A tap that was given another state directory does not join it.
fn enclosing_run(
    locations: &Locations,
    ancestors: &[Process],
    named: Option<&SessionId>,
) -> Option<(SessionDir, Opening)> {
    let state = locations.state().ok();
    let is_allowed = |dir: &SessionDir| {
        let chosen = locations.state_dir.as_ref();
        chosen.is_none_or(|chosen| chosen.canonicalize().ok() == dir.state.path().canonicalize().ok())
    };
    let by_variable = || {
        let dir = state.as_ref()?.session(named?);
        // An agent that outlived its killed run stays fenced.
        let session = dir.recent().ok().filter(|session| session.ended.is_none() || session.killed.is_some())?;
        session.opening.supervisor.map(|_| (dir, session.opening))
    };
    let supervised = ancestors.iter().find_map(|ancestor| SessionDir::supervised_by(ancestor, state.as_ref()));
    supervised.filter(|(dir, _)| is_allowed(dir)).or_else(by_variable)
}

fn policy(context: &Context, profile: &str, warnings: &mut Vec<String>) -> Policy {
    context.config.policy(profile).unwrap_or_else(|error| {
        incidents::file_config_error(context, &error, "the interactive profile")
            .or_log("file the config error as an incident");
        warnings.push(format!("{error} (relaying on the interactive profile)"));
        Policy::interactive()
    })
}

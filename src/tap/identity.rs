//! Which session a tap belongs to, strongest rule first: an explicit id, an enclosing `run`, then a guess.

use crate::domain::event::{Identity, Opening, Tap};
use crate::domain::id::{Name, SessionId, TenantId};
use crate::domain::policy::Policy;
use crate::process::{self, Process};
use crate::store::{Context, Locations, OpenError, Recorder, Reuse, SessionDir, incidents};

pub const SESSION_VARIABLE: &str = "MCPOPS_SESSION";

/// What a tap's command line asked for.
#[derive(Clone, Debug, Default)]
pub struct Wishes {
    pub locations: Locations,
    pub session: Option<SessionId>,
    pub tenant: Option<TenantId>,
    pub profile: Option<String>,
}

/// Joins the session as a tap of `server`. No fault of the config or the disk stops it; each becomes a warning.
pub fn join(wishes: &Wishes, server: &Name, warn: &dyn Fn(String)) -> Result<Recorder, OpenError> {
    let ancestors: Vec<Process> = process::ancestors().collect();
    let named = std::env::var(SESSION_VARIABLE).ok().and_then(|id| id.parse::<SessionId>().ok());
    let run = enclosing_run(&wishes.locations, &ancestors, named.as_ref());
    let locations = match &run {
        Some((dir, opening)) => {
            Locations { state_dir: Some(dir.state.path().to_owned()), config: opening.config.clone() }
        }
        None => wishes.locations.clone(),
    };
    let (context, broken) = Context::load_or_last_good(&locations);
    context.save_as_last_good();
    broken
        .into_iter()
        .for_each(|error| warn(format!("{error} (relaying on the last config that loaded, or the defaults)")));

    let host = process::host_among(ancestors.into_iter());
    let explicit = wishes.session.clone().filter(|id| run.as_ref().is_none_or(|(dir, _)| dir.id != *id));
    let (id, identity) = match (explicit, &run, named) {
        (None, Some((dir, _)), _) => (dir.id.clone(), Identity::Run),
        (Some(id), _, _) | (None, None, Some(id)) => (id, Identity::Explicit),
        (None, None, None) => (guessed_id(host.as_ref(), server), Identity::Ancestor),
    };
    let inherited = run.map(|(_, opening)| opening);
    let opening = Opening {
        identity,
        program: host.as_ref().map(|host| host.name.clone()),
        directory: std::env::current_dir().ok(),
        tenant: wishes.tenant.clone().or_else(|| inherited.as_ref()?.tenant.clone()),
        policy: match (&inherited, &wishes.profile) {
            (Some(run), None) => run.policy.clone(),
            (_, profile) => policy(&context, profile.as_deref().unwrap_or("interactive"), warn),
        },
        recovery: inherited.and_then(|run| run.recovery),
        ..Opening::default()
    };
    let is_supervised = identity == Identity::Run;
    let tap = Tap {
        writer: Recorder::new_writer(),
        server: server.clone(),
        process: process::current(),
        host: host.filter(|_| !is_supervised).map(|host| host.id),
    };
    Recorder::open(&context, &id, opening, if is_supervised { Reuse::Always } else { Reuse::WhileLive }, Some(tap))
}

/// A tap that was pointed at another state directory has asked to stand apart from the run above it.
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
        let session = dir.load().ok().filter(|session| session.ended.is_none() || session.killed.is_some())?;
        session.opening.supervisor.map(|_| (dir, session.opening))
    };
    let supervised = ancestors.iter().find_map(|ancestor| SessionDir::supervised_by(ancestor, state.as_ref()));
    supervised.filter(|(dir, _)| is_allowed(dir)).or_else(by_variable)
}

fn guessed_id(host: Option<&Process>, server: &str) -> SessionId {
    match host {
        Some(host) => SessionId::derived(&host.name, &format!("-{}", host.id.pid)),
        None => SessionId::derived(server, &format!("-{}", std::process::id())),
    }
}

fn policy(context: &Context, profile: &str, warn: &dyn Fn(String)) -> Policy {
    context.config.policy(profile).unwrap_or_else(|error| {
        _ = incidents::file_config_error(context, &error, "the interactive profile");
        warn(format!("{error} (relaying on the interactive profile)"));
        Policy::interactive()
    })
}

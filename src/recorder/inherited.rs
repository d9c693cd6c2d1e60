//! Brings the hold or kill of a job's run, and the standing orders, into the journals of the sessions that they cover.
//!
//! A writer joins its session, and then looks for such stops. Whoever makes or lifts one stores that, and then goes
//! through the live sessions. So whatever their order, at least one of them sees the other, and no call needs a check.
//! The one exception is [`Recorder::refuse_by_order`].

use std::io;

use super::Recorder;
use crate::domain::event::{Actor, Call, Ending, Event, Identity, Parent, Role, RunOutcome, Tap};
use crate::domain::guard;
use crate::domain::id::{SessionId, WriterId};
use crate::domain::state::session::Session;
use crate::domain::verdict::Refusal;
use crate::domain::view::order::{Order, Stop};
use crate::log::OrLog;
use crate::store::{self, Context, orders};

/// More than the records that one change can take: a kill and a hold, each made or lifted.
const MAX_RECORDS: usize = 8;

/// Whether the order covers the session. `server` is one that it is about to call without a tap.
pub fn covers(context: &Context, order: &Order, session: &Session, server: Option<&str>) -> bool {
    let names = session.opening.tenant.as_ref().map(|it| context.config.tenants.names_of(it)).unwrap_or_default();
    let is_used = |name: &str| server == Some(name) || session.taps.iter().any(|tap| tap.server == name);
    // The order stays with a session that it has stopped, though that may have ended the server's tap.
    stoppers(session).any(|by| order.is_source_of(by)) || order.covers(&names, is_used)
}

fn stoppers(session: &Session) -> impl Iterator<Item = &Actor> {
    session.killed.iter().chain(&session.held).map(|(_, by)| by)
}

/// The holds and kills that the session is under, other than its own.
pub fn stops(context: &Context, session: &Session, server: Option<&str>) -> io::Result<Vec<(Stop, Actor)>> {
    let orders = orders::all(&context.state)?.into_iter().filter(|order| covers(context, order, session, server));
    let mut stops: Vec<_> = orders.map(|order| (order.stop, order.actor())).collect();
    if let Some(parent) = &session.opening.parent
        && let Some(run) = run_of(context, parent)?
    {
        let through_run = |by: &Actor| Actor::Run { id: parent.id.clone(), by: by.clone().into() };
        stops.extend(run.killed.iter().map(|(_, by)| (Stop::Kill, through_run(by))));
        stops.extend(run.held.iter().filter(|_| store::is_live(&run)).map(|(_, by)| (Stop::Hold, through_run(by))));
    }
    Ok(stops)
}

/// The outline of a job's run, unless a later run has taken its id.
fn run_of(context: &Context, parent: &Parent) -> io::Result<Option<Session>> {
    let dir = context.state.session(&parent.id);
    let read = || match dir.outline() {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        outline => Ok(Some(outline?).filter(|run| run.opening.run == parent.run)),
    };
    match read()? {
        // A stop of the run looks for jobs only after this record, so one that came just before it must be read.
        Some(run) if !run.has_jobs => {
            dir.append_unfolded(Event::JobNamed).or_log("record that a run has jobs");
            read()
        }
        run => Ok(run),
    }
}

/// The next record that brings the session in line with `stops`. A stop is made before another is lifted, so that no
/// call passes between the two.
fn next_record(session: &Session, stops: &[(Stop, Actor)]) -> Option<Event> {
    let by = |wanted: Stop| stops.iter().find(|(stop, _)| *stop == wanted).map(|(_, by)| by.clone());
    let (killer, holder) = (session.killed.as_ref().map(|(_, by)| by), session.held.as_ref().map(|(_, by)| by));
    let is_lifted = |killer: &&Actor| matches!(killer, Actor::Order { .. }) && session.opening.supervisor.is_none();
    match (by(Stop::Kill), by(Stop::Hold)) {
        _ if session.ended.is_some() => None,
        (Some(by), _) => killer.is_none().then_some(Event::Killed(by)),
        (None, Some(by)) if holder.is_none() => Some(Event::Held(by)),
        (None, hold) => {
            let lifted_hold = holder.filter(|holder| holder.is_inherited() && hold.is_none());
            killer.filter(is_lifted).or(lifted_hold).cloned().map(Event::Released)
        }
    }
}

/// Attaches to each live session that is wanted, for a hold or a kill.
pub fn live_where(context: &Context, is_wanted: impl Fn(&Session) -> bool) -> impl Iterator<Item = Recorder> {
    let attach = move |id: SessionId| {
        let recorder = Recorder::attach_to_kill(context, &id).ok()?;
        let is_live = || recorder.dir.outline().is_ok_and(|session| store::is_live(&session));
        (recorder.read(&is_wanted) && is_live()).then_some(recorder)
    };
    context.state.maybe_live_ids().unwrap_or_default().into_iter().filter_map(attach)
}

impl Recorder {
    /// Records the stops that the session has come under, and lifts those that are gone. See [`covers`] for `server`.
    pub fn follow_stops(&self, server: Option<&str>) {
        // The stops are read again after each record, since one may have been lifted meanwhile.
        for _ in 0..MAX_RECORDS {
            let next = self.read(|session| stops(&self.context, session, server).map(|it| next_record(session, &it)));
            match next {
                Ok(Some(release @ Event::Released(_))) => self.record_release(release),
                Ok(Some(stop)) => _ = self.record(stop),
                done => return done.or_log("read the stops that cover a session"),
            }
        }
    }

    /// Refuses the call of a tenant's tap in a session that has no tenant, while an order stops that tenant. The order
    /// cannot go into the journal, where it would also stop the session's work for others.
    pub fn refuse_by_order(&self, call: &Call) -> Option<Refusal> {
        let has_no_tenant = |_: &&_| call.role != Role::Routine && self.read(|it| it.opening.tenant.is_none());
        let names = self.context.config.tenants.names_of(self.tenant.as_ref().filter(has_no_tenant)?);
        let is_for_tap = |order: &Order| order.is_for_tenant(&names) && order.covers(&names, |it| call.server == it);
        let order = orders::all(&self.context.state).ok()?.into_iter().find(is_for_tap)?;
        let Order { by, selector, stop, .. } = order;
        Some(Refusal::because(match stop {
            Stop::Hold => format!("{by} has paused the work for {selector}, so try again later"),
            Stop::Kill => format!("{by} has stopped the work for {selector}, so do not retry"),
        }))
    }

    /// Lifts a stop whose order has gone. It covers a session that the lifting missed, such as one with no journal.
    pub(super) fn follow_lifted_order(&self) {
        let is_lifted = |by: &Actor| {
            matches!(by, Actor::Order { .. })
                && orders::all(&self.context.state).is_ok_and(|all| !all.iter().any(|order| order.is_source_of(by)))
        };
        if self.read(|session| stoppers(session).any(is_lifted)) {
            self.follow_stops(None);
        }
    }

    /// Records an event that may lift a job's kill. A tap forgets a killed job once it is idle, yet stays in its
    /// journal. Such taps are taken out, or the job would count as live for as long as they run.
    pub fn record_release(&self, event: Event) {
        let forgetful: Vec<WriterId> = self.read(|session| {
            let is_forgotten =
                session.opening.identity == Identity::Job && session.killed.is_some() && store::is_idle(session);
            let is_other = |tap: &&Tap| is_forgotten && tap.is_shared && tap.writer != self.writer();
            session.taps.iter().filter(is_other).map(|tap| tap.writer).collect()
        });
        self.record(event);
        for writer in forgetful {
            self.record(Event::TapLeft(writer));
        }
    }

    /// The sessions among which this run's live jobs are now. It reads no journal but the run's own.
    pub fn possible_jobs(&self) -> Vec<SessionId> {
        let has_jobs = self.read(|session| session.has_jobs);
        has_jobs.then(|| self.context.state.maybe_live_ids().ok()).flatten().unwrap_or_default()
    }

    fn jobs_among(&self, ids: Vec<SessionId>) -> impl Iterator<Item = Recorder> {
        let run = self.read(|session| session.opening.run);
        let is_ours = move |job: &Session| job.opening.parent.as_ref().is_some_and(|parent| parent.run == run);
        let sessions = ids.into_iter().filter_map(|id| Recorder::attach_to_kill(&self.context, &id).ok());
        sessions.filter(move |session| session.read(is_ours))
    }

    /// Passes this run's hold, release or kill on to its live jobs. Returns those that could not record it.
    pub fn pass_on_to_jobs(&self) -> Vec<SessionId> {
        self.pass_on_to(self.possible_jobs())
    }

    /// As `pass_on_to_jobs`, for an earlier [`Recorder::possible_jobs`]. A kill lists them before it ends their taps,
    /// since they are no longer live afterwards.
    pub fn pass_on_to(&self, possible_jobs: Vec<SessionId>) -> Vec<SessionId> {
        let followed = self.jobs_among(possible_jobs).inspect(|job| job.follow_stops(None));
        followed.filter(|job| !job.is_written()).map(|job| job.dir.id).collect()
    }

    /// Ends a job, which frees its name. `outcome` is what the job said of itself, and a guard's stop overrides it.
    ///
    /// A job with a call that waits goes on, since nothing could release that call afterwards. A killed job stays as
    /// it is, so that it can still be released.
    pub fn end_job(&self, outcome: Option<RunOutcome>) {
        if self.read(|session| session.killed.is_none() && session.waiting.is_empty()) {
            self.record_job_end(outcome);
        }
    }

    /// Ends the jobs of this run that are still live, as when a proxy outside the run serves them.
    pub fn end_jobs(&self) {
        for job in self.jobs_among(self.possible_jobs()) {
            job.follow_stops(None);
            // Nothing could release the calls of a job that ended while it was held.
            if job.read(|session| session.held.is_none() || session.killed.is_some()) {
                job.record_job_end(None);
            }
        }
    }

    fn record_job_end(&self, outcome: Option<RunOutcome>) {
        let ending = self.read(|session| {
            let is_job = session.opening.identity == Identity::Job || session.opening.parent.is_some();
            let outcome = outcome.map(|told| if guard::was_stopped(session) { RunOutcome::Stopped } else { told });
            (is_job && session.is_shared()).then(|| Ending { outcome, ..Ending::default() })
        });
        if let Some(ending) = ending {
            let outcome = ending.outcome;
            self.record(Event::Ended(ending));
            if let Some(outcome) = outcome {
                self.conclude_job(outcome);
            }
            self.leave();
        }
    }
}

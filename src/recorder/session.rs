//! One writer's access to a session: it appends events, keeps the fold, and runs the guards after each event.
//!
//! If the disk fails, calls still pass but are not recorded. The recorder then counts in memory, and reports the gap.

use std::hash::{BuildHasher, RandomState};
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use parking_lot::Mutex;

use super::budgets::SessionBudgets;
use super::follow_up::FollowUp;
use crate::domain::engine::{self, Mode, grouping};
use crate::domain::event::detection::{Detection, Kind};
use crate::domain::event::policy::ResultLimits;
use crate::domain::event::{Actor, Call, Event, Identity, NotStarted, Opening, Record, Recovery, Tap};
use crate::domain::guard;
use crate::domain::id::{EntryId, Fingerprint, Name, SessionId, TenantId, WriterId};
use crate::domain::state::session::Session;
use crate::domain::text::count;
use crate::domain::time::Time;
use crate::domain::verdict::{Refusal, Verdict};
use crate::domain::view::hits::Success;
use crate::domain::view::traffic::Side;
use crate::host::turns;
use crate::log::OrLog;
use crate::process;
use crate::store::journal::{Fold, Journal};
use crate::store::opening::{self, OpenError, Reuse};
use crate::store::pooled_journal::PooledJournal;
use crate::store::tenants::{self, Retirement, Retirements};
use crate::store::{Context, SessionDir, audit, clock, content, files, goes_on, incidents, is_live};

pub struct Recorder {
    pub context: Context,
    pub dir: SessionDir,
    /// The session's tenant, or the tap's own in a session that has none.
    pub tenant: Option<TenantId>,
    /// Set when the session is a retry.
    pub recovery: Option<Recovery>,
    /// The policy's ignored arguments, copied here since they never change.
    pub ignored_arguments: Vec<Name>,
    /// The policy's limits on a result, which never change either.
    pub result_limits: ResultLimits,
    /// `None` for one that only acts on the session.
    pub(super) budgets: Option<SessionBudgets>,
    writer: WriterId,
    sequence: AtomicU32,
    retirements: Retirements,
    inner: Mutex<Inner>,
}

#[derive(Default)]
struct Inner {
    journal: Option<PooledJournal>,
    session: Session,
    content: content::Writer,
    /// How many records could not be written since the last `Gap` record.
    unwritten: u64,
    warning: Warning,
    /// `None` for a writer that only acts on the session.
    follow_up: Option<FollowUp>,
}

/// The warning about a failure to record. Only the first failure gets a line on stderr.
#[derive(Default)]
enum Warning {
    #[default]
    None,
    Due(String),
    Given,
}

impl Recorder {
    /// Opens or joins a session. With `tap`, it joins as that tap, under the tap's writer id.
    ///
    /// The only error is a session that may not be joined: a live one that may not be reused, or another tenant's.
    pub fn open(
        context: &Context,
        id: &SessionId,
        opening: Opening,
        reuse: Reuse,
        tap: Option<Tap>,
    ) -> Result<Recorder, OpenError> {
        let writer = tap.as_ref().map_or_else(Recorder::new_writer, |tap| tap.writer);
        if let Some(tenant) = &opening.tenant {
            tenants::remember(&context.state, tenant);
        }
        let own_tenant = opening.tenant.clone();
        let job = match opening.identity {
            Identity::Run => opening.job.clone(),
            Identity::Job | Identity::Explicit | Identity::Host => opening.job.clone().or_else(|| Some(id.clone())),
            Identity::Ancestor => None,
        };
        // What joins a run's own session must not make the run its own parent.
        let parent = opening.parent.clone().filter(|parent| parent.id != *id);
        let opened = Event::Opened(Box::new(Opening { run: Fingerprint(random()), job, parent, ..opening }));
        let events: Vec<Event> = std::iter::once(opened).chain(tap.map(Event::TapJoined)).collect();
        let dir = context.state.session(id);
        let mut inner = Inner::default();
        let pooled = |(journal, session)| Ok((PooledJournal::new(dir.journal(), journal)?, session));
        match opening::open(context, &dir, reuse, &events).and_then(pooled) {
            Ok((journal, session)) => (inner.journal, inner.session) = (Some(journal), session),
            Err(OpenError::Io(error)) => {
                // Whatever can still be read stays in force: the limits, the calls so far, and above all a kill.
                inner.session =
                    dir.load().ok().filter(|session| reuse != Reuse::Never && goes_on(session)).unwrap_or_default();
                opening::check_tenant(context, &dir, &inner.session, &events)?;
                for event in events {
                    inner.session.apply(&Record::new(clock::now(), event));
                }
                inner.warn(&dir, &error);
            }
            Err(refusal) => return Err(refusal),
        }
        inner.follow_up = Some(FollowUp::joining(&inner.session, clock::now()));
        tracing::debug!(session = %id, writer = writer.0, has_journal = inner.journal.is_some(), "joined a session");
        let recorder = Recorder {
            context: context.clone(),
            dir,
            tenant: inner.session.opening.tenant.clone().or(own_tenant),
            recovery: inner.session.opening.recovery.clone(),
            ignored_arguments: inner.session.policy().ignored_arguments.clone(),
            result_limits: inner.session.policy().results,
            budgets: Some(SessionBudgets::new(context, &inner.session)),
            writer,
            sequence: AtomicU32::new(0),
            retirements: Retirements::default(),
            inner: Mutex::new(inner),
        };
        recorder.follow_stops(None);
        recorder.tick_budgets();
        Ok(recorder)
    }

    /// Attaches to an existing session, to act on it.
    pub fn attach(context: &Context, id: &SessionId) -> anyhow::Result<Recorder> {
        Recorder::attach_with(context, id, Fold::Whole)
    }

    /// As `attach`, but reads only the session's outline until it has recorded a kill, so that a long journal cannot
    /// delay the kill.
    pub fn attach_to_kill(context: &Context, id: &SessionId) -> anyhow::Result<Recorder> {
        Recorder::attach_with(context, id, Fold::Outline)
    }

    fn attach_with(context: &Context, id: &SessionId, fold: Fold) -> anyhow::Result<Recorder> {
        let dir = context.state.existing(id)?;
        let journal = Journal::cached(files::open_append(&dir.journal())?, &dir.path(), fold);
        let inner = Inner { journal: Some(PooledJournal::new(dir.journal(), journal)?), ..Inner::default() };
        Ok(Recorder {
            context: context.clone(),
            dir,
            tenant: None,
            recovery: None,
            ignored_arguments: Vec::new(),
            result_limits: ResultLimits::default(),
            budgets: None,
            writer: Recorder::new_writer(),
            sequence: AtomicU32::new(0),
            retirements: Retirements::default(),
            inner: Mutex::new(inner),
        })
    }

    pub fn new_writer() -> WriterId {
        WriterId(random() as u32)
    }

    pub fn writer(&self) -> WriterId {
        self.writer
    }

    pub fn next_entry(&self) -> EntryId {
        EntryId::new(self.writer, self.sequence.fetch_add(1, Ordering::Relaxed))
    }

    pub fn record(&self, event: Event) -> Verdict {
        self.record_at(clock::now(), event)
    }

    /// Records an event that happened earlier, such as one from a transcript.
    pub fn record_at(&self, at: Time, event: Event) -> Verdict {
        let is_turn = matches!(event, Event::Turn(_));
        if let Event::Turn(turn) = &event {
            self.charge(at, turn);
        }
        let verdict = {
            let inner = &mut *self.inner.lock();
            if let Some(follow_up) = &mut inner.follow_up {
                follow_up.note(&inner.session, &event, at);
            }
            let verdict = inner.append(&self.dir, at, event);
            self.run_guards(inner, at);
            verdict
        };
        if is_turn {
            self.follow_charge(at);
        }
        verdict
    }

    /// Records the event without running the guards, whose timers must not fire in a session that is over.
    pub(super) fn record_unguarded(&self, event: Event) {
        self.inner.lock().append(&self.dir, clock::now(), event);
    }

    /// Notes a request that worked. The next tick resolves any incident that it cures.
    pub fn succeeded(&self, success: Success) {
        if let Some(follow_up) = &mut self.inner.lock().follow_up {
            follow_up.succeeded(success);
        }
    }

    /// Records a call, and lets the journal's order decide on it. `bar` is a reason to refuse that the journal cannot
    /// know.
    pub fn admit(&self, call: &Call, bar: Option<Refusal>) -> Verdict {
        self.check_budgets();
        match self.record(Event::Call(Call { barred: bar.is_some(), ..call.clone() })) {
            Verdict::Refused(refusal) => {
                self.tell_run_of_refusal();
                Verdict::Refused(bar.unwrap_or(refusal))
            }
            verdict => verdict,
        }
    }

    /// Refuses a model request that would be one turn too many, and records that the agent asked.
    pub fn refuse_turn(&self) -> Option<Refusal> {
        self.read(guard::refuse_turn).inspect(|_| _ = self.record(Event::TurnRefused))
    }

    /// Records a fault that no guard can find in the journal, and files its incident.
    pub fn detect(&self, fault: &Detection) {
        let mut inner = self.inner.lock();
        if !inner.session.has_detected(fault) {
            let (now, session) = (clock::now(), &inner.session);
            let cause = match session.ended.as_ref().and_then(|(_, ending)| ending.not_started) {
                Some(NotStarted::Preflight) => incidents::failed_preflight(&self.context, &session.policy().preflight),
                Some(NotStarted::Setup) => incidents::broken_config(&self.context),
                _ => None,
            };
            let fault = Detection { group: cause.map(Box::new).or(fault.group.clone()), ..fault.clone() };
            let fault = grouping::grouped(session, now, fault);
            let fault = incidents::alone_if_too_late(&self.context, &self.dir.id, session, now, fault);
            self.record_guard_event(&mut inner, now, &Event::Detected(Box::new(fault)));
        }
    }

    /// Records the event, unless the journal already says the same.
    pub fn record_if_news(&self, event: Event) {
        if self.read(|session| session.is_news(&event)) {
            self.record(event);
        }
    }

    /// Stores the text, redacted and bounded, under the given tenant or else the session's.
    pub fn excerpt(&self, entry: EntryId, side: Side, tenant: Option<&TenantId>, text: &str) {
        let inner = &mut *self.inner.lock();
        let tenant = tenant.or(self.tenant.as_ref()).or(inner.session.opening.tenant.as_ref());
        if inner.journal.is_some()
            && let Err(error) = inner.content.write(&self.dir, &self.retirements, tenant, (entry, side), text)
        {
            inner.warn(&self.dir, &error);
        }
    }

    /// Stores a replaced block whole, under the given tenant or else the session's.
    pub fn save_original(&self, tenant: Option<&TenantId>, bytes: &[u8], extension: &str) -> io::Result<PathBuf> {
        let tenant =
            tenant.or(self.tenant.as_ref()).cloned().or_else(|| self.read(|session| session.opening.tenant.clone()));
        content::save_original(&self.dir, tenant.as_ref(), bytes, extension)
    }

    pub fn retirements(&self) -> Arc<[Retirement]> {
        self.retirements.now(&self.dir.state)
    }

    /// The retired tenant that has one of these ids as its name or an alias.
    pub fn retired_among<'a>(&self, ids: impl IntoIterator<Item = &'a str>) -> Option<TenantId> {
        let retirements = self.retirements();
        let named = |id| retirements.iter().find(|retired| retired.names().any(|name| name.as_str() == id));
        ids.into_iter().find_map(named).map(|retired| retired.tenant.clone())
    }

    /// Reads the session, after catching up with the journal.
    pub fn read<T>(&self, look: impl FnOnce(&Session) -> T) -> T {
        let mut inner = self.inner.lock();
        inner.catch_up(&self.dir);
        look(&inner.session)
    }

    /// Reads the session as this writer last saw it.
    pub(super) fn peek<T>(&self, look: impl FnOnce(&Session) -> T) -> T {
        look(&self.inner.lock().session)
    }

    /// Runs the guards' timers. Returns a failure to record, once, for the caller to show.
    pub fn tick(&self) -> Option<String> {
        self.follow_lifted_order();
        self.tick_budgets();
        let mut inner = self.inner.lock();
        inner.catch_up(&self.dir);
        self.withdraw_retired_review(&mut inner);
        self.run_guards(&mut inner, clock::now());
        self.follow_up(&mut inner);
        inner.content.close_deleted();
        if inner.journal.as_ref().is_some_and(PooledJournal::is_deleted) {
            inner.warn(&self.dir, &io::Error::other("its journal was deleted"));
        }
        let Warning::Due(warning) = &inner.warning else { return None };
        let warning = warning.clone();
        inner.warning = Warning::Given;
        Some(warning)
    }

    /// Whether everything recorded so far reached the journal.
    pub fn is_written(&self) -> bool {
        let inner = self.inner.lock();
        inner.journal.is_some() && inner.unwritten == 0
    }

    /// Records a checkpoint, unless the last one is up to date.
    pub fn checkpoint(&self) {
        if let Some(checkpoint) = self.read(|session| session.progress.due(1)) {
            self.record(Event::Checkpoint(checkpoint));
        }
    }

    /// Whether the session's id now belongs to a newer run.
    pub fn is_replaced(&self) -> bool {
        self.inner.lock().journal.as_ref().is_some_and(PooledJournal::is_replaced)
    }

    /// Takes the session off the live list, unless others still run in it.
    pub fn leave(&self) {
        self.follow_up(&mut self.inner.lock());
        if !self.read(is_live) {
            self.checkpoint();
            self.dir.unmark_unless(|| self.dir.load().is_ok_and(|session| is_live(&session)));
        }
    }

    /// Withdraws the review of a retired tenant's write. A purge erases that write, and approving it unseen would let
    /// the session's other writes through.
    fn withdraw_retired_review(&self, inner: &mut Inner) {
        let Some(call) = inner.session.reviews.pending_review().map(|review| &review.call) else { return };
        let owner = call.tenant.as_ref().or(inner.session.opening.tenant.as_ref());
        if self.retired_among(owner.map(TenantId::as_str)).is_some() {
            inner.append(&self.dir, clock::now(), Event::ReviewWithdrawn(call.id));
        }
    }

    fn follow_up(&self, inner: &mut Inner) {
        let now = clock::now();
        let outages = inner.follow_up.as_mut().map(|it| it.outages(&self.context, &inner.session, now));
        for fault in outages.into_iter().flatten() {
            if !inner.journal.as_ref().is_some_and(PooledJournal::is_replaced) {
                let fault = grouping::grouped(&inner.session, now, fault);
                self.record_guard_event(inner, now, &Event::Detected(Box::new(fault)));
            }
        }
        // Once a newer run has the session's id, an incident must not name it.
        if let Some(follow_up) = &mut inner.follow_up
            && (inner.session.detections.is_empty() || !inner.journal.as_ref().is_some_and(PooledJournal::is_replaced))
            && let Err(error) = follow_up.check(&self.context, &self.dir.id, &inner.session, clock::now())
        {
            inner.warn(&self.dir, &error);
        }
    }

    fn run_guards(&self, inner: &mut Inner, now: Time) {
        if inner.journal.as_ref().is_some_and(PooledJournal::is_outline) {
            return;
        }
        while let Some(event) = engine::next_event(&inner.session, now, Mode::Enforce) {
            self.record_guard_event(inner, now, &event);
        }
    }

    /// Of all writers, only the first to record a detection files its incident, and only the first kill is audited.
    fn record_guard_event(&self, inner: &mut Inner, now: Time, event: &Event) {
        if inner.append(&self.dir, now, event.clone()) != Verdict::Accepted {
            return;
        }
        let session = &self.dir.id;
        match event {
            Event::Detected(fault) => {
                tracing::debug!(%session, kind = fault.kind.as_str(), response = ?fault.response, "a guard found a fault");
                let recorded = (now, Detection::clone(fault));
                if let Err(error) = incidents::file_detection(&self.context, session, &inner.session, &recorded, now) {
                    inner.warn(&self.dir, &error);
                }
            }
            Event::Killed(Actor::Guard(kind)) => {
                tracing::debug!(%session, kind = kind.as_str(), "a guard killed the session");
                self.carry_out_guard_kill(&inner.session, *kind);
            }
            _ => {}
        }
    }

    /// Audits the kill, and interrupts the session's turns on a shared daemon, which no supervisor or tap may signal.
    fn carry_out_guard_kill(&self, session: &Session, kind: Kind) {
        let cause =
            session.detections.iter().rfind(|(_, fault)| fault.kind == kind).map(|(_, fault)| fault.message.as_str());
        let intent = audit::Entry::of_guard(
            kind.as_str(),
            "kill",
            &self.dir.id,
            cause,
            "a guard refuses all further calls of the session",
        );
        intent.append(&self.context.state).or_log("audit a guard's kill");
        incidents::log_action(&self.context, session, &audit::Entry { reason: None, ..intent.clone() });
        let (verified, result) = match turns::interrupt(&session.links) {
            Ok(0) => return,
            Ok(turns) => (true, format!("{} interrupted", count(turns, "turn"))),
            Err(error) => (false, format!("its turn may go on in {error:#}")),
        };
        intent.outcome(verified, &result).append(&self.context.state).or_log("audit a guard's interrupt");
    }
}

impl Inner {
    fn append(&mut self, dir: &SessionDir, at: Time, event: Event) -> Verdict {
        let record = Record::new(at, event);
        let verdict = match self.write(&record) {
            Ok(verdict) => verdict,
            Err(error) => {
                self.warn(dir, &error);
                self.unwritten += 1;
                self.catch_up(dir);
                self.session.apply(&record)
            }
        };
        if matches!(record.event, Event::Killed(_)) {
            let taps = self.session.taps.iter().map(|tap| tap.process);
            for controller in self.session.opening.supervisor.into_iter().chain(taps) {
                process::nudge(controller);
            }
            if let Some(journal) = self.journal.as_mut().filter(|journal| journal.is_outline()) {
                journal.with(|journal| journal.complete(&mut self.session)).or_log("read the killed session in full");
                // The journal lacks the kill if the disk is full.
                self.session.apply(&record);
            }
        }
        if matches!(record.event, Event::Checkpoint(_))
            && let Some(supervisor) = self.session.opening.supervisor
        {
            process::nudge(supervisor);
        }
        verdict
    }

    fn write(&mut self, record: &Record) -> io::Result<Verdict> {
        self.journal.as_mut().ok_or(io::ErrorKind::NotFound)?.with(|journal| {
            if self.unwritten > 0 {
                journal.append(&Record::new(record.at, Event::Gap(self.unwritten)), &mut self.session)?;
                self.unwritten = 0;
            }
            journal.append(record, &mut self.session)
        })
    }

    fn catch_up(&mut self, dir: &SessionDir) {
        let Some(journal) = &mut self.journal else { return };
        if let Err(error) = journal.with(|journal| journal.catch_up(&mut self.session)) {
            self.warn(dir, &error);
        }
    }

    fn warn(&mut self, dir: &SessionDir, error: &io::Error) {
        if matches!(self.warning, Warning::None) {
            self.warning = Warning::Due(format!(
                "cannot record in {}: {error}; traffic goes on and this process counts on its own, but the console will miss it",
                dir.path().display()
            ));
        }
    }
}

fn random() -> u64 {
    RandomState::new().hash_one(std::process::id())
}

//! Charges a session's responses to the ledger, and records in its journal how its budgets stand.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;

use super::Recorder;
use crate::domain::budget::BudgetState;
use crate::domain::event::Event;
use crate::domain::event::budgets::BudgetStatus;
use crate::domain::event::usage::Turn;
use crate::domain::guard;
use crate::domain::id::Fingerprint;
use crate::domain::money::Usd;
use crate::domain::state::session::Session;
use crate::domain::time::Time;
use crate::domain::verdict::{Refusal, Verdict};
use crate::log::OrLog;
use crate::store::budgets::{self, Charge, Freshness, Payer, Tracker};
use crate::store::{Context, clock};

/// After an older turn the budgets are left to the next tick. Each look at such turns may sum the whole ledger, and a
/// transcript that is read from its start has many.
const RECENT_TURN: Duration = Duration::from_mins(1);

/// After this many refusals in a row, each further one is delayed, so that a client that retries at once does not spin.
const PROMPT_REFUSALS: u64 = 10;
const REFUSAL_DELAY: Duration = Duration::from_millis(250);

pub struct SessionBudgets {
    tracker: Arc<Tracker>,
    run: Fingerprint,
    max_total_cost: Option<Usd>,
    payer: OnceLock<Payer>,
    refusals_in_a_row: AtomicU64,
    has_told_run: AtomicBool,
    /// The status that this writer last worked out, with the tracker's version at the time.
    known: Mutex<Option<(u64, Arc<BudgetStatus>)>>,
}

impl SessionBudgets {
    pub fn new(context: &Context, session: &Session) -> SessionBudgets {
        SessionBudgets {
            tracker: Tracker::shared(context),
            run: session.opening.run,
            max_total_cost: session.policy().max_total_cost,
            payer: OnceLock::new(),
            refusals_in_a_row: AtomicU64::new(0),
            has_told_run: AtomicBool::new(false),
            known: Mutex::default(),
        }
    }

    fn are_set(&self) -> bool {
        self.max_total_cost.is_some() || self.tracker.has_budgets()
    }

    fn payer(&self, recorder: &Recorder) -> &Payer {
        self.payer.get_or_init(|| {
            let parent = recorder.peek(|session| session.opening.parent.clone());
            let parent_job = parent.and_then(|parent| Payer::job_of_parent(&recorder.dir.state, &parent));
            let payer = recorder.peek(|session| Payer::of(&recorder.dir, session, parent_job));
            Payer { tenant: recorder.tenant.as_ref().map(|tenant| tenant.as_str().into()), ..payer }
        })
    }

    /// The status, and whether it differs from the last one that this writer worked out.
    fn status(&self, recorder: &Recorder, freshness: Freshness) -> (Arc<BudgetStatus>, bool) {
        let version = self.tracker.refresh(freshness);
        if let Some((_, status)) = self.known.lock().as_ref().filter(|(known, _)| *known == version) {
            return (status.clone(), false);
        }
        let (mut status, mut problem) = (BudgetStatus::default(), None);
        if self.are_set() {
            let payer = self.payer(recorder);
            (status, problem) = self.tracker.look(|it| (it.status(payer, self.max_total_cost), it.ledger_problem()));
        }
        if let Some(problem) = problem {
            budgets::incidents::report(&recorder.context, &problem);
        }
        let status = Arc::new(status);
        let before = self.known.lock().replace((version, status.clone()));
        let has_changed = before.is_none_or(|(_, before)| !before.is_like(&status));
        (status, has_changed)
    }
}

impl Recorder {
    /// Whether a budget or a run's total may limit the session.
    pub fn has_budgets(&self) -> bool {
        self.budgets.as_ref().is_some_and(SessionBudgets::are_set)
    }

    /// The reason to refuse a model request or to end a turn, by the ledger as it is now.
    pub fn refuse_model_request(&self) -> Option<Refusal> {
        if let Some(budgets) = &self.budgets {
            let (status, has_changed) = budgets.status(self, Freshness::Now);
            if has_changed || budgets.are_set() {
                self.record_budgets(budgets, &status);
            }
        }
        self.read(guard::refuse_model_request).inspect(|_| {
            self.record_if_news(Event::BudgetRefused);
            self.tell_run_of_refusal();
        })
    }

    /// Tells a job's run, once for each change of its budgets, that a budget refuses the job. Call it after a refusal.
    pub(super) fn tell_run_of_refusal(&self) {
        if let Some(budgets) = &self.budgets
            && let Some(parent) = self.peek(|it| it.budgets.status.refuses().then(|| it.opening.parent.clone())?)
            && !budgets.has_told_run.swap(true, Ordering::Relaxed)
        {
            let dir = self.dir.state.session(&parent.id);
            if dir.outline().is_ok_and(|run| run.opening.run == parent.run && !run.budgets.has_lately_refused_job()) {
                dir.append_unfolded(Event::JobRefused).or_log("record that a run's job was refused");
            }
        }
    }

    /// Whether a budget is already spent, so that the agent must not start.
    pub fn refuse_start(&self) -> bool {
        self.refuse_model_request().is_some() && self.peek(|session| session.budgets.status.refuses())
    }

    /// How long the answer to a model request should wait. Call it once for each request, after deciding on it.
    pub fn refusal_delay(&self) -> Option<Duration> {
        let refusals = &self.budgets.as_ref()?.refusals_in_a_row;
        if !self.peek(|session| session.budgets.status.refuses()) {
            refusals.store(0, Ordering::Relaxed);
            return None;
        }
        (refusals.fetch_add(1, Ordering::Relaxed) >= PROMPT_REFUSALS).then_some(REFUSAL_DELAY)
    }

    /// Charges a turn. Call it before the turn goes into the journal, so that a crash between the two loses nothing.
    pub(super) fn charge(&self, at: Time, turn: &Turn) {
        if let Some(budgets) = &self.budgets {
            budgets.tracker.charge(Charge::of(at, turn, budgets.run, budgets.payer(self).clone()));
        }
    }

    pub(super) fn follow_charge(&self, at: Time) {
        if let Some(budgets) = self.budgets.as_ref().filter(|it| it.are_set() && clock::now().since(at) < RECENT_TURN) {
            self.record_budgets(budgets, &budgets.status(self, Freshness::Now).0);
            budgets.tracker.save();
        }
    }

    /// Brings the journal up to date before a call is decided. With no budget set it does nothing.
    pub(super) fn check_budgets(&self) {
        if let Some(budgets) = self.budgets.as_ref().filter(|budgets| budgets.are_set()) {
            let (status, _) = budgets.status(self, Freshness::Recent);
            if self.peek(|session| !session.budgets.status.is_like(&status)) {
                self.record_budgets(budgets, &status);
            }
        }
    }

    /// Records only what this writer has seen change. Writers with different configs would otherwise undo each other's
    /// records for ever.
    pub(super) fn tick_budgets(&self) {
        if let Some(budgets) = &self.budgets
            && let (status, true) = budgets.status(self, Freshness::Recent)
        {
            self.record_budgets(budgets, &status);
        }
    }

    fn record_budgets(&self, budgets: &SessionBudgets, status: &BudgetStatus) {
        let outdated = |session: &Session| {
            let recorded = &session.budgets.status;
            (session.ended.is_none() && !recorded.is_like(status)).then(|| recorded.clone())
        };
        let Some(before) = self.read(outdated) else { return };
        budgets.has_told_run.store(false, Ordering::Relaxed);
        // Another writer may have recorded a later status than ours.
        let (status, _) = budgets.status(self, Freshness::Now);
        if before.is_like(&status) || self.record(Event::Budgets(Box::new((*status).clone()))) != Verdict::Accepted {
            return;
        }
        for alert in status.alerts.iter().filter(|alert| alert.state() == BudgetState::Spent) {
            budgets::incidents::resolve_warning(&self.context, alert);
        }
        for alert in before.alerts.iter().filter(|alert| alert.bounds.end <= clock::now()) {
            budgets::incidents::resolve(&self.context, alert, budgets::incidents::WINDOW_ENDED);
        }
    }
}

//! Budgets, and a run's limit together with its jobs. Their totals are in the ledger; the journal says how they stand.
//!
//! A spent budget refuses and does not kill, so that the session goes on after an extension or in the next window. Only
//! a supervised agent that refusals do not stop is killed.

use crate::domain::budget::{Account, Bounds, BudgetState, Scope, WARNING_PERCENT};
use crate::domain::event::budgets::BudgetAlert;
use crate::domain::event::detection::{Detection, Kind, Severity};
use crate::domain::event::policy::Response;
use crate::domain::money::Usd;
use crate::domain::state::session::Session;
use crate::domain::time::Time;
use crate::domain::verdict::Refusal;

/// An agent that gets no model response may still make the calls that it had planned, but never this many.
const CALLS_OF_A_SPINNING_AGENT: u64 = 100;

/// Whether something can refuse the session's model requests.
fn can_refuse_model(session: &Session) -> bool {
    session.sources.has_meter || session.hooks.can_end_turn()
}

pub fn refuse(session: &Session) -> Option<Refusal> {
    let cause = total_in_words(session).or_else(|| {
        let alert = session.budgets.status.spent()?;
        Some(format!("{}, and it is not renewed until {}", spent_in_words(alert), end_in_words(alert)))
    })?;
    Some(Refusal::because(format_args!("{cause}, so stop now and do not retry")))
}

/// Whether a supervised agent must be killed: it spends where nothing can refuse it, or it ignores the refusals.
pub fn is_kill_due(session: &Session) -> bool {
    if session.opening.supervisor.is_none() || session.budgets.status.spent().is_none() {
        return false;
    }
    let has_refused = |calls: u64| session.budgets.refused_calls >= calls;
    let most_refusals = session.policy().refusals_before_kill;
    match can_refuse_model(session) {
        true => most_refusals.is_some_and(|most| has_refused(most.max(CALLS_OF_A_SPINNING_AGENT))),
        false => session.agent_turns().next().is_some() || most_refusals.is_some_and(has_refused),
    }
}

pub fn check(session: &Session, now: Time) -> Vec<Detection> {
    let alerts = session.budgets.status.alerts.iter().filter(|alert| now < alert.bounds.end);
    alerts.map(|alert| fault_of(alert, Some(session))).chain(fault_of_total(session)).collect()
}

/// The key of an alert's fault. It names no session, so that all sessions under the account share one incident.
pub fn fault_key(account: &Account, bounds: Bounds, limit: Usd, state: BudgetState) -> String {
    format!("{account} {} {} {}", bounds.start.0, limit.0, state.as_str())
}

/// The fault of an account. It says what a spent one does to the session, if one has met it.
pub fn fault_of(alert: &BudgetAlert, session: Option<&Session>) -> Detection {
    let target = shell_words::quote(&alert.account.to_string()).into_owned();
    let advice = format!(
        "To allow more in this {}, run `mcpops extend --budget {target} --max-cost USD`.",
        alert.account.window.as_str()
    );
    let (end, state) = (end_in_words(alert), alert.state());
    let (severity, response, message) = if state == BudgetState::Spent {
        let effect = match session.and_then(|session| session.opening.supervisor) {
            _ if session.is_none_or(can_refuse_model) => format!("model requests and calls are refused until {end}"),
            Some(_) => format!("calls are refused until {end}, and a run that goes on spending is killed"),
            None => format!("calls are refused until {end}, but this session's model spending can go on"),
        };
        (Severity::Critical, Response::Refuse, format!("{}; {effect}", spent_in_words(alert)))
    } else {
        let message = format!(
            "{} has reached {WARNING_PERCENT}% of its {}; at the limit, requests are refused until {end}",
            name_in_words(alert),
            alert.limit
        );
        (Severity::Warning, Response::Alert, message)
    };
    let fault = Detection::critical(Kind::Budget, response, message, advice);
    let key = fault_key(&alert.account, alert.bounds, alert.limit, state).into();
    Detection { key, severity, is_shared: true, ..fault }
}

/// The run is killed, and has the incident. Its jobs only get a note.
fn fault_of_total(session: &Session) -> Option<Detection> {
    let advice = "To allow more, pass a higher --max-total-cost to `mcpops run`.";
    let fault = Detection::critical(Kind::Budget, Response::Kill, total_in_words(session)?, advice);
    Some(match session.opening.supervisor {
        Some(_) => fault,
        None => Detection { severity: Severity::Info, response: Response::Refuse, ..fault },
    })
}

fn total_in_words(session: &Session) -> Option<String> {
    let (spent, limit) = session.budgets.status.total_reached.zip(session.policy().max_total_cost)?;
    Some(format!("the run and its jobs have spent {spent}, and their total limit is {limit}"))
}

fn name_in_words(alert: &BudgetAlert) -> String {
    format!("the {}{}", if alert.scope == Scope::Fleet { "fleet's " } else { "" }, alert.account.in_words())
}

fn spent_in_words(alert: &BudgetAlert) -> String {
    format!("{} is spent: {} of {}", name_in_words(alert), alert.spent, alert.limit)
}

fn end_in_words(alert: &BudgetAlert) -> String {
    alert.bounds.end_in_words(alert.utc_offset)
}

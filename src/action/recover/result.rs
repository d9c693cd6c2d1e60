//! Watches a retry that has been started, and says what became of it.

use std::time::Duration;

use crate::action::{Target, wait_until};
use crate::domain::event::Without;
use crate::domain::state::session::Session;
use crate::domain::view::plan::{Line, Outcome};
use crate::recorder::Recorder;
use crate::store::{self, SessionDir};
use crate::supervise::retry;

/// How long to wait for the retry's first call or model response. An agent that mcpops cannot see into never shows one.
const WORK_TIMEOUT: Duration = Duration::from_secs(10);

pub fn watch(first: &Recorder, target: &Target, retry: &SessionDir, without: &Without, lines: Vec<Line>) -> Outcome {
    let killer = || first.read(|session| session.retry_killer().cloned());
    let is_decided = |session: Session| retry::has_worked(&session) || !store::is_live(&session);
    wait_until(WORK_TIMEOUT, || retry.load().map_or(true, is_decided) || killer().is_some());

    let (id, retry_id, session) = (&target.dir.id, &retry.id, retry.load().unwrap_or_default());
    let terms = format!("{}, with {}", without.in_words(), target.session.policy().halved().limits_in_words());
    let status = session.ended.as_ref().and_then(|(_, ending)| ending.status);
    let (verified, summary) = match (killer(), &session.killed) {
        (Some(killer), _) => {
            (false, format!("{id} was not recovered, since {} killed it meanwhile, with its retry.", killer.by()))
        }
        (None, Some((_, killer))) if !retry::is_unused(&session) => {
            (false, format!("{id} was not recovered, since {} killed its retry, {retry_id}.", killer.by()))
        }
        _ if retry::has_worked(&session) => (true, format!("Recovered {id} as {retry_id}, {terms}.")),
        _ if retry::is_unused(&session) => {
            retry::give_back(&target.dir, retry_id);
            let status = status.map(|status| format!(" with status {status}")).unwrap_or_default();
            let died = format!("its retry, {retry_id}, ended{status} before its first call or model response");
            (false, format!("{id} was not recovered: {died}. Fix the cause, then recover {id} again."))
        }
        _ if session.agent.is_none() => {
            (false, format!("The retry of {id} did not start; the output of its `mcpops run` says why."))
        }
        _ if session.ended.is_some() => (
            true,
            format!(
                "The retry of {id}, {retry_id}, ended without an error. No call was admitted, and no model response was seen."
            ),
        ),
        _ => (true, format!("Started {retry_id}, {terms}. It has had no call admitted and no model response yet.")),
    };
    Outcome { verified, summary, lines, started: verified.then(|| retry_id.clone()) }
}

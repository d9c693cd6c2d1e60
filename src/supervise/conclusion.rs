//! What follows from a run's outcome: its job's incident, the count toward a restart loop, and the warning on denials.

use super::reporter::lines_on;
use crate::domain::event::detection::{Detection, Kind, Severity};
use crate::domain::event::policy::Response;
use crate::domain::event::{Ending, NotStarted, RunOutcome};
use crate::domain::guard;
use crate::domain::id::SessionId;
use crate::domain::state::job::JobKey;
use crate::domain::state::session::Session;
use crate::history::jobs::live_run;
use crate::log::OrLog;
use crate::recorder::Recorder;
use crate::store::{Context, incidents, job_incidents, jobs};
use crate::tap::identity::SESSION_VARIABLE;

/// What the supervisor knows about a run's end that its journal does not hold.
#[derive(Clone, Copy, Default)]
pub struct Circumstances {
    /// A retry follows, which decides whether the job has failed.
    pub is_to_be_retried: bool,
    /// The supervisor got a TERM, with no sign that a person was stopping the run.
    pub was_terminated: bool,
}

/// Call it once the run's end is recorded.
pub fn conclude(recorder: &Recorder, circumstances: Circumstances, say: &dyn Fn(String)) {
    let (context, session) = (&recorder.context, recorder.read(Session::clone));
    let Some((at, ending)) = &session.ended else { return };
    let job = session.is_named(&recorder.dir.id).then(|| jobs::key_of(context, &recorder.dir, &session));
    let outcome = session.outcome(false);
    let by_guard = outcome == Some(RunOutcome::Stopped) && was_stopped_by_guard(&session);
    let denials = warning_on_denials(&session).filter(|_| outcome != Some(RunOutcome::Stopped));

    job_incidents::note_if_succeeded(context, &recorder.dir, &session);
    // A start that a budget refuses is no part of a restart loop, which would keep the job stopped in the next window.
    let is_first_attempt = session.opening.recovery.is_none() && ending.not_started.is_none();
    if let Some(job) = job.as_ref().filter(|_| by_guard && is_first_attempt) {
        let rule = context.config.job(&job.name).loop_rule();
        jobs::update(context, job, |record| record.note_stop(*at, rule)).1.or_log("count a job's stop");
    }
    if let Some(fault) = denials {
        say(format!("WARNING: {}. {}", fault.message, fault.advice_for(&recorder.dir.id)));
        report(recorder, job.as_ref(), &fault, &|_| {});
    }
    // The incident of the guard that stopped a run has paged for it already.
    let is_explained = by_guard && session.detections.iter().any(|(_, fault)| is_stop(fault));
    let by_term = circumstances.was_terminated
        && outcome == Some(RunOutcome::Stopped)
        && !by_guard
        && session.killed.is_none()
        && !is_outer_session_killed(context, &session);
    let has_failed = outcome == Some(RunOutcome::Failed) || by_guard && !is_explained || by_term;
    if has_failed && !circumstances.is_to_be_retried && job.is_some() && session.policy().on_job_failed != Response::Off
    {
        report(recorder, job.as_ref(), &failure(context, &session, ending, &recorder.dir.id, by_term), say);
    }
}

fn was_stopped_by_guard(session: &Session) -> bool {
    match &session.killed {
        Some((_, by)) => !by.is_person(),
        None => guard::was_stopped(session),
    }
}

/// Whether the run was started inside another session that has been killed since. That kill sends TERM to this run.
fn is_outer_session_killed(context: &Context, run: &Session) -> bool {
    let outer = std::env::var(SESSION_VARIABLE).ok().and_then(|id| id.parse::<SessionId>().ok());
    let killed_at = outer.and_then(|id| Some(context.state.session(&id).outline().ok()?.killed?.0));
    killed_at.is_some() && killed_at >= run.opened_at
}

fn is_stop(fault: &Detection) -> bool {
    fault.severity == Severity::Critical && (fault.response >= Response::Refuse || fault.kind.is_corruption())
}

fn failure(context: &Context, session: &Session, ending: &Ending, id: &SessionId, by_term: bool) -> Detection {
    let status = ending.status.map(|status| format!(" with status {status}")).unwrap_or_default();
    let message = match (ending.not_started, &session.killed) {
        (Some(why), _) => format!("the run was not started, since {}", why.in_words()),
        (None, Some((_, by))) => format!("the run was killed by {}", by.by()),
        _ if by_term => "the run was ended by a TERM signal, which did not come from `mcpops kill`".to_owned(),
        _ if ending.goal_met == Some(false) => format!("the agent exited{status}, and its --done-when did not pass"),
        _ => format!("the agent exited{status}"),
    };
    // The session's id goes to the job's next run, so a command in a page needs the lasting one.
    let advice = match ending.not_started {
        Some(NotStarted::StillRunning) => match live_run(&context.state, &session.job(id)) {
            Some((dir, run)) => {
                let whose = run.opening.tenant.as_ref().map(|it| format!(", which works for {it}")).unwrap_or_default();
                format!("Wait for that run{whose}, or `mcpops kill {}` if it hangs.", run.run_id(&dir.id))
            }
            None => "That run has ended since.".to_owned(),
        },
        _ if by_term => format!(
            "Look for a time limit such as `timeout` or RuntimeMaxSec, or a shutdown, then `mcpops rerun {}`.",
            session.run_id(id)
        ),
        _ => format!("Read the job's log and fix the cause, then `mcpops rerun {}`.", session.run_id(id)),
    };
    Detection::critical(Kind::JobFailed, Response::Alert, message, advice)
}

fn warning_on_denials(session: &Session) -> Option<Detection> {
    let (denied, asked) = session.denials.share(session.iterations + session.builtin_calls);
    let message = format!("{denied} of the run's {asked} tool calls were denied, so it may not have done its work");
    let advice = "`mcpops tail SESSION` shows which; allow those tools, or fix their credentials.";
    if session.budgets.has_refused_job && denied <= asked / 2 {
        let message = "a budget refused a job of the run, so it may not have done all its work".to_owned();
        let fault = Detection::critical(Kind::CallsDenied, Response::Alert, message, "`mcpops budgets` shows which.");
        // The budget has an incident of its own.
        return Some(Detection { severity: Severity::Info, ..fault });
    }
    // Another incident, such as that of a refused key, already gives the cause.
    let is_known = session.detections.iter().any(|(_, fault)| fault.is_incident());
    let severity = if is_known { Severity::Info } else { Severity::Warning };
    (denied > asked / 2)
        .then(|| Detection { severity, ..Detection::critical(Kind::CallsDenied, Response::Alert, message, advice) })
}

/// Records the fault, and says which incident it has.
fn report(recorder: &Recorder, job: Option<&JobKey>, fault: &Detection, say: &dyn Fn(String)) {
    let Some(job) = job.filter(|_| fault.is_incident()) else { return recorder.detect(fault) };
    let incident = recorder.report_for_job(job, fault).map(|id| incidents::path_of(&recorder.context, &id));
    incident.into_iter().flat_map(|path| lines_on(recorder, fault, &path)).for_each(say);
}

//! Runs that are not started. Each gets a session too, so that a night without work does not look like a quiet one.

use super::conclusion::Circumstances;
use super::{Job, STOPPED_BY_GUARD, attempt, conclusion};
use crate::domain::event::detection::{Detection, Kind};
use crate::domain::event::policy::Response;
use crate::domain::event::{Ending, Event, NotStarted, RunOutcome};
use crate::domain::id::SessionId;
use crate::domain::state::job::RestartLoop;
use crate::domain::text::{count, duration};
use crate::log::OrLog;
use crate::recorder::Recorder;
use crate::store::launch::Attempt;
use crate::store::{Context, Reuse, clock, incidents, jobs};

/// Records a run that cannot start, and files its job's incident. `status` is what a shell would report.
pub fn record(context: &Context, job: &Job, why: NotStarted, status: Option<i32>, say: &dyn Fn(String)) {
    if let Some(recorder) = open_and_end(context, job, why, status) {
        conclusion::conclude(&recorder, Circumstances::default(), say);
    }
}

fn open_and_end(context: &Context, job: &Job, why: NotStarted, status: Option<i32>) -> Option<Recorder> {
    let open = |id: &SessionId| Recorder::open(context, id, attempt::opening(context, job), Reuse::Never, None).ok();
    // The run that still goes on keeps the job's name, and its place in the numbered series.
    let beside = || open(&context.state.take_unused_id(job.id.as_str(), "-refused"));
    let recorder = if why == NotStarted::StillRunning { beside() } else { open(&job.id).or_else(beside) }?;
    Attempt::of(&recorder.dir, job.tenant.as_ref()).save(&attempt::launch(job, &recorder)).or_log("save the launch");
    let outcome = if why == NotStarted::RestartLoop { RunOutcome::Stopped } else { RunOutcome::Failed };
    recorder.record(Event::Ended(Ending {
        status,
        outcome: Some(outcome),
        not_started: Some(why),
        ..Ending::default()
    }));
    recorder.leave();
    Some(recorder)
}

/// Refuses the start of a job that is in a restart loop, and returns the exit status if it does.
///
/// Only the first refusal gets a session and an incident, since a process manager may try many times a second.
pub fn in_restart_loop(context: &Context, job: &Job, say: &dyn Fn(String)) -> Option<i32> {
    let key = Some(jobs::key(context, job.name.as_ref()?, job.tenant.as_ref()))
        .filter(|key| jobs::is_in_restart_loop(context, key))?;
    let (rule, now) = (context.config.job(&key.name).loop_rule(), clock::now());
    let (refused, saved) = jobs::update(context, &key, |record| {
        record.is_in_restart_loop(rule, now).then_some(())?;
        let stops = count(record.stops.len() as u64, "time");
        let message = match record.stops.is_empty() {
            true => format!("{key} is in a restart loop, so it is not started"),
            false => {
                format!("guards stopped {key} {stops} within {}, so it is not started again", duration(rule.window))
            }
        };
        let advice = format!("Fix what the guards stopped it for, then `mcpops release {}`.", key.id());
        let fault = Detection::critical(Kind::RestartLoop, Response::Refuse, message, advice);
        let restart_loop = record.restart_loop.get_or_insert_with(|| {
            let recorder = open_and_end(context, job, NotStarted::RestartLoop, None);
            RestartLoop { since: now, refused_starts: 0, incident: recorder.and_then(|it| it.file(&fault)) }
        });
        restart_loop.refused_starts += 1;
        Some((fault, restart_loop.incident.clone()))
    });
    saved.or_log("save a job's restart loop");
    let (fault, incident) = refused?;
    say(format!("{}: {}. {}", fault.kind.as_str(), fault.message, fault.advice));
    incident.map(|id| format!("incident: {}", incidents::path_of(context, &id).display())).into_iter().for_each(say);
    Some(STOPPED_BY_GUARD)
}

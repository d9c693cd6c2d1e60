//! Raises the alarm when an unattended agent works while no cost arrives, since its ceiling is then not enforced.
//!
//! Time alone is no sign of work, or every plain script would page. The signs are a tool call, which an agent makes only
//! after a model's response, and a running host.

use std::time::{Duration, Instant};

use crate::domain::event::detection::{Detection, Kind};
use crate::domain::event::policy::Response;
use crate::host::{Outlook, Route};
use crate::process::{self, Process};
use crate::recorder::Recorder;

/// How long a cost may take to arrive after a sign of work. A transcript takes under a second.
const GRACE: Duration = Duration::from_secs(10);
/// The same for a host that has made no call, and whose cost is expected. Its first response can take this long.
const FIRST_RESPONSE: Duration = Duration::from_secs(600);

/// A host whose cost is not expected to arrive.
struct Unseen {
    since: Instant,
    /// The session's turns by then.
    turns: usize,
    cause: String,
}

pub struct CostWatch {
    is_on: bool,
    /// Model requests reach the meter under the names of jobs, so the run needs no cost of its own.
    pub has_metered_jobs: bool,
    /// The address of the meter, if there is one.
    meter: Option<String>,
    first_call: Option<Instant>,
    first_task: Option<Instant>,
    unseen: Option<Unseen>,
}

impl CostWatch {
    pub fn new(is_unattended: bool) -> CostWatch {
        CostWatch {
            is_on: is_unattended,
            has_metered_jobs: false,
            meter: None,
            first_call: None,
            first_task: None,
            unseen: None,
        }
    }

    pub fn set_meter(&mut self, address: String) {
        self.meter = Some(address);
    }

    /// Takes note of a host among the agent's processes.
    pub fn notice(&mut self, recorder: &Recorder, process: &Process) {
        let Some((host, outlook)) = Outlook::of_process(process).filter(|(_, outlook)| outlook.is_one_task) else {
            return;
        };
        self.first_task.get_or_insert_with(Instant::now);
        let is_metered = self.meter.as_ref().is_some_and(|meter| match &outlook.route {
            Route::Variables => true,
            Route::Redirect(redirect) => redirect.upstream.contains(meter),
            Route::Closed(_) => process::arguments(process.id.pid).iter().any(|word| word.contains(meter)),
        });
        if let Some(reason) = outlook.lacks_transcript.as_ref().filter(|_| !is_metered && self.unseen.is_none()) {
            let cause = format!("{} is not metered, and writes no transcript, since {reason}", host.title());
            let turns = recorder.read(|session| session.agent_turns().count());
            self.unseen = Some(Unseen { since: Instant::now(), turns, cause });
        }
    }

    /// `has_succeeded` is known once the agent has ended, and its transcript has been read to the end.
    pub fn tick(&mut self, recorder: &Recorder, has_succeeded: Option<bool>) {
        let (has_calls, has_cost) = recorder.read(|session| {
            self.unseen.take_if(|unseen| session.agent_turns().nth(unseen.turns).is_some());
            (session.iterations + session.builtin_calls > 0, session.agent_turns().next().is_some())
        });
        if has_calls {
            self.first_call.get_or_insert_with(Instant::now);
        }
        let has_worked = has_calls || has_succeeded == Some(true);
        let is_over = has_succeeded.is_some();
        if let Some(unseen) = self.unseen.take_if(|it| it.since.elapsed() >= GRACE || is_over && has_worked) {
            self.raise(recorder, &unseen.cause);
        }
        if has_cost || self.has_metered_jobs {
            return;
        }
        if self.first_call.is_some_and(|at| at.elapsed() >= GRACE || is_over && self.first_task.is_some()) {
            self.raise(recorder, "the agent makes tool calls, but neither the meter nor a transcript reports a cost");
        } else if self.first_task.is_some_and(|at| at.elapsed() >= FIRST_RESPONSE) {
            self.raise(recorder, "its host runs, but neither the meter nor a transcript reports a cost");
        }
    }

    /// Records the fault, once, if the session has a ceiling that should stop it.
    pub fn raise(&mut self, recorder: &Recorder, cause: &str) {
        let due = recorder.read(|session| {
            let policy = session.policy();
            let applies = self.is_on && policy.on_cost_ceiling >= Response::Refuse && session.killed.is_none();
            Some((policy.max_cost.filter(|_| applies)?, policy.profile.clone(), session.agent_turns().count()))
        });
        let Some((ceiling, profile, turns)) = due else { return };
        self.is_on = false;
        let message = format!("the cost ceiling of {ceiling} is not enforced: {cause}");
        let advice = format!(
            "Its spending has no limit. Let it write its transcript or take its base URL from the environment, or kill \
             it. If it uses no model, set on_cost_ceiling = \"off\" in [profiles.{profile}]."
        );
        let fault = Detection::critical(Kind::NoCost, Response::Alert, message, advice);
        recorder.detect(&Detection { key: turns.to_string().into(), ..fault });
    }
}

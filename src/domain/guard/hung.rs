//! A call that its server does not answer. A held call has not reached its server, so it never hangs.
//! Each report of progress starts the wait again.

use std::time::Duration;

use crate::domain::event::Role;
use crate::domain::event::detection::{Detection, Kind, Severity};
use crate::domain::event::policy::Policy;
use crate::domain::state::pending::Pending;
use crate::domain::state::session::Session;
use crate::domain::text::duration;
use crate::domain::time::Time;

/// Bounds the work when many calls are open. Each tap's oldest calls are examined first.
const MAX_EXAMINED: usize = 256;

/// The least time between two records of one call's progress. The reports in between are not recorded.
pub fn progress_interval(policy: &Policy) -> Duration {
    Duration::from_secs(policy.hung_call_seconds) / 10
}

/// The latest time at which the server may have said anything about the call.
fn heard_at(pending: &Pending, policy: &Policy) -> Time {
    pending.progressed_at.map_or(pending.at, |at| at + progress_interval(policy))
}

pub fn check(session: &Session, now: Time) -> Vec<Detection> {
    if session.ended.is_some() || session.killed.is_some() {
        return Vec::new();
    }
    let limit = Duration::from_secs(session.policy().hung_call_seconds);
    // A hook's call may be a long build, may wait for its user's permission, or may have ended unreported.
    let open = || session.pending.values().take(MAX_EXAMINED).filter(|pending| !pending.call.hooked);
    // `tasks/result` blocks by design. A server that waits for the client's answer to its own request is not hung
    // either.
    let is_due = |pending: &&Pending| {
        let call = &pending.call;
        now.since(heard_at(pending, session.policy())) >= limit
            && (call.role.is_tool() || call.role == Role::Request && call.name != "tasks/result")
    };
    let asks_client =
        |due: &Pending| open().any(|other| other.call.role == Role::FromServer && other.call.server == due.call.server);
    let mut oldest: Vec<&Pending> = open().filter(is_due).collect();
    oldest.sort_by_key(|pending| (&pending.call.server, &pending.call.name, pending.at));
    oldest.dedup_by_key(|pending| pending.call.tool());
    oldest.into_iter().filter(|due| !asks_client(due)).map(|due| describe(due, session, now)).collect()
}

fn describe(Pending { call, at, progressed_at, .. }: &Pending, session: &Session, now: Time) -> Detection {
    let (policy, tool) = (session.policy(), call.tool());
    let waited = duration(Duration::from_secs(now.since(progressed_at.unwrap_or(*at)).as_secs()));
    let limit = duration(Duration::from_secs(policy.hung_call_seconds));
    let since = if progressed_at.is_some() { " since it last reported progress" } else { "" };
    let message = format!("{tool} has not answered for {waited}{since}; the limit is {limit}");
    let advice = format!("Check the server, or raise hung_call_seconds in [profiles.{}].", policy.profile);
    Detection {
        key: tool.to_string().into(),
        severity: Severity::Warning,
        server: Some(tool.server),
        tool: Some(tool.tool),
        evidence: Some(call.id),
        ..Detection::critical(Kind::HungCall, policy.on_hung_call, message, advice)
    }
}

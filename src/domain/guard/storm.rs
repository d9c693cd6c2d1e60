//! The error storm: one tool or model gives the same error again and again within the error window.

use crate::domain::event::detection::{Detection, Kind};
use crate::domain::event::policy::Policy;
use crate::domain::state::errors::{Origin, Streak};
use crate::domain::state::session::Session;
use crate::domain::time::Time;

pub fn check(session: &Session, now: Time) -> Vec<Detection> {
    let policy = session.policy();
    let is_storm = |streak: &Streak| {
        streak.times.len() as u64 >= policy.storm_errors
            && !streak.latest.class.is_transient()
            && now.since(streak.latest.at) < policy.error_window()
    };
    let storms = session.errors.streaks().filter(|(_, streak)| is_storm(streak));
    storms.map(|(origin, streak)| describe(origin, streak, policy)).collect()
}

fn describe(origin: &Origin, streak: &Streak, policy: &Policy) -> Detection {
    let message = format!(
        "{origin} gave the same error {} times in a row within {} s; the limit is {}",
        streak.times.len(),
        policy.error_window_seconds,
        policy.storm_errors,
    );
    let advice = format!("Fix the error's cause, or raise storm_errors in [profiles.{}].", policy.profile);
    let tool = origin.tool();
    Detection {
        key: origin.to_string().into(),
        server: tool.map(|tool| tool.server.clone()),
        tool: tool.map(|tool| tool.tool.clone()),
        evidence: Some(streak.latest.entry),
        ..Detection::critical(Kind::ErrorStorm, policy.on_error_storm, message, advice)
    }
}

//! The advice on how to raise a limit, which depends on what opened the session.

use crate::domain::state::session::Session;

/// The ways to raise the limit that `run` takes as `flag`, and a profile as `key`.
pub fn ways(session: &Session, flag: &str, key: &str) -> String {
    let opening = &session.opening;
    let in_profile = format!("set {key} in [profiles.{}]", opening.policy.profile);
    if !opening.is_job() {
        return format!("pass {flag} to `mcpops run`, or {in_profile}");
    }
    // A job keeps the limits that it opened with, and a meter or a tap reads them only at its start.
    let restart = match (&opening.program, opening.metered) {
        (Some(_), _) => format!("the tap (under `mcpops run`, the run, whose {flag} overrides the profile)"),
        (None, true) if flag == "--max-cost" => format!("the meter (whose {flag} overrides the profile)"),
        (None, _) => "the meter or proxy".to_owned(),
    };
    format!("run `mcpops extend SESSION`; or {in_profile}, restart {restart}, and use a new job name")
}

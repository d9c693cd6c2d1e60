//! Rate limits, rejected credentials and billing errors. Each gets its own alert and advice.

use crate::domain::event::detection::{Detection, Kind, Severity};
use crate::domain::event::policy::Policy;
use crate::domain::event::usage::ErrorClass;
use crate::domain::state::errors::{Denial, Origin};
use crate::domain::state::session::Session;
use crate::domain::text::count;
use crate::domain::time::Time;

pub fn check(session: &Session, now: Time) -> Vec<Detection> {
    let policy = session.policy();
    // Waiting cures a rate limit. A bad key stays bad until the same tool or model succeeds.
    let holds = |denial: &Denial| {
        denial.class != ErrorClass::RateLimit
            || denial.count >= policy.rate_limit_errors && now.since(denial.at) < policy.error_window()
    };
    let denials = session.errors.denials().iter().filter(|denial| holds(denial));
    denials.map(|denial| describe(denial, policy)).collect()
}

fn describe(denial: &Denial, policy: &Policy) -> Detection {
    let (origin, errors) = (&denial.origin, count(denial.count, "error"));
    let fault = match denial.class {
        ErrorClass::RateLimit => {
            let message = format!("{origin} is rate limited ({errors} since its last success)");
            let advice = "Wait, run fewer agents at once, or raise the provider's quota.";
            let fault = Detection::critical(Kind::RateLimit, policy.on_rate_limit, message, advice);
            Detection { severity: Severity::Warning, ..fault }
        }
        ErrorClass::Billing => {
            let message = format!("{origin} refuses for billing reasons ({errors} since its last success)");
            let advice = "Add credit or raise the spending limit with the provider; retrying will not help.";
            Detection::critical(Kind::Auth, policy.on_auth, message, advice)
        }
        _ => {
            let message = format!("{origin} rejects its credentials ({errors} since its last success)");
            let advice = "Check whether its key has expired or was rotated; retrying will not help.";
            Detection::critical(Kind::Auth, policy.on_auth, message, advice)
        }
    };
    let tool = Origin::tool(origin);
    Detection {
        key: format!("{origin} {}", denial.class.as_str()).into(),
        server: tool.map(|tool| tool.server.clone()),
        tool: tool.map(|tool| tool.tool.clone()),
        evidence: Some(denial.entry),
        ..fault
    }
}

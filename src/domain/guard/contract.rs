//! Faults of a server, such as schema drift. Taps find them, since they outlast a session; this guard applies the
//! profile's response.

use crate::domain::event::detection::{Detection, Kind};
use crate::domain::event::policy::{Policy, Response};
use crate::domain::state::session::Session;
use crate::domain::time::Time;

pub fn check(session: &Session, _now: Time) -> Vec<Detection> {
    let respond = |fault: &Detection| match fault.is_shared {
        true => Detection { response: response(session.policy(), fault.kind), ..fault.clone() },
        // A webhook's fault belongs to its proxy alone, and no profile may make it refuse a delivery.
        false => fault.clone(),
    };
    session.server_faults.values().flatten().map(respond).collect()
}

pub fn response(policy: &Policy, kind: Kind) -> Response {
    match kind {
        Kind::SchemaDrift => policy.on_schema_drift,
        Kind::BlockedVersion => policy.on_blocked_version,
        Kind::Auth => policy.on_auth,
        _ => Response::Alert,
    }
}

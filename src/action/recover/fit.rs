//! Chooses the retry that fits a session's fault, or says why none does yet.

use crate::action::Target;
use crate::domain::event::Without;
use crate::domain::event::contract::Change;
use crate::domain::event::detection::{Detection, Kind};
use crate::domain::view::plan::Line;
use crate::domain::view::remedy::Remedy;
use crate::history::servers::Servers;
use crate::store::{Context, clock};

/// The retry that fits. The error is the fault that must be cured first.
pub fn choose<'a>(context: &Context, target: &'a Target) -> Result<Without, &'a Detection> {
    match target.summary.remedy() {
        Remedy::Retry(without) => Ok(without),
        Remedy::CureFirst(fault) if is_seen_cured(context, target, fault) => Ok(Without::Nothing),
        Remedy::CureFirst(fault) => Err(fault),
    }
}

/// Whether a tap or a pre-flight has seen the server without the fault. Nothing checks a model's key or bill.
fn is_seen_cured(context: &Context, target: &Target, fault: &Detection) -> bool {
    let mut servers = Servers::default();
    servers.refresh(context, &[], clock::now());
    let Some(server) = servers.all.iter().find(|server| Some(&server.name) == fault.server.as_ref()) else {
        return false;
    };
    match fault.kind {
        Kind::SchemaDrift => !server.drift.iter().any(Change::is_breaking),
        Kind::BlockedVersion => !server.is_version_blocked,
        _ => server.auth_failing_since.is_none() && server.auth_ok_at > Some(target.summary.active_at),
    }
}

/// Why no retry is offered.
pub fn refusal(target: &Target, fault: &Detection) -> Vec<Line> {
    let id = &target.dir.id;
    vec![
        Line::Warning(format!("no retry is offered until this is fixed: {}.", fault.message)),
        Line::Text(fault.advice.clone()),
        Line::Text(format!("Once it is fixed, `mcpops recover {id} --without nothing` starts the retry.")),
    ]
}

/// A warning if the chosen retry is likely to meet the same fault again.
pub fn warning(context: &Context, target: &Target, chosen: &Without) -> Option<Line> {
    let id = &target.dir.id;
    let words = match choose(context, target) {
        Err(fault) => format!("the retry will fail too, unless this is fixed: {}.", fault.message),
        Ok(Without::Nothing) => return None,
        Ok(fitting) if fitting == *chosen || *chosen == Without::Mcp => return None,
        Ok(fitting) => {
            format!(
                "this retry may meet the same fault; `mcpops recover {id} --fit` starts one {}.",
                fitting.in_words()
            )
        }
    };
    Some(Line::Warning(words))
}

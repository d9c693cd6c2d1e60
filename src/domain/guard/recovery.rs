//! Adds the retry that fits to the advice on a tool's loop or error storm.

use crate::domain::event::detection::{Detection, Kind, Severity};
use crate::domain::state::session::Session;

pub fn advise(fault: &mut Detection, session: &Session) {
    let is_repeat = matches!(fault.kind, Kind::Loop | Kind::ErrorStorm) && fault.severity == Severity::Critical;
    // Blocking a tool cures nothing when its server refuses the key or the bill.
    let is_denied = || session.errors.denials().iter().any(|denial| !denial.class.is_transient());
    if is_repeat && fault.tool.is_some() && session.opening.recovery.is_none() && !is_denied() {
        fault.advice += " To retry without that tool, run `mcpops recover SESSION --fit`.";
    }
}

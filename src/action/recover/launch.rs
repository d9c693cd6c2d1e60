//! What the three ways of starting a retry share.

use std::time::Duration;

use crate::action::Target;
use crate::host::Prepared;
use crate::store::SessionDir;
use crate::store::launch::Attempt;
use crate::wire::redact::redact_command;

pub const START_TIMEOUT: Duration = Duration::from_secs(20);

pub fn attempt(target: &Target) -> Attempt {
    Attempt::of(&target.dir, target.session.opening.tenant.as_ref())
}

pub fn shown(prepared: &Prepared) -> String {
    let words: Vec<String> = prepared.command.iter().map(|word| word.to_string_lossy().into_owned()).collect();
    shell_words::join(redact_command(&words))
}

pub fn has_started(retry: &SessionDir) -> bool {
    retry.load().is_ok_and(|session| session.agent.is_some())
}

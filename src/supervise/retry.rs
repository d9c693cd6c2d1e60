//! The job that retries a session: one fresh attempt, on half the limits.

use std::ffi::OsString;

use anyhow::Context as _;

use super::prior_work::PriorWork;
use super::{Job, brief};
use crate::domain::event::Recovery;
use crate::domain::id::SessionId;
use crate::store::launch::Attempt;
use crate::store::{Context, files};

impl Job {
    /// Writes the brief, from what the first attempt had done by its end.
    pub fn retry_of(context: &Context, original: &SessionId, command: Vec<OsString>) -> anyhow::Result<Job> {
        let dir = context.state.existing(original)?;
        let session = dir.load()?;
        let request = session
            .recovery
            .clone()
            .with_context(|| format!("nobody asked to recover {original}; use `mcpops recover`"))?;
        let first = Attempt::of(&dir, session.opening.tenant.as_ref());
        let text = brief::for_retry(original, &session, request.without, &PriorWork::of(&dir, &session));
        files::replace(&first.brief(), text.as_bytes()).context("cannot write the brief")?;
        Ok(Job {
            id: request.session,
            tenant: session.opening.tenant.clone(),
            policy: session.policy().halved(),
            metered: session.opening.metered,
            command,
            recovery: Some(Recovery {
                of: original.clone(),
                without: request.without,
                image_tools: session.image_tools.iter().cloned().collect(),
                image_tool_patterns: context.config.recovery.image_tools.patterns.clone(),
            }),
            brief: Some(first.brief()),
            task: Some(first.task()).filter(|task| task.exists()),
        })
    }
}

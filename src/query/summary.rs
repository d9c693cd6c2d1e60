//! The summary of one session.

use anyhow::Context as _;
use serde::{Deserialize, Serialize};

use super::{AnyQuery, Listed, Lookup};
use crate::domain::id::SessionId;
use crate::domain::view::summary::Summary;
use crate::history::sessions::Sessions;
use crate::store::{Context, clock};

pub struct SummaryOf(pub SessionId);

/// Another machine answers with the session's `Evidence`, of which only `session` is read.
#[derive(Serialize, Deserialize)]
pub struct Found {
    pub session: Summary,
    #[serde(skip)]
    pub problems: Vec<String>,
    #[serde(skip)]
    pub is_incomplete: bool,
}

impl Lookup for SummaryOf {
    type Answer = Found;

    fn subject(&self) -> &str {
        self.0.as_str()
    }

    fn run(&self, context: &Context) -> anyhow::Result<Self::Answer> {
        let (id, now) = (&self.0, clock::now());
        let mut sessions = Sessions::open(context.state.clone(), &context.config, now);
        sessions.reread(id, now);
        sessions.read_runs_and_jobs(now);
        if sessions.get(id).is_none() {
            context.state.existing(id)?;
        }
        let session = Summary::clone(sessions.get(id).with_context(|| format!("cannot read the journal of {id}"))?);
        let Listed { all: session, problems, is_incomplete, .. } = Listed::from_sessions(session, &sessions);
        Ok(Found { session, problems, is_incomplete })
    }

    fn wire_form(&self, _: &str) -> AnyQuery {
        AnyQuery::Evidence(self.0.local())
    }
}

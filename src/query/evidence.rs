//! All that is known of one session, with its traffic in memory.

use super::{AnyQuery, Lookup, MAX_ANSWER_BYTES};
use crate::domain::id::SessionId;
use crate::history::evidence::{self, Evidence};
use crate::store::Context;

pub struct EvidenceOf(pub SessionId);

impl Lookup for EvidenceOf {
    type Answer = Evidence;

    fn subject(&self) -> &str {
        self.0.as_str()
    }

    fn run(&self, context: &Context) -> anyhow::Result<Self::Answer> {
        evidence::collected(context, &self.0, MAX_ANSWER_BYTES)
    }

    fn wire_form(&self, _: &str) -> AnyQuery {
        AnyQuery::Evidence(self.0.local())
    }
}

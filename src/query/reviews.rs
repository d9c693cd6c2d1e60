//! The writes that wait for a person's decision.

use super::{AnyQuery, Listed, Query, rows};
use crate::domain::id::MachineId;
use crate::history::reviews::{self, Pending};
use crate::store::Context;

pub struct PendingReviews;

impl Query for PendingReviews {
    type Answer = Vec<Pending>;

    fn run(&self, context: &Context) -> anyhow::Result<Listed<Self::Answer>> {
        Ok(Listed::whole(reviews::pending(&context.state)?))
    }

    fn wire_form(&self) -> AnyQuery {
        AnyQuery::Reviews
    }

    fn merge(&self, parts: Vec<(MachineId, Self::Answer)>) -> Self::Answer {
        rows(parts, |review, machine| Pending { session: review.session.on(machine), ..review })
    }
}

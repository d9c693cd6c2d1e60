//! One page of a search's hits.

use std::cmp::Reverse;
use std::ops::ControlFlow;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{AnyQuery, Listed, MAX_ANSWER_BYTES, Query};
use crate::domain::id::MachineId;
use crate::domain::view::search::{Page, Position, Question};
use crate::history::search::{Capacity, Found, Search};
use crate::store::Context;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PageOf {
    pub question: Question,
    /// The `rest` of the page before.
    pub start: Option<Position>,
    pub max_hits: usize,
}

impl PageOf {
    /// It leaves room for the escapes that an excerpt gains in an answer.
    pub fn capacity(&self) -> Capacity {
        Capacity { hits: self.max_hits.max(1), bytes: MAX_ANSWER_BYTES / 4 }
    }

    /// `machine` is this machine's name in the fleet, which the filter's `machine` and `session` then compare.
    pub fn run_as(&self, context: &Context, machine: Option<&MachineId>) -> anyhow::Result<Listed<Page>> {
        let search = Search::new(context, &self.question, machine)?;
        Ok(listed(&search.run(self.start.as_ref(), self.capacity(), &mut |_| ControlFlow::Continue(()))))
    }
}

pub fn listed(found: &Found) -> Listed<Page> {
    let problems = found.problems.iter().cloned().collect();
    Listed { problems, is_incomplete: found.is_incomplete, ..Listed::whole(found.page()) }
}

impl Query for PageOf {
    type Answer = Page;

    fn run(&self, context: &Context) -> anyhow::Result<Listed<Page>> {
        self.run_as(context, None)
    }

    fn wire_form(&self) -> AnyQuery {
        AnyQuery::Search(self.clone())
    }

    /// The page ends where the first machine's does, since that machine may have more hits from there on.
    fn merge(&self, parts: Vec<(MachineId, Page)>) -> Page {
        let mut all = Page::default();
        for (machine, Page { hits, rest, mut removed }) in parts {
            all.hits.extend(hits.into_iter().map(|hit| Arc::new(Arc::unwrap_or_clone(hit).on(&machine))));
            all.rest = all.rest.max(rest);
            removed.excerpts.iter_mut().for_each(|(id, _)| *id = id.on(&machine));
            all.removed.add(removed);
        }
        all.hits.retain(|hit| Some(&hit.position) > all.rest.as_ref());
        all.hits.sort_by_cached_key(|hit| Reverse(hit.position.clone()));
        all
    }
}

//! Runs a search: to its end for a command, or as far as its newest hits for the console.

use std::collections::BTreeSet;
use std::io;
use std::ops::ControlFlow;
use std::sync::Arc;

use super::Backend;
use crate::domain::view::search::{Hit, Page, Position, Question, Removed};
use crate::history::search::{Capacity, Found, Search};
use crate::query::Listed;
use crate::query::search::{PageOf, listed};

/// How much of this machine's hits may wait to be put in order. Past it, the older ones are searched for again.
const WAITING: Capacity = Capacity { hits: usize::MAX, bytes: 48 << 20 };
const HITS_PER_MACHINE: usize = 5_000;

impl Backend {
    /// Passes every hit to `show`, newest first, as soon as its place is certain.
    pub fn search(
        &self,
        question: &Question,
        mut show: impl FnMut(&[Arc<Hit>]) -> io::Result<()>,
    ) -> anyhow::Result<Listed<Removed>> {
        let local = match self {
            Backend::Local { context, .. } => Some(Search::new(context, question, None)?),
            Backend::Fleet(_) => None,
        };
        let (mut all, mut problems) = (Listed::whole(Removed::default()), BTreeSet::new());
        let mut start: Option<Position> = None;
        loop {
            let page = match &local {
                Some(search) => {
                    let mut failure = None;
                    let found = search.run(start.as_ref(), WAITING, &mut |found| {
                        failure = show(&found.take_final()).err();
                        if failure.is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
                    });
                    failure.map_or(Ok(listed(&found)), Err)?
                }
                None => self.ask(&PageOf { question: question.clone(), start, max_hits: HITS_PER_MACHINE })?,
            };
            show(&page.all.hits)?;
            all.all.add(page.all.removed);
            all.is_incomplete |= page.is_incomplete;
            problems.extend(page.problems);
            start = page.all.rest;
            if start.is_none() {
                return Ok(Listed { problems: Vec::from_iter(problems), ..all });
            }
        }
    }

    /// The newest hits. On this machine, `watch` sees them as they are found, and ends the search by breaking.
    pub fn newest_hits(
        &self,
        question: Question,
        max_hits: usize,
        mut watch: impl FnMut(&Found) -> ControlFlow<()>,
    ) -> anyhow::Result<Listed<Page>> {
        let page = PageOf { question, start: None, max_hits };
        let Backend::Local { context, .. } = self else { return self.ask(&page) };
        let search = Search::new(context, &page.question, None)?;
        Ok(listed(&search.run(None, page.capacity(), &mut |found| watch(found))))
    }
}

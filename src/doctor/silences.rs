//! The silences in force, which are easy to forget.

use super::{Finding, Setup};
use crate::domain::text::duration;
use crate::domain::view::silence::Silence;
use crate::store::clock;
use crate::store::silences::Silences;

pub fn in_force(setup: &Setup) -> Vec<Finding> {
    let Silences { active, problems } = Silences::read(&setup.context.state);
    let describe = |Silence { id, filter, by, until, .. }: Silence| {
        let left = duration(until.since(clock::now()));
        Finding::warn(
            format_args!("silence {id}"),
            format_args!("{by} silenced `{filter}`, so those incidents page nobody for another {left}"),
            format_args!("if it is no longer needed, run `mcpops silence --undo {id}`"),
        )
    };
    let damaged = problems.into_iter().map(|problem| Finding::warn("silences", problem, "remove it, and set it again"));
    active.into_iter().map(describe).chain(damaged).collect()
}

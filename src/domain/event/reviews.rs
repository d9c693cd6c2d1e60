//! The records of what a person or a judge decided about a write.

use serde::{Deserialize, Serialize};

use super::actor::Actor;
use super::tool::ToolRef;
use crate::domain::id::EntryId;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Decision {
    pub approved: bool,
    pub by: Actor,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ruling {
    Pass,
    Fail,
    /// The judge was down, or gave no verdict.
    Unclear,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Judgement {
    pub entry: EntryId,
    pub tool: ToolRef,
    pub ruling: Ruling,
}

//! What the journal's order decides about a record.

use super::event::detection::Kind;

/// What the journal's order decided about one record.
#[derive(Clone, Debug, PartialEq)]
pub enum Verdict {
    Accepted,
    Refused(Refusal),
    /// The call is neither admitted nor refused yet. The text says what it waits for.
    Waits(String),
    /// An earlier record had already said or decided the same, so this one changes nothing.
    TooLate,
}

/// Why a request is not forwarded.
#[derive(Clone, Debug, PartialEq)]
pub struct Refusal {
    /// One plain sentence for the agent, with the value seen and the limit.
    pub sentence: String,
    /// The guard that kills the session after too many such refusals.
    pub toward_kill: Option<Kind>,
}

impl Refusal {
    pub fn because(reason: impl std::fmt::Display) -> Refusal {
        Refusal { sentence: format!("mcpops refused this request: {reason}."), toward_kill: None }
    }
}
